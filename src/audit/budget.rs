//! Budgets: what a team asks of its kernels beyond being right.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::FxHashSet;

use super::chain::Searches;
use super::fault::{Breach, CallChain, Problem};
use super::{Case, Fault};
use crate::manifest::{self, Manifest};
use crate::names::{self, PatternSet};
use crate::plan::{Analysis, Policy, Resource};
use crate::program::{FunctionId, Remark, Topic};
use crate::target::{Limiter, Target};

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
    /// The bytes of LDS that it may have: the fixed part, and what the options say that a launch adds.
    pub max_lds: Option<u32>,
    /// The VGPRs and SGPRs together that the kernel itself may spill.
    pub max_spills: Option<u32>,
    /// The waves per SIMD that must fit.
    pub min_occupancy: Option<u32>,
}

/// A manifest's budgets, and whether each has met a kernel yet.
pub(crate) struct Budgets {
    path: String,
    entries: Vec<(manifest::BudgetEntry, AtomicBool)>,
    /// One for each of `entries`.
    patterns: PatternSet,
    /// The kernels that a pattern turned down, for the message if it accepts none.
    others: Mutex<BTreeSet<String>>,
    /// The GPUs of the programs seen. A budget for another GPU is not idle, but waits for another run.
    gpus: Mutex<FxHashSet<Target>>,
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
            patterns: PatternSet::new(manifest.budgets.iter().map(|entry| entry.kernels.clone())),
            others: Mutex::default(),
            gpus: Mutex::default(),
        }
    }

    pub fn enforce(&self, analysis: &Analysis) -> Vec<Fault> {
        if self.entries.is_empty() {
            return Vec::new();
        }
        let searches = Searches::new(analysis);
        let mut judged = Vec::new();
        for case in Case::all(analysis, &searches) {
            let applying = self.applying_to(case);
            let is_overridden = self.has_override(&applying);
            for index in applying {
                let (entry, matched) = &self.entries[index];
                matched.store(true, Relaxed);
                judged.extend((entry.overrides || !is_overridden).then_some((index, case)));
            }
        }
        judged.sort_by_key(|&(index, _)| index);
        let mut faults = Vec::new();
        for (index, case) in judged {
            let (entry, _) = &self.entries[index];
            let budget = Budget {
                max_vgprs: entry.max_vgprs,
                max_sgprs: entry.max_sgprs,
                max_scratch: entry.max_scratch,
                max_lds: entry.max_lds,
                max_spills: entry.max_spills,
                min_occupancy: entry.min_occupancy,
            };
            faults.extend(budget.judge(&format!("{}:{}", self.path, entry.line), case));
        }
        if let Ok(mut gpus) = self.gpus.lock() {
            gpus.insert(analysis.program.target);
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
        faults
    }

    /// Holds every selected kernel to a budget that the caller asked for by flags.
    pub fn enforce_general(&self, budget: Budget, analysis: &Analysis) -> Vec<Fault> {
        if budget == Budget::default() {
            return Vec::new();
        }
        let searches = Searches::new(analysis);
        let cases = Case::all(analysis, &searches)
            .filter(|&case| !self.has_override(&self.applying_to(case)));
        cases
            .flat_map(|case| budget.judge("the command line", case))
            .collect()
    }

    /// Indices into `entries`.
    fn applying_to(&self, case: Case) -> Vec<usize> {
        let mut matching = self.patterns.matching(&case.kernel.name);
        matching.retain(|&index| {
            let wanted = self.entries[index].0.target;
            wanted.is_none_or(|gpu| case.program.target.matches(&gpu.to_string()))
        });
        matching
    }

    fn has_override(&self, entries: &[usize]) -> bool {
        entries.iter().any(|&index| self.entries[index].0.overrides)
    }

    /// A warning for each budget that guards nothing, once every program has been seen.
    pub fn unmatched(&self) -> Vec<Remark> {
        let others = self
            .others
            .lock()
            .map(|others| others.clone())
            .unwrap_or_default();
        let warning = |(index, entry): (usize, &manifest::BudgetEntry)| {
            let pattern = &entry.kernels.text;
            let candidates = others
                .iter()
                .take_while(|_| index < names::MOST_SUGGESTIONS);
            let nearest =
                names::nearest(pattern, candidates.flat_map(|name| names::spellings(name)));
            let hint =
                nearest.map(|name| format!("; the nearest is `{}`", names::printable(&name)));
            let message = format!(
                "{}:{}: the budget for `{}` matches no kernel{}{}",
                self.path,
                entry.line,
                names::printable(pattern),
                entry
                    .target
                    .map_or(String::new(), |gpu| format!(" for {gpu}")),
                hint.filter(|_| entry.target.is_none()).unwrap_or_default()
            );
            Remark {
                topic: Topic::Manifest,
                message,
            }
        };
        self.idle().enumerate().map(warning).collect()
    }

    fn idle(&self) -> impl Iterator<Item = &manifest::BudgetEntry> {
        let idle = self
            .entries
            .iter()
            .filter(|(_, matched)| !matched.load(Relaxed));
        let has_met = |wanted: Target| {
            self.gpus
                .lock()
                .is_ok_and(|gpus| gpus.iter().any(|gpu| gpu.matches(&wanted.to_string())))
        };
        idle.map(|(entry, _)| entry)
            .filter(move |entry| entry.target.is_none_or(has_met))
    }
}

