//! What lld writes beside its output: a map, a dependency file, saved temporaries, a trace.
//!
//! lld writes these files to a temporary folder, and names some inputs by their temporary copies. kdlink restores the
//! user's file names in them, and delivers them only when the link has succeeded.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::input::file;
use crate::lld::command_line::CommandLine;
use crate::lld::inputs::Inputs;

pub(super) const MAP: &str = "map";
pub(super) const DEPENDENCIES: &str = "dependencies";

#[derive(Default)]
pub(crate) struct ByProducts {
    printed: String,
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl ByProducts {
    /// Collects the files of lld's last run, which printed `stdout` and wrote `linked` instead of `output`.
    pub fn collect(
        command_line: &CommandLine,
        inputs: &Inputs,
        [scratch, linked, output]: [&Path; 3],
        stdout: &[u8],
    ) -> Result<Self> {
        let read = |path: &Path| std::fs::read(path).map_err(Error::at(path));
        let mut files = Vec::new();
        if let Some(path) = &command_line.map {
            let map = as_lines(inputs, &read(&scratch.join(MAP))?);
            files.push((path.clone(), map.into()));
        }
        if let Some(path) = &command_line.dependency_file {
            let rules = read(&scratch.join(DEPENDENCIES))?;
            let originals = command_line.inputs().map(|(path, _)| path);
            let renamed = inputs
                .paths
                .iter()
                .map(Path::new)
                .zip(originals)
                .chain([(linked, output)])
                .filter(|(theirs, ours)| theirs != ours);
            let rules = renamed.fold(
                String::from_utf8_lossy(&rules).into_owned(),
                |rules, (theirs, ours)| rules.replace(&for_make(theirs), &for_make(ours)),
            );
            files.push((path.clone(), rules.into()));
        }
        // Collect every other file beside lld's output: `--save-temps` and `--time-trace` write theirs there.
        let folder = linked.with_file_name("");
        for entry in folder.read_dir().map_err(Error::at(&folder))?.flatten() {
            if entry.path() != linked && entry.path().is_file() {
                let path = output.with_file_name(entry.file_name());
                files.push((path, read(&entry.path())?));
            }
        }
        let printed = as_lines(inputs, stdout);
        Ok(Self { printed, files })
    }

    /// Writes the files, and prints lld's standard output: to standard error if `stdout_is_taken`.
    pub fn deliver(&self, stdout_is_taken: bool) -> Result<()> {
        if stdout_is_taken {
            // As with any diagnostic, there is nobody to tell if this fails.
            let _ = std::io::stderr().write_all(self.printed.as_bytes());
        } else {
            print(self.printed.as_bytes())?;
        }
        self.files
            .iter()
            .try_for_each(|(path, bytes)| file::replace(path, [&bytes[..]], None))
    }
}

pub(super) fn as_lines(inputs: &Inputs, text: &[u8]) -> String {
    let text = inputs.restore_names(text);
    if text.is_empty() { text } else { text + "\n" }
}

/// Writes to standard output, as lld would. A closed pipe is not an error.
pub(crate) fn print(bytes: &[u8]) -> Result<()> {
    let mut out = std::io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::file("standard output", cause))
        }
        _ => Ok(()),
    }
}

fn for_make(path: &Path) -> String {
    let path = path.to_string_lossy();
    path.replace(' ', "\\ ")
        .replace('#', "\\#")
        .replace('$', "$$")
}
