//! The chains, cycles and indirect calls that `why` shows.

use needs::needs;
use serde_json::{Value, json};

use super::{SAMPLE, column, sample, write_program};
use crate::sandbox::{Compiler, Sandbox, named};

fn why(sandbox: &Sandbox, arguments: &str) -> Value {
    let report = sandbox
        .kdlink(&format!("why --format json {arguments}"))
        .exits(0)
        .json();
    report["code_objects"][0]["kernels"][0]["why"].clone()
}

fn chain(why: &Value, resource: &str) -> Value {
    let mut figures = why["figures"].as_array().unwrap().iter();
    column(
        &figures
            .find(|figure| figure["resource"] == resource)
            .unwrap()["chain"],
        "name",
    )
}

#[test]
fn names_the_callee_and_the_source_of_its_figure() {
    let sandbox = sample();
    let denoise = why(&sandbox, &format!("{SAMPLE} denoise"));
    assert_eq!(chain(&denoise, "vgprs"), json!(["denoise", "median"]));
    (sandbox.kdlink(&format!("why {SAMPLE} denoise")).exits(0))
        .says("VGPRs: needs exactly 122; has 44")
        .says("172  -> median  (filters.o)  from .stack_sizes")
        .says("shrink `median` by 26 VGPRs, from 122 to 96")
        .says("allocates 122, at most ")
        .says("; 96 gains a wave")
        .never_says("tone_map");

    let report = sandbox
        .kdlink(&format!("why --format json {SAMPLE} denoise"))
        .json();
    let plot = &named(&report["code_objects"][0]["graph"], "median")["pressure"];
    let listing = sandbox
        .kdlink(&format!("pressure --format json {SAMPLE} median"))
        .json();
    let highest = plot["profile"]
        .as_array()
        .unwrap()
        .iter()
        .map(Value::as_u64)
        .max()
        .unwrap();
    assert_eq!(highest, listing["peak"]["vgprs"].as_u64());
    assert_eq!(plot["packed"], listing["greedy_vgprs"]);
}

#[test]
fn says_what_a_cycle_adds_over_the_kernel_without_it() {
    let sandbox = Sandbox::new();
    let functions = json!({
        "k": {"kernel": true, "vgprs": 10, "frame": 8, "calls": ["plain", "ping"]},
        "plain": {"vgprs": 40, "frame": 100, "calls": ["both"]},
        "ping": {"vgprs": 20, "frame": 50, "calls": ["pong"]},
        "pong": {"vgprs": 30, "frame": 70, "calls": ["ping", "leaf", "both"]},
        "leaf": {"vgprs": 90, "frame": 200},
        "both": {"vgprs": 45, "frame": 4},
    });
    write_program(&sandbox, "p.yaml", "gfx942", functions);
    let why = why(&sandbox, "p.yaml k");
    assert_eq!(chain(&why, "scratch"), json!(["k", "ping", "pong", "leaf"]));
    let cycle = &why["cycles"]["items"][0];
    assert_eq!(cycle["members"]["items"], json!(["ping", "pong"]));
    assert_eq!(cycle["stack"], 50 + 70);
    assert_eq!(cycle["adds"]["vgprs"], 90 - 45);
    assert_eq!(cycle["adds"]["scratch"], (50 + 70 + 200) - (100 + 4));
}

#[needs(llvm)]
fn shows_each_indirect_call_and_how_to_narrow_it() {
    let sandbox = sample();
    let typed = &why(&sandbox, &format!("{SAMPLE} tone_map"))["indirect_calls"]["items"][0];
    assert_eq!(typed["targets"]["items"], json!(["equalise", "linear"]));
    assert_eq!(typed["fallback"], false);

    sandbox.write("m.yaml", "functions:\n  tone_map: { indirect: [linear] }\n");
    (sandbox
        .kdlink(&format!("why --manifest m.yaml {SAMPLE} tone_map"))
        .exits(0))
    .says("the functions that the manifest lists")
    .never_says("equalise");

    let sandbox = &Sandbox::new();
    sandbox.write(
        "k.c",
        "__attribute__((used)) static int other(int *p) { return p[1]; }\n\
         __attribute__((amdgpu_kernel)) void k(int *p, int (*f)(int *)) { *p = f(p); }",
    );
    sandbox.compile(Compiler::Clang22, "gfx942", "k.c", "");
    (sandbox.kdlink("why k.o k").exits(0))
        .says("fallback: it may reach any function at all (the module maximum)")
        .says("indirect: [...]");
}

