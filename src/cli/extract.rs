//! `kdlink extract`.

use std::path::PathBuf;

use crate::render;

use super::output::{self, Status};
use super::shared::{SelectionFlags, TextOrJson, with_piped};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kdlink extract librocrand.so
  kdlink extract --target gfx90a librocrand.so -o unpacked")]
pub struct Arguments {
    /// Bundles, host files, archives, wheels, folders or `-`
    #[arg(required = true, value_name = "FILE")]
    inputs: Vec<PathBuf>,
    /// Write the code objects into this folder, instead of only listing them
    #[arg(short, long, visible_alias = "output", value_name = "FOLDER")]
    out_dir: Option<PathBuf>,
    /// How to list them
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
    #[command(flatten)]
    selection: SelectionFlags,
}

pub fn run(arguments: Arguments) -> anyhow::Result<Status> {
    let folder = arguments.out_dir.as_deref();
    let found = crate::extract(
        &arguments.inputs,
        folder,
        &with_piped(arguments.selection.into_options(), &arguments.inputs)?,
    )?;
    output::print(arguments.format.into(), |out| match arguments.format {
        TextOrJson::Text => render::extraction(&found, out),
        TextOrJson::Json => render::json(&found, out),
    })?;
    Ok(output::unread(&found.failures, &found.skipped))
}
