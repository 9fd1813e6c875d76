//! Register counts, and the descriptor fields that hold them.
//!
//! A descriptor asks for registers in blocks and stores the number of blocks less one. Counts come from files, so the
//! arithmetic saturates instead of wrapping. Check a count against the `addressable_*` limits before writing a field.

use super::id::{Setting, Target};
use super::processor::{Agprs, Sgprs, Wave};

const ADDRESSABLE_AGPRS: u32 = 256;
/// The unit of `accum_offset`, where the AGPRs of a unified file begin.
const ACCUM_BLOCK: u32 = 4;
const SGPR_BLOCK: u32 = 8;
/// The SGPR count that every kernel must ask for on a processor with the SGPR-init bug.
const INIT_BUG_SGPRS: u32 = 96;

pub(super) fn round_up(count: u32, granule: u32) -> u32 {
    count.div_ceil(granule).saturating_mul(granule)
}

pub(super) fn round_down(count: u32, granule: u32) -> u32 {
    count - count % granule
}

fn to_field(count: u32, block: u32) -> u32 {
    count.div_ceil(block).saturating_sub(1)
}

fn from_field(field: u32, block: u32) -> u32 {
    field.saturating_add(1).saturating_mul(block)
}

impl Target {
    pub(crate) fn has_agprs(&self) -> bool {
        self.processor.family.agprs != Agprs::None
    }

    /// Whether VGPRs and AGPRs share one file, split at `accum_offset`.
    pub(crate) fn unified_register_file(&self) -> bool {
        self.processor.family.agprs == Agprs::Unified
    }

    /// The combined VGPR and AGPR count that the descriptor must ask for, which is also the note's `.vgpr_count`.
    pub(crate) fn total_vgprs(&self, vgprs: u32, agprs: u32) -> u32 {
        if self.unified_register_file() && agprs > 0 {
            round_up(vgprs, ACCUM_BLOCK).saturating_add(agprs)
        } else {
            vgprs.max(agprs)
        }
    }

    /// `GRANULATED_WORKITEM_VGPR_COUNT` for a total.
    pub(crate) fn vgpr_blocks(&self, total: u32, wave: Wave) -> u32 {
        to_field(total, self.processor.vgpr_file(wave).block)
    }

    pub(crate) fn vgprs_in_blocks(&self, field: u32, wave: Wave) -> u32 {
        from_field(field, self.processor.vgpr_file(wave).block)
    }

    /// `ACCUM_OFFSET` for so many architectural VGPRs, where the file is unified.
    pub(crate) fn accum_offset_blocks(&self, vgprs: u32) -> Option<u32> {
        self.unified_register_file()
            .then(|| to_field(vgprs, ACCUM_BLOCK))
    }

    pub(crate) fn accum_offset_in_blocks(&self, field: u32) -> Option<u32> {
        self.unified_register_file()
            .then(|| from_field(field, ACCUM_BLOCK))
    }

    /// Whether a wave gets only the SGPRs that its descriptor asks for.
    pub(crate) fn requests_sgprs(&self) -> bool {
        self.processor.family.sgprs != Sgprs::Fixed
    }

    /// The SGPR count that a kernel with this need asks for, which is also the note's `.sgpr_count`.
    pub(crate) fn declared_sgprs(&self, total_sgprs: u32) -> u32 {
        if self.processor.sgpr_init_bug {
            total_sgprs.max(INIT_BUG_SGPRS)
        } else {
            total_sgprs
        }
    }

    /// `GRANULATED_WAVEFRONT_SGPR_COUNT` for a total, where the hardware reads that field.
    pub(crate) fn sgpr_blocks(&self, total_sgprs: u32) -> Option<u32> {
        self.requests_sgprs()
            .then(|| to_field(self.declared_sgprs(total_sgprs), SGPR_BLOCK))
    }

    /// The largest total for which LLVM writes this field.
    pub(crate) fn sgprs_in_blocks(&self, field: u32) -> Option<u32> {
        self.requests_sgprs().then(|| from_field(field, SGPR_BLOCK))
    }

    /// The SGPRs that a wave gets for this field: only a need above it proves under-allocation.
    ///
    /// On gfx9 it can exceed [`Target::sgprs_in_blocks`], because the field is specified in steps of
    /// 16 although LLVM fills it in steps of 8.
    pub(crate) fn sgprs_granted(&self, field: u32) -> Option<u32> {
        match self.processor.family.sgprs {
            Sgprs::Requested { step } => Some(round_up(from_field(field, SGPR_BLOCK), step)),
            Sgprs::Fixed => None,
        }
    }

    /// The SGPRs that a kernel needs above its numbered ones.
    ///
    /// VCC, the XNACK mask and the flat scratch base take two SGPRs each, in that order from the top of the allocation
    /// down. So using a later one also reserves the earlier ones. From gfx10 only VCC is counted.
    pub(crate) fn extra_sgprs(&self, uses_vcc: bool, uses_flat_scratch: bool) -> u32 {
        let requested = self.requests_sgprs();
        if requested && (uses_flat_scratch || self.architected_flat_scratch()) {
            6
        } else if requested && matches!(self.xnack, Setting::Any | Setting::On) {
            4
        } else if uses_vcc {
            2
        } else {
            0
        }
    }

    /// The architectural VGPRs that an instruction can name.
    pub(crate) fn addressable_vgprs(&self, wave: Wave) -> u32 {
        let file = self.processor.vgpr_file(wave);
        self.processor.family.addressable_vgprs.min(file.size)
    }

    pub(crate) fn addressable_agprs(&self) -> u32 {
        if self.has_agprs() {
            ADDRESSABLE_AGPRS
        } else {
            0
        }
    }

    pub(crate) fn addressable_total_vgprs(&self, wave: Wave) -> u32 {
        self.total_vgprs(self.addressable_vgprs(wave), self.addressable_agprs())
    }

    /// The most numbered SGPRs. See also [`Target::addressable_total_sgprs`].
    pub(crate) fn addressable_sgprs(&self) -> u32 {
        match self.processor.family.sgprs {
            _ if self.processor.sgpr_init_bug => INIT_BUG_SGPRS,
            Sgprs::Requested { .. } => 102,
            Sgprs::Fixed => 106,
        }
    }

    /// The most numbered and extra SGPRs together. It is a limit of its own only with the SGPR-init
    /// bug, where the extra ones come out of the same 96.
    pub(crate) fn addressable_total_sgprs(&self) -> u32 {
        if self.processor.sgpr_init_bug {
            INIT_BUG_SGPRS
        } else {
            self.addressable_sgprs() + self.extra_sgprs(true, true)
        }
    }
}
