//! Spills, the real launch, the true limiter, and lower bounds.

use needs::needs;

use super::*;
use crate::readback;
use crate::sandbox::{Compiler, named};

const KERNEL: &str = "__attribute__((amdgpu_kernel, visibility(\"protected\"))) void";

/// Compiles `name` and links it with lld alone, into the file that its stem names.
fn build(sandbox: &Sandbox, gpu: &str, name: &str, source: &str, flags: &str) {
    let stem = name.split('.').next().unwrap();
    sandbox.write(name, source);
    let compiler = if name.ends_with(".hip") {
        Compiler::Clang23
    } else {
        Compiler::Clang22
    };
    sandbox.compile(compiler, gpu, name, flags);
    sandbox.lld(&format!("{stem}.o -o {stem}"))
}

fn kernel(sandbox: &Sandbox, arguments: &str) -> Value {
    let report = sandbox
        .kdlink(&format!("report --format json {arguments}"))
        .json();
    named(&report["code_objects"][0]["kernels"], "k").clone()
}

#[needs(llvm)]
fn spills_are_the_notes_in_every_format_budget_and_comparison() {
    let sandbox = &Sandbox::new();
    for (name, values) in [("few.c", 40), ("many.c", 80)] {
        let source = format!(
            "__attribute__((amdgpu_num_vgpr(24))) {KERNEL} k(volatile float *p) {{
               float a[{values}];
               _Pragma(\"unroll\") for (int i = 0; i < {values}; i++) a[i] = p[i + __builtin_amdgcn_workitem_id_x()];
               _Pragma(\"unroll\") for (int i = 0; i < {values}; i++) p[i] = a[{values} - 1 - i];
             }}"
        );
        build(sandbox, "gfx1100", name, &source, "");
    }
    let noted = |file| {
        readback::kernels(&sandbox.read(file))["k"].entries[0][".vgpr_spill_count"]
            .as_u64()
            .unwrap()
    };
    let (few, many) = (noted("few"), noted("many"));
    assert!(0 < few && few < many);
    assert_eq!(
        kernel(sandbox, "many")["spills"],
        json!({"vgprs": many, "sgprs": 0})
    );
    for (command, text) in [
        ("report many", format!(" {many}v+0s ")),
        ("report --format markdown many", format!("| {many}v+0s |")),
        ("report --format csv many", format!(",{many},0,")),
        ("report --format dot many", format!("spills {many} VGPRs")),
        ("report --format html many", format!("\"vgprs\":{many}")),
        (
            "why many k",
            format!("spills: {many} VGPRs and 0 SGPRs in the kernel itself"),
        ),
        ("diff few many", format!("spilled VGPRs {few} -> {many}")),
    ] {
        sandbox.kdlink(command).exits(0).says(&text);
    }
    sandbox
        .kdlink(&format!("check --max-spills {many} many"))
        .exits(0);
    sandbox.write("m.yaml", format!("budgets: [{{max_spills: {}}}]", many - 1));
    sandbox
        .kdlink("check --manifest m.yaml many")
        .exits(1)
        .says(&format!("spills {many} VGPRs"));
    sandbox.kdlink("diff --deny spills few many").exits(1);
    sandbox
        .kdlink("diff --deny spills,regressions many few")
        .exits(0);

    write_program(
        sandbox,
        "p.yaml",
        "gfx942",
        json!({"k": {"kernel": true, "vgprs": 8}}),
    );
    assert_eq!(kernel(sandbox, "p.yaml").get("spills"), Some(&Value::Null));
}

#[needs(llvm)]
fn the_launch_decides_occupancy() {
    let sandbox = &Sandbox::new();
    let source = r#"extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, 256))) void k(float *p) {
        extern __attribute__((shared)) volatile float tile[];
        tile[__builtin_amdgcn_workitem_id_x()] = *p;
        *p = tile[64];
    }"#;
    build(sandbox, "gfx942", "app.hip", source, "");
    assert_eq!(kernel(sandbox, "app")["uses_dynamic_lds"], true);
    sandbox.kdlink("report app").says("0/0+dyn");
    sandbox
        .kdlink("why app k")
        .says("LDS: needs a fixed 0 bytes and more that is sized at launch");

    // A CU has 64 KiB and 4 SIMDs. A size over the kernel's bound counts as the bound.
    for (threads, bytes, waves) in [
        (256, 65_536, 1),
        (256, 16_384, 4),
        (128, 16_384, 2),
        (1024, 16_384, 4),
    ] {
        let flags = format!("--workgroup-size {threads} --dynamic-lds {bytes}");
        let found = kernel(sandbox, &format!("app {flags}"));
        assert_eq!(
            (&found["occupancy"], &found["limited_by"]),
            (&json!(waves), &json!("LDS")),
            "{flags}"
        );
    }
    sandbox.write(
        "m.yaml",
        "functions: {k: {workgroup_size: 256, dynamic_lds: 32768}}",
    );
    let check = |budget: &str| {
        sandbox.kdlink(&format!(
            "check app --manifest m.yaml --dynamic-lds 0 --deny warnings {budget}"
        ))
    };
    check("--min-occupancy 2 --max-lds 32768").exits(0);
    check("--min-occupancy 3").exits(1);
    check("--max-lds 32767").exits(1);
    sandbox
        .kdlink("why app --manifest m.yaml k")
        .says("limited by the 32768 bytes of LDS that the launch adds");
}

