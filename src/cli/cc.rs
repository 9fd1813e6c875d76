//! `kdlink cc`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;

use anyhow::Context;
use clap::ValueEnum;

use super::output::{self, Status};
use super::shared::Guards;
use crate::commands::cc::{self, Launched, Mode, Stop};
use crate::driver::interrupt;
use crate::names::printable;
use crate::report::Severity;
use crate::{Options, render};

#[derive(clap::Args)]
#[command(after_help = "Environment:
  KDLINK_MODE             The mode, where no flag gives it
  KDLINK_CACHE_DIR        Where compiled modules are kept [default: ~/.cache/kdlink]
  KDLINK_CACHE_MEGABYTES  How much is kept there [default: 2048]

Examples:
  make CXX=\"kdlink cc clang++\"
  make CXX=\"kdlink cc --mode lto --min-occupancy 4 hipcc\"")]
pub struct Arguments {
    /// How device code is compiled [default: thin]
    #[arg(long, value_enum)]
    mode: Option<Mode>,
    /// A YAML manifest with what no tool can know
    #[arg(long, value_name = "FILE")]
    manifest: Option<std::path::PathBuf>,
    /// List the kernels that were changed
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    guards: Guards,
    /// The compiler, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND", help_heading = None::<&str>)]
    command: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<Status> {
    let mode = arguments.mode.map_or_else(mode_of_environment, Ok)?;
    let options = arguments.guards.add_to(Options {
        manifest: arguments.manifest,
        ..Options::default()
    });
    let (compiler, words) = arguments.command.split_first().context("name a compiler")?;
    interrupt::watch().context("cannot handle signals")?;
    let result = cc::cc(Path::new(compiler), words, mode, &options);
    interrupt::obey();
    match result {
        Ok(Launched::PassThrough(mut command)) => {
            Err(command.exec()).with_context(|| format!("{}: cannot run it", compiler.display()))
        }
        Ok(Launched::Done(mut built)) => {
            // A build that is right says nothing.
            for object in &mut built.report.code_objects {
                object
                    .findings
                    .retain(|finding| arguments.verbose || finding.severity > Severity::Note);
            }
            output::complain(|out| {
                built
                    .notes
                    .iter()
                    .try_for_each(|note| writeln!(out, "kdlink: {}", printable(note)))?;
                render::diagnostics(&built.report, arguments.verbose, out)?;
                if arguments.verbose && !built.report.code_objects.is_empty() {
                    render::changes(&built.report, out)?;
                }
                Ok(())
            });
            Ok(Status::Done)
        }
        Err(Stop::StepFailed(code)) => std::process::exit(code),
        Err(Stop::Interrupted) => Ok(Status::CouldNotWork),
        Err(Stop::Error(error)) => Err(error.into()),
    }
}

/// Puts in the `cc` that ccache cannot give before the compiler's path.
pub fn complete_ccache_prefix(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let names_a_program = arguments
        .get(1)
        .is_some_and(|word| word.as_encoded_bytes().contains(&b'/'));
    if names_a_program && std::env::var_os(cc::BEHIND_CCACHE).is_some() {
        arguments.insert(1, "cc".into());
    }
    arguments
}

fn mode_of_environment() -> anyhow::Result<Mode> {
    let name = std::env::var_os("KDLINK_MODE").unwrap_or_default();
    match name.to_string_lossy().trim() {
        "" => Ok(Mode::default()),
        name => Mode::from_str(name, true).ok().with_context(|| {
            format!(
                "KDLINK_MODE is `{}`; the modes are thin, object and lto",
                printable(name)
            )
        }),
    }
}
