//! Symbol names for people: demangled, and safe to print. `triple` reads the names of targets.

mod functor;
mod pattern;
mod patterns;
mod short;
mod triple;

use std::borrow::Cow;
use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;
use md5::{Digest, Md5};

pub(crate) use pattern::{Fit, Pattern};
pub(crate) use patterns::PatternSet;
pub(crate) use short::ShortNames;
pub(crate) use triple::without_environment;

/// A symbol stays mangled if its name would be longer than this: back-references can expand without bound.
const LONGEST_DEMANGLED: usize = 1 << 16;

/// The C++ or Rust name behind a symbol, or else the symbol.
pub(crate) fn demangled(symbol: &str) -> Cow<'_, str> {
    demangle(symbol, &DemangleOptions::new())
}

/// The demangled name without its parameters and return type.
pub(crate) fn bare(symbol: &str) -> Cow<'_, str> {
    demangle(symbol, &DemangleOptions::new().no_params().no_return_type())
}

/// A function's name without its scopes, template arguments and parameters: `abort` for `Kokkos::abort(char const*)`.
pub(crate) fn own_name(symbol: &str) -> String {
    let name = outside_brackets(&bare(symbol), '<', '>');
    name.rsplit("::").next().unwrap_or_default().to_owned()
}

/// The name without any list of parameters, be it the function's own or one within a template argument.
pub(crate) fn without_parameters(symbol: &str) -> String {
    outside_brackets(&bare(symbol), '(', ')')
}

fn outside_brackets(text: &str, open: char, close: char) -> String {
    let mut depth = 0_usize;
    let is_outside = |&c: &char| {
        let before = depth;
        depth = (depth + usize::from(c == open)).saturating_sub(usize::from(c == close));
        before == 0 && depth == 0
    };
    text.chars().filter(is_outside).collect()
}

fn demangle<'a>(symbol: &'a str, options: &DemangleOptions) -> Cow<'a, str> {
    let (whole, symbol) = (symbol, without_unit_hash(without_copy_mark(symbol)));
    let mut name = Bounded(String::new());
    let written = match rustc_demangle::try_demangle(symbol) {
        Ok(rust) => write!(name, "{rust:#}").is_ok(),
        // Require the `_Z` prefix, or the demangler would read a plain `f` as the type `float`.
        Err(_) if symbol.starts_with("_Z") => cpp_demangle::Symbol::new(symbol)
            .is_ok_and(|cpp| cpp.structured_demangle(&mut name, options).is_ok()),
        Err(_) => false,
    };
    if written { name.0.into() } else { whole.into() }
}

/// The symbol without the hash of file path and compile flags that `-fgpu-rdc` appends to a `static` symbol.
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

/// A hash of `bytes` as 32 hexadecimal digits, which is the same in every version of kdlink.
pub(crate) fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("{:032x}", u128::from_be_bytes(Md5::digest(bytes).into()))
}

/// `text` on one line, with control and text-direction characters escaped so that they cannot affect a terminal.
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
/// parameters and return type. A copy that ThinLTO made also has those of its original.
pub(crate) fn spellings(symbol: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let original = without_copy_mark(symbol);
    let full = std::iter::once_with(|| demangled(original));
    let bare = std::iter::once_with(|| bare(original));
    let others = std::iter::once(original.into()).chain(full).chain(bare);
    std::iter::once(symbol.into()).chain(others.filter(move |name| name != symbol))
}

/// The symbol without ThinLTO's suffix: `.llvm.` and a number on a static function that another module calls, or
/// `.__uniq.` and a number on a module's private copy of an imported function.
pub(crate) fn without_copy_mark(symbol: &str) -> &str {
    let marks = [".llvm.", ".__uniq"]
        .into_iter()
        .filter_map(|mark| symbol.find(mark));
    marks.min().map_or(symbol, |end| &symbol[..end])
}

/// Suggesting a similar name takes a pass over all names, so only this many unmatched names get a suggestion.
pub(crate) const MOST_SUGGESTIONS: usize = 20;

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
