//! The registers that an instruction names, as bit sets.
//!
//! Most instructions touch nothing that an analysis follows. With these, finding that out takes a few
//! bit operations.

use std::ops::Range;

use super::{Access, File, Instruction, Register};

pub(crate) const SGPRS: usize = 106;
const VCC: usize = SGPRS;
const TTMP: usize = VCC + 2;
const M0: usize = TTMP + 16;
/// The last of the scalar registers that have a number here.
pub(crate) const SCC: usize = M0 + 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Footprint {
    /// A bit for each of [`scalar_indices`] whose value flows into the result.
    pub reads: u128,
    pub writes: u128,
    /// A bit for each VGPR and AGPR, by its number modulo 64.
    pub vectors: u64,
}

/// A number for each part of a scalar register. Empty for EXEC and the like, which have none.
#[inline]
pub(crate) fn scalar_indices(register: Register) -> Range<usize> {
    let (base, count) = match register.file {
        File::Sgpr => (0, SGPRS),
        File::Vcc => (VCC, 2),
        File::Ttmp => (TTMP, 16),
        File::M0 => (M0, 1),
        File::Scc => (SCC, 1),
        _ => return 0..0,
    };
    let index = |number: u16| base + usize::from(number).min(count);
    index(register.first)..index(register.end())
}

impl Footprint {
    /// Through the ordinary decoder.
    pub(super) fn of(instruction: &Instruction) -> Self {
        let mut footprint = Self::default();
        for (register, operand) in instruction.registers() {
            footprint.add(register, operand.access);
        }
        footprint
    }

    pub(super) fn add(&mut self, register: Register, access: Access) {
        if matches!(register.file, File::Vgpr | File::Agpr) {
            self.vectors |= run(register.count).rotate_left(register.first.into());
        }
        let scalars = scalar_indices(register);
        let bits = (1 << scalars.end) - (1 << scalars.start);
        self.reads |= if access.flows_in() { bits } else { 0 };
        self.writes |= if access.writes() { bits } else { 0 };
    }

    /// The same for a field of known shape, from the ends of its registers. It does not branch, since
    /// what kind of register a field names cannot be predicted.
    #[inline(always)]
    pub(super) fn add_by_ends(
        &mut self,
        shape: FieldShape,
        vector_end: u32,
        sgpr_end: u32,
        is_vcc: bool,
    ) {
        let when = |condition: bool| u64::from(condition).wrapping_neg() & shape.run;
        let first = |end: u32| end.wrapping_sub(shape.count);
        self.vectors |= when(vector_end != 0).rotate_left(first(vector_end));
        let scalars = u128::from(when(sgpr_end != 0)).wrapping_shl(first(sgpr_end))
            | u128::from(when(is_vcc)) << VCC;
        self.reads |= scalars & u128::from(shape.flows_in).wrapping_neg();
        self.writes |= scalars & u128::from(shape.writes).wrapping_neg();
    }
}

/// How many registers a field names, and what the instruction does with them.
#[derive(Clone, Copy, Default)]
pub(super) struct FieldShape {
    run: u64,
    count: u32,
    flows_in: bool,
    writes: bool,
}

impl FieldShape {
    pub(super) fn new(count: u8, access: Access) -> Self {
        Self {
            run: run(count.into()),
            count: count.into(),
            flows_in: access.flows_in(),
            writes: access.writes(),
        }
    }
}

fn run(count: u16) -> u64 {
    !u64::MAX.unbounded_shl(count.into())
}
