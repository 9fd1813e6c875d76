//! Why lld failed. It names an undefined symbol, but not the kernels that reach it or by which
//! calls; kdlink's account replaces those errors, and all others stay in lld's words.

use super::job::Job;
use crate::error::Error;
use crate::lld::inputs::Inputs;
use crate::names;
use crate::report::{Finding, Report, Rule, Severity};

pub(super) fn explain(job: &Job, inputs: &Inputs, message: String) -> Error {
    // Bitcode may define what the objects lack.
    let Some(target) = inputs
        .target()
        .ok()
        .flatten()
        .filter(|_| inputs.bitcode.is_empty())
    else {
        return Error::DoesNotLink(message);
    };
    let read = job.inspect(inputs, target, |loaded| job.context.describe(&loaded));
    let mut described = match read {
        Ok(described) => described,
        Err(damage @ Error::File { .. }) => return damage,
        Err(_) => return Error::DoesNotLink(message),
    };
    let findings = &mut described.findings;
    findings.retain(|finding| finding.rule == Rule::UndefinedCallee);
    // Where lld stopped before it resolved symbols, say for a missing file, that is the whole story.
    if findings.is_empty() || !message.lines().any(|line| undefined_symbol(line).is_some()) {
        return Error::DoesNotLink(message);
    }

    let mut explained = false;
    let others = message.lines().filter(|line| {
        // The details of an error follow it, each after `>>>`.
        if !line.is_empty() && !line.starts_with(">>>") {
            explained = undefined_symbol(line).is_some_and(|name| {
                let mut callees = findings.iter().filter_map(|finding| finding.chain.last());
                callees.any(|callee| names::demangled(callee) == name)
            });
        }
        !explained
    });
    let others = others.collect::<Vec<_>>().join("\n");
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

/// The name in `ld.lld: error: undefined hidden symbol: name`.
fn undefined_symbol(line: &str) -> Option<&str> {
    let (_, rest) = line.split_once("error: undefined ")?;
    Some(rest.split_once("symbol: ")?.1)
}
