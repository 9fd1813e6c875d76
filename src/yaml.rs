//! YAML as a tree whose nodes know their lines.
//!
//! The YAML library tells the position only of an error. But it lends out scalars as slices of the
//! text, and a slice's address gives its line. A number takes the line of the text before it.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use rustc_hash::FxHashSet;
use serde::de::{self, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor};

use crate::names;

/// The most brackets that may be open. The library takes quadratic time to refuse more.
const MAX_NESTING: usize = 128;
/// How many values aliases may add to those that are written out.
const MAX_ALIASED: usize = 1_000_000;
/// A long string counts as one value for every so many bytes.
const BYTES_PER_VALUE: usize = 16;
const MERGE_KEY: &str = "<<";

#[derive(Debug)]
pub(crate) struct Node<'t> {
    pub line: u32,
    pub value: Value<'t>,
}

#[derive(Debug)]
pub(crate) enum Value<'t> {
    Null,
    /// Numbers and truth values too.
    Text(Cow<'t, str>),
    List(Vec<Node<'t>>),
    /// The line of each node is that of its key.
    Map(Vec<(Cow<'t, str>, Node<'t>)>),
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct YamlError {
    pub line: u32,
    pub message: String,
}

pub(crate) fn parse(text: &str) -> Result<Node<'_>, YamlError> {
    let reader = Reader {
        text,
        line_ends: memchr::memchr_iter(b'\n', text.as_bytes()).collect(),
        line: Cell::new(1),
        room: Cell::new(text.len() + MAX_ALIASED),
    };
    let mut depth = 0usize;
    for (offset, byte) in text.bytes().enumerate() {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_NESTING {
            let message =
                format!("this is nested more than {MAX_NESTING} deep, which is the limit");
            let line = reader.line_at(offset);
            return Err(YamlError { line, message });
        }
    }
    (reader.deserialize(serde_yaml::Deserializer::from_str(text))).map_err(|error| {
        let line = error.location().map(|place| place.line() as u32);
        let message = names::printable(&error.to_string()).into_owned();
        let line = line.unwrap_or(reader.line.get());
        YamlError { line, message }
    })
}

struct Reader<'t> {
    text: &'t str,
    line_ends: Vec<usize>,
    /// The line of the last string that was lent.
    line: Cell<u32>,
    room: Cell<usize>,
}

impl<'t> Reader<'t> {
    fn line_at(&self, offset: usize) -> u32 {
        self.line_ends.partition_point(|&end| end < offset) as u32 + 1
    }

    fn node<E: de::Error>(&self, value: Value<'t>) -> Result<Node<'t>, E> {
        let cost = match &value {
            Value::Text(text) => 1 + text.len() / BYTES_PER_VALUE,
            _ => 1,
        };
        let room = self.room.get().checked_sub(cost).ok_or_else(|| {
            E::custom(format_args!(
                "aliases expand to more than {MAX_ALIASED} values, which is the limit"
            ))
        })?;
        self.room.set(room);
        let line = self.line.get();
        Ok(Node { line, value })
    }

    fn spelled<E: de::Error>(&self, value: impl ToString) -> Result<Node<'t>, E> {
        self.node(Value::Text(value.to_string().into()))
    }
}

impl<'t> DeserializeSeed<'t> for &Reader<'t> {
    type Value = Node<'t>;

    fn deserialize<D: de::Deserializer<'t>>(self, from: D) -> Result<Node<'t>, D::Error> {
        from.deserialize_any(self)
    }
}

/// A key is read as it is spelled: a function may be called `null`.
struct Key<'r, 't>(&'r Reader<'t>);

impl<'t> DeserializeSeed<'t> for Key<'_, 't> {
    type Value = Node<'t>;

    fn deserialize<D: de::Deserializer<'t>>(self, from: D) -> Result<Node<'t>, D::Error> {
        from.deserialize_str(self.0)
    }
}

impl<'t> Visitor<'t> for &Reader<'t> {
    type Value = Node<'t>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node<'t>, E> {
        self.node(Value::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Node<'t>, E> {
        self.node(Value::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Node<'t>, E> {
        self.spelled(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Node<'t>, E> {
        self.spelled(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Node<'t>, E> {
        self.spelled(value)
    }

    fn visit_u128<E: de::Error>(self, value: u128) -> Result<Node<'t>, E> {
        self.spelled(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Node<'t>, E> {
        self.spelled(value)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node<'t>, E> {
        self.spelled(text)
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'t str) -> Result<Node<'t>, E> {
        let offset = (text.as_ptr().addr()).wrapping_sub(self.text.as_ptr().addr());
        if offset < self.text.len() {
            self.line.set(self.line_at(offset));
        }
        self.node(Value::Text(text.into()))
    }

    /// A tag says nothing that is needed. LLVM writes `!str` before a name such as `n`.
    fn visit_enum<A: EnumAccess<'t>>(self, access: A) -> Result<Node<'t>, A::Error> {
        access
            .variant::<de::IgnoredAny>()?
            .1
            .newtype_variant_seed(self)
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut access: A) -> Result<Node<'t>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(self)? {
            items.push(item);
        }
        self.node(Value::List(items))
    }

    fn visit_map<A: MapAccess<'t>>(self, mut access: A) -> Result<Node<'t>, A::Error> {
        let (mut pairs, mut merged) = (Vec::new(), Vec::new());
        while let Some(Node { line, value }) = access.next_key_seed(Key(self))? {
            let Value::Text(key) = value else { continue };
            match access.next_value_seed(self)?.value {
                Value::Map(base) if key == MERGE_KEY => merged.extend(base),
                Value::List(bases) if key == MERGE_KEY => {
                    for base in bases {
                        let Value::Map(base) = base.value else {
                            return Err(de::Error::custom("`<<` merges only mappings"));
                        };
                        merged.extend(base);
                    }
                }
                value => pairs.push((key, Node { line, value })),
            }
        }
        if !merged.is_empty() {
            let mut seen: FxHashSet<_> = pairs.iter().map(|(key, _)| key.clone()).collect();
            pairs.extend((merged.into_iter()).filter(|(key, _)| seen.insert(key.clone())));
        }
        let line = pairs.first().map_or(self.line.get(), |(_, node)| node.line);
        pairs.shrink_to_fit();
        (self.node(Value::Map(pairs))).map(|node| Node { line, ..node })
    }
}
