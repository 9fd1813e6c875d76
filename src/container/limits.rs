//! Bounds that keep the work on any input in proportion to its size.

use super::{ContainerError, Result};

/// An upper bound on a size or count that an input file declares.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    what: &'static str,
    most: u64,
}

pub(super) const NESTING: Limit = Limit::new("the depth of nested archives", 8);
pub(super) const ENTRIES: Limit = Limit::new("the number of entries", 4096);
pub(super) const STRINGS: Limit = Limit::new("the number of an entry's strings", 256);
pub(super) const NAME: Limit = Limit::new("the length of a name", 4096);
pub(super) const DAMAGE: Limit = Limit::new("the number of damaged bundles", 100);
pub(super) const EXPANDED: Limit = Limit::new("the bundle's expanded size", 16 << 30);
pub(super) const UNPACKED: Limit = Limit::new("the member's unpacked size", 8 << 30);
pub(super) const SEARCH_PATHS: Limit = Limit::new("the number of kpack search paths", 256);

impl Limit {
    pub(super) const fn new(what: &'static str, most: u64) -> Self {
        Self { what, most }
    }

    /// Limits the total expanded size of a file's compressed bundles and members. The fixed 256 MiB on top of the ratio
    /// allows for a small program with a large table of zeros.
    pub(super) fn total_expansion(file_size: usize) -> Self {
        let most = (file_size as u64).saturating_mul(1024);
        Self::new(
            "the expanded size of the file's contents",
            most.saturating_add(256 << 20),
        )
    }

    /// Limits the total length of names. They can share bytes, so a small string table could take very long to read.
    pub(super) fn shared_names(file_size: usize) -> Self {
        Self::new(
            "the total length of the names",
            (file_size as u64).saturating_mul(16),
        )
    }

    pub(super) fn check(self, value: u64) -> Result<usize> {
        let within = usize::try_from(value).ok().filter(|_| value <= self.most);
        within.ok_or(ContainerError::Limit {
            what: self.what,
            value,
            limit: self.most,
        })
    }
}
