//! The manifest, as an amendment to other inputs and as a whole program.

use needs::needs;
use serde_json::{Value, json};

use crate::readback;
use crate::sandbox::{Compiler, Run, Sandbox, named};

const PROGRAM: &str = include_str!("../data/program.yaml");

/// Reports on a manifest as a program by itself.
fn report(text: impl AsRef<[u8]>) -> Run {
    let sandbox = Sandbox::new();
    sandbox.write("m", text);
    sandbox.kdlink("report --format json m")
}

#[track_caller]
fn kernel(run: &Run, name: &str) -> Value {
    named(&run.json()["code_objects"][0]["kernels"], name).clone()
}

#[test]
fn a_manifest_is_a_whole_program() {
    let run = report(PROGRAM).exits(0).never_says("warning");
    let render = kernel(&run, "render");
    // `shade` is 4 more than `blend` needs with its callee.
    let required = json!({"vgprs": 104, "agprs": 16, "sgprs": 46,
        "scratch": 8 * 100 + 64, "dynamic_stack": false, "lds": 4096});
    assert_eq!(render["required"], required);
    assert_eq!(render["occupancy"], 4);
    assert_eq!(render["max_workgroup_size"], 256);
    let pick = &kernel(&run, "pick")["required"];
    assert_eq!([&pick["vgprs"], &pick["scratch"]], [40, 32]);
}

#[test]
fn it_reads_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}{}", PROGRAM.replace('\n', " # café\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = report(PROGRAM).stdout;
    assert_eq!(report(&windows).exits(0).stdout, expected);
    assert_eq!(report(utf16).exits(0).stdout, expected);
    let as_json = r#"{"target": "gfx1100", "functions": {"k": {"kernel": true, "wave_size": 64}}}"#;
    assert_eq!(kernel(&report(as_json), "k")["wave_size"], 64);
}

#[test]
fn another_manifest_amends_it() {
    let sandbox = Sandbox::new();
    sandbox.write("program.yaml", PROGRAM);
    sandbox.write(
        "more.yaml",
        "functions:\n  on_hit: {vgprs: 60}\n  pick: {lds: 512}",
    );
    let run = sandbox.kdlink("check --format json program.yaml --manifest more.yaml");
    let required = &kernel(&run.exits(0), "pick")["required"];
    assert_eq!([&required["vgprs"], &required["lds"]], [60, 512]);
    sandbox
        .kdlink("check more.yaml")
        .exits(2)
        .says("needs `target:`");
}

#[test]
fn figures_that_recurse_are_flattened() {
    let program = |formula| {
        format!(
            "target: gfx942\nfunctions:\n  k: {{kernel: true, vgprs: 4, calls: a}}\n  \
             a: {{vgprs: '{formula}'}}\n  b: {{vgprs: 30, calls: a}}\n  big: {{vgprs: 90}}"
        )
    };
    let run = report(program("max(8, b.num_vgpr)")).never_says("warning");
    assert_eq!(kernel(&run, "k")["required"]["vgprs"], 30);
    let run = report(program("b.num_vgpr + 1")).says("m:4: `a.num_vgpr` recurses");
    assert_eq!(kernel(&run, "k")["required"]["vgprs"], 90);
}

#[test]
fn a_callee_that_a_whole_program_lacks_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("m.yaml", PROGRAM.replace("[copy]", "[coppy]"));
    let run = sandbox
        .kdlink("check m.yaml")
        .exits(1)
        .says("undefined-callee");
    run.says("m.yaml:7: no function matches `coppy`; the nearest is `copy`");
}

