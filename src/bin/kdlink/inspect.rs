//! `kdlink check` and `kdlink report`.

use std::path::PathBuf;

use kdlink::{Options, render};

use crate::output::{self, Status};
use crate::shared::{Shared, TextOrJson};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kdlink check app.hsaco
  kdlink check --target gfx942 /opt/rocm/lib
  kdlink report --format json kernels.o libfilters.a")]
pub struct Arguments {
    /// Code objects, objects, archives, bundles, host files, assembly, manifests or folders
    #[arg(required = true, value_name = "FILE")]
    inputs: Vec<PathBuf>,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
    /// Show every kernel and finding of a large input, not a summary
    #[arg(long)]
    all: bool,
    /// The bytes that the runtime gives a kernel with a dynamic stack
    #[arg(long, value_name = "BYTES", default_value_t = Options::default().stack_limit)]
    stack_limit: u32,
    #[command(flatten)]
    shared: Shared,
}

pub fn check(arguments: Arguments) -> anyhow::Result<Status> {
    let report = kdlink::check(
        &arguments.inputs,
        &options(arguments.shared, arguments.stack_limit),
    )?;
    output::print(|out| match arguments.format {
        TextOrJson::Text => render::findings(&report, arguments.all, out),
        TextOrJson::Json => render::json(&report, out),
    })?;
    let verdict = if report.has_errors() {
        Status::ProgramWrong
    } else {
        Status::Done
    };
    Ok(output::unread(&report.failures, &report.skipped).max(verdict))
}

pub fn report(arguments: Arguments) -> anyhow::Result<Status> {
    let report = kdlink::report(
        &arguments.inputs,
        &options(arguments.shared, arguments.stack_limit),
    )?;
    output::print(|out| match arguments.format {
        TextOrJson::Text => render::listing(&report, arguments.all, out),
        TextOrJson::Json => render::json(&report, out),
    })?;
    Ok(output::unread(&report.failures, &report.skipped))
}

fn options(shared: Shared, stack_limit: u32) -> Options {
    let mut options = shared.into_options();
    options.stack_limit = stack_limit;
    options
}
