//! The options, checked and ready to apply to each program of a command's input.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Options;
use super::load::read_manifest;
use crate::audit::budget::Budgets;
use crate::audit::levels::Levels;
use crate::audit::{self, Cleared, Finding, Purpose, Rule, Severity, audit};
use crate::error::{Error, Result};
use crate::file;
use crate::manifest::{Manifest, Matches};
use crate::names::{self, Pattern};
use crate::plan::{Analysis, Policy};
use crate::program::Program;
use crate::report::{CodeObject, Report};
use crate::target::Target;

pub(crate) struct Context<'o> {
    pub options: &'o Options,
    /// Empty if none was given.
    pub manifest: Manifest,
    manifest_matches: Matches,
    budgets: Budgets,
    levels: Levels,
    kernels: Vec<(Pattern, AtomicBool)>,
    target_matched: AtomicBool,
    /// What the filters turned down, for the message if they accept nothing.
    other_targets: Mutex<BTreeSet<String>>,
    other_kernels: Mutex<BTreeSet<String>>,
}

impl<'o> Context<'o> {
    pub fn new(options: &'o Options) -> Result<Self> {
        for target in &options.targets {
            Target::parse(target).map_err(|cause| Error::Usage(format!("--target: {cause}")))?;
        }
        let manifest = options.manifest.as_deref().map(read_manifest);
        let manifest = manifest.transpose()?.unwrap_or_default();
        Ok(Self {
            options,
            manifest_matches: Matches::new(&manifest),
            budgets: Budgets::of(&manifest),
            levels: Levels::new(&options.deny, &options.allow).map_err(Error::Usage)?,
            manifest,
            kernels: (options.kernels.iter())
                .map(|text| (Pattern::new(text), false.into()))
                .collect(),
            target_matched: options.targets.is_empty().into(),
            other_targets: Mutex::default(),
            other_kernels: Mutex::default(),
        })
    }

    pub fn wants_target(&self, target: Target) -> bool {
        let filters = &self.options.targets;
        let wanted = filters.is_empty() || filters.iter().any(|filter| target.matches(filter));
        match wanted {
            true => self.target_matched.store(true, Relaxed),
            false => remember(&self.other_targets, &target.to_string()),
        }
        wanted
    }

    /// Whether an entry whose id names `processor` can be passed over unread.
    pub fn rules_out(&self, processor: &str) -> bool {
        let names =
            |filter: &String| Target::parse(filter).is_ok_and(|t| t.processor.name() == processor);
        let ruled_out = !self.options.targets.is_empty() && !self.options.targets.iter().any(names);
        if ruled_out {
            remember(&self.other_targets, processor);
        }
        ruled_out
    }

    pub fn wants_kernel(&self, symbol: &str) -> bool {
        let mut wanted = self.kernels.is_empty();
        for (pattern, matched) in &self.kernels {
            if pattern.matches(symbol) {
                matched.store(true, Relaxed);
                wanted = true;
            } else if !matched.load(Relaxed) {
                remember(&self.other_kernels, symbol);
            }
        }
        wanted
    }

