//! The cache saves compiling, and never changes the result.

use std::path::PathBuf;

use needs::needs;

use super::*;

fn files(sandbox: &Sandbox) -> Vec<PathBuf> {
    let all = walkdir::WalkDir::new(sandbox.path("cache"))
        .min_depth(3)
        .into_iter();
    all.map(|file| file.unwrap().into_path()).collect()
}

/// Links, and asserts how many modules were compiled.
#[track_caller]
fn relink(sandbox: &Sandbox, inputs: &str, compiled: usize) -> Vec<Vec<u8>> {
    link(sandbox, &format!("--verbose {OLD_DRIVER}"), inputs)
        .exits(0)
        .says(&format!("file by file: {compiled} compiled"));
    code_objects(sandbox)
}

/// The objects are the compiler's alone.
#[track_caller]
fn compile(sandbox: &Sandbox, sources: &str) {
    sandbox.tool(&format!("{OLD_DRIVER} {FLAGS} -c {sources}"));
}

fn compiled_project() -> Sandbox {
    let sandbox = project();
    compile(&sandbox, "near.hip far.hip");
    sandbox
}

#[needs(llvm)]
fn an_edit_compiles_one_module_and_an_option_all() {
    let sandbox = &compiled_project();
    assert_eq!(
        relink(sandbox, "near.o far.o", 2),
        relink(sandbox, "near.o far.o", 0)
    );
    source(sandbox, "far", &FAR.replace("80", "100"));
    compile(sandbox, "far.hip");
    relink(sandbox, "near.o far.o", 1);
    assert!(kernels(sandbox)["near"].get("vgprs") > 100);
    relink(
        sandbox,
        "near.o far.o -Xoffload-linker -mllvm=-amdgpu-schedule-metric-bias=50",
        2,
    );
}

