//! Programs that no descriptor can make right.

use std::cmp::Reverse;

use super::{Case, Finding, Rule, callees};
use crate::names;
use crate::program::{VariableId, VariableKind};

/// How many variables an error lists, largest first.
const LISTED_VARIABLES: usize = 32;

pub(super) fn exceeded(case: Case) -> Vec<Finding> {
    let vector = vector_registers(case).or_else(|| launch_bound(case));
    let others = [
        undefined,
        scalar_registers,
        scratch,
        lds,
        named_barriers,
        super::lds::foreign,
        super::lds::own_dynamic,
        callees::hidden_arguments,
    ];
    vector
        .into_iter()
        .chain(others.into_iter().filter_map(|rule| rule(case)))
        .collect()
}

fn over_limit(
    case: Case,
    (needed, limit): (u64, u32),
    what: &str,
    blame: impl FnOnce() -> Vec<String>,
    help: &str,
) -> Option<Finding> {
    (needed > limit.into()).then(|| {
        let processor = case.program.target.processor.name();
        let headline = format!("needs {needed} {what}, and {processor} has {limit}");
        let details = blame().into_iter().chain([format!("help: {help}")]);
        case.finding(Rule::OverLimit, &headline, details)
    })
}

fn blame_vector_registers(case: Case) -> Vec<String> {
    let usage = case.usage();
    let lines = [
        case.blame(usage.vgprs, "VGPRs"),
        case.blame(usage.agprs, "AGPRs"),
    ];
    lines.into_iter().flatten().collect()
}

fn vector_registers(case: Case) -> Option<Finding> {
    let (target, need) = (case.program.target, &case.plan.need);
    let total = case.plan.after.granted.total_vgprs;
    [
        (need.vgprs, target.addressable_vgprs(need.wave), "VGPRs"),
        (need.agprs, target.addressable_agprs(), "AGPRs"),
        (
            total,
            target.addressable_total_vgprs(need.wave),
            "registers per lane",
        ),
    ]
    .into_iter()
    .find_map(|(needed, limit, what)| {
        let help = "make that function use fewer, or build for a GPU that has more";
        over_limit(
            case,
            (needed.into(), limit),
            what,
            || blame_vector_registers(case),
            help,
        )
    })
}

fn launch_bound(case: Case) -> Option<Finding> {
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
    if allocated <= available || unstated {
        return None;
    }
    let threads = launch.max_workgroup_size;
    let needed = target.total_vgprs(plan.need.vgprs, plan.need.agprs);
    let count = match needed > available {
        true => format!("it needs {needed} registers per lane"),
        false => format!("its descriptor asks for {allocated} registers per lane"),
    };
    let fitting = target.largest_workgroup(allocated, launch);
    let details = std::iter::once(format!("{count}, and {threads} threads leave {available}"))
        .chain(blame_vector_registers(case))
        .chain([format!(
            "help: {fitting} threads would fit; declare __launch_bounds__({fitting})"
        )]);
    let headline = format!(
        "cannot launch with {threads} threads on {}",
        target.processor.name()
    );
    Some(case.finding(Rule::LaunchBound, &headline, details))
}

fn scalar_registers(case: Case) -> Option<Finding> {
    let (target, need) = (case.program.target, &case.plan.need);
    [
        (
            need.numbered_sgprs,
            target.addressable_sgprs(),
            "numbered SGPRs",
        ),
        (need.sgprs, target.addressable_total_sgprs(), "SGPRs"),
    ]
    .into_iter()
    .find_map(|(needed, limit, what)| {
        let blame = || Vec::from_iter(case.blame(case.usage().sgprs, "SGPRs"));
        over_limit(
            case,
            (needed.into(), limit),
            what,
            blame,
            "make that function use fewer",
        )
    })
}

