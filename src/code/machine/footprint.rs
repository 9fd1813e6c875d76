//! The registers that an instruction names, as bit sets.
//!
//! Most instructions touch nothing that is followed. With these worked out once, finding that out
//! again on each trip round a loop takes a few bit operations.

use super::super::state::{VectorPlace, scalar_indices};
use crate::isa::{Access, File, Instruction};

#[derive(Clone, Copy, Default)]
pub(in crate::code) struct Footprint {
    /// A bit for each of a state's scalars.
    pub reads: u128,
    pub writes: u128,
    /// The [`VectorPlace::bit`] of each vector register.
    pub vectors: u64,
}

impl Footprint {
    pub fn of(instruction: &Instruction) -> Self {
        let mut footprint = Self::default();
        instruction.for_each_register(|register, access| {
            if matches!(register.file, File::Vgpr | File::Agpr) {
                footprint.vectors |= VectorPlace::bits_of(register);
                return;
            }
            let scalars = scalar_indices(register);
            let bits = (1 << scalars.end) - (1 << scalars.start);
            footprint.reads |= if reads(access) { bits } else { 0 };
            footprint.writes |= if access.writes() { bits } else { 0 };
        });
        footprint
    }
}

/// Whether the old value flows into the result, rather than just staying where it is.
pub(super) fn reads(access: Access) -> bool {
    matches!(access, Access::Read | Access::ReadWrite)
}

pub(super) fn members(mut bits: u128) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(lowest)
    })
}