#[needs(llvm)]
fn a_changed_bound_or_lds_size_compiles_the_callee_again() {
    let sandbox = &project();
    source(
        sandbox,
        "far",
        "extern SHARED float rest[]; CALLEE float far(float *p) { return hold<140>(p) + rest[THREAD]; }",
    );
    compile(sandbox, "far.hip");
    for (threads, size) in [(1024, 64), (64, 64), (64, 128)] {
        source(sandbox, "near", &format!("DEVICE float far(float *); KERNEL __attribute__((amdgpu_flat_work_group_size(1, {threads})))
            void near(float *p) {{ SHARED volatile float own[{size}]; own[THREAD] = far(p); }}"));
        compile(sandbox, "near.hip");
        let warm = relink(sandbox, "near.o far.o", 2);
        std::fs::rename(sandbox.path("cache"), sandbox.path("kept")).unwrap();
        assert_eq!(relink(sandbox, "near.o far.o", 2), warm);
        std::fs::remove_dir_all(sandbox.path("cache")).unwrap();
        std::fs::rename(sandbox.path("kept"), sandbox.path("cache")).unwrap();
    }
}

#[needs(llvm)]
fn damage_costs_only_time() {
    let sandbox = &compiled_project();
    let right = relink(sandbox, "near.o far.o", 2);
    let damages: [fn(&mut Vec<u8>); 2] = [|bytes| bytes[60] ^= 1, |bytes| bytes.truncate(50)];
    for damage in damages {
        // Each module has a summary, its rewritten bitcode and its object.
        assert_eq!(files(sandbox).len(), 6);
        for path in files(sandbox) {
            let mut bytes = std::fs::read(&path).unwrap();
            damage(&mut bytes);
            std::fs::write(&path, bytes).unwrap();
        }
        assert_eq!(relink(sandbox, "near.o far.o", 2), right);
    }
    std::fs::remove_dir_all(sandbox.path("cache")).unwrap();
    sandbox.write("cache", "a file where the folder should be");
    assert_eq!(relink(sandbox, "near.o far.o", 2), right);
}

#[needs(llvm)]
fn a_module_with_an_error_fails_every_link() {
    let sandbox = &project();
    source(
        sandbox,
        "far",
        r#"CALLEE float far(float *p) { asm volatile("v_no_such_thing"); return *p; }"#,
    );
    compile(sandbox, "near.hip far.hip");
    for _ in 0..2 {
        link(sandbox, OLD_DRIVER, "near.o far.o")
            .exits(1)
            .says("v_no_such_thing");
    }
}

#[needs(llvm)]
fn a_file_that_assembly_includes_is_read_at_every_link() {
    let sandbox = &project();
    source(
        sandbox,
        "far",
        r#"DEVICE float far(float *p) { asm(".include \"tune.inc\"\n v_mov_b32 %0, TUNE" : "=v"(*p)); return *p; }"#,
    );
    compile(sandbox, "near.hip far.hip");
    for (mode, value) in [
        ("thin", "0x1111"),
        ("thin", "0x2222"),
        ("lto", "0x3333"),
        ("lto", "0x4444"),
    ] {
        sandbox.write("tune.inc", format!(".set TUNE, {value}\n"));
        quiet(link(
            sandbox,
            &format!("--mode {mode} {OLD_DRIVER}"),
            "near.o far.o",
        ));
        assert!(dump(sandbox, "-d").contains(value), "{mode}");
    }
}

#[needs(llvm)]
fn a_whole_compile_is_cached_whether_it_was_asked_for_or_not() {
    let sandbox = &project();
    source(
        sandbox,
        "near",
        "DEVICE float far(float *, bool); KERNEL void near(float *p) { *p = far(p, false); }",
    );
    let far = "DEVICE float absent(); CALLEE float far(float *p, bool rare) { return rare ? absent() : hold<80>(p); }";
    for (mode, compiler) in [("lto", OLD_DRIVER), ("thin", NEW_DRIVER)] {
        let [cold, warm] =
            [(1, "compiled"), (2, "from the cache")].map(|(host_only, source_of_code)| {
                source(
                    sandbox,
                    "far",
                    &format!("{far} int on_host() {{ return {host_only}; }}"),
                );
                quiet(cc(sandbox, compiler, "-c near.hip far.hip"));
                link(
                    sandbox,
                    &format!("--verbose --mode {mode} {compiler}"),
                    "near.o far.o",
                )
                .exits(0)
                .says(&format!("as a whole ({source_of_code})"));
                code_objects(sandbox)
            });
        assert_eq!(cold, warm);
    }
}

#[needs(llvm)]
fn programs_that_link_at_once_compile_their_library_once() {
    let sandbox = &compiled_project();
    let names = ["a", "b", "c"];
    for name in names {
        source(sandbox, name, &format!("KERNEL void {name}() {{}}"));
    }
    compile(sandbox, "a.hip b.hip c.hip");
    let start = |name| {
        std::fs::create_dir(sandbox.path(name)).unwrap();
        let line = format!(
            "--verbose {OLD_DRIVER} {FLAGS} {LINK} ../{name}.o ../near.o ../far.o -o {name}.so"
        );
        launcher(sandbox, &line)
            .current_dir(sandbox.path(name))
            .stderr(std::process::Stdio::piped())
            .spawn()
            .unwrap()
    };
    let outputs = names
        .map(start)
        .map(|link| link.wait_with_output().unwrap());
    assert!(outputs.iter().all(|output| output.status.success()));
    let said = String::from_iter(
        outputs
            .iter()
            .map(|output| String::from_utf8_lossy(&output.stderr)),
    );
    assert_eq!(
        (
            said.matches("compiled far.hip").count(),
            said.matches(".hip: ").count()
        ),
        (1, 5),
        "{said}"
    );
}

#[needs(llvm)]
fn the_cache_is_pruned_to_its_limit() {
    let sandbox = &compiled_project();
    relink(sandbox, "near.o far.o", 2);
    for (megabytes, compiled) in [("1", "0 compiled"), ("0", "2 compiled")] {
        let _ = std::fs::remove_file(sandbox.path("cache/v2/last-pruned"));
        let mut link = launcher(
            sandbox,
            &format!("--verbose {OLD_DRIVER} {FLAGS} {LINK} near.o far.o -o app.so"),
        );
        Run::of(link.env("KDLINK_CACHE_MEGABYTES", megabytes))
            .exits(0)
            .says(compiled);
    }
}

#[needs(llvm)]
fn a_program_that_has_a_kernel_of_its_library_too_does_not_compile_that_again() {
    let sandbox = &project();
    let header = "template <class T> __attribute__((global)) void fill(T *p) { SHARED volatile T tile[64]; tile[THREAD] = 1; *p = tile[3]; }";
    for name in ["library", "second"] {
        source(
            sandbox,
            name,
            &format!("{header} void *{name}() {{ return (void *)fill<int>; }}"),
        );
    }
    source(sandbox, "first", "KERNEL void first() {}");
    compile(sandbox, "first.hip second.hip library.hip");
    relink(sandbox, "first.o library.o", 2);
    relink(sandbox, "second.o library.o", 1);
    assert_eq!(kernels(sandbox)["_Z4fillIiEvPT_"].get("lds"), 256);
}
