//! Findings: what is wrong with a program, or doubtful about it.
//!
//! A fault is an error when the calls that the program evidently makes prove it. One that takes a
//! guess about a function pointer is a warning to `check`. `link` and `patch` must allocate for
//! that guess, so to them a limit that it breaks is an error.

mod allocation;
pub(crate) mod budget;
mod callees;
mod chain;
mod finding;
mod lds;
pub(crate) mod levels;
mod limits;
mod notes;
mod stack;

pub(crate) use chain::{describe_chain, describe_set};
pub use finding::{Finding, Location, Rule, Severity};

use std::cell::Cell;

use crate::graph::CallGraph;
use crate::names;
use crate::plan::{Allocation, Analysis, Layout, Plan, Policy, Share};
use crate::program::{Kernel, Program, Topic};
use crate::solve::{Solution, Usage};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Judge the descriptors as they are.
    Check,
    /// The same for an object that is only a part of some program, and so may call what it lacks.
    CheckPart,
    /// Judge the descriptors that are about to be written.
    Correct,
}

/// One kernel under one view of the call graph.
#[derive(Clone, Copy)]
struct Case<'c> {
    program: &'c Program<'c>,
    solution: &'c Solution,
    layout: &'c Layout,
    kernel: &'c Kernel<'c>,
    share: &'c Share,
    plan: &'c Plan,
    /// How many more nodes the searches for call chains may visit.
    effort: &'c Cell<usize>,
}

/// An analysis in which an audit found nothing that forbids writing it. The writers take no other,
/// and only [`clear`] makes one, so whoever writes has been handed the findings.
#[derive(Clone, Copy)]
pub(crate) struct Cleared<'c, 'a>(&'c Analysis<'a>);

impl<'c, 'a> Cleared<'c, 'a> {
    pub fn analysis(self) -> &'c Analysis<'a> {
        self.0
    }
}

/// Audits the descriptors that are about to be written.
pub(crate) fn clear<'c, 'a>(
    analysis: &'c Analysis<'a>,
    stack_limit: u32,
) -> (Vec<Finding>, Option<Cleared<'c, 'a>>) {
    let findings = audit(analysis, Purpose::Correct, stack_limit);
    let is_sound = findings
        .iter()
        .all(|finding| finding.severity < Severity::Error);
    (findings, is_sound.then_some(Cleared(analysis)))
}

/// Audits the kernels whose policy is not `Keep`.
pub(crate) fn audit(analysis: &Analysis, purpose: Purpose, stack_limit: u32) -> Vec<Finding> {
    let program = &analysis.program;
    let evident = (analysis.solution.graph.has_indirect_calls())
        .then(|| Solution::new(program, CallGraph::evident(program)));
    let effort = Cell::new(chain::effort_for(&analysis.solution.graph));
    let mut findings = Vec::new();
    for ((kernel, plan), share) in analysis.kernels().zip(&analysis.layout.shares) {
        if plan.policy == Policy::Keep {
            continue;
        }
        let possible = Case {
            program,
            solution: &analysis.solution,
            layout: &analysis.layout,
            kernel,
            share,
            plan,
            effort: &effort,
        };
        let evident_plan;
        let proven = match &evident {
            None => possible,
            Some(solution) => {
                evident_plan = Plan::new(program, solution, kernel, share, plan.policy);
                Case {
                    solution,
                    plan: &evident_plan,
                    ..possible
                }
            }
        };
        findings.extend(audit_kernel(possible, proven, purpose, stack_limit));
    }
    let is_mended = |topic| purpose == Purpose::Correct && topic == Topic::UnmergedNotes;
    let remarks = program
        .remarks
        .iter()
        .filter(|remark| !is_mended(remark.topic));
    findings.extend(remarks.map(Finding::from));
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    findings
}

fn audit_kernel(possible: Case, proven: Case, purpose: Purpose, stack_limit: u32) -> Vec<Finding> {
    let mut findings = limits::exceeded(possible);

    if purpose != Purpose::Correct && !findings.is_empty() {
        let certain = limits::exceeded(proven);
        for finding in &mut findings {
            // What is elsewhere, or is there but unreadable, proves no fault.
            let unread =
                (possible.usage().unknown).is_some_and(|id| possible.program[id].address.is_some());
            let open =
                finding.rule == Rule::UndefinedCallee && (purpose == Purpose::CheckPart || unread);
            if open || certain.iter().all(|certain| certain.rule != finding.rule) {
                finding.severity = Severity::Warning;
            }
        }
    }
    findings.extend(lds::unknown_origin(possible).or_else(|| lds::possible_trap(possible)));
    findings.extend(callees::mismatches(possible, proven));

    let has_descriptor = possible.kernel.granted.is_some();
    let judged: &Allocation = if purpose == Purpose::Correct || !has_descriptor {
        &possible.plan.after
    } else {
        &possible.plan.before
    };
    if purpose == Purpose::Correct {
        findings.extend(allocation::not_tightened(possible));
    } else {
        findings.extend(allocation::too_small(possible, proven));
        findings.extend(stack::recursion(possible));
    }
    findings.extend(stack::beyond_runtime_limit(possible, judged, stack_limit));
    findings.extend(stack::doubts(possible));
    findings.extend(allocation::unknown_registers(possible));
    findings.extend(notes::disagreement(possible, judged));
    findings.extend(notes::not_exported(possible));
    findings.extend(notes::duplicates(possible));
    findings
}

impl Case<'_> {
    fn usage(&self) -> &Usage {
        self.solution.usage(self.kernel.function)
    }

    /// A finding whose first line is "kernel `name`" and then `headline`.
    fn finding(
        &self,
        rule: Rule,
        headline: &str,
        details: impl IntoIterator<Item = String>,
    ) -> Finding {
        let mut message = format!("kernel `{}` {headline}", names::readable(&self.kernel.name));
        for line in details {
            message.push('\n');
            message.push_str(&line);
        }
        Finding::new(rule, Some(&self.kernel.name), message)
    }
}
