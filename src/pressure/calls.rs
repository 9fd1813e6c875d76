//! The registers that calls and returns use without naming them.
//!
//! Machine code has no signatures. If a callee's code is available, it shows what the callee reads and writes.
//! Otherwise a register is assumed to carry an argument or result if the calling convention allows it and the
//! function's own code uses it, as with `v0` written before a call. A wrong guess affects only the pressure estimate.

use super::code::Code;
use super::dataflow::{Direction, Transfer, solve};
use super::lanes::Lanes;
use super::liveness;
use super::set::{AGPRS, Index, SGPRS, Set, VGPRS};
use crate::code::CallRole;
use crate::isa::Access;
use crate::target::Target;

const V0: Index = VGPRS.start;
const S0: Index = SGPRS.start;
const STACK_POINTER: Index = S0 + 32;

/// LLVM's default calling convention, from `AMDGPUCallingConv.td`.
pub(super) struct Convention {
    arguments: Set,
    results: Set,
    /// The callee-saved registers, assumed to include all SGPRs from s30 up. Newer compilers save only some ranges of
    /// those, but they never read the others after a call, so the assumption is safe.
    saved: Set,
    clobbered: Set,
}

#[derive(Clone, Copy)]
pub(super) struct CallEffect {
    reads: Set,
    /// The registers that the callee overwrites on every path.
    replaces: Set,
    /// The registers that the callee writes on at least one path.
    writes: Set,
}

impl CallEffect {
    /// The effect of a call that may go to either of two callees, whose effects are `self` and `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            reads: self.reads | other.reads,
            replaces: self.replaces & other.replaces,
            writes: self.writes | other.writes,
        }
    }
}

/// The effects of a function's calls whose callees are known, by step.
pub(super) type Callees = rustc_hash::FxHashMap<usize, CallEffect>;

impl Convention {
    pub fn of(target: Target) -> Self {
        let mut saved: Set = (40..256).filter(|vgpr| vgpr % 16 >= 8).collect();
        saved.extend(S0 + 30..SGPRS.end);
        if target.unified_register_file() {
            saved.extend(AGPRS.start + 32..AGPRS.end);
        }
        let vgprs = VGPRS.take(target.addressable_vgprs(target.default_wave()) as usize);
        let agprs = AGPRS.take(target.addressable_agprs() as usize);
        let all: Set = vgprs.chain(agprs).chain(SGPRS).collect();
        let scratch_descriptor = (S0..S0 + 4).collect();
        Self {
            arguments: (V0..V0 + 32).chain(S0..S0 + 30).collect(),
            results: (V0..V0 + 32).collect(),
            clobbered: all - saved - scratch_descriptor,
            saved,
        }
    }

    /// Adds the implied register uses to the calls and returns of `code`. Registers that the function never names only
    /// pass through it, and are left out.
    pub fn apply(&self, code: &mut Code, callees: &Callees, preloaded: Set) {
        let named = code.named;
        for (step, mut unread) in self.unread_at_exits(code) {
            // If v1 is a result, v0 is assumed to be one too, even if it was read after its last
            // write: the low half of a 64-bit result is often read to make the high half.
            if unread.contains(V0 + 1) {
                unread.set(V0, true);
            }
            let mut needed = match code.at(step).role {
                CallRole::Return => unread & (self.results | self.saved),
                _ => unread & self.saved,
            };
            needed.set(STACK_POINTER, true);
            code.imply(step, needed & named, Access::Read);
        }
        self.apply_to_calls(code, callees, preloaded, named);
    }

