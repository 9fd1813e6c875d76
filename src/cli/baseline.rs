//! `--baseline` and `--write-baseline`.

use std::path::PathBuf;

use crate::Options;
use crate::commands::baseline::Baseline;
use crate::error::Result;
use crate::input::file;
use crate::report::Report;

const SHOWN_OUTDATED: usize = 20;

#[derive(clap::Args)]
pub struct BaselineFlags {
    /// Leave out the budget findings and warnings that are no worse than this file records
    #[arg(long, value_name = "FILE", help_heading = "Baseline")]
    baseline: Option<PathBuf>,
    /// Record today's budget findings and warnings in this file
    #[arg(
        long,
        value_name = "FILE",
        conflicts_with = "baseline",
        help_heading = "Baseline"
    )]
    write_baseline: Option<PathBuf>,
}

impl BaselineFlags {
    /// Comes before the inputs are read, so that a wrong file is refused at once.
    pub fn read(&self, inputs: &[PathBuf], options: &Options) -> Result<Option<Baseline>> {
        if let Some(path) = &self.write_baseline {
            file::protect(
                inputs.iter().chain(&options.manifest).map(PathBuf::as_path),
                path,
            )?;
        }
        self.baseline.as_deref().map(Baseline::read).transpose()
    }

    /// Gives the notes for the user. `read` is what [`Self::read`] gave.
    /// `is_whole` says that no flag has left out a GPU or a kernel.
    pub fn apply(
        &self,
        read: Option<Baseline>,
        report: &mut Report,
        is_whole: bool,
        all: bool,
    ) -> Result<Vec<String>> {
        if let Some(path) = &self.write_baseline {
            if !report.failures.is_empty() {
                return Ok(vec![
                    "no baseline was written, since an input was not read".to_owned(),
                ]);
            }
            let baseline = Baseline::of(report);
            baseline.write(path, report)?;
            return Ok(vec![format!(
                "findings recorded in the baseline: {}",
                baseline.excuse(report)
            )]);
        }
        let Some(baseline) = read else {
            return Ok(Vec::new());
        };
        let outdated = if is_whole && report.failures.is_empty() {
            baseline.outdated_by(report)
        } else {
            Vec::new()
        };
        let shown = if all { outdated.len() } else { SHOWN_OUTDATED };
        let mut notes = Vec::from_iter(
            outdated
                .iter()
                .take(shown)
                .map(|entry| format!("no longer applies: {entry}")),
        );
        if outdated.len() > shown {
            notes.push(format!(
                "nor do {} more; --all shows them",
                outdated.len() - shown
            ));
        }
        notes.push(format!(
            "findings excused by the baseline: {}",
            baseline.excuse(report)
        ));
        Ok(notes)
    }
}
