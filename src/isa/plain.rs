//! Runs of instructions that matter to a reader only by the registers that they name.

use super::footprint::Footprint;
use super::op::Op;

/// Consecutive instructions that neither move control, nor build an address, nor set a mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Plain {
    /// In bytes.
    pub length: usize,
    /// Its reads are those of values from before the run.
    pub footprint: Footprint,
}

pub(super) fn is_plain(op: Op, mnemonic: &str) -> bool {
    use Op::*;
    match op {
        Other => {
            let tests_sign = matches!(mnemonic, "s_cmp_ge_i32" | "s_abs_i32");
            let talks_to_hardware = matches!(
                mnemonic,
                "s_sendmsg" | "s_denorm_mode" | "s_setreg_imm32_b32"
            );
            !tests_sign && !talks_to_hardware
        }
        Nop | SOr | SaveExec | ReadFirstLane | VMov | AccMov | Flat | Matrix | Dual => true,
        _ => false,
    }
}
