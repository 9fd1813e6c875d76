//! YAML as a tree whose nodes know where they are in the text.
//!
//! The parser gives events with their positions. This module builds the tree from them: it expands
//! aliases within a limit, applies merge keys, and gives each number and truth value one spelling.

use std::borrow::Cow;
use std::rc::Rc;

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, StrInput, Tag};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::names;

/// How deep lists and mappings may nest. It bounds the recursion that builds and drops the tree.
const MAX_NESTING: usize = 128;
/// How many values aliases may add to those that are written out.
const MAX_ALIASED: usize = 1_000_000;
/// A long string counts as one value for every so many bytes.
const BYTES_PER_VALUE: usize = 16;
const MERGE_KEY: &str = "<<";
/// The parser numbers anchors from 1, and gives this for a node that has none.
const NO_ANCHOR: usize = 0;

#[derive(Clone, Debug)]
pub(crate) struct Node<'t> {
    pub line: u32,
    /// The byte at which the node starts, which for a quoted string is its opening quote.
    pub offset: usize,
    pub value: Value<'t>,
}

/// An alias shares the lists and mappings of its anchor.
#[derive(Clone, Debug)]
pub(crate) enum Value<'t> {
    Null,
    /// A string, a number or a truth value.
    Text(Cow<'t, str>),
    List(Rc<[Node<'t>]>),
    /// The line and offset of each node are those of its key.
    Map(Rc<[(Cow<'t, str>, Node<'t>)]>),
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct YamlError {
    pub line: u32,
    pub message: String,
}

type Result<T> = std::result::Result<T, YamlError>;

impl YamlError {
    fn new(at: Marker, cause: &str) -> Self {
        let (line, column) = (at.line() as u32, at.col() + 1);
        let message = format!("{} at line {line} column {column}", names::printable(cause));
        Self { line, message }
    }

    fn too_deep(at: Marker) -> Self {
        Self {
            line: at.line() as u32,
            message: format!("this is nested more than {MAX_NESTING} deep, which is the limit"),
        }
    }
}

impl From<ScanError> for YamlError {
    fn from(error: ScanError) -> Self {
        match error.kind() {
            ErrorKind::RecursionLimitExceeded => Self::too_deep(*error.marker()),
            _ => Self::new(*error.marker(), &error.info()),
        }
    }
}

/// The longest implicit key accepted. YAML allows only 1,024 characters, but a template's mangled name can be longer.
const LONGEST_KEY: usize = 1 << 16;

/// The one document in `text`. An empty text is [`Value::Null`].
pub(crate) fn parse(text: &str) -> Result<Node<'_>> {
    let options = granit_parser::options! {
        flow_nesting_limit: MAX_NESTING,
        simple_key_max_lookahead: LONGEST_KEY,
    };
    let mut reader = Reader {
        parser: Parser::new_from_str_with_options(text, options),
        anchors: FxHashMap::default(),
        room: text.len() + MAX_ALIASED,
        deepest: 0,
    };
    let mut root = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd { .. }, _) => break,
            (Event::DocumentStart { .. }, at) if root.is_some() => {
                return Err(YamlError::new(at, "a second YAML document starts"));
            }
            (Event::DocumentStart { .. }, _) => {
                let (event, at) = reader.next()?;
                root = Some(reader.node(event, at, 0)?);
            }
            _ => {}
        }
    }
    Ok(root.unwrap_or(Node {
        line: 1,
        offset: 0,
        value: Value::Null,
    }))
}

