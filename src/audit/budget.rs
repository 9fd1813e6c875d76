//! Budgets: what a team asks of its kernels beyond being right.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Finding, Rule, Severity, describe_chain};
use crate::manifest::{self, Manifest};
use crate::names;
use crate::plan::{Analysis, Plan, Policy};
use crate::program::{FunctionId, Kernel};
use crate::target::Limiter;

/// Limits on a kernel's figures. Start from `Budget::default()`, which has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Budget {
    /// The architectural VGPRs that it may require.
    pub max_vgprs: Option<u32>,
    /// The SGPRs that it may require, with VCC and the like.
    pub max_sgprs: Option<u32>,
    /// The bytes of scratch per lane that it may have.
    pub max_scratch: Option<u32>,
    /// The bytes of fixed LDS that it may have.
    pub max_lds: Option<u32>,
    /// The waves per SIMD that must fit.
    pub min_occupancy: Option<u32>,
}

/// A manifest's budgets, and whether each has met a kernel yet.
pub(crate) struct Budgets {
    path: String,
    entries: Vec<(manifest::Budget, AtomicBool)>,
    /// The kernels that a pattern turned down, for the message if it accepts none.
    others: Mutex<BTreeSet<String>>,
}

impl Budgets {
    pub fn of(manifest: &Manifest) -> Self {
        let entries = manifest
            .budgets
            .iter()
            .map(|entry| (entry.clone(), false.into()));
        Self {
            path: names::printable(&manifest.path).into_owned(),
            entries: entries.collect(),
            others: Mutex::default(),
        }
    }

    pub fn enforce(&self, analysis: &Analysis) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (entry, matched) in &self.entries {
            let budget = Budget {
                max_vgprs: entry.max_vgprs,
                max_sgprs: entry.max_sgprs,
                max_scratch: entry.max_scratch,
                max_lds: entry.max_lds,
                min_occupancy: entry.min_occupancy,
            };
            let origin = format!("{}:{}", self.path, entry.line);
            for (kernel, plan) in analysis.kernels() {
                if entry.kernels.matches(&kernel.name) {
                    matched.store(true, Relaxed);
                    findings.extend(budget.judge(&origin, analysis, kernel, plan));
                }
            }
        }
        if self.idle().next().is_some()
            && let Ok(mut others) = self.others.lock()
        {
            others.extend(
                analysis
                    .kernels()
                    .map(|(kernel, _)| kernel.name.to_string()),
            );
        }
        findings
    }

    /// A warning for each budget that guards nothing, once every program has been seen.
    pub fn unmatched(&self) -> Vec<Finding> {
        let others = self
            .others
            .lock()
            .map(|others| others.clone())
            .unwrap_or_default();
        let warning = |entry: &manifest::Budget| {
            let pattern = &entry.kernels.text;
            let nearest = names::nearest(
                pattern,
                others.iter().flat_map(|name| names::spellings(name)),
            );
            let hint =
                nearest.map(|name| format!("; the nearest is `{}`", names::printable(&name)));
            let message = format!(
                "{}:{}: the budget for `{}` matches no kernel{}",
                self.path,
                entry.line,
                names::printable(pattern),
                hint.unwrap_or_default()
            );
            Finding::new(Rule::Manifest, None, message)
        };
        self.idle().map(warning).collect()
    }

    fn idle(&self) -> impl Iterator<Item = &manifest::Budget> {
        let idle = self
            .entries
            .iter()
            .filter(|(_, matched)| !matched.load(Relaxed));
        idle.map(|(entry, _)| entry)
    }
}

impl Budget {
    /// Holds every selected kernel to a budget that the caller asked for by flags.
    pub(crate) fn enforce(&self, analysis: &Analysis) -> Vec<Finding> {
        (analysis.kernels())
            .flat_map(|(kernel, plan)| self.judge("the command line", analysis, kernel, plan))
            .map(|finding| Finding {
                denied: finding.severity == Severity::Error,
                ..finding
            })
            .collect()
    }

    /// A finding for each limit that the kernel breaks, once its descriptor is corrected.
    fn judge(
        &self,
        origin: &str,
        analysis: &Analysis,
        kernel: &Kernel,
        plan: &Plan,
    ) -> Vec<Finding> {
        if plan.policy == Policy::Keep || *self == Self::default() {
            return Vec::new();
        }
        let (program, solution) = (&analysis.program, &analysis.solution);
        let (usage, need) = (solution.usage(kernel.function), &plan.need);
        let chain =
            |nodes: Vec<_>| format!("\n  {}", describe_chain(program, &solution.graph, &nodes));
        let chain_to = |function: Option<FunctionId>| {
            let nodes = function.map(|id| solution.graph.chain(kernel.function.into(), id.into()));
            nodes.map(chain).unwrap_or_default()
        };
        let finding = |problem: String| {
            let message = format!(
                "kernel `{}` {problem}\nthe budget is from {origin}",
                names::readable(&kernel.name)
            );
            Finding::new(Rule::OverBudget, Some(&kernel.name), message)
        };
        let over = |limit: Option<u32>, value: u64, what: &str, blame: &dyn Fn() -> String| {
            let limit = limit.filter(|&limit| value > limit.into())?;
            Some(finding(format!(
                "takes {value} {what}, over its budget of {limit}{}",
                blame()
            )))
        };

        let scratch = need.scratch.max(plan.after.scratch().into());
        let deepest = || match usage.stack.bytes {
            0 => String::new(),
            _ => chain(solution.deepest_chain(kernel.function.into())),
        };
        // A dynamic stack may stay within a budget, unless there is to be no stack at all.
        let unbounded = || {
            let limit = self
                .max_scratch
                .filter(|_| need.open_ended || plan.after.dynamic_stack())?;
            let cause = chain_to(
                usage
                    .recursion
                    .or(usage.dynamic_alloca)
                    .or(usage.open.frame),
            );
            Some(Finding {
                severity: if limit == 0 {
                    Severity::Error
                } else {
                    Severity::Warning
                },
                ..finding(format!(
                    "has a dynamic stack, which may outgrow its budget of {limit} bytes{cause}"
                ))
            })
        };
        let occupancy = plan.after.occupancy(program.target, kernel.launch);
        let too_few = self
            .min_occupancy
            .filter(|&least| occupancy.waves < least)
            .map(|least| {
                let blame = match occupancy.limiter {
                    Limiter::Vgprs => chain_to(usage.vgprs.set_by) + &chain_to(usage.agprs.set_by),
                    Limiter::Sgprs => chain_to(usage.sgprs.set_by),
                    _ => String::new(),
                };
                finding(format!(
                    "has an occupancy of {}, under its budget of {least}; it is limited by {}{blame}\n\
                 `kdlink why` shows what must shrink",
                    occupancy.waves, occupancy.limiter
                ))
            });
        let findings = [
            over(self.max_vgprs, need.vgprs.into(), "VGPRs", &|| {
                chain_to(usage.vgprs.set_by)
            }),
            over(self.max_sgprs, need.sgprs.into(), "SGPRs", &|| {
                chain_to(usage.sgprs.set_by)
            }),
            over(self.max_scratch, scratch, "bytes of scratch", &deepest).or_else(unbounded),
            over(
                self.max_lds,
                plan.after.largest_lds().into(),
                "bytes of LDS",
                &String::new,
            ),
            too_few,
        ];
        findings.into_iter().flatten().collect()
    }
}
