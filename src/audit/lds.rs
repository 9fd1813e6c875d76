//! Finds kernels that reach a function whose LDS addresses the compiler fixed for other kernels.

use super::chain::Sought;
use super::fault::Problem;
use super::lds_origin::{LdsBelow, LdsOrigin, is_direct, is_seen_by};
use super::{Fault, KernelCase};
use crate::graph::{Node, Reach};
use crate::program::{Function, FunctionId, Resource};
use crate::target::CodeObjectVersion;

/// Reports a callee whose LDS the kernel's compiler did not allocate: a function of another object, or a function of
/// the kernel's object that is reached only through another object's code or pointers.
pub(super) fn foreign(case: KernelCase) -> Option<Fault> {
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
    // Once the search effort is spent, blame any LDS user from another object instead of finding the nearest.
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

fn unseen_user(case: KernelCase) -> Option<FunctionId> {
    let (program, graph, kernel) = (case.program, &case.solution.graph, case.kernel.function);
    let home = program[kernel].unit;
    let seen = reach(case, |callee, is_direct| {
        is_seen_by(home, callee, is_direct)
    });
    // In the kernel's own object, ignore a pointer target whose address is never taken: that edge is only a guess.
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

/// Whether a call is direct, or goes to a function whose address is taken.
fn is_likely(callee: &Function, is_direct: bool) -> bool {
    is_direct || callee.address_taken
}

/// What the kernel reaches by the calls that `follows` accepts, given the callee and whether the call is direct.
fn reach(case: KernelCase, follows: impl Fn(&Function, bool) -> bool) -> Reach<Node> {
    Reach::new([case.kernel.function.into()], |from| {
        callees(case, from, &follows)
    })
}

fn callees(
    case: KernelCase,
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

/// Guesses that the compiler overlooked LDS in the kernel's own module, as LLVM 19 does behind a virtual call or an
/// alias. The signs are a trap in place of an LDS access, or a callee that uses LDS under a kernel that has none. A
/// wrong guess changes no descriptor, and is reported as an unproven finding that `--allow` can waive.
pub(super) fn missed_by_compiler(case: KernelCase) -> Option<Fault> {
    if !case.usage().open.baked_lds || foreign(case).is_some() {
        return None;
    }
    let (program, before) = (case.program, &case.plan.before);
    // Never conclude that a v4 kernel has no LDS, since v4 does not record LDS that is sized at launch.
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

/// Guesses that a callee's LDS was laid out without this kernel, in a file that does not record what was compiled
/// together, such as one linked by plain lld. The signs are a kernel with no LDS, or with the dynamic-stack flag that a
/// call into another object sets (v4 has no flag, so it always counts). Neither is proof, so the finding is unproven.
pub(super) fn unknown_origin(case: KernelCase) -> Option<Fault> {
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

/// Reports a trap that may replace an LDS access, in a function that the kernel's compiler did not see.
pub(super) fn possible_trap(case: KernelCase) -> Option<Fault> {
    if !case.usage().unseen.baked_lds {
        return None;
    }
    let kernel = &case.program[case.kernel.function];
    let callee = case.nearest(Sought::UnseenTrap(kernel.compilation, kernel.unit))?;
    Some(case.accuse(callee, Problem::PossibleLdsTrap).doubted())
}

/// Reports a kernel whose dynamic LDS would overlap its callees' link-time variables. Without object linking, the
/// compiler fixes dynamic LDS at the end of the kernel's static LDS, which is where those variables would go.
pub(super) fn own_dynamic(case: KernelCase) -> Option<Fault> {
    let (before, kernel) = (&case.plan.before, case.kernel.function);
    if case.program.unit_of(kernel)?.object_linking || case.share.lds <= before.lds().into() {
        return None;
    }
    // Ignore OpenCL's `__local` arguments: they look like dynamic LDS in the note, but get their addresses at launch.
    let is_recorded = before
        .notes
        .iter()
        .any(|note| note.dynamic_lds && !note.has_lds_argument);
    // v4 and GlobalISel do not record dynamic LDS, so suspect it from an LDS access: on v4, or with no static LDS.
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
