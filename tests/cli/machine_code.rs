//! What the commands make of files that have nothing but their machine code to go by.

use std::path::{Path, PathBuf};

use needs::needs;
use serde_json::{Value, json};

use crate::readback;
use crate::sandbox::{Compiler, Run, Sandbox, named};

const CALLEES: &str = r#"
    __attribute__((noinline)) static int inner(int i) {
      __asm__ volatile("v_mov_b32 v99, 0" ::: "v99");
      return i;
    }
    int outer(int i) { return inner(i) + 1; }"#;

const KERNEL: &str = "
    int outer(int);
    __attribute__((amdgpu_kernel)) void run(int *out) { *out = outer(*out); }";

/// Makes the code object `name` of one C file, without kdlink.
fn build_with_lld(sandbox: &Sandbox, gpu: &str, name: &str, source: &str) {
    let file = format!("{name}.c");
    sandbox.write(&file, source);
    sandbox.compile(Compiler::Clang22, gpu, &file, "");
    sandbox.lld(&format!("{name}.o -o {name}"))
}

fn report(sandbox: &Sandbox, file: &str) -> Value {
    let run = sandbox.kdlink(&format!("report --format json {file}"));
    run.json()["code_objects"][0].take()
}

#[needs(llvm)]
fn a_stripped_file_is_audited_and_mended_like_a_whole_one() {
    let sandbox = &Sandbox::new();
    for (name, source) in [("callees.c", CALLEES), ("kernel.c", KERNEL)] {
        sandbox.write(name, source);
        sandbox.compile(Compiler::Clang22, "gfx1030", name, "");
    }
    sandbox.lld("kernel.o callees.o -o whole");
    sandbox.lld("kernel.o callees.o --strip-all -o stripped");

    let [whole, stripped] = ["whole", "stripped"].map(|file| report(sandbox, file));
    assert_eq!(
        named(&whole["functions"], "outer")["calls"],
        json!(["inner"])
    );
    assert!(!stripped.to_string().contains("outer"));
    let required = |report: &Value| named(&report["kernels"], "run")["required"].clone();
    assert_eq!(required(&whole)["vgprs"], 100);
    assert_eq!(required(&stripped), required(&whole));

    sandbox.kdlink("check stripped").exits(1).says("sub_");
    sandbox.kdlink("patch stripped -o mended").exits(0);
    sandbox.kdlink("check mended").exits(0);
}

/// clang asks for the work-group's id in `s8`, and counts only the eight SGPRs that the code names.
#[needs(llvm)]
fn an_sgpr_that_is_filled_and_never_named_is_no_shortfall() {
    let sandbox = &Sandbox::new();
    let source = "__attribute__((amdgpu_kernel)) void run(void) { __builtin_trap(); }";
    build_with_lld(sandbox, "gfx803", "trap", source);
    sandbox.kdlink("check trap").exits(0).says("nothing wrong");
    sandbox.kdlink("patch trap -o same").exits(0);
    assert_eq!(sandbox.read("same"), sandbox.read("trap"));
}

/// The firmware that preloads arguments writes them whatever the allocation.
#[needs(llvm)]
fn sgprs_must_hold_what_is_filled_where_arguments_are_preloaded() {
    let sandbox = &Sandbox::new();
    for (preloaded, code) in [(0, 0), (14, 1)] {
        let source = format!(
            ".amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"
            k: s_endpgm
            .amdhsa_kernel k
            .amdhsa_user_sgpr_count 16
            .amdhsa_user_sgpr_kernarg_segment_ptr 1
            .amdhsa_user_sgpr_kernarg_preload_length {preloaded}
            .amdhsa_next_free_vgpr 4
            .amdhsa_next_free_sgpr 0
            .amdhsa_accum_offset 4
            .end_amdhsa_kernel"
        );
        sandbox.write("k.s", source);
        let run = sandbox.kdlink("check k.s").exits(code);
        run.says(["nothing wrong", "17 filled by the hardware at launch"][code as usize]);
    }
}

#[needs(llvm)]
fn vcc_is_not_counted_on_top_of_the_sgprs_that_the_hardware_fills() {
    let sandbox = &Sandbox::new();
    let source = r#"__attribute__((amdgpu_kernel)) void run(void) { __asm__("" ::: "vcc"); }"#;
    build_with_lld(sandbox, "gfx900", "vcc", source);
    sandbox
        .kdlink("why vcc run")
        .exits(0)
        .says("the hardware fills 5 at launch")
        .never_says("VCC");
}

