//! Waivers: manifest entries that allow named kernels to break one rule.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::chain::Searches;
use super::fault::Problem;
use super::{Fault, KernelCase, Rule, limits};
use crate::manifest::{Manifest, ManifestError, WaiverEntry};
use crate::names::{self, printable};
use crate::plan::Analysis;
use crate::program::{Program, Remark, Topic};

pub(crate) struct Waivers(Vec<Waiver>);

struct Waiver {
    entry: WaiverEntry,
    rule: Rule,
    /// The manifest file and line that give the waiver, for messages.
    origin: String,
    has_met_its_gpu: AtomicBool,
    has_met_a_kernel: AtomicBool,
}

impl Waiver {
    fn is_for(&self, program: &Program) -> bool {
        (self.entry.target).is_none_or(|gpu| program.target.fits(gpu))
    }
}

impl Waivers {
    pub fn of(manifest: &Manifest) -> Result<Self, ManifestError> {
        let waiver = |entry: &WaiverEntry| {
            let rule = Rule::by_name(&entry.rule).ok_or_else(|| {
                let nearest = names::nearest(&entry.rule, Rule::ALL.iter().map(|rule| rule.name()));
                let message = format!(
                    "there is no rule `{}`; the nearest is `{}`",
                    printable(&entry.rule),
                    nearest.unwrap_or_default()
                );
                ManifestError::new(entry.line, message)
            })?;
            Ok(Waiver {
                entry: entry.clone(),
                rule,
                origin: format!("{}:{}", printable(&manifest.path), entry.line),
                has_met_its_gpu: false.into(),
                has_met_a_kernel: false.into(),
            })
        };
        manifest
            .waivers
            .iter()
            .map(waiver)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// Records which waivers match a kernel of this program. A kernel whose `over-limit` fault is waived keeps its
    /// original descriptor, since no descriptor can express a need beyond the GPU's limits.
    pub fn match_kernels(&self, analysis: &mut Analysis) {
        let program = &analysis.program;
        for waiver in self
            .0
            .iter()
            .filter(|it| it.is_for(program) && !it.has_met_a_kernel.load(Relaxed))
        {
            waiver.has_met_its_gpu.store(true, Relaxed);
            let is_named =
                |kernel: &crate::program::Kernel| waiver.entry.kernels.matches(&kernel.name);
            waiver
                .has_met_a_kernel
                .fetch_or(program.kernels.iter().any(is_named), Relaxed);
        }
        if self.0.iter().all(|waiver| waiver.rule != Rule::OverLimit) {
            return;
        }
        let searches = Searches::new(program, &analysis.solution);
        let faults = KernelCase::all(analysis, &searches).flat_map(limits::exceeded);
        let faults = faults.filter(|fault| {
            fault.problem.rule() == Rule::OverLimit && self.of_fault(fault, program).is_some()
        });
        for index in Vec::from_iter(faults.filter_map(|fault| fault.kernel)) {
            let plan = &mut analysis.plans[index];
            plan.after = plan.before.clone();
        }
    }

    /// Replaces a waived fault with a note, and returns any other fault unchanged.
    pub fn apply(&self, fault: Fault, program: &Program) -> Fault {
        let Some(waiver) = self.of_fault(&fault, program) else {
            return fault;
        };
        let problem = Problem::Waived {
            rule: waiver.rule,
            reason: waiver.entry.reason.clone(),
            origin: waiver.origin.clone(),
        };
        Fault::new(fault.kernel, problem)
    }

    fn of_fault(&self, fault: &Fault, program: &Program) -> Option<&Waiver> {
        let (kernel, rule) = (fault.kernel?, fault.problem.rule());
        self.0.iter().find(|waiver| {
            waiver.rule == rule
                && waiver.is_for(program)
                && waiver.entry.kernels.matches(&program.kernels[kernel].name)
        })
    }

    /// A warning for each waiver that matched no kernel. Call this after every program has been audited.
    pub fn unmatched(&self) -> impl Iterator<Item = Remark> {
        let idle = self
            .0
            .iter()
            .filter(|it| it.has_met_its_gpu.load(Relaxed) && !it.has_met_a_kernel.load(Relaxed));
        idle.map(|waiver| Remark {
            topic: Topic::Manifest,
            message: format!(
                "{}: the waiver for `{}` matches no kernel",
                waiver.origin,
                printable(&waiver.entry.kernels.text)
            ),
        })
    }
}
