//! Programs that no descriptor can make right.

use super::fault::{Blame, Counting, Problem};
use super::{Fault, KernelCase, callees, lds};
use crate::program::{Excess, Resource};

pub(super) fn exceeded(case: KernelCase) -> Vec<Fault> {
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

fn over_limit(
    case: KernelCase,
    (resource, counting): (Resource, Counting),
    needed: impl Into<u64>,
    available: u32,
) -> Option<Fault> {
    let excess =
        Some(Excess::new(resource, needed, available)).filter(|it| it.needed > it.available)?;
    let (blames, unlisted_variables) = match resource {
        Resource::Vgprs | Resource::Agprs => (blame_vector_registers(case), 0),
        Resource::Lds | Resource::NamedBarriers => case.blame_variables(resource),
        _ => (Vec::from_iter(case.blame(resource)), 0),
    };
    let problem = Problem::OverLimit {
        counting,
        own_lds: case.plan.before.largest_lds() * u32::from(resource == Resource::Lds),
        unlisted_variables,
    };
    Some(case.fault(problem).measured([excess]).blaming(blames))
}

fn blame_vector_registers(case: KernelCase) -> Vec<Blame> {
    let files = [Resource::Vgprs, Resource::Agprs].into_iter();
    files.filter_map(|file| case.blame(file)).collect()
}

fn vector_registers(case: KernelCase) -> Option<Fault> {
    let (target, need) = (case.program.target, &case.plan.need);
    let total = target
        .total_vgprs(need.vgprs, need.agprs)
        .max(case.plan.after.granted.total_vgprs);
    over_limit(
        case,
        (Resource::Vgprs, Counting::Plain),
        need.vgprs,
        target.addressable_vgprs(need.wave),
    )
    .or_else(|| {
        over_limit(
            case,
            (Resource::Agprs, Counting::Plain),
            need.agprs,
            target.addressable_agprs(),
        )
    })
    .or_else(|| {
        over_limit(
            case,
            (Resource::Vgprs, Counting::WithAgprs),
            total,
            target.addressable_total_vgprs(need.wave),
        )
    })
}

fn launch_bound(case: KernelCase) -> Option<Fault> {
    let (target, launch, plan) = (case.program.target, case.kernel.launch, case.plan);
    let available = target.vgprs_for_launch(launch);
    let allocated = plan.after.granted.total_vgprs;
    // If no note states a work-group size and kdlink changes nothing, trust the kernel's author.
    let unstated = plan.after == plan.before
        && plan
            .before
            .notes
            .iter()
            .all(|note| note.max_workgroup_size.is_none());
    (allocated > available && !unstated).then(|| {
        let needed = target.total_vgprs(plan.need.vgprs, plan.need.agprs);
        let is_padded = needed <= available;
        let excess = Excess::new(
            Resource::Vgprs,
            if is_padded { allocated } else { needed },
            available,
        );
        let problem = Problem::LaunchBound {
            is_padded,
            threads: launch.max_workgroup_size,
            fitting_threads: target.largest_workgroup(allocated, launch),
        };
        case.fault(problem)
            .measured([excess])
            .blaming(blame_vector_registers(case))
    })
}

/// Reports a manifest's work-group size that the runtime would refuse: over the kernel's bound, or not its fixed size.
pub(super) fn launch_not_allowed(case: KernelCase) -> Option<Fault> {
    let (expected, launch) = (case.kernel.expected, case.kernel.launch);
    let threads = expected.workgroup_size.filter(|_| expected.is_own_size)?;
    let (bound, is_size_fixed) = (launch.max_workgroup_size, launch.fixed_size);
    (threads > bound || is_size_fixed && threads != bound).then(|| {
        let excess = Excess::new(Resource::MaxWorkgroupSize, threads, bound);
        case.fault(Problem::LaunchNotAllowed { is_size_fixed })
            .measured([excess])
    })
}

fn scalar_registers(case: KernelCase) -> Option<Fault> {
    let (target, need) = (case.program.target, &case.plan.need);
    over_limit(
        case,
        (Resource::Sgprs, Counting::Numbered),
        need.numbered_sgprs,
        target.addressable_sgprs(),
    )
    .or_else(|| {
        over_limit(
            case,
            (Resource::Sgprs, Counting::Plain),
            need.sgprs,
            target.addressable_total_sgprs(),
        )
    })
}

fn scratch(case: KernelCase) -> Option<Fault> {
    let (target, need, after) = (case.program.target, &case.plan.need, &case.plan.after);
    let needed = need.scratch.max(after.scratch().into());
    over_limit(
        case,
        (Resource::Scratch, Counting::Plain),
        needed,
        target.max_scratch(need.wave),
    )
    .or_else(|| {
        let launchable = after
            .dynamic_stack()
            .then(|| target.max_scratch_with_dynamic_stack(need.wave))?;
        over_limit(
            case,
            (Resource::Scratch, Counting::BesideDynamicStack),
            needed,
            launchable,
        )
    })
}

fn lds_size(case: KernelCase) -> Option<Fault> {
    let needed = case.plan.need.lds.max(case.plan.after.lds().into());
    let needed = needed.saturating_add(case.kernel.real_launch().dynamic_lds.into());
    over_limit(
        case,
        (Resource::Lds, Counting::Plain),
        needed,
        case.program.target.max_lds(),
    )
}

fn named_barriers(case: KernelCase) -> Option<Fault> {
    over_limit(
        case,
        (Resource::NamedBarriers, Counting::Plain),
        case.plan.need.named_barriers,
        case.program.target.max_named_barriers(),
    )
}

fn undefined(case: KernelCase) -> Option<Fault> {
    Some(case.accuse(
        case.culprit(case.usage().unknown?),
        Problem::UndefinedCallee,
    ))
}
