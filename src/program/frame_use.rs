//! What a function keeps in its frame, as far as its machine code shows.

use crate::elf::note::Spills;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FrameUse {
    /// The bytes that hold its caller's registers.
    pub saved_bytes: u32,
    /// The bytes that hold values for which it had no register.
    pub spill_bytes: u32,
    /// Counted as a kernel's note counts them: each register, at each place that spills it.
    pub spills: Spills,
    /// The AGPRs that hold nothing but copies of VGPRs, which is how a spill avoids memory.
    pub agpr_copies: u32,
    /// The instructions that store a spilled VGPR or load it again.
    pub sites: Vec<SpillSite>,
    /// Whether it also has arrays or objects, whose elements may pass for spills.
    pub is_estimate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SpillSite {
    pub address: u64,
    pub is_in_loop: bool,
}