#[test]
fn mistakes_are_refused_with_their_line() {
    let with = |old, new| PROGRAM.replace(old, new);
    let bomb = (1..30).fold("target: &a0 [x, x]\n".to_owned(), |text, i| {
        format!("{text}k{i}: &a{i} [*a{0}, *a{0}, *a{0}]\n", i - 1)
    });
    let wide = format!(
        "target: &a [{}]\nk: [{}]",
        "x,".repeat(2000),
        "*a,".repeat(2000)
    );
    for (text, message) in [
        (
            with("agprs", "agrps"),
            "m:8: unknown key `agrps` in function `copy`; the nearest is `agprs`",
        ),
        (
            with("recursion", "recursions"),
            "m:12: unknown key `recursions` in a manifest; the nearest is `recursion`",
        ),
        (with("max_lds", "max_ld"), "m:15: unknown key `max_ld`"),
        (
            with("on_miss", "on_hit"),
            "m:11: `on_hit` is given twice in `functions`, first on line 10",
        ),
        (
            with("depth: 8", "depth: 0"),
            "m:13: `depth` must be a whole number from 1",
        ),
        (
            with(", depth: 8", ""),
            "m:13: an entry of `recursion` needs `depth`",
        ),
        (with("vgprs: 96", "vgprs: -96"), "m:7: `vgprs` is -96"),
        (with("vgprs: 96", "vgprs: "), "m:7: `vgprs` has no value"),
        (with("+ 4)", "+ 4"), "m:6: `vgprs`: expected `)`"),
        (
            with("blend.num_vgpr", "blend.vgprs"),
            "the nearest is `blend.num_vgpr`",
        ),
        (
            with("blend.num", "blent.num"),
            "m:6: `vgprs`: no function matches `blent`; the nearest is `blend`",
        ),
        (
            with("frame: 64", "frame: trace.private_seg_size"),
            "m:7: the `frame` of `blend` depends on itself",
        ),
        (
            with("lds: 4096", "wave_size: 32"),
            "m:4: gfx942 has no waves of 32",
        ),
        (
            with("version: 1", "version: 2\nnew: 1"),
            "m:1: this kdlink reads only manifests of version 1",
        ),
        (with("gfx942", "gfx924"), "m:2: unknown processor"),
        (with("  pick", "\tpick"), "m:5: "),
        (
            format!("functions: {}", "[".repeat(1 << 20)),
            "nested more than 128 deep",
        ),
        (bomb, "limit"),
        (wide, "aliases expand to more than 1000000 values"),
    ] {
        report(text).exits(2).says(message);
    }
}

#[needs(llvm)]
fn a_declared_depth_gives_a_fixed_stack_from_every_entry() {
    let sandbox = &Sandbox::new();
    let mut source = "#define FN __attribute__((noinline)) int
        int f0(int *, int), f1(int *, int), f2(int *, int);
        FN leaf(int *p) { volatile int big[300]; big[*p] = 1; return big[p[1]]; }\n"
        .to_owned();
    for (i, way_out) in ["leaf(p)", "0", "0"].into_iter().enumerate() {
        source += &format!(
            "FN f{i}(int *p, int n) {{
                 volatile int own[100]; own[n] = 1; return n ? f{}(p, n - 1) * own[*p] : {way_out};
             }}
             __attribute__((amdgpu_kernel)) void k{i}(int *p) {{ *p = f{i}(p, p[1]); }}\n",
            (i + 1) % 3
        );
    }
    sandbox.write("ring.c", source);
    sandbox.write("m.yaml", "recursion:\n  - { through: f1, depth: 10 }\n");
    let assert_bounded = |file| {
        let kernels = readback::kernels(&sandbox.read(file));
        assert_eq!(kernels.len(), 3);
        for kernel in kernels.values() {
            assert_eq!(kernel.get("scratch"), 10 * 432 + 1204, "{file}");
            assert_eq!(kernel.get(".private_segment_fixed_size"), 10 * 432 + 1204);
            assert_eq!(
                kernel.get("dynamic_stack") + kernel.get(".uses_dynamic_stack"),
                0
            );
        }
    };
    sandbox.compile(
        Compiler::Clang22,
        "gfx90a",
        "ring.c",
        "-fstack-size-section",
    );
    sandbox.lld("ring.o -o plain.co");
    sandbox
        .kdlink("link ring.o -o linked.co --manifest m.yaml")
        .exits(0);
    assert_bounded("linked.co");
    sandbox
        .kdlink("patch plain.co -o patched.co --manifest m.yaml")
        .exits(0);
    assert_bounded("patched.co");

    sandbox.compile(Compiler::Clang22, "gfx90a", "ring.c", "-S -o ring.s");
    sandbox
        .kdlink("flatten ring.s -o flat.s --manifest m.yaml")
        .exits(0);
    sandbox.compile(Compiler::Clang22, "gfx90a", "flat.s", "");
    sandbox.lld("flat.o -o flat.co");
    assert_bounded("flat.co");
}

