//! Kernels whose address belongs to another function.
//!
//! A kernel that is only `unreachable` has no instruction, so whatever follows starts where it does.
//! Functions are told apart by address, and that one would be read as the kernel, with its descriptor.

use rustc_hash::FxHashSet;

use super::{Image, KernelSite};
use crate::isa::Decoder;
use crate::program::UnitId;
use crate::target::Wave;

/// The hardware starts a kernel only at a multiple of this.
const KERNEL_ALIGNMENT: u64 = 256;

impl<'a> Image<'a> {
    /// Sets [`KernelSite::is_empty`], and takes those kernels' symbols out of the code.
    pub(super) fn mark_empty_kernels(&mut self) {
        let functions = || self.symbols.iter().filter(|symbol| symbol.is_function);
        let without_size = functions().filter(|symbol| symbol.size == 0);
        let without_size = FxHashSet::from_iter(without_size.map(|it| (it.address, it.name)));
        if without_size.is_empty() {
            return;
        }
        let with_size = functions().filter(|symbol| symbol.size > 0);
        let with_size = FxHashSet::from_iter(with_size.map(|symbol| symbol.address));
        let (candidates, others): (Vec<_>, Vec<_>) = self
            .kernels_with_code()
            .partition(|kernel| without_size.contains(&(kernel.entry, kernel.name)));
        let sized_kernels = others.iter().map(|kernel| kernel.entry);
        let sized_kernels = FxHashSet::from_iter(sized_kernels.filter(|at| with_size.contains(at)));
        // A hand-written kernel may have no size, and a second name for its code. So more proof is needed.
        let empty = candidates.into_iter().filter(|kernel| {
            if sized_kernels.contains(&kernel.entry) {
                counts_no_vgpr(kernel)
            } else {
                // A private or stripped callee has no symbol.
                (with_size.contains(&kernel.entry) || counts_no_vgpr(kernel))
                    && self.has_compiled_callee_at(kernel.entry)
            }
        });
        let empty = FxHashSet::from_iter(empty.map(|kernel| (kernel.entry, kernel.name)));
        self.symbols
            .retain(|symbol| !empty.contains(&(symbol.address, symbol.name)));
        for kernel in &mut self.kernels {
            kernel.is_empty |= empty.contains(&(kernel.entry, kernel.name));
        }
    }

    /// An empty kernel's frame of 0 is on record for the other function's address. Any larger one is that function's.
    pub(super) fn drop_frames_of_empty_kernels(&mut self) {
        for kernel in self.kernels.iter().filter(|kernel| kernel.is_empty) {
            if self.stack_sizes.get(&kernel.entry) == Some(&0) {
                self.stack_sizes.remove(&kernel.entry);
            }
        }
        let has_no_size = |kernel: &KernelSite| {
            let mut symbols = self.symbols_at(kernel.entry).iter();
            kernel.is_empty || symbols.any(|it| it.size == 0 && it.name == kernel.name)
        };
        // A copy that lost has left no symbol to say where it was.
        if self.kernels.iter().any(|it| it.is_weak && has_no_size(it)) {
            self.stack_sizes
                .retain(|address, frame| *frame > 0 || address % KERNEL_ALIGNMENT != 0);
        }
    }

    fn has_compiled_callee_at(&self, address: u64) -> bool {
        let is_wave64 = self.target.default_wave() == Wave::W64;
        let code = self.target.processor.isa().zip(self.code_at(address));
        code.is_some_and(|(isa, code)| Decoder::new(isa, is_wave64).opens_like_a_callee(code))
    }

    pub fn has_empty_kernel_at(&self, address: u64) -> bool {
        self.find_kernel(address, true).is_some()
    }

    pub fn kernel_with_code_at(&self, address: u64) -> Option<&KernelSite<'a>> {
        self.find_kernel(address, false)
    }

    fn find_kernel(&self, entry: u64, is_empty: bool) -> Option<&KernelSite<'a>> {
        let key = |kernel: &KernelSite| (kernel.entry, !kernel.is_empty);
        let found = self.kernels.binary_search_by_key(&(entry, !is_empty), key);
        Some(&self.kernels[found.ok()?])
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

/// Which note is that of the definition that won is not always known, so all must agree.
fn counts_no_vgpr(kernel: &KernelSite) -> bool {
    let counts = kernel.notes.iter().map(|note| note.noted.total_vgprs);
    counts.max() == Some(0)
}
