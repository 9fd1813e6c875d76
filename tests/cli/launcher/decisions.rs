//! File by file, a kernel gets what LTO would have given it.

use needs::needs;

use super::*;

/// The kernel `near` of the compiler's own link, and of kdlink's, which must not fall back.
#[track_caller]
fn stock_and_ours(sandbox: &Sandbox, compiler: &str, sources: &str) -> [Kernel; 2] {
    quiet(cc(sandbox, compiler, &format!("-c {sources}")));
    let objects = sources.replace(".hip", ".o");
    let mut stock = readback::kernels(&stock(sandbox, compiler, &objects));
    quiet(link(sandbox, compiler, &objects));
    [
        stock.remove("near").unwrap(),
        kernels(sandbox).remove("near").unwrap(),
    ]
}

#[needs(llvm)]
fn a_callee_is_compiled_for_the_loosest_launch_that_can_reach_it() {
    let sandbox = &project();
    source(
        sandbox,
        "far",
        "CALLEE float far(float *p) { return hold<140>(p); }",
    );
    source(
        sandbox,
        "near",
        &NEAR.replace(
            "KERNEL",
            "KERNEL __attribute__((amdgpu_flat_work_group_size(1, 64)))",
        ),
    );
    let [stock, ours] = stock_and_ours(sandbox, OLD_DRIVER, "near.hip far.hip");
    assert!(ours.get("vgprs") > 140 && ours.get("scratch") <= stock.get("scratch"));

    // This compiler's own link keeps the waves, and spills.
    let [stock, ours] = stock_and_ours(
        sandbox,
        "clang++-19 --offload-arch=gfx90a",
        "near.hip far.hip",
    );
    assert!(stock.get("vgprs") <= 128 && ours.get("vgprs") <= 128);

    // The pointer may go to a kernel of another code object.
    for wide in [
        "KERNEL void wide(float *p) { *p = far(p); }",
        "DEVICE float (*pointer)(float *) = far;",
    ] {
        source(
            sandbox,
            "wide",
            &format!("DEVICE float far(float *); {wide}"),
        );
        let [stock, ours] = stock_and_ours(sandbox, OLD_DRIVER, "near.hip far.hip wide.hip");
        assert!(
            stock.get("vgprs") <= 128 && ours.get("vgprs") <= 128,
            "{wide}"
        );
    }
}

