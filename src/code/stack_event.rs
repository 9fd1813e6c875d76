//! The ways in which code reaches its stack, and what a trace notes of each access.

use crate::elf::descriptor::Field;
use crate::image::KernelSite;
use crate::isa::Uses;
use crate::target::{Target, Wave};

/// How scratch is reached, which sets the unit of the stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Addressing {
    /// By buffer instructions. The stack pointer counts the bytes of a whole wave.
    Buffer,
    /// By `scratch_*` instructions. The stack pointer counts the bytes of one lane.
    Flat,
}

impl Addressing {
    pub fn scale(self, wave: Wave) -> u32 {
        match self {
            Self::Buffer => wave.lanes(),
            Self::Flat => 1,
        }
    }

    pub fn of_kernel(kernel: &KernelSite) -> Self {
        if has_scratch_buffer(kernel) {
            Self::Buffer
        } else {
            Self::Flat
        }
    }

    /// The addressing that a callee uses, or `None` if its instructions do not show it. Before
    /// gfx942 and gfx11, a compiler flag chooses between the two.
    pub fn of_callee(target: Target, uses: Uses) -> Option<Self> {
        if target.architected_flat_scratch() || uses.any(Uses::SCRATCH) {
            Some(Self::Flat)
        } else {
            uses.any(Uses::BUFFER_S0).then_some(Self::Buffer)
        }
    }
}

/// Whether the hardware gives the kernel a buffer descriptor for scratch, in `s[0:3]`.
pub(super) fn has_scratch_buffer(kernel: &KernelSite) -> bool {
    kernel
        .descriptor
        .is_set(Field::ENABLE_PRIVATE_SEGMENT_BUFFER)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StackEvent {
    /// An access that ends `end` per-lane bytes past `base`. `base` is relative to the start of the function's frame,
    /// in the stack pointer's unit.
    Access {
        addressing: Addressing,
        base: i32,
        end: i64,
        /// Whether the stack pointer is at a constant level, as it is until an `alloca` moves it.
        is_level_known: bool,
    },
    /// An access by a callee at a fixed address, which may lie in any function's frame.
    Absolute,
    /// The stack pointer is raised to this constant level.
    Set(u32),
    Restored,
    /// The stack pointer is raised by `alloca`.
    Grown,
    Overwritten,
}
