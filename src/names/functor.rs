//! Finds the code that a launcher template runs.
//!
//! Kokkos, RAJA and AMReX launch every kernel through one template, so the kernel's own name says nothing. The user's
//! code is assumed to be a template argument: a lambda, named after its enclosing function, or a class with an
//! `operator()`. In `lib::launch<lib::For<app::blur<float>(int)::{lambda(int)#1}>>` that is `app::blur`. A wrong guess
//! only changes how kernels are grouped and shortened.

use std::ops::Range;

pub(super) const ANONYMOUS: &str = "(anonymous namespace)::";

/// A qualified name within the demangled name of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Functor {
    /// The function that has the first lambda. A launcher's own lambdas wrap the user's, and so come later.
    AroundLambda(Range<usize>),
    /// The first class from outside the launcher's namespace. It may be a data type rather than a functor.
    Class(Range<usize>),
}

impl Functor {
    /// Finds the functor in the demangled name `text`, whose template arguments start at `arguments`.
    pub fn within(text: &str, arguments: usize) -> Option<Self> {
        text[arguments..].starts_with('<').then_some(())?;
        let lambdas = ["::{lambda", "::$_"]
            .into_iter()
            .filter_map(|mark| text[arguments..].find(mark));
        let around = lambdas
            .min()
            .and_then(|at| name_before(text, arguments + at));
        around
            .map(Self::AroundLambda)
            .or_else(|| first_foreign_class(text, arguments).map(Self::Class))
    }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == ':'
}

/// The name of the function whose signature ends at `end`. A call operator is known by its class.
fn name_before(text: &str, end: usize) -> Option<Range<usize>> {
    let signature = text[..end]
        .trim_end_matches('&')
        .trim_end()
        .trim_end_matches(" const");
    let function = without_last_group(without_last_group(signature, '(', ')'), '<', '>').trim_end();
    let name = function
        .strip_suffix("::operator()")
        .map_or(function, |class| without_last_group(class, '<', '>'));
    let start = name.len()
        - name[name.trim_end_matches(is_in_name).len()..]
            .trim_start_matches(':')
            .len();
    Some(start..name.len()).filter(|range| !range.is_empty())
}

/// `text` without the brackets that it ends in, and what is between them.
fn without_last_group(text: &str, open: char, close: char) -> &str {
    let mut depth = 0_isize;
    let start = text.char_indices().rev().find(|&(_, c)| {
        depth += isize::from(c == close) - isize::from(c == open);
        depth <= 0
    });
    start
        .filter(|_| text.ends_with(close))
        .map_or(text, |(at, _)| &text[..at])
}

fn first_foreign_class(text: &str, arguments: usize) -> Option<Range<usize>> {
    const NO_CLASSES: &str = "bool char char8_t char16_t char32_t const double false float half int long short signed true unsigned \
        void volatile wchar_t _Float16 __bf16 __int128 std";
    let namespace_of = |name: &'_ str| name.split("::").next().unwrap_or_default().len();
    let own = &text[..namespace_of(&text[..arguments])];
    let starts = text[arguments..]
        .match_indices(['<', ' '])
        .map(|(at, _)| arguments + at + 1);
    let mut names = starts
        .filter(|&at| !text[..at].ends_with("(anonymous "))
        .map(|at| {
            let start = text.len() - text[at..].trim_start_matches(ANONYMOUS).len();
            start..text.len() - text[start..].trim_start_matches(is_in_name).len()
        });
    names.find(|range| {
        let name = &text[range.clone()];
        let namespace = &name[..namespace_of(name)];
        name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && namespace != own
            && !NO_CLASSES.split(' ').any(|it| it == namespace)
    })
}

#[cfg(test)]
mod tests {
    use super::Functor;

    #[test]
    fn the_functor_is_what_a_person_wrote() {
        for (text, expected) in [
            (
                "lib::launch<lib::For<app::blur<float>(int)::{lambda(int)#1}, lib::Range>>()",
                Some("app::blur"),
            ),
            (
                "lib::launch<256, lib::For<main::{lambda()#1}>(long)::{lambda()#2}>()",
                Some("main"),
            ),
            (
                "lib::launch<Solver<double>::step(int) const::$_0>()",
                Some("step"),
            ),
            (
                "lib::launch<app::Sweep<3>::operator()(int) const::{lambda()#1}>()",
                Some("app::Sweep"),
            ),
            (
                "lib::launch<lib::Reduce<unsigned long, std::plus<int>, app::Dot<float>>>()",
                Some("app::Dot"),
            ),
            (
                "launch<(anonymous namespace)::Job>((anonymous namespace)::Job)",
                Some("Job"),
            ),
            ("lib::gemm<128, true, float>(float*)", None),
            ("plain(Job)", None),
        ] {
            let found = Functor::within(text, text.find(['<', '(']).unwrap());
            let name =
                found.map(|(Functor::AroundLambda(range) | Functor::Class(range))| &text[range]);
            assert_eq!(name, expected, "{text}");
        }
    }
}