/// Repairs two things that YAML forbids but version 1 of the manifest allows: a comment that touches a bracket, comma
/// or quote, as in `[1]# x`, and tabs that indent inside brackets. That is safe because valid YAML is returned as it
/// is, and quoted strings are never changed.
pub(crate) fn normalised(text: &str) -> Cow<'_, str> {
    const TOUCHING: [&str; 7] = ["]#", "}#", "\"#", "'#", ",#", "[#", "{#"];
    let may_be_loose = text.contains('\t') || TOUCHING.iter().any(|pair| text.contains(pair));
    if !may_be_loose || parse(text).is_ok() {
        return text.into();
    }
    let mut result = String::with_capacity(text.len());
    let mut open_brackets = 0usize;
    // The last character other than a space or tab. It is `\n` at the start of each line.
    let mut last = '\n';
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        let starts_value = "\n[{,:-?".contains(last);
        let follows_space = result.is_empty() || result.ends_with(char::is_whitespace);
        let length = match next {
            '"' | '\'' if starts_value => length_of_quoted(rest),
            '#' if follows_space || "[]{},\"'".contains(last) => {
                result.push(' ');
                rest.find(['\n', '\r']).unwrap_or(rest.len())
            }
            _ => next.len_utf8(),
        };
        let piece;
        (piece, rest) = rest.split_at(length);
        let indents_in_brackets = next == '\t' && last == '\n' && open_brackets > 0;
        result += if indents_in_brackets { " " } else { piece };
        match next {
            '[' | '{' => open_brackets += 1,
            ']' | '}' => open_brackets = open_brackets.saturating_sub(1),
            _ => {}
        }
        last = match next {
            ' ' | '\t' => last,
            '\r' => '\n',
            _ => next,
        };
    }
    result.into()
}

/// The length of the quoted string at the start of `text`, or of all `text` if the string is never closed.
fn length_of_quoted(text: &str) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while let Some(&byte) = bytes.get(at) {
        match (bytes[0], byte, bytes.get(at + 1)) {
            (b'"', b'\\', _) | (b'\'', b'\'', Some(b'\'')) => at += 2,
            (quote, ..) if byte == quote => return at + 1,
            _ => at += 1,
        }
    }
    text.len()
}

struct Reader<'t> {
    parser: Parser<'t, StrInput<'t>>,
    anchors: FxHashMap<usize, Anchored<'t>>,
    /// How many more values the tree may hold.
    room: usize,
    /// The deepest nesting so far in the node that is being read, aliases included.
    deepest: usize,
}

/// A node that aliases may repeat, with what each of them adds to the tree.
#[derive(Clone)]
struct Anchored<'t> {
    node: Node<'t>,
    /// A scalar as it is written, for an alias that is a key.
    spelling: Option<Cow<'t, str>>,
    values: usize,
    levels: usize,
}

impl<'t> Reader<'t> {
    fn next(&mut self) -> Result<(Event<'t>, Marker)> {
        let ended = || YamlError::new(Marker::new(0, 1, 0), "the text ends too early");
        let (event, span) = self.parser.next().ok_or_else(ended)??;
        Ok((event, span.start))
    }

