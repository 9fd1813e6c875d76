//! A link gives the program that the compiler would have: nothing is added, dropped or lowered.

use needs::needs;

use super::*;

/// The runtime here prints each kernel that is registered.
#[needs(llvm)]
fn a_host_link_that_drops_sections_still_registers_the_kernels() {
    let sandbox = &project();
    let others = "RegisterFatBinary RegisterVar RegisterManagedVar RegisterSurface RegisterTexture UnregisterFatBinary PopCallConfiguration";
    let others = String::from_iter(
        others
            .split(' ')
            .map(|name| format!("void __hip{name}(void) {{}}\n")),
    );
    let runtime = "int puts(const char *); void hipLaunchKernel(void) {} int main(void) {}
        void __hipRegisterFunction(void *handle, void *stub, char *name) { puts(name); }";
    sandbox.write("runtime.c", others + runtime);
    sandbox.tool("clang-22 -c runtime.c");
    for compiler in [OLD_DRIVER, NEW_DRIVER] {
        quiet(cc(sandbox, compiler, "-c near.hip far.hip"));
        let arguments = "-Qunused-arguments --hip-link -no-hip-rt -fuse-ld=lld -Wl,--gc-sections near.o far.o runtime.o";
        // With the new driver, lld drops the list of kernels and the compiler's own link fails.
        let stock = Run::of(&mut plainly(
            sandbox,
            &format!("{compiler} {FLAGS} {arguments}"),
        ));
        if cc(sandbox, compiler, arguments).exits(stock.code).code == 0 {
            assert_eq!(tools::run(&mut plainly(sandbox, "./a.out")), "near\n");
        }
        quiet(cc(
            sandbox,
            compiler,
            &format!("{arguments} -Wl,-z,nostart-stop-gc"),
        ));
        assert_eq!(tools::run(&mut plainly(sandbox, "./a.out")), "near\n");
    }
}

#[needs(llvm, gcc)]
fn a_weak_default_gives_way_to_a_librarys_member_just_where_it_does_with_stock() {
    let sandbox = &project();
    source(
        sandbox,
        "near",
        "DEVICE __attribute__((weak)) int hook() { return 0x1111; } KERNEL void near(int *p) { *p = hook(); }",
    );
    source(sandbox, "far", "DEVICE int hook() { return 0x2222; }");
    let is_replaced = || dump(sandbox, "-d").contains("0x2222");
    let found = [
        OLD_DRIVER,
        NEW_DRIVER,
        "clang++-19 --offload-arch=gfx90a --offload-new-driver",
    ]
    .map(|compiler| {
        quiet(cc(sandbox, compiler, "-c near.hip far.hip"));
        sandbox.tool("ar rcs libfar.a far.o");
        stock(sandbox, compiler, "near.o libfar.a");
        let expected = is_replaced();
        link(sandbox, compiler, "near.o libfar.a").exits(0);
        assert_eq!(is_replaced(), expected, "{compiler}");
        expected
    });
    assert!(found.contains(&true) && found.contains(&false));
}

#[needs(llvm)]
fn the_level_of_compression_is_the_one_asked_for() {
    let sandbox = &project();
    let numbers = String::from_iter((0..20_000).map(|it| format!("{},", it * it % 5003 * 7)));
    source(
        sandbox,
        "data",
        &format!(
            "DEVICE __attribute__((used)) int squares[] = {{{numbers}}}; DEVICE __attribute__((used)) char text[] = \"{numbers}\";"
        ),
    );
    for compiler in [OLD_DRIVER, NEW_DRIVER] {
        quiet(cc(sandbox, compiler, "-c data.hip"));
        let [quick, hard] = [-5, 19].map(|level| {
            quiet(link(
                sandbox,
                compiler,
                &format!("--offload-compress --offload-compression-level={level} data.o"),
            ));
            sandbox.read("app.so").len()
        });
        assert!(hard < quick, "{compiler}: {hard} and {quick} bytes");
    }
}

