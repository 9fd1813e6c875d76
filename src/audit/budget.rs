//! Budgets: the user's own limits on kernels' resources and occupancy.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::FxHashSet;

use super::chain::Searches;
use super::fault::{Blame, Breach, Problem};
use super::{Fault, KernelCase};
use crate::manifest::{self, Manifest};
use crate::names::{self, PatternSet};
use crate::plan::{Analysis, Policy};
use crate::program::{Budget, Excess, Remark, Resource, Topic};
use crate::target::{Limiter, Target};

/// A manifest's budgets, and whether each has matched a kernel yet.
pub(crate) struct Budgets {
    path: String,
    entries: Vec<(manifest::BudgetEntry, AtomicBool)>,
    /// The kernel name pattern of each of `entries`.
    patterns: PatternSet,
    /// The kernel names seen while some budget had no match, from which its warning suggests the nearest.
    others: Mutex<BTreeSet<String>>,
    /// The GPUs audited so far. An unmatched budget for any other GPU gets no warning: it may apply in another run.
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
        let searches = Searches::new(&analysis.program, &analysis.solution);
        let mut judged = Vec::new();
        for case in KernelCase::all(analysis, &searches) {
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
            faults.extend(
                entry
                    .budget
                    .judge(&format!("{}:{}", self.path, entry.line), case),
            );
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

    /// Checks every selected kernel against the budget given on the command line.
    pub fn enforce_general(&self, budget: Budget, analysis: &Analysis) -> Vec<Fault> {
        if budget == Budget::default() {
            return Vec::new();
        }
        let searches = Searches::new(&analysis.program, &analysis.solution);
        let cases = KernelCase::all(analysis, &searches)
            .filter(|&case| !self.has_override(&self.applying_to(case)));
        cases
            .flat_map(|case| budget.judge("the command line", case))
            .collect()
    }

    /// The indices of the `entries` that apply to this kernel.
    fn applying_to(&self, case: KernelCase) -> Vec<usize> {
        let mut matching = self.patterns.matching(&case.kernel.name);
        matching.retain(|&index| {
            let wanted = self.entries[index].0.target;
            wanted.is_none_or(|gpu| case.program.target.fits(gpu))
        });
        matching
    }

    fn has_override(&self, entries: &[usize]) -> bool {
        entries.iter().any(|&index| self.entries[index].0.overrides)
    }

    /// A warning for each budget that matched no kernel. Call this after every program has been audited.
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
                .is_ok_and(|gpus| gpus.iter().any(|gpu| gpu.fits(wanted)))
        };
        idle.map(|(entry, _)| entry)
            .filter(move |entry| entry.target.is_none_or(has_met))
    }
}

type Broken = (Breach, Excess, Vec<Blame>);

impl Budget {
    /// A fault for each limit that the kernel breaks, once its descriptor is corrected.
    fn judge(&self, origin: &str, case: KernelCase) -> Vec<Fault> {
        if case.plan.policy == Policy::Keep || *self == Self::default() {
            return Vec::new();
        }
        let (need, after) = (&case.plan.need, &case.plan.after);
        let scratch = need.scratch.max(after.scratch().into());
        let lds = u64::from(after.largest_lds()) + u64::from(case.kernel.real_launch().dynamic_lds);
        let broken = [
            over(case, self.max_vgprs, Resource::Vgprs, need.vgprs.into()),
            over(case, self.max_sgprs, Resource::Sgprs, need.sgprs.into()),
            over(case, self.max_scratch, Resource::Scratch, scratch)
                .or_else(|| self.dynamic_stack(case)),
            over(case, self.max_lds, Resource::Lds, lds),
            spills(case, self.max_spills, Resource::Spills),
            spills(case, self.max_vgpr_spills, Resource::SpilledVgprs),
            spills(case, self.max_sgpr_spills, Resource::SpilledSgprs),
            self.occupancy(case),
        ];
        let fault = |(breach, excess, blames): Broken| {
            // A dynamic stack may stay within the budget, so it is only a warning unless the budget is zero.
            let may_fit = matches!(breach, Breach::DynamicStack { budget: 1.. });
            let origin = origin.to_owned();
            let fault = case.fault(Problem::OverBudget { origin, breach });
            let fault = fault.measured([excess]).blaming(blames);
            if may_fit { fault.doubted() } else { fault }
        };
        broken.into_iter().flatten().map(fault).collect()
    }

    fn dynamic_stack(&self, case: KernelCase) -> Option<Broken> {
        let budget = self
            .max_scratch
            .filter(|_| case.plan.need.open_ended || case.plan.after.dynamic_stack())?;
        let cause = case
            .usage()
            .unbounded_by()
            .map(|id| case.chain_to(id).into());
        let excess = Excess::new(Resource::DynamicStack, true, false);
        Some((
            Breach::DynamicStack { budget },
            excess,
            Vec::from_iter(cause),
        ))
    }

    fn occupancy(&self, case: KernelCase) -> Option<Broken> {
        let occupancy = case
            .plan
            .occupancy(case.program.target, case.kernel.real_launch());
        let budget = self
            .min_occupancy
            .filter(|&least| occupancy.waves < least)?;
        let resources: &[_] = match occupancy.limiter {
            Limiter::Vgprs => &[Resource::Vgprs, Resource::Agprs],
            Limiter::Sgprs => &[Resource::Sgprs],
            _ => &[],
        };
        let excess = Excess::new(Resource::Occupancy, budget, occupancy.waves);
        Some((
            Breach::TooFewWaves(occupancy.limiter),
            excess,
            chains_behind(case, resources),
        ))
    }
}

fn over(case: KernelCase, budget: Option<u32>, resource: Resource, taken: u64) -> Option<Broken> {
    let budget = budget.filter(|&budget| taken > budget.into())?;
    Some((
        Breach::Over,
        Excess::new(resource, taken, budget),
        chains_behind(case, &[resource]),
    ))
}

/// A spill budget applies to the kernel and to each callee separately, since it is unknown how often each runs.
fn spills(case: KernelCase, budget: Option<u32>, resource: Resource) -> Option<Broken> {
    let budget = budget?;
    let own = case.kernel.spills().unwrap_or_default();
    let own_count = match resource {
        Resource::SpilledVgprs => own.vgprs.into(),
        Resource::SpilledSgprs => own.sgprs.into(),
        _ => own.total(),
    };
    let below = case.usage().peak(resource);
    let count = Some(own_count.max(below.value.into())).filter(|&count| count > budget.into())?;
    let callee = below.set_by.filter(|_| count > own_count);
    let spills = callee
        .and_then(|id| case.program[id].frame_use.as_ref())
        .map_or(own, |it| it.spills);
    let blames = Vec::from_iter(callee.map(|id| case.chain_to(id).into()));
    Some((
        Breach::Spills { spills, callee },
        Excess::new(resource, count, budget),
        blames,
    ))
}

fn chains_behind(case: KernelCase, resources: &[Resource]) -> Vec<Blame> {
    let blames = resources
        .iter()
        .filter_map(|&resource| case.blame(resource));
    blames.map(|blame| blame.chain.into()).collect()
}
