//! `kdlink why`.

use std::path::PathBuf;

use crate::render;

use super::output::{self, Status};
use super::shared::Reading;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kdlink why app.hsaco denoise
  kdlink why kernels.o libfilters.a 'ns::gemm<128*'
  kdlink why --format dot app.hsaco evaluate | dot -Tsvg -o evaluate.svg")]
pub struct Arguments {
    /// Code objects, objects, archives, bundles, host files, assembly, manifests or folders
    #[arg(required = true, value_name = "FILE")]
    inputs: Vec<PathBuf>,
    /// A symbol, a demangled name or a glob that matches one kernel
    #[arg(required = true)]
    kernel: String,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Dot,
    Html,
}

pub fn run(arguments: Arguments) -> anyhow::Result<Status> {
    let report = crate::why(
        &arguments.inputs,
        &arguments.kernel,
        &arguments.reading.into_options(),
    )?;
    output::print(|out| match arguments.format {
        Format::Text => render::why(&report, out),
        Format::Json => render::json(&report, out),
        Format::Dot => render::dot(&report, out),
        Format::Html => render::html(&report, out),
    })?;
    Ok(output::unread(&report.failures, &report.skipped))
}