#[needs(llvm)]
fn it_supplies_what_compiled_code_does_not_show() {
    let sandbox = &Sandbox::new();
    let source = "#define FN __attribute__((device, noinline))
        extern \"C\" FN int outside(int *);
        namespace ray {
          FN int hit(int *p) { asm volatile(\"v_mov_b32 v50, 0\" ::: \"v50\"); return 1; }
          FN int miss(int *p) { asm volatile(\"v_mov_b32 v90, 0\" ::: \"v90\"); return 2; }
          FN int leaf(int *p) { volatile int s[40]; s[*p] = 1; return s[p[1]]; }
        }
        __attribute__((device)) int (*table[])(int *) = {ray::hit, ray::miss};
        extern \"C\" __attribute__((global)) void pick(int *p) { *p = table[*p](p); }
        extern \"C\" __attribute__((global)) void deep(int *p) { *p = ray::leaf(p) + outside(p); }";
    sandbox.write("app.hip", source);
    sandbox.compile(Compiler::Clang23, "gfx942", "app.hip", "");
    sandbox.kdlink("check app.o").says("undefined-callee");
    let manifest = "functions:
          pick: {indirect: ['ray::hit']}
          ray::leaf(int*): {frame: 200}
          outside: {vgprs: 70, agprs: 0, sgprs: 40, frame: 16, calls: [further]}
          further: {vgprs: 72, frame: 8}
          _ZN3ray4missEPi: {vgprs: 20}";
    sandbox.write("m.yaml", manifest);
    let run = sandbox
        .kdlink("report --format json app.o --manifest m.yaml")
        .exits(0);
    assert_eq!(kernel(&run, "pick")["required"]["vgprs"], 51);
    let deep = kernel(&run, "deep");
    assert_eq!(
        [&deep["required"]["vgprs"], &deep["required"]["scratch"]],
        [72, 200]
    );
    assert_eq!(deep["exact"]["scratch"], true);
    run.never_says("undefined-callee")
        .says("m.yaml:6: `vgprs: 20` for `ray::miss(int*)` is below the 91");
}

#[needs(llvm)]
fn a_name_that_matches_nothing_stops_only_a_command_that_writes() {
    let sandbox = &Sandbox::new();
    sandbox.add_sample();
    sandbox.lld("kernels.o filters.o tree.o -o app.co");
    sandbox.write("m.yaml", "functions:\n  denoize: {vgprs: 60}\n");
    let message = "m.yaml:2: no function matches `denoize`; the nearest is `denoise`";
    sandbox
        .kdlink("report app.co --manifest m.yaml")
        .exits(0)
        .says(message);
    let patch = "patch app.co -o out.co --manifest m.yaml";
    sandbox.kdlink(patch).exits(2).says(message);
    assert!(!sandbox.path("out.co").exists());

    sandbox.write(
        "m.yaml",
        "functions:\n  denoize: {vgprs: 60, optional: true}\n",
    );
    sandbox.kdlink(patch).exits(0).never_says("denoize");
    // A depth that is lost costs only the dynamic stack.
    sandbox.write("m.yaml", "recursion:\n  - {through: denoize, depth: 3}\n");
    sandbox.kdlink(patch).exits(0).says(message);
}

#[test]
fn an_operator_is_a_name_and_no_glob() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "p.yaml",
        "target: gfx942
functions:
  times: {kernel: true, calls: [_ZN1VmlEi]}
  index: {kernel: true, calls: [_ZN1VixEi, 'operator[]']}
  _ZN1VmlEi: {}
  _ZN1VixEi: {}
  'operator[]': {frame: 4}",
    );
    sandbox.write("m.yaml", "functions: {'V::operator*': {frame: 776}}");
    let run = sandbox.kdlink("report --format json p.yaml --manifest m.yaml");
    let run = run.exits(0).never_says("warning");
    assert_eq!(kernel(&run, "times")["required"]["scratch"], 776);
    assert_eq!(kernel(&run, "index")["required"]["scratch"], 4);
}

#[test]
fn a_depth_outside_any_cycle_gets_a_warning() {
    let program = "target: gfx942\nfunctions: {k: {kernel: true, calls: [f]}, f: {}}";
    report(format!("{program}\nrecursion: [{{through: f, depth: 3}}]"))
        .exits(0)
        .says("m:3: `f` is in no cycle");
    report(format!(
        "{program}\nrecursion: [{{through: f, depth: 3, optional: true}}]"
    ))
    .exits(0)
    .never_says("no cycle");
}
