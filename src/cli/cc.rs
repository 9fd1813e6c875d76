//! `kdlink cc`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;

use anyhow::Context;
use clap::ValueEnum;

use super::output::{self, Status};
use super::shared::Guards;
use crate::launcher::{Built, Failure, Jobserver, Launched, Mode, Request, WhyPassed};
use crate::names::printable;
use crate::report::Severity;
use crate::{Options, interrupt, render, split};

#[derive(clap::Args)]
#[command(after_help = "Environment:
  KDLINK_MODE             The mode, where no flag gives it
  KDLINK_VERBOSE          As --verbose, unless it is empty or 0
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
    /// Also lower the compiler's own figures, where every fact below a kernel is exact
    #[arg(long)]
    tighten: bool,
    /// How many IR instructions a function may take in from large functions of other files
    #[arg(long, value_name = "N", default_value_t = split::DEFAULT_INLINE_BUDGET)]
    inline_budget: u32,
    /// Say who linked, what was compiled and why, the time of each phase, and the kernels that were changed
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    guards: Guards,
    /// The compiler, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND", help_heading = None::<&str>)]
    command: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<Status> {
    let is_verbose = arguments.verbose
        || std::env::var_os("KDLINK_VERBOSE")
            .is_some_and(|value| !value.is_empty() && value != "0");
    let (compiler, words) = arguments.command.split_first().context("name a compiler")?;
    let request = Request {
        compiler: Path::new(compiler),
        arguments: words,
        mode: arguments.mode.map_or_else(mode_of_environment, Ok)?,
        inline_budget: arguments.inline_budget,
        options: &arguments.guards.add_to(Options {
            manifest: arguments.manifest,
            tighten: arguments.tighten,
            ..Options::default()
        }),
        // This comes before the thread that watches for signals.
        jobserver: Jobserver::find(),
    };
    match super::interruptibly(|| request.launch())? {
        Ok(Launched::PassThrough(why)) => {
            if is_verbose || matches!(why, WhyPassed::TooOldForObjects(_)) {
                output::complain(|out| {
                    writeln!(out, "kdlink: the compiler runs this command, since {why}")
                });
            }
            Err(request.original().exec())
                .with_context(|| format!("{}: cannot run it", compiler.display()))
        }
        Ok(Launched::Done(built)) => {
            show(built, is_verbose);
            Ok(Status::Done)
        }
        Err(Failure::Exited(code)) => std::process::exit(code),
        Err(Failure::Signalled(program, signal)) => {
            if program == request.compiler {
                interrupt::die_of(signal);
            }
            anyhow::bail!("{}: ended by signal {signal}", program.display())
        }
        Err(Failure::Interrupted) => Ok(Status::CouldNotWork),
        Err(Failure::Error(error)) => Err(error.into()),
    }
}

/// A build that is right says nothing, unless it is asked to.
fn show(mut built: Built, is_verbose: bool) {
    for object in &mut built.report.code_objects {
        object
            .findings
            .retain(|finding| is_verbose || finding.severity > Severity::Note);
    }
    output::complain(|out| {
        let lines = if is_verbose {
            &built.details
        } else {
            &built.notes
        };
        lines
            .iter()
            .try_for_each(|line| writeln!(out, "kdlink: {}", printable(line)))?;
        render::diagnostics(&built.report, is_verbose, out)?;
        if is_verbose && !built.report.code_objects.is_empty() {
            render::changes(&built.report, out)?;
        }
        Ok(())
    });
}

/// `None` unless the program was started in place of the device's lld, under another `kdlink cc`.
pub fn run_if_stand_in(arguments: &[OsString]) -> Option<anyhow::Result<Status>> {
    let code = crate::launcher::stand_in::forward(arguments)?;
    Some(
        code.context("the kdlink that started this link is gone")
            .map(|code| std::process::exit(code.into())),
    )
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
