//! Symbol names for people: demangled, and safe to print.

use std::borrow::Cow;
use std::fmt::{self, Write};

/// Back-references let a short symbol expand without bound; past this it stays mangled.
const LONGEST_DEMANGLED: usize = 1 << 16;

/// The C++ or Rust name behind a symbol, or else the symbol.
pub(crate) fn demangled(symbol: &str) -> Cow<'_, str> {
    let mut name = Bounded(String::new());
    let written = match rustc_demangle::try_demangle(symbol) {
        Ok(rust) => write!(name, "{rust:#}").is_ok(),
        // Without the prefix, the demangler would read `f` as the type `float`.
        Err(_) if symbol.starts_with("_Z") => cpp_demangle::Symbol::new(symbol).is_ok_and(|cpp| {
            cpp.structured_demangle(&mut name, &Default::default())
                .is_ok()
        }),
        Err(_) => false,
    };
    if written {
        name.0.into()
    } else {
        symbol.into()
    }
}

/// `text` on one line, with the characters that would steer a terminal spelled out.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        match steers(c) {
            true => escaped.extend(c.escape_default()),
            false => escaped.push(c),
        }
    }
    escaped.into()
}

/// A symbol as messages and tables show it.
pub(crate) fn readable(symbol: &str) -> String {
    printable(&demangled(symbol)).into_owned()
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        match self.0.len() <= LONGEST_DEMANGLED {
            true => Ok(()),
            false => Err(fmt::Error),
        }
    }
}
