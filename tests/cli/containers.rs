//! Bundles, host files and folders, through the commands.

use goblin::elf::Elf;
use needs::needs;

use crate::readback;
use crate::sandbox::{Compiler, Sandbox};

pub const GPUS: [&str; 2] = ["gfx942", "gfx1100"];

fn entry_id(gpu: &str) -> String {
    format!("hipv4-amdgcn-amd-amdhsa--{gpu}")
}

/// For each GPU: `GPU/kernel.o`, `GPU/heavy.o`, and `GPU/stock` as lld alone links them.
pub fn build(sandbox: &Sandbox) {
    for gpu in GPUS {
        let kernel = "void f(void); __attribute__((amdgpu_kernel)) void k(void) { f(); }";
        let heavy = r#"void f(void) { __asm__ volatile("v_mov_b32 v99, 0" ::: "v99"); }"#;
        for (name, source) in [("kernel", kernel), ("heavy", heavy)] {
            sandbox.write(&format!("{gpu}/{name}.c"), source);
            sandbox.compile(Compiler::Clang22, gpu, &format!("{gpu}/{name}.c"), "");
        }
        sandbox.lld(&format!("{gpu}/kernel.o {gpu}/heavy.o -o {gpu}/stock"));
    }
}

/// Bundles each GPU's `file` as clang does.
pub fn bundle(sandbox: &Sandbox, file: &str, output: &str, flags: &str) {
    let [a, b] = GPUS;
    let targets = format!(
        "host-x86_64-unknown-linux-gnu,{},{}",
        entry_id(a),
        entry_id(b)
    );
    let inputs = format!("--input=/dev/null --input={a}/{file} --input={b}/{file}");
    let options = "--type=o --bundle-align=4096";
    let line = format!(
        "clang-offload-bundler-22 {options} --targets={targets} {inputs} --output={output} {flags}"
    );
    sandbox.tool(&line);
}

