//! Looks for the tools on behalf of `#[needs]`.
//!
//! Whether a test is ignored is fixed when it is compiled. A macro cannot have cargo compile the
//! tests again when a tool comes or goes, but a build script can.

#[path = "src/groups.rs"]
mod groups;

use std::path::{Path, PathBuf};
use std::{env, fs};

use groups::GROUPS;

fn main() {
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let reasons = Vec::from_iter(
        GROUPS
            .iter()
            .filter_map(|group| Some((group.name, group.reason_to_ignore()?))),
    );
    fs::write(out_dir.join("reasons.rs"), format!("&{reasons:?}")).expect("OUT_DIR is writable");

    for variable in ["KDLINK_REQUIRE_TOOLS", "KDLINK_TOOLS", "PATH"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    // `scripts/install-tools` touches this file, since it may create folders that nothing watches.
    watch(Path::new("build.rs"));
    let tools = GROUPS.iter().flat_map(|group| group.tools);
    for installed in tools.filter_map(|tool| tool.location()) {
        watch(&installed);
    }
    if !reasons.is_empty() {
        // Cargo would compile the tests on every run if it watched an absent folder, or its own output.
        groups::program_folders()
            .chain([groups::prefix()])
            .filter(|folder| folder.is_dir() && !out_dir.starts_with(folder))
            .for_each(|folder| watch(&folder));
    }
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}
