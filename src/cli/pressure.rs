//! `kdlink pressure`.

use std::path::PathBuf;

use crate::render;

use super::output::{self, Status};
use super::shared::{Reading, TextOrJson};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kdlink pressure app.hsaco blur
  kdlink pressure --summary --target gfx942 libgemm.so 'gemm<float, 128>'
  kdlink pressure --format json filters.o blur")]
pub struct Arguments {
    /// A code object, bundle, host file or folder, or objects and archives that make one program
    #[arg(required = true, value_name = "FILE")]
    inputs: Vec<PathBuf>,
    /// A symbol, a demangled name or a glob; NAME@2 is the second of several that match
    function: String,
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
    let mut pressure = crate::pressure(
        &arguments.inputs,
        &arguments.function,
        &arguments.reading.into_options(),
    )?;
    if arguments.summary {
        pressure.profile.instructions.clear();
    }
    output::complain(|out| render::diagnostics(&pressure.doubts, false, out));
    output::print(|out| match arguments.format {
        TextOrJson::Text => render::pressure(&pressure, out),
        TextOrJson::Json => render::json(&pressure, out),
    })?;
    Ok(output::unread(&pressure.failures, &[]))
}
