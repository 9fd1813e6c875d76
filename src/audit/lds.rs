//! LDS addresses that a compiler chose for its own kernels, and that other kernels meet.

use super::fault::Problem;
use super::limits::lds_variables;
use super::{Case, Fault};
use crate::graph::Reach;
use crate::program::LdsTrap;
use crate::target::CodeObjectVersion;

/// The kernel's compiler made room for what it saw the kernel reach: not for another object's
/// functions, nor for its own that are reached only by way of another object, or of a pointer that
/// only another object has.
pub(super) fn foreign(case: Case) -> Option<Fault> {
    if !case.usage().open.baked_lds {
        return None;
    }
    let (program, graph, kernel) = (case.program, &case.solution.graph, case.kernel.function);
    let is_seen = |from, to| {
        graph.function(to).is_none_or(|id| {
            let callee = &program[id];
            let is_direct = || {
                graph
                    .function(from)
                    .is_some_and(|caller| program[caller].calls.contains(&id))
            };
            callee.unit == program[kernel].unit
                && (callee.unit.is_none()
                    || callee.taken_at_home
                    || !callee.address_taken
                    || is_direct())
        })
    };
    let seen = Reach::new([kernel.into()], |node| {
        graph
            .edges
            .neighbors(node)
            .filter(move |&to| is_seen(node, to))
    });
    let chain = graph.chain_until(kernel.into(), |node| {
        !seen.contains(node)
            && graph
                .function(node)
                .is_some_and(|id| program[id].has_baked_lds)
    });
    let callee = graph.function(*chain.last()?)?;
    Some(case.fault(Problem::ForeignLds(case.culprit(callee))))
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
    let callee = case.nearest(|function| function.has_baked_lds && function.unit == kernel.unit)?;
    Some(case.fault(Problem::LdsOfUnknownOrigin(callee)).doubted())
}

/// A trap that may stand for an LDS variable, in a function that the kernel's compiler did not see.
pub(super) fn possible_trap(case: Case) -> Option<Fault> {
    if !case.usage().unseen.baked_lds {
        return None;
    }
    let kernel = &case.program[case.kernel.function];
    let callee = case.nearest(|function| {
        let is_foreign =
            function.compilation.is_none() || function.compilation != kernel.compilation;
        let is_refused = function.has_baked_lds && function.unit != kernel.unit;
        function.lds_trap != LdsTrap::None && is_foreign && !is_refused
    })?;
    Some(case.fault(Problem::PossibleLdsTrap(callee)).doubted())
}

/// A plain kernel's dynamic LDS starts at the size that its compiler gave it.
pub(super) fn own_dynamic(case: Case) -> Option<Fault> {
    let (before, kernel) = (&case.plan.before, case.kernel.function);
    if case.program.unit_of(kernel)?.object_linking || case.share.lds <= before.lds().into() {
        return None;
    }
    let is_recorded = before.notes.iter().any(|note| note.dynamic_lds);
    // Code object v4 does not record it, but LDS that has no fixed size can be nothing else.
    let may_be_unrecorded =
        case.program.target.version == CodeObjectVersion::V4 && case.program[kernel].addresses_lds;
    if !is_recorded && !may_be_unrecorded {
        return None;
    }
    let fault = case.fault(Problem::DynamicLdsInTheWay(lds_variables(case)));
    Some(if !is_recorded && before.lds() > 0 {
        fault.doubted()
    } else {
        fault
    })
}
