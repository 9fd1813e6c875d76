//! `kdlink patch`.

use std::path::PathBuf;

use crate::Options;
use crate::commands::patch_replacing;

use super::output::{self, Status, Summary};
use super::shared::{Shared, TextOrJson, with_piped};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kdlink patch app.hsaco -o fixed.hsaco
  kdlink patch --in-place --tighten libapp.so
  kdlink patch --in-place libapp.so --replace unpacked/libapp.0.1-gfx942.hsaco")]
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
    /// First put this code object in the place of the one that it was extracted as (repeatable)
    #[arg(long, value_name = "FILE")]
    replace: Vec<PathBuf>,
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
    let is_piped = arguments.input.as_os_str() == Options::STANDARD_INPUT;
    anyhow::ensure!(
        !(is_piped && arguments.in_place),
        "standard input cannot be patched in place; give -o"
    );
    let is_dash = arguments.output.as_ref() == Some(&arguments.input);
    anyhow::ensure!(
        !(is_piped && is_dash),
        "for standard output, give `-o /dev/stdout`"
    );
    let mut options = with_piped(arguments.shared.into_options(), [&arguments.input])?;
    options.tighten = arguments.tighten;
    let output = arguments.output.as_ref().unwrap_or(&arguments.input);
    let summary = Summary::beside(output);
    let new = Vec::from_iter(arguments.replace.iter().map(PathBuf::as_path));
    let result = patch_replacing(&arguments.input, &new, output, &options);
    drop(options);
    let result = result.map(|(report, places)| {
        output::complain(|out| {
            let mut pairs = new.iter().zip(places);
            pairs.try_for_each(|(new, place)| {
                writeln!(out, "note: {} replaces {place}", new.display())
            })
        });
        report
    });
    output::corrections(result, arguments.format, summary)
}
