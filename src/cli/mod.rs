//! The `kdlink` program: it parses arguments, calls the library and prints.

mod baseline;
#[cfg(unix)]
mod cc;
mod diff;
mod embedded;
mod extract;
mod flatten;
mod generate;
mod inspect;
mod ld;
mod link;
mod output;
mod patch;
mod pressure;
mod shared;
mod why;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};

pub use embedded::Request;
use output::Status;

const AFTER_HELP: &str = "Examples:
  kdlink link kernels.o libfilters.a -o app.hsaco   Link, with the right descriptors
  kdlink check libapp.so                            Audit what is already built
  kdlink patch --in-place libapp.so                 Correct it
  kdlink why app.hsaco denoise                      See which callee costs the registers
  make CXX=\"kdlink cc clang++\"                      Make it a step of a HIP build

Exit codes:
  0  Done, with warnings at most
  1  The program is wrong: under-allocated, over a limit or a budget, or it does not link
  2  kdlink could not do its job: bad usage, or an unreadable or unsupported input";

/// Gives AMD GPU kernels the registers, stack and LDS that their whole call graph needs.
#[derive(Parser)]
#[command(name = "kdlink", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Threads to use [default: one for each core]
    #[arg(short, long, global = true, value_name = "N")]
    jobs: Option<std::num::NonZeroU16>,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Link objects and archives into a code object whose descriptors are right
    Link(link::Arguments),
    /// Correct a code object, bundle or host library that is already linked
    Patch(patch::Arguments),
    /// Audit for under-allocation, hardware limits, recursion and budgets
    Check(inspect::Arguments),
    /// List kernels, functions and cycles, with what is allocated and what is required
    Report(inspect::Arguments),
    /// Show the call chain behind each of a kernel's figures
    Why(why::Arguments),
    /// Show what changed between two builds
    Diff(diff::Arguments),
    /// Show a function's live registers, instruction by instruction
    Pressure(pressure::Arguments),
    /// Turn the resource symbol expressions of assembly files into constants
    Flatten(flatten::Arguments),
    /// List the code objects in bundles, host files and folders, or write them out
    Extract(extract::Arguments),
    /// Run a compiler, and link its relocatable HIP code quickly and right
    #[cfg(unix)]
    Cc(cc::Arguments),
    /// Stand in for ld.lld, with its command line
    Ld(ld::Arguments),
    /// Print the CMake module
    #[command(after_help = "Example:\n  kdlink cmake > cmake/Kdlink.cmake")]
    Cmake,
    /// Print a shell's completion script
    Completions(generate::Completions),
    /// Print the man page
    #[command(after_help = "Example:\n  kdlink man > ~/.local/share/man/man1/kdlink.1")]
    Man,
    #[command(hide = true)]
    Generate(generate::Any),
}

/// Runs the program and gives its exit code. `arguments` start with its name. This serves the binary
/// and the Python package, and is no part of the stable API: it may end the process.
pub fn main(arguments: Vec<OsString>) -> u8 {
    #[cfg(unix)]
    if let Some(result) = cc::run_if_stand_in(&arguments) {
        return output::exit_code(result);
    }
    let result = ld::run_if_named_so(&arguments);
    output::exit_code(result.unwrap_or_else(|| run(Cli::parse_from(arguments))))
}

/// Does `work` so that a signal leaves no temporary file, and no message about what it cut short.
fn interruptibly<T>(work: impl FnOnce() -> T) -> anyhow::Result<T> {
    #[cfg(unix)]
    anyhow::Context::context(crate::interrupt::watch(), "cannot handle signals")?;
    let result = work();
    #[cfg(unix)]
    crate::interrupt::exit_if_signalled();
    Ok(result)
}

fn run(cli: Cli) -> anyhow::Result<Status> {
    start_threads(&cli)?;
    match cli.command {
        // These two watch for signals themselves.
        #[cfg(unix)]
        Command::Cc(_) => dispatch(cli.command),
        Command::Ld(_) => dispatch(cli.command),
        command => interruptibly(|| dispatch(command))?,
    }
}

fn dispatch(command: Command) -> anyhow::Result<Status> {
    match command {
        Command::Link(arguments) => link::run(arguments),
        Command::Patch(arguments) => patch::run(arguments),
        Command::Check(arguments) => inspect::check(arguments),
        Command::Report(arguments) => inspect::report(arguments),
        Command::Why(arguments) => why::run(arguments),
        Command::Diff(arguments) => diff::run(arguments),
        Command::Pressure(arguments) => pressure::run(arguments),
        Command::Flatten(arguments) => flatten::run(arguments),
        #[cfg(unix)]
        Command::Cc(arguments) => cc::run(arguments),
        Command::Ld(arguments) => ld::run(arguments),
        Command::Cmake => generate::cmake(),
        Command::Completions(arguments) => generate::completions(arguments, Cli::command()),
        Command::Generate(arguments) => generate::any(arguments, Cli::command()),
        Command::Man => generate::man(Cli::command()),
        Command::Extract(arguments) => extract::run(arguments),
    }
}

/// A pool starts by itself when there is work to share. That is late for a large input, and leaves this thread
/// waiting for the others, so here it starts at once, with this thread in it.
fn start_threads(cli: &Cli) -> Result<(), rayon::ThreadPoolBuildError> {
    const LARGE: u64 = 256 << 10;
    let inputs = match &cli.command {
        Command::Link(arguments) => &arguments.inputs[..],
        Command::Check(arguments) | Command::Report(arguments) => &arguments.inputs,
        _ => &[],
    };
    let files = inputs.iter().filter_map(|path| path.metadata().ok());
    let is_large = files.map(|file| file.len()).sum::<u64>() >= LARGE;
    let count = cli.jobs.map_or(0, |jobs| jobs.get().into());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(count);
    let started = match (is_large, cli.jobs) {
        (true, _) => pool.use_current_thread().build_global(),
        (false, Some(_)) => pool.build_global(),
        (false, None) => Ok(()),
    };
    // Within Python there may be a pool already. Any will do, unless a size was asked for.
    started.or_else(|error| cli.jobs.map_or(Ok(()), |_| Err(error)))
}
