//! Programs that no descriptor can make right.

use std::cmp::Reverse;

use super::{Case, Finding, Rule, Severity};
use crate::facts::{VariableId, VariableKind};
use crate::names;
use crate::target::{CodeObjectVersion, Wave};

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
        foreign_lds,
        own_dynamic_lds,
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
    let limit = case.program.target.max_scratch(need.wave);
    let help = "move large locals to global memory, or declare a smaller recursion depth";
    over_limit(
        case,
        (needed, limit),
        "bytes of scratch per lane",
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

fn list_variables(case: Case, barriers: bool) -> Vec<String> {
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

const USE_OBJECT_LINKING: &str = "help: compile both for object linking (clang 23, -mllvm -amdgpu-enable-object-linking), or use LTO";

/// The kernel's compiler made room for what it saw the kernel reach: not for another object's
/// functions, nor for its own that are reached only by way of another object.
fn foreign_lds(case: Case) -> Option<Finding> {
    if !case.usage().baked_lds {
        return None;
    }
    let (program, graph, kernel) = (case.program, &case.solution.graph, case.kernel.function);
    let at_home = |node| {
        graph
            .function(node)
            .is_none_or(|id| program[id].unit == program[kernel].unit)
    };
    let seen = graph.reach(kernel.into(), at_home);
    let chain = graph.chain_until(kernel.into(), |node| {
        !seen.contains(&node)
            && graph
                .function(node)
                .is_some_and(|id| program.has_baked_lds(id))
    });
    let callee = graph.function(*chain.last()?)?;
    let headline = format!(
        "calls `{}`, whose LDS addresses were chosen without it",
        case.name(callee)
    );
    let details = [
        format!("  {}", case.chain_to(callee)),
        USE_OBJECT_LINKING.to_owned(),
    ];
    Some(case.finding(Rule::LdsConflict, &headline, details))
}

/// A plain kernel's dynamic LDS starts at the size that its compiler gave it.
fn own_dynamic_lds(case: Case) -> Option<Finding> {
    let (before, kernel) = (&case.plan.before, case.kernel.function);
    if case.program.unit_of(kernel)?.object_linking || case.share.lds <= before.lds().into() {
        return None;
    }
    // Code object v4 does not record it, but LDS that has no fixed size can be nothing else.
    let unrecorded =
        case.program.target.version == CodeObjectVersion::V4 && case.program[kernel].addresses_lds;
    let (verb, severity) = match before.notes.iter().any(|note| note.dynamic_lds) {
        false if !unrecorded => return None,
        false if before.lds() > 0 => ("may have", Severity::Warning),
        _ => ("has", Severity::Error),
    };
    let headline =
        format!("{verb} its dynamic LDS at a fixed address, where its callees' variables would go");
    let details = list_variables(case, false)
        .into_iter()
        .chain([USE_OBJECT_LINKING.to_owned()]);
    Some(Finding {
        severity,
        ..case.finding(Rule::LdsConflict, &headline, details)
    })
}

pub(super) fn wave_mismatch(case: Case) -> Option<Finding> {
    let (callee, own, other) = match case.kernel.launch.wave {
        Wave::W32 => (case.usage().wave64?, 32, 64),
        Wave::W64 => (case.usage().wave32?, 64, 32),
    };
    let headline = format!(
        "is wave{own}, and calls `{}`, which is wave{other}",
        case.name(callee)
    );
    let details = [
        format!("  {}", case.chain_to(callee)),
        "help: compile both with the same -mwavefrontsize64 setting".to_owned(),
    ];
    Some(case.finding(Rule::WaveMismatch, &headline, details))
}
