//! Finding and running lld.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use crate::error::{Error, Result};
use crate::file;

pub(super) struct Lld {
    path: PathBuf,
}

impl Lld {
    pub fn find(given: Option<&Path>) -> Result<Self> {
        let named = (given.map(|path| (path.into(), "--linker"))).or_else(|| {
            Some((
                env::var_os("KDLINK_LINKER").filter(|name| !name.is_empty())?,
                "KDLINK_LINKER",
            ))
        });
        let path = match named {
            Some((name, source)) => named_linker(name, source)?,
            None => (on_path().or_else(in_rocm).or_else(in_rust)).ok_or_else(|| {
                Error::Linker(
                    "found no lld on PATH, under ROCM_PATH or in Rust's sysroot\n\
                     help: install lld, or name one with --linker or KDLINK_LINKER"
                        .to_owned(),
                )
            })?,
        };
        Ok(Self { path })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        // Named `lld` or `rust-lld`, it does not know which linker to be.
        if self.path.file_stem().is_some_and(|name| {
            let name = name.to_string_lossy();
            name.starts_with("lld") || name.starts_with("rust-lld")
        }) {
            command.args(["-flavor", "gnu"]);
        }
        command
    }

    /// Runs it to its end. Whether the link succeeded is for the caller to see.
    pub fn run(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Output> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::Linker(format!("{}: {cause}", self.path.display()))
        };
        let output = self
            .command()
            .args(arguments)
            .output()
            .map_err(|cause| failed(&cause))?;
        match output.status.code() {
            Some(0 | 1) => Ok(output),
            _ => Err(failed(&format!(
                "{}\n{}",
                output.status,
                String::from_utf8_lossy(&output.stderr)
            ))),
        }
    }
}

fn named_linker(name: OsString, source: &str) -> Result<PathBuf> {
    let problem = match which::which(&name) {
        Ok(path) if !is_kdlink(&path) => return Ok(path),
        Ok(_) => "is kdlink itself, which needs an lld to run",
        Err(_) => "is not a program that can be run",
    };
    Err(Error::Linker(format!(
        "the linker {}, from {source}, {problem}",
        name.display()
    )))
}

/// kdlink may stand in for lld, under its name.
fn is_kdlink(path: &Path) -> bool {
    env::current_exe().is_ok_and(|own| file::is_same(&own, path))
}

fn first(name: &str) -> Option<PathBuf> {
    which::which_all(name).ok()?.find(|path| !is_kdlink(path))
}

/// `ld.lld`, or else the newest of Debian's `ld.lld-22` and its like.
fn on_path() -> Option<PathBuf> {
    let newest = || {
        let folders = env::split_paths(&env::var_os("PATH")?).collect::<Vec<_>>();
        let entries = folders
            .iter()
            .filter_map(|folder| folder.read_dir().ok())
            .flatten()
            .flatten();
        let versions = entries.filter_map(|entry| {
            let version: u32 = entry
                .file_name()
                .to_str()?
                .strip_prefix("ld.lld-")?
                .parse()
                .ok()?;
            Some((std::cmp::Reverse(version), entry.path()))
        });
        let usable = versions.filter(|(_, path)| path.is_file() && !is_kdlink(path));
        usable
            .min_by_key(|(version, _)| *version)
            .map(|(_, path)| path)
    };
    first("ld.lld").or_else(newest).or_else(|| first("lld"))
}

fn in_rocm() -> Option<PathBuf> {
    let root = PathBuf::from(env::var_os("ROCM_PATH").unwrap_or_else(|| "/opt/rocm".into()));
    (["llvm/bin", "lib/llvm/bin", "bin"].iter())
        .filter_map(|folder| which::which(root.join(folder).join("ld.lld")).ok())
        .find(|path| !is_kdlink(path))
}

/// Every Rust toolchain has an lld beside its standard library, and it links for AMDGPU.
fn in_rust() -> Option<PathBuf> {
    let output = Command::new("rustc")
        .args(["--print", "target-libdir"])
        .output()
        .ok()?;
    let libraries = Path::new(str::from_utf8(&output.stdout).ok()?.trim_end());
    which::which(libraries.with_file_name("bin").join("rust-lld")).ok()
}
