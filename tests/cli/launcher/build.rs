//! All that a real build asks of its compiler.

use std::os::unix::process::ExitStatusExt;

use needs::needs;

use super::*;

#[needs(llvm, gcc)]
fn other_commands_pass_through_with_output_code_and_signal() {
    let sandbox = &project();
    script(
        sandbox,
        "tool",
        "case \"$*\" in *'###'*) exit 1;; die) kill -USR1 $$;; esac; echo \"out $*\"; echo err >&2; exit 7",
    );
    let output = launcher(sandbox, "./tool --help -- -j 2 --mode")
        .output()
        .unwrap();
    assert_eq!(
        (output.status.code(), &output.stdout[..], &output.stderr[..]),
        (Some(7), &b"out --help -- -j 2 --mode\n"[..], &b"err\n"[..])
    );
    assert_eq!(
        launcher(sandbox, "./tool die").status().unwrap().signal(),
        Some(10)
    );

    sandbox.write("plain.c", "int twice(int x) { return 2 * x; }");
    for line in [
        "gcc -c plain.c -o out",
        "clang-22 -c plain.c -o out",
        &format!("{OLD_DRIVER} {FLAGS} -E near.hip -o out -cuid=1"),
        &format!("{OLD_DRIVER} {FLAGS} -fno-gpu-rdc -c far.hip -o out -cuid=1"),
    ] {
        sandbox.tool(line);
        let stock = sandbox.read("out");
        std::fs::remove_file(sandbox.path("out")).unwrap();
        quiet(Run::of(&mut launcher(sandbox, line)));
        assert_eq!(sandbox.read("out"), stock, "{line}");
    }
}

#[needs(llvm)]
fn dependencies_debug_information_temporaries_and_response_files() {
    let sandbox = &project();
    sandbox.write(
        "compile.rsp",
        "-c -g -MD\r\n\"near.hip\" -o \"a b's.o\"\r\n",
    );
    sandbox.write("link.rsp", "\"a b's.o\" far.o");
    for compiler in [
        OLD_DRIVER,
        NEW_DRIVER,
        &format!("--mode object {}", clang_23()),
    ] {
        quiet(cc(sandbox, compiler, "@compile.rsp"));
        quiet(cc(
            sandbox,
            compiler,
            "-c -g --save-temps -MJ far.json far.hip",
        ));
        quiet(link(sandbox, compiler, "-g --save-temps @link.rsp"));
        assert_is_right(sandbox);
        let has = |file: &[u8], text: &str| String::from_utf8_lossy(file).contains(text);
        assert!(has(&code_objects(sandbox)[0], ".debug_line"));
        for (file, text) in [
            ("a b's.d", "prelude.h"),
            ("far.json", "far.hip"),
            ("far-hip-amdgcn-amd-amdhsa-gfx90a.hipi", "hold<80>"),
        ] {
            assert!(has(&sandbox.read(file), text), "{compiler}: {file}");
            std::fs::remove_file(sandbox.path(file)).unwrap();
        }
    }
}

#[needs(llvm)]
fn links_and_gpus_without_device_code_are_no_error() {
    let sandbox = &project();
    sandbox.write("plain.cpp", "int main() {}");
    for compiler in [OLD_DRIVER, NEW_DRIVER] {
        quiet(cc(sandbox, compiler, "-Qunused-arguments -c plain.cpp"));
        for input in ["plain.o", "plain.cpp"] {
            quiet(cc(
                sandbox,
                compiler,
                &format!("-Qunused-arguments --hip-link -no-hip-rt {input}"),
            ));
        }
        cc(sandbox, compiler, "-c near.hip -###")
            .exits(0)
            .says("-cc1");
        assert!(!sandbox.path("near.o").exists());
    }
    source(sandbox, "other", "KERNEL void other() {}");
    quiet(cc(sandbox, OLD_DRIVER, "-c near.hip far.hip"));
    quiet(cc(
        sandbox,
        "clang++-22 --offload-arch=gfx942",
        "-c other.hip",
    ));
    link(sandbox, OLD_DRIVER, "near.o far.o other.o")
        .exits(0)
        .says("other.o has device code for gfx942, and none");
    assert_is_right(sandbox);
    quiet(link(
        sandbox,
        OLD_DRIVER,
        "--offload-arch=gfx1100 near.o far.o",
    ));
}

#[needs(llvm)]
fn objects_of_any_mode_or_none_link_together() {
    let sandbox = &project();
    for compiler in [OLD_DRIVER, NEW_DRIVER] {
        quiet(cc(sandbox, compiler, "-c near.hip"));
        for flags in ["", "-foffload-lto=thin", "-foffload-lto=full"] {
            sandbox.tool(&format!("{compiler} {FLAGS} {flags} -c far.hip"));
            // The compiler's own link cannot mix ThinLTO with plain objects.
            for mode in ["thin", "lto"]
                .into_iter()
                .filter(|&mode| mode == "thin" || !flags.ends_with("thin"))
            {
                quiet(link(
                    sandbox,
                    &format!("--mode {mode} {compiler}"),
                    &format!("{flags} near.o far.o"),
                ));
                assert_is_right(sandbox);
            }
        }
    }
}

#[needs(llvm, gcc)]
fn host_lto_and_a_static_library_with_its_own_fat_binary() {
    let sandbox = &project();
    for compiler in [OLD_DRIVER, NEW_DRIVER] {
        quiet(link(
            sandbox,
            compiler,
            "-flto -fuse-ld=lld -Wl,-z,undefs near.hip far.hip",
        ));
        assert_is_right(sandbox);
    }
    quiet(cc(sandbox, OLD_DRIVER, "-c near.hip far.hip"));
    quiet(cc(
        sandbox,
        OLD_DRIVER,
        "-Qunused-arguments --hip-link --emit-static-lib near.o far.o -o libapp.a",
    ));
    sandbox.tool("gcc -shared -Wl,--whole-archive libapp.a -Wl,--no-whole-archive -o app.so");
    assert_is_right(sandbox);
}

