//! Raises an allocation until it covers a kernel's need.

use super::{Allocation, Need};
use crate::target::Target;

impl Allocation {
    /// The smallest allocation that covers both `self` and `need`.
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
            // If the VGPR or AGPR count is only a lower bound, the code may use all that the compiler allocated. So
            // that kind's part of the shared register file never shrinks.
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
        // Saturate at `u32::MAX`. A larger size is far over every limit, so the audit stops it from being written.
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
