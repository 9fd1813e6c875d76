//! The `kdlink` program: it parses arguments, calls the library and prints.

mod diff;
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

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use output::Status;

/// Gives AMD GPU kernels the registers, stack and LDS that their whole call graph needs.
#[derive(Parser)]
#[command(name = "kdlink", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Threads to use [default: one for each core]
    #[arg(short, long, global = true, value_name = "N")]
    jobs: Option<std::num::NonZeroU16>,
}

#[derive(Subcommand)]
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
    /// Stand in for ld.lld, with its command line
    Ld(ld::Arguments),
    /// Print the CMake module, shell completions or the man page
    Generate(generate::Arguments),
}

fn main() -> ExitCode {
    output::exit_code(run(Cli::parse()))
}

fn run(cli: Cli) -> anyhow::Result<Status> {
    if let Some(jobs) = cli.jobs {
        rayon::ThreadPoolBuilder::new()
            .num_threads(jobs.get().into())
            .build_global()?;
    }
    match cli.command {
        Command::Link(arguments) => link::run(arguments),
        Command::Patch(arguments) => patch::run(arguments),
        Command::Check(arguments) => inspect::check(arguments),
        Command::Report(arguments) => inspect::report(arguments),
        Command::Why(arguments) => why::run(arguments),
        Command::Diff(arguments) => diff::run(arguments),
        Command::Pressure(arguments) => pressure::run(arguments),
        Command::Flatten(arguments) => flatten::run(arguments),
        Command::Ld(arguments) => ld::run(arguments),
        Command::Generate(arguments) => generate::run(arguments),
        Command::Extract(arguments) => extract::run(arguments),
    }
}
