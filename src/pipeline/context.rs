//! The options, checked and ready to apply to each program of a command's input.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::levels::Levels;
use super::{Loaded, Options};
use crate::audit::budget::Budgets;
use crate::audit::waivers::Waivers;
use crate::audit::{self, Cleared, Fault, Purpose, Rule, Severity, audit};
use crate::error::{Error, Result};
use crate::input::{Declined, Input, ProgressCallback, Selection, Site, file, text};
use crate::manifest::{Manifest, Matches};
use crate::names::{self, Pattern};
use crate::parallel;
use crate::plan::{Analysis, Policy};
use crate::program::{ExpectedLaunch, Program};
use crate::report::{CodeObject, Finding, Report};

pub(crate) struct Context<'o> {
    pub options: &'o Options,
    pub targets: Selection<'o>,
    /// The user's manifest, or an empty one if none was given.
    pub manifest: Manifest,
    manifest_matches: Matches,
    budgets: Budgets,
    waivers: Waivers,
    /// Whether the spills of callees are counted, which takes a second reading of their code.
    pub counts_callee_spills: bool,
    levels: Levels,
    /// The `--kernel` filters, each with whether it has matched.
    kernels: Vec<(Pattern, AtomicBool)>,
    declined_kernels: Declined,
}

impl<'o> Context<'o> {
    pub fn new(options: &'o Options) -> Result<Self> {
        let targets = Selection::new(&options.targets)?;
        let manifest = match (&options.manifest, &options.manifest_text) {
            (None, None) => Manifest::default(),
            (Some(path), None) => text::read_manifest(Input::Path(path))?,
            (None, Some(held)) => text::read_manifest(Input::Held(held.as_bytes()))?,
            (Some(_), Some(_)) => {
                return Err(Error::Usage(
                    "give a manifest as a path or as text, not both".to_owned(),
                ));
            }
        };
        Ok(Self {
            options,
            targets,
            manifest_matches: Matches::new(&manifest),
            budgets: Budgets::of(&manifest),
            waivers: Waivers::of(&manifest).map_err(Error::in_manifest(&manifest.path))?,
            counts_callee_spills: options.budget.limits_spills()
                || manifest
                    .budgets
                    .iter()
                    .any(|entry| entry.budget.limits_spills()),
            levels: Levels::new(&options.deny, &options.allow).map_err(Error::Usage)?,
            manifest,
            kernels: options
                .kernels
                .iter()
                .map(|text| (Pattern::new(text), false.into()))
                .collect(),
            declined_kernels: Declined::default(),
        })
    }

    /// Creates a context that counts the spills of callees, whether or not a budget limits them.
    pub fn with_callee_spills(options: &'o Options) -> Result<Self> {
        Ok(Self {
            counts_callee_spills: true,
            ..Self::new(options)?
        })
    }

    pub fn progress(&self) -> Option<&ProgressCallback> {
        self.options.progress.as_deref()
    }

    pub fn wants_kernel(&self, symbol: &str) -> bool {
        let mut wanted = self.kernels.is_empty();
        for (pattern, matched) in &self.kernels {
            if pattern.matches(symbol) {
                matched.store(true, Relaxed);
                wanted = true;
            } else if !matched.load(Relaxed) {
                self.declined_kernels.add(symbol);
            }
        }
        wanted
    }