#[needs(llvm)]
fn a_kernel_gets_the_waves_that_it_asks_for() {
    let sandbox = &project();
    source(sandbox, "near", "DEVICE float far(float *); KERNEL __attribute__((amdgpu_waves_per_eu(4))) void other(float *p) { *p = far(p); }
        KERNEL __attribute__((amdgpu_waves_per_eu(8), amdgpu_flat_work_group_size(1, 256))) void near(float *p) { *p = far(p + THREAD); }");
    let [stock, ours] = stock_and_ours(sandbox, OLD_DRIVER, "near.hip far.hip");
    assert_eq!((stock.get("vgprs"), ours.get("vgprs")), (64, 64));
}

#[needs(llvm)]
fn a_kernel_that_caps_its_waves_gives_back_a_guess_down_to_that_cap() {
    let sandbox = &project();
    source(
        sandbox,
        "far",
        &format!("CALLEE float far(float *p) {{ {LARGE} return *p; }}"),
    );
    source(sandbox, "near", &format!("{} static CALLEE float heavy(float *p) {{ return hold<200>(p); }}
        KERNEL __attribute__((amdgpu_flat_work_group_size(1, 64))) void other(float *p) {{ *p = heavy(p); }}",
        NEAR.replace("KERNEL", "KERNEL __attribute__((amdgpu_flat_work_group_size(1, 64), amdgpu_waves_per_eu(4, 4)))")));
    let [stock, ours] = stock_and_ours(sandbox, OLD_DRIVER, "near.hip far.hip");
    // Four waves of 512 registers.
    for kernel in [stock, ours] {
        assert!((97..=128).contains(&kernel.get("vgprs")));
    }
}

#[needs(llvm)]
fn a_kernel_sets_up_just_what_is_used_below_it() {
    let sandbox = &project();
    source(
        sandbox,
        "far",
        "DEVICE int leaf(); CALLEE float far(float *p) { return leaf() + __builtin_amdgcn_workgroup_size_x(); }",
    );
    for (body, has_heap) in [
        ("1", false),
        (
            "__builtin_amdgcn_workitem_id_z() + __builtin_amdgcn_workgroup_id_y()",
            false,
        ),
        ("((int *)__builtin_amdgcn_implicitarg_ptr())[24]", true),
    ] {
        source(
            sandbox,
            "leaf",
            &format!("CALLEE int leaf() {{ return {body}; }}"),
        );
        let [stock, ours] = stock_and_ours(sandbox, OLD_DRIVER, "near.hip far.hip leaf.hip");
        assert_eq!(
            ours.entries[0].to_string().contains("hidden_heap_v1"),
            has_heap
        );
        assert_eq!(
            ours.entries[0][".args"], stock.entries[0][".args"],
            "{body}"
        );
        // These bits of `COMPUTE_PGM_RSRC2` enable the ids of the work-group and the work-item.
        let ids = |kernel: &Kernel| {
            u16::from_le_bytes([kernel.descriptor[52], kernel.descriptor[53]]) >> 7
        };
        assert_eq!(
            (ids(&ours), noted(&ours, ".agpr_count")),
            (ids(&stock), 0),
            "{body}"
        );
    }
}

#[needs(llvm)]
fn a_headers_function_is_as_visible_as_a_static_one() {
    let sandbox = &project();
    for name in ["far", "near"] {
        source(
            sandbox,
            name,
            &format!(
                r#"CALLEE inline float twice(float x) {{ return x * x + 2; }}
            KERNEL void {name}(volatile float *p) {{
                float values[48];
                _Pragma("unroll") for (int i = 0; i < 48; i++) values[i] = p[i];
                float sum = twice(p[99]);
                _Pragma("unroll") for (int i = 0; i < 48; i++) sum = sum * values[i] + 1;
                *p = sum;
            }}"#
            ),
        );
    }
    for sources in ["near.hip far.hip", "far.hip near.hip"] {
        let [stock, ours] = stock_and_ours(sandbox, OLD_DRIVER, sources);
        assert!(stock.get("vgprs") <= 64 && ours.get("vgprs") <= 64);
    }
}

#[needs(llvm)]
fn a_headers_function_keeps_one_address_one_static_variable_and_one_winner() {
    let sandbox = &project();
    for (name, value) in [("far", "0x1111"), ("near", "0x2222")] {
        source(sandbox, name, &format!("CALLEE inline int counting() {{ static int count; return ++count; }}
            CALLEE inline int pointed_at(int x) {{ return x * x; }}
            CALLEE inline int differing(int x) {{ return x ^ {value}; }}
            KERNEL void {name}(int *p, int (**f)(int)) {{ *p = counting() + differing(*p); *f = pointed_at; }}"));
    }
    quiet(link(
        sandbox,
        OLD_DRIVER,
        "-Xoffload-linker --icf=none far.hip near.hip",
    ));
    let dumped = dump(sandbox, "-t -d");
    let count = |symbol: &str| dumped.lines().filter(|line| line.ends_with(symbol)).count();
    assert_eq!(
        (
            count("_Z8countingv"),
            count("_ZZ8countingvE5count"),
            count("_Z10pointed_ati")
        ),
        (2, 1, 1)
    );
    assert!(dumped.contains("0x1111") && !dumped.contains("0x2222"));
}

/// The addresses of the symbols whose names contain `part`.
fn addresses(sandbox: &Sandbox, part: &str) -> Vec<String> {
    let symbols = dump(sandbox, "-t");
    let lines = symbols
        .lines()
        .filter(|line| line.contains(part) && !line.contains("*ABS*"));
    lines.map(|line| line[..16].to_owned()).collect()
}

#[needs(llvm)]
fn a_function_that_is_passed_as_an_argument_has_no_copy() {
    let sandbox = &project();
    let template = "template <int> struct Ops { static DEVICE float relu(float x) { return x > 0 ? x : 0; } };";
    let inline = "DEVICE inline float relu(float x) { return x > 0 ? x : 0; }";
    for (name, in_far, in_near) in [
        ("relu", inline.to_owned(), inline.to_owned()),
        (
            "relu",
            inline.replace("inline", ""),
            "DEVICE float relu(float);".to_owned(),
        ),
        (
            "Ops<0>::relu",
            format!("{template} template struct Ops<0>;"),
            format!("{template} extern template struct Ops<0>;"),
        ),
    ] {
        source(
            sandbox,
            "far",
            &format!(
                "{in_far} CALLEE float apply(float (*op)(float), float x) {{ return op == {name} ? 1 : op(x); }}"
            ),
        );
        source(
            sandbox,
            "near",
            &format!(
                "{in_near} DEVICE float apply(float (*)(float), float);
            KERNEL void near(float *p) {{ p[0] = apply({name}, p[1]); p[2] = {name}(p[3]); }}
            KERNEL void other(float *p, float (*op)(float)) {{ *p = apply(op, *p); }}"
            ),
        );
        quiet(link(sandbox, OLD_DRIVER, "far.hip near.hip"));
        assert_eq!(addresses(sandbox, "relu").len(), 1, "{in_near}");
    }
}

#[needs(llvm)]
fn equal_functions_keep_the_addresses_that_another_file_takes() {
    let sandbox = &project();
    source(
        sandbox,
        "far",
        "DEVICE int on_open(int x) { return x + 1; } DEVICE int on_close(int x) { return x + 1; }",
    );
    source(sandbox, "near", "DEVICE int on_open(int), on_close(int);
        KERNEL void near(int (**table)(int), int *p) { table[0] = on_open; table[1] = on_close; *p = on_open(p[1]) * on_close(p[2]); }");
    quiet(link(sandbox, OLD_DRIVER, "far.hip near.hip"));
    let found = addresses(sandbox, "on_");
    assert!(
        matches!(&found[..], [one, other] if one != other),
        "{found:?}"
    );
}

#[needs(llvm)]
fn a_function_is_inlined_into_its_only_caller_within_the_budget() {
    let sandbox = &project();
    source(
        sandbox,
        "near",
        "DEVICE void step(volatile float *, bool); KERNEL void near(float *p) { step(p + THREAD, false); }",
    );
    source(
        sandbox,
        "far",
        &format!(
            "DEVICE void step(volatile float *p, bool slow) {{ *p = slow ? hold<110>(p) : 1; {LARGE} }}"
        ),
    );
    let [stock, ours] = stock_and_ours(sandbox, OLD_DRIVER, "near.hip far.hip");
    assert!(ours.get("vgprs") == stock.get("vgprs") && ours.get("scratch") == 0);
    quiet(link(
        sandbox,
        &format!("--inline-budget 100 {OLD_DRIVER}"),
        "near.o far.o",
    ));
    assert!(kernels(sandbox)["near"].get("vgprs") > 110);
}

/// In the second program each function has two callers, and is too large for ThinLTO to import by itself.
#[needs(llvm)]
fn a_large_frame_is_not_inlined_into_a_recursion() {
    let sandbox = &project();
    source(sandbox, "near", "DEVICE int far(int *); DEVICE int walk(int *p) { return *p ? walk(p + 1) * walk(p + 9) + 1 : far(p); }
        KERNEL void near(int *p) { *p = walk(p + THREAD); }");
    for result in ["own[p[2]]", "own[p[2]] ? 0 : walk(p + 3) + 1"] {
        source(
            sandbox,
            "far",
            &format!(
                "DEVICE int walk(int *);
            DEVICE int far(int *p) {{ volatile int own[512]; own[p[1]] = 1; return {result}; }}"
            ),
        );
        stock(sandbox, OLD_DRIVER, "near.hip far.hip");
        assert_eq!(addresses(sandbox, "_Z3far").len(), 1);
        link(sandbox, OLD_DRIVER, "near.hip far.hip").exits(0);
        assert!(!addresses(sandbox, "_Z3far").is_empty(), "{result}");
    }
}

#[needs(llvm)]
fn a_function_keeps_its_files_floating_point_mode() {
    let sandbox = &project();
    source(
        sandbox,
        "far",
        "DEVICE float far(float *p) { return __builtin_log2f(*p); }",
    );
    quiet(cc(sandbox, OLD_DRIVER, "-c near.hip"));
    for (flag, scales_denormals) in [("", true), ("-fgpu-flush-denormals-to-zero", false)] {
        quiet(cc(sandbox, OLD_DRIVER, &format!("{flag} -c far.hip")));
        quiet(link(sandbox, OLD_DRIVER, "near.o far.o"));
        assert_eq!(dump(sandbox, "-d").contains("v_cndmask"), scales_denormals);
    }
}

#[needs(llvm)]
fn copies_link_file_by_file_at_every_level_of_optimisation() {
    let sandbox = &project();
    for name in ["near", "far"] {
        source(
            sandbox,
            name,
            &format!(
                "CALLEE inline int twice(int x) {{ return 2 * x; }}
            template <class T> __attribute__((global)) void each(T *p) {{ *p = twice(*p); }}
            void *{name}() {{ return (void *)each<int>; }}"
            ),
        );
    }
    for compiler in [OLD_DRIVER, "clang++-19 --offload-arch=gfx90a"] {
        for level in ["-O0", "-O1"] {
            quiet(link(
                sandbox,
                compiler,
                &format!("{level} near.hip far.hip"),
            ));
            assert_eq!(kernels(sandbox).len(), 1);
        }
    }
}

#[needs(llvm)]
fn a_cycle_across_files_becomes_the_loop_that_lto_makes_of_it() {
    let sandbox = &project();
    let declarations = "DEVICE int walk(volatile float *, int), step(volatile float *, int);";
    let medium = LARGE.replace("200", "85");
    for (work, other) in [
        (LARGE, ""),
        (
            &*medium,
            "KERNEL void other(float *p) { *p = step(p, *p); }",
        ),
    ] {
        source(sandbox, "near", &format!("{declarations} KERNEL void near(float *p) {{ *p = walk(p, *p); }}
            DEVICE int walk(volatile float *p, int depth) {{ if (!depth) return 0; {work} return step(p, depth); }}"));
        source(sandbox, "far", &format!("{declarations} {other}
            DEVICE int step(volatile float *p, int depth) {{ {work} return 1 + walk(p, depth - 1); }}"));
        let [stock, ours] = stock_and_ours(
            sandbox,
            &format!("{OLD_DRIVER} -Qunused-arguments"),
            "near.hip far.hip",
        );
        assert_eq!(
            (stock.get("dynamic_stack"), ours.get("dynamic_stack")),
            (0, 0),
            "{other}"
        );
    }
}

#[needs(llvm)]
fn a_matrix_kernel_that_calls_keeps_its_registers_and_gains_no_spill() {
    let sandbox = &project();
    source(
        sandbox,
        "near",
        r#"
        typedef float tile __attribute__((ext_vector_type(16)));
        DEVICE float far(float *);
        KERNEL __attribute__((amdgpu_flat_work_group_size(1, 256))) void near(tile *p, float *a, int n) {
            tile sums[15];
            *a = far(a);
            p += THREAD;
            _Pragma("unroll") for (int i = 0; i < 15; i++) sums[i] = p[i * 256];
            for (int k = 0; k < n; k++)
                _Pragma("unroll") for (int i = 0; i < 15; i++)
                    sums[i] = __builtin_amdgcn_mfma_f32_32x32x2f32(a[k + i], a[k], sums[i], 0, 0, 0);
            _Pragma("unroll") for (int i = 0; i < 15; i++) p[i * 256] = sums[i];
        }"#,
    );
    let [stock, ours] = stock_and_ours(sandbox, OLD_DRIVER, "near.hip far.hip");
    assert!(noted(&ours, ".vgpr_count") > 256);
    assert!(noted(&ours, ".vgpr_spill_count") <= noted(&stock, ".vgpr_spill_count"));
}

#[needs(llvm)]
fn what_the_summaries_cannot_show_is_compiled_as_a_whole_with_one_line() {
    let sandbox = &project();
    source(
        sandbox,
        "start",
        "struct Start { int x; DEVICE Start() { x = THREAD; } }; DEVICE Start start;",
    );
    let run = link(
        sandbox,
        OLD_DRIVER,
        "-fgpu-allow-device-init near.hip far.hip start.hip",
    )
    .exits(0);
    let line = "kdlink: gfx90a: linked 3 modules as a whole (compiled), since start.hip has device constructors";
    assert_eq!(run.stderr.lines().next(), Some(line));
}

#[needs(llvm, clang_18)]
fn a_caller_knows_the_registers_of_a_small_callee_that_is_not_inlined() {
    let sandbox = &project();
    source(
        sandbox,
        "far",
        "CALLEE float far(float *p) { return p[1] + 1; }",
    );
    for compiler in [OLD_DRIVER, "clang++-19 --offload-arch=gfx90a", &clang_18()] {
        quiet(link(sandbox, compiler, "-g near.hip far.hip"));
        assert!(
            noted(&kernels(sandbox)["near"], ".vgpr_count") < 40,
            "{compiler}"
        );
        assert!(dump(sandbox, "-d").contains("s_swappc_b64"));
    }
}

#[needs(llvm)]
fn a_kernel_gives_back_the_registers_of_a_function_that_it_cannot_reach() {
    let sandbox = &project();
    source(sandbox, "far", &format!("DEVICE float leaf(float *p) {{ return *p; }} DEVICE float (*pointer)(float *) = leaf;
        CALLEE float pick(volatile float *p) {{
            float __attribute__((ext_vector_type(32))) values; {LARGE}
            int count = __builtin_amdgcn_readfirstlane(p[0]), index = __builtin_amdgcn_readfirstlane(p[1]);
            _Pragma(\"nounroll\") for (int i = 0; i < count; i++) values[i] = p[2];
            return values[index];
        }}"));
    source(sandbox, "near", "extern DEVICE float (*pointer)(float *); DEVICE float pick(volatile float *);
        #define NARROW KERNEL __attribute__((amdgpu_flat_work_group_size(1, 256)))
        CALLEE float heavy(float *p) { return hold<150>(p); } NARROW void other(float *p) { *p = heavy(p); }
        NARROW void pointing(float *p) { *p = pointer(p); } NARROW void indexing(float *p) { *p = pick(p); }");
    quiet(link(sandbox, OLD_DRIVER, "near.hip far.hip"));
    let vgprs = ["other", "pointing", "indexing"].map(|name| kernels(sandbox)[name].get("vgprs"));
    assert!(
        vgprs[0] > 150 && vgprs[1] <= 48 && (32..=96).contains(&vgprs[2]),
        "{vgprs:?}"
    );
}

#[needs(llvm)]
fn a_large_function_with_several_callers_is_inlined_where_a_constant_removes_it() {
    let sandbox = &project();
    source(
        sandbox,
        "near",
        "DEVICE void step(volatile float *, int);
        KERNEL void near(float *p) { step(p, 0); } KERNEL void other(float *p) { step(p, *p); }",
    );
    source(
        sandbox,
        "far",
        &format!(
            "DEVICE void step(volatile float *p, int slow) {{ *p = 1; if (slow) {{ *p = hold<110>(p); {LARGE} }} }}"
        ),
    );
    let [stock, ours] = stock_and_ours(sandbox, OLD_DRIVER, "near.hip far.hip");
    assert_eq!((stock.get("vgprs"), ours.get("vgprs")), (8, 8));
}
