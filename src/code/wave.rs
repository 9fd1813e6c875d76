//! Infers a callee's wave size from stack shifts and lane masks, where a scan cannot infer it from writes to EXEC.

use super::walk::CodeWalk;
use crate::effects::wave_by_stack;
use crate::isa::{File, Instruction};
use crate::target::Wave;

pub(super) fn shown_by(walk: &CodeWalk) -> Option<Wave> {
    let is_scaled = !walk.layout.image.target.architected_flat_scratch();
    wave_by_stack(walk.instructions().take_while(|_| is_scaled))
        .or_else(|| by_mask_in_vcc(walk.instructions()))
}

/// Infers the wave size from the width of a scalar result in VCC that a vector instruction then uses as its lane mask.
/// A mask has one bit per lane, so `s_and_b32 vcc_lo` before `v_cndmask_b32` means wave32. Code that names `vcc_hi`
/// alone may be building a 64-bit mask in two steps, so it gives `None`.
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
