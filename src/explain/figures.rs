//! The chain of calls that explains each of a kernel's register counts and sizes.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::Subject;
use crate::names;
use crate::plan::ASSUMED_STACK;
use crate::program::Resource;
use crate::program::{Availability, Figure, Function, VariableKind};
use crate::report::Kernel;
use crate::report::hops::HopChain;
use crate::report::why::{Listed, Reason};
use crate::solve::{CHAINED, Peak};

/// How many of the largest LDS variables are shown with a call chain. The rest show only a function that uses them.
const CHAINED_VARIABLES: usize = 256;

pub(super) fn reasons(subject: &Subject, described: &Kernel) -> Vec<Reason> {
    let (required, allocated) = (described.required, described.allocated);
    let (usage, need) = (subject.usage(), &subject.plan.need);

    let mut vgprs = registers(
        subject,
        Resource::Vgprs,
        usage.vgprs,
        required.vgprs,
        allocated.vgprs,
    );
    if let Some(function) = need.indexed_vgprs {
        vgprs.notes.push(format!(
            "{} indexes a vector of registers, which may reach {}",
            subject.name(function),
            need.vgprs
        ));
    } else if need.vgprs > usage.vgprs.value {
        vgprs.notes.push(format!(
            "the hardware fills {} with work-item ids",
            need.vgprs
        ));
    }
    let agprs = registers(
        subject,
        Resource::Agprs,
        usage.agprs,
        required.agprs,
        allocated.agprs,
    );
    let mut sgprs = registers(
        subject,
        Resource::Sgprs,
        usage.sgprs,
        required.sgprs,
        allocated.sgprs,
    );
    let extra = subject.extra_sgprs();
    if need.sgprs_are_preloaded {
        sgprs
            .notes
            .push(format!("the hardware fills {} at launch", need.sgprs));
    } else if extra > 0 {
        sgprs
            .notes
            .push(format!("VCC and the like take {extra} more"));
    }
    let lds = Reason {
        resource: Resource::Lds,
        required: required.lds,
        allocated: allocated.lds,
        // Link-time variables are placed only when machine code is read. For assembly that may have some, the LDS size
        // leaves them out and is a lower bound.
        exact: subject.program[subject.kernel.function].address.is_some()
            || !subject.has_object_linking,
        chain: chain(subject, Resource::Lds, false),
        notes: variables(subject),
    };
    let agprs = (subject.program.target.has_agprs() || need.agprs > 0).then_some(agprs);
    let scratch = stack(subject, allocated.scratch);
    [vgprs]
        .into_iter()
        .chain(agprs)
        .chain([sgprs, scratch, lds])
        .collect()
}

pub(super) fn own(function: &Function, resource: Resource) -> Figure {
    match resource {
        Resource::Vgprs => function.vgprs,
        Resource::Agprs => function.agprs,
        Resource::Sgprs => function.sgprs,
        Resource::Scratch => function.frame,
        _ => Figure::default(),
    }
}

fn registers(
    subject: &Subject,
    resource: Resource,
    peak: Peak,
    required: u32,
    allocated: u32,
) -> Reason {
    Reason {
        resource,
        required: required.into(),
        allocated: allocated.into(),
        exact: peak.exact,
        chain: chain(subject, resource, peak.set_by.is_some()),
        notes: Vec::from_iter(lower_bounds(subject, resource)),
    }
}

fn chain(subject: &Subject, resource: Resource, is_used: bool) -> HopChain {
    let figure = CHAINED.iter().position(|&chained| chained == resource);
    let kernel = subject.nodes.index(subject.kernel.function);
    HopChain {
        stops: subject.stops.clone(),
        start: figure.filter(|_| is_used).map(|figure| (figure, kernel)),
    }
}

fn lower_bounds(subject: &Subject, resource: Resource) -> Option<String> {
    let open = Vec::from_iter(subject.functions().filter(|&id| {
        let function = &subject.program[id];
        function.availability != Availability::Absent && !own(function, resource).exact
    }));
    let (what, help) = match resource {
        Resource::Scratch => (
            "frame",
            "compile with -fstack-size-section, or give it in a manifest",
        ),
        _ => ("count", "a manifest can give it"),
    };
    (!open.is_empty()).then(|| {
        format!(
            "only a lower bound is known for the {what} of {}; {help}",
            subject.names(&open)
        )
    })
}

fn stack(subject: &Subject, allocated: u64) -> Reason {
    let (usage, need) = (subject.usage(), &subject.plan.need);
    let chain = chain(subject, Resource::Scratch, usage.stack.bytes > 0);
    let on_chain = chain.first().map_or(0, |hop| hop.sum);
    let in_cycles = usage.stack.bytes.saturating_sub(on_chain);
    let unbounded = |reason: String| format!("the stack has no known bound: {reason}");
    let notes = [
        (in_cycles > 0).then(|| match usage.cycle {
            Some(_) => format!("the other frames of recursion add {in_cycles}"),
            None => format!("the arguments of a call through a pointer add {in_cycles}"),
        }),
        usage
            .recursion
            .map(|id| unbounded(format!("{} is recursive", subject.name(id)))),
        usage
            .dynamic_alloca
            .map(|id| unbounded(format!("{} has a dynamic alloca", subject.name(id)))),
        lower_bounds(subject, Resource::Scratch),
        (need.open_ended && !need.dynamic_stack).then(|| {
            format!("code object v4 has no dynamic-stack flag, so {ASSUMED_STACK} are added")
        }),
        need.capped
            .then(|| "the sum is capped at the GPU's limit".to_owned()),
    ];
    Reason {
        resource: Resource::Scratch,
        required: need.scratch,
        allocated,
        exact: usage.stack.exact,
        chain,
        notes: notes.into_iter().flatten().collect(),
    }
}

/// Describes the kernel's LDS variables, largest first.
fn variables(subject: &Subject) -> Vec<String> {
    let program = subject.program;
    let mut users = FxHashMap::default();
    for id in subject.functions() {
        for &variable in &program[id].variables {
            users.entry(variable).or_insert(id);
        }
    }
    let mut users = Vec::from_iter(users);
    users.retain(|(id, _)| program.variables[id.index()].kind != VariableKind::NamedBarrier);
    users.sort_by_key(|&(id, _)| (Reverse(program.variables[id.index()].size), id));
    let mut chains = 0..if subject.is_brief {
        0
    } else {
        CHAINED_VARIABLES
    };
    let listed = Listed::of(users, subject.most(), |(id, user)| {
        let variable = &program.variables[id.index()];
        let size = match variable.kind {
            VariableKind::Dynamic => "sized at launch".to_owned(),
            _ => format!("{} bytes", variable.size),
        };
        let user = if chains.next().is_none() {
            subject.name(user)
        } else {
            subject.chain_text(user)
        };
        format!(
            "`{}`, {size} at {}: {user}",
            names::readable(&variable.name),
            subject.analysis.layout.addresses[id.index()]
        )
    });
    let placed = subject.plan.before.largest_lds();
    let placed = (placed > 0).then(|| format!("{placed} bytes are placed already"));
    let rest = listed.rest();
    let is_unsized = subject.kernel.expected.dynamic_lds.is_none() && subject.plan.need.dynamic_lds;
    let help = is_unsized.then(|| {
        "occupancy leaves out the part that is sized at launch; give it with --dynamic-lds"
            .to_owned()
    });
    placed
        .into_iter()
        .chain(listed.items)
        .chain(rest)
        .chain(help)
        .collect()
}
