//! `kdlink pressure`.

use std::path::PathBuf;

use crate::render;

use super::output::{self, Status};
use super::shared::{Reading, TextOrJson, files_and_name, with_piped};

#[derive(clap::Args)]
#[command(override_usage = "kdlink pressure [OPTIONS] <FILE>... <FUNCTION>")]
#[command(after_help = "Examples:
  kdlink pressure app.hsaco blur
  kdlink pressure --summary --target gfx942 libgemm.so 'gemm<float, 128>'
  kdlink pressure --format json filters.o blur")]
pub struct Arguments {
    /// Inputs that hold machine code, and last a symbol, a demangled name or a glob; NAME@2 is the second of several that match
    #[arg(required = true, value_name = "FILE|FUNCTION")]
    words: Vec<PathBuf>,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
    /// Leave out the instructions
    #[arg(long)]
    summary: bool,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(arguments: Arguments) -> anyhow::Result<Status> {
    let (inputs, function) = files_and_name(&arguments.words, "function")?;
    let mut pressure = crate::pressure(
        inputs,
        &function,
        &with_piped(arguments.reading.into_options(), inputs)?,
    )?;
    if arguments.summary {
        pressure.summarise();
    }
    output::complain(|out| render::diagnostics(&pressure.doubts, false, out));
    output::print(arguments.format.into(), |out| match arguments.format {
        TextOrJson::Text => render::pressure(&pressure, out),
        TextOrJson::Json => render::json(&pressure, out),
    })?;
    Ok(output::unread(&pressure.failures, &[]))
}
