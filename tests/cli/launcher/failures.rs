//! What goes wrong is said with its way out, and leaves no file that make would take for finished.

use std::os::unix::process::ExitStatusExt;

use needs::needs;

use super::*;

const LOST: &str = "whose device half this link leaves out";

#[needs(llvm)]
fn a_mistake_in_a_source_is_reported_once() {
    let sandbox = &project();
    source(
        sandbox,
        "far",
        "DEVICE float far(float *p) { return nothing; }",
    );
    for compiler in [OLD_DRIVER, NEW_DRIVER] {
        let run = cc(sandbox, compiler, "-c far.hip -lunused")
            .exits(1)
            .says("'linker' input unused");
        assert_eq!(run.stderr.matches("undeclared identifier").count(), 1);
        assert!(!sandbox.path("far.o").exists());
        link(sandbox, compiler, "near.hip")
            .exits(1)
            .says("undefined hidden symbol: far(float*)");
        assert!(!sandbox.path("app.so").exists());
    }
    cc(sandbox, OLD_DRIVER, "-c absent.hip")
        .exits(1)
        .says("absent.hip");
    cc(sandbox, "no-such-compiler", "")
        .exits(2)
        .says("no-such-compiler: cannot run it");
}

#[needs(llvm, gcc)]
fn device_code_that_would_be_lost_is_an_error() {
    let sandbox = &project();
    quiet(cc(sandbox, NEW_DRIVER, "-c near.hip far.hip"));
    sandbox.tool("ar rcs libnear.a near.o");
    let plain = |inputs: &str| {
        Run::of(&mut launcher(
            sandbox,
            &format!("clang++-22 -shared {inputs} -o app.so"),
        ))
    };
    quiet(plain("-L. -lnear"));
    for inputs in ["near.o", "-u near -L. -lnear"] {
        plain(inputs).exits(1).says(LOST);
    }
    link(sandbox, OLD_DRIVER, "near.o far.o")
        .exits(1)
        .says(LOST);
    script(
        sandbox,
        "lossy-ld",
        "ld \"$@\" && objcopy -R .hip_fatbin app.so",
    );
    link(sandbox, NEW_DRIVER, "--ld-path=./lossy-ld near.o far.o")
        .exits(1)
        .says("drops the section .hip_fatbin");

    quiet(cc(sandbox, OLD_DRIVER, "-c near.hip far.hip"));
    sandbox.tool("ar rcs libold.a near.o");
    quiet(link(sandbox, OLD_DRIVER, "far.o -Wl,libold.a"));
    for (inputs, complaint) in [
        (
            "-Wl,--whole-archive,libold.a,--no-whole-archive",
            "__hip_gpubin_handle",
        ),
        ("-Wl,near.o", "goes only to the host's linker"),
    ] {
        link(sandbox, OLD_DRIVER, &format!("far.o {inputs}"))
            .exits(1)
            .says(complaint);
    }
    link(sandbox, NEW_DRIVER, "near.o far.o")
        .exits(1)
        .says("__hip_gpubin_handle");
    link(sandbox, "clang++-22 --offload-arch=gfx942", "near.o far.o")
        .exits(1)
        .says("far.o has device code for gfx90a");
    assert!(!sandbox.path("app.so").exists());
}

#[needs(llvm, gcc)]
fn a_short_kernel_from_elsewhere_fails_the_link() {
    let sandbox = &project();
    sandbox.add_sample();
    sandbox.lld("kernels.o filters.o tree.o -o short.hsaco");
    sandbox.tool("clang-offload-bundler-22 -type=o -targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx942 -input=/dev/null -input=short.hsaco -output=short.hipfb");
    sandbox.write("short.s", ".section .hip_fatbin,\"a\"\n.p2align 12\n.incbin \"short.hipfb\"\n.section .note.GNU-stack,\"\"\n");
    sandbox.tool("gcc -c short.s");
    link(sandbox, OLD_DRIVER, "near.hip far.hip short.o")
        .exits(1)
        .says("`denoise`")
        .says("[under-allocated]");
    assert!(!sandbox.path("app.so").exists());
}

/// The host's linker writes half its output, signals kdlink alone as make would, and never ends.
#[needs(llvm)]
fn an_interrupted_link_leaves_nothing() {
    let sandbox = &project();
    script(
        sandbox,
        "slow-ld",
        "echo half > app.so; kill -TERM $PPID; exec sleep 600",
    );
    let line =
        format!("{OLD_DRIVER} {FLAGS} {LINK} --ld-path=./slow-ld near.hip far.hip -o app.so");
    assert_eq!(
        launcher(sandbox, &line).status().unwrap().signal(),
        Some(15)
    );
    assert!(!sandbox.path("app.so").exists());
    assert_eq!(sandbox.path("temporary").read_dir().unwrap().count(), 0);
}

#[needs(llvm)]
fn a_compiler_that_kdlink_cannot_handle_links_by_itself_with_one_line() {
    let sandbox = &project();
    script(
        sandbox,
        "old",
        "case \"$*\" in *'###'*) clang++-22 \"$@\" 2>&1 | sed 's/version 22/version 17/' >&2;; *) exec clang++-22 \"$@\";; esac",
    );
    for (compiler, why) in [
        (
            "./old --offload-arch=gfx90a",
            "kdlink needs clang 18, and this is 17",
        ),
        (
            "clang++-19 --offload-arch=gfx90a --offload-new-driver",
            "clang 19 compiles without lld",
        ),
    ] {
        let run = link(sandbox, compiler, "near.hip far.hip")
            .exits(0)
            .says(why);
        assert_eq!(run.stderr.lines().count(), 1);
        assert_is_right(sandbox);
        link(
            sandbox,
            &format!("--max-vgprs 50 {compiler}"),
            "near.hip far.hip",
        )
        .exits(1)
        .says("[over-budget]");
        assert!(!sandbox.path("app.so").exists());
    }
    cc(
        sandbox,
        &format!("--mode object {OLD_DRIVER}"),
        "-c far.hip",
    )
    .exits(0)
    .says("needs clang 23");
}

#[needs(llvm)]
fn an_lld_that_is_too_old_is_named() {
    link(&project(), &clang_23(), "near.hip far.hip")
        .exits(2)
        .says("has bitcode of LLVM 23")
        .says("is lld 22")
        .says("KDLINK_LINKER");
}

#[needs(llvm)]
fn a_refusal_under_the_wrapper_is_kdlinks_own() {
    let sandbox = &project();
    link(
        sandbox,
        &format!("--max-vgprs 50 {NEW_DRIVER}"),
        "near.hip far.hip",
    )
    .exits(1)
    .says("[over-budget]");
    assert!(!sandbox.path("app.so").exists());
}
