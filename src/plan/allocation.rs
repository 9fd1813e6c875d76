//! A kernel's descriptor and note entries, taken and changed together.

use super::Need;
use crate::elf::hidden::HiddenSet;
use crate::elf::note::NoteFigures;
use crate::program::{Granted, Kernel};
use crate::target::{Demand, Launch, Occupancy, Target};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Allocation {
    pub granted: Granted,
    /// One for each of `Kernel::notes`.
    pub notes: Vec<NoteFigures>,
    /// The hidden arguments that the notes declare, where that matters.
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

    /// HIP launches with the note's sizes and other runtimes with the descriptor's, so a kernel can
    /// count on only the least of them.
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

    /// The most LDS that descriptor or note claims.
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

    /// With no registers and no stack. LDS stays, since code may hold addresses within it.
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

    /// The least allocation that covers both this one and `need`.
    pub(super) fn raised(&self, need: &Need, target: Target) -> Self {
        let mut raised = self.clone().with_registers(need, target);
        raised.raise_memory(need, target);
        raised.hidden = self.hidden | need.hidden.declarable;
        raised
    }

    pub(super) fn with_registers(mut self, need: &Need, target: Target) -> Self {
        self.raise_vgprs(need, target);
        self.raise_sgprs(need, target);
        self
    }

    fn raise_vgprs(&mut self, need: &Need, target: Target) {
        let mut total = target.total_vgprs(need.vgprs, need.agprs);
        if let Some(split) = self.granted.accum_offset {
            let room = self.agprs(target);
            let tight = target
                .accum_offset_blocks(need.vgprs)
                .and_then(|blocks| target.accum_offset_in_blocks(blocks))
                .unwrap_or(split);
            let fits = tight <= self.vgprs() && need.agprs <= room;
            // If the VGPRs or the AGPRs are only a lower bound, the code may use all that the
            // compiler gave it. So that side of the split never shrinks.
            let split = if fits || !need.vgprs_exact {
                tight.max(split)
            } else {
                tight
            };
            let agprs = if fits || need.agprs_exact {
                need.agprs
            } else {
                need.agprs.max(room)
            };
            if agprs > 0 {
                total = split.saturating_add(agprs);
            }
            self.granted.accum_offset = Some(split);
        }
        let rounded = target.vgprs_in_blocks(target.vgpr_blocks(total, need.wave), need.wave);
        self.granted.total_vgprs = self.granted.total_vgprs.max(rounded);
        for note in &mut self.notes {
            note.total_vgprs = note.total_vgprs.max(total);
            note.agprs = note.agprs.max(need.agprs);
        }
    }

    fn raise_sgprs(&mut self, need: &Need, target: Target) {
        let rounded = target
            .sgpr_blocks(need.sgprs)
            .and_then(|field| target.sgprs_in_blocks(field));
        self.granted.sgprs = self.granted.sgprs.max(rounded);
        for note in &mut self.notes {
            note.sgprs = note.sgprs.max(target.declared_sgprs(need.sgprs));
        }
    }

    fn raise_memory(&mut self, need: &Need, target: Target) {
        // A size this large is far over every limit, and is reported before anything is written.
        let narrow = |size: u64| u32::try_from(size).unwrap_or(u32::MAX);
        let needed = narrow(need.scratch.max(need.first_recursion));
        if needed > self.scratch() {
            let sizes = self.notes.iter().map(|note| note.scratch);
            let scratch = sizes.fold(needed.max(self.granted.scratch), u32::max);
            self.granted.scratch = scratch;
            self.notes
                .iter_mut()
                .for_each(|note| note.scratch = scratch);
        }
        if narrow(need.lds) > self.lds() {
            let lds = narrow(need.lds).max(self.largest_lds());
            self.granted.lds = lds;
            self.notes.iter_mut().for_each(|note| note.lds = lds);
        }
        if need.dynamic_stack {
            self.granted.dynamic_stack = true;
            self.notes
                .iter_mut()
                .for_each(|note| note.dynamic_stack = true);
        }
        let granted = &mut self.granted;
        granted.scratch_enabled |= granted.scratch > 0 || granted.dynamic_stack;
        let barrier_blocks = target.named_barrier_blocks(narrow(need.named_barriers));
        granted.named_barriers = granted
            .named_barriers
            .max(target.named_barriers_in_blocks(barrier_blocks));
    }
}
