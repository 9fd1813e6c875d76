//! A compile is the compiler's, whether or not its halves run side by side.

use needs::needs;

use super::*;

/// Runs one recipe under make, which complains if a slot is not given back.
#[track_caller]
fn make(sandbox: &Sandbox, jobs: u32, recipe: &str) -> Run {
    sandbox.write("Makefile", format!("all:\n\t@{recipe}\n"));
    Run::of(isolated(sandbox, sandbox.command("make")).arg(format!("-j{jobs}")))
}

/// The device half takes longer, so side by side it would write the dependency file last.
#[needs(llvm, make)]
fn the_object_and_its_by_products_are_the_compilers_byte_for_byte() {
    let sandbox = &project();
    sandbox.write("host.h", "");
    let slow = "DEVICE float slow(float *p) { return hold<600>(p); }";
    source(
        sandbox,
        "near",
        &format!("#ifndef __HIP_DEVICE_COMPILE__\n#include \"host.h\"\n#endif\n{NEAR} {slow}"),
    );
    for driver in [
        "clang++-19",
        "clang++-22",
        "clang++-19 --offload-new-driver",
        "clang++-22 --offload-new-driver",
    ] {
        let line = format!(
            "{driver} --offload-arch=gfx90a --offload-arch=gfx1100 {FLAGS} -g -grecord-command-line -MMD -c near.hip"
        );
        let files = || ["near.o", "near.d"].map(|name| sandbox.read(name));
        quiet(make(sandbox, 1, &line));
        let stock = files();
        assert!(String::from_utf8_lossy(&stock[1]).contains("host.h"));
        std::fs::remove_file(sandbox.path("near.o")).unwrap();
        // With `--verbose`, a command that is passed through says so.
        quiet(make(sandbox, 4, &format!("{KDLINK} cc --verbose {line}")));
        assert!(files() == stock, "{driver}");
    }
}

/// Each half opens a named pipe. The second can be opened while the first waits only if both have started.
#[needs(llvm, make)]
fn the_halves_run_side_by_side_in_a_free_slot_or_under_offload_jobs() {
    let sandbox = &project();
    sandbox.write(
        "both.hip",
        "#ifdef __HIP_DEVICE_COMPILE__\n#include \"first\"\n#else\n#include \"second\"\n#endif\n",
    );
    script(
        sandbox,
        "feed",
        "rm -f first second; mkfifo first second; \"$@\" & timeout 60 sh -c 'echo >second' || kill $!; timeout 60 sh -c 'echo >first'; wait $!",
    );
    for (compiler, jobs, flag) in [
        (OLD_DRIVER, 2, ""),
        (NEW_DRIVER, 2, ""),
        (NEW_DRIVER, 1, "--offload-jobs=2"),
    ] {
        quiet(make(
            sandbox,
            jobs,
            &format!("./feed {KDLINK} cc {compiler} {FLAGS} -Qunused-arguments {flag} -c both.hip"),
        ));
    }
    make(
        sandbox,
        1,
        &format!("{KDLINK} cc --verbose {OLD_DRIVER} {FLAGS} -c far.hip"),
    )
    .exits(0)
    .says("no slot is free");
}

#[needs(llvm, make)]
fn a_mistake_in_either_half_is_reported_once_and_leaves_no_object() {
    let sandbox = &project();
    for condition in ["1", "__HIP_DEVICE_COMPILE__", "!__HIP_DEVICE_COMPILE__"] {
        source(
            sandbox,
            "far",
            &format!("#if {condition}\n#error wrong\n#endif"),
        );
        for compiler in [OLD_DRIVER, NEW_DRIVER] {
            let run = make(
                sandbox,
                2,
                &format!("{KDLINK} cc {compiler} {FLAGS} -c far.hip"),
            )
            .exits(2);
            assert_eq!(
                run.stderr.matches("error: wrong").count(),
                1,
                "{}",
                run.stderr
            );
            assert!(!sandbox.path("far.o").exists());
        }
    }
}

/// make 4.3 closes its jobserver for a plain recipe, and this one gives those numbers to its log.
#[needs(llvm, make)]
fn a_pipe_that_is_not_makes_is_left_alone() {
    let sandbox = &project();
    let compile = format!("{KDLINK} cc {OLD_DRIVER} {FLAGS} -c far.hip 3>&1 4>&1");
    let recipe = format!(
        "(echo hello; {compile}; touch done) | (until [ -e done ]; do sleep 0.1; done; cat)"
    );
    assert_eq!(make(sandbox, 2, &recipe).exits(0).stdout, "hello\n");
    assert!(sandbox.path("far.o").exists());
}

#[needs(llvm)]
fn another_command_needs_no_temporary_folder() {
    let sandbox = &project();
    sandbox.write("plain.c", "int x;");
    quiet(Run::of(
        launcher(sandbox, "clang-22 -c plain.c").env("TMPDIR", sandbox.path("gone")),
    ));
    assert!(sandbox.path("plain.o").exists());
}

#[needs(llvm)]
fn device_only_bitcode_links() {
    let sandbox = &project();
    for name in ["near", "far"] {
        quiet(cc(
            sandbox,
            OLD_DRIVER,
            &format!("--offload-device-only -c {name}.hip -o {name}.bc"),
        ));
    }
    let arguments =
        "-Qunused-arguments -w --hip-link --offload-device-only near.bc far.bc -o app.so";
    sandbox.tool(&format!("{OLD_DRIVER} {FLAGS} {arguments}"));
    let expected = Vec::from_iter(kernels(sandbox).into_keys());
    std::fs::remove_file(sandbox.path("app.so")).unwrap();
    quiet(cc(sandbox, OLD_DRIVER, arguments));
    assert!(kernels(sandbox).into_keys().eq(expected));
}

#[needs(llvm)]
fn the_mode_object_does_not_warn_of_a_flag_that_took_effect() {
    let sandbox = &project();
    quiet(link(
        sandbox,
        &format!("--mode object {}", clang_23()),
        "--gpu-max-threads-per-block=256 near.hip far.hip",
    ));
    assert_eq!(
        noted(&kernels(sandbox)["near"], ".max_flat_workgroup_size"),
        256
    );
}

#[needs(llvm, make, ccache)]
fn ccache_behind_the_launcher_shares_stocks_objects_and_works_in_front() {
    let sandbox = &project();
    sandbox.write("far.cpp", sandbox.read("far.hip"));
    let ccache = format!("CCACHE_DIR={}", sandbox.path("ccache").display());
    let mut objects = Vec::new();
    for front in [
        "ccache",
        "KDLINK cc ccache",
        "ccache KDLINK cc",
        "ccache KDLINK cc",
    ] {
        let front = front.replace("KDLINK", KDLINK);
        quiet(make(
            sandbox,
            2,
            &format!("{ccache} {front} {OLD_DRIVER} {FLAGS} -x hip -c far.cpp"),
        ));
        objects.push(sandbox.read("far.o"));
    }
    assert!(objects[0] == objects[1] && objects[2] == objects[3]);
    let statistics = make(sandbox, 1, &format!("{ccache} ccache --print-stats")).stdout;
    assert!(
        statistics.contains("\ncache_miss\t2\n") && statistics.contains("_cache_hit\t2\n"),
        "{statistics}"
    );
    quiet(link(
        sandbox,
        &format!("ccache {OLD_DRIVER}"),
        "near.hip -x none far.o",
    ));
    assert_is_right(sandbox);
}
