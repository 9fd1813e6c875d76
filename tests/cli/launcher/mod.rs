//! `kdlink cc`, on small programs that need no HIP headers and are linked as shared libraries.

mod build;
mod cache;
mod code;
mod compile;
mod decisions;
mod failures;
mod lds;
mod program;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::readback::{self, Kernel};
use crate::sandbox::{Run, Sandbox};
use crate::tools;

const KDLINK: &str = env!("CARGO_BIN_EXE_kdlink");
const FLAGS: &str = "--no-default-config -fgpu-rdc -O2 -fPIC -nogpuinc -nogpulib";
const LINK: &str = "--hip-link -no-hip-rt -shared -nostdlib -Qunused-arguments";
const OLD_DRIVER: &str = "clang++-22 --offload-arch=gfx90a";
const NEW_DRIVER: &str = "clang++-22 --offload-arch=gfx90a --offload-new-driver";

const PRELUDE: &str = r#"
    #define DEVICE __attribute__((device))
    #define CALLEE __attribute__((device, noinline))
    #define KERNEL extern "C" __attribute__((global))
    #define SHARED __attribute__((shared))
    #define THREAD __builtin_amdgcn_workitem_id_x()
    struct dim3 { unsigned x, y, z; };
    extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
    // Holds N values in registers at once.
    template <int N> DEVICE __attribute__((always_inline)) float hold(volatile float *p) {
        float values[N], sum = 0;
        _Pragma("unroll") for (int i = 0; i < N; i++) values[i] = p[i];
        _Pragma("unroll") for (int i = 0; i < N; i++) sum = sum * values[N - 1 - i] + p[i];
        return sum;
    }
"#;
/// Too many instructions for ThinLTO to import, given `volatile float *p`.
const LARGE: &str = r#"_Pragma("unroll") for (int i = 0; i < 200; i++) p[i] = p[i + 1] * 3;"#;
const NEAR: &str = "DEVICE float far(float *); KERNEL void near(float *p) { *p = far(p); }";
const FAR: &str = "CALLEE float far(float *p) { return hold<80>(p); }";
const FAR_WITH_LDS: &str = "CALLEE float far(float *p) {
    __attribute__((shared)) volatile float tile[256];
    tile[(int)*p] = *p;
    return tile[1];
}";

/// A folder with `near.hip`, whose kernel calls a function of over 80 VGPRs in `far.hip`.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("prelude.h", PRELUDE);
    source(&sandbox, "near", NEAR);
    source(&sandbox, "far", FAR);
    sandbox
}

fn source(sandbox: &Sandbox, stem: &str, text: &str) {
    sandbox.write(
        &format!("{stem}.hip"),
        format!("#include \"prelude.h\"\n{text}\n"),
    );
}

fn script(sandbox: &Sandbox, name: &str, body: &str) {
    sandbox.write(name, format!("#!/bin/sh\n{body}\n"));
    std::fs::set_permissions(sandbox.path(name), PermissionsExt::from_mode(0o755)).unwrap();
}

/// clang 23 comes without lld and the offload tools, and is given those of 22.
fn clang_23() -> String {
    let tools = tools::find("ld.lld-22")
        .canonicalize()
        .unwrap()
        .with_file_name("");
    format!(
        "{} -B{} --offload-arch=gfx90a -Qunused-arguments",
        tools::find("clang-23").display(),
        tools.display()
    )
}

fn clang_18() -> String {
    format!(
        "{} --offload-arch=gfx90a -Qunused-arguments",
        tools::locate(tools::groups::CLANG_18).display()
    )
}

/// Keeps a command's cache and temporary files in the sandbox, and the caller's settings out of it.
fn isolated(sandbox: &Sandbox, mut command: Command) -> Command {
    std::fs::create_dir_all(sandbox.path("temporary")).unwrap();
    command
        .env("KDLINK_CACHE_DIR", sandbox.path("cache"))
        .env("TMPDIR", sandbox.path("temporary"));
    command
        .env_remove("KDLINK_MODE")
        .env_remove("KDLINK_VERBOSE")
        .env_remove("MAKEFLAGS");
    command
}

fn launcher(sandbox: &Sandbox, line: &str) -> Command {
    let mut command = isolated(sandbox, sandbox.kdlink_command());
    command.arg("cc").args(line.split_whitespace());
    command
}

/// `compiler` may start with options of kdlink's.
#[track_caller]
fn cc(sandbox: &Sandbox, compiler: &str, arguments: &str) -> Run {
    let run = Run::of(&mut launcher(
        sandbox,
        &format!("{compiler} {FLAGS} {arguments}"),
    ));
    assert_eq!(sandbox.path("temporary").read_dir().unwrap().count(), 0);
    run
}

/// Compiles and links, or only links, into `app.so`.
#[track_caller]
fn link(sandbox: &Sandbox, compiler: &str, inputs: &str) -> Run {
    cc(sandbox, compiler, &format!("{LINK} {inputs} -o app.so"))
}

/// Links `app.so` with the compiler alone, and gives its first code object.
#[track_caller]
fn stock(sandbox: &Sandbox, compiler: &str, inputs: &str) -> Vec<u8> {
    tools::run(&mut plainly(
        sandbox,
        &format!("{compiler} {FLAGS} {LINK} {inputs} -o app.so"),
    ));
    code_objects(sandbox).remove(0)
}

/// A command with no launcher in front. Its program may be given by a path.
fn plainly(sandbox: &Sandbox, line: &str) -> Command {
    let mut command = sandbox.command("sh");
    command.env("TMPDIR", sandbox.path(""));
    command
        .args(["-c", "exec \"$@\"", "sh"])
        .args(line.split_whitespace());
    command
}

/// What `llvm-objdump` shows of `app.so`'s first code object.
#[track_caller]
fn dump(sandbox: &Sandbox, flags: &str) -> String {
    sandbox.write("dumped", &code_objects(sandbox)[0]);
    sandbox.tool(&format!("llvm-objdump-22 {flags} dumped"))
}

#[track_caller]
fn quiet(run: Run) {
    assert_eq!((run.code, &*run.stdout, &*run.stderr), (0, "", ""));
}

/// The code objects in `app.so`.
#[track_caller]
fn code_objects(sandbox: &Sandbox) -> Vec<Vec<u8>> {
    let _ = std::fs::remove_dir_all(sandbox.path("extracted"));
    sandbox.kdlink("extract app.so -o extracted").exits(0);
    let files = walkdir::WalkDir::new(sandbox.path("extracted"))
        .min_depth(1)
        .sort_by_file_name();
    files
        .into_iter()
        .map(|file| std::fs::read(file.unwrap().path()).unwrap())
        .collect()
}

#[track_caller]
fn kernels(sandbox: &Sandbox) -> BTreeMap<String, Kernel> {
    readback::kernels(&code_objects(sandbox)[0])
}

/// Asserts that `near` has the registers of `far` on every GPU.
#[track_caller]
fn assert_is_right(sandbox: &Sandbox) {
    for code_object in code_objects(sandbox) {
        assert!(readback::kernels(&code_object)["near"].get("vgprs") > 80);
    }
    sandbox.kdlink("check --deny warnings app.so").exits(0);
}

/// A figure in a kernel's note.
#[track_caller]
fn noted(kernel: &Kernel, key: &str) -> u64 {
    kernel.entries[0][key].as_u64().unwrap()
}
