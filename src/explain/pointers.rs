//! A kernel's indirect calls: where each is assumed to go, what that costs, and how to narrow it.

use std::collections::BTreeMap;

use super::Subject;
use crate::graph::{Callee, Node, TargetSet};
use crate::program::FunctionId;
use crate::report::why::{IndirectCall, Listed};

const LIST_THEM: &str = "list its targets in a manifest, as `CALLER: { indirect: [...] }`";

pub(super) fn reached(subject: &Subject) -> Listed<IndirectCall> {
    let graph = &subject.solution.graph;
    let mut sets = BTreeMap::<Node, (TargetSet, Vec<FunctionId>)>::new();
    for caller in subject.functions() {
        for node in graph.edges.neighbors(caller.into()) {
            if let Callee::Set(set) = graph.callee(node) {
                sets.entry(node).or_insert((set, Vec::new())).1.push(caller);
            }
        }
    }
    Listed::of(
        Vec::from_iter(sets),
        subject.most(),
        |(node, (set, mut callers))| {
            callers.dedup();
            describe(subject, node, set, callers)
        },
    )
}

fn describe(
    subject: &Subject,
    node: Node,
    set: TargetSet,
    callers: Vec<FunctionId>,
) -> IndirectCall {
    let graph = &subject.solution.graph;
    let mut targets = Vec::new();
    for member in graph.edges.neighbors(node) {
        match graph.function(member) {
            Some(id) => targets.push(id),
            // A typed set includes the untyped one.
            None => targets.extend(
                graph
                    .edges
                    .neighbors(member)
                    .filter_map(|n| graph.function(n)),
            ),
        }
    }
    targets.sort_by_key(|&id| (&subject.program[id].name, id));

    let (assumed, fallback, help) = match set {
        TargetSet::Declared(_) => ("the functions that the manifest lists", false, None),
        TargetSet::Table(_) => (
            "the functions that were cast to go into its table",
            false,
            None,
        ),
        TargetSet::Typed(_) | TargetSet::Untyped => (
            "the address-taken functions of its type, and those with no type on record",
            false,
            Some(format!("help: to narrow it, {LIST_THEM}")),
        ),
        TargetSet::AddressTakenOrExported => (
            "any address-taken or exported function, since no type tells them apart",
            true,
            Some(format!(
                "help: {LIST_THEM}, or record types with -mllvm -amdgpu-enable-object-linking"
            )),
        ),
        TargetSet::ModuleMaximum => (
            "any function at all (the module maximum), since no address is taken here",
            true,
            Some(format!("help: {LIST_THEM}")),
        ),
    };
    let usage = subject.solution.usage(node);
    let blame = |value: u64, what: &str, by: Option<FunctionId>| {
        by.map(|id| format!("{value} {what} in {}", subject.name(id)))
    };
    let costs = [
        blame(usage.vgprs.value.into(), "VGPRs", usage.vgprs.set_by),
        blame(usage.agprs.value.into(), "AGPRs", usage.agprs.set_by),
        blame(
            usage.stack.bytes,
            "bytes of stack, most",
            usage.stack.largest_frame.set_by,
        ),
    ];
    let costs = Vec::from_iter(costs.into_iter().flatten());
    let notes = [
        Some(format!(
            "{}it may reach {assumed}",
            if fallback { "fallback: " } else { "" }
        )),
        (!targets.is_empty()).then(|| format!("targets: {}", subject.names(&targets))),
        (!costs.is_empty()).then(|| format!("they need {}", costs.join("; "))),
        help,
    ];
    IndirectCall {
        node: subject.nodes.index(node),
        message: format!("indirect call in {}", subject.names(&callers)),
        callers: subject.symbols(callers),
        targets: subject.symbols(targets),
        fallback,
        notes: notes.into_iter().flatten().collect(),
    }
}
