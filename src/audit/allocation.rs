//! Descriptors that give too little, and those that could not be made to give less.

use super::fault::{Blame, Cause, Counted, Lack, Problem};
use super::{Case, Fault};
use crate::plan::{Policy, Resource, Shortfall};

pub(super) fn too_small(possible: Case, proven: Case) -> Option<Fault> {
    possible.kernel.granted?;
    let certain = || under_allocated(proven, |shortfall| is_certain(proven, shortfall));
    // Under a dynamic stack the runtime decides how much there is: see `stack`.
    let dynamic = possible.plan.before.dynamic_stack();
    let doubtful = || {
        under_allocated(possible, |shortfall| {
            !(dynamic && shortfall.resource == Resource::Scratch)
        })
    };
    certain().or_else(|| doubtful().map(Fault::doubted))
}

fn under_allocated(case: Case, counts: impl Fn(&Shortfall) -> bool) -> Option<Fault> {
    let shortfalls = case
        .plan
        .shortfalls
        .iter()
        .filter(|shortfall| counts(shortfall));
    let lacks: Vec<_> = shortfalls.map(|&shortfall| lack(case, shortfall)).collect();
    (!lacks.is_empty()).then(|| case.fault(Problem::UnderAllocated(lacks)))
}

fn is_certain(case: Case, shortfall: &Shortfall) -> bool {
    match shortfall.resource {
        Resource::Scratch => {
            !case.plan.before.dynamic_stack()
                && case.solution.real_path(case.kernel.function) > shortfall.allocated
        }
        // The fixed size may have been chosen for a depth that only the author knows.
        Resource::DynamicStack => false,
        // A ceiling is what the code may reach, and only what it names is proof.
        Resource::Vgprs if case.plan.need.indexed_vgprs.is_some() => {
            let (usage, named) = (case.usage(), u64::from(case.usage().vgprs.value));
            let total = case
                .program
                .target
                .total_vgprs(usage.vgprs.value, usage.agprs.value);
            shortfall.allocated
                < if case.plan.need.calls {
                    named
                } else {
                    total.into()
                }
        }
        Resource::Agprs => shortfall.allocated < case.usage().agprs.value.into(),
        Resource::Sgprs => {
            let unnamed = case.plan.need.numbered_sgprs - case.usage().sgprs.value;
            shortfall.allocated + u64::from(unnamed) < shortfall.required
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

fn lack(case: Case, shortfall: Shortfall) -> Lack {
    let (usage, need) = (case.usage(), &case.plan.need);
    let hidden = need.hidden.declarable.without(case.plan.before.hidden);
    let indexed = |id| Blame {
        amount: need.vgprs.into(),
        of: Counted::IndexedVgprs,
        chain: case.chain_to(id),
    };
    let cause = match shortfall.resource {
        Resource::Vgprs => need
            .indexed_vgprs
            .map(indexed)
            .or_else(|| case.blame(usage.vgprs, Counted::Vgprs))
            .map(Cause::Figure),
        Resource::Agprs => case.blame(usage.agprs, Counted::Agprs).map(Cause::Figure),
        Resource::Sgprs if need.sgprs_are_preloaded => Some(Cause::Figure(Blame {
            amount: need.sgprs.into(),
            of: Counted::PreloadedSgprs,
            chain: case.chain_to(case.kernel.function),
        })),
        Resource::Sgprs => case
            .blame(usage.sgprs, Counted::NumberedSgprs)
            .map(Cause::Figure),
        Resource::Scratch => Some(Cause::Figure(case.blame_stack())),
        Resource::HiddenArguments => case
            .reader_of(hidden)
            .map(|reader| Cause::Calls(reader.chain)),
        Resource::DynamicStack => {
            let reason = usage
                .recursion
                .or(usage.dynamic_alloca)
                .or(usage.open.frame);
            reason.map(|id| Cause::Calls(case.chain_to(id)))
        }
        Resource::Lds | Resource::NamedBarriers | Resource::ScratchEnabled => None,
    };
    Lack {
        shortfall,
        hidden,
        cause,
    }
}

pub(super) fn not_tightened(case: Case) -> Option<Fault> {
    let usage = case.usage();
    let was_spared =
        case.plan.policy == Policy::Tighten && case.plan.need.calls && !usage.is_exact();
    was_spared.then(|| {
        case.fault(Problem::NotTightened(
            usage.open.frame.map(|id| case.culprit(id)),
        ))
    })
}

pub(super) fn unknown_registers(case: Case) -> Option<Fault> {
    let function = case.plan.need.uncovered_registers?;
    Some(case.fault(Problem::UnknownRegisters(case.culprit(function))))
}
