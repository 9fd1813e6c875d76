//! The samples, built by real CMake, Ninja and make.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use needs::needs;

use super::*;
use crate::sandbox::named;
use crate::tools;

/// With a space, as users' folders have.
const SOURCES: &str = "my samples";
const BUILD: &str = "my build";

fn configure(sandbox: &Sandbox, sample: &str, clang: &str, more: &[&str]) {
    tools::run(
        (sandbox.command("cmake"))
            .args(["-S", &format!("{SOURCES}/{sample}"), "-B", BUILD])
            .env("CMAKE_GENERATOR", "Ninja")
            .arg(format!("-DKDLINK_EXECUTABLE={KDLINK}"))
            .arg(format!("-DKDLINK_CLANG={}", tools::find(clang).display()))
            .args(more),
    );
}

/// Builds, and gives what was compiled.
#[track_caller]
fn build(sandbox: &Sandbox) -> Vec<String> {
    let run = Run::of(sandbox.command("cmake").args(["--build", BUILD]));
    let run = run.exits(0).never_says("warning");
    let compiled = (run.stdout.lines()).filter_map(|line| line.split_once("Compiling "));
    let mut compiled: Vec<_> = compiled.map(|(_, what)| what.to_owned()).collect();
    compiled.sort();
    compiled
}

fn touch(sandbox: &Sandbox, name: &str) {
    // Later than all that was built, however coarse the file system's clock.
    std::thread::sleep(Duration::from_millis(20));
    let file = std::fs::File::open(sandbox.path(&format!("{SOURCES}/{name}")));
    file.unwrap().set_modified(SystemTime::now()).unwrap();
}

#[track_caller]
fn report(sandbox: &Sandbox, command: &str, file: &str) -> serde_json::Value {
    let arguments = [command, "--format", "json", file];
    let run = Run::of(sandbox.kdlink_command().args(arguments)).exits(0);
    let code_objects = run.json()["code_objects"].take();
    let targets = code_objects.as_array().unwrap().iter();
    let mut targets: Vec<_> = targets
        .map(|each| each["target"].as_str().unwrap())
        .collect();
    targets.sort();
    assert_eq!(targets, ["gfx1100", "gfx942"]);
    code_objects
}

#[needs(llvm, cmake)]
fn cmake_rebuilds_only_what_an_edit_touches() {
    for (generator, clang) in [("Ninja", "clang-23"), ("Unix Makefiles", "clang-22")] {
        let sandbox = &Sandbox::new();
        add_sources(sandbox, SOURCES);
        configure(sandbox, "cmake", clang, &["-G", generator]);
        assert_eq!(build(sandbox).len(), 6);
        report(sandbox, "check", &format!("{BUILD}/filters.hipfb"));
        assert_eq!(build(sandbox).len(), 0);
        touch(sandbox, "tree.c");
        assert_eq!(
            build(sandbox),
            ["../tree.c for gfx1100", "../tree.c for gfx942"]
        );
        touch(sandbox, "sample.h");
        assert_eq!(build(sandbox).len(), 6);
    }
}

#[needs(llvm, cmake)]
fn cmake_checks_or_patches_an_existing_target() {
    let sandbox = &Sandbox::new();
    sandbox.add_sample();
    sandbox.lld(&format!("{SAMPLE} -o wrong.hsaco"));
    sandbox.tool(
        "clang-offload-bundler-22 --type=o --bundle-align=4096 --output=wrong.hipfb \
         --targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx942 \
         --input=/dev/null --input=wrong.hsaco",
    );
    let write = |name: &str, text: String| sandbox.write(&format!("{SOURCES}/p/{name}"), text);
    let bundle = sandbox.path("wrong.hipfb");
    write(
        "library.c",
        format!(
            r#"asm(".section .hip_fatbin,\"a\"; .p2align 12; .incbin \"{}\"; .p2align 12; .text");"#,
            bundle.display()
        ),
    );
    write("Kdlink.cmake", sandbox.kdlink("cmake").exits(0).stdout);
    write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(p C)\ninclude(Kdlink.cmake)\n\
         add_library(old SHARED library.c)\nkdlink_add_check(old ${MODE})\n"
            .to_owned(),
    );
    configure(sandbox, "p", "clang-22", &[]);
    // The second build must not take the library that failed for finished.
    for _ in 0..2 {
        let run = Run::of(sandbox.command("cmake").args(["--build", BUILD]));
        run.exits(1).says("denoise");
    }
    configure(sandbox, "p", "clang-22", &["-DMODE=PATCH"]);
    Run::of(sandbox.command("cmake").args(["--build", BUILD])).exits(0);
    Run::of(
        sandbox
            .kdlink_command()
            .args(["check", &format!("{BUILD}/libold.so")]),
    )
    .exits(0);
}

