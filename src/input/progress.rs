//! Counts the bytes of input that are done, across threads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Takes the bytes that are done, and the bytes in all.
pub(crate) type ProgressCallback = dyn Fn(u64, u64) + Send + Sync;

pub(crate) struct Progress<'o> {
    callback: Option<&'o ProgressCallback>,
    done: AtomicU64,
    total: u64,
}

impl<'o> Progress<'o> {
    pub fn new(callback: Option<&'o ProgressCallback>, total: u64) -> Self {
        Self {
            callback,
            done: 0.into(),
            total,
        }
    }

    pub fn advance(&self, bytes: usize) {
        if let Some(report) = self.callback {
            let done = self.done.fetch_add(bytes as u64, Relaxed) + bytes as u64;
            // Cap at the total, since a thin archive's members add to `done` but are not counted in `total`.
            report(done.min(self.total), self.total);
        }
    }
}
