//! Checks that a kernel and its callees agree on wave size, scratch access, execution modes and hidden arguments.

use super::chain::Sought;
use super::fault::{HiddenTrouble, Problem};
use super::{Fault, KernelCase};
use crate::elf::hidden::HiddenSet;
use crate::program::Modes;
use crate::target::Wave;

/// A mismatch through a guessed pointer target is only a warning: each kind of kernel may have its own pointer table.
pub(super) fn mismatches(possible: KernelCase, proven: KernelCase) -> Vec<Fault> {
    let mut faults = Vec::new();
    for rule in [wave_mismatch, scratch_access] {
        faults.extend(rule(proven).or_else(|| rule(possible).map(Fault::doubted)));
    }
    faults.extend(lacking(possible, Modes::ALL.without(Modes::SCRATCH_ACCESS)));
    faults
}

fn wave_mismatch(case: KernelCase) -> Option<Fault> {
    let kernel_wave = case.kernel.launch.wave;
    let callee = match kernel_wave {
        Wave::W32 => case.usage().wave64?,
        Wave::W64 => case.usage().wave32?,
    };
    Some(case.accuse(case.culprit(callee), |id| {
        Problem::WaveMismatch(id, kernel_wave)
    }))
}

fn scratch_access(case: KernelCase) -> Option<Fault> {
    lacking(case, Modes::SCRATCH_ACCESS).next()
}

/// A fault for each of these modes that a callee assumes and the kernel does not provide.
fn lacking(case: KernelCase, among: Modes) -> impl Iterator<Item = Fault> {
    let lacking = case.usage().assumes.without(case.kernel.modes) & among;
    lacking.described().filter_map(move |(mode, ..)| {
        let callee = case.nearest(Sought::Assuming(mode))?;
        Some(case.accuse(callee, |id| Problem::LacksMode(id, mode)))
    })
}

/// Reports hidden arguments that kdlink cannot add to the kernel. Those that it can add are ordinary shortfalls.
pub(super) fn hidden_arguments(case: KernelCase) -> Option<Fault> {
    let need = case.plan.need.hidden;
    let (wanted, trouble) = if need.slot_is_contested {
        (
            HiddenSet::PRINTF | HiddenSet::HOSTCALL,
            HiddenTrouble::ContestedSlot,
        )
    } else if need.undeclarable.meets(need.evident) {
        (need.undeclarable, HiddenTrouble::Reads(need.undeclarable))
    } else if !need.undeclarable.is_empty() {
        (need.undeclarable, HiddenTrouble::MayRead(need.undeclarable))
    } else if need.lacks_block {
        (HiddenSet::NONE, HiddenTrouble::NoneDeclared)
    } else {
        return None;
    };
    let is_certain = matches!(
        trouble,
        HiddenTrouble::ContestedSlot | HiddenTrouble::Reads(_)
    );
    let fault = case.accuse(case.reader_of(wanted)?, |id| {
        Problem::HiddenArgument(id, trouble)
    });
    Some(if is_certain { fault } else { fault.doubted() })
}
