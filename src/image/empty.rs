//! Kernels whose address belongs to another function.
//!
//! A kernel that is only `unreachable` has no instruction, so whatever follows starts where it does.
//! Functions are told apart by address, and that one would be read as the kernel, with its descriptor.

use rustc_hash::FxHashSet;

use super::{Image, KernelSite};

impl<'a> Image<'a> {
    /// Removes such kernels and all trace of them from the image, and returns them.
    pub fn take_empty_kernels(&mut self) -> Vec<KernelSite<'a>> {
        let places = self.kernels.iter().filter(|kernel| self.is_empty(kernel));
        let places = FxHashSet::from_iter(places.map(|kernel| (kernel.entry, kernel.name)));
        if places.is_empty() {
            return Vec::new();
        }
        self.symbols
            .retain(|symbol| !places.contains(&(symbol.address, symbol.name)));
        for (entry, _) in &places {
            // Any larger frame on record is the other function's.
            if self.stack_sizes.get(entry) == Some(&0) {
                self.stack_sizes.remove(entry);
            }
        }
        let is_taken = |kernel: &mut KernelSite| places.contains(&(kernel.entry, kernel.name));
        let empty = self.kernels.extract_if(.., is_taken).collect();
        self.index();
        empty
    }

    fn is_empty(&self, kernel: &KernelSite) -> bool {
        // This tells it from a hand-written kernel that has no size, and a second name for its code.
        let counts_no_vgpr = kernel
            .notes
            .last()
            .is_some_and(|note| note.noted.total_vgprs <= kernel.granted.preloaded_vgprs);
        let functions = || {
            let symbols = self.symbols_at(kernel.entry).iter();
            symbols.filter(|symbol| symbol.is_function)
        };
        counts_no_vgpr
            && functions().any(|symbol| symbol.size == 0 && symbol.name == kernel.name)
            && functions().any(|symbol| symbol.size > 0)
    }
}
