//! Keeps lines within a width, by shortening names and wrapping the rest.

use std::cmp::Reverse;

use super::View;
use crate::names::{ShortNames, readable};
use crate::report::{Finding, Report};

/// The smallest line width used. In less, even the numbers of a table row would not fit.
const NARROWEST: usize = 60;
/// The width of a name within a sentence or a list.
const NAME_IN_TEXT: usize = 72;

pub(super) enum Fitter<'r> {
    Whole,
    Within { width: usize, names: ShortNames<'r> },
}

impl<'r> Fitter<'r> {
    pub fn new(view: &View, symbols: impl IntoIterator<Item = &'r str>) -> Self {
        if view.all {
            return Self::Whole;
        }
        Self::Within {
            width: view.width.max(NARROWEST),
            names: ShortNames::new(symbols),
        }
    }

    pub fn width(&self) -> usize {
        match self {
            Self::Whole => usize::MAX,
            Self::Within { width, .. } => *width,
        }
    }

    pub fn name(&self, symbol: &str, room: usize) -> String {
        match self {
            Self::Whole => readable(symbol),
            Self::Within { names, .. } => names.short(symbol, room),
        }
    }

    pub fn template<'a>(&'a self, symbol: &'a str) -> &'a str {
        match self {
            Self::Whole => symbol,
            Self::Within { names, .. } => names.template(symbol),
        }
    }

    /// `head` and then the names with commas between them, in lines of at most `room` characters.
    pub fn list(&self, head: String, symbols: &[&str], room: usize) -> Vec<String> {
        let name_room = NAME_IN_TEXT.min(room.saturating_sub("    ,".len()));
        let names = symbols.iter().enumerate().map(|(index, symbol)| {
            let comma = if index + 1 < symbols.len() { "," } else { "" };
            self.name(symbol, name_room) + comma
        });
        pack(std::iter::once(head).chain(names), room)
    }

    pub fn wrap(&self, line: &str) -> Vec<String> {
        pack(line.split(' ').map(str::to_owned), self.width())
    }

    /// A line of a finding's message. If it is too long, the names of the finding's functions are shortened first.
    pub fn wrap_finding(&self, mut line: String, finding: &Finding) -> Vec<String> {
        if line.chars().count() > self.width() {
            let symbols = finding.kernel.iter().chain(&finding.chain);
            let mut symbols = Vec::from_iter(symbols.map(|symbol| (readable(symbol), symbol)));
            // Replace the longest names first, since one name may contain another.
            symbols.sort_by_key(|(whole, _)| Reverse(whole.len()));
            let room = NAME_IN_TEXT.min(self.width() * 2 / 3);
            for (whole, symbol) in symbols.iter().take_while(|(whole, _)| whole.len() > room) {
                line = line.replace(whole, &self.name(symbol, room));
            }
        }
        self.wrap(&line)
    }
}

pub(super) fn kernel_symbols(report: &Report) -> impl Iterator<Item = &str> {
    report.kernels().map(|(_, kernel)| &*kernel.name)
}

/// Joins pieces with spaces, and starts an indented line where the next would pass `room`. A piece that
/// is longer than a line, such as a path, is broken.
fn pack(pieces: impl Iterator<Item = String>, room: usize) -> Vec<String> {
    const INDENT: &str = "    ";
    let mut lines = Vec::new();
    let (mut line, mut used) = (String::new(), 0);
    for (index, piece) in pieces.enumerate() {
        if index > 0 && used + 1 + piece.chars().count() > room {
            lines.push(std::mem::replace(&mut line, INDENT.to_owned()));
            used = INDENT.len();
        } else if index > 0 {
            line.push(' ');
            used += 1;
        }
        for c in piece.chars() {
            if used >= room {
                lines.push(std::mem::replace(&mut line, INDENT.to_owned()));
                used = INDENT.len();
            }
            line.push(c);
            used += 1;
        }
    }
    lines.push(line);
    lines
}
