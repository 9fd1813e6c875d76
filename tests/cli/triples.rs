//! The other triples of an AMD GPU: clang 24's, which names the processor and which clang 23 takes by
//! a flag, and those with an environment.

use needs::needs;

use crate::readback;
use crate::sandbox::Sandbox;

/// Each means gfx942.
const TARGETS: [&str; 3] = [
    "--target=amdgpu9.42-amd-amdhsa",
    "--target=amdgpu9.42-amd-amdhsa-llvm",
    "--target=amdgcn-amd-amdhsa-llvm -mcpu=gfx942",
];
const CLANG: &str = "clang-23 --no-default-config -nogpulib -O2 -Qunused-arguments";

/// The kernel `k` in `kernel.c` calls a function in `callee.c` that needs 101 VGPRs.
fn add_sources(sandbox: &Sandbox) {
    sandbox.write(
        "kernel.c",
        "void far(void); __attribute__((amdgpu_kernel)) void k(void) { far(); }",
    );
    sandbox.write(
        "callee.c",
        r#"void far(void) { __asm__ volatile("v_mov_b32 v100, 0" ::: "v100"); }"#,
    );
}

#[track_caller]
fn assert_is_corrected(sandbox: &Sandbox, file: &str) {
    assert!(readback::kernels(&sandbox.read(file))["k"].get("vgprs") >= 101);
}

#[needs(llvm)]
fn assembly_is_flattened() {
    let sandbox = &Sandbox::new();
    add_sources(sandbox);
    for target in TARGETS {
        sandbox.tool(&format!("{CLANG} {target} -S kernel.c callee.c"));
        sandbox
            .kdlink("flatten kernel.s callee.s --out-dir flat")
            .exits(0);
        sandbox.tool(&format!("{CLANG} {target} -c flat/kernel.s flat/callee.s"));
        sandbox.lld("kernel.o callee.o -o out");
        assert_is_corrected(sandbox, "out");
    }
}

#[needs(llvm)]
fn the_triple_alone_names_the_processor_as_it_does_for_the_assembler() {
    let sandbox = &Sandbox::new();
    let gpu_of = |file: &str| {
        let report = sandbox.kdlink(&format!("report --format=json {file}"));
        report.exits(0).json()["code_objects"][0]["target_id"].clone()
    };
    for (version, gpu) in [
        ("8.03", "gfx803"),
        ("9.0a", "gfx90a"),
        ("11.00", "gfx1100"),
        ("9.4", "gfx9-4-generic"),
        ("11", "gfx11-generic"),
    ] {
        let triple = format!("amdgpu{version}-amd-amdhsa");
        let function = ".globl f\n.type f,@function\nf:\ns_setpc_b64 s[30:31]\n.size f, .-f\n";
        sandbox.write("f.s", format!(".amdgcn_target \"{triple}--\"\n{function}"));
        sandbox.tool(&format!("{CLANG} --target={triple} -c f.s"));
        assert_eq!([gpu_of("f.o"), gpu_of("f.s")], [gpu, gpu]);
    }
}

#[needs(llvm)]
fn objects_link_in_llds_place() {
    let sandbox = &Sandbox::new();
    add_sources(sandbox);
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_kdlink"), sandbox.path("ld.kdlink")).unwrap();
    for target in TARGETS {
        sandbox.tool(&format!(
            "{CLANG} {target} --ld-path=./ld.kdlink kernel.c callee.c -o out"
        ));
        assert_is_corrected(sandbox, "out");
        // The note names the triple that the compiler gave it.
        let triple = target["--target=".len()..].split(' ').next().unwrap();
        assert!(sandbox.tool("llvm-readelf-22 --notes out").contains(triple));
    }
}

#[needs(llvm)]
fn an_entry_of_a_bundle_or_an_offload_binary_is_found_by_its_gpu() {
    let sandbox = &Sandbox::new();
    add_sources(sandbox);
    sandbox.tool(&format!("{CLANG} {} -c kernel.c callee.c", TARGETS[0]));
    sandbox.lld("kernel.o callee.o -o short");
    for triple in ["amdgpu9.42-amd-amdhsa", "amdgcn-amd-amdhsa-llvm"] {
        sandbox.tool(&format!(
            "llvm-offload-binary-22 -o packed --image=file=short,triple={triple},arch=gfx942,kind=hip"
        ));
        // The bundler of LLVM 22 refuses the one triple and drops the other's environment.
        let id = format!("hipv4-{triple}--gfx942").replace("llvm--", "llvm-");
        sandbox.write("bundle", bundle(&id, &sandbox.read("short")));
        for file in ["packed", "bundle"] {
            let check = sandbox.kdlink(&format!("check {file} --target gfx942"));
            check.exits(1).says("`k`");
            sandbox.kdlink(&format!("patch {file} -o out")).exits(0);
        }
    }
}

/// An offload bundle with one entry.
fn bundle(id: &str, code_object: &[u8]) -> Vec<u8> {
    const OFFSET: usize = 4096;
    let mut bundle = b"__CLANG_OFFLOAD_BUNDLE__".to_vec();
    for field in [1, OFFSET, code_object.len(), id.len()] {
        bundle.extend((field as u64).to_le_bytes());
    }
    bundle.extend(id.bytes());
    bundle.resize(OFFSET, 0);
    bundle.extend(code_object);
    bundle
}
