//! The recipes of docs/build-integration.md, in which clang's driver runs kdlink.

use needs::needs;

use super::*;

const C: &str = "--target=amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -O2 --ld-path=./ld.kdlink";
const SOURCES: &str = "kernels.c filters.c tree.c";

#[needs(llvm)]
fn c_from_plain_objects() {
    let sandbox = &Sandbox::new();
    add_sources(sandbox, ".");
    install(sandbox, "ld.kdlink");
    for clang in [
        "clang-19 -fstack-size-section",
        "clang-22 -fstack-size-section",
        "clang-23 -mllvm -amdgpu-enable-object-linking",
    ] {
        sandbox.tool(&format!("{clang} {C} {SOURCES} -o app.hsaco"));
        assert_sample_is_corrected(sandbox, "app.hsaco");
    }
}

#[needs(llvm)]
fn c_from_bitcode() {
    let sandbox = &Sandbox::new();
    add_sources(sandbox, ".");
    install(sandbox, "ld.kdlink");
    let clang = |line: &str| sandbox.tool(&format!("clang-22 {C} {line}"));
    clang(&format!("-flto -c {SOURCES}"));
    clang(&format!("-flto {SAMPLE} -Wl,--save-temps -o app.hsaco"));
    assert_sample_is_corrected(sandbox, "app.hsaco");
    assert!(sandbox.path("app.hsaco.0.0.preopt.bc").exists());

    // LTO cannot see into an object, so here lld alone gets it wrong.
    clang("-c -fstack-size-section filters.c");
    sandbox.lld(&format!("-plugin-opt=mcpu=gfx942 {SAMPLE} -o plain.hsaco"));
    sandbox.kdlink("check plain.hsaco").exits(1);
    clang(&format!("-flto {SAMPLE} -o app.hsaco"));
    assert_sample_is_corrected(sandbox, "app.hsaco");

    // Nothing but the bitcode says that this is for a GPU.
    let run = sandbox.kdlink("ld -shared tree.o -o app.hsaco --oformat=binary");
    run.exits(2).says("no code object");
    clang("-flto tree.o -Wl,-plugin-opt=emit-llvm -o all.bc");
    assert!(sandbox.read("all.bc").starts_with(b"BC"));
    clang("-flto tree.o -Wl,--lto-emit-asm -o all.s");
}

#[needs(llvm)]
fn opencl() {
    let sandbox = &Sandbox::new();
    install(sandbox, "ld.kdlink");
    sandbox.write(
        "kernel.cl",
        "float pick(global float *, int);
         kernel void k(global float *p) { p[0] = pick(p, __builtin_amdgcn_workitem_id_x()); }",
    );
    sandbox.write(
        "pick.cl",
        "float pick(global float *p, int n) {
           float kept[200];
           for (int i = 0; i < 200; i++) kept[i] = p[i] * p[n];
           return kept[n];
         }",
    );
    for clang in [
        "clang-22 -fstack-size-section",
        "clang-23 -mllvm -amdgpu-enable-object-linking",
    ] {
        sandbox.tool(&format!(
            "{clang} {C} -cl-std=CL2.0 kernel.cl pick.cl -o app.hsaco"
        ));
        assert!(field(sandbox, "app.hsaco", "k", "scratch") >= 800);
        sandbox.kdlink("check app.hsaco").exits(0);
    }
}

#[needs(llvm)]
fn hip_under_clangs_own_link() {
    let sandbox = &Sandbox::new();
    add_lds_sources(sandbox);
    install(sandbox, "shim/lld");
    let hip = "clang-22 -B shim -fgpu-rdc --offload-arch=gfx942 --offload-arch=gfx1100 \
               -nogpulib -O2";
    sandbox.tool(&format!("{hip} -nogpuinc -c near.hip far.hip"));
    // The real lld would reject this option, so it shows who linked.
    let link =
        "--hip-link near.o far.o -Xoffload-linker --kdlink-keep-facts -no-hip-rt -shared -o app.so";
    sandbox.tool(&format!("{hip} {link}"));
    let report = sandbox.kdlink("check --format json app.so").exits(0).json();
    for index in 0..2 {
        assert_eq!(
            report["code_objects"][index]["kernels"][0]["allocated"]["lds"],
            1024
        );
    }
}
