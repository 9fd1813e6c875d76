//! A few seeds of the tests in `tests/differential` and `tests/stock`. `scripts/sweep` and
//! `scripts/sweep-stock` run more.

use std::process::Command;

use needs::needs;

use crate::tools;

/// Seeds 0 to 37 include calls in assembly, incomplete types, odd constructors, a depth beside another
/// cycle, folded frames, namesakes under a version script, and LDS across ThinLTO modules.
const SEEDS: &str = "38";

/// The first and the count. With `--cc`, these have every mode, every compiler, both offload drivers,
///.
const LAUNCHER_SEEDS: [&str; 2] = ["19", "8"];

/// Seeds 0 to 11 have each of clang 18, 19 and 22 twice with either offload driver.
const STOCK_SEEDS: &str = "12";

#[needs(llvm, python)]
fn an_independent_oracle_finds_no_fault() {
    sweep("sweep", &["0", SEEDS]);
}

#[needs(llvm, python)]
fn an_independent_oracle_finds_no_fault_in_the_launcher() {
    let [first, count] = LAUNCHER_SEEDS;
    sweep("sweep", &["--cc", first, count]);
}

#[needs(llvm, clang_18, gcc, gold, make, python)]
fn the_launcher_builds_what_the_stock_compiler_does() {
    sweep("sweep-stock", &["0", STOCK_SEEDS]);
}

fn sweep(script: &str, arguments: &[&str]) {
    let python = tools::find("python3");
    let sweep = format!("{}/scripts/{script}", env!("CARGO_MANIFEST_DIR"));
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
