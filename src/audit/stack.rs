//! Stacks that have no exact size.

use super::fault::{Members, Problem, RuntimeStack};
use super::{Case, Fault};
use crate::graph::ComponentId;
use crate::plan::{Allocation, CLAMPED_STACK};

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

/// With the dynamic-stack flag, HIP gives the larger of the fixed size and its stack limit, and some
/// versions no more than [`CLAMPED_STACK`].
pub(super) fn beyond_runtime_limit(case: Case, judged: &Allocation, limit: u32) -> Option<Fault> {
    let (path, fixed) = (
        case.solution.real_path(case.kernel.function),
        judged.scratch(),
    );
    let given = if !judged.dynamic_stack() {
        return None;
    } else if path > fixed.max(limit).into() {
        RuntimeStack::LargerOf { fixed, limit }
    } else if path > CLAMPED_STACK.max(limit.into()) {
        RuntimeStack::Clamped
    } else {
        return None;
    };
    Some(case.fault(Problem::StackLimit {
        path,
        given,
        deepest: case.blame_stack(),
    }))
}

/// The fixed size leaves nothing over for recursion or `alloca`, so their room is what the runtime's
/// limit has beyond it. `case` has only the evident calls, since a guess about a pointer makes up cycles.
pub(super) fn no_room_to_grow(case: Case, judged: &Allocation, limit: u32) -> Option<Fault> {
    let path = case
        .solution
        .growing_path(case.kernel.function)
        .filter(|_| judged.dynamic_stack())?;
    let given = judged.scratch().max(limit);
    if path.bytes > given.into() {
        return Some(case.fault(Problem::NoRoomToGrow {
            path,
            given,
            culprit: case.culprit(path.function),
        }));
    }
    // The allocation covers a lower bound below an `alloca`, but that frame may be all of it.
    let covered = case.solution.usage(path.function).open.frame?;
    (judged.scratch() >= limit && case.plan.need.uncovered_frame.is_none())
        .then(|| case.fault(Problem::UnknownFrame(case.culprit(covered))))
}

/// The same behind a pointer, where a guess can make up a cycle but not an `alloca`.
pub(super) fn no_room_for_alloca(case: Case, judged: &Allocation, limit: u32) -> Option<Fault> {
    let path = case.solution.growing_path(case.kernel.function)?;
    no_room_to_grow(case, judged, limit).filter(|_| case.program[path.function].dynamic_alloca)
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
