//! Finds and runs the outside programs that tests compare kdlink with.
//!
//! A test whose tool is missing is skipped, unless `KDLINK_REQUIRE_TOOLS` is set.

#![allow(dead_code, reason = "each test crate uses its own part")]

use std::path::{Path, PathBuf};
use std::process::Command;

/// Where `scripts/install-tools` puts what Debian does not package.
pub fn prefix() -> PathBuf {
    std::env::var_os("KDLINK_TOOLS").map_or_else(|| "/opt/kdlink-tools".into(), PathBuf::from)
}

/// The program `name`, such as `clang-23` or `llvm-mc-22`. `None` means: skip the test.
pub fn find(name: &str) -> Option<PathBuf> {
    let found = which::which(name)
        .or_else(|_| which::which(prefix().join("clang-23/bin").join(name)))
        .ok();
    if found.is_none() {
        missing(name);
    }
    found
}

/// Whether a file that a test needs, such as a library, is there. `false` means: skip the test.
pub fn have(path: &Path) -> bool {
    let exists = path.exists();
    if !exists {
        missing(&path.to_string_lossy());
    }
    exists
}

/// Records that a test is skipped for want of `what`, or fails it where tools are required.
pub fn missing(what: &str) {
    assert!(
        std::env::var_os("KDLINK_REQUIRE_TOOLS").is_none(),
        "{what} is missing; run scripts/install-tools"
    );
    eprintln!("skipped: {what} is missing");
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().expect("the tool starts");
    assert!(
        output.status.success(),
        "{command:?} failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}
