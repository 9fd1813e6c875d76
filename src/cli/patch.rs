//! `kdlink patch`.

use std::path::PathBuf;

use super::output::{self, Status, Summary};
use super::shared::{Shared, TextOrJson};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kdlink patch app.hsaco -o fixed.hsaco
  kdlink patch --in-place --tighten libapp.so")]
pub struct Arguments {
    /// A linked code object, a bundle, or a host file that holds bundles
    #[arg(value_name = "FILE")]
    input: PathBuf,
    /// The file to write
    #[arg(short, long, value_name = "FILE", required_unless_present = "in_place")]
    output: Option<PathBuf>,
    /// Replace the input, completely or not at all
    #[arg(long, conflicts_with = "output")]
    in_place: bool,
    /// Also lower figures, where every fact below a kernel is exact
    #[arg(long)]
    tighten: bool,
    /// How to show the changes
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
    #[command(flatten)]
    shared: Shared,
}

pub fn run(arguments: Arguments) -> anyhow::Result<Status> {
    let mut options = arguments.shared.into_options();
    options.tighten = arguments.tighten;
    let output = arguments.output.as_ref().unwrap_or(&arguments.input);
    let summary = Summary::beside(output);
    let result = crate::patch(&arguments.input, output, &options);
    drop(options);
    output::corrections(result, arguments.format, summary)
}
