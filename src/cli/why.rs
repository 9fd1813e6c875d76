//! `kdlink why`.

use std::path::PathBuf;

use crate::render;

use super::output::{self, Content, Status};
use super::shared::{Reading, files_and_name, with_piped};

#[derive(clap::Args)]
#[command(override_usage = "kdlink why [OPTIONS] <FILE>... <KERNEL>")]
#[command(after_help = "Examples:
  kdlink why app.hsaco denoise
  kdlink why kernels.o libfilters.a 'ns::gemm<128*'
  kdlink why --format dot app.hsaco evaluate | dot -Tsvg -o evaluate.svg")]
pub struct Arguments {
    /// Inputs of any kind, and last a symbol, a demangled name or a glob that matches one kernel
    #[arg(required = true, value_name = "FILE|KERNEL")]
    words: Vec<PathBuf>,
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
    let (inputs, kernel) = files_and_name(&arguments.words, "kernel")?;
    let report = crate::why(
        inputs,
        &kernel,
        &with_piped(arguments.reading.into_options(), inputs)?,
    )?;
    let content = Content::text_if(matches!(arguments.format, Format::Text));
    output::print(content, |out| match arguments.format {
        Format::Text => render::why(&report, out),
        Format::Json => render::json(&report, out),
        Format::Dot => render::dot(&report, out),
        Format::Html => render::html(&report, out),
    })?;
    Ok(output::unread(&report.failures, &report.skipped))
}
