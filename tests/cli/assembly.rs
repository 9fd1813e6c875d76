//! `flatten`, and assembly as the input of other commands.

use std::collections::BTreeMap;

use needs::needs;
use serde_json::{Value, json};

use crate::readback;
use crate::sandbox::{Sandbox, named};

const CYCLES: &str = include_str!("../data/cycles.s");
const BY_HAND: &str = include_str!("../data/by_hand.s");
const CALLS: &str = include_str!("../data/calls.c");
const PRELUDE: &str = "#define FN __attribute__((noinline))
#define KERNEL __attribute__((amdgpu_kernel))
#define USES(reg) __asm__ volatile(\"\" ::: reg)
";

impl Sandbox {
    /// Compiles `source` to `name.s`.
    fn emit(&self, clang: &str, flags: &str, name: &str, source: &str) {
        self.write(&format!("{name}.c"), format!("{PRELUDE}{source}"));
        let common = "--target=amdgcn-amd-amdhsa -nogpulib -O2 -S -w";
        self.tool(&format!("{clang} {common} {flags} {name}.c"));
    }

    /// Assembles and links with stock tools, to `out.co`.
    fn build(&self, clang: &str, gpu: &str, files: &[&str]) -> Vec<u8> {
        for file in files {
            let flags = format!("--target=amdgcn-amd-amdhsa -mcpu={gpu} -Wa,-L");
            self.tool(&format!("{clang} {flags} -c {file} -o {file}.o"));
        }
        self.lld(&format!("{}.o -o out.co", files.join(".o ")));
        self.read("out.co")
    }

    #[track_caller]
    fn symbols(&self, arguments: &str) -> Value {
        let run = self.kdlink(&format!("flatten --format json {arguments}"));
        run.exits(0).json()["symbols"].take()
    }

    #[track_caller]
    fn program(&self, arguments: &str) -> Value {
        let run = self.kdlink(&format!("report --format json {arguments}"));
        run.exits(0).json()["code_objects"][0].take()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }
}

/// The register symbols that the assembler left in an object.
fn llvm_registers(object: &[u8]) -> BTreeMap<String, u64> {
    let elf = goblin::elf::Elf::parse(object).unwrap();
    let suffixes = ["num_vgpr", "num_agpr", "numbered_sgpr", "max_num_sgpr"];
    (elf.syms.iter())
        .map(|symbol| (elf.strtab[symbol.st_name].to_owned(), symbol.st_value))
        .filter(|(name, _)| suffixes.iter().any(|suffix| name.ends_with(suffix)))
        .collect()
}

#[test]
fn cycles_get_their_values_in_any_order() {
    let sandbox = Sandbox::new();
    let mut lines: Vec<_> = CYCLES
        .lines()
        .filter(|line| line.contains(" ; = "))
        .collect();
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..5 {
        sandbox.write("cycles.s", lines.join("\n"));
        let run = sandbox.kdlink("flatten cycles.s").exits(0);
        let values = run.stdout.lines().map(|line| line.rsplit(' ').next());
        let expected = lines.iter().map(|line| line.rsplit(' ').next());
        assert!(values.eq(expected), "{}", run.stdout);
        assert_eq!(run.stderr.matches("warning").count(), 1);
        run.says("`grow.num_vgpr`")
            .says("module maximum is used, 100");
        rng.shuffle(&mut lines);
    }
}

#[needs(llvm)]
fn flattened_cycles_assemble() {
    let sandbox = &Sandbox::new();
    sandbox.write("cycles.s", CYCLES);
    sandbox.kdlink("flatten cycles.s -o flat.s").exits(0);
    sandbox.build("clang-22", "gfx942", &["flat.s"]);
    let registers = llvm_registers(&sandbox.read("flat.s.o"));
    assert_eq!(registers["odd.num_vgpr"], 70);
    assert_eq!(registers["light one.num_vgpr"], 16);
}

