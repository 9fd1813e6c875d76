//! LLVM's textual IR, as its own printer writes it.
//!
//! The printer puts each global, declaration, attribute group and instruction on a line, and escapes every quote and
//! line break in a string. So kdlink splits by lines and brackets, and needs no grammar for instructions it ignores.

use std::ops::Range;

/// A line at the top level, or a function with its body.
#[derive(Clone, Copy)]
pub(super) struct Item<'t> {
    /// The item's first line, without its line break.
    pub line: &'t str,
    /// A definition's lines, up to and with its closing brace. Empty for any other item.
    pub body: &'t str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ItemKind {
    /// A definition or a declaration.
    Function,
    /// A variable or an alias.
    Global,
    Type,
    AttributeGroup,
    Metadata,
    ModuleAssembly,
    /// An entry of a ThinLTO summary.
    Summary,
    Other,
}

pub(super) fn items(mut text: &str) -> impl Iterator<Item = Item<'_>> {
    std::iter::from_fn(move || {
        let (line, rest) = text.split_once('\n')?;
        let end = line
            .starts_with("define ")
            .then(|| memchr::memmem::find(rest.as_bytes(), b"\n}\n"))
            .flatten();
        let body;
        (body, text) = rest.split_at(end.map_or(0, |end| end + "\n}\n".len()));
        Some(Item { line, body })
    })
}

impl<'t> Item<'t> {
    pub fn kind(&self) -> ItemKind {
        let starts = |start| self.line.starts_with(start);
        match self.line.as_bytes().first() {
            Some(b'@') => ItemKind::Global,
            Some(b'%') => ItemKind::Type,
            Some(b'!') => ItemKind::Metadata,
            Some(b'^') => ItemKind::Summary,
            _ if starts("define ") || starts("declare ") => ItemKind::Function,
            _ if starts("attributes ") => ItemKind::AttributeGroup,
            _ if starts("module asm") => ItemKind::ModuleAssembly,
            _ => ItemKind::Other,
        }
    }

    /// The name of a function or global, with its `@` and any quotes.
    pub fn name(&self) -> &'t str {
        globals(self.line)
            .next()
            .map_or("", |name| &self.line[name])
    }

    /// The instructions of a definition, without their indentation. Skips debug records, which are not code.
    pub fn instructions(&self) -> impl Iterator<Item = &'t str> + Clone + use<'t> {
        let indented = self.body.lines().filter_map(|line| line.strip_prefix("  "));
        indented.filter(|line| !line.starts_with("  #dbg_") && !line.contains("void @llvm.dbg."))
    }

    /// The number and the attributes of an attribute group.
    pub fn attribute_group(&self) -> Option<(&'t str, Vec<&'t str>)> {
        let (number, list) = self.line.strip_prefix("attributes ")?.split_once(" = {")?;
        Some((number, words(list.strip_suffix('}')?).collect()))
    }
}

/// Splits at the spaces that lie outside all strings and brackets.
pub(super) fn words(mut text: &str) -> impl Iterator<Item = &str> + Clone {
    std::iter::from_fn(move || {
        text = text.trim_start_matches(' ');
        let (mut depth, mut in_string) = (0i64, false);
        let end = text.bytes().position(|byte| {
            match byte {
                b'"' => in_string = !in_string,
                b'(' | b'[' | b'{' | b'<' if !in_string => depth += 1,
                b')' | b']' | b'}' | b'>' if !in_string => depth -= 1,
                _ => {}
            }
            byte == b' ' && depth <= 0 && !in_string
        });
        let word;
        (word, text) = text.split_at(end.unwrap_or(text.len()));
        (!word.is_empty()).then_some(word)
    })
}

/// Where a line names a global (`@`), a value or type (`%`), metadata (`!`) or an attribute group (`#`).
pub(super) fn names(line: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut at) = (line.as_bytes(), 0);
    let after_string = move |open: usize| {
        memchr::memchr(b'"', &bytes[open + 1..]).map_or(bytes.len(), |length| open + length + 2)
    };
    std::iter::from_fn(move || {
        loop {
            let start = at;
            at += 1;
            match bytes.get(start)? {
                b'"' => at = after_string(start),
                b'@' | b'%' | b'!' | b'#' => {
                    let is_plain =
                        |byte: &&u8| byte.is_ascii_alphanumeric() || b"-$._".contains(byte);
                    at = match bytes.get(at) {
                        Some(b'"') => after_string(at),
                        _ => at + bytes[at..].iter().take_while(is_plain).count(),
                    };
                    return Some(start..at);
                }
                _ => {}
            }
        }
    })
}

pub(super) fn globals(line: &str) -> impl Iterator<Item = Range<usize>> {
    // Most instructions name no global, and searching for `@` is much faster than `names`.
    let searched = if line.contains('@') { line } else { "" };
    names(searched).filter(|name| line[name.clone()].starts_with('@'))
}

pub(super) fn symbol_of(name: &str) -> &str {
    name.trim_start_matches('@').trim_matches('"')
}

/// An instruction's result, if it has one, and the rest from its opcode on.
pub(super) fn result_and_operation(instruction: &str) -> (Option<&str>, &str) {
    let named = instruction
        .split_once(" = ")
        .filter(|_| instruction.starts_with('%'));
    let operation = named.map_or(instruction, |(_, operation)| operation);
    let unmarked = ["tail ", "musttail ", "notail "]
        .iter()
        .find_map(|mark| operation.strip_prefix(mark));
    (
        named.map(|(result, _)| result),
        unmarked.unwrap_or(operation),
    )
}

/// The value of the attribute `"key"="value"`.
pub(super) fn attribute<'t>(attributes: &[&'t str], key: &str) -> Option<&'t str> {
    attributes.iter().find_map(|attribute| {
        let rest = attribute.strip_prefix('"')?.strip_prefix(key)?;
        rest.strip_prefix("\"=\"")?.strip_suffix('"')
    })
}
