//! Reports descriptors that allocate too little, and descriptors that could not be tightened.

use super::fault::{Blame, CallChain, Counting, Problem};
use super::{Fault, KernelCase};
use crate::elf::hidden::HiddenSet;
use crate::plan::Policy;
use crate::program::{Excess, Resource};

pub(super) fn too_small(possible: KernelCase, proven: KernelCase) -> Option<Fault> {
    possible.kernel.granted?;
    let certain = || under_allocated(proven, |shortfall| is_certain(proven, shortfall));
    // The runtime decides the size of a dynamic stack, so the `stack` module checks that case.
    let dynamic = possible.plan.before.dynamic_stack();
    let doubtful = || {
        under_allocated(possible, |shortfall| {
            !(dynamic && shortfall.field == Resource::Scratch)
        })
    };
    certain().or_else(|| doubtful().map(Fault::doubted))
}

fn under_allocated(case: KernelCase, counts: impl Fn(&Excess) -> bool) -> Option<Fault> {
    let mut shortfalls = case.plan.shortfalls.clone();
    shortfalls.retain(counts);
    let hidden = (case.plan.need.hidden.declarable).without(case.plan.before.hidden);
    let blames = Vec::from_iter(
        shortfalls
            .iter()
            .filter_map(|it| cause_of(case, it.field, hidden)),
    );
    (!shortfalls.is_empty()).then(|| {
        case.fault(Problem::UnderAllocated(hidden))
            .measured(shortfalls)
            .blaming(blames)
    })
}

fn is_certain(case: KernelCase, shortfall: &Excess) -> bool {
    match shortfall.field {
        Resource::Scratch => {
            !case.plan.before.dynamic_stack()
                && case.solution.real_path(case.kernel.function) > shortfall.available
        }
        // A missing flag proves nothing: the fixed size may suit a recursion depth that only the author knows.
        Resource::DynamicStack => false,
        // Indexed accesses may stay below their upper bound, so only registers named in the code prove a shortfall.
        Resource::Vgprs if case.plan.need.indexed_vgprs.is_some() => {
            let (usage, named) = (case.usage(), u64::from(case.usage().vgprs.value));
            let total = case
                .program
                .target
                .total_vgprs(usage.vgprs.value, usage.agprs.value);
            shortfall.available
                < if case.plan.need.calls {
                    named
                } else {
                    total.into()
                }
        }
        Resource::Agprs => shortfall.available < case.usage().agprs.value.into(),
        Resource::Sgprs => {
            let unnamed = case.plan.need.numbered_sgprs - case.usage().sgprs.value;
            shortfall.available + u64::from(unnamed) < shortfall.needed
        }
        Resource::HiddenArguments => !case
            .plan
            .need
            .hidden
            .evident
            .without(case.plan.before.hidden)
            .is_empty(),
        _ => true,
    }
}

fn cause_of(case: KernelCase, resource: Resource, hidden: HiddenSet) -> Option<Blame> {
    let (usage, need) = (case.usage(), &case.plan.need);
    let reached = |chain: CallChain| Blame {
        resource: Some(resource),
        ..chain.into()
    };
    match (resource, need.indexed_vgprs) {
        (Resource::Vgprs, Some(id)) => Some(Blame::amount(
            resource,
            need.vgprs,
            Counting::Indexed,
            case.chain_to(id),
        )),
        (Resource::Sgprs, _) if need.sgprs_are_preloaded => {
            let chain = case.chain_to(case.kernel.function);
            Some(Blame::amount(
                resource,
                need.sgprs,
                Counting::Preloaded,
                chain,
            ))
        }
        (Resource::HiddenArguments, _) => Some(reached(case.reader_of(hidden)?.chain)),
        (Resource::DynamicStack, _) => Some(reached(case.chain_to(usage.unbounded_by()?))),
        _ => case.blame(resource),
    }
}

pub(super) fn not_tightened(case: KernelCase) -> Option<Fault> {
    let usage = case.usage();
    let was_spared =
        case.plan.policy == Policy::Tighten && case.plan.need.calls && !usage.is_exact();
    let open = usage.open.frame;
    was_spared.then(|| {
        case.fault(Problem::NotTightened(open))
            .blaming(open.map(|id| case.chain_to(id).into()))
    })
}

pub(super) fn unknown_registers(case: KernelCase) -> Option<Fault> {
    let function = case.plan.need.uncovered_registers?;
    Some(case.accuse(case.culprit(function), Problem::UnknownRegisters))
}
