//! `kdlink flatten`.

use std::path::PathBuf;

use crate::{Destination, render};

use super::output::{self, Status, Summary};
use super::shared::{Shared, TextOrJson};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kdlink flatten --format json kernels.s
  kdlink flatten kernels.s filters.s tree.s --out-dir flat")]
pub struct Arguments {
    /// The assembly files of one program
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Write the corrected assembly of the one input to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the corrected assembly of each input into this folder
    #[arg(long, value_name = "FOLDER", conflicts_with = "output")]
    out_dir: Option<PathBuf>,
    /// The output format. When files are written, text shows what changed in the kernels
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
    #[command(flatten)]
    shared: Shared,
}

pub fn run(arguments: Arguments) -> anyhow::Result<Status> {
    let destination = match (&arguments.output, &arguments.out_dir) {
        (Some(file), _) => Destination::File(file),
        (_, Some(folder)) => Destination::Folder(folder),
        _ => Destination::Nowhere,
    };
    let options = arguments.shared.into_options();
    let summary = arguments
        .output
        .as_deref()
        .map_or(Summary::ToStdout, Summary::beside);
    let flattened = crate::flatten(&arguments.inputs, destination, &options)?;
    output::complain(|out| render::diagnostics(&flattened.report, false, out));
    summary.print(arguments.format.into(), |out| {
        match (arguments.format, destination) {
            (TextOrJson::Json, _) => render::json(&flattened, out),
            (_, Destination::Nowhere) => render::symbols(&flattened, out),
            _ => render::changes(&flattened.report, out),
        }
    })?;
    Ok(Status::Done)
}
