//! What a kernel owes its callees besides sizes: their wave size, kind of scratch access, execution
//! modes and hidden arguments.

use super::{Case, Finding, Rule, Severity};
use crate::elf::hidden::HiddenSet;
use crate::program::Modes;
use crate::target::Wave;

/// A program may keep separate tables for kernels of different kinds, so a mismatch that takes a
/// guess about a pointer is only a warning.
pub(super) fn mismatches(possible: Case, proven: Case) -> Vec<Finding> {
    let mut findings = Vec::new();
    for rule in [wave_mismatch, scratch_access] {
        let guessed = || {
            Some(Finding {
                severity: Severity::Warning,
                ..rule(possible)?
            })
        };
        findings.extend(rule(proven).or_else(guessed));
    }
    findings.extend(execution_modes(possible));
    findings
}

fn wave_mismatch(case: Case) -> Option<Finding> {
    let (callee, own, other) = match case.kernel.launch.wave {
        Wave::W32 => (case.usage().wave64?, 32, 64),
        Wave::W64 => (case.usage().wave32?, 64, 32),
    };
    let headline = format!(
        "is wave{own}, and calls `{}`, which is wave{other}",
        case.name(callee)
    );
    let details = [
        format!("  {}", case.chain_to(callee)),
        "help: compile both with the same -mwavefrontsize64 setting".to_owned(),
    ];
    Some(case.finding(Rule::WaveMismatch, &headline, details))
}

fn scratch_access(case: Case) -> Option<Finding> {
    let lacking = case.usage().assumes.without(case.kernel.modes) & Modes::SCRATCH_ACCESS;
    lacking
        .described()
        .find_map(|mode| lacking_mode(case, Rule::ScratchAccess, mode))
}

fn execution_modes(case: Case) -> impl Iterator<Item = Finding> {
    let lacking = case
        .usage()
        .assumes
        .without(case.kernel.modes | Modes::SCRATCH_ACCESS);
    lacking
        .described()
        .filter_map(move |mode| lacking_mode(case, Rule::ModeMismatch, mode))
}

fn lacking_mode(
    case: Case,
    rule: Rule,
    (mode, description, option): (Modes, &str, &str),
) -> Option<Finding> {
    let (callee, chain) = case.nearest(|function| function.assumes.meets(mode))?;
    let headline = format!(
        "calls `{}`, which counts on {description}, and its descriptor says otherwise",
        case.name(callee)
    );
    let details = [
        format!("  {chain}"),
        format!("help: compile both with the same {option} setting"),
    ];
    Some(case.finding(rule, &headline, details))
}

/// Hidden arguments that cannot be declared. Those that can are a shortfall like any other.
pub(super) fn hidden_arguments(case: Case) -> Option<Finding> {
    let need = case.plan.need.hidden;
    let shared_slot = HiddenSet::PRINTF | HiddenSet::HOSTCALL;
    let (wanted, severity, problem, help) = if need.slot_is_contested {
        let problem = "may need both the printf buffer and the hostcall buffer, which share one argument in code object v4".to_owned();
        (
            shared_slot,
            Severity::Error,
            problem,
            "compile with -mcode-object-version=5, or with one -mprintf-kind",
        )
    } else if need.undeclarable.meets(need.evident) {
        let problem = format!(
            "reads {}, which kdlink cannot add to the kernel's arguments",
            list(need.undeclarable)
        );
        (need.undeclarable, Severity::Error, problem, DECLARE)
    } else if !need.undeclarable.is_empty() {
        let problem = format!(
            "may read {}, which kdlink cannot add to the kernel's arguments",
            list(need.undeclarable)
        );
        (need.undeclarable, Severity::Warning, problem, DECLARE)
    } else if need.lacks_block {
        (
            HiddenSet::NONE,
            Severity::Warning,
            "may read hidden arguments, and the kernel declares none".to_owned(),
            DECLARE,
        )
    } else {
        return None;
    };
    let (callee, chain) = case.reader_of(wanted)?;
    let headline = format!("calls `{}`, which {problem}", case.name(callee));
    let details = [format!("  {chain}"), format!("help: {help}")];
    Some(Finding {
        severity,
        ..case.finding(Rule::HiddenArgument, &headline, details)
    })
}

const DECLARE: &str = "declare the hidden arguments in the kernel's metadata, or compile kernel and callee together; \
    for assembly, assemble it and use `kdlink link`";

pub(super) fn list(arguments: HiddenSet) -> String {
    Vec::from_iter(arguments.iter().map(|argument| argument.kind)).join(", ")
}
