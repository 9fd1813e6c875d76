//! `kdlink diff`.

use std::path::PathBuf;

use crate::render;

use super::output::{self, Content, Status};
use super::shared::{SelectionFlags, with_piped};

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
    #[arg(long, value_enum, value_name = "RULE", value_delimiter = ',')]
    deny: Vec<Denied>,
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

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Denied {
    /// Lost occupancy, more scratch, or a new dynamic stack
    Regressions,
    /// More spilled registers
    Spills,
}

pub fn run(arguments: Arguments) -> anyhow::Result<Status> {
    let diff = crate::diff(
        &arguments.old,
        &arguments.new,
        &with_piped(
            arguments.selection.into_options(),
            [&arguments.old, &arguments.new],
        )?,
    )?;
    output::complain(|out| render::diagnostics(&diff.doubts, false, out));
    let content = Content::text_if(matches!(arguments.format, Format::Text));
    output::print(content, |out| match arguments.format {
        Format::Text => render::diff(&diff, arguments.all, out),
        Format::Json => render::json(&diff, out),
        Format::Markdown => render::diff_markdown(&diff, arguments.all, out),
    })?;
    if !arguments.deny.is_empty() && diff.paired() == 0 && diff.failures.is_empty() {
        anyhow::bail!(
            "the two builds have no kernel in common, so --deny has checked nothing\nhelp: kernels pair by processor and symbol"
        );
    }
    if arguments.deny.contains(&Denied::Spills)
        && !diff.has_spill_counts
        && diff.failures.is_empty()
    {
        anyhow::bail!(
            "no kernel has spill counts in both builds, so --deny spills has checked nothing\nhelp: save the report again, if an earlier version made it"
        );
    }
    let verdict = Status::wrong_if(arguments.deny.iter().any(|denied| match denied {
        Denied::Regressions => diff.has_regressions(),
        Denied::Spills => diff.kernels.iter().any(|kernel| kernel.spills_more),
    }));
    Ok(output::unread(&diff.failures, &diff.skipped).max(verdict))
}
