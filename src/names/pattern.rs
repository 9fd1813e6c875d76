//! Selecting symbols by a name or a glob.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::{short, spellings};

/// A name or a glob that selects symbols by any of their [`spellings`], or a shortened name.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pub text: String,
    /// The text compiled as a glob. `None` where it can only be a name, as with `operator[]`.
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
        if symbol == self.text {
            return Some(Fit::Symbol);
        }
        if short::stands_for(&self.text, symbol) {
            return Some(Fit::Demangled);
        }
        let fit = |name: Cow<str>| {
            if name == self.text {
                Some(Fit::Demangled)
            } else {
                self.globs(&name).then_some(Fit::Glob)
            }
        };
        spellings(symbol).filter_map(fit).max()
    }

    pub fn matches(&self, symbol: &str) -> bool {
        short::stands_for(&self.text, symbol)
            || spellings(symbol).any(|name| name == self.text || self.globs(&name))
    }

    pub(super) fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    /// Whether the pattern is a glob that matches `name`, which is one spelling of a symbol.
    pub(super) fn globs(&self, name: &str) -> bool {
        self.glob.as_ref().is_some_and(|glob| glob.matches(name))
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
