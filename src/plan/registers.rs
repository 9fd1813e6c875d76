//! The register counts to allocate when some functions' counts are only lower bounds.

use super::Allocation;
use crate::program::{FunctionId, Kernel, Program};
use crate::solve::{Uncertainty, Usage};

/// A kernel's register counts. Each is exact, covered by the compiler's allocation, or raised to its ceiling (the most
/// that indexed register accesses can reach). Otherwise `unbounded` names a function that may need more.
pub(super) struct CountsToAllocate {
    pub vgprs: u32,
    pub agprs: u32,
    pub numbered_sgprs: u32,
    /// The function whose indexed register accesses decided the VGPR count.
    pub indexed: Option<FunctionId>,
    pub unbounded: Option<FunctionId>,
}

impl CountsToAllocate {
    pub fn new(program: &Program, kernel: &Kernel, usage: &Usage, before: &Allocation) -> Self {
        let target = program.target;
        let (least_vgprs, least_agprs) = (usage.vgprs.value, usage.agprs.value);
        let open = uncovered(program, kernel, usage, before);
        let mut counts = Self {
            vgprs: least_vgprs.max(open.vgprs.value),
            agprs: least_agprs.max(open.agprs.value),
            numbered_sgprs: usage.sgprs.value.max(open.sgprs.value),
            indexed: open.vgprs.set_by.filter(|_| open.vgprs.value > least_vgprs),
            unbounded: open.registers,
        };
        // Code seldom reaches its ceiling. So if only the ceilings keep the kernel from launching,
        // give it as many VGPRs as fit and report it as unbounded, instead of refusing it.
        let available = target.vgprs_for_launch(kernel.launch);
        let fits = |vgprs, agprs| target.total_vgprs(vgprs, agprs) <= available;
        if !fits(counts.vgprs, counts.agprs) && fits(least_vgprs, least_agprs) {
            let most = (least_vgprs..=counts.vgprs).rfind(|&vgprs| fits(vgprs, least_agprs));
            counts.unbounded = counts.unbounded.or(counts.indexed).or(open.agprs.set_by);
            (counts.vgprs, counts.agprs) = (most.unwrap_or(least_vgprs), least_agprs);
        }
        counts
    }
}

/// The inexact needs that the compiler's allocation does not cover. It is assumed to cover the functions compiled with
/// the kernel. But an allocation with fewer registers than the instructions name is trusted for no function.
fn uncovered<'u>(
    program: &Program,
    kernel: &Kernel,
    usage: &'u Usage,
    before: &Allocation,
) -> &'u Uncertainty {
    let target = program.target;
    let fits = if program[kernel.function].calls_anything() {
        usage.vgprs.value <= before.vgprs() && usage.agprs.value <= before.agprs(target)
    } else {
        target.total_vgprs(usage.vgprs.value, usage.agprs.value)
            <= before.granted.total_vgprs + before.granted.shared_vgprs
    };
    if fits { &usage.unseen } else { &usage.open }
}
