//! A few seeds of the differential test in `tests/differential`. `scripts/sweep` runs more.

use std::process::Command;

use crate::tools;

/// Seeds 0 to 37 include calls in assembly, incomplete types, odd constructors, a depth beside another
/// cycle, folded frames, namesakes under a version script, and LDS across ThinLTO modules.
const SEEDS: &str = "38";

const TOOLS: [&str; 5] = [
    "clang-19",
    "clang-22",
    "clang-23",
    "ld.lld-22",
    "llvm-objdump-22",
];

#[test]
fn an_independent_oracle_finds_no_fault() {
    let Some(python) = tools::find("python3") else {
        return;
    };
    if TOOLS.iter().any(|name| tools::find(name).is_none()) {
        return;
    }
    let sweep = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/sweep");
    let output = Command::new(python)
        .args([sweep, "0", SEEDS])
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
