//! Counts the bytes of input that are done, across threads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Options;

pub(super) struct Progress<'o> {
    options: &'o Options,
    done: AtomicU64,
    total: u64,
}

impl<'o> Progress<'o> {
    pub fn new(options: &'o Options, total: u64) -> Self {
        Self {
            options,
            done: 0.into(),
            total,
        }
    }

    pub fn advance(&self, bytes: usize) {
        if let Some(report) = &self.options.progress {
            let done = self.done.fetch_add(bytes as u64, Relaxed) + bytes as u64;
            // A thin archive's members are not part of the total.
            report(done.min(self.total), self.total);
        }
    }
}
