//! `link` and the writer: what is written, who can read it, and how lld is found.

use std::fmt::Write;
use std::path::Path;

use goblin::elf::Elf;
use needs::needs;
use rayon::prelude::*;

use crate::readback;
use crate::sandbox::{Compiler, Run, Sandbox, named};
use crate::tools;

const LINK_SAMPLE: &str = "link kernels.o filters.o tree.o -o out";

/// Needs no tool but the lld that comes with Rust.
#[test]
fn corrects_the_sample() {
    let sandbox = Sandbox::new();
    sandbox.add_sample();
    let before = sandbox.read("kernels.o");
    let run = sandbox.kdlink(LINK_SAMPLE).exits(0);
    assert_eq!((run.stdout.lines().count(), run.stderr.as_str()), (3, ""));
    assert_eq!(sandbox.read("kernels.o"), before);

    let objects = sandbox
        .kdlink("report kernels.o filters.o tree.o --format json")
        .json();
    let program = &objects["code_objects"][0];
    let own = |function, figure| {
        named(&program["functions"], function)["own"][figure]
            .as_u64()
            .unwrap()
    };
    let kernels = readback::kernels(&sandbox.read("out"));
    assert_eq!(
        kernels["denoise"].get(".vgpr_count"),
        own("median", "vgprs")
    );
    assert_eq!(kernels["tone_map"].get("scratch"), own("equalise", "frame"));
    let trip = own("sum_of", "frame") + own("product_of", "frame");
    assert_eq!(kernels["evaluate"].get("scratch"), trip);
    assert_eq!(kernels["evaluate"].get("dynamic_stack"), 1);
    assert_eq!(
        program["cycles"],
        serde_json::json!([["product_of", "sum_of"]])
    );

    sandbox.kdlink("check out").exits(0).says("nothing wrong");
    let first = sandbox.read("out");
    sandbox.kdlink(&format!("{LINK_SAMPLE} --jobs 1")).exits(0);
    assert!(
        sandbox.read("out") == first,
        "the output is not deterministic"
    );
}

#[test]
fn readme_shows_what_the_sample_prints() {
    let sandbox = Sandbox::new();
    sandbox.add_sample();
    let printed = sandbox.kdlink(LINK_SAMPLE).exits(0).stdout;
    assert!(
        include_str!("../../README.md").contains(&printed),
        "{printed}"
    );
}

#[needs(llvm, comgr)]
fn llvm_comgr_and_goblin_read_a_note_that_grew() {
    let sandbox = &Sandbox::new();
    sandbox.add_sample();
    sandbox.lld("kernels.o filters.o tree.o -o stock --build-id");
    sandbox
        .kdlink(&format!("{LINK_SAMPLE} -- --build-id"))
        .exits(0);
    sandbox.tool("llvm-strip-22 out -o stripped");
    let stock = readback::kernels(&sandbox.read("stock"));
    for file in ["out", "stripped"] {
        let kernels = readback::kernels(&sandbox.read(file));
        let by_llvm = sandbox.tool(&format!("llvm-readelf-22 --notes {file}"));
        let by_comgr = readback::comgr(sandbox, file);
        assert!(by_llvm.contains("Build ID"));
        assert_eq!(by_comgr.as_array().unwrap().len(), 3);
        for entry in by_comgr.as_array().unwrap() {
            let name = entry[".name"].as_str().unwrap();
            let scratch = kernels[name].get("scratch");
            assert!(scratch > stock[name].get("scratch"));
            assert_eq!(entry[".private_segment_fixed_size"], scratch.to_string());
            assert_eq!(
                entry[".vgpr_count"],
                kernels[name].get(".vgpr_count").to_string()
            );
            assert!(by_llvm.contains(&format!(".private_segment_fixed_size: {scratch}\n")));
        }
    }
}

