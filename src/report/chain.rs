//! Call chains as text: `wide -> many_vgprs  (callees.o)`.

use crate::audit::fault::CallChain;
use crate::graph::{CallGraph, Callee, Node, TargetSet};
use crate::names::{printable, readable};
use crate::program::{FunctionId, Program};

/// A longer chain shows this many links at each end.
const SHOWN_LINKS: usize = 8;

pub(crate) fn describe_chain(program: &Program, graph: &CallGraph, chain: &[Node]) -> String {
    in_words(program, &CallChain::along(graph, chain))
}

pub(super) fn in_words(program: &Program, chain: &CallChain) -> String {
    let name = |id: FunctionId| readable(&program[id].name);
    let chain = match *chain {
        CallChain::Ends { kernel, last: None } => return name(kernel),
        CallChain::Ends {
            kernel,
            last: Some(last),
        } => return format!("{} -> ... -> {}", name(kernel), name(last)),
        CallChain::Whole(ref links) => links,
    };
    let link = |&callee: &Callee| match callee {
        Callee::Function(id) => name(id),
        Callee::Set(set) => format!("[{}]", describe_set(program, set)),
    };
    let links: Vec<_> = match chain.len().saturating_sub(2 * SHOWN_LINKS) {
        0 | 1 => chain.iter().map(link).collect(),
        hidden => {
            let (first, last) = (&chain[..SHOWN_LINKS], &chain[SHOWN_LINKS + hidden..]);
            first
                .iter()
                .map(link)
                .chain([format!("({hidden} more)")])
                .chain(last.iter().map(link))
                .collect()
        }
    };
    let unit = match chain.last() {
        Some(&Callee::Function(id)) => program.unit_of(id),
        _ => None,
    };
    let place = unit.map(|unit| format!("  ({})", printable(&unit.name)));
    links.join(" -> ") + &place.unwrap_or_default()
}

pub(crate) fn describe_set(program: &Program, set: TargetSet) -> String {
    match set {
        TargetSet::Declared(_) => "pointer: the manifest's list".to_owned(),
        TargetSet::Table(_) => "pointer: a table that it refers to".to_owned(),
        TargetSet::Typed(id) => {
            format!("pointer of type {}", printable(&program.types[id.index()]))
        }
        TargetSet::Untyped => "address taken, no type on record".to_owned(),
        TargetSet::AddressTakenOrExported => {
            "pointer: any address-taken or exported function".to_owned()
        }
        TargetSet::ModuleMaximum => "pointer: module maximum".to_owned(),
    }
}
