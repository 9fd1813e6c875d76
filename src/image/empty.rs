//! Kernels whose address belongs to another function.
//!
//! A kernel that is only `unreachable` has no instruction, so whatever follows starts where it does.
//! Functions are told apart by address, and that one would be read as the kernel, with its descriptor.

use rustc_hash::FxHashSet;

use super::{Image, KernelSite};
use crate::program::UnitId;

impl<'a> Image<'a> {
    /// Sets [`KernelSite::is_empty`], and takes those kernels' symbols out of the code.
    pub(super) fn mark_empty_kernels(&mut self) {
        // This tells one from a hand-written kernel that has no size, and a second name for its code.
        let counts_no_vgpr =
            |kernel: &&mut KernelSite| kernel.notes.iter().any(|note| note.noted.total_vgprs == 0);
        let mut candidates = self.kernels.iter_mut().filter(counts_no_vgpr).peekable();
        if candidates.peek().is_none() {
            return;
        }
        let (mut with_size, mut without_size) = (FxHashSet::default(), FxHashSet::default());
        for symbol in self.symbols.iter().filter(|symbol| symbol.is_function) {
            match symbol.size {
                0 => without_size.insert((symbol.address, symbol.name)),
                _ => with_size.insert(symbol.address),
            };
        }
        let mut empty = FxHashSet::default();
        for kernel in candidates {
            let place = (kernel.entry, kernel.name);
            kernel.is_empty |= without_size.contains(&place) && with_size.contains(&kernel.entry);
            if kernel.is_empty {
                empty.insert(place);
                // Any larger frame on record is the other function's.
                if self.stack_sizes.get(&kernel.entry) == Some(&0) {
                    self.stack_sizes.remove(&kernel.entry);
                }
            }
        }
        self.symbols
            .retain(|symbol| !empty.contains(&(symbol.address, symbol.name)));
    }

    pub fn kernels_with_code(&self) -> impl Iterator<Item = &KernelSite<'a>> {
        self.kernels.iter().filter(|kernel| !kernel.is_empty)
    }

    /// An empty kernel's entry may lie in the next unit's code.
    pub fn unit_of_kernel(&self, kernel: &KernelSite) -> Option<UnitId> {
        if kernel.is_empty {
            self.unit_of_data(kernel.descriptor_address)
        } else {
            self.input_at(kernel.entry).map(|input| input.unit)
        }
    }
}
