//! An assembly file as text.
//!
//! The reader works on a copy in which comments are blanked out. Every other byte keeps its offset,
//! so a slice of the copy says where in the original to write.

use std::fmt::Display;
use std::ops::Range;
use std::sync::OnceLock;

use super::error::{AssemblyError, Result};

/// Limits a file's size so that offsets and symbol indices fit in 32 bits.
pub(super) const MAX_BYTES: usize = 2 << 30;
/// The comment that `flatten` puts after a total with callees, to give the function's own part of that total.
pub(crate) const OWN_COMMENT: &str = " ; own ";
/// The comment that `flatten` puts after a constant that is only a lower bound.
pub(crate) const AT_LEAST_COMMENT: &str = " ; at least";
pub(super) const METADATA_START: &str = ".amdgpu_metadata";
pub(super) const METADATA_END: &str = ".end_amdgpu_metadata";

/// Some bytes of [`Source::original`].
pub(crate) type Span = Range<usize>;

pub(crate) struct Source {
    pub name: String,
    /// The file's own bytes, or `None` if they equal `text`.
    original: Option<Vec<u8>>,
    pub(super) text: String,
    line_ends: OnceLock<Vec<usize>>,
}

impl Source {
    pub fn new(name: String, bytes: &[u8]) -> Result<Self> {
        if bytes.len() > MAX_BYTES {
            let cause = format!("assembly may have at most {} GiB", MAX_BYTES >> 30);
            return Err(AssemblyError::unreadable(name, cause));
        }
        let original = without_mark(bytes);
        let text = String::from_utf8(blank_comments(original.to_vec())).unwrap_or_else(|error| {
            let mut text = String::with_capacity(original.len());
            for chunk in error.as_bytes().utf8_chunks() {
                text.push_str(chunk.valid());
                text.extend(chunk.invalid().iter().map(|_| '?'));
            }
            text
        });
        let original = (text.as_bytes() != original).then(|| original.to_vec());
        Ok(Self {
            name,
            original,
            text,
            line_ends: OnceLock::new(),
        })
    }

    /// The file without a byte-order mark, which the assembler would refuse.
    pub fn original(&self) -> &[u8] {
        self.original.as_deref().unwrap_or(self.text.as_bytes())
    }

    pub(super) fn statements(&self) -> impl Iterator<Item = &str> {
        let mut start = 0;
        let ends = memchr::memchr2_iter(b'\n', b'\r', self.text.as_bytes());
        ends.chain([self.text.len()])
            .map(move |end| self.text[std::mem::replace(&mut start, end + 1)..end].trim_ascii())
            .filter(|statement| !statement.is_empty())
    }

    pub(super) fn span(&self, part: &str) -> Span {
        let start = part.as_ptr().addr() - self.text.as_ptr().addr();
        start..start + part.len()
    }

    /// The file and line of `part`, a slice of the text.
    pub(super) fn place(&self, part: &str) -> String {
        format!("{}:{}", self.name, self.line(part))
    }

    pub(super) fn line(&self, part: &str) -> usize {
        let ends = self
            .line_ends
            .get_or_init(|| memchr::memchr_iter(b'\n', self.text.as_bytes()).collect());
        let start = self.span(part).start;
        ends.partition_point(|&end| end < start) + 1
    }

    pub(super) fn error(&self, part: &str, cause: impl Display) -> AssemblyError {
        AssemblyError::unreadable(
            self.place(part),
            crate::names::printable(&cause.to_string()),
        )
    }

    pub fn is_marked_at_least(&self, value: &Span) -> bool {
        self.original()[value.end..].starts_with(AT_LEAST_COMMENT.as_bytes())
    }

    /// The length of the [`OWN_COMMENT`] that follows a value, and the number that the comment gives.
    pub fn own_comment(&self, value: &Span) -> Option<(usize, u32)> {
        let rest = self.original()[value.end..].strip_prefix(OWN_COMMENT.as_bytes())?;
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let own = str::from_utf8(&rest[..digits]).ok()?.parse().ok()?;
        Some((OWN_COMMENT.len() + digits, own))
    }
}

pub(super) fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

pub(super) fn split_word(statement: &str) -> (&str, &str) {
    let end = statement
        .bytes()
        .position(|byte| byte.is_ascii_whitespace());
    let (word, rest) = statement.split_at(end.unwrap_or(statement.len()));
    (word, rest.trim_ascii_start())
}

fn blank_comments(mut bytes: Vec<u8>) -> Vec<u8> {
    let (mut in_comment, mut in_metadata) = (false, false);
    for line in bytes.split_mut(|&byte| byte == b'\n' || byte == b'\r') {
        in_metadata &= !line.trim_ascii_start().starts_with(METADATA_END.as_bytes());
        if in_metadata {
            blank_metadata_line(line);
        } else {
            in_comment = blank_line(line, in_comment);
            in_metadata = line.trim_ascii() == METADATA_START.as_bytes();
        }
    }
    bytes
}

/// Blanks out the comments of one line, and returns whether a `/*` comment continues on the next.
fn blank_line(line: &mut [u8], mut in_comment: bool) -> bool {
    if !in_comment && line.trim_ascii_start().starts_with(b"#") {
        line.fill(b' ');
    }
    let has_no_comment = !in_comment && memchr::memchr2(b';', b'/', line).is_none();
    if has_no_comment {
        return false;
    }
    let (mut at, mut in_string) = (0, false);
    while at < line.len() {
        let (length, blank) = match (in_comment, in_string, &line[at..]) {
            (true, _, [b'*', b'/', ..]) | (false, false, [b'/', b'*', ..]) => {
                in_comment = !in_comment;
                (2, true)
            }
            (true, ..) => (1, true),
            (_, _, [b'"', ..]) => {
                in_string = !in_string;
                (1, false)
            }
            (_, true, [b'\\', ..]) => (2, false),
            (_, false, [b'\'', _, b'\'', ..]) => (3, false),
            (_, false, rest @ ([b';', ..] | [b'/', b'/', ..])) => (rest.len(), true),
            _ => (1, false),
        };
        if blank {
            line[at..at + length].fill(b' ');
        }
        at += length;
    }
    in_comment
}

/// Blanks what the assembler accepts in a metadata block but a YAML parser may not: assembly
/// comments, tabs, and document markers, which may be indented.
fn blank_metadata_line(line: &mut [u8]) {
    let is_comment = |at: usize| matches!(line[at..], [b';', ..] | [b'/', b'/', ..]);
    let mut unquoted = (0..line.len()).take_while(|&at| !matches!(line[at], b'\'' | b'"'));
    if let Some(comment) = unquoted.find(|&at| is_comment(at)) {
        line[comment..].fill(b' ');
    }
    let is_marker = matches!(line.trim_ascii(), b"---" | b"...");
    for byte in line.iter_mut().filter(|byte| is_marker || **byte == b'\t') {
        *byte = b' ';
    }
}
