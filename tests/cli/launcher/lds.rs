//! LDS that is reached across files. A wrong address is silent on a GPU, so each is read from the machine code.

use std::collections::BTreeSet;

use needs::needs;

use super::*;

/// `AT(variable, N)` leaves a variable's address in the code, after a mark of the number N.
const AT: &str = r#"#define AT(variable, number) asm volatile("s_movk_i32 s20, " #number "\n s_mov_b32 s20, %0" \
    :: "s"((__attribute__((address_space(3))) char *)(variable)) : "s20")
"#;

fn marked_source(sandbox: &Sandbox, stem: &str, text: &str) {
    source(sandbox, stem, &[AT, text].concat());
}

/// By its number, the one address that the code has for each variable.
#[track_caller]
fn addresses(sandbox: &Sandbox) -> BTreeMap<u64, u64> {
    let number = |text: &str| {
        text.strip_prefix("0x")
            .map_or(text.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok())
    };
    let listing = dump(sandbox, "-d");
    let (mut registers, mut mark, mut found) = (BTreeMap::new(), None, BTreeSet::new());
    for line in listing.lines() {
        let words = Vec::from_iter(
            line.split("//")
                .next()
                .unwrap()
                .split([' ', ',', '\t'])
                .filter(|it| !it.is_empty()),
        );
        match words[..] {
            ["s_movk_i32", "s20", value] => mark = number(value),
            ["s_mov_b32", "s20", source] if mark.is_some() => {
                found.insert((mark.take().unwrap(), registers[source]));
            }
            ["s_mov_b32" | "s_movk_i32", register, value] => {
                registers.extend(number(value).map(|value| (register, value)))
            }
            _ => {}
        }
    }
    let addresses = BTreeMap::from_iter(found.iter().copied());
    assert_eq!(
        addresses.len(),
        found.len(),
        "a variable has two addresses: {found:?}"
    );
    addresses
}

/// Asserts that the variables numbered from 1 have these sizes, lie apart, and fill the LDS of `near`.
#[track_caller]
fn assert_layout(sandbox: &Sandbox, sizes: &[u64]) {
    let addresses = addresses(sandbox);
    let mut places = Vec::from_iter(
        (1..)
            .zip(sizes)
            .map(|(number, &size)| (addresses[&number], size == 0, size)),
    );
    places.sort_unstable();
    let mut end = 0;
    for &(address, _, size) in &places {
        assert_eq!(address, end, "{places:?}");
        end += size;
    }
    assert_eq!(kernels(sandbox)["near"].get("lds"), end);
}