/// 88 VGPRs leave room for 5 waves, and a group of 1,024 threads takes 4.
#[needs(llvm)]
fn only_whole_groups_count_where_their_size_is_known() {
    let sandbox = &Sandbox::new();
    let body = r#"k(int *p) { __asm__ volatile("v_mov_b32 v87, 0" ::: "v87"); }"#;
    build(sandbox, "gfx942", "open.c", &format!("{KERNEL} {body}"), "");
    let required = format!(
        "__attribute__((reqd_work_group_size(1024, 1, 1))) kernel void {}",
        body.replace("int", "global int")
    );
    build(sandbox, "gfx942", "fixed.cl", &required, "-cl-std=CL2.0");
    assert_eq!(kernel(sandbox, "open")["occupancy"], 5);
    for arguments in [
        "fixed",
        "open --workgroup-size 1024",
        "fixed --workgroup-size 64",
    ] {
        assert_eq!(kernel(sandbox, arguments)["occupancy"], 4);
        sandbox
            .kdlink(&format!("why {arguments} k"))
            .says("for 8 waves")
            .says("at most 64 VGPRs");
    }
}

#[needs(llvm)]
fn padding_is_not_blamed_for_what_lds_limits() {
    let sandbox = &Sandbox::new();
    let source = format!(
        "static __attribute__((address_space(3), loader_uninitialized)) volatile int tile[7168];
         __attribute__((amdgpu_flat_work_group_size(1, 256))) {KERNEL} k(int *p) {{ tile[p[0]] = p[1]; *p = tile[p[2]]; }}"
    );
    build(sandbox, "gfx942", "app.c", &source, "");
    let found = kernel(sandbox, "app");
    assert!(
        readback::kernels(&sandbox.read("app"))["k"].descriptor[48] & 63 > 16,
        "it is padded"
    );
    assert_eq!(found["limited_by"], "LDS");
    sandbox
        .kdlink("why app k")
        .says("limited by LDS; for 3 waves");
}

#[needs(llvm)]
fn diff_compares_descriptors_where_the_code_gives_a_lower_bound() {
    let sandbox = &Sandbox::new();
    let source = format!(
        "__attribute__((noinline)) static void f(int *p) {{ int a[N]; for (int i = 0; i < N; i++) a[i] = p[i * p[0]]; *p = a[p[1]]; }}
        {KERNEL} k(int *p) {{ f(p); }}"
    );
    build(sandbox, "gfx942", "small.c", &source, "-DN=80");
    build(sandbox, "gfx942", "large.c", &source, "-DN=4000");
    let [small, large] =
        ["small", "large"].map(|file| readback::kernels(&sandbox.read(file))["k"].get("scratch"));
    sandbox
        .kdlink("diff --deny regressions large small")
        .exits(0);
    sandbox
        .kdlink("diff --deny regressions small large")
        .exits(1)
        .says(&format!("allocated scratch {small} -> {large}"));
}

#[test]
fn static_kernels_pair_and_demangle_and_a_smaller_bound_is_a_change() {
    let sandbox = Sandbox::new();
    for (file, hash, frame, bound) in [
        ("a.yaml", "1f2e3d4c", 0, 1024),
        ("b.yaml", "99aa_0b", 64, 256),
    ] {
        let kernel = json!({"kernel": true, "vgprs": 8, "agprs": 0, "sgprs": 8, "frame": frame, "workgroup_size": bound});
        write_program(
            &sandbox,
            file,
            "gfx942",
            json!({format!("_ZL4fillPfi.intern.{hash}"): kernel}),
        );
    }
    sandbox
        .kdlink("diff --deny regressions a.yaml b.yaml")
        .exits(1)
        .says("regressed: fill(float*, int) (gfx942)")
        .says("launch bound 1024 -> 256");
    sandbox.kdlink("why a.yaml --format json fill").exits(0);
}
