//! The `kdlink` program: it parses arguments, calls the library and prints.

mod extract;
mod inspect;
mod link;
mod output;
mod patch;
mod shared;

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
    /// List the code objects in bundles, host files and folders, or write them out
    Extract(extract::Arguments),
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
        Command::Extract(arguments) => extract::run(arguments),
    }
}