#[needs(llvm, gcc)]
fn a_library_or_object_whose_device_code_is_linked_goes_into_a_later_link() {
    let sandbox = &project();
    source(sandbox, "other", "KERNEL void other() {}");
    for (compiler, product) in [
        (OLD_DRIVER, "--emit-static-lib -o linked.a"),
        (OLD_DRIVER, "-r -o linked.o"),
        (NEW_DRIVER, "-r -o linked.o"),
    ] {
        quiet(cc(sandbox, compiler, "-c near.hip far.hip other.hip"));
        quiet(cc(
            sandbox,
            compiler,
            &format!("-Qunused-arguments --hip-link -no-hip-rt near.o far.o {product}"),
        ));
        quiet(link(
            sandbox,
            compiler,
            &format!(
                "other.o {} -Wl,-u,near",
                product.rsplit(' ').next().unwrap()
            ),
        ));
        let mut names = Vec::from_iter(
            code_objects(sandbox)
                .iter()
                .flat_map(|it| readback::kernels(it).into_keys()),
        );
        names.sort();
        assert_eq!(names, ["near", "other"], "{compiler} {product}");
    }
}

#[needs(llvm)]
fn code_for_a_gpu_that_kdlink_does_not_know_is_left_to_the_compiler() {
    let sandbox = &project();
    for other in ["amdgcnspirv", "gfx700"] {
        quiet(cc(
            sandbox,
            OLD_DRIVER,
            &format!("--offload-arch={other} -c near.hip far.hip"),
        ));
        quiet(link(sandbox, OLD_DRIVER, "near.o far.o"));
        assert_is_right(sandbox);
    }
    link(sandbox, OLD_DRIVER, "--offload-arch=gfx700 near.o far.o")
        .exits(0)
        .says("gfx700: left the link to lld");
}

#[needs(llvm)]
fn an_object_for_any_mode_of_a_gpu_links_for_one_of_them() {
    let sandbox = &project();
    quiet(cc(sandbox, OLD_DRIVER, "-c near.hip far.hip"));
    quiet(link(
        sandbox,
        "clang++-22 --offload-arch=gfx90a:xnack+",
        "near.o far.o",
    ));
    assert_is_right(sandbox);
}

