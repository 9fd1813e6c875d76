//! The registers that the calling convention gives a role, and the counting of all of them.

pub(super) use crate::effects::{FIRST_SAVED_SGPR, FRAME_POINTER, HIDDEN_ARGUMENTS, STACK_POINTER};
use crate::isa::{Decoder, File, Flow, Register, Scan, Slot};
use crate::program::{Figure, Source};

/// The third word of the scratch buffer's descriptor in `s[0:3]`, which no prologue changes.
pub(super) const SCRATCH_DESCRIPTOR_WORD: u16 = 2;
pub(super) const RETURN_ADDRESS: Register = Register {
    file: File::Sgpr,
    first: 30,
    count: 2,
};

/// Which of `s0` to `s31` a call to `code` may write, one bit each: all, if it may leave `code`
/// other than by returning.
pub(super) fn sgprs_written(decoder: Decoder, code: &[u8]) -> u32 {
    let (mut written, mut furthest_target) = (0, 0);
    for (offset, instruction) in decoder.instructions(code) {
        let Ok(instruction) = instruction else { break };
        let (end, flow) = (offset + instruction.len(), instruction.flow());
        match flow {
            Flow::Next | Flow::Trap | Flow::EndProgram => {}
            Flow::SetPc if instruction.register(Slot::Src0) == Some(RETURN_ADDRESS) => {}
            Flow::Branch(by) | Flow::BranchIf(by) => match end.checked_add_signed(by as isize) {
                Some(target) => furthest_target = target.max(furthest_target),
                None => break,
            },
            _ => break,
        }
        written |= instruction.footprint().writes as u32;
        if !flow.falls_through() && furthest_target < end {
            return written;
        }
    }
    u32::MAX
}

/// Like [`sgprs_written`], for a compiled callee. Only its own writes are counted, not those of its callees. That is
/// safe because compiled code returns no result in an SGPR: a caller reads an SGPR after the call only if the compiler
/// knew that no function down the call chain changes it.
pub(super) fn sgprs_written_by_compiled(scan: Scan) -> u32 {
    scan.unknown_at.map_or(scan.low_sgprs_written, |_| u32::MAX)
}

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

/// The VGPR, AGPR and SGPR counts. They can be exact only if `complete`: `scan` covers all code that can run.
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