#[needs(llvm)]
fn nothing_but_descriptors_and_notes_changes() {
    let sandbox = &Sandbox::new();
    sandbox.add_sample();
    sandbox.lld("kernels.o filters.o tree.o -o stock");
    let linker = tools::find("ld.lld-22");
    sandbox
        .kdlink(&format!("{LINK_SAMPLE} --linker {}", linker.display()))
        .exits(0);
    let (stock, out) = (sandbox.read("stock"), sandbox.read("out"));
    let (old, new) = (Elf::parse(&stock).unwrap(), Elf::parse(&out).unwrap());
    let mut differing = Vec::new();
    for (a, b) in old.section_headers.iter().zip(&new.section_headers) {
        if a != b
            || a.file_range()
                .is_some_and(|range| stock[range.clone()] != out[range])
        {
            differing.push(&old.shdr_strtab[a.sh_name]);
        }
    }
    assert_eq!(differing, [".note", ".rodata", ".shstrtab"]);
}

/// A hand-written kernel that calls `f`, with keys that kdlink does not know and some it lacks.
const HAND_WRITTEN: &str = r#"
.text
.globl k
.p2align 8
.type k,@function
k:
  s_getpc_b64 s[4:5]
  s_add_u32 s4, s4, f@rel32@lo+4
  s_addc_u32 s5, s5, f@rel32@hi+12
  s_swappc_b64 s[30:31], s[4:5]
  s_endpgm
.hidden f
.rodata
.p2align 6
.amdhsa_kernel k
  .amdhsa_next_free_vgpr 8
  .amdhsa_next_free_sgpr 32
  .amdhsa_accum_offset 8
.end_amdhsa_kernel
.amdgpu_metadata
---
amdhsa.version: [1, 2]
vendor.settings: { nested: [1, -2, 70000, text] }
amdhsa.kernels:
  - { .name: k, .symbol: k.kd, .kernarg_segment_size: 0, .kernarg_segment_align: 4,
      .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: 64,
      .sgpr_count: 38, .vgpr_count: 8, .max_flat_workgroup_size: 64, .vendor_hint: [7, seven] }
...
.end_amdgpu_metadata
"#;

#[needs(llvm, comgr)]
fn unknown_keys_survive_and_missing_ones_are_added() {
    let sandbox = &Sandbox::new();
    sandbox.write("k.s", HAND_WRITTEN);
    sandbox.write(
        "f.c",
        r#"void f(int n) { volatile int a[n]; a[0] = 1; __asm__ volatile("" ::: "v199", "a99"); }"#,
    );
    sandbox.compile(Compiler::Clang22, "gfx942", "k.s", "");
    sandbox.compile(Compiler::ObjectLinking, "gfx942", "f.c", "");
    sandbox.kdlink("link k.o f.o -o out").exits(0);
    let out = sandbox.read("out");
    let kernel = &readback::kernels(&out)["k"];
    let fields = [
        ".vgpr_count",
        ".agpr_count",
        ".uses_dynamic_stack",
        "accum_offset",
    ];
    assert_eq!(fields.map(|field| kernel.get(field)), [300, 100, 1, 200]);
    assert_eq!(
        kernel.entries[0][".vendor_hint"].to_string(),
        r#"[7, "seven"]"#
    );
    let settings = readback::notes(&out)[0]["vendor.settings"].to_string();
    assert_eq!(settings, r#"{"nested": [1, -2, 70000, "text"]}"#);
    assert_eq!(readback::comgr(sandbox, "out")[0][".agpr_count"], "100");
}

/// In one file the compiler sees the callees, so its own descriptors are the right answer.
#[needs(llvm)]
fn every_processor_gets_the_descriptor_that_the_compiler_would_write() {
    let clang = tools::find("clang-23");
    let listing = Run::of(
        std::process::Command::new(clang).args(["--target=amdgcn", "--print-supported-cpus"]),
    );
    let listed = format!("{}{}", listing.stdout, listing.stderr);
    let modern = |name: &&str| {
        name.starts_with("gfx") && !name.starts_with("gfx6") && !name.starts_with("gfx7")
    };
    let processors: Vec<_> = listed.split_whitespace().filter(modern).collect();
    assert!(processors.len() > 40, "{listed}");

    let mut source = String::new();
    for (vgpr, sgpr) in [(43, 35), (63, 47), (64, 48), (120, 70)] {
        let attributes = "amdgpu_kernel, amdgpu_flat_work_group_size(1, 64)";
        writeln!(
            source,
            r#"__attribute__((noinline)) void f{vgpr}(int n) {{
                 volatile int a[{vgpr}]; a[n] = 1; __asm__ volatile("" ::: "v{vgpr}", "s{sgpr}"); }}
               __attribute__(({attributes})) void k{vgpr}(int n) {{ f{vgpr}(n); }}"#
        )
        .unwrap();
    }
    processors.par_iter().for_each(|gpu| {
        let sandbox = &Sandbox::new();
        sandbox.write("all.c", &source);
        sandbox.compile(Compiler::Clang23, gpu, "all.c", "");
        sandbox.lld("all.o -o expected");
        sandbox.compile(Compiler::ObjectLinking, gpu, "all.c", "");
        sandbox.kdlink("link all.o -o out").exits(0);
        let linked = readback::kernels(&sandbox.read("out"));
        for (name, expected) in readback::kernels(&sandbox.read("expected")) {
            // The three resource words. Not the dynamic-stack flag: the compiler sets it
            // because inline assembly might recurse.
            assert_eq!(
                linked[&name].descriptor[44..56],
                expected.descriptor[44..56],
                "{gpu} {name}"
            );
            for field in [
                "scratch",
                ".vgpr_count",
                ".sgpr_count",
                ".private_segment_fixed_size",
            ] {
                assert_eq!(
                    linked[&name].get(field),
                    expected.get(field),
                    "{gpu} {name} {field}"
                );
            }
        }
    });
}

