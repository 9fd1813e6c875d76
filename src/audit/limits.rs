//! Programs that no descriptor can make right.

use std::cmp::Reverse;

use super::chain::Sought;
use super::fault::{
    Blame, CallChain, Counted, LaunchBound, Limit, Overrun, PlacedVariables, Problem,
};
use super::{Case, Fault, callees, lds};
use crate::graph::Callee;
use crate::program::{VariableId, VariableKind};

/// How many variables an error lists, largest first.
const LISTED_VARIABLES: usize = 32;

pub(super) fn exceeded(case: Case) -> Vec<Fault> {
    let vector = vector_registers(case).or_else(|| launch_bound(case));
    let others = [
        undefined,
        scalar_registers,
        scratch,
        lds_size,
        named_barriers,
        lds::foreign,
        lds::own_dynamic,
        callees::hidden_arguments,
    ];
    vector
        .into_iter()
        .chain(others.into_iter().filter_map(|rule| rule(case)))
        .collect()
}

fn over_limit(case: Case, limit: Limit, needed: impl Into<u64>, available: u32) -> Option<Fault> {
    let needed = needed.into();
    if needed <= available.into() {
        return None;
    }
    let mut overrun = Overrun {
        limit,
        needed,
        available,
        blames: Vec::new(),
        own_lds: 0,
        variables: PlacedVariables::default(),
    };
    match limit {
        Limit::Vgprs | Limit::Agprs | Limit::VectorRegisters => {
            overrun.blames = blame_vector_registers(case)
        }
        Limit::NumberedSgprs | Limit::Sgprs => overrun
            .blames
            .extend(case.blame(case.usage().sgprs, Counted::Sgprs)),
        Limit::Scratch | Limit::ScratchBesideDynamicStack => {
            overrun.blames.push(case.blame_stack())
        }
        Limit::Lds => {
            (overrun.own_lds, overrun.variables) =
                (case.plan.before.largest_lds(), lds_variables(case))
        }
        Limit::NamedBarriers => {
            overrun.variables = list_variables(case, |kind| kind == VariableKind::NamedBarrier)
        }
    }
    Some(case.fault(Problem::OverLimit(overrun)))
}

fn blame_vector_registers(case: Case) -> Vec<Blame> {
    let usage = case.usage();
    let blames = [
        case.blame(usage.vgprs, Counted::Vgprs),
        case.blame(usage.agprs, Counted::Agprs),
    ];
    blames.into_iter().flatten().collect()
}

fn vector_registers(case: Case) -> Option<Fault> {
    let (target, need) = (case.program.target, &case.plan.need);
    let total = case.plan.after.granted.total_vgprs;
    over_limit(
        case,
        Limit::Vgprs,
        need.vgprs,
        target.addressable_vgprs(need.wave),
    )
    .or_else(|| over_limit(case, Limit::Agprs, need.agprs, target.addressable_agprs()))
    .or_else(|| {
        over_limit(
            case,
            Limit::VectorRegisters,
            total,
            target.addressable_total_vgprs(need.wave),
        )
    })
}

fn launch_bound(case: Case) -> Option<Fault> {
    let (target, launch, plan) = (case.program.target, case.kernel.launch, case.plan);
    let available = target.vgprs_for_launch(launch);
    let allocated = plan.after.granted.total_vgprs;
    // With no note and nothing to raise, the size is not stated and the author's choice stands.
    let unstated = plan.after == plan.before
        && plan
            .before
            .notes
            .iter()
            .all(|note| note.max_workgroup_size.is_none());
    (allocated > available && !unstated).then(|| {
        case.fault(Problem::LaunchBound(LaunchBound {
            needed: target.total_vgprs(plan.need.vgprs, plan.need.agprs),
            allocated,
            available,
            threads: launch.max_workgroup_size,
            fitting_threads: target.largest_workgroup(allocated, launch),
            blames: blame_vector_registers(case),
        }))
    })
}

fn scalar_registers(case: Case) -> Option<Fault> {
    let (target, need) = (case.program.target, &case.plan.need);
    over_limit(
        case,
        Limit::NumberedSgprs,
        need.numbered_sgprs,
        target.addressable_sgprs(),
    )
    .or_else(|| {
        over_limit(
            case,
            Limit::Sgprs,
            need.sgprs,
            target.addressable_total_sgprs(),
        )
    })
}

fn scratch(case: Case) -> Option<Fault> {
    let (target, need, after) = (case.program.target, &case.plan.need, &case.plan.after);
    let needed = need.scratch.max(after.scratch().into());
    over_limit(case, Limit::Scratch, needed, target.max_scratch(need.wave)).or_else(|| {
        let launchable = after
            .dynamic_stack()
            .then(|| target.max_scratch_with_dynamic_stack(need.wave))?;
        over_limit(case, Limit::ScratchBesideDynamicStack, needed, launchable)
    })
}

fn lds_size(case: Case) -> Option<Fault> {
    let needed = case.plan.need.lds.max(case.plan.after.lds().into());
    let needed = needed.saturating_add(case.kernel.real_launch().dynamic_lds.into());
    over_limit(case, Limit::Lds, needed, case.program.target.max_lds())
}

fn named_barriers(case: Case) -> Option<Fault> {
    over_limit(
        case,
        Limit::NamedBarriers,
        case.plan.need.named_barriers,
        case.program.target.max_named_barriers(),
    )
}

pub(super) fn lds_variables(case: Case) -> PlacedVariables {
    list_variables(case, |kind| kind != VariableKind::NamedBarrier)
}

fn list_variables(case: Case, is_wanted: fn(VariableKind) -> bool) -> PlacedVariables {
    let variable = |id: VariableId| &case.program.variables[id.index()];
    let mut ids = case.share.variables.to_vec();
    ids.retain(|&id| is_wanted(variable(id).kind));
    ids.sort_by_key(|&id| Reverse(variable(id).size));
    let place = |&id: &VariableId| {
        let user = case.nearest(Sought::User(id));
        (
            id,
            case.layout.addresses[id.index()],
            user.map_or(CallChain::Whole(Vec::new()), |user| user.chain),
        )
    };
    PlacedVariables {
        listed: ids.iter().take(LISTED_VARIABLES).map(place).collect(),
        unlisted: ids.len().saturating_sub(LISTED_VARIABLES),
    }
}

fn undefined(case: Case) -> Option<Fault> {
    let callee = case.culprit(case.usage().unknown?);
    let caller = match &callee.chain {
        CallChain::Whole(links) => links.iter().rev().skip(1).find_map(|link| match *link {
            Callee::Function(id) => Some(id),
            Callee::Set(_) => None,
        }),
        CallChain::Ends { .. } => None,
    };
    Some(case.fault(Problem::UndefinedCallee { callee, caller }))
}