#[needs(llvm, make)]
fn the_makefile_does_the_same_by_hand() {
    let sandbox = &Sandbox::new();
    add_sources(sandbox, SOURCES);
    let compiles = || {
        let commands = tools::run(
            (sandbox.command("make"))
                .args(["-C", &format!("{SOURCES}/make"), "check"])
                .env("KDLINK", KDLINK)
                .env("CLANG", tools::find("clang-23")),
        );
        commands.matches(" -c ../").count()
    };
    assert_eq!(compiles(), 6);
    report(
        sandbox,
        "check",
        &format!("{SOURCES}/make/build/filters.hipfb"),
    );
    touch(sandbox, "tree.c");
    assert_eq!(compiles(), 2);
    touch(sandbox, "sample.h");
    assert_eq!(compiles(), 6);
}

#[needs(llvm, hip, cmake)]
fn the_hip_sample_becomes_a_sound_host_program() {
    let sandbox = &Sandbox::new();
    add_sources(sandbox, SOURCES);
    let options = format!("-DHIP_OPTIONS={}", hip_options(sandbox).join(";"));
    configure(sandbox, "hip", "clang-23", &[&options]);
    assert_eq!(build(sandbox).len(), 9);
    let program = format!("{BUILD}/tracer");
    report(sandbox, "check", &program);
    for code_object in report(sandbox, "report", &program).as_array().unwrap() {
        let own = |name, figure: &str| {
            named(&code_object["functions"], name)["own"][figure]
                .as_u64()
                .unwrap()
        };
        let (render, trace) = ("_Z6renderPK5ScenePf", "_Z5traceRK5SceneRK3Rayi");
        let virtual_function = "_ZNK12_GLOBAL__N_15Water6bounceERK3Rayf";
        let allocated = &named(&code_object["kernels"], render)["allocated"];
        // The deepest chain ends in a virtual call, and nothing is added to it.
        assert!(own(virtual_function, "frame") >= 128);
        let chain = [render, trace, virtual_function].map(|name| own(name, "frame"));
        assert_eq!(allocated["scratch"], chain.iter().sum::<u64>());
        assert_eq!(allocated["dynamic_stack"], true);
        assert_eq!(allocated["lds"], 1024);
        assert!(allocated["vgprs"].as_u64().unwrap() >= own(trace, "vgprs"));
        // It takes the virtual functions' addresses, but calls none.
        let set_up = &named(&code_object["kernels"], "_Z6set_upP5Scene")["allocated"];
        assert_eq!([&set_up["scratch"], &set_up["lds"]], [0, 0]);
    }

    // clang's driver would have left the device objects without their headers.
    touch(sandbox, "hip/tracer.h");
    let plan = tools::run(sandbox.command("ninja").args(["-C", BUILD, "-n"]));
    assert_eq!(plan.matches("Compiling").count(), 9);
}

#[needs(llvm, cmake)]
fn a_host_library_is_refused_where_its_kernels_would_not_be_registered() {
    let sandbox = &Sandbox::new();
    // Like clang 24, this compiler ignores the flag for the old offload driver.
    let clang = tools::find("clang-23");
    let script = format!(
        "#!/bin/sh\nexec '{}' \"$@\" --offload-new-driver\n",
        clang.display()
    );
    sandbox.write("clang-24", script);
    std::fs::set_permissions(sandbox.path("clang-24"), Permissions::from_mode(0o755)).unwrap();
    sandbox.write("Kdlink.cmake", sandbox.kdlink("cmake").exits(0).stdout);
    sandbox.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\ninclude(Kdlink.cmake)\n\
         kdlink_add_image(device SOURCES k.hip TARGETS gfx942 HOST_LIBRARY kernels)\n",
    );
    let run = Run::of(
        (sandbox.command("cmake"))
            .args(["-B", BUILD, &format!("-DKDLINK_EXECUTABLE={KDLINK}")])
            .arg(format!(
                "-DKDLINK_CLANG={}",
                sandbox.path("clang-24").display()
            )),
    );
    run.exits(1)
        .says("HOST_LIBRARY needs the old offload driver");
}