/// Each GPU's VGPR count, as LLVM's bundler and comgr find it.
pub fn vgprs_in(sandbox: &Sandbox, bundle: &str) -> Vec<String> {
    let count = |gpu| {
        let files = format!("--input={bundle} --output=unbundled");
        sandbox.tool(&format!(
            "clang-offload-bundler-22 --type=o --unbundle --targets={} {files}",
            entry_id(gpu)
        ));

        readback::comgr(sandbox, "unbundled")[0][".vgpr_count"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    GPUS.into_iter().map(count).collect()
}

pub fn embed(sandbox: &Sandbox, bundle: &str, host: &str) {
    let source = format!(
        r#"__asm__(".section .hip_fatbin,\"a\"\n.p2align 12\n.incbin \"{bundle}\"\n.text");
           int main(void) {{ return 0; }}"#
    );
    sandbox.write("host.c", source);
    sandbox.tool(&format!("clang-22 host.c -o {host}"));
}

#[needs(llvm, comgr)]
fn patches_plain_and_compressed_bundles() {
    let sandbox = &Sandbox::new();
    build(sandbox);
    for flags in ["", "--compress"] {
        bundle(sandbox, "stock", "fat", flags);
        let report = sandbox.kdlink("check fat --format json").exits(1).json();
        for (object, gpu) in report["code_objects"].as_array().unwrap().iter().zip(GPUS) {
            assert_eq!(
                (&object["path"], &object["target"]),
                (&"fat".into(), &gpu.into())
            );
            assert!(object["origin"].as_str().unwrap().contains(gpu));
        }
        sandbox
            .kdlink("patch fat -o half --target gfx1100")
            .exits(0)
            .never_says("gfx942");
        sandbox.kdlink("check half --target gfx1100").exits(0);
        sandbox.kdlink("check half").exits(1);
        sandbox
            .kdlink("patch fat -o whole")
            .exits(0)
            .says("k (gfx942): VGPRs");
        assert_eq!(vgprs_in(sandbox, "whole"), ["100", "100"]);
        assert_eq!(sandbox.read("whole")[..4], sandbox.read("fat")[..4]);
    }
}

#[needs(llvm, comgr)]
fn a_patched_host_program_differs_only_in_its_fat_binary() {
    let sandbox = &Sandbox::new();
    build(sandbox);
    bundle(sandbox, "stock", "fat", "");
    embed(sandbox, "fat", "host");
    sandbox.kdlink("patch host -o patched").exits(0);
    sandbox
        .kdlink("check patched")
        .exits(0)
        .says("2 code objects");
    let (old, new) = (sandbox.read("host"), sandbox.read("patched"));
    let elf = Elf::parse(&old).unwrap();
    let section = elf
        .section_headers
        .iter()
        .find(|s| &elf.shdr_strtab[s.sh_name] == ".hip_fatbin");
    let range = section.unwrap().file_range().unwrap();
    assert!(old[..range.start] == new[..range.start] && old[range.end..] == new[range.end..]);
    sandbox.write("section", &new[range]);
    assert_eq!(vgprs_in(sandbox, "section"), ["100", "100"]);
    assert!(
        std::process::Command::new(sandbox.path("patched"))
            .status()
            .unwrap()
            .success()
    );
}

/// Embeds `stock` with not a byte to spare.
fn embed_tightly(sandbox: &Sandbox) {
    let targets = format!(
        "--targets=host-x86_64-unknown-linux-gnu,{}",
        entry_id("gfx942")
    );
    let files = "--input=/dev/null --input=stock --output=fat";
    sandbox.tool(&format!(
        "clang-offload-bundler-22 --type=o {targets} {files}"
    ));
    embed(sandbox, "fat", "host")
}

#[needs(llvm, comgr)]
fn merges_notes_to_make_room_in_a_host_program() {
    let sandbox = &Sandbox::new();
    sandbox.add_sample();
    sandbox.lld("filters.o kernels.o tree.o -o stock");
    embed_tightly(sandbox);
    sandbox.kdlink("patch host --in-place").exits(0);
    sandbox.kdlink("extract host -o out").exits(0);
    let file = sandbox
        .path("out")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let merged = std::fs::read(&file).unwrap();
    sandbox.kdlink("patch stock -o roomy").exits(0);
    assert_eq!(
        readback::kernels(&merged),
        readback::kernels(&sandbox.read("roomy"))
    );
    assert_eq!(readback::notes(&merged).len(), 1);
    assert_eq!(
        readback::comgr(sandbox, file.to_str().unwrap()),
        readback::comgr(sandbox, "roomy")
    );
}

#[needs(llvm)]
fn refuses_to_move_a_host_programs_data() {
    let sandbox = &Sandbox::new();
    let kernel = |name| format!("__attribute__((amdgpu_kernel)) void {name}(int n) {{ deep(n); }}");
    let deep = "__attribute__((noinline)) void deep(int n) { volatile int a[200]; a[n] = 1; }";
    sandbox.write(
        "one.c",
        [deep, &kernel("a"), &kernel("b"), &kernel("c")].concat(),
    );
    sandbox.compile(
        Compiler::ObjectLinking,
        "gfx942",
        "one.c",
        "-fstack-size-section",
    );
    sandbox.lld("one.o -o stock");
    embed_tightly(sandbox);
    let before = sandbox.read("host");
    sandbox
        .kdlink("patch host --in-place")
        .exits(2)
        .says("before the host link");
    assert!(sandbox.read("host") == before);
    sandbox.kdlink("patch fat --in-place").exits(0);
}

#[needs(llvm, comgr)]
fn links_objects_bundles_and_archives_into_one_fat_binary() {
    let sandbox = &Sandbox::new();
    build(sandbox);
    bundle(sandbox, "kernel.o", "kernels.o", "");
    bundle(sandbox, "heavy.o", "heavies.o", "--compress");
    sandbox.tool("llvm-ar-22 qc mixed.a gfx942/heavy.o gfx1100/heavy.o");
    sandbox.tool("llvm-ar-22 qc bundled.a heavies.o");
    for inputs in [
        "gfx942/kernel.o gfx1100/kernel.o gfx1100/heavy.o gfx942/heavy.o",
        "kernels.o heavies.o --compress",
        "kernels.o mixed.a",
        "kernels.o bundled.a",
    ] {
        sandbox
            .kdlink(&format!("link --bundle {inputs} -o fat"))
            .exits(0);
        assert_eq!(vgprs_in(sandbox, "fat"), ["100", "100"], "{inputs}");
        assert_eq!(
            sandbox.read("fat").starts_with(b"CCOB"),
            inputs.contains("--compress")
        );
    }
    sandbox
        .kdlink("link kernels.o heavies.o -o one")
        .exits(1)
        .says("--bundle");
    sandbox
        .kdlink("link --bundle kernels.o gfx942/heavy.o -o one")
        .exits(1)
        .says("gfx1100");
    assert!(!sandbox.path("one").exists());
    sandbox
        .kdlink("link kernels.o heavies.o --target gfx1100 -o one")
        .exits(0);
    assert_eq!(
        readback::kernels(&sandbox.read("one"))["k"].get(".vgpr_count"),
        100
    );
}

#[needs(llvm)]
fn reads_a_folder_past_a_damaged_file() {
    let sandbox = &Sandbox::new();
    build(sandbox);
    bundle(sandbox, "stock", "fat", "--compress");
    sandbox.write("lib/deep/fat.so", sandbox.read("fat"));
    sandbox.write("lib/broken", &sandbox.read("gfx942/stock")[..500]);
    sandbox.write("lib/README", "not GPU code");
    let run = sandbox
        .kdlink("report lib --format json")
        .exits(2)
        .says("error: lib/broken: ");
    let report = run.never_says("README").json();
    assert_eq!(report["code_objects"].as_array().unwrap().len(), 2);
    assert_eq!(report["code_objects"][0]["path"], "lib/deep/fat.so");
    assert_eq!(report["failures"][0]["path"], "lib/broken");

    sandbox.write("empty/README", "not GPU code");
    sandbox
        .kdlink("check empty")
        .exits(2)
        .says("no AMD GPU code");
}

#[needs(llvm)]
fn extracts_inside_the_output_folder_whatever_the_names() {
    let sandbox = &Sandbox::new();
    build(sandbox);
    bundle(sandbox, "stock", "fat", "");
    let mut fat = sandbox.read("fat");
    let (id, hostile) = (entry_id("gfx1100"), b"/../../../../../../../../escaped");
    let at = fat
        .windows(id.len())
        .position(|window| window == id.as_bytes())
        .unwrap();
    fat[at..][..id.len()].copy_from_slice(&hostile[..id.len()]);
    sandbox.write("a/fat", &fat);
    sandbox.write("b/fat", &fat);

    sandbox
        .kdlink("extract a/fat")
        .exits(0)
        .says("gfx942")
        .says("gfx1100");
    let listing = sandbox
        .kdlink("extract a b -o out --format json")
        .exits(0)
        .json();
    for object in listing["code_objects"].as_array().unwrap() {
        let (output, gpu) = (
            object["output"].as_str().unwrap(),
            object["target"].as_str().unwrap(),
        );
        assert_eq!(std::path::Path::new(output).parent(), Some("out".as_ref()));
        assert!(sandbox.read(output) == sandbox.read(&format!("{gpu}/stock")));
    }
    assert_eq!(sandbox.path("out").read_dir().unwrap().count(), 4);
}

#[needs(llvm)]
fn notes_bitcode_and_reads_the_rest() {
    let sandbox = &Sandbox::new();
    build(sandbox);
    sandbox.compile(Compiler::Clang22, "gfx1100", "gfx1100/heavy.c", "-flto");
    bundle(sandbox, "heavy.o", "fat", "");
    sandbox
        .kdlink("report fat")
        .exits(0)
        .says("note: skipped fat")
        .says("bitcode")
        .says("1 code object");
}

#[needs(llvm)]
fn a_large_report_is_a_summary() {
    let sandbox = &Sandbox::new();
    let kernel = |index| {
        let register = if index == 123 { 120 } else { 1 };
        format!(
            r#"__attribute__((amdgpu_kernel)) void k{index}(void) {{ __asm__ volatile("v_mov_b32 v{register}, 0" ::: "v{register}"); }}"#
        )
    };
    sandbox.write("many.c", (0..250).map(kernel).collect::<String>());
    sandbox.compile(Compiler::Clang22, "gfx942", "many.c", "");
    let text = sandbox.kdlink("report many.o").exits(0).stdout;
    let lines: Vec<_> = text.lines().collect();
    assert!(
        lines.len() < 40 && lines[0].starts_with("250 kernels"),
        "{text}"
    );
    assert!(
        lines
            .iter()
            .find(|line| line.split(' ').any(|word| word.starts_with("k1")))
            .unwrap()
            .contains("k123")
    );
    assert!(sandbox.kdlink("report many.o --all").stdout.lines().count() > 250);
}
