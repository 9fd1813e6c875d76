//! Shares a step between cores where there is enough of it. A small program then starts no thread.

use rayon::prelude::*;

/// So many kernels or symbols take about as long as waking another thread does.
const LEAST_SHARE: usize = 128;

/// `work` for each number below `count`, in order.
pub(crate) fn map<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync + Send) -> Vec<T> {
    if count < 2 * LEAST_SHARE {
        return (0..count).map(work).collect();
    }
    let indices = (0..count).into_par_iter().with_min_len(LEAST_SHARE / 4);
    indices.map(work).collect()
}

/// Does two things, each of which takes time in proportion to `count`.
pub(crate) fn both<A: Send, B: Send>(
    count: usize,
    one: impl FnOnce() -> A + Send,
    other: impl FnOnce() -> B + Send,
) -> (A, B) {
    if count < LEAST_SHARE {
        return (one(), other());
    }
    rayon::join(one, other)
}
