//! Finding and running lld.
//!
//! kdlink may be installed as lld, so a candidate may be kdlink again: a symlink, a copy, another version or a wrapper
//! script. Inspecting the file cannot detect all of these. Instead each candidate is run with a marker in its
//! environment. A kdlink that sees the marker exits with a special code, and the next candidate is tried.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::env;
use std::ffi::{OsStr, OsString};
use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use super::response_file;
use crate::error::{Error, Result};
use crate::input::file;

const MARK: &str = "KDLINK_WANTS_LLD";
/// The exit code of a kdlink that another kdlink ran as lld. lld itself exits only with 0 or 1.
const DECLINED: i32 = 86;
/// Longer arguments go in a response file. The smallest limit of any system is 32,767 characters, on Windows.
const LONGEST_COMMAND_LINE: usize = 30_000;

type Candidates = Box<dyn Iterator<Item = PathBuf>>;

pub(crate) struct Lld {
    /// The programs that may be lld, in the order to try them. The first is the one in use.
    candidates: RefCell<Peekable<Candidates>>,
    /// The error message for when no candidate is left.
    lack: String,
}

/// The code to exit with at once, if another kdlink has taken this one for an lld.
pub(crate) fn declined() -> Option<i32> {
    env::var_os(MARK).map(|_| DECLINED)
}

impl Lld {
    /// `namesake` is the name that kdlink was run as, such as `ld.lld-19`. An lld of that name is tried first.
    pub fn find(given: Option<&Path>, namesake: Option<&OsStr>) -> Result<Self> {
        let named = given
            .map(|path| (path.into(), "the command line"))
            .or_else(|| {
                let name = env::var_os("KDLINK_LINKER").filter(|name| !name.is_empty())?;
                Some((name, "KDLINK_LINKER"))
            });
        let (candidates, lack): (Candidates, _) = match named {
            Some((name, source)) => {
                let found = all(&name);
                let problem = if found.is_empty() {
                    "is not a program that can be run"
                } else {
                    "is kdlink itself, which needs an lld to run"
                };
                let lack = format!("the linker {}, from {source}, {problem}", name.display());
                (Box::new(found.into_iter()), lack)
            }
            None => {
                let places: [fn() -> Vec<PathBuf>; 5] =
                    [|| all("ld.lld"), versioned, || all("lld"), in_rocm, in_rust];
                let namesakes = namesake.map(all).into_iter().flatten();
                let lack = "found no lld on PATH, under ROCM_PATH or in Rust's sysroot\n\
                            help: install lld, or name one in KDLINK_LINKER";
                let others = places.into_iter().flat_map(|place| place());
                (Box::new(namesakes.chain(others)), lack.to_owned())
            }
        };
        let own = env::current_exe().unwrap_or_default();
        let others: Candidates =
            Box::new(candidates.filter(move |path| !file::is_same(&own, path)));
        let lld = Self {
            candidates: others.peekable().into(),
            lack,
        };
        lld.path()?;
        Ok(lld)
    }

    /// Runs lld and captures its output. A crash is an error, but the caller must check for a failed link.
    pub fn run(&self, arguments: &[OsString], scratch: &Path) -> Result<Output> {
        let output = self.start(&shortened(arguments, scratch)?, Stdio::piped)?;
        match output.status.code() {
            Some(0 | 1) => Ok(output),
            _ => Err(self.crashed(&output)),
        }
    }

    /// Runs lld on kdlink's own standard streams, and returns its exit code.
    pub fn hand_over(&self, arguments: &[OsString]) -> Result<i32> {
        let output = self.start(arguments, Stdio::inherit)?;
        output.status.code().ok_or_else(|| self.crashed(&output))
    }

    fn start(&self, arguments: &[OsString], stream: fn() -> Stdio) -> Result<Output> {
        loop {
            let path = self.path()?;
            let mut command = Command::new(&path);
            // The generic drivers `lld` and `rust-lld` must be told to act as the ELF linker.
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if (name.starts_with("lld") || name.starts_with("rust-lld"))
                && arguments.first().is_none_or(|first| first != "-flavor")
            {
                command.args(["-flavor", "gnu"]);
            }
            let output = command
                .args(arguments)
                .env(MARK, "1")
                .stdin(Stdio::inherit())
                .stdout(stream())
                .stderr(stream())
                .output()
                .map_err(|cause| Error::Linker(format!("{}: {cause}", path.display())))?;
            if output.status.code() != Some(DECLINED) {
                return Ok(output);
            }
            self.candidates.borrow_mut().next();
        }
    }

    pub fn path(&self) -> Result<PathBuf> {
        self.candidates
            .borrow_mut()
            .peek()
            .cloned()
            .ok_or(Error::Linker(self.lack.clone()))
    }

    /// lld prints a diagnostic for any bad link, so a silent failure means that the linker itself is broken.
    pub fn failed_silently(&self) -> Error {
        let path = self.path().unwrap_or_default();
        Error::Linker(format!(
            "the linker {} failed without saying why",
            path.display()
        ))
    }

    fn crashed(&self, output: &Output) -> Error {
        let path = self.path().unwrap_or_default();
        let message = String::from_utf8_lossy(&output.stderr);
        Error::Linker(format!("{}: {}\n{message}", path.display(), output.status))
    }
}

/// `arguments`, or if the system might refuse so many, a response file in `scratch` that has them.
pub(crate) fn shortened(arguments: &[OsString], scratch: &Path) -> Result<Vec<OsString>> {
    let length: usize = arguments.iter().map(|argument| argument.len() + 3).sum();
    if length <= LONGEST_COMMAND_LINE {
        return Ok(arguments.to_vec());
    }
    let path = scratch.join("arguments");
    std::fs::write(&path, response_file::write(arguments)).map_err(Error::at(&path))?;
    let mut reference = OsString::from("@");
    reference.push(path);
    Ok(vec!["--rsp-quoting=posix".into(), reference])
}

fn all(name: impl AsRef<OsStr>) -> Vec<PathBuf> {
    which::which_all(name).into_iter().flatten().collect()
}

/// Debian's `ld.lld-22` and its like, the newest first.
fn versioned() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).filter_map(|folder| folder.read_dir().ok());
    let versions = folders.flatten().flatten().filter_map(|entry| {
        let name = entry.file_name();
        let version: u32 = name.to_str()?.strip_prefix("ld.lld-")?.parse().ok()?;
        Some((version, entry.path()))
    });
    let mut versions: Vec<_> = versions.collect();
    versions.sort_by_key(|&(version, _)| Reverse(version));
    versions.iter().flat_map(|(_, path)| all(path)).collect()
}

fn in_rocm() -> Vec<PathBuf> {
    let root = PathBuf::from(env::var_os("ROCM_PATH").unwrap_or_else(|| "/opt/rocm".into()));
    ["llvm/bin", "lib/llvm/bin", "bin"]
        .iter()
        .flat_map(|folder| all(root.join(folder).join("ld.lld")))
        .collect()
}

/// Every Rust toolchain has an lld beside its standard library, and it links for AMDGPU.
fn in_rust() -> Vec<PathBuf> {
    let asked = Command::new("rustc")
        .args(["--print", "target-libdir"])
        .output();
    asked.map_or(Vec::new(), |output| {
        let libraries = response_file::os_string(output.stdout.trim_ascii_end());
        all(Path::new(&libraries).with_file_name("bin").join("rust-lld"))
    })
}