fn scratch(case: Case) -> Option<Finding> {
    let need = &case.plan.need;
    let needed = need.scratch.max(case.plan.after.scratch().into());
    let target = case.program.target;
    let (limit, what) =
        if case.plan.after.dynamic_stack() && needed <= target.max_scratch(need.wave).into() {
            (
                target.max_scratch_with_dynamic_stack(need.wave),
                "bytes of scratch per lane beside a dynamic stack",
            )
        } else {
            (target.max_scratch(need.wave), "bytes of scratch per lane")
        };
    let help = "move large locals to global memory, or declare a smaller recursion depth";
    over_limit(
        case,
        (needed, limit),
        what,
        || vec![case.blame_stack()],
        help,
    )
}

fn lds(case: Case) -> Option<Finding> {
    let needed = case.plan.need.lds.max(case.plan.after.lds().into());
    let blame = || {
        let own = case.plan.before.largest_lds();
        let own = (own > 0).then(|| format!("{own:>7} bytes  placed by the kernel's compiler"));
        own.into_iter().chain(list_variables(case, false)).collect()
    };
    let help = "shrink these variables, or keep the kernel from reaching some of them";
    over_limit(
        case,
        (needed, case.program.target.max_lds()),
        "bytes of LDS",
        blame,
        help,
    )
}

fn named_barriers(case: Case) -> Option<Finding> {
    let counts = (
        case.plan.need.named_barriers,
        case.program.target.max_named_barriers(),
    );
    let help = "share barriers between functions, or keep the kernel from reaching some of them";
    over_limit(
        case,
        counts,
        "named barriers",
        || list_variables(case, true),
        help,
    )
}

pub(super) fn list_variables(case: Case, barriers: bool) -> Vec<String> {
    let variable = |id: VariableId| &case.program.variables[id.index()];
    let mut ids = case.share.variables.clone();
    ids.retain(|&id| (variable(id).kind == VariableKind::NamedBarrier) == barriers);
    ids.sort_by_key(|&id| Reverse(variable(id).size));
    let mut lines: Vec<_> = (ids.iter().take(LISTED_VARIABLES))
        .map(|&id| {
            let chain = (case.solution.graph).chain_until(case.kernel.function.into(), |node| {
                (case.solution.graph.function(node))
                    .is_some_and(|function| case.program[function].variables.contains(&id))
            });
            format!(
                "{:>7} bytes  `{}` at {}: {}",
                variable(id).size,
                names::readable(&variable(id).name),
                case.layout.addresses[id.index()],
                super::describe_chain(case.program, &case.solution.graph, &chain),
            )
        })
        .collect();
    if ids.len() > LISTED_VARIABLES {
        lines.push(format!("and {} more", ids.len() - LISTED_VARIABLES));
    }
    lines
}

fn undefined(case: Case) -> Option<Finding> {
    let callee = case.usage().unknown?;
    let (state, help) = match case.program[callee].address {
        None if case.program[callee].address_taken => (
            "is not defined",
            "add the object or library that defines it, or list the pointer's targets",
        ),
        None => (
            "is not defined",
            "add the object or library that defines it",
        ),
        Some(_) => (
            "could not be read",
            "compile it with -mllvm -amdgpu-enable-object-linking",
        ),
    };
    let headline = match callee == case.kernel.function {
        true => format!("{state}, so what it calls is not known"),
        false => format!("calls `{}`, which {state}", case.name(callee)),
    };
    let graph = &case.solution.graph;
    let chain = graph.chain(case.kernel.function.into(), callee.into());
    let caller = chain
        .iter()
        .rev()
        .skip(1)
        .find_map(|&node| graph.function(node));
    let from = (caller.and_then(|id| case.program.unit_of(id)))
        .map(|unit| format!("the call is in {}", names::printable(&unit.name)));
    let details = std::iter::once(format!("  {}", case.chain_to(callee)))
        .chain(from)
        .chain([format!("help: {help}, or describe it in a manifest")]);
    Some(case.finding(Rule::UndefinedCallee, &headline, details))
}
