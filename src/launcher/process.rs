//! Runs one program, and leaves nothing of its output behind if it fails.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::listing::cannot_run;
use super::step::Step;
use crate::error::Error;
use crate::interrupt;
use crate::lld::response_file;

/// Longer arguments go in a response file. This is well below Linux's limit for a command line and its environment.
const LONGEST_COMMAND_LINE: usize = 120_000;

pub(crate) enum Failure {
    /// A program failed with this exit code, and has printed its own diagnostic.
    Exited(i32),
    /// A program died of this signal.
    Signalled(PathBuf, i32),
    Interrupted,
    Error(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// Moves a long argument list to a response file, as the driver would. The `-###` listing omits that step.
pub(super) fn command(step: &Step, scratch: &Path) -> Result<Command, Error> {
    let mut command = Command::new(&step.program);
    if step
        .arguments
        .iter()
        .map(|word| word.len() + 1)
        .sum::<usize>()
        <= LONGEST_COMMAND_LINE
    {
        command.args(&step.arguments);
        return Ok(command);
    }
    // Keep `-cc1` on the command line, since clang looks for it before expanding response files.
    let (kept, moved) = step.arguments.split_at(usize::from(step.is_compile()));
    let file = tempfile::NamedTempFile::new_in(scratch).map_err(Error::at(scratch))?;
    let (_, path) = file.keep().map_err(Error::at(scratch))?;
    std::fs::write(&path, response_file::write(moved)).map_err(Error::at(&path))?;
    command
        .args(kept)
        .arg(OsString::from_iter(["@".as_ref(), path.as_os_str()]));
    Ok(command)
}

/// Runs the command to completion, and calls `meanwhile` once it has started. `held`, if given, collects its stderr.
pub(super) fn run(
    command: &mut Command,
    held: Option<&mut Vec<u8>>,
    meanwhile: impl FnOnce(Option<std::process::ChildStdin>) + Send,
) -> Result<(), Failure> {
    if interrupt::is_pending() {
        return Err(Failure::Interrupted);
    }
    if held.is_some() {
        command.stderr(Stdio::piped());
    }
    let finish = |mut child: Child| {
        let input = child.stdin.take();
        std::thread::scope(|scope| {
            scope.spawn(|| meanwhile(input));
            child.wait_with_output()
        })
    };
    let output = command
        .spawn()
        .and_then(finish)
        .map_err(|cause| cannot_run(command.get_program(), cause))?;
    held.into_iter()
        .for_each(|held| held.extend(&output.stderr));
    match output.status.code() {
        _ if interrupt::is_pending() => Err(Failure::Interrupted),
        Some(0) => Ok(()),
        Some(code) => Err(Failure::Exited(code)),
        None => Err(Failure::Signalled(
            command.get_program().into(),
            output.status.signal().unwrap_or(0),
        )),
    }
}

/// Removes a failed output, as clang does, so that make does not take a partial or unchecked file as up to date.
pub(super) fn remove(output: &Path) {
    if output != Path::new("-") && output.is_file() {
        // An error is ignored: the failure that led here is the one to report.
        let _ = std::fs::remove_file(output);
    }
}
