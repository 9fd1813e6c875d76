//! A kernel's descriptor and note entries, taken and changed together.

use crate::elf::hidden::HiddenSet;
use crate::elf::note::NoteFigures;
use crate::program::{Granted, Kernel};
use crate::target::{Demand, Launch, Occupancy, Target};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Allocation {
    pub granted: Granted,
    /// The register counts and sizes in each of the kernel's note entries, in the order of `Kernel::notes`.
    pub notes: Vec<NoteFigures>,
    /// The hidden arguments that the notes declare. Empty if `Kernel::hidden` is `None`.
    pub hidden: HiddenSet,
}

impl Allocation {
    pub(super) fn of(kernel: &Kernel, target: Target) -> Self {
        let allocation = Self {
            granted: kernel.granted.unwrap_or_default(),
            notes: kernel.notes.iter().map(|site| site.noted).collect(),
            hidden: kernel.hidden.unwrap_or_default().declared,
        };
        match kernel.granted {
            Some(_) => allocation,
            None => allocation.emptied(target),
        }
    }

    /// Architectural VGPRs.
    pub fn vgprs(&self) -> u32 {
        let total = self.granted.total_vgprs;
        self.granted
            .accum_offset
            .map_or(total, |split| split.min(total))
    }

    pub fn agprs(&self, target: Target) -> u32 {
        match self.granted.accum_offset {
            Some(split) => self.granted.total_vgprs.saturating_sub(split),
            None if target.has_agprs() => self.granted.total_vgprs,
            None => 0,
        }
    }

    pub fn sgprs(&self, target: Target) -> u32 {
        self.granted
            .sgprs
            .unwrap_or(target.addressable_total_sgprs())
    }

    /// The least stack size in the descriptor and notes, since HIP reads the note and other runtimes the descriptor.
    pub fn scratch(&self) -> u32 {
        self.notes
            .iter()
            .fold(self.granted.scratch, |least, note| least.min(note.scratch))
    }

    pub fn lds(&self) -> u32 {
        self.notes
            .iter()
            .fold(self.granted.lds, |least, note| least.min(note.lds))
    }

    pub fn dynamic_stack(&self) -> bool {
        self.granted.dynamic_stack && self.notes.iter().all(|note| note.dynamic_stack)
    }

    pub fn largest_lds(&self) -> u32 {
        self.notes
            .iter()
            .fold(self.granted.lds, |most, note| most.max(note.lds))
    }

    pub fn demand(&self) -> Demand {
        Demand {
            total_vgprs: self.granted.total_vgprs,
            total_sgprs: self.granted.sgprs.unwrap_or(0),
            lds: self.largest_lds(),
        }
    }

    pub fn occupancy(&self, target: Target, launch: Launch) -> Occupancy {
        target.occupancy(self.demand(), launch)
    }

    pub(super) fn with_fixed_stack(&self) -> Self {
        let mut fixed = self.clone();
        fixed.granted.dynamic_stack = false;
        fixed
            .notes
            .iter_mut()
            .for_each(|note| note.dynamic_stack = false);
        fixed
    }

    pub(super) fn without_hidden(mut self, arguments: HiddenSet) -> Self {
        self.hidden = self.hidden.without(arguments);
        self
    }

    /// A copy with no registers and no stack. LDS is kept, since the code may hold addresses within it.
    pub(super) fn emptied(&self, target: Target) -> Self {
        self.clone().without_registers(target).without_stack()
    }

    pub(super) fn without_registers(mut self, target: Target) -> Self {
        self.granted.total_vgprs = 0;
        self.granted.accum_offset = target.unified_register_file().then_some(0);
        self.granted.sgprs = target.sgpr_blocks(0).map(|_| 0);
        for note in &mut self.notes {
            (note.total_vgprs, note.agprs, note.sgprs) = (0, 0, 0);
        }
        self
    }

    pub(super) fn without_stack(&self) -> Self {
        let mut without = self.with_fixed_stack();
        (without.granted.scratch, without.granted.scratch_enabled) = (0, false);
        without.notes.iter_mut().for_each(|note| note.scratch = 0);
        without
    }
}
