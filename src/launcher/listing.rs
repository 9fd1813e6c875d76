//! Asks the compiler what it would run. With `-###` clang prints the command line of each step (the *listing*), so
//! kdlink need not interpret response files, configuration files, wrappers or defaults.

use std::ffi::{OsStr, OsString};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use bstr::ByteSlice;

use super::step::Step;
use crate::bitcode::major_version;
use crate::error::{Error, Result};
use crate::lld::response_file::os_string;

const LIST: &str = "-###";
/// The old offload driver generates the assembly that embeds the fat binary. These flags make it print that assembly.
const LIST_WITH_ASSEMBLY: &str =
    "-### --start-no-unused-arguments -fhip-dump-offload-linker-script --end-no-unused-arguments";
/// How the lines of that assembly start.
const ASSEMBLY: [&str; 3] = ["#", "  .", "__hip_"];
/// How the lines of clang's version banner start.
const BANNER: [&str; 7] = [
    "Target: ",
    "Thread model: ",
    "InstalledDir: ",
    "Build config: ",
    "Configuration file: ",
    "System configuration file directory: ",
    " (in-process)",
];

pub(super) const UNIT_ID: &str = "-cuid=";

#[derive(Default)]
pub(super) struct Listing {
    /// clang's major version. `None` for any other program.
    pub version: Option<u32>,
    /// The folder of the real compiler, behind any wrapper.
    pub installed_in: PathBuf,
    pub steps: Vec<Step>,
    pub embedding_assembly: Vec<u8>,
    /// The driver's own warnings, and under `-v` all that it printed.
    pub diagnostics: Vec<u8>,
    pub has_failed: bool,
}

impl Listing {
    /// Runs the compiler with `-###` and parses the steps. Their temporary files are named within `scratch`.
    pub fn ask(compiler: &Path, arguments: &[OsString], scratch: &Path) -> Result<Self> {
        // `-###` goes after the options, since a wrapper's own come first, but before `--`, after which all are files.
        let (options, files) =
            arguments.split_at(arguments.iter().take_while(|word| *word != "--").count());
        let ask = |request: &str| {
            let mut command = Command::new(compiler);
            command.args(options).args(request.split(' ')).args(files);
            let (text, has_failed) = standard_error(&mut command, scratch)?;
            // Remove the added flags, which `-frecord-command-line` and the like must not record.
            let text = request
                .split(' ')
                .fold(text, |text, word| text.replace(format!(" {word}"), ""));
            let listing = Self::read(&text, options.iter().any(|word| word == "-v"));
            Ok(Self {
                has_failed,
                ..listing
            })
        };
        match ask(LIST_WITH_ASSEMBLY)? {
            // Retry with plain `-###`: a clang without the old driver may not know the extra flags.
            Self {
                has_failed: true,
                version: Some(_),
                ..
            } => ask(LIST),
            listing => Ok(listing),
        }
    }

    pub fn read(mut text: &[u8], is_verbose: bool) -> Self {
        let mut listing = Self::default();
        while !text.is_empty() {
            let (step, rest) = take_step(text).unzip();
            let end = rest.map(|rest| text.len() - rest.len());
            let line;
            (line, text) = text.split_at(
                end.or(text.find_byte(b'\n').map(|at| at + 1))
                    .unwrap_or(text.len()),
            );
            let mut is_shown = is_verbose;
            if let Some(step) = step {
                listing.steps.push(step);
            } else if let Some((_, version)) = line.split_once_str("clang version ") {
                listing.version = major_version(&version.to_str_lossy());
            } else if let Some(folder) = line.strip_prefix(b"InstalledDir: ") {
                listing.installed_in = os_string(folder.trim_ascii_end()).into();
            } else if ASSEMBLY.iter().any(|start| line.starts_with_str(start)) {
                listing.embedding_assembly.extend(line);
                is_shown = false;
            } else {
                is_shown |= !BANNER.iter().any(|start| line.starts_with_str(start));
            }
            listing
                .diagnostics
                .extend(if is_shown { line } else { &[] });
        }
        listing
    }

    /// The path of the real clang, which some packages install only as `clang-VERSION`.
    pub fn clang(&self) -> PathBuf {
        let versioned = self
            .installed_in
            .join(format!("clang-{}", self.version.unwrap_or(0)));
        if versioned.exists() {
            versioned
        } else {
            self.installed_in.join("clang")
        }
    }
}

/// The `-cuid` (compilation unit id) of the real command, which becomes part of the object's symbol names. The id is a
/// hash of all arguments, `-###` included, so the listing's id is wrong. The real command is therefore run with
/// `CC_PRINT_OPTIONS`, which prints each step first, and with an invalid `SOURCE_DATE_EPOCH`, which fails the first
/// step at once.
pub(super) fn real_unit_id(
    compiler: &Path,
    arguments: &[OsString],
    scratch: &Path,
) -> Option<OsString> {
    let mut command = Command::new(compiler);
    command.args(arguments).env("SOURCE_DATE_EPOCH", "none");
    command
        .env("CC_PRINT_OPTIONS", "1")
        .env_remove("CC_PRINT_OPTIONS_FILE");
    let (text, _) = standard_error(&mut command, scratch).ok()?;
    let steps = Listing::read(&text, false).steps;
    steps
        .iter()
        .find_map(|step| step.values_after(UNIT_ID).pop())
}

/// Runs the command, and returns its stderr and whether it failed.
fn standard_error(command: &mut Command, scratch: &Path) -> Result<(Vec<u8>, bool)> {
    // Capture stderr in a file: clang prints a byte at a time, and a pipe would wake its reader for each byte.
    let mut file = tempfile::tempfile_in(scratch).map_err(Error::at(scratch))?;
    let status = command
        .env("TMPDIR", scratch)
        // ccache would store the listing as the result of a compile.
        .env("CCACHE_DISABLE", "1")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(file.try_clone().map_err(Error::at(scratch))?)
        .status()
        .map_err(|cause| cannot_run(command.get_program(), cause))?;
    let mut text = Vec::new();
    file.rewind()
        .and_then(|()| file.read_to_end(&mut text))
        .map_err(Error::at(scratch))?;
    Ok((text, !status.success()))
}

pub(super) fn cannot_run(program: &OsStr, cause: std::io::Error) -> Error {
    Error::file(program.display(), format!("cannot run it: {cause}"))
}

/// Parses one step: a line of quoted words, each after a space. In a word, `\` escapes a byte and newlines are literal.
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
