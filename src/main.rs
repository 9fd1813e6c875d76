//! The `kdlink` program.

use std::process::ExitCode;

fn main() -> ExitCode {
    kdlink::cli::main(std::env::args_os().collect()).into()
}
