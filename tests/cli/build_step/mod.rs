//! kdlink as a step of a build: in lld's place, under CMake and make, and the files it prints.

mod drop_in;
mod enabled_targets;
mod finding_lld;
mod launcher_samples;
mod printed;
mod recipes;
mod relocatable;
mod samples;

use std::path::PathBuf;
use std::process::Command;

use crate::readback;
use crate::sandbox::{Run, Sandbox};

const KDLINK: &str = env!("CARGO_BIN_EXE_kdlink");
const SAMPLE: &str = "kernels.o filters.o tree.o";

/// Links `name` to kdlink.
fn install(sandbox: &Sandbox, name: &str) -> PathBuf {
    let path = sandbox.path(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(KDLINK, &path).unwrap();
    path
}

/// A command for a program in the sandbox, with `line` split at white space.
fn command(sandbox: &Sandbox, line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(sandbox.path(words.next().unwrap()));
    command.args(words).current_dir(sandbox.path(""));
    command.env_remove("KDLINK_LINKER");
    command
}

#[track_caller]
fn quiet(run: Run) {
    assert_eq!((run.code, &*run.stdout, &*run.stderr), (0, "", ""));
}

#[track_caller]
fn field(sandbox: &Sandbox, file: &str, kernel: &str, field: &str) -> u64 {
    readback::kernels(&sandbox.read(file))[kernel].get(field)
}

/// `denoise` needs few registers by itself, and holds 81 values in `median`.
#[track_caller]
fn assert_sample_is_corrected(sandbox: &Sandbox, file: &str) {
    assert!(field(sandbox, file, "denoise", "vgprs") > 81);
    sandbox.kdlink(&format!("check {file}")).exits(0);
}

/// Copies in the sources under `samples/`.
fn add_sources(sandbox: &Sandbox, into: &str) {
    let root = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("samples");
    for entry in walkdir::WalkDir::new(&root).max_depth(2) {
        let path = entry.unwrap().into_path();
        if path.is_file() {
            let name = path.strip_prefix(&root).unwrap().display();
            sandbox.write(&format!("{into}/{name}"), std::fs::read(&path).unwrap());
        }
    }
}

/// What clang needs to use Debian's HIP headers.
fn hip_options(sandbox: &Sandbox) -> Vec<String> {
    let libraries = crate::tools::locate(crate::tools::groups::DEVICE_LIBRARIES);
    let libgcc = PathBuf::from(sandbox.tool("g++ -print-libgcc-file-name"));
    vec![
        "--no-default-config".to_owned(),
        format!("--gcc-install-dir={}", libgcc.parent().unwrap().display()),
        "--rocm-path=/usr".to_owned(),
        format!("--rocm-device-lib-path={}", libraries.display()),
        "-include".to_owned(),
        concat!(env!("CARGO_MANIFEST_DIR"), "/samples/hip/old-headers.h").to_owned(),
    ]
}

/// A kernel and its callee, which has 1,024 bytes of LDS, as `near.hip` and `far.hip`.
fn add_lds_sources(sandbox: &Sandbox) {
    sandbox.write(
        "near.hip",
        r#"__attribute__((device)) int far(int);
        struct dim3 { unsigned x, y, z; };
        extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
        extern "C" __attribute__((global)) void near(int *p) { *p = far(*p); }"#,
    );
    sandbox.write(
        "far.hip",
        "__attribute__((device)) int far(int i) {
           __attribute__((shared)) volatile int tile[256];
           tile[i] = i;
           return tile[i / 2];
         }",
    );
}
