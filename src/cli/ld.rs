//! `kdlink ld`, which is also what runs under the name `ld.kdlink`, `ld.lld` or `lld`.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::{DropIn, render};

use super::output::{self, Status};

#[derive(clap::Args)]
#[command(after_help = "Options among lld's:
  --kdlink-manifest=FILE    A YAML manifest with what no tool can know
  --kdlink-allow=RULE       Drop this rule's findings, and write a kernel that it would refuse for a doubt
  --kdlink-tighten          Also lower figures, where every fact below a kernel is exact
  --kdlink-keep-facts       Keep exact frames and function types in the output
  --kdlink-linker=PROGRAM   The lld to run
  --kdlink-verbose          List the kernels that were changed

Examples:
  kdlink ld -shared kernels.o -L. -lfilters -o app.hsaco
  ln -s \"$(command -v kdlink)\" ld.kdlink
  clang --target=amdgcn-amd-amdhsa -mcpu=gfx942 --ld-path=./ld.kdlink *.o -o app.hsaco")]
pub struct Arguments {
    /// Anything that ld.lld takes
    #[arg(
        required = true,
        allow_hyphen_values = true,
        trailing_var_arg = true,
        value_name = "LLD_ARGUMENT"
    )]
    arguments: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<Status> {
    link(None, &arguments.arguments)
}

/// `None` unless the program was started as a linker, whose name may end in a version.
pub fn run_if_named_so(arguments: &[OsString]) -> Option<anyhow::Result<Status>> {
    let mut arguments = arguments.iter().cloned();
    let program = PathBuf::from(arguments.next()?);
    let name = program.file_name()?.to_str()?;
    let stem = name.strip_suffix(".exe").unwrap_or(name);
    let is_version = |c: char| c.is_ascii_digit() || matches!(c, '-' | '.');
    let namesake = match stem.trim_end_matches(is_version) {
        "ld.lld" | "lld" => Some(name.as_ref()),
        "ld.kdlink" => None,
        // clap would take lld's `-h SONAME` for a call for help.
        _ if arguments.len() > 2 && arguments.next()? == "ld" => None,
        _ => return None,
    };
    Some(link(namesake, &Vec::from_iter(arguments)))
}

fn link(namesake: Option<&OsStr>, arguments: &[OsString]) -> anyhow::Result<Status> {
    match super::interruptibly(|| crate::ld(namesake, arguments))?? {
        DropIn::Exit(code) => std::process::exit(code),
        DropIn::Linked {
            report, verbose, ..
        } => output::complain(|out| {
            render::diagnostics(&report, verbose, out)?;
            if verbose {
                render::changes(&report, out)
            } else {
                Ok(())
            }
        }),
    }
    Ok(Status::Done)
}
