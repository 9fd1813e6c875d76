//! The compiler's own account of a command. With `-###` clang prints each step that it would run,
//! which leaves response files, configuration files, wrappers and defaults to it.

use std::ffi::OsString;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use super::Step;
use crate::bitcode::major_version;
use crate::error::{Error, Result};
use crate::lld::response_file::os_string;

/// How the lines start that clang prints about itself.
const BANNER: [&str; 7] = [
    "Target: ",
    "Thread model: ",
    "InstalledDir: ",
    "Build config: ",
    "Configuration file: ",
    "System configuration file directory: ",
    " (in-process)",
];

pub(crate) struct DriverPlan {
    /// clang's major version. `None` for any other program.
    pub version: Option<u32>,
    /// The folder of the real compiler, behind any wrapper.
    pub installed_in: PathBuf,
    pub steps: Vec<Step>,
    /// The driver's own warnings and errors.
    pub diagnostics: Vec<u8>,
    pub status: ExitStatus,
}

impl DriverPlan {
    /// The plan's temporary files get names within `scratch`.
    pub fn ask(compiler: &Path, arguments: &[OsString], scratch: &Path) -> Result<Self> {
        // After `--` every word is a file. A wrapper's first words are its own.
        let options = arguments.iter().take_while(|word| *word != "--").count();
        // clang prints a byte at a time, and a pipe would wake its reader for each.
        let mut answer = tempfile::tempfile_in(scratch).map_err(Error::at(scratch))?;
        let status = Command::new(compiler)
            .args(&arguments[..options])
            .arg("-###")
            .args(&arguments[options..])
            .env("TMPDIR", scratch)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(answer.try_clone().map_err(Error::at(scratch))?)
            .status()
            .map_err(|cause| Error::file(compiler.display(), format!("cannot run it: {cause}")))?;
        let mut plan = Self {
            version: None,
            installed_in: PathBuf::new(),
            steps: Vec::new(),
            diagnostics: Vec::new(),
            status,
        };
        let mut text = Vec::new();
        answer
            .rewind()
            .and_then(|()| answer.read_to_end(&mut text))
            .map_err(Error::at(scratch))?;
        plan.read(&text);
        Ok(plan)
    }

    fn read(&mut self, mut text: &[u8]) {
        while !text.is_empty() {
            if let Some((step, rest)) = take_step(text) {
                self.steps.push(step);
                text = rest;
                continue;
            }
            let line;
            (line, text) =
                text.split_at(memchr::memchr(b'\n', text).map_or(text.len(), |end| end + 1));
            let words = String::from_utf8_lossy(line);
            if let Some(folder) = line.strip_prefix(b"InstalledDir: ") {
                self.installed_in = os_string(folder.trim_ascii_end()).into();
            }
            match words.split_once("clang version ") {
                Some((_, version)) => self.version = major_version(version),
                None if BANNER.iter().any(|start| words.starts_with(start)) => {}
                None => self.diagnostics.extend(line),
            }
        }
    }
}

/// A step is a line of words, each after a space and in quotes. Within them `\` escapes the next
/// byte, and a line break is itself.
fn take_step(mut text: &[u8]) -> Option<(Step, &[u8])> {
    let mut words = Vec::new();
    while let Some(quoted) = text.strip_prefix(b" \"") {
        let (mut word, mut bytes) = (Vec::new(), quoted.iter());
        loop {
            match *bytes.next()? {
                b'"' => break,
                b'\\' => word.push(*bytes.next()?),
                byte => word.push(byte),
            }
        }
        words.push(os_string(&word));
        text = bytes.as_slice();
    }
    let mut words = words.into_iter();
    let step = Step {
        program: words.next()?.into(),
        arguments: words.collect(),
    };
    Some((step, text.strip_prefix(b"\n")?))
}
