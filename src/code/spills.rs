//! Finds the frame of a kernel that only spills, without the cost of a trace.
//!
//! Such a kernel has no indirect jump to resolve, and its stack accesses are usually at constant addresses. A trace
//! would then learn nothing that those instructions do not show by themselves.

use super::layout::{CodeLayout, Extent};
use super::machine::Machine;
use super::registers::SCRATCH_DESCRIPTOR_WORD;
use super::skim;
use super::stack_event::has_scratch_buffer;
use super::trace::Trace;
use crate::image::KernelSite;
use crate::isa::{Instruction, Scan, Slot, Uses};

/// The opcodes by which `kernel` could reach its stack.
pub(super) fn stack_accesses(kernel: &KernelSite) -> Uses {
    if has_scratch_buffer(kernel) {
        Uses::SCRATCH | Uses::BUFFER
    } else {
        Uses::SCRATCH
    }
}

/// The part of a trace that determines the frame, or `None` if the frame depends on a computed value. The kernel must
/// neither jump through a register nor take a function's address. `accesses` are the offsets of its [`stack_accesses`].
pub(super) fn at_constant_addresses(
    layout: &CodeLayout,
    extent: Extent,
    kernel: &KernelSite,
    scan: &Scan,
    accesses: &[usize],
) -> Option<Trace> {
    let recorded = extent.definition.and_then(|id| layout.image[id].frame);
    let is_stated = kernel.granted.dynamic_stack || recorded.is_some();
    let may_have_alloca = is_stated && scan.uses.any(Uses::S32);
    let decoder = layout.decoder(kernel.launch.wave);
    let code = layout.code(extent.start..extent.start + scan.code_size as u64);
    if may_have_alloca || !skim::is_all_reachable(decoder, code) {
        return None;
    }
    let mut machine = Machine::new(layout, extent, kernel.launch.wave);
    let mut state = machine.entry_state(std::iter::empty());
    for &offset in accesses {
        let access = decoder.decode(&code[offset..]).ok()?;
        // Skip an access whose address is in a VGPR, since a trace would not follow that address either.
        if !access.has(Slot::Addr) {
            is_constant(&access, scan).then_some(())?;
            machine.access_stack(extent.start + offset as u64, &access, &mut state);
        }
    }
    Some(Trace::from(machine))
}

/// Whether an access has no base register, and uses no buffer descriptor that the kernel may have overwritten.
fn is_constant(access: &Instruction, scan: &Scan) -> bool {
    let keeps_its_value = |sgpr: usize| sgpr < 32 && scan.low_sgprs_written >> sgpr & 1 == 0;
    let has_base = access
        .scalars(Slot::SAddr)
        .or(access.scalars(Slot::SOffset))
        .is_some();
    let descriptor = access.scalars(Slot::Rsrc);
    !has_base
        && descriptor
            .is_none_or(|words| keeps_its_value(words.start + usize::from(SCRATCH_DESCRIPTOR_WORD)))
}
