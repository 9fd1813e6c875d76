//! Explains a failed link. lld names an undefined symbol, but not the kernels and call chains that reach it. kdlink
//! replaces those errors with its own findings, and keeps all others in lld's words.

use crate::error::{Error, Result};
use crate::lld::diagnostics::DiagnosticKind::UndefinedSymbol;
use crate::lld::diagnostics::{self, Diagnostic};
use crate::lld::inputs::Inputs;
use crate::names;
use crate::report::{CodeObject, Finding, Report, Rule, Severity};
use crate::target::Target;

/// Turns lld's failure into an error for the user. `describe` audits the program that the objects would make.
pub(super) fn explain(
    inputs: &Inputs,
    message: String,
    describe: impl FnOnce(Target) -> Result<CodeObject>,
) -> Error {
    // With bitcode among the inputs, keep lld's message: the bitcode may define what the objects lack.
    let Some(target) = inputs
        .target()
        .ok()
        .flatten()
        .filter(|_| inputs.bitcode.is_empty())
    else {
        return Error::DoesNotLink(message);
    };
    let mut described = match describe(target) {
        Ok(described) => described,
        Err(damage @ Error::File { .. }) => return damage,
        Err(_) => return Error::DoesNotLink(message),
    };
    let findings = &mut described.findings;
    findings.retain(|finding| finding.rule == Rule::UndefinedCallee);
    let diagnostics = diagnostics::parse(&message);
    let undefined = |diagnostic: &Diagnostic<'_>| matches!(diagnostic.kind, UndefinedSymbol(_));
    // If lld stopped before symbol resolution, say for a missing file, its message needs nothing added.
    if findings.is_empty() || !diagnostics.iter().any(undefined) {
        return Error::DoesNotLink(message);
    }

    let is_explained = |diagnostic: &Diagnostic| {
        let mut callees = findings.iter().filter_map(|finding| finding.chain.last());
        callees.any(|callee| diagnostic.kind == UndefinedSymbol(&names::demangled(callee)))
    };
    let others = diagnostics.iter().filter(|it| !is_explained(it));
    let others = String::from_iter(others.map(|diagnostic| diagnostic.text));
    if !others.is_empty() {
        findings.push(Finding {
            severity: Severity::Error,
            ..Finding::new(Rule::Linker, None, others.trim_end().to_owned())
        });
    }
    Error::Rejected(Box::new(Report {
        code_objects: vec![described],
        ..Report::default()
    }))
}
