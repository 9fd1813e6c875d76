//! Descriptors that give too little, and those that could not be made to give less.

use super::{Case, Finding, Rule, Severity, callees};
use crate::plan::{Policy, Resource, Shortfall};

pub(super) fn too_small(possible: Case, proven: Case) -> Option<Finding> {
    possible.kernel.granted?;
    let certain: Vec<_> = (proven.plan.shortfalls.iter())
        .filter(|shortfall| is_certain(proven, shortfall))
        .collect();
    if !certain.is_empty() {
        let help = "help: `kdlink link` or `kdlink patch` corrects this";
        return Some(describe(proven, &certain, "is under-allocated", help));
    }

    // Under a dynamic stack the runtime decides how much there is: see `stack`.
    let dynamic = possible.plan.before.dynamic_stack();
    let doubtful: Vec<_> = (possible.plan.shortfalls.iter())
        .filter(|shortfall| !(dynamic && shortfall.resource == Resource::Scratch))
        .collect();
    let help = "help: `kdlink patch` allocates for this; a manifest can rule it out";
    (!doubtful.is_empty()).then(|| Finding {
        severity: Severity::Warning,
        ..describe(possible, &doubtful, "may be under-allocated", help)
    })
}

fn is_certain(case: Case, shortfall: &Shortfall) -> bool {
    match shortfall.resource {
        Resource::Scratch => {
            !case.plan.before.dynamic_stack()
                && case.solution.real_path(case.kernel.function) > shortfall.allocated
        }
        // The fixed size may have been chosen for a depth that only the author knows.
        Resource::DynamicStack => false,
        // A ceiling is what the code may reach, and only what it names is proof.
        Resource::Vgprs if case.plan.need.indexed_vgprs.is_some() => {
            let (usage, named) = (case.usage(), u64::from(case.usage().vgprs.value));
            let total = case
                .program
                .target
                .total_vgprs(usage.vgprs.value, usage.agprs.value);
            shortfall.allocated
                < if case.plan.need.calls {
                    named
                } else {
                    total.into()
                }
        }
        Resource::Agprs => shortfall.allocated < case.usage().agprs.value.into(),
        Resource::Sgprs => {
            let unnamed = case.plan.need.numbered_sgprs - case.usage().sgprs.value;
            shortfall.allocated + u64::from(unnamed) < shortfall.required
        }
        Resource::HiddenArguments => !case
            .plan
            .need
            .hidden
            .evident
            .without(case.plan.before.hidden)
            .is_empty(),
        _ => true,
    }
}

fn describe(case: Case, shortfalls: &[&Shortfall], headline: &str, help: &str) -> Finding {
    let usage = case.usage();
    let mut details = Vec::new();
    for shortfall in shortfalls {
        let counts = |what: &str| {
            format!(
                "it has {} {what} and needs {}",
                shortfall.allocated, shortfall.required
            )
        };
        let (line, blame) = match shortfall.resource {
            Resource::Vgprs => {
                let indexed = case.plan.need.indexed_vgprs.map(|id| {
                    format!(
                        "{:>5} VGPRs at most, by indexing  {}",
                        case.plan.need.vgprs,
                        case.chain_to(id)
                    )
                });
                (
                    counts("VGPRs"),
                    indexed.or_else(|| case.blame(usage.vgprs, "VGPRs")),
                )
            }
            Resource::HiddenArguments => {
                let lacking = case
                    .plan
                    .need
                    .hidden
                    .declarable
                    .without(case.plan.before.hidden);
                (
                    format!("it does not declare {}", callees::list(lacking)),
                    case.reader_of(lacking)
                        .map(|(_, chain)| format!("  {chain}")),
                )
            }
            Resource::Agprs => (counts("AGPRs"), case.blame(usage.agprs, "AGPRs")),
            Resource::Sgprs => (counts("SGPRs"), case.blame(usage.sgprs, "numbered")),
            Resource::Scratch => (counts("bytes of scratch"), Some(case.blame_stack())),
            Resource::Lds => (counts("bytes of LDS"), None),
            Resource::NamedBarriers => (counts("named barriers"), None),
            Resource::ScratchEnabled => ("it uses scratch, which is not enabled".to_owned(), None),
            Resource::DynamicStack => {
                let reason = (usage.recursion.or(usage.dynamic_alloca)).or(usage.open.frame);
                let line = "its stack has no known bound, and it lacks the dynamic-stack flag";
                (
                    line.to_owned(),
                    reason.map(|id| format!("  {}", case.chain_to(id))),
                )
            }
        };
        details.push(line);
        details.extend(blame);
    }
    details.push(help.to_owned());
    case.finding(Rule::UnderAllocated, headline, details)
}

pub(super) fn not_tightened(case: Case) -> Option<Finding> {
    let usage = case.usage();
    if case.plan.policy != Policy::Tighten || !case.plan.need.calls || usage.is_exact() {
        return None;
    }
    let details = match usage.open.frame {
        Some(id) => vec![
            format!(
                "the frame of `{}` is only a lower bound: {}",
                case.name(id),
                case.chain_to(id)
            ),
            super::stack::SUPPLY_FRAME.to_owned(),
        ],
        None => vec!["help: `kdlink why` shows which figures are only lower bounds".to_owned()],
    };
    let headline = "was not tightened: not every fact below it is exact";
    Some(case.finding(Rule::NotTightened, headline, details))
}

pub(super) fn unknown_registers(case: Case) -> Option<Finding> {
    let function = case.plan.need.uncovered_registers?;
    let headline = format!(
        "reaches `{}`, which may use more registers than are known of",
        case.name(function)
    );
    let details = [
format!("  {}", case.chain_to(function)),
"help: compile it with -mllvm -amdgpu-enable-object-linking, or give its `vgprs`, `agprs` and `sgprs` in a manifest".to_owned(),
];
    Some(case.finding(Rule::UnknownRegisters, &headline, details))
}