    /// The node that `event` starts, inside `depth` lists and mappings.
    fn node(&mut self, event: Event<'t>, at: Marker, depth: usize) -> Result<Node<'t>> {
        let (anchor, spelling) = match &event {
            Event::Alias { anchor_id, .. } => return Ok(self.alias(*anchor_id, at, depth)?.node),
            Event::Scalar {
                anchor_id, value, ..
            } if *anchor_id != NO_ANCHOR => (*anchor_id, Some(value.clone())),
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                (*anchor_id, None)
            }
            _ => (NO_ANCHOR, None),
        };
        let (room, deepest) = (self.room, std::mem::replace(&mut self.deepest, depth));
        let value = match event {
            Event::Scalar {
                value, style, tag, ..
            } => scalar(value, style, tag.as_deref()),
            Event::SequenceStart { .. } => self.list(at, depth + 1)?,
            Event::MappingStart { .. } => self.map(at, depth + 1)?,
            _ => return Err(YamlError::new(at, "expected a value")),
        };
        let (line, offset) = match &value {
            // A mapping is where its first key is, even if its anchor or brace is on an earlier line.
            Value::Map(pairs) if !pairs.is_empty() => (pairs[0].1.line, pairs[0].1.offset),
            // The default offset is never used: a parser that reads from a string always knows the offset.
            _ => (at.line() as u32, at.byte_offset().unwrap_or_default()),
        };
        self.spend(spelling.as_deref().map_or(weight(&value), weigh_text), at)?;
        let node = Node {
            line,
            offset,
            value,
        };
        if anchor != NO_ANCHOR {
            let anchored = Anchored {
                node: node.clone(),
                spelling,
                values: room - self.room,
                levels: self.deepest - depth,
            };
            self.anchors.insert(anchor, anchored);
        }
        self.deepest = self.deepest.max(deepest);
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, at: Marker, depth: usize) -> Result<Anchored<'t>> {
        // The parser rejects unknown anchors. So an anchor that is missing here belongs to a node that is still being
        // read: the alias is inside that node, and would nest without end.
        let anchored = self.anchors.get(&anchor).cloned();
        let anchored = anchored.ok_or_else(|| YamlError::too_deep(at))?;
        self.descend(depth + anchored.levels, at)?;
        self.spend(anchored.values, at)?;
        Ok(anchored)
    }

    fn list(&mut self, start: Marker, depth: usize) -> Result<Value<'t>> {
        self.descend(depth, start)?;
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(Value::List(items.into())),
                (event, at) => items.push(self.node(event, at, depth)?),
            }
        }
    }

    fn map(&mut self, start: Marker, depth: usize) -> Result<Value<'t>> {
        self.descend(depth, start)?;
        let (mut pairs, mut merged) = (Vec::new(), Vec::new());
        while let Some((key, mut node)) = self.key(depth)? {
            let (event, at) = self.next()?;
            node.value = self.node(event, at, depth)?.value;
            match &node.value {
                Value::Map(base) if key == MERGE_KEY => merged.extend_from_slice(base),
                Value::List(bases) if key == MERGE_KEY => {
                    for base in bases.iter() {
                        let Value::Map(base) = &base.value else {
                            return Err(YamlError::new(start, "`<<` merges only mappings"));
                        };
                        merged.extend_from_slice(base);
                    }
                }
                _ => pairs.push((key, node)),
            }
        }
        if !merged.is_empty() {
            let mut seen: FxHashSet<_> = pairs.iter().map(|(key, _)| key.clone()).collect();
            merged.retain(|(key, _)| seen.insert(key.clone()));
            pairs.append(&mut merged);
        }
        Ok(Value::Map(pairs.into()))
    }

    /// The next key of a mapping, if it has one. A key keeps its spelling, since a function may be called `null`.
    fn key(&mut self, depth: usize) -> Result<Option<(Cow<'t, str>, Node<'t>)>> {
        let (event, at) = self.next()?;
        let spelling = match &event {
            Event::MappingEnd { .. } => return Ok(None),
            Event::Scalar {
                style: ScalarStyle::Plain { implicit: true, .. },
                ..
            } => None,
            Event::Scalar { value, .. } => Some(value.clone()),
            Event::Alias { anchor_id, .. } => {
                let anchored = self.anchors.get(anchor_id);
                anchored.and_then(|anchored| anchored.spelling.clone())
            }
            _ => None,
        };
        let not_a_name = || YamlError::new(at, "expected a name as the key");
        let spelling = spelling.ok_or_else(not_a_name)?;
        Ok(Some((spelling, self.node(event, at, depth)?)))
    }

    fn descend(&mut self, depth: usize, at: Marker) -> Result<()> {
        if depth > MAX_NESTING {
            return Err(YamlError::too_deep(at));
        }
        self.deepest = self.deepest.max(depth);
        Ok(())
    }

    fn spend(&mut self, values: usize, at: Marker) -> Result<()> {
        self.room = self.room.checked_sub(values).ok_or_else(|| {
            let cause =
                format!("aliases expand to more than {MAX_ALIASED} values, which is the limit");
            YamlError::new(at, &cause)
        })?;
        Ok(())
    }
}

/// How many values a node counts as, apart from those inside it.
fn weight(value: &Value) -> usize {
    match value {
        Value::Text(text) => weigh_text(text),
        _ => 1,
    }
}

fn weigh_text(text: &str) -> usize {
    1 + text.len() / BYTES_PER_VALUE
}

/// Gives a scalar its one spelling, except that quotes and `!!str` keep it as written. Local tags are ignored. That is
/// safe for the `!str` that LLVM writes before a name such as `n`, since such a name is a string here anyway.
fn scalar<'t>(text: Cow<'t, str>, style: ScalarStyle, tag: Option<&Tag>) -> Value<'t> {
    let is_literal = match tag.and_then(Tag::core_suffix) {
        Some(kind) => kind == "str",
        None => !matches!(style, ScalarStyle::Plain { .. }),
    };
    if is_literal {
        return Value::Text(text);
    }
    Value::Text(match &*text {
        "" | "~" | "null" | "Null" | "NULL" => return Value::Null,
        "True" | "TRUE" => "true".into(),
        "False" | "FALSE" => "false".into(),
        _ => decimal(&text).map_or(text, Cow::Owned),
    })
}

