//! Stacks that have no exact size.

use super::fault::{Blame, Counted, Members, Problem, RuntimeStack};
use super::{Case, Fault};
use crate::graph::ComponentId;
use crate::plan::{Allocation, CLAMPED_STACK};
use crate::solve::Growth;

/// How many functions of a cycle a message names.
const LISTED_MEMBERS: usize = 12;

pub(super) fn recursion(case: Case) -> Option<Fault> {
    let member = case.usage().recursion.or(case.usage().cycle)?;
    Some(case.fault(Problem::Recursion {
        member: case.culprit(member),
        cycle: members(case, case.solution.components.of(member.into())),
        is_bounded: case.usage().recursion.is_none(),
        stack: case.solution.usage(member).stack.bytes,
    }))
}

fn members(case: Case, cycle: ComponentId) -> Members {
    let mut functions = case.solution.functions(cycle);
    let listed = functions.by_ref().take(LISTED_MEMBERS).collect();
    Members {
        listed,
        has_more: functions.next().is_some(),
    }
}

/// Each way in which a stack with the dynamic-stack flag overflows. HIP gives such a kernel the larger of its fixed
/// size and the stack limit, and some versions no more than [`CLAMPED_STACK`].
pub(super) fn overflows(possible: Case, evident: Case, judged: &Allocation) -> Vec<Fault> {
    if !judged.dynamic_stack() {
        return Vec::new();
    }
    // Within a cycle the deepest path is only searched for, so a cycle that a guess closes may hide an evident one.
    let path_of = |case: Case| case.solution.real_path(case.kernel.function);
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
    let paths = exceeded.map(|(given, _)| Problem::StackLimit {
        given,
        path: deepest.blame_real_path(),
    });
    // A guess about a pointer can make up a cycle, but not an `alloca`.
    let growths = [
        no_room_to_grow(evident, Growth::Recursion, judged),
        no_room_to_grow(evident, Growth::Alloca, judged)
            .or_else(|| no_room_to_grow(possible, Growth::Alloca, judged)),
    ];
    let problems = paths.chain(growths.into_iter().flatten());
    problems.map(|problem| possible.fault(problem)).collect()
}

/// What a stack has for recursion or `alloca` is what the runtime gives beyond the frames on the way.
fn no_room_to_grow(case: Case, growth: Growth, judged: &Allocation) -> Option<Problem> {
    let (program, kernel) = (case.program, case.kernel.function);
    let path = case.solution.growing_path(kernel, growth)?;
    let given = judged.scratch().max(program.runtime_stack);
    // The compiler's allocation covers a lower bound below the growth, but that frame may be all of it.
    let may_be_full = judged.scratch() == given
        && case.plan.need.uncovered_frame.is_none()
        && (growth == Growth::Alloca
            || !program.has_kept_facts && given == case.plan.before.scratch());
    let covered = match case.solution.usage(path.function).open.frame {
        _ if path.bytes > given.into() => None,
        covered => Some(covered.filter(|_| may_be_full)?),
    };
    Some(Problem::NoRoomToGrow {
        growth,
        function: path.function,
        given,
        covered,
        path: Blame {
            amount: path.bytes - u64::from(growth == Growth::Alloca),
            of: Counted::StackBytes,
            chain: case.chain_along(Some(path.function), || {
                case.solution.growing_chain(program, kernel, path)
            }),
        },
    })
}

pub(super) fn doubts(case: Case) -> impl Iterator<Item = Fault> {
    let need = &case.plan.need;
    let problems = [
        need.uncovered_frame
            .map(|id| Problem::UnknownFrame(case.culprit(id))),
        need.capped.then(|| Problem::StackCapped {
            cap: need.scratch,
            deepest: case.blame_stack(),
        }),
        (need.open_ended && !need.dynamic_stack).then_some(Problem::AssumedStack),
        partial_depth(case),
    ];
    problems
        .into_iter()
        .flatten()
        .map(move |problem| case.fault(problem))
}

/// A depth that leaves the stack unbounded is not what its author meant.
fn partial_depth(case: Case) -> Option<Problem> {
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
