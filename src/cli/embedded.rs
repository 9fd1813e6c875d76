//! The flags of `check` and `patch` for the Python package, which turns its options into them.

use std::ffi::OsString;
use std::num::NonZeroU16;
use std::path::PathBuf;

use clap::Parser;

use super::baseline::BaselineFlags;
use super::shared::Shared;
use crate::report::Report;
use crate::{Error, Options};

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Flags {
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    baseline: BaselineFlags,
    #[arg(long, conflicts_with = "manifest")]
    manifest_text: Option<String>,
    #[arg(long)]
    tighten: bool,
    #[arg(long)]
    jobs: Option<NonZeroU16>,
}

/// What a caller has asked for. This is no part of the stable API.
pub struct Request {
    /// For the command.
    pub options: Options,
    /// How many threads to use.
    pub jobs: Option<NonZeroU16>,
    baseline: BaselineFlags,
}

impl Request {
    /// # Errors
    /// If a flag is unknown or has a wrong value.
    pub fn parse(flags: Vec<OsString>) -> Result<Self, Error> {
        let flags = Flags::try_parse_from(flags).map_err(|error| {
            let text = error.to_string();
            let headline = text.lines().next().unwrap_or_default();
            Error::Usage(headline.trim_start_matches("error: ").to_owned())
        })?;
        Ok(Self {
            options: Options {
                manifest_text: flags.manifest_text,
                tighten: flags.tighten,
                progress: None,
                ..flags.shared.into_options()
            },
            jobs: flags.jobs,
            baseline: flags.baseline,
        })
    }

    /// The report of `command`, held against the baseline. No baseline is written over one of `inputs`.
    ///
    /// # Errors
    /// If the command fails, or the baseline cannot be read or written.
    pub fn inspect(
        &self,
        inputs: &[PathBuf],
        command: impl FnOnce(&Options) -> Result<Report, Error>,
    ) -> Result<Report, Error> {
        let baseline = self.baseline.read(inputs, &self.options)?;
        let mut report = command(&self.options)?;
        self.baseline.apply(baseline, &mut report, false, false)?;
        Ok(report)
    }
}
