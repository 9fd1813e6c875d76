//! `kdlink link`.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::LinkOptions;

use super::output::{self, Status, Summary};
use super::shared::{Shared, TextOrJson};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kdlink link kernels.o libfilters.a -o app.hsaco
  kdlink link --bundle --compress gfx942/*.o gfx1100/*.o -o app.hipfb
  kdlink link *.o -o app.hsaco -- --gc-sections")]
pub struct Arguments {
    /// Objects, static archives, bitcode, or bundles of those
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// The code object to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Also lower figures, where every fact below a kernel is exact
    #[arg(long)]
    tighten: bool,
    /// Link each GPU's objects by themselves, into one HIP fat binary
    #[arg(long)]
    bundle: bool,
    /// Compress the fat binary
    #[arg(long, requires = "bundle")]
    compress: bool,
    /// Keep exact frames and function types in the output, for later commands
    #[arg(long)]
    keep_facts: bool,
    /// The lld to run [default: from KDLINK_LINKER, PATH, ROCM_PATH or Rust]
    #[arg(long, value_name = "PROGRAM")]
    linker: Option<PathBuf>,
    /// How to show the changes
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
    #[command(flatten)]
    shared: Shared,
    /// Further arguments for lld
    #[arg(last = true, value_name = "LLD_ARGUMENT")]
    linker_arguments: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<Status> {
    let mut options = arguments.shared.into_options();
    options.tighten = arguments.tighten;
    let summary = Summary::beside(&arguments.output);
    let link_options = LinkOptions {
        linker: arguments.linker,
        linker_arguments: arguments.linker_arguments,
        bundle: arguments.bundle,
        compress: arguments.compress,
        keep_facts: arguments.keep_facts,
        stdout_is_taken: matches!(
            (summary, arguments.format),
            (Summary::ToStderr, _) | (_, TextOrJson::Json)
        ),
    };
    let result = crate::link(
        &arguments.inputs,
        &arguments.output,
        &link_options,
        &options,
    );
    output::corrections(result, arguments.format, summary)
}
