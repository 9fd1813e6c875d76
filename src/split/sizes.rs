//! The size and alignment of an IR type on an AMD GPU, for the types that LDS variables have.

use rustc_hash::FxHashMap;

use super::ir;

/// The deepest nesting of types that is read. Real types nest a few levels, and the limit keeps the native stack small.
const DEEPEST: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Extent {
    pub size: u32,
    pub align: u32,
}

/// A module's named structures.
#[derive(Default)]
pub(super) struct Types<'t> {
    definitions: FxHashMap<&'t str, &'t str>,
    known: FxHashMap<&'t str, Option<Extent>>,
}

impl<'t> Types<'t> {
    /// Takes in a line such as `%struct.A = type { i32 }`.
    pub fn define(&mut self, line: &'t str) {
        self.definitions.extend(line.split_once(" = type "));
    }

    /// The size and alignment of the type that `text` starts with. `None` if its layout is not known here.
    pub fn extent(&mut self, text: &'t str) -> Option<Extent> {
        self.measure(text, 0)
    }

    fn measure(&mut self, text: &'t str, depth: u32) -> Option<Extent> {
        let mut words = ir::words(text).map(|word| word.trim_end_matches(','));
        let (first, depth) = (words.next()?, Some(depth + 1).filter(|&it| it < DEEPEST)?);
        let within = |open, close| first.strip_prefix(open)?.strip_suffix(close);
        let scalar = |size| Some(Extent { size, align: size });
        if let Some(fields) = within("<{", "}>") {
            self.structure(fields, 1, depth)
        } else if let Some(fields) = within("{", "}") {
            self.structure(fields, u32::MAX, depth)
        } else if let Some(array) = within("[", "]") {
            self.repeated(array, depth)
        } else if let Some(vector) = within("<", ">").filter(|it| !it.ends_with(" i1")) {
            scalar(
                self.repeated(vector, depth)?
                    .size
                    .checked_next_power_of_two()?,
            )
        } else if let Some(&definition) = self.definitions.get(first) {
            if !self.known.contains_key(first) {
                let extent = self.measure(definition, depth);
                self.known.insert(first, extent);
            }
            self.known[first]
        } else {
            match (first, words.next().filter(|it| it.starts_with("addrspace"))) {
                ("i1" | "i8", _) => scalar(1),
                ("i16" | "half" | "bfloat", _) => scalar(2),
                ("i32" | "float", _) | ("ptr", Some("addrspace(3)" | "addrspace(5)")) => scalar(4),
                ("i64" | "double", _) | ("ptr", None | Some("addrspace(1)" | "addrspace(4)")) => {
                    scalar(8)
                }
                // LLVM aligns `i128` to 8 or 16 bytes, depending on its version. 16 is safe for both.
                ("i128", _) => scalar(16),
                _ => None,
            }
        }
    }

    /// The size and alignment of an array or vector, where `text` is `COUNT x TYPE`.
    fn repeated(&mut self, text: &'t str, depth: u32) -> Option<Extent> {
        let (count, element) = text.split_once(" x ")?;
        let Extent { size, align } = self.measure(element, depth)?;
        let size = size.checked_mul(count.parse().ok()?)?;
        Some(Extent { size, align })
    }

    fn structure(&mut self, mut fields: &'t str, most_align: u32, depth: u32) -> Option<Extent> {
        let (mut size, mut align) = (0u32, 1);
        while let Some(word) = ir::words(fields).next() {
            // Skip `addrspace(N)`: it is not a field, and `measure` has read it with the preceding `ptr`.
            if !word.starts_with("addrspace") {
                let field = self.measure(fields, depth)?;
                let own_align = field.align.min(most_align);
                size = size
                    .checked_next_multiple_of(own_align)?
                    .checked_add(field.size)?;
                align = align.max(own_align);
            }
            fields = &fields.trim_start_matches(' ')[word.len()..];
        }
        let size = size.checked_next_multiple_of(align)?;
        Some(Extent { size, align })
    }
}
