//! The registers that an instruction names, as bit sets.
//!
//! Most instructions touch nothing that is followed. With these worked out once, finding that out
//! again on each trip round a loop takes a few bit operations.

use super::super::state::{VectorPlace, scalar_indices};
use crate::isa::{Access, Instruction};

#[derive(Clone, Copy, Default)]
pub(super) struct Footprint {
    /// A bit for each of a state's scalars.
    pub reads: u128,
    pub writes: u128,
    /// The [`VectorPlace::bit`] of each vector register.
    pub vectors: u64,
}

impl Footprint {
    pub fn of(instruction: &Instruction) -> Self {
        let mut footprint = Self::default();
        for (register, operand) in instruction.registers() {
            let scalars = scalar_indices(register);
            let bits = (1 << scalars.end) - (1 << scalars.start);
            footprint.reads |= if reads(operand.access) { bits } else { 0 };
            footprint.writes |= if operand.access.writes() { bits } else { 0 };
            VectorPlace::all_of(register).for_each(|place| footprint.vectors |= place.bit());
        }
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