#[needs(llvm)]
fn a_manifest_budgets_and_denials_apply() {
    let sandbox = &project();
    source(sandbox, "far", "extern \"C\" CALLEE float walk(float *p) { return *p > 0 ? walk(p + 1) * walk(p + 2) : hold<80>(p); }
        CALLEE float far(float *p) { return walk(p); }");
    quiet(cc(sandbox, OLD_DRIVER, "-c near.hip far.hip"));
    let with = |options: &str| link(sandbox, &format!("{options} {OLD_DRIVER}"), "near.o far.o");
    with("--max-vgprs 50")
        .exits(1)
        .says("[over-budget]")
        .never_says("as a whole");
    with("--deny recursion").exits(1).says("[recursion]");
    assert!(!sandbox.path("app.so").exists());
    with("").exits(0);
    assert_eq!(kernels(sandbox)["near"].get("dynamic_stack"), 1);
    sandbox.write(
        "depth.yaml",
        "version: 1\nrecursion:\n  - {through: walk, depth: 9}\n",
    );
    quiet(with("--manifest depth.yaml"));
    assert_eq!(kernels(sandbox)["near"].get("dynamic_stack"), 0);
}

#[needs(llvm, gcc)]
fn several_gpus_with_features_and_a_library() {
    let sandbox = &project();
    for driver in ["clang++-22", "clang++-22 --offload-new-driver"] {
        let compiler = format!(
            "{driver} --offload-arch=gfx90a:xnack+ --offload-arch=gfx90a:xnack- --offload-arch=gfx1100"
        );
        quiet(cc(sandbox, &compiler, "-c near.hip far.hip"));
        sandbox.tool("ar rcs libfar.a far.o");
        quiet(link(
            sandbox,
            &compiler,
            "--offload-compress near.o -L. -lfar",
        ));
        assert_is_right(sandbox);
        let report = sandbox.kdlink("check --format json app.so").json();
        let objects = report["code_objects"].as_array().unwrap().iter();
        let mut gpus = Vec::from_iter(objects.map(|object| object["target_id"].as_str().unwrap()));
        gpus.sort_unstable();
        assert_eq!(
            gpus,
            ["gfx1100", "gfx90a:xnack+", "gfx90a:xnack-"],
            "{driver}"
        );
        assert!(
            sandbox
                .read("app.so")
                .windows(4)
                .any(|magic| magic == b"CCOB")
        );
    }
}

#[needs(llvm)]
fn the_mode_and_verbosity_come_from_the_flag_and_then_the_environment() {
    let sandbox = &project();
    let run = |flag: &str| {
        let line = format!("{flag} {OLD_DRIVER} {FLAGS} {LINK} near.hip far.hip -o app.so");
        Run::of(launcher(sandbox, &line).envs([("KDLINK_MODE", "lto"), ("KDLINK_VERBOSE", "1")]))
            .exits(0)
    };
    run("").says("gfx90a: linked 2 modules as a whole (compiled), since the mode is lto");
    run("--mode=thin")
        .says("gfx90a: linked 2 modules file by file: 2 compiled, 0 from the cache")
        .says("gfx90a: compiled far.hip: it is new to the cache")
        .says("gfx90a: summaries ")
        .says("app.so: planning ");
    cc(
        sandbox,
        "--verbose clang++-22",
        "-Qunused-arguments -x c++ -c /dev/null",
    )
    .says("the compiler runs this command, since it compiles no relocatable HIP code");
    Run::of(launcher(sandbox, "clang-22").env("KDLINK_MODE", "fast"))
        .exits(2)
        .says("the modes are thin, object and lto");
}

#[needs(llvm, clang_18)]
fn clang_18_is_linked_file_by_file() {
    let sandbox = &project();
    link(
        sandbox,
        &format!("--verbose {}", clang_18()),
        "near.hip far.hip",
    )
    .exits(0)
    .says("2 modules file by file");
    assert_is_right(sandbox);
}

#[needs(llvm)]
fn the_triples_of_clang_24_and_those_with_an_environment_are_an_amd_gpus() {
    let sandbox = &project();
    let compiler = format!(
        "--mode object {} --offload-targets=amdgpu9.0a-amd-amdhsa",
        clang_23()
    );
    quiet(link(sandbox, &compiler, "near.hip far.hip"));
    assert_is_right(sandbox);

    let triple = "amdgcn-amd-amdhsa-llvm";
    let inputs = format!(
        "--offload-targets={triple} -Xoffload-linker-{triple} --defsym=marker=1 near.hip far.hip"
    );
    link(sandbox, NEW_DRIVER, &inputs)
        .exits(0)
        .says("since lld is given --defsym");
    assert!(dump(sandbox, "-t").contains("marker"));
}

/// The stored objects have `near` alone.
#[needs(llvm)]
fn objects_of_the_first_launcher_still_link() {
    let sandbox = &project();
    let object_mode = format!("--mode object {}", clang_23());
    for (stored, compiler) in [
        ("thin", OLD_DRIVER),
        ("thin-new-driver", NEW_DRIVER),
        ("object", &object_mode),
    ] {
        let path = format!(
            "{}/tests/released/stored/near-{stored}.o",
            env!("CARGO_MANIFEST_DIR")
        );
        sandbox.write("near.o", std::fs::read(path).unwrap());
        quiet(cc(sandbox, compiler, "-c far.hip"));
        quiet(link(sandbox, compiler, "near.o far.o"));
        assert_is_right(sandbox);
    }
}
