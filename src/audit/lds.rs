//! LDS addresses that a compiler chose for its own kernels, and that other kernels meet.

use super::chain::Sought;
use super::fault::Problem;
use super::lds_origin::{LdsBelow, LdsOrigin, is_direct, is_seen_by};
use super::{Case, Fault};
use crate::graph::{Node, Reach};
use crate::program::{Function, FunctionId, Resource};
use crate::target::CodeObjectVersion;

/// The kernel's compiler made room for what it saw the kernel reach: not for another object's
/// functions, nor for its own that are reached only by way of another object, or of a pointer that
/// only another object has.
pub(super) fn foreign(case: Case) -> Option<Fault> {
    if !case.usage().open.baked_lds || case.program.units.is_empty() {
        return None;
    }
    let (program, graph, kernel) = (case.program, &case.solution.graph, case.kernel.function);
    let Function { unit, calls, .. } = &program[kernel];
    let origins = case
        .searches
        .lds_origins
        .get_or_init(|| LdsBelow::each_component(case));
    let LdsBelow { origin, users } = origins[case.solution.components.of(kernel.into()).index()];
    let own = LdsOrigin::One(*unit);
    if origin.join(own) == own {
        return None;
    }
    // The search finds the nearest user, but any of another object is cause enough.
    if case.searches.is_spent()
        && let Some(user) = users
            .into_iter()
            .flatten()
            .find(|&user| program[user].unit != *unit)
    {
        return Some(case.accuse(case.culprit(user), Problem::ForeignLds));
    }
    let edges = graph.edges.neighbors(kernel.into()).collect();
    let mut known = case.searches.foreign_lds.borrow_mut();
    let found = known
        .entry((*unit, edges, calls.clone()))
        .or_insert_with(|| unseen_user(case));
    Some(case.accuse(case.culprit((*found)?), Problem::ForeignLds))
}

fn unseen_user(case: Case) -> Option<FunctionId> {
    let (program, graph, kernel) = (case.program, &case.solution.graph, case.kernel.function);
    let home = program[kernel].unit;
    let seen = reach(case, |callee, is_direct| {
        is_seen_by(home, callee, is_direct)
    });
    // That a pointer leads to a function of its own object whose address nothing takes is only a guess.
    let likely = reach(case, is_likely);
    case.spend(seen.nodes.len() + likely.nodes.len());
    let chain = graph.chain_until(kernel.into(), |node| {
        let function = graph.function(node).map(|id| &program[id]);
        !seen.contains(node)
            && function.is_some_and(|function| {
                function.has_baked_lds && (function.unit != home || likely.contains(node))
            })
    });
    graph.function(*chain.last()?)
}

/// Whether a call is direct, or through a pointer that the program has.
fn is_likely(callee: &Function, is_direct: bool) -> bool {
    is_direct || callee.address_taken
}

/// What the kernel reaches by the calls that `follows` accepts, given the callee and whether the call is direct.
fn reach(case: Case, follows: impl Fn(&Function, bool) -> bool) -> Reach<Node> {
    Reach::new([case.kernel.function.into()], |from| {
        callees(case, from, &follows)
    })
}

fn callees(
    case: Case,
    from: Node,
    follows: &impl Fn(&Function, bool) -> bool,
) -> impl Iterator<Item = Node> {
    let graph = &case.solution.graph;
    graph.edges.neighbors(from).filter(move |&to| {
        graph
            .function(to)
            .is_none_or(|id| follows(&case.program[id], is_direct(case, from, id)))
    })
}

/// A compiler may miss LDS in code that it has seen: LLVM 19 does below a virtual call or an alias. That
/// shows where it has left a trap, or has given the kernel no LDS at all.
pub(super) fn missed_by_compiler(case: Case) -> Option<Fault> {
    if !case.usage().open.baked_lds || foreign(case).is_some() {
        return None;
    }
    let (program, before) = (case.program, &case.plan.before);
    // Code object v4 does not record LDS that is sized at launch.
    let has_none = case.plan.after.lds() == 0
        && !before.notes.is_empty()
        && !case.plan.need.dynamic_lds
        && program.target.version != CodeObjectVersion::V4;
    let sought = Sought::MissedLds {
        kernel_has_none: has_none,
    };
    case.nearest(sought)?;
    let (graph, kernel) = (&case.solution.graph, case.kernel.function);
    let is_sought = |node| {
        graph
            .function(node)
            .is_some_and(|id| id != kernel && sought.is(&program[id]))
    };
    let chain = Reach::chain_until(
        kernel.into(),
        |from| callees(case, from, &is_likely),
        is_sought,
    );
    let callee = graph.function(*chain.last()?)?;
    Some(
        case.accuse(case.culprit(callee), Problem::LdsMissed)
            .doubted(),
    )
}

/// Where nothing says what was compiled together, as in a file that someone else linked, a kernel
/// shows in two ways that its compiler missed a callee's LDS: it has none, or it has the
/// dynamic-stack flag that a call into another object brings.
pub(super) fn unknown_origin(case: Case) -> Option<Fault> {
    let (before, kernel) = (&case.plan.before, &case.program[case.kernel.function]);
    let has_none = before.lds() == 0 && !before.notes.iter().any(|note| note.dynamic_lds);
    let may_have_missed_a_call =
        before.dynamic_stack() || !case.program.target.version.has_dynamic_stack_flag();
    if !case.usage().unseen.baked_lds
        || kernel.compilation.is_some()
        || !(has_none || may_have_missed_a_call)
    {
        return None;
    }
    let callee = case.nearest(Sought::BakedLdsOf(kernel.unit))?;
    Some(case.accuse(callee, Problem::LdsOfUnknownOrigin).doubted())
}

/// A trap that may stand for an LDS variable, in a function that the kernel's compiler did not see.
pub(super) fn possible_trap(case: Case) -> Option<Fault> {
    if !case.usage().unseen.baked_lds {
        return None;
    }
    let kernel = &case.program[case.kernel.function];
    let callee = case.nearest(Sought::UnseenTrap(kernel.compilation, kernel.unit))?;
    Some(case.accuse(callee, Problem::PossibleLdsTrap).doubted())
}

/// A plain kernel's dynamic LDS starts at the size that its compiler gave it.
pub(super) fn own_dynamic(case: Case) -> Option<Fault> {
    let (before, kernel) = (&case.plan.before, case.kernel.function);
    if case.program.unit_of(kernel)?.object_linking || case.share.lds <= before.lds().into() {
        return None;
    }
    // OpenCL has no such LDS. Its `__local` arguments leave the same mark, but the launch places those.
    let is_recorded = before
        .notes
        .iter()
        .any(|note| note.dynamic_lds && !note.has_lds_argument);
    // Neither code object v4 nor GlobalISel records it, but LDS that has no fixed size can be nothing else.
    let has_argument = before.notes.iter().any(|note| note.has_lds_argument);
    let may_be_unrecorded = case.program[kernel].addresses_lds
        && (case.program.target.version == CodeObjectVersion::V4
            || before.lds() == 0 && !has_argument);
    if !is_recorded && !may_be_unrecorded {
        return None;
    }
    let (variables, unlisted_variables) = case.blame_variables(Resource::Lds);
    let fault = case
        .fault(Problem::DynamicLdsInTheWay { unlisted_variables })
        .blaming(variables);
    Some(if !is_recorded && before.lds() > 0 {
        fault.doubted()
    } else {
        fault
    })
}
