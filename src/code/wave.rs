//! The wave size of a callee that never changes EXEC, which is all that a scan looks for.

use super::registers::{FRAME_POINTER, STACK_POINTER};
use super::walk::CodeWalk;
use crate::isa::{File, Instruction, Value};
use crate::target::Wave;

pub(super) fn shown_by(walk: &CodeWalk) -> Option<Wave> {
    let instructions = || walk.by_address().map(|step| step.instruction);
    let is_scaled = !walk.layout.image.target.architected_flat_scratch();
    let has_frame_pointer = instructions().any(|instruction| {
        instruction.mnemonic() == "s_mov_b32"
            && names(&instruction, STACK_POINTER)
            && names(&instruction, FRAME_POINTER)
    });
    let names_stack = |instruction: &Instruction| {
        names(instruction, STACK_POINTER) || has_frame_pointer && names(instruction, FRAME_POINTER)
    };
    let by_stack = instructions()
        .filter(|_| is_scaled)
        .filter(names_stack)
        .find_map(by_stack_shift);
    by_stack.or_else(|| by_mask_in_vcc(instructions()))
}

fn names(instruction: &Instruction, sgpr: u16) -> bool {
    instruction
        .registers()
        .any(|(register, _)| register.file == File::Sgpr && register.first == sgpr)
}

/// With buffer scratch, the stack pointer counts the bytes of a whole wave, and is shifted to get a lane's.
fn by_stack_shift(instruction: Instruction) -> Option<Wave> {
    if !instruction.mnemonic().contains("_lshr") {
        return None;
    }
    instruction
        .operands()
        .find_map(|operand| match operand.value {
            Value::Integer(5) => Some(Wave::W32),
            Value::Integer(6) => Some(Wave::W64),
            _ => None,
        })
}

/// The width of a scalar result in VCC that a vector instruction next takes as its lane mask. Code that
/// names the high half by itself may be making a wide mask in two steps, and shows nothing.
fn by_mask_in_vcc(instructions: impl Iterator<Item = Instruction>) -> Option<Wave> {
    let (mut written, mut shown) = (None, None);
    for instruction in instructions {
        let mnemonic = instruction.mnemonic();
        let takes_mask = mnemonic.starts_with("v_cndmask_b32") && !mnemonic.ends_with("_e64")
            || mnemonic.starts_with("v_div_fmas");
        let (mut touches, mut result) = (false, None);
        for (register, operand) in instruction
            .registers()
            .filter(|(register, _)| register.file == File::Vcc)
        {
            if register.first == 1 {
                return None;
            }
            touches = true;
            if mnemonic.starts_with("s_") && operand.access.writes() {
                result = Some(if register.count == 1 {
                    Wave::W32
                } else {
                    Wave::W64
                });
            }
        }
        if touches {
            shown = shown.or(written.filter(|_| takes_mask));
            written = result;
        }
    }
    shown
}
