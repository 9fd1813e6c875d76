//! The one sum of stack: some frames, on top of the deepest of what they lead to.

/// A function's frame on its callees' stacks, or one trip round a cycle on its ways out.
pub(crate) fn stack_sum(
    frames: impl IntoIterator<Item = u64>,
    below: impl IntoIterator<Item = u64>,
) -> u64 {
    let deepest = below.into_iter().max().unwrap_or(0);
    frames.into_iter().fold(deepest, u64::saturating_add)
}