#[needs(llvm, clang_18)]
fn used_variables_and_the_rows_of_a_section_are_kept() {
    let sandbox = &project();
    let row = r#"DEVICE __attribute__((used, section("table"))) int"#;
    source(sandbox, "near", &format!("extern \"C\" DEVICE int __start_table[], __stop_table[]; {row} first = 0x11111111;
        KERNEL void near(int *p) {{ for (int *row = __start_table; row != __stop_table; row++) *p += *row; }}"));
    source(
        sandbox,
        "far",
        &format!("static {row} second = 0x22222222;"),
    );
    source(
        sandbox,
        "mark",
        "static DEVICE __attribute__((used)) int mark = 0x33333333;",
    );
    let object_mode = format!("--mode object {}", clang_23());
    for compiler in [
        OLD_DRIVER,
        "clang++-19 --offload-arch=gfx90a",
        &clang_18(),
        &object_mode,
    ] {
        quiet(link(sandbox, compiler, "near.hip far.hip mark.hip"));
        let contents = dump(sandbox, "-s");
        assert!(
            contents.contains("11111111 22222222") && contents.contains("33333333"),
            "{compiler}"
        );
    }
}

#[needs(llvm)]
fn a_callback_from_elsewhere_keeps_its_stack_unless_it_is_tightened() {
    let sandbox = &project();
    source(
        sandbox,
        "near",
        "KERNEL void near(float *p, float (*callback)(float *)) { *p = callback(p); }",
    );
    source(
        sandbox,
        "far",
        "DEVICE float plain(float *p) { return p[1]; } DEVICE float (*fallback)(float *) = plain;",
    );
    for (flag, has_stack) in [("", 1), ("--tighten", 0)] {
        quiet(link(
            sandbox,
            &format!("{flag} {OLD_DRIVER}"),
            "near.hip far.hip",
        ));
        assert_eq!(kernels(sandbox)["near"].get("dynamic_stack"), has_stack);
    }
}

#[needs(llvm)]
fn a_stack_that_the_links_flags_reserve_stays() {
    let sandbox = &project();
    let inputs =
        "-Xoffload-linker -mllvm=-amdgpu-assume-external-call-stack-size=5000 near.hip far.hip";
    quiet(link(sandbox, OLD_DRIVER, inputs));
    assert!(kernels(sandbox)["near"].get("scratch") >= 5000);
}

#[needs(llvm)]
fn registers_that_cap_a_kernels_waves_stay() {
    let sandbox = &project();
    let cap = "__attribute__((amdgpu_flat_work_group_size(64, 64), amdgpu_waves_per_eu(1, 1)))";
    source(
        sandbox,
        "near",
        &NEAR.replace("KERNEL", &format!("KERNEL {cap}")),
    );
    let padded =
        readback::kernels(&stock(sandbox, OLD_DRIVER, "near.hip far.hip"))["near"].get("vgprs");
    assert!(padded > 256);
    for mode in ["thin", "lto"] {
        quiet(link(
            sandbox,
            &format!("--mode {mode} {OLD_DRIVER}"),
            "near.hip far.hip",
        ));
        assert_eq!(kernels(sandbox)["near"].get("vgprs"), padded);
    }
}

#[needs(llvm)]
fn the_mode_lto_has_the_compilers_code_and_descriptors() {
    let sandbox = &project();
    source(sandbox, "near", "DEVICE float far(float *); DEVICE float one(float *p) { return p[1]; }
        DEVICE float (*table[])(float *) = {one, far}; KERNEL void near(float *p) { *p = table[(int)*p](p); }");
    let sections = || dump(sandbox, "-s -j .text -j .rodata");
    for compiler in [OLD_DRIVER, NEW_DRIVER] {
        quiet(cc(sandbox, compiler, "-c near.hip far.hip"));
        stock(sandbox, compiler, "near.o far.o");
        let expected = sections();
        quiet(link(
            sandbox,
            &format!("--mode lto {compiler}"),
            "near.o far.o",
        ));
        assert_eq!(sections(), expected);
    }
}

#[needs(llvm)]
fn the_first_copy_of_a_template_kernel_wins_where_the_files_flags_differ() {
    let sandbox = &project();
    for (name, flag) in [("near", ""), ("far", "-munsafe-fp-atomics")] {
        source(sandbox, name, &format!("template <class T> __attribute__((global)) void sum(T *p) {{ __hip_atomic_fetch_add(p, 2, 0, 4); }}
            void *{name}() {{ return (void *)sum<float>; }}"));
        quiet(cc(sandbox, OLD_DRIVER, &format!("{flag} -c {name}.hip")));
    }
    for (inputs, is_unsafe) in [("near.o far.o", false), ("far.o near.o", true)] {
        quiet(link(sandbox, OLD_DRIVER, inputs));
        assert_eq!(
            dump(sandbox, "-d").contains("global_atomic_add_f32"),
            is_unsafe
        );
    }
}

#[needs(llvm)]
fn a_function_of_default_visibility_is_dropped_where_the_compiler_drops_it() {
    let sandbox = &project();
    source(
        sandbox,
        "spare",
        r#"DEVICE void absent(); DEVICE __attribute__((visibility("default"))) void spare() { absent(); }
        DEVICE __attribute__((weak, visibility("protected"))) void second_spare() {}"#,
    );
    quiet(link(sandbox, OLD_DRIVER, "near.hip far.hip spare.hip"));
    assert!(!dump(sandbox, "-t").contains("spare"));
}
