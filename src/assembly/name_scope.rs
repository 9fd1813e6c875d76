//! Resolves each name in one file to the assignment that it refers to.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::listing::{Assignment, AssignmentKind};

/// Maps a name to the assignment that it means. It stores only indices, so that it stays small for a million names.
pub(super) struct NameScope<'a> {
    assignments: &'a [Assignment<'a>],
    latest: HashTable<u32>,
    changes: bool,
}

impl<'a> NameScope<'a> {
    pub fn new(assignments: &'a [Assignment<'a>]) -> Self {
        let latest = HashTable::with_capacity(assignments.len());
        let mut scope = Self {
            assignments,
            latest,
            changes: false,
        };
        (0..assignments.len() as u32).for_each(|index| scope.assign(index));
        let symbols = assignments
            .iter()
            .filter(|it| it.role != AssignmentKind::Directive);
        scope.changes = scope.latest.len() < symbols.count();
        scope
    }

    pub fn assign(&mut self, index: u32) {
        // Skip `.amdhsa_*` directives: every kernel repeats them, and no expression can refer to one.
        if self.assignments[index as usize].role == AssignmentKind::Directive {
            return;
        }
        let name = |index: &u32| self.assignments[*index as usize].name;
        let hash = |index: &u32| FxBuildHasher.hash_one(name(index));
        self.latest
            .entry(hash(&index), |other| name(other) == name(&index), hash)
            .insert(index);
    }

    /// Whether the file assigns some name twice. The scope starts with each name's last assignment, so it needs
    /// updating while the file is read only in that case.
    pub fn changes(&self) -> bool {
        self.changes
    }

    /// How many assignments may have their names looked up at once.
    pub fn batch_size(&self) -> usize {
        if self.changes() { 1 } else { 256 }
    }

    /// Looks up many names, hashing them all first. In a large file each lookup misses the cache, and the CPU can
    /// overlap those misses only if little work lies between them.
    pub fn get_each<'n>(&self, names: impl Iterator<Item = &'n str> + Clone) -> Vec<Option<u32>> {
        let hashes: Vec<_> = names
            .clone()
            .map(|name| FxBuildHasher.hash_one(name))
            .collect();
        names
            .zip(hashes)
            .map(|(name, hash)| self.find(name, hash))
            .collect()
    }

    pub fn get(&self, name: &str) -> Option<u32> {
        self.find(name, FxBuildHasher.hash_one(name))
    }

    fn find(&self, name: &str, hash: u64) -> Option<u32> {
        let is_it = |index: &u32| self.assignments[*index as usize].name == name;
        self.latest.find(hash, is_it).copied()
    }
}
