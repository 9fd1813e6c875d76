//! The columns of the target table.
//!
//! Most properties hold for a whole [`Family`]. A [`Processor`] names its family and adds the little that differs
//! within the family.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::isa::Isa;

/// How many work-items execute an instruction together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Wave {
    W32,
    W64,
}

impl Wave {
    pub(crate) fn lanes(self) -> u32 {
        match self {
            Self::W32 => 32,
            Self::W64 => 64,
        }
    }
}

impl fmt::Display for Wave {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "wave{}", self.lanes())
    }
}

/// Where the accumulation registers of matrix instructions live.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Agprs {
    None,
    /// In a file of their own, allocated in the same number as the VGPRs.
    Separate,
    /// In the VGPRs' file, from `accum_offset` up.
    Unified,
}

/// How SGPRs are allocated to a wave.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sgprs {
    /// From a file that the SIMD's waves share, as many as the descriptor asks for. The hardware
    /// reads that request in multiples of `step`.
    Requested { step: u32 },
    /// Every wave has them all.
    Fixed,
}

/// Whether a work-group may spread over a pair of CUs, a work-group processor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WgpMode {
    Never,
    /// The descriptor's `WGP_MODE` bit selects the mode.
    Recorded,
    /// WGP mode exists, but LLVM leaves the descriptor's bit clear whichever mode it compiles for.
    Unrecorded,
}

/// A SIMD's vector register file. Each field counts registers per lane of a wave64, so a wave32 has twice as many.
#[derive(Clone, Copy)]
pub(super) struct VgprFile {
    pub(super) size: u32,
    /// What the hardware rounds a wave's share up to.
    pub(super) granule: u32,
    /// The unit of the descriptor's field, which may be finer than the granule.
    pub(super) block: u32,
}

/// What the processors of one design share.
pub(super) struct Family {
    /// The wave sizes that the family runs, the default first.
    pub(super) waves: &'static [Wave],
    /// Wave slots in a SIMD.
    pub(super) max_waves: u32,
    pub(super) simds_per_cu: u32,
    pub(super) wgp_mode: WgpMode,
    pub(super) vgprs: VgprFile,
    pub(super) addressable_vgprs: u32,
    pub(super) aligned_vgpr_tuples: bool,
    pub(super) shared_vgprs: bool,
    pub(super) agprs: Agprs,
    pub(super) sgprs: Sgprs,
    pub(super) user_sgpr_count_bits: u32,
    /// Bytes of LDS in a CU, all of which one work-group may take.
    pub(super) lds: u32,
    pub(super) lds_granule: u32,
    /// Bytes of scratch for all the lanes of a wave.
    pub(super) wave_scratch: u32,
    /// Bytes of scratch for one lane with which HIP still launches a kernel that has a dynamic stack.
    pub(super) launchable_stack: u32,
    /// Whether a kernel with preloaded arguments opens with 256 bytes that newer firmware skips.
    pub(super) preload_prologue: bool,
    pub(super) architected_flat_scratch: bool,
    #[cfg_attr(not(all(feature = "cli", unix)), expect(dead_code))]
    pub(super) aperture_registers: bool,
    pub(super) packed_work_item_ids: bool,
    pub(super) named_barriers: u32,
}

/// One GPU, or a generic target that stands for several.
pub(crate) struct Processor {
    pub(super) name: &'static str,
    pub(super) mach: u32,
    pub(super) family: &'static Family,
    pub(super) isa: Option<Isa>,
    pub(super) xnack: bool,
    pub(super) sramecc: bool,
    /// SGPRs are initialised correctly only if every kernel asks for the same number.
    pub(super) sgpr_init_bug: bool,
    /// The vector register file is half as large again as the family's.
    pub(super) large_vgpr_file: bool,
}

impl Processor {
    pub(crate) fn name(&self) -> &'static str {
        self.name
    }

    /// The table that decodes its machine code, if there is one.
    pub(crate) fn isa(&self) -> Option<Isa> {
        self.isa
    }

    /// The vector register file as a wave of this size sees it.
    pub(super) fn vgpr_file(&self, wave: Wave) -> VgprFile {
        let file = self.family.vgprs;
        let per_wave64 = Wave::W64.lanes() / wave.lanes();
        let halves = if self.large_vgpr_file { 3 } else { 2 };
        VgprFile {
            size: file.size * per_wave64 * halves / 2,
            granule: file.granule * per_wave64 * halves / 2,
            block: file.block * per_wave64,
        }
    }
}

impl PartialEq for Processor {
    fn eq(&self, other: &Self) -> bool {
        self.mach == other.mach
    }
}

impl Eq for Processor {}

impl Hash for Processor {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.mach.hash(state);
    }
}

impl fmt::Debug for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
