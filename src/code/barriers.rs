//! How a function derives a named barrier's id from its address, which shows the encoding that the linker must use.

use super::walk::CodeWalk;
use crate::effects::converts_pointer;
use crate::isa::{File, Instruction, Slot};

/// `s_bfe_u32`'s operand for the six bits from bit 4.
const ID_FIELD: u32 = 6 << 16 | ID_SHIFT;
const ID_SHIFT: u32 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BarrierUse {
    /// Whether the function names a barrier by an id that it computes in `m0`.
    pub computes_id: bool,
    /// Whether the function extracts bits 4 and up of some value, where LLVM 23 keeps the id in a barrier's address.
    pub shifts_address: bool,
    /// Whether the function converts a flat pointer to an LDS address.
    pub converts_pointer: bool,
}

impl BarrierUse {
    pub(super) fn of(walk: &CodeWalk) -> Self {
        let any =
            |test: fn(&Instruction) -> bool| walk.by_address().any(|step| test(&step.instruction));
        Self {
            computes_id: any(|instruction| {
                let mnemonic = instruction.mnemonic();
                mnemonic.starts_with("s_")
                    && mnemonic.contains("barrier")
                    && instruction
                        .register(Slot::Src0)
                        .is_some_and(|source| source.file == File::M0)
            }),
            shifts_address: any(|instruction| {
                let by = instruction
                    .value(Slot::Src1)
                    .and_then(|value| value.as_u32());
                matches!(
                    (instruction.mnemonic(), by),
                    ("s_bfe_u32", Some(ID_FIELD)) | ("s_lshr_b32", Some(ID_SHIFT))
                )
            }),
            converts_pointer: any(converts_pointer),
        }
    }
}
