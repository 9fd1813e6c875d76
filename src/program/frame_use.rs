//! What a function keeps in its frame, as far as its machine code shows.

use crate::elf::note::Spills;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FrameUse {
    /// The bytes of the frame that hold the caller's saved registers.
    pub saved_bytes: u32,
    /// The bytes of the frame that hold spilled values.
    pub spill_bytes: u32,
    /// The spilled registers, counted as in a kernel's note: each register, at each place that spills it.
    pub spills: Spills,
    /// The AGPRs that hold nothing but copies of VGPRs, which is how a spill avoids memory.
    pub agpr_copies: u32,
    /// The instructions that store a spilled VGPR or load it again.
    pub sites: Vec<SpillSite>,
    /// Whether the frame also holds arrays or objects, whose elements may be mistaken for spills.
    pub is_estimate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SpillSite {
    pub address: u64,
    pub is_in_loop: bool,
}
