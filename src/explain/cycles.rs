//! What each call cycle costs a kernel: its registers and stack, less what it would need without calling that cycle.

use rustc_hash::FxHashSet;

use super::{Depth, Subject};
use crate::graph::Node;
use crate::report::PerFigure;
use crate::report::why::{Cycle, Listed};
use crate::solve::Usage;

/// Limits the cycles described, since each takes a pass over everything that the kernel reaches.
const MOST_CYCLES: usize = 256;

pub(super) fn reached(subject: &Subject) -> Listed<Cycle> {
    let components = &subject.solution.components;
    let mut seen = FxHashSet::default();
    let entries = subject.functions().filter(|&id| {
        let component = components.of(id.into());
        subject.solution.is_cycle(component) && seen.insert(component)
    });
    let most = match subject.depth {
        Depth::Full => MOST_CYCLES,
        Depth::Overview => Subject::FEW,
    };
    Listed::of(entries.collect(), most, |entry| describe(subject, entry))
}

fn describe(subject: &Subject, entry: crate::program::FunctionId) -> Cycle {
    let (program, solution) = (subject.program, subject.solution);
    let cycle = solution.components.of(entry.into());
    let mut members = Vec::from_iter(solution.functions(cycle));
    members.sort_by_key(|&id| &program[id].name);
    let declared_depth = solution.declared_depth(program, cycle);
    let without = solution.usage_without(program, &subject.reach.nodes, cycle);
    let (with, without) = (
        figures(subject.usage()),
        without.as_ref().map(figures).unwrap_or_default(),
    );
    let adds = with
        .zip(without)
        .map(|(with, without)| with.saturating_sub(without));
    let stack = own_stack(subject, entry.into());

    let agprs = match adds.agprs {
        0 => String::new(),
        agprs => format!("{agprs} AGPRs, "),
    };
    let mut notes = vec![
        format!("entered by {}", subject.chain_text(entry)),
        format!(
            "with what it calls, it adds {} VGPRs, {agprs}{} SGPRs and {} bytes of stack \
             over the kernel without it",
            adds.vgprs, adds.sgprs, adds.scratch
        ),
    ];
    if members.len() < solution.components.members(cycle).len() {
        notes.push("it passes through a pointer, so it may never be taken".to_owned());
    }
    match declared_depth {
        Some(depth) => notes.push(format!("its declared depth of {depth} takes {stack} bytes")),
        None => notes.extend([
            format!("one trip takes {stack} bytes, and any more come out of the dynamic stack"),
            "help: bound it in a manifest, with `recursion: [{ through: NAME, depth: N }]`"
                .to_owned(),
        ]),
    }
    Cycle {
        message: format!("cycle of {}", subject.names(&members)),
        members: subject.symbols(members),
        declared_depth,
        stack,
        adds,
        notes,
    }
}

/// The stack that a function or its cycle takes, without its callees'.
fn own_stack(subject: &Subject, node: Node) -> u64 {
    let stack = subject.solution.usage(node).stack;
    let below = stack
        .way_out
        .map(|(_, callee)| subject.solution.usage(callee).stack.bytes);
    stack.bytes.saturating_sub(below.unwrap_or(0))
}

fn figures(usage: &Usage) -> PerFigure<u64> {
    PerFigure {
        vgprs: usage.vgprs.value.into(),
        agprs: usage.agprs.value.into(),
        sgprs: usage.sgprs.value.into(),
        scratch: usage.stack.bytes,
    }
}