#[needs(llvm, clang_18)]
fn variables_that_are_shared_own_dynamic_or_behind_a_table_lie_apart() {
    let sandbox = &project();
    marked_source(sandbox, "near", "SHARED float state[1000]; extern SHARED float rest[];
        DEVICE void first(), second(); DEVICE void (*table[])() = {first, second};
        KERNEL void near(int n) { SHARED float own[64]; AT(state, 1); AT(own, 2); AT(rest, 4); table[n](); }");
    marked_source(
        sandbox,
        "far",
        "extern SHARED float state[1000]; DEVICE void first() { SHARED float mine[32]; AT(state, 1); AT(mine, 3); }",
    );
    marked_source(
        sandbox,
        "last",
        "extern SHARED float state[], more[]; DEVICE void second() { AT(state, 1); AT(more, 4); }",
    );
    for compiler in [
        OLD_DRIVER,
        NEW_DRIVER,
        "clang++-19 --offload-arch=gfx803",
        "clang++-22 --offload-arch=gfx1201",
        &clang_18(),
    ] {
        quiet(link(sandbox, compiler, "near.hip far.hip last.hip"));
        assert_layout(sandbox, &[4000, 256, 128, 0]);
    }
    quiet(link(
        sandbox,
        OLD_DRIVER,
        "-O0 -g near.hip far.hip last.hip",
    ));
    assert_eq!(kernels(sandbox)["near"].get("lds"), 4384);
}

#[needs(llvm)]
fn a_function_that_is_inlined_elsewhere_takes_its_addresses_along() {
    let sandbox = &project();
    marked_source(
        sandbox,
        "near",
        "DEVICE void small(), apart(); static SHARED float tile[8];
        KERNEL void near() { AT(tile, 1); small(); apart(); } KERNEL void other() {}",
    );
    marked_source(sandbox, "far", "static SHARED float tile[16]; extern SHARED float rest[];
        DEVICE void small() { AT(tile, 2); AT(rest, 3); } CALLEE void apart() { AT(tile, 2); AT(rest, 3); }");
    for compiler in [OLD_DRIVER, "clang++-19 --offload-arch=gfx90a"] {
        quiet(link(sandbox, compiler, "near.hip far.hip"));
        assert_layout(sandbox, &[32, 64, 0]);
        assert_eq!(kernels(sandbox)["other"].get("lds"), 0);
    }
}

#[needs(llvm)]
fn a_headers_function_has_one_variable_in_all_files() {
    let sandbox = &project();
    let header = "CALLEE inline void reduce() { SHARED float tile[64]; AT(tile, 1); }";
    marked_source(
        sandbox,
        "near",
        &format!(
            "{header} DEVICE void far(); KERNEL void near() {{ SHARED float own[256]; AT(own, 2); reduce(); far(); }}"
        ),
    );
    marked_source(
        sandbox,
        "far",
        &format!("{header} CALLEE void far() {{ reduce(); }}"),
    );
    quiet(link(sandbox, OLD_DRIVER, "near.hip far.hip"));
    assert_layout(sandbox, &[256, 1024]);
}

/// No call crosses a file, and `near` by itself would take `tile` for dynamic LDS.
#[needs(llvm)]
fn an_array_has_the_size_that_another_file_gives_it() {
    let sandbox = &project();
    marked_source(
        sandbox,
        "near",
        "extern SHARED float tile[]; KERNEL void near() { AT(tile, 1); }",
    );
    marked_source(sandbox, "far", "SHARED float tile[256];");
    quiet(link(sandbox, OLD_DRIVER, "near.hip far.hip"));
    assert_layout(sandbox, &[1024]);
}

/// clang 19's own link leaves out the LDS of `helper`.
#[needs(llvm)]
fn lds_below_a_pointer_is_counted() {
    let sandbox = &project();
    marked_source(sandbox, "near", "CALLEE void helper() { SHARED float tile[256]; AT(tile, 1); }
        DEVICE void middle() { helper(); } DEVICE void (*pointer)() = middle;
        KERNEL void near() { SHARED float own[4]; AT(own, 2); pointer(); } KERNEL void other() { helper(); }");
    quiet(link(
        sandbox,
        "clang++-19 --offload-arch=gfx90a",
        "near.hip",
    ));
    assert_layout(sandbox, &[1024, 16]);
}

#[needs(llvm)]
fn a_callee_is_told_its_kernels_size_of_lds() {
    let sandbox = &project();
    source(sandbox, "near", "DEVICE unsigned size(volatile float *);
        KERNEL void near(float *p, unsigned *q) { SHARED volatile float tile[100]; tile[*q] = 1; *q = size(p); }");
    source(
        sandbox,
        "far",
        &format!(
            "DEVICE unsigned size(volatile float *p) {{ {LARGE} return __builtin_amdgcn_groupstaticsize(); }}"
        ),
    );
    quiet(link(
        sandbox,
        &format!("--inline-budget 0 {OLD_DRIVER}"),
        "near.hip far.hip",
    ));
    assert!(
        dump(sandbox, "-d")
            .lines()
            .any(|line| line.contains("_mov") && line.contains(", 0x190 "))
    );
}

/// Kernels that share dynamic LDS in a callee would need the same fixed size.
#[needs(llvm)]
fn a_layout_that_would_cost_a_kernel_lds_is_left_to_a_whole_compile() {
    let sandbox = &project();
    source(
        sandbox,
        "far",
        "extern SHARED float rest[]; CALLEE float far(float *p) { return rest[THREAD]; }
        KERNEL void large(float *p) { SHARED volatile float own[4000]; own[THREAD] = far(p); }",
    );
    link(sandbox, OLD_DRIVER, "near.hip far.hip")
        .exits(0)
        .says("`near` would get more LDS than it uses");
    assert_eq!(kernels(sandbox)["near"].get("lds"), 0);
}

#[needs(llvm)]
fn a_kernel_over_the_limit_is_told_its_variables() {
    let sandbox = &project();
    source(
        sandbox,
        "near",
        "DEVICE float far(float *); KERNEL void near(float *p) { SHARED volatile char own[65000]; own[THREAD] = far(p); }",
    );
    source(sandbox, "far", FAR_WITH_LDS);
    link(sandbox, OLD_DRIVER, "near.hip far.hip")
        .exits(1)
        .says("65000 bytes: `near::own`")
        .says("1024 bytes: `far(float*)::tile`");
}

#[needs(llvm)]
fn lds_that_inlining_leaves_unused_takes_no_room() {
    let sandbox = &project();
    source(sandbox, "near", "DEVICE float stencil(float *, bool);
        KERNEL void near(float *p) { *p = stencil(p, false); } KERNEL void tiled(float *p) { *p = stencil(p, true); }");
    source(sandbox, "far", "DEVICE float stencil(float *p, bool is_tiled) {
        SHARED volatile float tile[8192]; if (is_tiled) tile[THREAD] = *p; return is_tiled ? tile[3] : p[3]; }");
    for compiler in [OLD_DRIVER, "clang++-19 --offload-arch=gfx90a"] {
        quiet(link(sandbox, compiler, "near.hip far.hip"));
        assert_eq!(
            ["near", "tiled"].map(|name| kernels(sandbox)[name].get("lds")),
            [0, 32768]
        );
    }
}

/// Without optimisation at the link nothing is imported, and `far` has the addresses that suit `own_user`.
#[needs(llvm)]
fn lds_of_a_function_that_is_not_inlined_after_all_is_left_to_a_whole_compile() {
    let sandbox = &project();
    source(
        sandbox,
        "far",
        &(FAR_WITH_LDS.replace("CALLEE", "DEVICE")
            + "KERNEL void own_user(float *p) { *p = far(p); }"),
    );
    quiet(cc(sandbox, OLD_DRIVER, "-c near.hip far.hip"));
    link(sandbox, OLD_DRIVER, "-O0 near.o far.o").exits(0);
    assert_eq!(kernels(sandbox)["near"].get("lds"), 1024);
}