    /// Amends, solves and plans a program. `unselected` is for the kernels that `--kernel` leaves out.
    pub(super) fn solve<'a>(
        &self,
        mut program: Program<'a>,
        unselected: Policy,
    ) -> Result<Analysis<'a>> {
        self.manifest
            .apply(&mut program, &self.manifest_matches)
            .map_err(Error::in_manifest(&self.manifest.path))?;
        program.take_leaf_frames_from_notes();
        program.runtime_stack = self.options.stack_limit;
        let of_all = ExpectedLaunch {
            workgroup_size: self.options.workgroup_size,
            is_own_size: false,
            dynamic_lds: self.options.dynamic_lds,
        };
        for kernel in &mut program.kernels {
            kernel.expected = kernel.expected.or(of_all);
        }
        let selected = if self.options.tighten {
            Policy::Tighten
        } else {
            Policy::Raise
        };
        let mut analysis = Analysis::new(program, |kernel| {
            if self.wants_kernel(&kernel.name) {
                selected
            } else {
                unselected
            }
        });
        self.waivers.match_kernels(&mut analysis);
        Ok(analysis)
    }

    /// Audits a program, and returns its entry for the report.
    pub fn describe(&self, loaded: &Loaded) -> CodeObject {
        let Loaded {
            site,
            analysis,
            purpose,
            ..
        } = loaded;
        let (object, faults) = parallel::both(
            analysis.plans.len(),
            || without_findings(site, analysis, *purpose),
            || audit(analysis, *purpose),
        );
        CodeObject {
            findings: self.findings(analysis, *purpose, faults),
            ..object
        }
    }

    /// Audits a program for a command that writes, and returns `Cleared` unless a finding is an error. Warnings that
    /// count as errors only when writing are left to [`Self::approve`], since the file may turn out to need no change.
    pub fn clear<'c, 'a>(
        &self,
        site: &Site,
        analysis: &'c Analysis<'a>,
    ) -> (CodeObject, Option<Cleared<'c, 'a>>) {
        let (mut faults, cleared) = audit::clear(analysis, &self.waivers);
        // Recursion is no obstacle to a correction, so it is looked for only on request.
        if self.levels.denies(Rule::Recursion) {
            let checked = audit(analysis, Purpose::Check).into_iter();
            faults.extend(checked.filter(|fault| fault.problem.rule() == Rule::Recursion));
        }
        let object = CodeObject {
            findings: self.findings(analysis, Purpose::Correct, faults),
            ..without_findings(site, analysis, Purpose::Correct)
        };
        let has_error = object
            .findings
            .iter()
            .any(|finding| finding.severity == Severity::Error && !finding.is_refused_doubt);
        (object, cleared.filter(|_| !has_error))
    }

    pub fn protect_manifest(&self, output: &Path) -> Result<()> {
        file::protect(self.options.manifest.as_deref(), output)
    }

    fn findings(&self, analysis: &Analysis, purpose: Purpose, faults: Vec<Fault>) -> Vec<Finding> {
        let word = |fault| {
            Finding::of(
                self.waivers.apply(fault, &analysis.program),
                &analysis.program,
            )
        };
        let mut findings: Vec<_> = faults.into_iter().map(word).collect();
        if purpose == Purpose::Correct {
            findings.iter_mut().for_each(Finding::refuse_doubt);
        }
        // Mark these errors as denied: whoever gives a budget on the command line wants a breach to fail the command.
        let over_flags = self
            .budgets
            .enforce_general(self.options.budget, analysis)
            .into_iter()
            .map(word);
        findings.extend(over_flags.map(|finding| Finding {
            denied: finding.severity == Severity::Error,
            ..finding
        }));
        findings.extend(self.budgets.enforce(analysis).into_iter().map(word));
        self.levels.apply(&mut findings, purpose);
        findings
    }

    /// Checks a program that a manifest describes against that manifest's own budgets.
    pub fn enforce_budgets_of(
        &self,
        manifest: &Manifest,
        analysis: &Analysis,
        object: &mut CodeObject,
    ) {
        let budgets = Budgets::of(manifest);
        object.findings.extend(
            budgets
                .enforce(analysis)
                .into_iter()
                .map(|fault| Finding::of(fault, &analysis.program)),
        );
        object
            .findings
            .extend(budgets.unmatched().iter().map(Finding::from));
        self.levels.apply(&mut object.findings, Purpose::Check);
    }

    /// Completes a report. Call this after every program has been analysed.
    pub fn finish(&self, report: Report) -> Result<Report> {
        self.complete(report, Purpose::Check)
    }

    /// Adds a warning for each name in the manifest that no program has matched.
    pub fn with_unmatched_names(&self, mut report: Report) -> Report {
        if let Some(first) = report.code_objects.first_mut() {
            let unmatched = self.manifest_matches.unmatched(&self.manifest);
            first.findings.extend(unmatched.iter().map(Finding::from));
            first
                .findings
                .extend(self.budgets.unmatched().iter().map(Finding::from));
            first.findings.extend(
                self.waivers
                    .unmatched()
                    .map(|remark| Finding::from(&remark)),
            );
        }
        report
    }

    fn complete(&self, mut report: Report, purpose: Purpose) -> Result<Report> {
        if report.failures.is_empty() {
            self.require_matches()?;
        }
        report = self.with_unmatched_names(report);
        // Apply the levels again, for the findings that were added after `describe`.
        for object in &mut report.code_objects {
            self.levels.apply(&mut object.findings, purpose);
        }
        Ok(report)
    }

    /// Completes a report of corrected kernels, and fails if any finding is an error.
    pub fn accept(&self, report: Report) -> Result<Report> {
        let report = self.complete(report, Purpose::Correct)?;
        if report.has_errors() {
            return Err(Error::Rejected(report.into()));
        }
        Ok(report)
    }

    /// Like `accept`, for a command that writes. It also fails if a manifest entry that gives register counts, a frame
    /// size or calls matched no function.
    pub fn approve(&self, report: Report) -> Result<Report> {
        let report = self.accept(report)?;
        if !report.code_objects.is_empty() && self.manifest_matches.lost_facts(&self.manifest) {
            let unmatched = self.manifest_matches.unmatched(&self.manifest);
            let lines: Vec<_> = unmatched.into_iter().map(|name| name.message).collect();
            return Err(Error::Usage(format!(
                "{}\n  help: nothing was written, since kernels could be left short; \
                 correct the name, or give its entry `optional: true`",
                lines.join("\n  ")
            )));
        }
        Ok(report)
    }

    /// Fails if a `--target` or `--kernel` filter selected nothing, so that a typo cannot pass for a clean result.
    pub fn require_matches(&self) -> Result<()> {
        self.targets.require_a_match()?;
        let Some((pattern, _)) = self
            .kernels
            .iter()
            .find(|(_, matched)| !matched.load(Relaxed))
        else {
            return Ok(());
        };
        let others = self.declined_kernels.names();
        let nearest = names::nearest(
            &pattern.text,
            others.iter().flat_map(|name| names::spellings(name)),
        );
        let hint = nearest.map(|name| format!("; the nearest is `{}`", names::printable(&name)));
        Err(Error::Usage(format!(
            "no kernel matches `{}`{}",
            pattern.text,
            hint.unwrap_or_default()
        )))
    }
}

fn without_findings(site: &Site, analysis: &Analysis, purpose: Purpose) -> CodeObject {
    CodeObject::new(site.path.clone(), site.origin_text(), analysis, purpose)
}
