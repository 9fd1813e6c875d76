//! The registers that the calling convention gives a role, and the counting of all of them.

use crate::facts::{Figure, Source};
use crate::isa::{Decoder, File, Flow, Register, Scan, Slot};

/// The third word of the scratch buffer's descriptor in `s[0:3]`, which no prologue changes.
pub(super) const SCRATCH_DESCRIPTOR_WORD: u16 = 2;
/// The SGPRs below this one carry arguments and results. A value that is read from a higher one
/// after a call was therefore preserved by it.
pub(super) const FIRST_SAVED_SGPR: u16 = 30;
pub(super) const RETURN_ADDRESS: Register = Register {
    file: File::Sgpr,
    first: 30,
    count: 2,
};
pub(super) const STACK_POINTER: u16 = 32;
pub(super) const FRAME_POINTER: u16 = 33;

/// Which of `s0` to `s31` running `code` may write, one bit each: all, if it may call.
pub(super) fn sgprs_written(decoder: Decoder, code: &[u8]) -> u32 {
    let mut written = 0;
    let mut rest = code;
    while !rest.is_empty() && !rest.starts_with(&[0; 4]) {
        let Ok(instruction) = decoder.decode(rest) else {
            return u32::MAX;
        };
        let leaves = match instruction.flow() {
            Flow::Call(_) | Flow::SwapPc => true,
            Flow::SetPc => instruction.register(Slot::Src0) != Some(RETURN_ADDRESS),
            _ => false,
        };
        if leaves {
            return u32::MAX;
        }
        for (register, operand) in instruction.registers() {
            if register.file == File::Sgpr && operand.access.writes() {
                let bits = register
                    .indices()
                    .filter_map(|n| 1u32.checked_shl(n.into()));
                written = bits.fold(written, |all, bit| all | bit);
            }
        }
        rest = rest.get(instruction.len()..).unwrap_or_default();
    }
    written
}

/// What two pieces of code use together.
pub(super) fn combine(one: Scan, other: Scan) -> Scan {
    Scan {
        vgprs: one.vgprs.max(other.vgprs),
        agprs: one.agprs.max(other.agprs),
        sgprs: one.sgprs.max(other.sgprs),
        uses: one.uses | other.uses,
        unknown_at: one.unknown_at.or(other.unknown_at),
        ..one
    }
}

pub(super) fn counts(scan: &Scan) -> [u32; 3] {
    [scan.vgprs, scan.agprs, scan.sgprs]
}

/// VGPRs, AGPRs and SGPRs. `complete` says that `scan` covers all that can run.
pub(super) fn figures(scan: &Scan, complete: bool) -> [Figure; 3] {
    let figure = |value, open: bool| Figure {
        exact: complete && !open,
        ..Figure::exact(value, Source::Code)
    };
    [
        figure(scan.vgprs, scan.vgprs_are_lower_bound()),
        figure(scan.agprs, scan.vgprs_are_lower_bound()),
        figure(scan.sgprs, scan.sgprs_are_lower_bound()),
    ]
}
