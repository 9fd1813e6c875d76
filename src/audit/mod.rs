//! Finds what is wrong with a program, or may be.
//!
//! A fault is an error when it follows from calls that the program is known to make. A fault that depends on a guessed
//! function pointer target is only a warning in `check`. `link` and `patch` must allocate for that guess, so for them a
//! limit that the guess breaks is an error.

mod allocation;
pub(crate) mod budget;
mod callees;
mod chain;
pub(crate) mod fault;
mod lds;
mod lds_origin;
mod limits;
mod notes;
mod rule;
mod stack;
pub(crate) mod waivers;

pub(crate) use fault::Fault;
pub use rule::{Rule, Severity};

use crate::plan::{Analysis, Layout, Plan, Policy, Share};
use crate::program::{FunctionId, Kernel, Program, Topic};
use crate::solve::{Solution, Usage};
use chain::Searches;
use fault::{Culprit, Problem};
use waivers::Waivers;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Judge the descriptors as they are.
    Check,
    /// Like `Check`, for an object that is only part of a program and so may have undefined callees.
    CheckPart,
    /// Judge the descriptors that are about to be written.
    Correct,
}

/// A kernel to audit, with resource usage propagated either with or without guessed pointer targets.
#[derive(Clone, Copy)]
struct KernelCase<'c> {
    program: &'c Program<'c>,
    solution: &'c Solution,
    layout: &'c Layout,
    /// The kernel's index in `Program::kernels`.
    index: usize,
    kernel: &'c Kernel<'c>,
    share: &'c Share,
    plan: &'c Plan,
    searches: &'c Searches,
}

/// An analysis whose audit found no error. The writers accept only this type and only [`clear`] creates it, so nothing
/// can be written without an audit.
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
    waivers: &Waivers,
) -> (Vec<Fault>, Option<Cleared<'c, 'a>>) {
    let faults = audit(analysis, Purpose::Correct).into_iter();
    let faults = Vec::from_iter(faults.map(|fault| waivers.apply(fault, &analysis.program)));
    let is_sound = faults.iter().all(|fault| fault.severity < Severity::Error);
    (faults, is_sound.then_some(Cleared(analysis)))
}

/// Audits the kernels whose policy is not `Keep`.
pub(crate) fn audit(analysis: &Analysis, purpose: Purpose) -> Vec<Fault> {
    let program = &analysis.program;
    let searches = Searches::new(program, &analysis.solution);
    let evident = analysis.evident.as_ref();
    let evident = evident.map(|solution| (solution, Searches::new(program, solution)));

    let mut faults = Vec::new();
    for possible in
        KernelCase::all(analysis, &searches).filter(|case| case.plan.policy != Policy::Keep)
    {
        let KernelCase {
            kernel,
            share,
            plan,
            ..
        } = possible;
        let planned = evident.as_ref().map(|(solution, searches)| {
            let plan = Plan::new(program, solution, solution, kernel, share, plan.policy);
            (solution, searches, plan)
        });
        let proven = planned
            .as_ref()
            .map_or(possible, |(solution, searches, plan)| KernelCase {
                solution,
                searches,
                plan,
                ..possible
            });
        faults.extend(audit_kernel(possible, proven, purpose));
    }
    let is_mended = |topic| purpose == Purpose::Correct && topic == Topic::UnmergedNotes;
    let remarks = program
        .remarks
        .iter()
        .filter(|remark| !is_mended(remark.topic));
    faults.extend(remarks.map(|remark| {
        let fault = Fault::new(None, Problem::Remark(remark.clone()));
        if matches!(remark.topic, Topic::NotesToMerge | Topic::SplitLds) {
            fault.doubted()
        } else {
            fault
        }
    }));
    faults.sort_by_key(|fault| std::cmp::Reverse(fault.severity));
    faults
}

fn audit_kernel(possible: KernelCase, proven: KernelCase, purpose: Purpose) -> Vec<Fault> {
    let mut faults = limits::exceeded(possible);
    if purpose != Purpose::Correct && !faults.is_empty() {
        doubt_the_unproven(&mut faults, possible, proven, purpose);
    }
    faults.extend(
        lds::unknown_origin(possible)
            .or_else(|| lds::possible_trap(possible))
            .or_else(|| lds::missed_by_compiler(possible)),
    );
    faults.extend(callees::mismatches(possible, proven));
    faults.extend(limits::launch_not_allowed(possible));
    if purpose == Purpose::Correct {
        faults.extend(allocation::not_tightened(possible));
    } else {
        faults.extend(allocation::too_small(possible, proven));
        faults.extend(stack::recursion(possible));
    }

    let is_planned = purpose == Purpose::Correct || possible.kernel.granted.is_none();
    let judged = if is_planned {
        &possible.plan.after
    } else {
        &possible.plan.before
    };
    // Use the call graph without guessed pointer targets, but the descriptor that will be written.
    let evident_calls = KernelCase {
        plan: possible.plan,
        ..proven
    };
    faults.extend(stack::overflows(possible, evident_calls, judged));
    faults.extend(stack::doubts(possible));
    faults.extend(allocation::unknown_registers(possible));
    faults.extend(notes::disagreement(possible, judged));
    faults.extend(notes::not_exported(possible));
    faults.extend(notes::duplicates(possible));
    faults
}

/// Downgrades a broken limit to a warning if it depends on guessed pointer targets, or on a callee that is unreadable
/// or may be defined elsewhere.
fn doubt_the_unproven(
    faults: &mut [Fault],
    possible: KernelCase,
    proven: KernelCase,
    purpose: Purpose,
) {
    let certain = limits::exceeded(proven);
    let is_unreadable = possible
        .usage()
        .unknown
        .is_some_and(|id| possible.program[id].address.is_some());
    for fault in faults {
        let rule = fault.problem.rule();
        let may_exist =
            rule == Rule::UndefinedCallee && (purpose == Purpose::CheckPart || is_unreadable);
        if may_exist || certain.iter().all(|certain| certain.problem.rule() != rule) {
            fault.severity = Severity::Warning;
        }
    }
}

impl<'c> KernelCase<'c> {
    /// A case for each kernel, using the graph of every call that may happen.
    fn all(analysis: &'c Analysis<'c>, searches: &'c Searches) -> impl Iterator<Item = Self> {
        let Analysis {
            program,
            solution,
            layout,
            ..
        } = analysis;
        let kernels = analysis.kernels().zip(&layout.shares).enumerate();
        kernels.map(move |(index, ((kernel, plan), share))| Self {
            program,
            solution,
            layout,
            index,
            kernel,
            share,
            plan,
            searches,
        })
    }

    fn usage(&self) -> &'c Usage {
        self.solution.usage(self.kernel.function)
    }

    fn fault(&self, problem: Problem) -> Fault {
        Fault::new(Some(self.index), problem)
    }

    fn accuse(&self, culprit: Culprit, problem: impl FnOnce(FunctionId) -> Problem) -> Fault {
        self.fault(problem(culprit.function))
            .blaming([culprit.chain.into()])
    }
}
