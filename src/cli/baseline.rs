//! `--baseline` and `--write-baseline`.

use std::path::PathBuf;

use super::output;
use crate::Options;
use crate::commands::baseline::Baseline;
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
    pub fn read(&self, inputs: &[PathBuf], options: &Options) -> anyhow::Result<Option<Baseline>> {
        if let Some(path) = &self.write_baseline {
            file::protect(
                inputs.iter().chain(&options.manifest).map(PathBuf::as_path),
                path,
            )?;
        }
        Ok(self.baseline.as_deref().map(Baseline::read).transpose()?)
    }

    /// `read` is what [`Self::read`] gave. `is_whole` says that no flag has left out a GPU or a kernel.
    pub fn apply(
        &self,
        read: Option<Baseline>,
        report: &mut Report,
        is_whole: bool,
        all: bool,
    ) -> anyhow::Result<()> {
        if let Some(path) = &self.write_baseline {
            if !report.failures.is_empty() {
                output::complain(|out| {
                    writeln!(
                        out,
                        "note: no baseline was written, since an input was not read"
                    )
                });
                return Ok(());
            }
            let baseline = Baseline::of(report);
            baseline.write(path)?;
            let recorded = baseline.excuse(report);
            output::complain(|out| {
                writeln!(out, "note: findings recorded in the baseline: {recorded}")
            });
        } else if let Some(baseline) = read {
            let outdated = if is_whole && report.failures.is_empty() {
                baseline.outdated_by(report)
            } else {
                Vec::new()
            };
            let excused = baseline.excuse(report);
            let shown = if all { outdated.len() } else { SHOWN_OUTDATED };
            output::complain(|out| {
                for entry in outdated.iter().take(shown) {
                    writeln!(out, "note: no longer applies: {entry}")?;
                }
                if outdated.len() > shown {
                    writeln!(
                        out,
                        "note: nor do {} more; --all shows them",
                        outdated.len() - shown
                    )?;
                }
                writeln!(out, "note: findings excused by the baseline: {excused}")
            });
        }
        Ok(())
    }
}
