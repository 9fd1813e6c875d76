//! Bounds the register counts of a function whose instructions can reach past the registers that they name.
//!
//! An indexed access names only the first register of a vector. No compiler indexes a vector of over 32 registers, so
//! an access based at `v8` is assumed to stay below `v40`. `v_movrel*` and `s_movrel*` are indexed themselves. On gfx8
//! and gfx9, `s_set_gpr_idx_on` instead makes the instructions after it index some of their operands.

use super::walk::{CodeWalk, WalkStep};
use crate::isa::{File, Flow, Instruction, Op, Slot};

const LONGEST_VECTOR: u32 = 32;
/// An image instruction before gfx10 names only the first of at most this many address registers.
const LONGEST_IMAGE_ADDRESS: u32 = 16;

/// The operands that are indexed, one bit each, as `s_set_gpr_idx_on` encodes them.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Indexed(u32);

impl Indexed {
    const NONE: Self = Self(0);
    const SOURCE: Self = Self(0b0001);
    const DESTINATION: Self = Self(0b1000);
    const ALL: Self = Self(0b1111);

    fn covers(self, slot: Slot) -> bool {
        let operands = [Slot::Src0, Slot::Src1, Slot::Src2, Slot::Dst];
        operands
            .iter()
            .position(|&it| it == slot)
            .is_some_and(|bit| self.0 >> bit & 1 != 0)
    }
}

/// One more than the highest VGPR, AGPR and SGPR that the walked code can reach.
pub(super) fn of(walk: &CodeWalk) -> [u32; 3] {
    let mut mode = Indexed::NONE;
    // The loop below goes by address, not by control flow. So if indexing is on at any jump, it is
    // assumed to be on everywhere, which can only raise the ceiling.
    let mode_travels = walk.by_address().any(|step| {
        mode = mode_after(walk, &step, mode);
        mode != Indexed::NONE && step.instruction.flow() != Flow::Next
    });

    let mut ends = [0; 3];
    let mut mode = Indexed::NONE;
    for step in walk.by_address() {
        let instruction = &step.instruction;
        mode = if mode_travels {
            Indexed::ALL
        } else {
            mode_after(walk, &step, mode)
        };
        let (vector, scalar) = match instruction.op() {
            Op::RelativeVgpr => (indexed_by_opcode(instruction), Indexed::NONE),
            Op::RelativeSgpr => (Indexed::NONE, indexed_by_opcode(instruction)),
            _ => (mode, Indexed::NONE),
        };
        for (register, operand) in instruction.registers() {
            let (end, indexed) = match register.file {
                File::Vgpr => (&mut ends[0], vector),
                File::Agpr => (&mut ends[1], vector),
                File::Sgpr => (&mut ends[2], scalar),
                _ => continue,
            };
            let reach = if indexed.covers(operand.slot) {
                LONGEST_VECTOR
            } else if operand.slot == Slot::Addr && instruction.has_open_ended_address() {
                LONGEST_IMAGE_ADDRESS
            } else {
                0
            };
            *end = (u32::from(register.first) + reach.max(register.count.into())).max(*end);
        }
    }
    ends
}

fn indexed_by_opcode(instruction: &Instruction) -> Indexed {
    match instruction.mnemonic().split('_').nth(1) {
        Some("movrels") => Indexed::SOURCE,
        Some("movreld") => Indexed::DESTINATION,
        _ => Indexed::ALL,
    }
}

fn mode_after(walk: &CodeWalk, step: &WalkStep, before: Indexed) -> Indexed {
    match step.instruction.mnemonic() {
        // The mode is read from the raw bytes, since the decoder gives no operand for its field, the second source.
        "s_set_gpr_idx_on" => match walk.layout.code(step.address..step.end()) {
            &[_, bits, ..] => Indexed(u32::from(bits) & Indexed::ALL.0),
            _ => Indexed::ALL,
        },
        "s_set_gpr_idx_mode" => Indexed::ALL,
        "s_set_gpr_idx_off" => Indexed::NONE,
        _ => before,
    }
}
