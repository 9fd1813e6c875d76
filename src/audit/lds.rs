//! LDS addresses that a compiler chose for its own kernels, and that other kernels meet.

use super::limits::list_variables;
use super::{Case, Finding, Rule, Severity};
use crate::graph::Reach;
use crate::program::LdsTrap;
use crate::target::CodeObjectVersion;

const USE_OBJECT_LINKING: &str = "help: compile both for object linking (clang 23, -mllvm -amdgpu-enable-object-linking), or use full LTO";

/// A trap that may stand for an LDS variable, in a function that the kernel's compiler did not see.
pub(super) fn possible_trap(case: Case) -> Option<Finding> {
    if !case.usage().unseen.baked_lds {
        return None;
    }
    let kernel = &case.program[case.kernel.function];
    let (callee, chain) = case.nearest(|function| {
        let is_foreign =
            function.compilation.is_none() || function.compilation != kernel.compilation;
        let is_refused = function.has_baked_lds && function.unit != kernel.unit;
        function.lds_trap != LdsTrap::None && is_foreign && !is_refused
    })?;
    let headline = format!(
        "calls `{}`, which has a trap that may stand for an LDS variable",
        case.name(callee)
    );
    let details = [
        format!("  {chain}"),
        "if so, its compiler warned of a `local memory global used by non-kernel function`"
            .to_owned(),
        USE_OBJECT_LINKING.to_owned(),
    ];
    Some(Finding {
        severity: Severity::Warning,
        ..case.finding(Rule::LdsConflict, &headline, details)
    })
}

/// Where nothing says what was compiled together, as in a file that someone else linked, a kernel
/// shows in two ways that its compiler missed a callee's LDS: it has none, or it has the
/// dynamic-stack flag that a call into another object brings.
pub(super) fn unknown_origin(case: Case) -> Option<Finding> {
    let (program, before, kernel) = (case.program, &case.plan.before, case.kernel.function);
    let has_none = before.lds() == 0 && !before.notes.iter().any(|note| note.dynamic_lds);
    let may_have_missed_a_call =
        before.dynamic_stack() || !program.target.version.has_dynamic_stack_flag();
    if !case.usage().unseen.baked_lds
        || program[kernel].compilation.is_some()
        || !(has_none || may_have_missed_a_call)
    {
        return None;
    }
    let (callee, chain) =
        case.nearest(|function| function.has_baked_lds && function.unit == program[kernel].unit)?;
    let headline = format!(
        "calls `{}`, whose LDS addresses may have been chosen without it",
        case.name(callee)
    );
    let details = [
        format!("  {chain}"),
        "help: `kdlink link` on the separate objects can tell".to_owned(),
    ];
    Some(Finding {
        severity: Severity::Warning,
        ..case.finding(Rule::LdsConflict, &headline, details)
    })
}

/// The kernel's compiler made room for what it saw the kernel reach: not for another object's
/// functions, nor for its own that are reached only by way of another object.
pub(super) fn foreign(case: Case) -> Option<Finding> {
    if !case.usage().open.baked_lds {
        return None;
    }
    let (program, graph, kernel) = (case.program, &case.solution.graph, case.kernel.function);
    let at_home = |node| {
        graph
            .function(node)
            .is_none_or(|id| program[id].unit == program[kernel].unit)
    };
    let seen = Reach::new([kernel.into()], |node| {
        graph.edges.neighbors(node).filter(|&to| at_home(to))
    });
    let chain = graph.chain_until(kernel.into(), |node| {
        !seen.contains(node)
            && graph
                .function(node)
                .is_some_and(|id| program[id].has_baked_lds)
    });
    let callee = graph.function(*chain.last()?)?;
    let cause = match program[callee].lds_trap {
        LdsTrap::Evident => {
            "use of LDS its compiler turned into a trap, since no kernel in its module calls it"
        }
        _ => "LDS addresses were chosen without it",
    };
    let headline = format!("calls `{}`, whose {cause}", case.name(callee));
    let details = [
        format!("  {}", case.chain_to(callee)),
        USE_OBJECT_LINKING.to_owned(),
    ];
    Some(case.finding(Rule::LdsConflict, &headline, details))
}

/// A plain kernel's dynamic LDS starts at the size that its compiler gave it.
pub(super) fn own_dynamic(case: Case) -> Option<Finding> {
    let (before, kernel) = (&case.plan.before, case.kernel.function);
    if case.program.unit_of(kernel)?.object_linking || case.share.lds <= before.lds().into() {
        return None;
    }
    // Code object v4 does not record it, but LDS that has no fixed size can be nothing else.
    let unrecorded =
        case.program.target.version == CodeObjectVersion::V4 && case.program[kernel].addresses_lds;
    let (verb, severity) = match before.notes.iter().any(|note| note.dynamic_lds) {
        false if !unrecorded => return None,
        false if before.lds() > 0 => ("may have", Severity::Warning),
        _ => ("has", Severity::Error),
    };
    let headline =
        format!("{verb} its dynamic LDS at a fixed address, where its callees' variables would go");
    let details = list_variables(case, false)
        .into_iter()
        .chain([USE_OBJECT_LINKING.to_owned()]);
    Some(Finding {
        severity,
        ..case.finding(Rule::LdsConflict, &headline, details)
    })
}