/// A number such as `0x10`, `+16` or `16.0` in plain decimal. `None` leaves `text` as it is.
fn decimal(text: &str) -> Option<String> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let has_leading_zero = unsigned.len() > 1 && unsigned.starts_with('0');
    // Leave digits with a leading zero, such as `010`, as they are: YAML 1.2 takes them for a string.
    if has_leading_zero && unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let (digits, radix) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (digits, 16),
        Some(("0o", digits)) => (digits, 8),
        Some(("0b", digits)) => (digits, 2),
        _ => (unsigned, 10),
    };
    if digits.starts_with(['+', '-']) {
        return None;
    }
    match u128::from_str_radix(digits, radix) {
        Ok(size) if size > 0 && text.starts_with('-') => Some(format!("-{size}")),
        Ok(size) => Some(size.to_string()),
        Err(_) => {
            let real = text.parse::<f64>().ok().filter(|real| real.is_finite());
            real.map(|real| real.to_string())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tree on one line, with the line of each scalar.
    fn shown(node: &Node) -> String {
        match &node.value {
            Value::Null => format!("~@{}", node.line),
            Value::Text(text) => format!("{text}@{}", node.line),
            Value::List(items) => {
                format!("[{}]", Vec::from_iter(items.iter().map(shown)).join(" "))
            }
            Value::Map(pairs) => {
                let pairs = pairs
                    .iter()
                    .map(|(key, node)| format!("{key}={}", shown(node)));
                format!("{{{}}}", Vec::from_iter(pairs).join(" "))
            }
        }
    }

    #[test]
    fn values_have_one_spelling_and_keys_keep_theirs() {
        for (text, expected) in [
            ("", "~@1"),
            (
                "[0x10, +16, 16.0, 010, '0x10']",
                "[16@1 16@1 16@1 010@1 0x10@1]",
            ),
            (
                "[TRUE, null, !!str null, !str n]",
                "[true@1 ~@1 null@1 n@1]",
            ),
            ("null: &n 0x10\n*n : 1", "{null=16@1 0x10=1@1}"),
            ("a:\n  b: [\n  1,\n  2\n]", "{a={b=[1@3 2@4]}}"),
            (
                "- &a {p: 1, q: 2}\n- {<<: *a, q: 3}",
                "[{p=1@1 q=2@1} {q=3@2 p=1@1}]",
            ),
        ] {
            assert_eq!(shown(&parse(text).unwrap()), expected);
        }
    }

    #[test]
    fn touching_comments_and_tabs_in_brackets_are_read() {
        for (text, expected) in [
            ("a: [1,# x\n 2]# y\nb: 'c'# z", "{a=[1@1 2@2] b=c@3}"),
            ("a: '[)]#1'", "{a=[)]#1@1}"),
            (
                "a: ['f[]#1', \"\\\",#\", 'it''s{#']# x",
                "{a=[f[]#1@1 \",#@1 it's{#@1]}",
            ),
            ("a: it's # it's\nb: [1]# x", "{a=it's@1 b=[1@2]}"),
            (
                "a:\n  b: [ # ]\n\t{c: 1},\n\t\t2\n\t]",
                "{a={b=[{c=1@3} 2@4]}}",
            ),
        ] {
            assert_eq!(shown(&parse(&normalised(text)).unwrap()), expected);
        }
        assert!(parse(&normalised("# [\na:\n\tb: 1")).is_err());
    }

    #[test]
    fn errors_have_a_line_and_a_cause() {
        let chain = (1..200).fold("- &a0 x\n".to_owned(), |text, i| {
            format!("{text}- &a{i} [*a{}]\n", i - 1)
        });
        for (text, line, cause) in [
            ("a: 1\n---\nb: 2", 2, "a second YAML document"),
            ("a:\n  <<: [1]", 2, "merges only mappings"),
            ("a: 1\n[b]: 2", 2, "expected a name"),
            ("a: 1\nb: 2\0\nc: 3", 2, "unexpected character"),
            ("a: &a [*a]", 1, "nested more than 128 deep"),
            (&"- ".repeat(1000), 1, "nested more than 128 deep"),
            (&chain, 129, "nested more than 128 deep"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.message.contains(cause), "{error}");
            assert_eq!(error.line, line, "{error}");
        }
    }
}