#[needs(llvm)]
fn registers_equal_llvms_own_on_compiler_output() {
    let sandbox = &Sandbox::new();
    for (clang, gpu, flags) in [
        ("clang-22", "gfx90a", ""),
        (
            "clang-22",
            "gfx803",
            "-mcode-object-version=4 -fstack-size-section",
        ),
        ("clang-22", "gfx1100", "-O0 -g"),
        (
            "clang-23",
            "gfx1201 -mwavefrontsize64",
            "-fvisibility=default",
        ),
        ("clang-23", "gfx1250", ""),
    ] {
        sandbox.emit(clang, &format!("-mcpu={gpu} {flags}"), "calls", CALLS);
        let ours = sandbox.symbols("calls.s -o flat.s");
        sandbox.build(clang, gpu, &["calls.s"]);
        let theirs = llvm_registers(&sandbox.read("calls.s.o"));
        assert!(theirs.len() > 40, "{theirs:?}");
        for (name, value) in theirs {
            assert_eq!(ours[&name], value, "{name} on {gpu}");
        }

        // The machine code is read by other means, and must show the same calls.
        sandbox.build(clang, gpu, &["flat.s"]);
        sandbox
            .kdlink("check out.co")
            .exits(0)
            .never_says("under-allocated");
        let (text, binary) = (sandbox.program("calls.s"), sandbox.program("out.co"));
        assert_eq!(
            text["cycles"].as_array().unwrap().len(),
            binary["cycles"].as_array().unwrap().len()
        );
        for function in text["functions"].as_array().unwrap() {
            let name = function["name"].as_str().unwrap();
            assert_eq!(
                function["calls_indirectly"],
                name == "through_table",
                "{name} on {gpu}"
            );
            assert_eq!(
                function["address_taken"],
                ["stored", "local"].contains(&name),
                "{name} on {gpu}"
            );
        }
        assert_eq!(
            named(&text["functions"], "direct")["calls"],
            json!(["in_loop", "tail"])
        );

        sandbox.kdlink("flatten flat.s -o again.s").exits(0);
        assert_eq!(sandbox.text("again.s"), sandbox.text("flat.s"), "on {gpu}");
    }
}

