//! The device code is never worse than LTO's in what builds and launches.

use needs::needs;

use super::*;

/// `middle` makes a call that its compiler cannot see, and `far` takes nearly all of 128 registers.
fn add_heavy_chain(sandbox: &Sandbox) {
    source(
        sandbox,
        "near",
        "DEVICE float middle(float *); KERNEL void near(float *p) { *p = middle(p); }",
    );
    source(
        sandbox,
        "middle",
        "DEVICE float far(float *); CALLEE float middle(float *p) { return hold<90>(p) + far(p); }",
    );
    source(
        sandbox,
        "far",
        "CALLEE float far(float *p) { return hold<110>(p); }",
    );
}

#[needs(llvm)]
fn ordinary_callees_fit_1024_threads() {
    let sandbox = &project();
    add_heavy_chain(sandbox);
    let object_mode = format!("--mode object {}", clang_23());
    for compiler in ["clang++-19 --offload-arch=gfx90a", OLD_DRIVER, &object_mode] {
        quiet(link(
            sandbox,
            compiler,
            "--offload-arch=gfx942 near.hip middle.hip far.hip",
        ));
        let code_objects = code_objects(sandbox);
        assert_eq!(code_objects.len(), 2);
        for code_object in code_objects {
            let near = &readback::kernels(&code_object)["near"];
            assert!(
                (111..=128).contains(&noted(near, ".vgpr_count")),
                "{compiler}"
            );
            assert_eq!(noted(near, ".max_flat_workgroup_size"), 1024);
        }
    }
}

const AGPR_ASSEMBLY: &str = r#"
    CALLEE float park(float x) { float y; asm volatile("v_accvgpr_write_b32 %0, %1" : "=a"(y) : "v"(x)); return y; }
    KERNEL void parker(float *p) { *p = park(*p); }"#;

#[needs(llvm)]
fn inline_assembly_keeps_its_agprs() {
    let sandbox = &project();
    source(sandbox, "assembly", AGPR_ASSEMBLY);
    for compiler in [OLD_DRIVER, &format!("--mode object {}", clang_23())] {
        quiet(link(sandbox, compiler, "assembly.hip"));
        assert_eq!(noted(&kernels(sandbox)["parker"], ".agpr_count"), 1);
    }
}

#[needs(llvm)]
fn a_broken_launch_bound_merges_the_files_concerned() {
    let sandbox = &project();
    add_heavy_chain(sandbox);
    source(sandbox, "assembly", AGPR_ASSEMBLY);
    link(sandbox, OLD_DRIVER, "near.hip middle.hip far.hip assembly.hip")
        .exits(0)
        .says("kdlink: gfx90a: compiled 3 of 4 files as a whole; file by file, kernel `near` cannot launch");
    assert!(noted(&kernels(sandbox)["near"], ".vgpr_count") <= 128);
}