    /// Amends, solves and plans a program. Kernels that `--kernel` does not select get `others`.
    pub fn analyse<'a>(&self, mut program: Program<'a>, others: Policy) -> Result<Analysis<'a>> {
        (self.manifest.apply(&mut program, &self.manifest_matches))
            .map_err(Error::in_manifest(&self.manifest.path))?;
        let selected = if self.options.tighten {
            Policy::Tighten
        } else {
            Policy::Raise
        };
        Ok(Analysis::new(program, |kernel| {
            match self.wants_kernel(&kernel.name) {
                true => selected,
                false => others,
            }
        }))
    }

    /// An analysis as a part of a report, with its findings.
    pub fn describe(
        &self,
        path: String,
        origin: Option<String>,
        analysis: &Analysis,
        purpose: Purpose,
    ) -> CodeObject {
        let findings = audit(analysis, purpose, self.options.stack_limit);
        self.with_findings(path, origin, analysis, purpose, findings)
    }

    /// The same for a command that writes, with the leave to do so unless some finding is an error.
    pub fn clear<'c, 'a>(
        &self,
        path: String,
        origin: Option<String>,
        analysis: &'c Analysis<'a>,
    ) -> (CodeObject, Option<Cleared<'c, 'a>>) {
        let (mut findings, cleared) = audit::clear(analysis, self.options.stack_limit);
        // Recursion is no obstacle to a correction, so it is looked for only on request.
        if self.levels.denies(Rule::Recursion) {
            let checked = audit(analysis, Purpose::Check, self.options.stack_limit).into_iter();
            findings.extend(checked.filter(|finding| finding.rule == Rule::Recursion));
        }
        let object = self.with_findings(path, origin, analysis, Purpose::Correct, findings);
        let has_error = object
            .findings
            .iter()
            .any(|finding| finding.severity == Severity::Error);
        (object, cleared.filter(|_| !has_error))
    }

    /// Refuses an output that is the manifest.
    pub fn protect_manifest(&self, output: &Path) -> Result<()> {
        file::protect(self.options.manifest.as_deref(), output)
    }

    fn with_findings(
        &self,
        path: String,
        origin: Option<String>,
        analysis: &Analysis,
        purpose: Purpose,
        mut findings: Vec<Finding>,
    ) -> CodeObject {
        findings.extend(self.options.budget.enforce(analysis));
        findings.extend(self.budgets.enforce(analysis));
        self.levels.apply(&mut findings, purpose);
        CodeObject {
            findings,
            ..CodeObject::new(path, origin, analysis, purpose == Purpose::Correct)
        }
    }

    /// Holds a program that a manifest describes to that manifest's own budgets.
    pub fn enforce_budgets_of(
        &self,
        manifest: &Manifest,
        analysis: &Analysis,
        object: &mut CodeObject,
    ) {
        let budgets = Budgets::of(manifest);
        object.findings.extend(budgets.enforce(analysis));
        object.findings.extend(budgets.unmatched());
        self.levels.apply(&mut object.findings, Purpose::Check);
    }

    /// Completes a report once every program has been seen.
    pub fn finish(&self, report: Report) -> Result<Report> {
        self.complete(report, Purpose::Check)
    }

    /// Adds a warning for each name in the manifest that no program has matched.
    pub fn with_unmatched_names(&self, mut report: Report) -> Report {
        if let Some(first) = report.code_objects.first_mut() {
            let unmatched = self.manifest_matches.unmatched(&self.manifest);
            first.findings.extend(unmatched.iter().map(Finding::from));
            first.findings.extend(self.budgets.unmatched());
        }
        report
    }

    fn complete(&self, mut report: Report, purpose: Purpose) -> Result<Report> {
        if report.failures.is_empty() {
            self.require_matches()?;
        }
        report = self.with_unmatched_names(report);
        // Again, for the findings that were added after `describe`.
        for object in &mut report.code_objects {
            self.levels.apply(&mut object.findings, purpose);
        }
        Ok(report)
    }

    /// The same for corrected figures, which are of no use if anything is wrong.
    pub fn accept(&self, report: Report) -> Result<Report> {
        let report = self.complete(report, Purpose::Correct)?;
        if report.has_errors() {
            return Err(Error::Rejected(report.into()));
        }
        Ok(report)
    }

    /// The same for a command that writes them, which must not lose a fact of the manifest either.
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

    pub fn require_target(&self) -> Result<()> {
        if self.target_matched.load(Relaxed) {
            return Ok(());
        }
        Err(Error::Usage(format!(
            "there is no code for {}; the input has {}",
            self.options.targets.join(" or "),
            names::printable(&remembered(&self.other_targets).join(", "))
        )))
    }

    /// A filter that selects nothing is a mistake, and must not pass for a clean result.
    pub fn require_matches(&self) -> Result<()> {
        self.require_target()?;
        let Some((pattern, _)) = self
            .kernels
            .iter()
            .find(|(_, matched)| !matched.load(Relaxed))
        else {
            return Ok(());
        };
        let others = remembered(&self.other_kernels);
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

fn remember(names: &Mutex<BTreeSet<String>>, name: &str) {
    if let Ok(mut names) = names.lock() {
        names.insert(name.to_owned());
    }
}

fn remembered(names: &Mutex<BTreeSet<String>>) -> Vec<String> {
    names
        .lock()
        .map_or(Vec::new(), |names| names.iter().cloned().collect())
}
