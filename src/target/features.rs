//! Which modes and descriptor fields a target has, and its limits on memory and barriers.

use super::id::Target;
use super::processor::{Wave, WgpMode};

const NAMED_BARRIER_BLOCK: u32 = 4;

impl Target {
    pub(crate) fn default_wave(&self) -> Wave {
        self.processor.family.waves[0]
    }

    pub(crate) fn supports(&self, wave: Wave) -> bool {
        self.processor.family.waves.contains(&wave)
    }

    /// Bytes of LDS that one work-group can have.
    pub(crate) fn max_lds(&self) -> u32 {
        self.processor.family.lds
    }

    /// Bytes of scratch that one lane can have.
    pub(crate) fn max_scratch(&self, wave: Wave) -> u32 {
        self.processor.family.wave_scratch / wave.lanes()
    }

    /// The largest fixed size that HIP launches together with the dynamic-stack flag.
    pub(crate) fn max_scratch_with_dynamic_stack(&self, wave: Wave) -> u32 {
        self.max_scratch(wave)
            .min(self.processor.family.launchable_stack)
    }

    /// Whether firmware that preloads kernel arguments skips the first 256 bytes of the kernel's code.
    pub(crate) fn has_preload_prologue(&self) -> bool {
        self.processor.family.preload_prologue
    }

    pub(crate) fn max_named_barriers(&self) -> u32 {
        self.processor.family.named_barriers
    }

    /// `NAMED_BAR_CNT` for a count. Unlike the register fields, it is not stored less one.
    pub(crate) fn named_barrier_blocks(&self, count: u32) -> u32 {
        count.div_ceil(NAMED_BARRIER_BLOCK)
    }

    pub(crate) fn named_barriers_in_blocks(&self, field: u32) -> u32 {
        field.saturating_mul(NAMED_BARRIER_BLOCK)
    }

    /// Whether the hardware sets up the flat scratch base, so that enabling scratch preloads no SGPR.
    pub(crate) fn architected_flat_scratch(&self) -> bool {
        self.processor.family.architected_flat_scratch
    }

    /// Whether registers hold the flat addresses of LDS and scratch. Otherwise code reads them from the queue.
    #[cfg(all(feature = "cli", unix))]
    pub(crate) fn has_aperture_registers(&self) -> bool {
        self.processor.family.aperture_registers
    }

    /// Whether all three work-item ids arrive in `v0`, rather than in `v0` to `v2`.
    pub(crate) fn packed_work_item_ids(&self) -> bool {
        self.processor.family.packed_work_item_ids
    }

    pub(crate) fn has_wgp_mode(&self) -> bool {
        self.processor.family.wgp_mode != WgpMode::Never
    }

    /// Whether a kernel whose descriptor has this `WGP_MODE` bit is taken to run in that mode.
    ///
    /// Where LLVM does not set the bit, WGP mode is assumed: it is the compiler's default, and it has the wider limits,
    /// so no correct kernel is refused.
    pub(crate) fn runs_in_wgp_mode(&self, descriptor_bit: bool) -> bool {
        match self.processor.family.wgp_mode {
            WgpMode::Never => false,
            WgpMode::Recorded => descriptor_bit,
            WgpMode::Unrecorded => true,
        }
    }

    /// Whether a tuple of vector registers must start at an even number.
    pub(crate) fn aligned_vgpr_tuples(&self) -> bool {
        self.processor.family.aligned_vgpr_tuples
    }

    /// Whether the descriptor has `SHARED_VGPR_COUNT`, which only a wave64 may use.
    pub(crate) fn has_shared_vgprs(&self) -> bool {
        self.processor.family.shared_vgprs
    }

    /// The width of `USER_SGPR_COUNT`, which starts at bit 1 of `COMPUTE_PGM_RSRC2`.
    pub(crate) fn user_sgpr_count_bits(&self) -> u32 {
        self.processor.family.user_sgpr_count_bits
    }
}