/// The same kernels are built twice. Inline assembly elsewhere leaves the attribute dormant.
#[needs(llvm)]
fn matrix_kernels_keep_their_registers_and_gain_no_spill() {
    let sandbox = &project();
    source(sandbox, "assembly", AGPR_ASSEMBLY);
    source(sandbox, "matrix", "
        typedef float tile __attribute__((ext_vector_type(16)));
        DEVICE float far(float *);
        template <int N> DEVICE __attribute__((always_inline)) void multiply(tile *p, float *a, int n) {
            tile sums[N];
            p += __builtin_amdgcn_workitem_id_x();
            _Pragma(\"unroll\") for (int i = 0; i < N; i++) sums[i] = p[i * 256];
            for (int k = 0; k < n; k++)
                _Pragma(\"unroll\") for (int i = 0; i < N; i++)
                    sums[i] = __builtin_amdgcn_mfma_f32_32x32x2f32(a[k + i], a[k], sums[i], 0, 0, 0);
            _Pragma(\"unroll\") for (int i = 0; i < N; i++) p[i * 256] = sums[i];
        }
        #define NARROW KERNEL __attribute__((amdgpu_flat_work_group_size(1, 256)))
        NARROW void fits(tile *p, float *a, int n) { multiply<15>(p, a, n); }
        NARROW void calls(tile *p, float *a, int n) { *a = far(a); multiply<15>(p, a, n); }
        NARROW void overflows(tile *p, float *a, int n) { multiply<24>(p, a, n); }");
    link(sandbox, OLD_DRIVER, "matrix.hip far.hip assembly.hip").exits(0);
    let without = kernels(sandbox);
    link(sandbox, OLD_DRIVER, "matrix.hip far.hip").exits(0);
    let with = kernels(sandbox);
    for name in ["fits", "calls"] {
        assert!(noted(&with[name], ".vgpr_count") > 256);
        assert_eq!(noted(&with[name], ".vgpr_spill_count"), 0);
    }
    assert_eq!(noted(&with["overflows"], ".vgpr_count"), 512);
    assert!(
        noted(&with["overflows"], ".vgpr_spill_count")
            <= noted(&without["overflows"], ".vgpr_spill_count")
    );
}

/// The second link has every module in its cache, and lld warns of none of those.
#[needs(llvm)]
fn lds_across_files_merges_the_files_concerned() {
    let sandbox = &project();
    source(sandbox, "far", FAR_WITH_LDS);
    source(sandbox, "other", "KERNEL void other(float *p) { *p = 1; }");
    for compiler in [OLD_DRIVER, "clang++-19 --offload-arch=gfx90a"] {
        quiet(cc(sandbox, compiler, "-c near.hip far.hip other.hip"));
        for _ in 0..2 {
            let run = link(sandbox, compiler, "near.o far.o other.o")
                .exits(0)
                .says("compiled 2 of 3 files as a whole");
            assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
            let kernels = kernels(sandbox);
            assert_eq!(
                (kernels["near"].get("lds"), kernels["other"].get("lds")),
                (1024, 0)
            );
        }
    }
}

/// `own_user` gives `far` an address for `tile`, and `near` has another. On gfx8 nothing in the code shows that.
#[needs(llvm)]
fn lds_that_two_files_place_differently_is_merged() {
    let sandbox = &project();
    source(
        sandbox,
        "far",
        "
        __attribute__((shared)) volatile float tile[256];
        CALLEE float far(float *p) { return tile[(int)*p]; }
        KERNEL void own_user(float *p) { *p = far(p); }",
    );
    source(sandbox, "near", "
        extern __attribute__((shared)) volatile float tile[256];
        static __attribute__((shared)) volatile float first[512];
        DEVICE float far(float *);
        KERNEL void near(float *p) { first[(int)p[1]] = 1; tile[(int)p[2]] = 2; *p = far(p) + first[(int)p[3]]; }");
    for gpu in ["gfx803", "gfx90a"] {
        link(
            sandbox,
            &format!("clang++-22 --offload-arch={gpu}"),
            "near.hip far.hip",
        )
        .exits(0)
        .says("2 of 2 files as a whole");
        assert_eq!(kernels(sandbox)["near"].get("lds"), 3072);
    }
}

/// No call crosses a file, and `near` by itself takes `tile` for dynamic LDS.
#[needs(llvm)]
fn lds_whose_size_another_file_has_is_merged() {
    let sandbox = &project();
    let user = |name| format!("KERNEL void {name}(float *p) {{ *p = tile[(int)*p]; }}");
    source(
        sandbox,
        "far",
        &format!(
            "__attribute__((shared)) volatile float tile[256]; {}",
            user("far")
        ),
    );
    source(
        sandbox,
        "near",
        &format!(
            "extern __attribute__((shared)) volatile float tile[]; {}",
            user("near")
        ),
    );
    sandbox.tool(&format!("{OLD_DRIVER} {FLAGS} -c far.hip"));
    for inputs in ["-O0 near.hip far.hip", "near.hip -x none far.o"] {
        link(sandbox, OLD_DRIVER, inputs)
            .exits(0)
            .says("`tile` would have no size");
        assert_eq!(kernels(sandbox)["near"].get("lds"), 1024, "{inputs}");
    }
}

/// `far` has no LDS instruction, and nobody warns of it.
#[needs(llvm)]
fn lds_whose_address_is_only_passed_on_is_merged() {
    let sandbox = &project();
    source(sandbox, "far", "
        CALLEE float use(volatile float *p) { return p[0] = p[1]; }
        CALLEE float far(float *p) { __attribute__((shared)) float tile[32]; return use(tile) + use(p); }
        KERNEL void own_user(float *p) { *p = far(p); }");
    source(sandbox, "near", "
        DEVICE float far(float *);
        KERNEL void near(float *p) { __attribute__((shared)) volatile float own[64]; own[(int)*p] = far(p); }");
    for (compiler, flags) in [
        (OLD_DRIVER, "-Xoffload-linker -w"),
        (NEW_DRIVER, "-O0"),
        ("clang++-19 --offload-arch=gfx803", ""),
    ] {
        link(sandbox, compiler, &format!("{flags} near.hip far.hip"))
            .exits(0)
            .says("as a whole");
        assert_eq!(kernels(sandbox)["near"].get("lds"), 384, "{compiler}");
    }
}

/// `near`'s compiler does not know that anything points at `far`, unless the table is in its own file.
#[needs(llvm)]
fn lds_behind_a_pointer_that_another_file_takes_is_merged() {
    let sandbox = &project();
    let near = format!(
        "{} KERNEL void near(float *p, float (**f)(float *)) {{ *p = (*f)(p); }} KERNEL void direct(float *p) {{ *p = far(p); }}",
        FAR_WITH_LDS
    );
    let table = "DEVICE float far(float *); DEVICE float (*table[])(float *) = {far};";
    source(sandbox, "near", &near);
    source(sandbox, "far", table);
    link(sandbox, OLD_DRIVER, "near.hip far.hip")
        .exits(0)
        .says("as a whole");
    assert_eq!(kernels(sandbox)["near"].get("lds"), 1024);

    source(sandbox, "near", &(near + table));
    source(sandbox, "far", "KERNEL void other(float *p) { *p = 1; }");
    for mode in ["thin", "lto"] {
        quiet(link(
            sandbox,
            &format!("--mode {mode} {OLD_DRIVER}"),
            "-g near.hip far.hip",
        ));
        assert_eq!(kernels(sandbox)["near"].get("lds"), 1024);
    }
}

/// lld's partitions each get a copy of `far`, and nothing says where the pointer leads.
#[needs(llvm)]
fn a_whole_compile_in_partitions_is_one_unit() {
    let sandbox = &project();
    source(
        sandbox,
        "far",
        &format!("{FAR_WITH_LDS} KERNEL void direct(float *p) {{ *p = far(p); }}"),
    );
    source(
        sandbox,
        "near",
        "DEVICE float far(float *); KERNEL void near(float *p, float (**f)(float *)) { *p = (*f)(p) + far(p); }",
    );
    link(sandbox, OLD_DRIVER, "near.hip far.hip")
        .exits(0)
        .never_says("[lds-conflict]");
    assert_eq!(kernels(sandbox)["near"].get("lds"), 1024);
}

#[needs(llvm)]
fn lds_in_a_function_that_is_inlined_needs_no_merging_and_no_warning() {
    let sandbox = &project();
    source(sandbox, "far", &FAR_WITH_LDS.replace("CALLEE", "DEVICE"));
    quiet(link(sandbox, OLD_DRIVER, "near.hip far.hip"));
    assert_eq!(kernels(sandbox)["near"].get("lds"), 1024);
}

#[needs(llvm)]
fn a_symbol_that_only_lto_drops_does_not_stop_the_link() {
    let sandbox = &project();
    source(
        sandbox,
        "near",
        "DEVICE float far(float *, bool); KERNEL void near(float *p) { *p = far(p, false); }",
    );
    source(
        sandbox,
        "far",
        "DEVICE float absent(); CALLEE float far(float *p, bool rare) { return rare ? absent() : hold<80>(p); }",
    );
    link(sandbox, OLD_DRIVER, "near.hip far.hip")
        .exits(0)
        .says("2 of 2 files as a whole")
        .says("undefined");
    assert_is_right(sandbox);
}

#[needs(llvm)]
fn a_kernel_gets_no_needless_dynamic_stack_or_hostcall_buffer() {
    let sandbox = &project();
    source(
        sandbox,
        "host",
        "
        DEVICE float far(float *), ring(float *);
        KERNEL void rings(float *p) { *p = ring(p); }",
    );
    source(
        sandbox,
        "ring",
        "CALLEE float ring(float *p) { __builtin_amdgcn_s_sendmsg(1, 0); return *p; }",
    );
    quiet(link(
        sandbox,
        OLD_DRIVER,
        "near.hip far.hip host.hip ring.hip",
    ));
    let kernels = kernels(sandbox);
    let has_buffer = |name: &str| {
        kernels[name].entries[0]
            .to_string()
            .contains("hidden_hostcall_buffer")
    };
    assert_eq!((has_buffer("near"), has_buffer("rings")), (false, true));
    assert_eq!(kernels["near"].get("dynamic_stack"), 0);
    assert_is_right(sandbox);
}

#[needs(llvm)]
fn objects_of_the_mode_object_link_only_with_the_launcher() {
    let sandbox = &project();
    let compiler = clang_23() + " --no-offload-new-driver";
    quiet(cc(
        sandbox,
        &format!("--mode object {compiler}"),
        "-c near.hip far.hip",
    ));
    let line = format!("{compiler} {FLAGS} {LINK} near.o far.o -o app.so");
    let mut words = line.split(' ');
    Run::of(
        Command::new(words.next().unwrap())
            .current_dir(sandbox.path(""))
            .args(words),
    )
    .exits(1)
    .says("link-this-object-with-kdlink-cc");
    quiet(link(sandbox, &compiler, "near.o far.o"));
    assert_is_right(sandbox);
}

#[needs(llvm)]
fn copies_and_unreachable_code_are_dropped() {
    let sandbox = &project();
    let copy = "static CALLEE float copy(float *p) { return hold<20>(p); }";
    source(
        sandbox,
        "near",
        &format!(
            "{copy} DEVICE float far(float *); KERNEL void near(float *p) {{ *p = copy(p) + far(p + 1); }}"
        ),
    );
    source(
        sandbox,
        "far",
        &format!(
            "{copy} CALLEE float far(float *p) {{ return copy(p) + 1; }} CALLEE float unused(float *p) {{ return hold<70>(p); }}"
        ),
    );
    for compiler in [OLD_DRIVER, &format!("--mode object {}", clang_23())] {
        quiet(link(sandbox, compiler, "near.hip far.hip"));
        let bytes = code_objects(sandbox).remove(0);
        let elf = goblin::elf::Elf::parse(&bytes).unwrap();
        let addresses = |part: &str| -> std::collections::BTreeSet<_> {
            let functions = elf.syms.iter().filter(|symbol| symbol.is_function());
            functions
                .filter(|symbol| elf.strtab[symbol.st_name].contains(part))
                .map(|symbol| symbol.st_value)
                .collect()
        };
        assert_eq!((addresses("copy").len(), addresses("unused").len()), (1, 0));
    }
}

/// The two functions have the same machine code.
#[needs(llvm)]
fn a_copy_with_a_larger_frame_is_not_folded_away() {
    let sandbox = &project();
    let copy = |size: u32| {
        format!(
            "static CALLEE float copy(float *p) {{ volatile float a[{size}]; a[(int)*p] = 1; return a[(int)p[1]]; }}"
        )
    };
    source(
        sandbox,
        "near",
        &format!(
            "{} DEVICE float far(float *); KERNEL void near(float *p) {{ *p = copy(p) + far(p); }}",
            copy(100)
        ),
    );
    source(
        sandbox,
        "far",
        &format!(
            "{} CALLEE float far(float *p) {{ return copy(p) + 1; }}",
            copy(900)
        ),
    );
    quiet(link(sandbox, OLD_DRIVER, "near.hip far.hip"));
    assert!(kernels(sandbox)["near"].get("scratch") >= 3600);
}

#[needs(llvm)]
fn equal_code_for_different_lds_needs_no_merging() {
    let sandbox = &project();
    for (name, size) in [("near", 64), ("far", 1024)] {
        source(
            sandbox,
            name,
            &format!(
                "{} KERNEL void {name}(float *p) {{ *p = own(p); }}",
                FAR_WITH_LDS
                    .replace("CALLEE float far", "static CALLEE float own")
                    .replace("256", &size.to_string())
            ),
        );
    }
    quiet(link(sandbox, OLD_DRIVER, "near.hip far.hip"));
    let kernels = kernels(sandbox);
    assert_eq!(
        (kernels["near"].get("lds"), kernels["far"].get("lds")),
        (256, 4096)
    );
}

#[needs(llvm)]
fn small_functions_are_inlined_across_files() {
    let sandbox = &project();
    source(
        sandbox,
        "far",
        "DEVICE float far(float *p) { return *p + 1; }",
    );
    quiet(link(sandbox, NEW_DRIVER, "near.hip far.hip"));
    assert!(noted(&kernels(sandbox)["near"], ".vgpr_count") < 8);
}

/// ThinLTO with nobody to correct the descriptors would leave `near` short.
#[needs(llvm)]
fn objects_are_right_when_linked_without_the_launcher() {
    let sandbox = &project();
    for compiler in [
        OLD_DRIVER,
        NEW_DRIVER,
        "clang++-19 --offload-arch=gfx90a --offload-new-driver",
    ] {
        quiet(cc(sandbox, compiler, "-c near.hip far.hip"));
        sandbox.tool(&format!("{compiler} {FLAGS} {LINK} near.o far.o -o app.so"));
        assert_is_right(sandbox);
    }
}
