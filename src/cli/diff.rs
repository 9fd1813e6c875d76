//! `kdlink diff`.

use std::path::PathBuf;

use crate::render;

use super::output::{self, Status};
use super::shared::SelectionFlags;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kdlink diff old/app.hsaco new/app.hsaco
  kdlink report --format json libapp.so > baseline.json
  kdlink diff --deny regressions --format markdown baseline.json libapp.so")]
pub struct Arguments {
    /// The earlier build: a file, a folder, or a saved JSON report
    old: PathBuf,
    /// The later build
    new: PathBuf,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Show every kernel that differs, not only the worst
    #[arg(long)]
    all: bool,
    /// Exit with 1 on this
    #[arg(long, value_enum, value_name = "RULE")]
    deny: Option<Denied>,
    #[command(flatten)]
    selection: SelectionFlags,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Denied {
    /// Lost occupancy, more scratch, or a new dynamic stack
    Regressions,
}

pub fn run(arguments: Arguments) -> anyhow::Result<Status> {
    let diff = crate::diff(
        &arguments.old,
        &arguments.new,
        &arguments.selection.into_options(),
    )?;
    output::complain(|out| render::diagnostics(&diff.doubts, false, out));
    output::print(|out| match arguments.format {
        Format::Text => render::diff(&diff, arguments.all, out),
        Format::Json => render::json(&diff, out),
        Format::Markdown => render::diff_markdown(&diff, arguments.all, out),
    })?;
    let verdict = Status::wrong_if(arguments.deny.is_some() && diff.has_regressions());
    Ok(output::unread(&diff.failures, &diff.skipped).max(verdict))
}
