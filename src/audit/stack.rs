//! Stacks that have no exact size.

use super::fault::{Blame, Counting, Members, Problem, RuntimeStack};
use super::{Fault, KernelCase};
use crate::graph::ComponentId;
use crate::plan::{Allocation, CLAMPED_STACK};
use crate::program::{Excess, Resource};
use crate::solve::Growth;

const LISTED_MEMBERS: usize = 12;

pub(super) fn recursion(case: KernelCase) -> Option<Fault> {
    let member = case.usage().recursion.or(case.usage().cycle)?;
    Some(case.accuse(case.culprit(member), |_| Problem::Recursion {
        cycle: members(case, case.solution.components.of(member.into())),
        is_bounded: case.usage().recursion.is_none(),
        stack: case.solution.usage(member).stack.bytes,
    }))
}

fn members(case: KernelCase, cycle: ComponentId) -> Members {
    let mut functions = case.solution.functions(cycle);
    let listed = functions.by_ref().take(LISTED_MEMBERS).collect();
    Members {
        listed,
        has_more: functions.next().is_some(),
    }
}

/// A fault for each way in which a stack with the dynamic-stack flag overflows. HIP gives such a kernel the larger of
/// its fixed size and the runtime's stack limit; some HIP versions give at most [`CLAMPED_STACK`].
pub(super) fn overflows(
    possible: KernelCase,
    evident: KernelCase,
    judged: &Allocation,
) -> Vec<Fault> {
    if !judged.dynamic_stack() {
        return Vec::new();
    }
    // Take the deeper path of the two graphs: paths in cycles are approximate, so the one without guesses may win.
    let path_of = |case: KernelCase| case.solution.real_path(case.kernel.function);
    let deepest = if path_of(possible) > path_of(evident) {
        possible
    } else {
        evident
    };
    let (fixed, limit) = (judged.scratch(), possible.program.runtime_stack);
    let limits = [
        (
            RuntimeStack::LargerOf { fixed, limit },
            fixed.max(limit).into(),
        ),
        (RuntimeStack::Clamped, CLAMPED_STACK.max(limit.into())),
    ];
    let exceeded = limits
        .into_iter()
        .filter(|&(_, bytes)| path_of(deepest) > bytes);
    let paths = exceeded.map(|(given, bytes)| {
        let excess = Excess::new(Resource::Scratch, path_of(deepest), bytes);
        possible
            .fault(Problem::StackLimit(given))
            .measured([excess])
            .blaming([deepest.blame_real_path()])
    });
    // Guessed pointer targets can create a false cycle but not a false `alloca`, so follow them only for `alloca`.
    let growths = [
        no_room_to_grow(evident, Growth::Recursion, judged),
        no_room_to_grow(evident, Growth::Alloca, judged)
            .or_else(|| no_room_to_grow(possible, Growth::Alloca, judged)),
    ];
    paths.chain(growths.into_iter().flatten()).collect()
}

/// Reports a stack that has no room for recursion or `alloca` after the frames on the path to it.
fn no_room_to_grow(case: KernelCase, growth: Growth, judged: &Allocation) -> Option<Fault> {
    let (program, kernel) = (case.program, case.kernel.function);
    let path = case.solution.growing_path(kernel, growth)?;
    let given = judged.scratch().max(program.runtime_stack);
    // Even if `path` fits, a callee with an inexact frame may fill the allocation and leave no room to grow.
    let usage = case.usage();
    let (may_be_full, open_frame) = match growth {
        Growth::Alloca => (
            judged.scratch() == given,
            case.solution.usage(path.function).open.frame,
        ),
        // Check for room for one more trip round the cycle, unless `link` wrote the file and so has added that room.
        Growth::Recursion => {
            let allocated = if program.units.is_empty() {
                judged
            } else {
                &case.plan.before
            };
            let with_trip = usage
                .trip_above_open_frame
                .saturating_add(allocated.scratch().into());
            (
                usage.trip_above_open_frame > 0
                    && !program.has_kept_facts
                    && with_trip > given.into(),
                usage.open.frame,
            )
        }
    };
    let covered = match open_frame {
        _ if path.bytes > given.into() => None,
        covered => {
            Some(covered.filter(|_| may_be_full && case.plan.need.uncovered_frame.is_none())?)
        }
    };
    let bytes = path.bytes - u64::from(growth == Growth::Alloca);
    let chain = case.chain_along(Some(path.function), || {
        case.solution.growing_chain(program, kernel, path)
    });
    let fault = case.fault(Problem::NoRoomToGrow {
        growth,
        function: path.function,
        covered,
    });
    let fault = fault.measured([Excess::new(Resource::Scratch, bytes, given)]);
    Some(fault.blaming([Blame::amount(
        Resource::Scratch,
        bytes,
        Counting::Plain,
        chain,
    )]))
}

pub(super) fn doubts(case: KernelCase) -> impl Iterator<Item = Fault> {
    let need = &case.plan.need;
    let faults = [
        need.uncovered_frame
            .map(|id| case.accuse(case.culprit(id), Problem::UnknownFrame)),
        need.capped.then(|| {
            let excess = Excess::new(Resource::Scratch, case.usage().stack.bytes, need.scratch);
            case.fault(Problem::StackCapped)
                .measured([excess])
                .blaming(case.blame(Resource::Scratch))
        }),
        (need.open_ended && !need.dynamic_stack).then(|| case.fault(Problem::AssumedStack)),
        partial_depth(case).map(|problem| case.fault(problem)),
    ];
    faults.into_iter().flatten()
}

/// Reports a declared depth that bounds only some of a component's cycles, which its author cannot have intended.
fn partial_depth(case: KernelCase) -> Option<Problem> {
    let member = case
        .usage()
        .recursion
        .filter(|_| case.searches.has_declared_depths)?;
    let cycle = case.solution.components.of(member.into());
    let declared = case
        .solution
        .functions(cycle)
        .find(|&id| case.program[id].recursion_depth.is_some())?;
    Some(Problem::PartialDepth {
        cycle: members(case, cycle),
        declared,
    })
}
