//! One function's instructions and control-flow graph, for analyses such as liveness.
//!
//! Long branches, jump tables and calls to subroutines within the function are ordinary edges
//! here. A call to another function does not end a block.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::frame::reach;
use super::trace::Jump;
use super::trace::TracedBody;
use super::walk::WalkStep;
use crate::isa::{Flow, Instruction};
use crate::target::Wave;

pub(crate) struct ControlFlow {
    /// The wave size at which the instructions were decoded.
    pub wave: Wave,
    /// Every instruction that control flow can reach from the function's entry, sorted by address.
    pub instructions: Vec<FlowInstruction>,
    /// The basic blocks, by address. If there are unresolved jumps, an extra empty block comes last. Every unresolved
    /// jump has an edge to that block, which has an edge to every possible target of those jumps.
    pub blocks: Vec<Block>,
    /// The blocks at which execution starts: one, or two in a kernel with preloaded arguments.
    pub entries: Vec<usize>,
    /// The lowest reachable address whose instruction could not be decoded. The graph has no edge onward from there.
    pub unknown_encoding: Option<u64>,
    /// For each stack access at a constant offset, by its address: where in the frame its last byte ends.
    pub stack_ends: FxHashMap<u64, u32>,
    /// Whether this is a non-kernel function that uses a stack address other than in an access at a constant offset.
    pub stack_escapes: bool,
    pub realigns_stack: bool,
}

pub(crate) struct FlowInstruction {
    pub address: u64,
    pub instruction: Instruction,
    pub role: CallRole,
    /// The functions that a `Call` or `TailCall` is known to go to.
    pub callees: Vec<u64>,
}

/// How an instruction hands control to another function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallRole {
    /// Control stays in the function. That includes a long branch, and a call to or return from a local subroutine.
    Within,
    Call,
    TailCall,
    Return,
}

pub(crate) struct Block {
    /// Indices into [`ControlFlow::instructions`].
    pub instructions: Range<usize>,
    /// Indices into [`ControlFlow::blocks`], in order and without repeats.
    pub successors: Vec<usize>,
}

impl ControlFlow {
    /// Builds the graph. `pointers` are the SGPRs that hold a function pointer at entry, not a return address.
    pub(super) fn new(
        TracedBody { walk, trace, .. }: &TracedBody,
        wave: Wave,
        pointers: &[u16],
    ) -> Self {
        let mut instructions = Vec::with_capacity(walk.steps.len());
        // Each block's first instruction, its successors' addresses, and whether it ends in an unresolved jump.
        let mut outlines: Vec<(usize, Vec<u64>, bool)> = Vec::new();
        let mut ended = true;
        // The walk gave every instruction a step of its own, so `notable` yields them all.
        for step in walk.notable() {
            let jump = trace.jumps.get(&step.address);
            let (role, callees) = match (step.instruction.flow(), jump) {
                (Flow::Branch(by) | Flow::BranchIf(by), _)
                    if walk.index(step.relative(by)).is_none()
                        && walk.is_tail_branch(step.relative(by)) =>
                {
                    (CallRole::TailCall, vec![step.relative(by)])
                }
                (flow, Some(jump)) => (
                    role(flow, jump, pointers),
                    jump.callees.iter().copied().collect(),
                ),
                _ => (CallRole::Within, Vec::new()),
            };
            if ended || step.is_target {
                outlines.push((instructions.len(), Vec::new(), false));
            }
            if let Some((_, next, open)) = outlines.last_mut() {
                next.clear();
                next.extend(successors(step, jump, role));
                *open = jump.is_some_and(|jump| jump.open);
                ended = *open || *next != [step.end()];
            }
            instructions.push(FlowInstruction {
                address: step.address,
                instruction: step.instruction,
                role,
                callees,
            });
        }

        let blocks_at = |addresses: &mut dyn Iterator<Item = u64>| {
            let block = |at| outlines.binary_search_by_key(&at, |o| instructions[o.0].address);
            let mut blocks: Vec<_> = addresses.filter_map(|at| block(at).ok()).collect();
            blocks.sort_unstable();
            blocks.dedup();
            blocks
        };
        let ends = outlines
            .iter()
            .skip(1)
            .map(|outline| outline.0)
            .chain([instructions.len()]);
        let mut blocks: Vec<_> = outlines
            .iter()
            .zip(ends)
            .map(|((start, next, open), end)| {
                let mut successors = blocks_at(&mut next.iter().copied());
                successors.extend(open.then_some(outlines.len()));
                Block {
                    instructions: *start..end,
                    successors,
                }
            })
            .collect();
        if outlines.iter().any(|outline| outline.2) {
            blocks.push(Block {
                instructions: instructions.len()..instructions.len(),
                successors: blocks_at(&mut trace.continuations.iter().copied()),
            });
        }
        Self {
            wave,
            entries: blocks_at(&mut walk.extent.entries()),
            instructions,
            blocks,
            unknown_encoding: walk.unknown,
            stack_ends: (trace.stack.iter())
                .map(|&(address, event)| (address, reach(event, wave)))
                .collect(),
            realigns_stack: trace.seen.realigns_stack,
            stack_escapes: trace.seen.stack_escapes && walk.extent.kernel.is_none(),
        }
    }
}

fn role(flow: Flow, jump: &Jump, pointers: &[u16]) -> CallRole {
    let through_pointer = jump.through_entry.is_some_and(|at| pointers.contains(&at));
    let calls = jump.indirect || through_pointer || !jump.callees.is_empty();
    if calls && flow == Flow::SetPc {
        CallRole::TailCall
    } else if calls {
        CallRole::Call
    } else if jump.returns || jump.through_entry.is_some() {
        CallRole::Return
    } else {
        CallRole::Within
    }
}

fn successors(step: &WalkStep, jump: Option<&Jump>, role: CallRole) -> impl Iterator<Item = u64> {
    let flow = step.instruction.flow();
    let branch = match flow {
        Flow::Branch(by) | Flow::BranchIf(by) => Some(step.relative(by)),
        _ => None,
    };
    // A call to a local subroutine does not fall through: the subroutine's return has the edge back.
    let falls_through = flow.falls_through() && (jump.is_none() || role == CallRole::Call);
    branch
        .into_iter()
        .chain(jump.into_iter().flat_map(|jump| &jump.targets).copied())
        .chain(falls_through.then_some(step.end()))
}