#[needs(llvm)]
fn a_count_is_larger_where_llvm_drops_a_callee_from_a_cycle() {
    let sandbox = &Sandbox::new();
    // These flags have functions emitted in the order of the source, so `late` comes last.
    let source = "int b(int n), late(void);
        int a(int n) { return n ? b(n - 1) : late(); }
        int b(int n) { return a(n) + 1; }
        int late(void) { USES(\"v150\"); return 0; }";
    sandbox.emit(
        "clang-22",
        "-mcpu=gfx90a -O0 -mllvm -enable-ipra=0",
        "late",
        source,
    );
    sandbox.build("clang-22", "gfx90a", &["late.s"]);
    let (ours, theirs) = (
        sandbox.symbols("late.s"),
        llvm_registers(&sandbox.read("late.s.o")),
    );
    // `b` calls `a`, which calls `late`.
    assert_eq!(theirs["late.num_vgpr"], 151);
    assert!(theirs["b.num_vgpr"] < 151);
    assert_eq!(ours["b.num_vgpr"], 151);
}

/// A kernel, and a cycle that runs through all three files. Each has its own `helper`.
fn emit_three_files(sandbox: &Sandbox, clang: &str, gpu: &str) {
    let file = |name, next, register, rest| {
        let source = format!(
            "int {next}(int *, int);
             static FN int helper(int *p) {{ USES(\"{register}\"); return p[1]; }}
             FN int {name}(int *p, int n) {{
                 volatile int s[60]; s[n] = helper(p); return n ? {next}(p, n - 1) * s[p[0]] : 0;
             }} {rest}"
        );
        sandbox.emit(clang, &format!("-mcpu={gpu}"), name, &source)
    };
    file(
        "a",
        "b",
        "v45",
        "KERNEL void k(int *p) { p[0] = a(p, p[1]); }",
    );
    file("b", "c", "s95", "");
    file("c", "a", "v110", "")
}

#[needs(llvm)]
fn a_recursive_program_in_three_files_gets_sound_descriptors() {
    let sandbox = &Sandbox::new();
    for (clang, gpu) in [("clang-22", "gfx90a"), ("clang-23", "gfx1100")] {
        emit_three_files(sandbox, clang, gpu);
        sandbox.build(clang, gpu, &["a.s", "b.s", "c.s"]);
        sandbox.kdlink("check out.co").exits(1);
        sandbox
            .kdlink("check a.s b.s c.s")
            .exits(1)
            .says("k -> a -> b -> c -> helper  (c.s)");

        let symbols = sandbox.symbols("a.s b.s c.s --out-dir flat --stack-limit 4096");
        assert_eq!(symbols["c.s:.Lhelper.num_vgpr"], 111);
        assert_eq!(symbols["a.s:.Lhelper.num_vgpr"], 46);
        let linked = sandbox.build(clang, gpu, &["flat/a.s", "flat/b.s", "flat/c.s"]);
        let kernel = &readback::kernels(&linked)["k"];
        assert_eq!((kernel.get("vgprs"), kernel.get(".vgpr_count")), (112, 111));
        assert!(kernel.get(".sgpr_count") >= 98);
        assert!(gpu != "gfx90a" || kernel.get("sgprs") >= 102 && kernel.get("accum_offset") == 112);
        assert!(kernel.get("scratch") >= 3 * 240);
        assert_eq!(
            kernel.get("scratch"),
            kernel.get(".private_segment_fixed_size")
        );
        assert_eq!(
            (kernel.get("dynamic_stack"), kernel.get("scratch_enabled")),
            (1, 1)
        );
        sandbox
            .kdlink("check --allow unknown-frame --stack-limit 4096 out.co")
            .exits(0)
            .never_says("warning");
        sandbox
            .kdlink("check --stack-limit 4096 flat/a.s flat/b.s flat/c.s")
            .exits(0)
            .never_says("warning");

        let (before, after) = (sandbox.text("a.s"), sandbox.text("flat/a.s"));
        assert_eq!(before.lines().count(), after.lines().count());
        for (old, _) in before
            .lines()
            .zip(after.lines())
            .filter(|(old, new)| old != new)
        {
            let starts = [
                ".set ",
                ".amdhsa_",
                ".vgpr_count",
                ".sgpr_count",
                ".private_segment",
            ];
            assert!(starts.iter().any(|it| old.trim().starts_with(it)), "{old}");
        }

        // The flags that the compiler set for callees that it could not see are not `alloca`.
        sandbox.write("depth.yaml", "recursion: [{through: b, depth: 6}]");
        sandbox.symbols("a.s b.s c.s --out-dir flat --manifest depth.yaml");
        let linked = sandbox.build(clang, gpu, &["flat/a.s", "flat/b.s", "flat/c.s"]);
        let bounded = &readback::kernels(&linked)["k"];
        let frame = named(&sandbox.program("a.s")["functions"], "a")["own"]["frame"].as_u64();
        assert_eq!(
            bounded.get("scratch"),
            kernel.get("scratch") + 3 * frame.unwrap()
        );
        assert_eq!(
            (
                bounded.get("dynamic_stack"),
                bounded.get(".uses_dynamic_stack")
            ),
            (0, 0)
        );
    }
}

#[needs(llvm)]
fn a_guess_in_one_file_does_not_burden_callers_in_another() {
    let sandbox = &Sandbox::new();
    let kernel = "int middle(void); KERNEL void k(int *p) { *p = middle(); }
        int last(void) { return 1; }";
    let middle = "int last(void); int middle(void) { return last() + 1; }
        int unrelated(void) { USES(\"v120\"); return 0; }";
    sandbox.emit("clang-22", "-mcpu=gfx942", "k", kernel);
    sandbox.emit("clang-22", "-mcpu=gfx942", "middle", middle);
    let symbols = sandbox.symbols("k.s middle.s --out-dir flat");
    assert_eq!(symbols["middle.num_vgpr"], 121);
    assert!(symbols["k.num_vgpr"].as_u64() < Some(64));
    assert_eq!(sandbox.symbols("flat/k.s flat/middle.s"), symbols);
}

#[needs(llvm)]
fn alloca_beside_a_call_to_another_file_keeps_the_stack_dynamic() {
    let sandbox = &Sandbox::new();
    let caller = "int far(volatile int *);
        FN int grows(int *p) { return far(__builtin_alloca(p[0])); }
        FN int steady(int *p) { return far(p) + 1; }
        KERNEL void k_grows(int *p) { p[0] = grows(p); }
        KERNEL void k_itself(int *p) { p[0] = far(__builtin_alloca(p[0])); }
        KERNEL void k_steady(int *p) { p[0] = steady(p) + far(p); }";
    for flags in ["-mcpu=gfx90a", "-mcpu=gfx1201 -O0"] {
        sandbox.emit("clang-22", flags, "caller", caller);
        sandbox.emit("clang-22", flags, "far", "int far(int *p) { return p[0]; }");
        let kernels = &sandbox.program("caller.s far.s")["kernels"];
        for (name, dynamic) in [("k_grows", true), ("k_itself", true), ("k_steady", false)] {
            assert_eq!(
                named(kernels, name)["required"]["dynamic_stack"],
                dynamic,
                "{name}"
            );
        }
    }
}

#[needs(llvm)]
fn pointers_weak_copies_and_long_branches_are_followed() {
    let sandbox = &Sandbox::new();
    let kernels = "int passed(int *), apply(int (*)(int *), int *), light(int *);
        __attribute__((weak)) int absent(int *);
        __attribute__((weak)) int replaced(int *p) { return 0; }
        KERNEL void by_pointer(int *p) { p[0] = passed(p); p[1] = apply(passed, p); }
        KERNEL void by_weak(int *p) { p[0] = replaced(p) + (absent ? absent(p) : 0); }
        KERNEL void far_apart(int *p) {
            for (int i = 0; i < p[0]; i++) if (p[i]) p[i] = light(p) * light(p + 1);
        }";
    let others = "int passed(int *p) { USES(\"v90\"); return 1; }
        int replaced(int *p) { USES(\"v80\"); return 2; }
        int light(int *p) { return 3; }
        int apply(int (*f)(int *), int *p) { return f(p) + 1; }";
    let flags = "-mcpu=gfx942 -mllvm -amdgpu-s-branch-bits=4";
    sandbox.emit("clang-22", flags, "kernels", kernels);
    sandbox.emit("clang-22", flags, "others", others);
    assert!(sandbox.text("kernels.s").contains("post_getpc"));
    let program = sandbox.program("kernels.s others.s");
    let setter = |name| named(&program["kernels"], name)["set_by"]["vgprs"].clone();
    assert_eq!(
        [setter("by_pointer"), setter("by_weak")],
        ["passed", "replaced"]
    );
    let function = |name| named(&program["functions"], name);
    assert_eq!(function("passed")["address_taken"], true);
    assert_eq!(function("light")["address_taken"], false);
    assert_eq!(function("apply")["calls_indirectly"], true);
    assert_eq!(function("far_apart")["calls_indirectly"], false);

    sandbox
        .kdlink("flatten kernels.s -o flat.s")
        .exits(1)
        .says("far_apart -> light");
    assert!(!sandbox.path("flat.s").exists());
    sandbox.write("twin.s", sandbox.read("others.s"));
    sandbox
        .kdlink("flatten others.s twin.s")
        .exits(1)
        .says("defined in both");
}

#[needs(llvm)]
fn directives_and_keys_that_a_hand_written_kernel_lacks_are_added() {
    let sandbox = &Sandbox::new();
    let saved = format!("\u{feff}{}", BY_HAND.replace('\n', "\r\n"));
    sandbox.write("saved.s", saved);
    sandbox.write("plain.s", BY_HAND);
    sandbox.kdlink("flatten saved.s -o saved.s").exits(0);
    sandbox.kdlink("flatten plain.s -o flat.s").exits(0);
    assert_eq!(
        sandbox.text("saved.s"),
        sandbox.text("flat.s").replace('\n', "\r\n")
    );
    assert_eq!(sandbox.text("plain.s"), BY_HAND);
    sandbox.kdlink("flatten flat.s -o again.s").exits(0);
    assert_eq!(sandbox.text("again.s"), sandbox.text("flat.s"));

    let kernel = &readback::kernels(&sandbox.build("clang-22", "gfx90a", &["saved.s"]))["entry"];
    for (field, value) in [
        ("accum_offset", 64),
        ("vgprs", 80),
        ("sgprs", 40),
        ("scratch", 48),
        ("scratch_enabled", 1),
        ("dynamic_stack", 1),
        (".vgpr_count", 74),
        (".agpr_count", 10),
        (".uses_dynamic_stack", 1),
    ] {
        assert_eq!(kernel.get(field), value, "{field}");
    }
}

#[needs(llvm)]
fn a_selection_leaves_no_kernel_short_and_the_output_is_final() {
    let sandbox = &Sandbox::new();
    let kernels = "int big(int *), apply(int (*)(int *), int *);
        KERNEL void direct(int *p) { *p = big(p); }
        KERNEL void by_pointer(int *p) { *p = apply(big, p); }";
    let others = "int big(int *p) { USES(\"v70\"); return 1; }
        int apply(int (*f)(int *), int *p) { return f(p) + 1; }
        int unrelated(void) { USES(\"v88\"); USES(\"a20\"); return 0; }";
    sandbox.emit("clang-22", "-mcpu=gfx942", "a", kernels);
    sandbox.emit("clang-22", "-mcpu=gfx942", "b", others);
    sandbox.symbols("a.s b.s --kernel direct --out-dir flat");
    sandbox.kdlink("check flat/a.s flat/b.s").exits(0);
    sandbox.symbols("flat/a.s flat/b.s --out-dir again");
    for file in ["a.s", "b.s"] {
        let text = |folder| sandbox.text(&format!("{folder}/{file}"));
        assert_eq!(text("again"), text("flat"));
    }
}

#[test]
fn operands_are_a_lower_bound_for_hand_written_code() {
    let sandbox = Sandbox::new();
    let write = |code: &str| {
        let text = format!(
            ".amdgcn_target \"amdgcn-amd-amdhsa--gfx90a\"
            k: {code}
            v200: s_cbranch_scc1 v200
            s_endpgm
            .amdhsa_kernel k
            .amdhsa_next_free_vgpr 8
            .amdhsa_next_free_sgpr 8
            .amdhsa_accum_offset 8
            .end_amdhsa_kernel"
        );
        sandbox.write("k.s", text);
    };
    for (code, shortfall) in [
        ("v_add_f32 v0, -|v13|, v1", "8 VGPRs and needs 14"),
        ("flat_load_dwordx4 v[8:11], v[0:1]", "8 VGPRs and needs 12"),
        ("v_accvgpr_write_b32 a3, v0", "0 AGPRs and needs 4"),
        ("s_mov_b64 s[40:41], 0", "SGPRs and needs 48"),
    ] {
        write(code);
        sandbox.kdlink("check k.s").exits(1).says(shortfall);
        sandbox.kdlink("why k.s k").says("VGPRs: needs at least");
        sandbox.kdlink("flatten k.s -o flat.s").exits(0);
        sandbox.kdlink("check flat.s").exits(0);
    }
    write("v_mov_b32 v7, v99@abs32@lo");
    sandbox.kdlink("check k.s").exits(0).says("nothing wrong");
    for code in ["v_mov_b32 v[6+7], 0", "\n.if 0\nv_mov_b32 v13, 0\n.endif"] {
        write(code);
        let run = sandbox.kdlink("check k.s").exits(0);
        run.says("cannot all be read from its operands");
    }

    sandbox.write("k.s", BY_HAND.replace("num_vgpr, 61", "num_vgpr, 20"));
    let run = sandbox.kdlink("check k.s").exits(1);
    run.says("take 61 VGPRs, and its symbols say 20");
}

#[needs(llvm)]
fn a_callee_without_symbols_needs_a_manifest_that_covers_its_operands() {
    let sandbox = &Sandbox::new();
    let kernel = "void ext(void); KERNEL void k(void) { ext(); }";
    sandbox.emit("clang-22", "-mcpu=gfx942", "k", kernel);
    let callee = ".set one, 1\n.globl ext\next: v_mov_b32 v110, 0\ns_setpc_b64 s[30:31]";
    sandbox.write("ext.s", callee);
    for command in ["check", "flatten"] {
        let run = sandbox.kdlink(&format!("{command} k.s ext.s")).exits(2);
        run.says("ext.s: `ext` has no resource symbols");
    }
    sandbox.write("m.yaml", "functions: {ext: {vgprs: 20, frame: 0}}");
    (sandbox
        .kdlink("flatten k.s ext.s --manifest m.yaml")
        .exits(0))
    .says("is below the 111")
    .says("k.num_vgpr = 111");

    // The kernel's 41 VGPRs were rounded up, and that is not kept as room for AGPRs.
    sandbox.write("m.yaml", "functions: {ext: {vgprs: 96, frame: 64}}");
    let program = sandbox.program("k.s --manifest m.yaml");
    assert_eq!(program["kernels"][0]["occupancy"], 5);
}

#[needs(llvm)]
fn wave_sizes_must_agree_between_files() {
    let sandbox = &Sandbox::new();
    let kernel = "int f(int); KERNEL void k(int *p) { *p = f(*p); }";
    let flags = ["-mcpu=gfx1100", "-mcpu=gfx1100 -mwavefrontsize64"];
    for callee in [
        "int f(int n) { return n > 3 ? n * 5 : 77; }",
        "int f(int n) { return n; } KERNEL void other(void) {}",
    ] {
        for (ours, theirs) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            sandbox.emit("clang-22", flags[ours], "k", kernel);
            sandbox.emit("clang-22", flags[theirs], "f", callee);
            let run = sandbox.kdlink("flatten k.s f.s");
            assert_eq!(run.stderr.contains("wave-mismatch"), ours != theirs);
            run.exits((ours != theirs).into());
        }
    }
}

#[needs(llvm)]
fn lds_that_is_left_to_the_link_is_not_called_exact() {
    let sandbox = &Sandbox::new();
    let source = "__attribute__((address_space(3), loader_uninitialized)) int tile[64];
        FN int f(int n) { return tile[n]++; }
        KERNEL void k(int *p) { *p = f(*p); }";
    let flags = "-mcpu=gfx942 -mllvm -amdgpu-enable-object-linking";
    sandbox.emit("clang-23", flags, "k", source);
    (sandbox.kdlink("why k.s k").exits(0))
        .says("LDS: needs at least 0")
        .says("use `kdlink link`");
    sandbox.kdlink("flatten k.s").says("only a link places");
}

#[test]
fn symbols_cross_files_unless_they_are_private() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.s",
        ".set f.num_vgpr, max(1, g.num_vgpr)\n.set .Lh.num_vgpr, 9\n",
    );
    sandbox.write("b.s", ".set g.num_vgpr, max(30, f.num_vgpr)\n");
    sandbox.write("c.s", "\n.set i.num_vgpr, .Lh.num_vgpr\n");
    assert_eq!(sandbox.symbols("a.s b.s")["f.num_vgpr"], 30);
    let run = sandbox
        .kdlink("flatten a.s b.s c.s --out-dir flat")
        .exits(1);
    run.says("c.s:2: `.Lh.num_vgpr` is not defined")
        .says("private to its file");
    assert!(!sandbox.path("flat").exists());

    sandbox
        .kdlink("flatten a.s b.s -o flat.s")
        .exits(2)
        .says("--out-dir");
    sandbox.write("other/a.s", sandbox.read("b.s"));
    sandbox
        .kdlink("flatten a.s other/a.s --out-dir flat")
        .exits(2)
        .says("would be written here");
    sandbox.kdlink("report a.s b.s").exits(2).says("--target");
    assert_eq!(
        sandbox.program("a.s b.s --target gfx942")["cycles"],
        json!([["f", "g"]])
    );
}

#[test]
fn a_manifest_bounds_a_cycle_of_symbols() {
    let sandbox = Sandbox::new();
    sandbox.write("cycles.s", CYCLES);
    let manifest = "functions: {leaf: {vgprs: 75}}\nrecursion: [{through: odd, depth: 10}]";
    sandbox.write("m.yaml", manifest);
    let symbols = sandbox.symbols("cycles.s --manifest m.yaml");
    assert_eq!(symbols["top.private_seg_size"], 4 + 10 * 32 + 500);
    assert_eq!(symbols["even.num_vgpr"], 75);
}

#[test]
fn a_long_ladder_of_diamonds_needs_no_deep_stack() {
    let rung = |i: u32| {
        let below = format!("l{0}.num_vgpr, r{0}.num_vgpr", i + 1);
        format!(".set l{i}.num_vgpr, max(1, {below})\n.set r{i}.num_vgpr, max(2, {below})\n")
    };
    let mut text: String = (0..20_000).map(rung).collect();
    text += "l20000.num_vgpr = 77\nr20000.num_vgpr = l0.num_vgpr\n";
    let sandbox = Sandbox::new();
    sandbox.write("ladder.s", text);
    assert_eq!(sandbox.symbols("ladder.s")["r0.num_vgpr"], 77);
}

#[test]
fn bad_assembly_is_refused_with_its_line() {
    let sandbox = Sandbox::new();
    let deep = format!(".set f.num_vgpr, {}", "(".repeat(1 << 20));
    for (text, code, message) in [
        (
            ".set f.num_vgpr, 1\n.set g.num_vgpr, f.num_vgrp",
            1,
            "x.s:2: `f.num_vgrp` is not defined; the nearest is `f.num_vgpr`",
        ),
        (
            "/*\n*/ .set a, 1\n.set f.num_vgpr, max(1,",
            2,
            "x.s:3: `f.num_vgpr`: expected a number",
        ),
        (
            ".set f.num_vgpr, g\n.set g, 1/0",
            2,
            "x.s:2: `g` divides by zero",
        ),
        (".set f.num_vgpr, -1", 2, "x.s:1: `f.num_vgpr` is -1"),
        (".set a, a+1", 2, "x.s:1: `a` is defined by itself"),
        (
            "here:\n.set f.num_vgpr, here",
            2,
            "x.s:2: `f.num_vgpr` depends on an address",
        ),
        (
            ".if 0\n.set f.num_vgpr, 1\n.endif",
            2,
            "x.s:2: a resource symbol inside a macro",
        ),
        (
            ".set a, 1\n.include \"more.s\"",
            2,
            "x.s:2: `.include` is not followed",
        ),
        (
            ".amdhsa_kernel k\n.amdhsa_next_free_vgpr 1",
            2,
            "x.s:1: the file ends before",
        ),
        (
            ".amdgcn_target \"amdgcn-amd-amdhsa--gfx9z\"",
            2,
            "x.s:1: unknown processor",
        ),
        (&deep, 2, "nested more than 10000 deep"),
        ("Dear reader,", 2, "x.s: this is not AMD GPU assembly"),
        ("", 2, "x.s: this is not AMD GPU assembly"),
    ] {
        sandbox.write("x.s", text);
        sandbox
            .kdlink("flatten x.s -o x.s")
            .exits(code)
            .says(message);
        assert_eq!(sandbox.text("x.s"), text);
    }
}
