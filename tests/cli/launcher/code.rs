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
        .says("2 modules as a whole")
        .says("do not link file by file");
    assert_is_right(sandbox);
}

#[needs(llvm)]
fn a_kernel_of_the_mode_object_gets_no_needless_dynamic_stack_or_hostcall_buffer() {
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
        &format!("--mode object {}", clang_23()),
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
fn a_copy_that_is_folded_keeps_its_larger_frame() {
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
    for (mode, flags) in [
        ("thin", ""),
        ("thin", "-Xoffload-linker --icf=all"),
        ("lto", "-Xoffload-linker --icf=all"),
    ] {
        quiet(link(
            sandbox,
            &format!("--mode {mode} {OLD_DRIVER}"),
            &format!("{flags} near.hip far.hip"),
        ));
        let near = &kernels(sandbox)["near"];
        assert!(
            near.get("scratch") >= 3600 && near.get("dynamic_stack") == 0,
            "{mode} {flags}"
        );
    }
}

#[needs(llvm)]
fn equal_code_for_different_lds_keeps_each_kernels_size() {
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
