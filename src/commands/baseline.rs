//! A baseline: the budget findings and warnings that a code base has today, so that a gate fails only
//! on new or worse ones. `docs/rules.md` has the format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::input::file;
use crate::names::{ShortNames, digest, printable, without_unit_hash};
use crate::report::{CodeObject, Field, Finding, Kernel, Report, Rule, Severity};

const HEADER: &str = "kdlink baseline";
const VERSION: &str = "1";
/// With these two lengths, a file of 10,000 entries is under 500 KB, and its odds of a digest collision are 1 in 5e6.
const DIGEST_DIGITS: usize = 12;
const LABEL_LENGTH: usize = 24;
const NO_FIGURE: &str = "-";

/// The recorded findings. The entries of each key are sorted, the worst first.
#[derive(Default)]
pub(crate) struct Baseline(BTreeMap<Key, Vec<Entry>>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    target: String,
    rule: String,
    figure: String,
    /// The digest of the kernel's symbol, or of the empty string for a finding that concerns no kernel.
    digest: String,
}

struct Entry {
    amount: u64,
    /// For human readers: the kernel's symbol, or the start of its name if the entry was read from a file.
    label: String,
    /// Whether entries with this key are different kernels, as `static` kernels of one name are. Otherwise they are
    /// copies of one kernel, and only the worst is kept.
    is_distinct: bool,
}

impl Key {
    fn is_worse(&self, amount: u64, than: u64) -> bool {
        if self.figure == Field::Occupancy.name() {
            amount < than
        } else {
            amount > than
        }
    }
}

impl Baseline {
    pub fn of(report: &Report) -> Self {
        let mut baseline = Self::default();
        for object in &report.code_objects {
            let kernels = by_symbol(&object.kernels);
            let target = &*object.target_id;
            for (key, entry) in object
                .findings
                .iter()
                .flat_map(|finding| entries(finding, target, &kernels))
            {
                baseline.add(key, entry);
            }
        }
        baseline
    }

    fn add(&mut self, key: Key, entry: Entry) {
        let known = self.0.entry(key.clone()).or_default();
        let rank = known.partition_point(|other| !key.is_worse(entry.amount, other.amount));
        let is_distinct = entry.is_distinct;
        known.insert(rank, entry);
        if !is_distinct {
            known.truncate(1);
        }
    }

    /// Whether each of `today`'s entries for a key is matched by a recorded entry that is at least as bad.
    fn covers(&self, key: &Key, today: &[Entry]) -> bool {
        self.0.get(key).is_some_and(|known| {
            today.len() <= known.len()
                && today
                    .iter()
                    .zip(known)
                    .all(|(entry, known)| !key.is_worse(entry.amount, known.amount))
        })
    }

    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(Error::at(path))?;
        let text = crate::text::decode(&bytes);
        let lines = text
            .lines()
            .flat_map(|line| line.split('\r'))
            .map(str::trim)
            .zip(1..);
        let mut lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        match lines
            .next()
            .and_then(|(line, _)| line.strip_prefix(HEADER))
            .map(str::trim)
        {
            Some(VERSION) => {}
            Some(_) => {
                return Err(Error::file(
                    path.display(),
                    format!("this kdlink reads only baselines of version {VERSION}"),
                ));
            }
            None => {
                return Err(Error::file(
                    path.display(),
                    "this is no baseline; --write-baseline makes one",
                ));
            }
        }
        let (mut baseline, mut section) = (Self::default(), None);
        for (line, number) in lines {
            let damaged = || {
                Error::file(
                    format_args!("{}:{number}", path.display()),
                    "expected `[GPU RULE FIGURE]`, or below that `DIGEST AMOUNT NAME`",
                )
            };
            if let Some(words) = line
                .strip_prefix('[')
                .and_then(|rest| rest.strip_suffix(']'))
            {
                let words = Vec::from_iter(words.split_whitespace().map(str::to_owned));
                section = Some(<[String; 3]>::try_from(words).map_err(|_| damaged())?);
                continue;
            }
            let [target, rule, figure] = section.clone().ok_or_else(damaged)?;
            let mut words = line.split_whitespace();
            let digest = words
                .next()
                .filter(|word| word.len() == DIGEST_DIGITS)
                .ok_or_else(damaged)?
                .to_owned();
            let amount = words
                .next()
                .and_then(|word| word.parse().ok())
                .ok_or_else(damaged)?;
            let label = Vec::from_iter(words).join(" ");
            baseline.add(
                Key {
                    target,
                    rule,
                    figure,
                    digest,
                },
                Entry {
                    amount,
                    label,
                    is_distinct: true,
                },
            );
        }
        Ok(baseline)
    }

    /// Writes the baseline to `path`. `report` must be the report that was passed to [`of`](Self::of).
    pub fn write(&self, path: &Path, report: &Report) -> Result<()> {
        let names = ShortNames::new(report.kernels().map(|(_, kernel)| &*kernel.name));
        let label = |symbol| {
            let name = names.template(symbol);
            let own_name = name
                .rsplit("::")
                .next()
                .filter(|_| name.len() > LABEL_LENGTH);
            String::from_iter(own_name.unwrap_or(name).chars().take(LABEL_LENGTH))
        };
        let mut sections = BTreeMap::<_, Vec<_>>::new();
        for (key, entries) in &self.0 {
            let section = sections
                .entry((&key.target, &key.rule, &key.figure))
                .or_default();
            section.extend(
                entries
                    .iter()
                    .map(|entry| (label(&entry.label), &key.digest, entry.amount)),
            );
        }
        // Writing to a string cannot fail.
        let mut text = format!("{HEADER} {VERSION}\n");
        for ((target, rule, figure), mut rows) in sections {
            rows.sort();
            let _ = writeln!(text, "\n[{target} {rule} {figure}]");
            for (label, digest, amount) in rows {
                let _ = writeln!(text, "{digest} {amount} {label}");
            }
        }
        file::replace(path, [text.as_bytes()], None)
    }

    /// Takes the findings that are no worse than recorded out of `report`, and gives their number.
    pub fn excuse(&self, report: &mut Report) -> usize {
        let (today, mut excused) = (Self::of(report), 0);
        let covered = today
            .0
            .iter()
            .filter(|(key, entries)| self.covers(key, entries));
        let covered = BTreeSet::from_iter(covered.map(|(key, _)| key));
        for object in &mut report.code_objects {
            let target = object.target_id.to_owned();
            let CodeObject {
                kernels, findings, ..
            } = object;
            let kernels = by_symbol(kernels);
            findings.retain(|finding| {
                let entries = entries(finding, &target, &kernels);
                let is_known = |(key, entry): &(Key, Entry)| {
                    covered.contains(key)
                        || !entry.is_distinct && self.covers(key, std::slice::from_ref(entry))
                };
                let is_excused = !entries.is_empty() && entries.iter().all(is_known);
                excused += usize::from(is_excused);
                !is_excused
            });
        }
        excused
    }

    /// A line for each entry that `report` has no finding for.
    pub fn outdated_by(&self, report: &Report) -> Vec<String> {
        let today = Self::of(report);
        let gone = self
            .0
            .iter()
            .filter(|(key, _)| !today.0.contains_key(key))
            .flat_map(|(key, entries)| entries.iter().map(move |entry| (key, entry)));
        let line = |(key, entry): (&Key, &Entry)| {
            format!(
                "[{} {} {}] {} {}",
                key.target, key.rule, key.figure, key.digest, entry.label
            )
        };
        gone.map(|pair| printable(&line(pair)).into_owned())
            .collect()
    }
}