#[needs(llvm)]
fn gives_source_lines_from_objects_and_linked_files() {
    let sandbox = &Sandbox::new();
    sandbox.write(
        "callee.c",
        "int first(int *p) { return p[0]; }\n\n\
         int heavy(int *p) { __asm__ volatile(\"v_mov_b32 v99, 0\" ::: \"v99\"); return p[1]; }",
    );
    sandbox.write(
        "k.c",
        "int heavy(int *);\n__attribute__((amdgpu_kernel)) void k(int *p) { *p = heavy(p); }",
    );
    for flags in [
        "-g",
        "-gdwarf-4 -gline-tables-only -ffunction-sections",
        "-g -gz=zlib",
        "-g -gz=zstd",
    ] {
        for source in ["k.c", "callee.c"] {
            sandbox.compile(Compiler::Clang22, "gfx942", source, flags);
        }
        sandbox.lld("k.o callee.o -o k.hsaco");
        sandbox
            .kdlink("why k.o callee.o k")
            .exits(0)
            .says("heavy  (callee.c:3, callee.o)");
        sandbox
            .kdlink("why k.hsaco k")
            .exits(0)
            .says("k  (k.c:2)")
            .says("heavy  (callee.c:3)");
    }
    let log = sandbox
        .kdlink("check --format sarif k.hsaco")
        .exits(1)
        .json();
    assert_eq!(
        log["runs"][0]["results"][0]["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "k.c"}, "region": {"startLine": 2}})
    );
}

#[needs(llvm)]
fn a_function_that_starts_with_inlined_code_is_at_the_line_of_that_call() {
    let sandbox = &Sandbox::new();
    sandbox.write(
        "k.c",
        "static void inner(void) { __asm__ volatile(\"v_mov_b32 v9, 0\" ::: \"v9\"); }\n\
         static void outer(void) { inner(); }\n\
         __attribute__((amdgpu_kernel)) void k(void) {\n\
         outer(); }\n\
         __attribute__((amdgpu_kernel)) void later(int *p) {\n\
         *p = 1; outer(); }",
    );
    for flags in ["-g", "-gdwarf-4 -gline-tables-only -ffunction-sections"] {
        sandbox.compile(Compiler::Clang22, "gfx942", "k.c", flags);
        sandbox.lld("k.o -o k.hsaco");
        for file in ["k.o", "k.hsaco"] {
            for (kernel, place) in [("k", "(k.c:4"), ("later", "(k.c:5")] {
                let command = format!("why {file} {kernel}");
                sandbox.kdlink(&command).exits(0).says(place);
            }
        }
    }
}

#[test]
fn takes_a_symbol_a_demangled_name_or_a_glob() {
    let sandbox = Sandbox::new();
    let kernel = json!({"kernel": true, "vgprs": 8});
    let functions =
        json!({"_Z4gemmPf": kernel, "_Z4gemmPd": kernel, "_Z4scanPi": kernel, "scan": kernel});
    write_program(&sandbox, "p.yaml", "gfx942", functions);
    for name in ["_Z4gemmPf", "gemm(float*)", "*float*"] {
        sandbox
            .kdlink(&format!("why p.yaml {name}"))
            .exits(0)
            .says("kernel `gemm(float*)`");
    }
    sandbox
        .kdlink("why p.yaml scan")
        .exits(0)
        .says("kernel `scan`")
        .never_says("scan(int*)");
    (sandbox.kdlink("why p.yaml gemm").exits(2))
        .says("matches 2 kernels")
        .says("_Z4gemmPd")
        .says("gemm(float*)");
    sandbox
        .kdlink("why p.yaml scam")
        .exits(2)
        .says("the nearest is `scan`");
}

#[needs(llvm)]
fn explains_a_kernel_for_each_target() {
    let sandbox = &Sandbox::new();
    for gpu in ["gfx90a", "gfx1100"] {
        let source = format!("{gpu}.c");
        sandbox.write(
            &source,
            "__attribute__((amdgpu_kernel)) void k(int *p) { *p = 1; }",
        );
        sandbox.compile(Compiler::Clang22, gpu, &source, "");
    }
    sandbox
        .kdlink("link --bundle gfx90a.o gfx1100.o -o fat")
        .exits(0);
    sandbox
        .kdlink("why fat k")
        .exits(0)
        .says("8 of 8 waves")
        .says("16 of 16 waves");
    sandbox
        .kdlink("why --target gfx90a fat k")
        .exits(0)
        .never_says("gfx1100");
}

#[needs(llvm)]
fn damaged_debug_information_costs_only_the_lines() {
    let sandbox = &Sandbox::new();
    sandbox.write(
        "k.c",
        "__attribute__((amdgpu_kernel)) void k(int *p) { *p = 1; }",
    );
    sandbox.compile(Compiler::Clang22, "gfx942", "k.c", "-g");
    let original = sandbox.read("k.o");
    let elf = goblin::elf::Elf::parse(&original).unwrap();
    let debug = (elf.section_headers.iter())
        .filter(|section| elf.shdr_strtab[section.sh_name].starts_with(".debug_"));
    let offsets = Vec::from_iter(debug.flat_map(|section| section.file_range().unwrap()));
    let mut random = fastrand::Rng::with_seed(3);
    let mut located = 0;
    for _ in 0..300 {
        let mut bytes = original.clone();
        for _ in 0..random.usize(1..8) {
            bytes[*random.choice(&offsets).unwrap()] = [0, 0xff, random.u8(..)][random.usize(..3)];
        }
        sandbox.write("damaged.o", bytes);
        let report = kdlink::why(&[sandbox.path("damaged.o")], "k", &Default::default()).unwrap();
        let report = serde_json::to_value(report).unwrap();
        located += usize::from(report["code_objects"][0]["graph"][0]["location"].is_object());
    }
    assert!(
        (10..290).contains(&located),
        "{located} of 300 kept their line"
    );
}

#[test]
fn a_name_that_is_spelled_out_is_no_glob() {
    let sandbox = Sandbox::new();
    let functions = json!({
        "_Z1kPi": {"kernel": true, "vgprs": 10},
        "_Z1kPii": {"kernel": true, "vgprs": 20},
    });
    write_program(&sandbox, "p.yaml", "gfx942", functions);
    let run = sandbox.kdlink("why p.yaml k(int*)").exits(0);
    run.says("VGPRs: needs exactly 10");
    sandbox.kdlink("why p.yaml k(*)").exits(2).says("matches 2");
}