/// A limit that is broken, with the chains to the functions that are responsible.
type Broken = (Breach, Vec<CallChain>);

impl Budget {
    /// A fault for each limit that the kernel breaks, once its descriptor is corrected.
    fn judge(&self, origin: &str, case: Case) -> Vec<Fault> {
        if case.plan.policy == Policy::Keep || *self == Self::default() {
            return Vec::new();
        }
        let (usage, need) = (case.usage(), &case.plan.need);
        let broken = [
            over(self.max_vgprs, Resource::Vgprs, need.vgprs.into(), || {
                chains_to(case, [usage.vgprs.set_by])
            }),
            over(self.max_sgprs, Resource::Sgprs, need.sgprs.into(), || {
                chains_to(case, [usage.sgprs.set_by])
            }),
            self.fixed_stack(case).or_else(|| self.dynamic_stack(case)),
            over(
                self.max_lds,
                Resource::Lds,
                u64::from(case.plan.after.largest_lds())
                    + u64::from(case.kernel.real_launch().dynamic_lds),
                Vec::new,
            ),
            self.spills(case),
            self.occupancy(case),
        ];
        let fault = |(breach, chains)| {
            // A dynamic stack may stay within a budget, unless there is to be no stack at all.
            let may_fit = matches!(breach, Breach::DynamicStack { budget: 1.. });
            let fault = case.fault(Problem::OverBudget {
                origin: origin.to_owned(),
                breach,
                chains,
            });
            if may_fit { fault.doubted() } else { fault }
        };
        broken.into_iter().flatten().map(fault).collect()
    }

    fn fixed_stack(&self, case: Case) -> Option<Broken> {
        let scratch = case.plan.need.scratch.max(case.plan.after.scratch().into());
        let deepest =
            || Vec::from_iter((case.usage().stack.bytes > 0).then(|| case.blame_stack().chain));
        over(self.max_scratch, Resource::Scratch, scratch, deepest)
    }

    fn dynamic_stack(&self, case: Case) -> Option<Broken> {
        let budget = self
            .max_scratch
            .filter(|_| case.plan.need.open_ended || case.plan.after.dynamic_stack())?;
        let usage = case.usage();
        let cause = usage
            .recursion
            .or(usage.dynamic_alloca)
            .or(usage.open.frame);
        Some((Breach::DynamicStack { budget }, chains_to(case, [cause])))
    }

    fn spills(&self, case: Case) -> Option<Broken> {
        let spills = case.kernel.spills()?;
        let budget = self
            .max_spills
            .filter(|&most| spills.total() > most.into())?;
        Some((Breach::Spills { spills, budget }, Vec::new()))
    }

    fn occupancy(&self, case: Case) -> Option<Broken> {
        let occupancy = case
            .plan
            .occupancy(case.program.target, case.kernel.real_launch());
        let budget = self
            .min_occupancy
            .filter(|&least| occupancy.waves < least)?;
        let usage = case.usage();
        let chains = match occupancy.limiter {
            Limiter::Vgprs => chains_to(case, [usage.vgprs.set_by, usage.agprs.set_by]),
            Limiter::Sgprs => chains_to(case, [usage.sgprs.set_by]),
            _ => Vec::new(),
        };
        Some((Breach::TooFewWaves { occupancy, budget }, chains))
    }
}

fn over(
    budget: Option<u32>,
    resource: Resource,
    taken: u64,
    chains: impl FnOnce() -> Vec<CallChain>,
) -> Option<Broken> {
    let budget = budget.filter(|&budget| taken > budget.into())?;
    Some((
        Breach::Over {
            resource,
            taken,
            budget,
        },
        chains(),
    ))
}

fn chains_to<const N: usize>(case: Case, functions: [Option<FunctionId>; N]) -> Vec<CallChain> {
    functions
        .into_iter()
        .flatten()
        .map(|id| case.chain_to(id))
        .collect()
}
