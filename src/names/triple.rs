//! Target triples, as they stand before a target id.

/// The target id in what follows a triple's operating system, such as `llvm-gfx90a`.
///
/// The triple's fourth part, the environment, may be empty, a word, or left out. A processor's name
/// may hold dashes too, but unlike an environment it has a digit in its first word.
pub(crate) fn without_environment(rest: &str) -> &str {
    match rest.split_once('-') {
        Some((environment, id)) if !environment.contains(|c: char| c.is_ascii_digit()) => id,
        _ => rest,
    }
}