#[cfg(unix)]
#[needs(llvm)]
fn finds_lld_in_the_documented_order() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = Sandbox::new();
    sandbox.add_sample();
    let fakes = [
        "flag",
        "variable",
        "bin/ld.lld",
        "bin/ld.lld-30",
        "bin/ld.lld-9",
        "rocm/llvm/bin/ld.lld",
    ];
    for fake in fakes {
        sandbox.write(
            fake,
            format!("#!/bin/sh\necho 'this is {fake}.' >&2\nexit 1\n"),
        );
        std::fs::set_permissions(sandbox.path(fake), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let link = |path: &[&Path], flags: &[&str], variable: &str| {
        let mut command = sandbox.kdlink_command();
        command
            .args(LINK_SAMPLE.split(' '))
            .args(flags)
            .env("KDLINK_LINKER", variable);
        command.env("PATH", std::env::join_paths(path).unwrap());
        Run::of(command.env("ROCM_PATH", sandbox.path("rocm")))
    };
    let bin = sandbox.path("bin");
    link(&[&bin], &["--linker", "./flag"], "./variable")
        .exits(1)
        .says("this is flag.");
    link(&[&bin], &[], "./variable").says("this is variable.");
    for fake in &fakes[2..] {
        link(&[&bin], &[], "").says(&format!("this is {fake}."));
        std::fs::remove_file(sandbox.path(fake)).unwrap();
    }
    link(&[&bin], &[], "").exits(2).says("found no lld");
    link(&[&bin], &["--linker", "nowhere"], "")
        .exits(2)
        .says("nowhere");
    assert!(!sandbox.path("out").exists());

    let rust = Path::new(env!("CARGO")).parent().unwrap();
    link(&[rust], &[], "").exits(0).says("denoise");
}

#[test]
fn a_code_object_on_stdout_is_not_mixed_with_the_summary() {
    let sandbox = Sandbox::new();
    sandbox.add_sample();
    sandbox.kdlink(LINK_SAMPLE).exits(0);
    for (line, summary) in [
        (
            "link kernels.o filters.o tree.o -o /dev/stdout -- --trace",
            "denoise: VGPRs",
        ),
        ("patch out -o /dev/stdout --format json", "\"schema\""),
    ] {
        let output = sandbox
            .kdlink_command()
            .args(line.split(' '))
            .output()
            .unwrap();
        assert!(output.stdout == sandbox.read("out"), "{line}");
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(summary),
            "{line}"
        );
    }
}