    /// What a call to the function `code` does to its caller's registers.
    pub fn effect_of(&self, mut code: Code, callees: &Callees) -> CallEffect {
        self.apply_to_calls(&mut code, callees, self.arguments, Set::ALL);
        let lanes = Lanes::new(&code);
        let live_at_entry = |code: &Code| {
            let ends = liveness::ends(code, &lanes, Set::ALL);
            code.entries
                .iter()
                .fold(Set::EMPTY, |live, &entry| live | ends[entry].at_start)
        };
        let mut reads = live_at_entry(&code) - self.saved;
        reads.set(STACK_POINTER, true);
        let writes =
            Set::from_iter((0..code.len()).flat_map(|step| code.writes(step))) - self.saved;
        // To find the registers that every path overwrites, pretend that each exit reads all the
        // written ones. Any that is then live at the entry keeps its old value on some path.
        for step in 0..code.len() {
            if is_exit(code.at(step).role) {
                let replaced = Set::from_iter(code.writes(step));
                code.imply(step, writes - replaced, Access::Read);
            }
        }
        CallEffect {
            reads,
            replaces: writes - live_at_entry(&code),
            writes,
        }
    }

    fn apply_to_calls(&self, code: &mut Code, callees: &Callees, preloaded: Set, counted: Set) {
        let is_call = |role| matches!(role, CallRole::Call | CallRole::TailCall);
        // A register may be an argument if it was read or written since the last call that clobbered it.
        let touch = |step, held: &mut Transfer| {
            let touched = code.uses(step).iter().flat_map(|used| used.registers());
            touched.for_each(|index| held.then_add(index));
            if code.at(step).role == CallRole::Call {
                let lost = callees
                    .get(&step)
                    .map_or(self.clobbered, |callee| callee.replaces);
                held.adds = held.adds - lost;
                held.removes |= lost;
                held.then_add(V0);
            }
        };
        for (step, held) in sets_before(code, is_call, preloaded, touch) {
            let mut reads = held & self.arguments;
            reads.set(STACK_POINTER, true);
            let effect = callees.get(&step).copied().unwrap_or(CallEffect {
                reads,
                replaces: self.clobbered,
                writes: self.clobbered,
            });
            // Leave the return address out of the callee's reads. The call instruction itself writes those registers,
            // so they are not live before the call.
            let link = Set::from_iter(code.writes(step));
            code.imply(step, (effect.reads - link) & counted, Access::Read);
            code.imply(step, effect.replaces & counted, Access::Write);
            let sometimes = effect.writes - effect.replaces;
            code.imply(step, sometimes & counted, Access::PartialWrite);
        }
    }

    /// For each exit, the registers that were written and not read since. They are assumed to be
    /// meant for the caller, as the write would otherwise be useless.
    fn unread_at_exits(&self, code: &Code) -> Vec<(usize, Set)> {
        sets_before(code, is_exit, Set::EMPTY, |step, unread| {
            code.reads(step).for_each(|index| unread.then_remove(index));
            if code.at(step).role == CallRole::Call {
                unread.adds = unread.adds - self.clobbered;
                unread.removes |= self.clobbered;
            } else {
                code.writes(step).for_each(|index| unread.then_add(index));
            }
        })
    }
}

fn is_exit(role: CallRole) -> bool {
    matches!(role, CallRole::Return | CallRole::TailCall)
}

/// Solves a forward dataflow problem, and returns the set before each step that has a `wanted` role.
fn sets_before(
    code: &Code,
    wanted: impl Fn(CallRole) -> bool,
    at_entry: Set,
    advance: impl Fn(usize, &mut Transfer),
) -> Vec<(usize, Set)> {
    if !code.flow.instructions.iter().any(|at| wanted(at.role)) {
        return Vec::new();
    }
    let mut sites = Vec::new();
    let mut transfers = vec![Transfer::NOTHING; code.segments.len()];
    for (segment, transfer) in transfers.iter_mut().enumerate() {
        for step in code.segments[segment].clone() {
            if wanted(code.at(step).role) {
                sites.push((step, segment, *transfer));
            }
            advance(step, transfer);
        }
    }
    let seeds = code.entries.iter().map(|&entry| (entry, at_entry));
    let sets = solve(&code.successors, Direction::Down, seeds, |segment, set| {
        transfers[segment].apply(set)
    });
    sites
        .into_iter()
        .map(|(step, segment, so_far)| (step, so_far.apply(sets[segment])))
        .collect()
}
