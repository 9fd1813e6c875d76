//! A few seeds of the differential test in `tests/differential`. `scripts/sweep` runs more.

use std::process::Command;

use needs::needs;

use crate::tools;

/// Seeds 0 to 37 include calls in assembly, incomplete types, odd constructors, a depth beside another
/// cycle, folded frames, namesakes under a version script, and LDS across ThinLTO modules.
const SEEDS: &str = "38";

/// The first and the count. With `--cc`, these have every mode, every compiler, both offload drivers,
/// and objects that were compiled without the launcher.
const LAUNCHER_SEEDS: [&str; 2] = ["19", "8"];

#[needs(llvm, python)]
fn an_independent_oracle_finds_no_fault() {
    sweep(&["0", SEEDS]);
}

#[needs(llvm, python)]
fn an_independent_oracle_finds_no_fault_in_the_launcher() {
    let [first, count] = LAUNCHER_SEEDS;
    sweep(&["--cc", first, count]);
}

fn sweep(arguments: &[&str]) {
    let python = tools::find("python3");
    let sweep = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/sweep");
    let output = Command::new(python)
        .arg(sweep)
        .args(arguments)
        .env("KDLINK", env!("CARGO_BIN_EXE_kdlink"))
        .output()
        .expect("python starts");
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}