fn by_symbol(kernels: &[Kernel]) -> FxHashMap<&str, &Kernel> {
    kernels
        .iter()
        .map(|kernel| (&*kernel.name, kernel))
        .collect()
}

/// The entries that a baseline must hold to excuse a finding. Returns none, so that the finding is never excused, for a
/// note and for every rule that can mean a wrong descriptor, even where the finding is only a warning.
fn entries(
    finding: &Finding,
    target: &str,
    kernels: &FxHashMap<&str, &Kernel>,
) -> Vec<(Key, Entry)> {
    if finding.severity == Severity::Note
        || finding.rule.severity() == Severity::Error && finding.rule != Rule::OverBudget
    {
        return Vec::new();
    }
    let mut figures = Vec::from_iter(finding.figures.iter().map(|excess| match excess.field {
        Field::Occupancy => (excess.field.name(), excess.available),
        _ => (excess.field.name(), excess.needed),
    }));
    // A scratch finding omits a dynamic stack. Record that as a figure too, so that gaining one counts as worse.
    let kernel = finding
        .kernel
        .as_deref()
        .and_then(|symbol| kernels.get(symbol));
    if finding
        .figures
        .iter()
        .any(|excess| excess.field == Field::Scratch)
        && kernel
            .is_some_and(|kernel| kernel.required.dynamic_stack || kernel.allocated.dynamic_stack)
    {
        figures.push((Field::DynamicStack.name(), 1));
    }
    if figures.is_empty() {
        figures.push((NO_FIGURE, 1));
    }

    let symbol = finding.kernel.as_deref().unwrap_or_default();
    let subject = without_unit_hash(symbol);
    // `_ZL` and `_GLOBAL__N_` are the C++ manglings of `static` and of an anonymous namespace.
    let is_distinct = symbol.is_empty()
        || subject != symbol
        || symbol.starts_with("_ZL")
        || symbol.contains("_GLOBAL__N_");
    let mut digest = digest(subject);
    digest.truncate(DIGEST_DIGITS);
    let entry = |(figure, amount): (&str, u64)| {
        let key = Key {
            target: target.to_owned(),
            rule: finding.rule.name().to_owned(),
            figure: figure.to_owned(),
            digest: digest.clone(),
        };
        (
            key,
            Entry {
                amount,
                label: symbol.to_owned(),
                is_distinct,
            },
        )
    };
    figures.into_iter().map(entry).collect()
}