#[needs(llvm)]
fn an_unknown_instruction_is_reported_and_proves_nothing() {
    let sandbox = &Sandbox::new();
    let source = r#"__attribute__((amdgpu_kernel)) void run(void) { __asm__(".long -1"); }"#;
    build_with_lld(sandbox, "gfx900", "odd", source);
    sandbox
        .kdlink("check odd")
        .exits(0)
        .says("unknown instruction");
    assert_eq!(
        named(&report(sandbox, "odd")["kernels"], "run")["exact"]["vgprs"],
        false
    );
}

/// Holds one shipped code object against its notes. Returns its kernels and call edges.
fn check_shipped(sandbox: &Sandbox, path: &Path, is_compiled: bool) -> [usize; 2] {
    let mut command = sandbox.kdlink_command();
    let run = Run::of(command.args(["report", "--format", "json"]).arg(path));
    let report = &run.json()["code_objects"][0];
    let list = |key: &str| report[key].as_array().unwrap();
    assert!(
        list("findings")
            .iter()
            .all(|found| found["severity"] != "error"),
        "{path:?}"
    );
    assert!(list("cycles").is_empty(), "{path:?}");
    assert!(
        list("functions")
            .iter()
            .all(|f| f["calls_indirectly"] == false),
        "{path:?}"
    );

    let notes = readback::notes(&std::fs::read(path).unwrap());
    let entries = notes
        .iter()
        .filter_map(|note| note["amdhsa.kernels"].as_array());
    let shares_a_file =
        ["gfx90a", "gfx942", "gfx950"].contains(&report["target"].as_str().unwrap());
    for entry in entries.flatten() {
        let name = entry[".symbol"].as_str().unwrap().trim_end_matches(".kd");
        let required = &named(&report["kernels"], name)["required"];
        let [vgprs, agprs] = ["vgprs", "agprs"].map(|key| required[key].as_u64().unwrap());
        let total = match shares_a_file && agprs > 0 {
            true => vgprs.next_multiple_of(4) + agprs,
            false => vgprs.max(agprs),
        };
        // The hardware fills v0 even in a kernel that has no instruction to read it.
        let noted = entry[".vgpr_count"].as_u64().unwrap().max(1);
        let noted_agprs = entry[".agpr_count"].as_u64().unwrap_or(agprs);
        match is_compiled {
            true => assert_eq!((total, agprs), (noted, noted_agprs), "{path:?} {name}"),
            false => assert!(total <= noted && agprs <= noted_agprs, "{path:?} {name}"),
        }
    }
    let calls = list("functions")
        .iter()
        .map(|f| f["calls"].as_array().unwrap().len());
    [list("kernels").len(), calls.sum()]
}

#[test]
#[ignore = "set KDLINK_LIBRARIES to the folder given to scripts/fetch-libraries"]
fn shipped_libraries_need_what_their_compilers_counted() {
    let root =
        PathBuf::from(std::env::var_os("KDLINK_LIBRARIES").expect("KDLINK_LIBRARIES is set"));
    let packages = [
        ("jax-rocm10-plugin", true, [567, 108]),
        ("librocrand1", true, [560, 0]),
        ("cyllama-rocm", true, [21_552, 6_862]),
        ("librocsparse0", true, [88_137, 0]),
        ("amd-aiter", false, [2_613, 0]),
    ];
    let fetched = Vec::from_iter(
        packages
            .into_iter()
            .filter(|(package, ..)| root.join(package).exists()),
    );
    assert!(!fetched.is_empty(), "{root:?} has no package");
    for (package, is_compiled, expected) in fetched {
        let sandbox = Sandbox::new();
        let mut extract = sandbox.kdlink_command();
        Run::of(
            extract
                .args(["extract", "-o", "out"])
                .arg(root.join(package)),
        )
        .exits(0);
        let files = std::fs::read_dir(sandbox.path("out")).unwrap();
        let counts = files.map(|file| check_shipped(&sandbox, &file.unwrap().path(), is_compiled));
        let totals = counts.fold([0; 2], |sum, one| [sum[0] + one[0], sum[1] + one[1]]);
        assert_eq!(totals, expected, "{package}");
    }
}
