//! Links one GPU's code, with as few of its modules merged as will make it right.
//!
//! Each module is first compiled by itself, which an edit repeats only for that module. Some programs
//! cannot be made right so: a compiler gives LDS addresses, and fits callees to a launch bound, only
//! within a module. Then the modules that the failing kernels reach are merged, and if that is not
//! enough, all of them are. That last try is the link that the compiler would have made.

use rustc_hash::FxHashMap;

use super::device::{Attempts, DeviceLink, ReadModule};
use super::run::Stop;
use super::{Launch, Mode};
use crate::bitcode::{Bitcode, sized_elsewhere, stem};
use crate::commands::link::job::LinkOutput;
use crate::driver::interrupt;
use crate::error::{Error, Result};
use crate::graph::Reach;
use crate::lld::lto;
use crate::names::readable;
use crate::report::{CodeObject, Finding, Rule, Severity};

/// How often the part that is merged may grow before all is.
const PARTIAL_TRIES: usize = 2;

pub(super) struct LinkedGpu {
    pub described: CodeObject,
    pub output: LinkOutput,
    /// Why some modules were merged.
    pub note: Option<String>,
}

pub(super) fn link(link: &DeviceLink, launch: &Launch) -> Result<LinkedGpu, Stop> {
    let modules = link.read_modules()?;
    let attempts = Attempts::new(link, &modules, launch)?;
    let is_thin = |read: &ReadModule| {
        launch.mode != Mode::Lto && read.bitcode.as_ref().is_some_and(Bitcode::can_be_thin)
    };
    let mut thin: Vec<bool> = modules.iter().map(is_thin).collect();
    let (mut reason, mut tries) = (merge_for_lds_sizes(&modules, &mut thin), 0);
    loop {
        let result = run(&attempts, &thin);
        if interrupt::is_pending() {
            return Err(Stop::Interrupted);
        }
        if result.is_err() {
            attempts.require_recent_lld()?;
        }
        let obstacles = result
            .as_ref()
            .map_or(Vec::new(), |(described, _)| obstacles(described));
        let may_be_cured = !obstacles.is_empty()
            || matches!(result, Err(Error::DoesNotLink(_) | Error::Linker(_)));
        if !may_be_cured || !thin.contains(&true) {
            let (mut described, output) = result?;
            drop_harmless_warnings(&mut described);
            let note = reason.map(|reason: String| note(&modules, &described, &thin, &reason));
            return Ok(LinkedGpu {
                described,
                output,
                note,
            });
        }
        reason.get_or_insert_with(|| match &result {
            Ok(_) => obstacles
                .iter()
                .filter_map(|finding| finding.message.lines().next())
                .take(1)
                .collect(),
            // lld's warnings come before its errors.
            Err(error) => {
                let message = error.to_string();
                message
                    .lines()
                    .min_by_key(|line| !line.contains("error"))
                    .unwrap_or_default()
                    .to_owned()
            }
        });
        let concerned = modules_concerned(&modules, &obstacles);
        tries += 1;
        if tries <= PARTIAL_TRIES && concerned.iter().any(|&index| thin[index]) {
            concerned.into_iter().for_each(|index| thin[index] = false);
        } else {
            thin.fill(false);
        }
    }
}

/// Merges the modules that must see each other to know an LDS variable's size, and says why if there are any.
fn merge_for_lds_sizes(modules: &[ReadModule], thin: &mut [bool]) -> Option<String> {
    let bitcodes = modules.iter().enumerate();
    let mut reason = None;
    for (name, pair) in
        sized_elsewhere(bitcodes.filter_map(|(index, read)| Some((index, read.bitcode.as_ref()?))))
    {
        for index in pair {
            if std::mem::take(&mut thin[index]) {
                reason.get_or_insert_with(|| {
                    format!("the LDS variable `{}` would have no size", readable(name))
                });
            }
        }
    }
    reason
}

/// lld warns of a trap for LDS in a copy of a function that was inlined everywhere, and that no kernel
/// reaches. Where a kernel does reach one, there is a finding of kdlink's own.
fn drop_harmless_warnings(described: &mut CodeObject) {
    described.findings.retain_mut(|finding| {
        if finding.rule == Rule::Linker {
            finding.message = lto::without_trap_warnings(&finding.message);
        }
        !finding.message.is_empty()
    });
}

/// The findings that compiling modules together may remove. A doubt about LDS is one too.
fn obstacles(described: &CodeObject) -> Vec<&Finding> {
    let is_obstacle = |finding: &&Finding| match finding.rule {
        Rule::LdsConflict => true,
        Rule::OverBudget => false,
        rule => rule.severity() == Severity::Error && finding.severity == Severity::Error,
    };
    described.findings.iter().filter(is_obstacle).collect()
}

/// Functions of the device library are copied into every module that calls them, and lld folds the
/// copies. Equal code proves neither equal frames nor the same LDS variables. Where folding may be what
/// leaves a doubt, the copies are kept.
fn run(attempts: &Attempts, thin: &[bool]) -> Result<(CodeObject, LinkOutput)> {
    if attempts.is_whole(thin) {
        return attempts.run_lld(thin, &[]);
    }
    let (described, output) = attempts.run_lld(thin, &["--icf=safe".into()])?;
    let has = |rule| {
        described
            .findings
            .iter()
            .any(|finding| finding.rule == rule)
    };
    let doubts_frames =
        (has(Rule::UnknownFrame) || has(Rule::NotTightened)) && obstacles(&described).is_empty();
    // With every module in the cache, another try costs less than merging any.
    if doubts_frames || has(Rule::LdsConflict) && !thin.contains(&false) {
        return attempts.run_lld(thin, &[]);
    }
    Ok((described, output))
}

/// The modules that define a function of these findings, and all that those modules name in turn.
fn modules_concerned(modules: &[ReadModule], obstacles: &[&Finding]) -> Vec<usize> {
    let mut definers: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
    for (index, read) in modules.iter().enumerate() {
        for name in read.bitcode.iter().flat_map(Bitcode::defined_functions) {
            definers.entry(stem(name)).or_default().push(index);
        }
    }
    let modules_with = |name: &str| definers.get(stem(name)).into_iter().flatten().copied();
    let named = obstacles
        .iter()
        .flat_map(|finding| finding.kernel.iter().chain(&finding.chain))
        .map(String::as_str);
    Reach::new(named.flat_map(modules_with), |index: usize| {
        let declared = modules[index]
            .bitcode
            .iter()
            .flat_map(Bitcode::declared_functions);
        declared.flat_map(modules_with)
    })
    .nodes
}

fn note(modules: &[ReadModule], described: &CodeObject, thin: &[bool], reason: &str) -> String {
    let merged = modules
        .iter()
        .zip(thin)
        .filter(|(read, is_thin)| read.bitcode.is_some() && !**is_thin);
    format!(
        "{}: compiled {} of {} files as a whole; file by file, {reason}",
        described.target_id,
        merged.count(),
        thin.len()
    )
}
