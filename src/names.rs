//! Symbol names for people: demangled, and safe to print.

use std::borrow::Cow;
use std::fmt::{self, Write};

use bstr::ByteSlice;
use cpp_demangle::DemangleOptions;
use md5::{Digest, Md5};

/// Back-references let a short symbol expand without bound; past this it stays mangled.
const LONGEST_DEMANGLED: usize = 1 << 16;

/// The C++ or Rust name behind a symbol, or else the symbol.
pub(crate) fn demangled(symbol: &str) -> Cow<'_, str> {
    demangle(symbol, &DemangleOptions::new())
}

fn demangle<'a>(symbol: &'a str, options: &DemangleOptions) -> Cow<'a, str> {
    let (whole, symbol) = (symbol, without_unit_hash(symbol));
    let mut name = Bounded(String::new());
    let written = match rustc_demangle::try_demangle(symbol) {
        Ok(rust) => write!(name, "{rust:#}").is_ok(),
        // Without the prefix, the demangler would read `f` as the type `float`.
        Err(_) if symbol.starts_with("_Z") => cpp_demangle::Symbol::new(symbol)
            .is_ok_and(|cpp| cpp.structured_demangle(&mut name, options).is_ok()),
        Err(_) => false,
    };
    if written { name.0.into() } else { whole.into() }
}

/// Under `-fgpu-rdc` the symbol of a `static` kernel or variable ends in a hash of its file's path and
/// compile flags. This is the symbol without that.
pub(crate) fn without_unit_hash(symbol: &str) -> &str {
    let is_hash = |text: &str| {
        !text.is_empty()
            && text
                .bytes()
                .all(|byte| byte.is_ascii_hexdigit() || byte == b'_')
    };
    let stems = [".intern.", ".static."]
        .into_iter()
        .filter_map(|mark| symbol.rsplit_once(mark));
    stems
        .filter(|(_, hash)| is_hash(hash))
        .map(|(stem, _)| stem)
        .next()
        .unwrap_or(symbol)
}

/// 32 hexadecimal digits that stand for `bytes` in every version.
pub(crate) fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("{:032x}", u128::from_be_bytes(Md5::digest(bytes).into()))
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
        if steers(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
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
        if self.0.len() <= LONGEST_DEMANGLED {
            Ok(())
        } else {
            Err(fmt::Error)
        }
    }
}

/// The names by which a user may mean `symbol`: itself, demangled, and demangled without its
/// parameters and return type.
pub(crate) fn spellings(symbol: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let full = std::iter::once_with(|| demangled(symbol));
    let bare = std::iter::once_with(|| {
        demangle(symbol, &DemangleOptions::new().no_params().no_return_type())
    });
    std::iter::once(symbol.into()).chain(full.chain(bare).filter(move |name| name != symbol))
}

/// The candidate that is most like `wanted`.
pub(crate) fn nearest<S: AsRef<str>>(
    wanted: &str,
    candidates: impl IntoIterator<Item = S>,
) -> Option<S> {
    /// Comparing is quadratic, and a typo shows well before this many characters.
    const COMPARED: usize = 100;
    let head = |name: &str| name.chars().take(COMPARED).collect::<String>();
    let wanted = head(wanted);
    candidates
        .into_iter()
        .map(|name| {
            (
                strsim::normalized_damerau_levenshtein(&wanted, &head(name.as_ref())),
                name,
            )
        })
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, name)| name)
}

/// A name or a glob that selects symbols by any of their [`spellings`].
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pub text: String,
    /// `None` where the text can only be a name, as `operator[]` can.
    glob: Option<Glob>,
}

/// How closely a [`Pattern`] fits a symbol. Where one function is meant, the closest fit wins, so
/// that `f(int*)` and `operator*` are names before they are globs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    Glob,
    Demangled,
    Symbol,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        let glob = text.contains(['*', '?', '[', '{']).then(|| Glob::new(text));
        Self {
            text: text.to_owned(),
            glob: glob.flatten(),
        }
    }

    pub fn fit(&self, symbol: &str) -> Option<Fit> {
        match spellings(symbol).position(|name| name == self.text) {
            Some(0) => Some(Fit::Symbol),
            Some(_) => Some(Fit::Demangled),
            None => self.matches(symbol).then_some(Fit::Glob),
        }
    }

    pub fn matches(&self, symbol: &str) -> bool {
        spellings(symbol).any(|name| {
            name == self.text || self.glob.as_ref().is_some_and(|glob| glob.matches(&name))
        })
    }
}

/// A glob for names. The library's globs are for paths, where a wildcard stops at a slash and a
/// leading `!` negates. In a name such as `operator/`, both are ordinary characters.
#[derive(Clone, Debug)]
struct Glob(Vec<u8>);

impl Glob {
    fn new(text: &str) -> Option<Self> {
        let escape: &[u8] = if text.starts_with('!') { b"\\" } else { b"" };
        let glob = [escape, &without_slashes(text)].concat();
        fast_glob::validate(&glob).is_ok().then_some(Self(glob))
    }

    fn matches(&self, name: &str) -> bool {
        fast_glob::glob_match(&self.0, without_slashes(name))
    }
}

/// `text` with each slash replaced by a byte that UTF-8 never uses.
fn without_slashes(text: &str) -> Cow<'_, [u8]> {
    if text.contains('/') {
        text.as_bytes().replace("/", [0xff]).into()
    } else {
        text.as_bytes().into()
    }
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn a_glob_is_not_a_path() {
        for (glob, name, expected) in [
            ("V::*", "V::operator/(V)", true),
            ("*operator/*", "V::operator/(V)", true),
            ("*operator/*", "V::operator+(V)", false),
            ("!k*", "other", false),
            ("{on,at}_[a-h]?t", "on_hit", true),
            ("*[", "a[", false),
        ] {
            assert_eq!(Pattern::new(glob).matches(name), expected, "{glob} {name}");
        }
    }
}
