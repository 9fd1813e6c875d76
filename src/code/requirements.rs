//! What a function asks of its kernel besides registers and stack, and how it calls through pointers.

use super::BarrierUse;
use super::stack_event::StackEvent;
use super::trace::TracedBody;
use super::walk::{CodeWalk, WalkStep};
use crate::effects::{FlowStep, Signals, StackUse, trap_for_variable};
use crate::isa::{Flow, Instruction, Op};
use crate::program::{HiddenReads, LdsTrap, Modes};

/// The most instructions searched on each side of a divergent indirect call for the loop around it.
const LONGEST_LANE_LOOP: usize = 512;

#[derive(Debug, Default)]
pub(crate) struct Requirements {
    /// The hardware modes that the function was compiled for, as far as its code shows them.
    pub assumes: Modes,
    /// The hardware modes that affect the function's code, whichever way they were set when it was compiled.
    pub depends_on: Modes,
    pub hidden_reads: HiddenReads,
    pub traps: bool,
    pub lds_trap: LdsTrap,
    /// Whether the function makes a call without raising the stack pointer, a sign that the compiler knew of no call.
    pub calls_without_frame: bool,
    pub indirect_sites: IndirectSites,
    pub barriers: BarrierUse,
}

/// How many of a function's instructions call through a pointer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct IndirectSites {
    /// The calls inside the loop over lanes (LLVM's waterfall loop) that a compiler puts around a divergent call.
    pub compiled: usize,
    /// The calls outside such a loop, which look the same whether a compiler or inline assembly made them.
    pub others: usize,
}

impl Requirements {
    /// Collects a function's requirements. `is_compiled_callee` says that it follows the calling convention.
    pub(super) fn of(body: &TracedBody, is_compiled_callee: bool) -> Self {
        let TracedBody { walk, trace, .. } = body;
        let mut requirements = Self {
            hidden_reads: trace.seen.hidden_reads,
            indirect_sites: indirect_sites(body),
            ..Self::default()
        };
        if walk.layout.image.has_link_time_variables {
            requirements.barriers = BarrierUse::of(walk);
        }
        if walk.extent.kernel.is_some() {
            // A kernel's argument pointer also reaches its explicit arguments, so its escape is not counted as a read.
            requirements.hidden_reads.may_read_any = false;
            if trace.jumps.is_empty() && requirements.hidden_reads.evident.is_empty() {
                return requirements;
            }
        }
        let signals = Signals::of(walk.notable().map(|step| step.instruction));
        (
            requirements.traps,
            requirements.hidden_reads.interrupts_host,
        ) = (signals.traps, signals.interrupts_host);
        if !is_compiled_callee {
            return requirements;
        }
        let has_event = |test: fn(StackEvent) -> bool| trace.stack_events().any(test);
        requirements.calls_without_frame = trace.calls_by_convention
            && !has_event(|it| matches!(it, StackEvent::Set(_) | StackEvent::Grown));
        if signals.traps {
            requirements.lds_trap = trap_for_variable(&flow_steps(walk));
        }
        let stack = StackUse {
            uses_stack: trace.seen.reads_stack_pointer,
            uses_scratch_buffer: trace.seen.uses_scratch_buffer,
            has_alloca: has_event(|it| matches!(it, StackEvent::Grown | StackEvent::Overwritten)),
        };
        let (target, uses) = (walk.layout.image.target, body.scan.uses);
        requirements.assumes = signals.assumes | stack.assumes(target, uses, walk.instructions());
        requirements.depends_on = Modes::bearing_on_code(uses) | stack.depends_on();
        requirements
    }
}

/// The reachable instructions, and the one after the last of them, since a trap may lie past the return.
fn flow_steps(walk: &CodeWalk) -> Vec<FlowStep<Instruction>> {
    let steps = Vec::from_iter(walk.by_address());
    let reached = steps.iter().map(|step| FlowStep {
        operation: step.instruction,
        is_target: step.is_target,
        target: match step.instruction.flow() {
            Flow::BranchIf(by) => {
                (steps.binary_search_by_key(&step.relative(by), |it| it.address)).ok()
            }
            _ => None,
        },
    });
    let rest = steps.last().zip(walk.extent.declared_end);
    let next =
        rest.and_then(|(last, end)| walk.decoder.decode(walk.layout.code(last.end()..end)).ok());
    let unreached = next.map(|operation| FlowStep {
        operation,
        is_target: false,
        target: None,
    });
    reached.chain(unreached).collect()
}

fn indirect_sites(TracedBody { walk, trace, .. }: &TracedBody) -> IndirectSites {
    let mut sites = IndirectSites::default();
    let open = trace
        .jumps
        .iter()
        .filter(|(_, jump)| jump.indirect || jump.through_entry.is_some());
    for index in open.filter_map(|(&address, _)| walk.index(address)) {
        if is_in_lane_loop(walk, index) {
            sites.compiled += 1;
        } else {
            sites.others += 1;
        }
    }
    sites
}

/// Whether step `call` is in the loop that a compiler puts around a divergent call. That loop takes one lane's pointer,
/// narrows EXEC to the lanes that have the same one, calls it, and branches back while lanes are left.
fn is_in_lane_loop(walk: &CodeWalk, call: usize) -> bool {
    let goes_on = |step: &WalkStep| step.instruction.flow() == Flow::Next;
    let before = walk
        .backwards_from(walk.steps[call].address)
        .skip(1)
        .take(LONGEST_LANE_LOOP)
        .take_while(goes_on);
    let narrows = |step: &WalkStep| {
        step.instruction.op() == Op::SaveExec || step.instruction.mnemonic().starts_with("v_cmpx")
    };
    let after = walk.steps[call + 1..]
        .iter()
        .flat_map(|step| walk.unfold(step));
    let mut after = after.take(LONGEST_LANE_LOOP);
    let takes_a_lane = before
        .skip_while(|step| !narrows(step))
        .any(|step| step.instruction.op() == Op::ReadFirstLane);
    takes_a_lane
        && after.find(|step| !goes_on(step)).is_some_and(|step| {
            step.instruction.mnemonic() == "s_cbranch_execnz"
                && matches!(step.instruction.flow(), Flow::BranchIf(..0))
        })
}
