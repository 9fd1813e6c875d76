//! Stacks that have no exact size.

use super::{Case, Finding, Rule};
use crate::graph::ComponentId;
use crate::plan::{ASSUMED_STACK, Allocation, CLAMPED_STACK};

pub(super) const SUPPLY_FRAME: &str =
    "help: compile it with -fstack-size-section, or give its `frame` in a manifest";

/// How many functions of a cycle a message names.
const LISTED_MEMBERS: usize = 12;

pub(super) fn recursion(case: Case) -> Option<Finding> {
    let member = case.usage().recursion.or(case.usage().cycle)?;
    let cycle = case.solution.components.of(member.into());
    let extent = if case.usage().recursion.is_some() {
        "one trip"
    } else {
        "its declared depth"
    };
    let bytes = case.solution.usage(member).stack.bytes;
    let stack = format!("{extent} takes {bytes} bytes of stack, with the deepest way out");
    let details = [format!("  {}", case.chain_to(member)), stack];
    let headline = format!("reaches recursion among {}", list_members(case, cycle));
    Some(case.finding(Rule::Recursion, &headline, details))
}

fn list_members(case: Case, cycle: ComponentId) -> String {
    let mut members = case.solution.functions(cycle);
    let mut names: Vec<_> = (members.by_ref().take(LISTED_MEMBERS))
        .map(|id| format!("`{}`", case.name(id)))
        .collect();
    names.sort();
    names.extend(members.next().map(|_| "and more".to_owned()));
    names.join(", ")
}

/// With the dynamic-stack flag, HIP gives the larger of the fixed size and its stack limit, and some
/// versions no more than [`CLAMPED_STACK`].
pub(super) fn beyond_runtime_limit(
    case: Case,
    judged: &Allocation,
    stack_limit: u32,
) -> Option<Finding> {
    let (path, fixed) = (
        case.solution.real_path(case.kernel.function),
        judged.scratch(),
    );
    let (excess, help) = if !judged.dynamic_stack() {
        return None;
    } else if path > fixed.max(stack_limit).into() {
        (
            format!("more than its fixed {fixed} and the runtime's limit of {stack_limit}"),
            "`kdlink patch` raises the fixed size, and hipDeviceSetLimit the limit",
        )
    } else if path > CLAMPED_STACK.max(stack_limit.into()) {
        (
            format!("and with the dynamic-stack flag HIP 5.6 to 6.2 give it {CLAMPED_STACK}"),
            "`kdlink patch` clears the flag once every frame is exact and every recursion has a declared depth",
        )
    } else {
        return None;
    };
    let headline = format!("has a call path that takes {path} bytes of stack, {excess}");
    Some(case.finding(
        Rule::StackLimit,
        &headline,
        [case.blame_stack(), format!("help: {help}")],
    ))
}

/// A depth that leaves the stack unbounded is not what its author meant.
fn partial_depth(case: Case) -> Option<Finding> {
    let cycle = case.solution.components.of(case.usage().recursion?.into());
    let declared = case
        .solution
        .functions(cycle)
        .find(|&id| case.program[id].recursion_depth.is_some())?;
    let headline = format!(
        "keeps a dynamic stack: not every cycle among {} passes through `{}`",
        list_members(case, cycle),
        case.name(declared)
    );
    let help = "help: declare a depth for the other cycles too, or list the targets of the pointers that join them";
    Some(case.finding(Rule::Manifest, &headline, [help.to_owned()]))
}

pub(super) fn doubts(case: Case) -> impl Iterator<Item = Finding> {
    let (need, target) = (&case.plan.need, case.program.target);
    let unknown_frame = need.uncovered_frame.map(|id| {
        let headline = format!(
            "reaches `{}`, whose frame is only known to be at least {} bytes",
            case.name(id),
            case.program[id].frame.value
        );
        let details = [
            format!("  {}", case.chain_to(id)),
            "the dynamic-stack flag buys only the runtime's stack limit, which may be too little"
                .to_owned(),
            SUPPLY_FRAME.to_owned(),
        ];
        case.finding(Rule::UnknownFrame, &headline, details)
    });
    let declare_depth = || "help: declare the depth of its recursion in a manifest".to_owned();
    let capped = need.capped.then(|| {
        let headline = format!(
            "has its fixed stack capped at {} bytes, the most that launches on {}",
            need.scratch,
            target.processor.name()
        );
        case.finding(
            Rule::StackCapped,
            &headline,
            [case.blame_stack(), declare_depth()],
        )
    });
    let assumed = (need.open_ended && !need.dynamic_stack).then(|| {
        let headline = format!(
            "has a stack of unknown size, for which code object v4 has no flag; \
             {ASSUMED_STACK} more bytes are allowed for it"
        );
        let help = "help: compile with -mcode-object-version=5, or bound the stack in a manifest";
        case.finding(Rule::AssumedStack, &headline, [help.to_owned()])
    });
    [unknown_frame, capped, assumed, partial_depth(case)]
        .into_iter()
        .flatten()
}
