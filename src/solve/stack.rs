//! The formula for stack size that the whole solver shares.

/// The sum of `frames` (one function's, or a cycle's) plus the largest of the callee stacks in `below`.
pub(crate) fn stack_sum(
    frames: impl IntoIterator<Item = u64>,
    below: impl IntoIterator<Item = u64>,
) -> u64 {
    let deepest = below.into_iter().max().unwrap_or(0);
    frames.into_iter().fold(deepest, u64::saturating_add)
}
