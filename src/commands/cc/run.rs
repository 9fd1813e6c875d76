//! Runs one step of a plan, and leaves nothing of it behind if it fails.

use std::ffi::OsString;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use crate::driver::{Step, interrupt};
use crate::error::Error;
use crate::lld::response_file;

/// Well below what Linux allows for a command line and its environment.
const LONGEST_COMMAND_LINE: usize = 120_000;

/// Why a command ended early.
pub(crate) enum Stop {
    /// A step has said why, and this is its exit code.
    StepFailed(i32),
    Interrupted,
    Error(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// Runs it on kdlink's own standard streams.
pub(super) fn plainly(step: &Step, scratch: &Path) -> Result<(), Stop> {
    start(step, scratch, Stdio::inherit()).1
}

/// Runs it, and gives what it wrote to standard error.
pub(super) fn holding_errors(step: &Step, scratch: &Path) -> (Vec<u8>, Result<(), Stop>) {
    start(step, scratch, Stdio::piped())
}

fn start(step: &Step, scratch: &Path, stderr: Stdio) -> (Vec<u8>, Result<(), Stop>) {
    if interrupt::is_pending() {
        return (Vec::new(), Err(Stop::Interrupted));
    }
    let output = shortened(step, scratch).and_then(|step| {
        let mut command = step.command();
        command
            .stdin(Stdio::inherit())
            .stdout(Stdio::inherit())
            .stderr(stderr);
        command
            .output()
            .map_err(|cause| Error::file(step.program.display(), format!("cannot run it: {cause}")))
    });
    let (errors, result) = match output {
        Ok(output) => (output.stderr, require_success(&step.program, output.status)),
        Err(error) => (Vec::new(), Err(error.into())),
    };
    if result.is_err() {
        remove_output(step);
    }
    (errors, result)
}

pub(super) fn require_success(program: &Path, status: ExitStatus) -> Result<(), Stop> {
    match status.code() {
        _ if interrupt::is_pending() => Err(Stop::Interrupted),
        Some(0) => Ok(()),
        Some(code) => Err(Stop::StepFailed(code)),
        None => Err(Error::file(program.display(), status).into()),
    }
}

/// As clang does, so that make does not take half a file, or an unchecked one, for finished.
pub(super) fn remove_output(step: &Step) {
    if let Some(output) = step
        .output()
        .filter(|path| path != Path::new("-") && path.is_file())
    {
        // The step's own failure is the one to report.
        let _ = std::fs::remove_file(output);
    }
}

/// The driver would move so many arguments to a response file, but does not show that in its plan.
fn shortened(step: &Step, scratch: &Path) -> Result<Step, Error> {
    let mut step = step.clone();
    if step
        .arguments
        .iter()
        .map(|word| word.len() + 1)
        .sum::<usize>()
        > LONGEST_COMMAND_LINE
    {
        // clang looks for `-cc1` before it expands anything.
        let moved = step.arguments.split_off(usize::from(step.has("-cc1")));
        let file = tempfile::NamedTempFile::new_in(scratch).map_err(Error::at(scratch))?;
        let (_, path) = file.keep().map_err(Error::at(scratch))?;
        std::fs::write(&path, response_file::write(&moved)).map_err(Error::at(&path))?;
        step.push([OsString::from_iter(["@".as_ref(), path.as_os_str()])]);
    }
    Ok(step)
}
