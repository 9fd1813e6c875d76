//! The reading of IR, held against the compiler that wrote it.

use std::process::Command;

use needs::needs;

use super::ir::{self, ItemKind};
use super::needs::Needs;
use super::read::summarise;
use super::summary::{Linkage, Summary, Symbol, SymbolKind};
use crate::target::Target;
use crate::tools;

fn ir_of(clang: &str, gpu: &str, flags: &str, source: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let prelude =
        "#define DEVICE __attribute__((device))\n#define SHARED __attribute__((shared))\n";
    std::fs::write(folder.path().join("a.hip"), [prelude, source].concat()).unwrap();
    let line = format!(
        "--no-default-config --offload-arch={gpu} --offload-device-only --no-offload-new-driver -fgpu-rdc -nogpuinc -nogpulib \
         -w -S -emit-llvm a.hip -o - {flags}"
    );
    tools::run(
        Command::new(tools::find(clang))
            .current_dir(&folder)
            .args(line.split_whitespace()),
    )
}

#[track_caller]
fn named<'s>(summary: &'s Summary, part: &str) -> &'s Symbol {
    summary
        .symbols
        .iter()
        .find(|symbol| symbol.name.contains(part))
        .expect(part)
}

const READERS_OF_INPUTS: [&str; 17] = [
    "*p = __builtin_amdgcn_workitem_id_x()",
    "*p = __builtin_amdgcn_workitem_id_y()",
    "*p = __builtin_amdgcn_workitem_id_z()",
    "*p = __builtin_amdgcn_workgroup_id_x()",
    "*p = __builtin_amdgcn_workgroup_id_z()",
    "*p = __builtin_amdgcn_workgroup_size_y()",
    "*p = __builtin_amdgcn_grid_size_x()",
    "*p = *(int *)__builtin_amdgcn_dispatch_ptr()",
    "*p = *(int *)__builtin_amdgcn_queue_ptr()",
    "*p = ((int *)__builtin_amdgcn_implicitarg_ptr())[24]",
    "*p = ((int *)__builtin_amdgcn_implicitarg_ptr())[20]",
    "*p = ((int *)__builtin_amdgcn_implicitarg_ptr())[*p]",
    "*(void **)p = (char *)__builtin_amdgcn_implicitarg_ptr() + 4",
    "*p = __builtin_amdgcn_is_shared(p)",
    "int own; *(int *volatile *)p = &own",
    "*(int **)p = (int *)*(__attribute__((address_space(3))) int **)p",
    "if (*p) __builtin_trap()",
];

#[needs(llvm)]
fn no_input_is_ruled_out_that_llvm_finds_a_need_for() {
    let functions = READERS_OF_INPUTS.iter().zip(0..);
    let source = String::from_iter(
        functions.map(|(body, index)| format!("DEVICE void f{index}(int *p) {{ {body}; }}\n")),
    );
    for (clang, gpu, version) in [
        ("clang-19", "gfx803", 4),
        ("clang-19", "gfx90a", 5),
        ("clang-22", "gfx803", 5),
        ("clang-22", "gfx942", 4),
        ("clang-22", "gfx1250", 6),
        ("clang-22", "gfx1100", 6),
    ] {
        let text = ir_of(
            clang,
            gpu,
            &format!("-O2 -mcode-object-version={version}"),
            &source,
        );
        let groups = Vec::from_iter(ir::items(&text).filter_map(|item| item.attribute_group()));
        let definitions = Vec::from_iter(ir::items(&text).filter(|item| !item.body.is_empty()));
        assert_eq!(definitions.len(), READERS_OF_INPUTS.len());
        for (function, body) in definitions.iter().zip(READERS_OF_INPUTS) {
            let (_, stated) = groups
                .iter()
                .find(|(number, _)| ir::words(function.line).any(|it| it == *number))
                .unwrap();
            let ruled_out = Needs::of_instructions(function)
                .on(Target::parse(gpu).unwrap())
                .attributes();
            // An attribute that this LLVM never writes is one that it does not know.
            let known = Vec::from_iter(ruled_out.filter(|attribute| text.contains(attribute)));
            assert!(known.len() >= 6, "{clang} {gpu}: {body}");
            for attribute in known {
                assert!(
                    stated.contains(&&*attribute),
                    "{clang} {gpu}: `{body}` is given {attribute}"
                );
            }
        }
    }
}

#[needs(llvm)]
fn the_size_of_a_launch_needs_no_heap_and_a_load_beyond_it_does() {
    let source = "DEVICE void far();
        DEVICE int size() { far(); return __builtin_amdgcn_workgroup_size_y(); }
        DEVICE int heap() { far(); return ((int *)__builtin_amdgcn_implicitarg_ptr())[24]; }";
    let summary = summarise(&ir_of("clang-22", "gfx90a", "-O2 -g", source));
    let spares_heap = |name| {
        named(&summary, name)
            .function()
            .unwrap()
            .needs
            .attributes()
            .any(|it| it.contains("heap"))
    };
    assert_eq!((spares_heap("size"), spares_heap("heap")), (true, false));
}

#[needs(llvm)]
fn every_spelling_of_an_agpr_is_found() {
    let constraints = [
        r#":"+v"(x)"#,
        r#":"+a"(x)"#,
        r#":"=&a"(x)"#,
        r#"::"{a3}"(x)"#,
        r#":::"a5""#,
    ];
    let functions = constraints.iter().zip(0..);
    let source = String::from_iter(functions.map(|(it, index)| {
        format!("DEVICE int f{index}(int x) {{ asm volatile(\"; a\" {it}); return x; }}\n")
    }));
    let summary = summarise(&ir_of("clang-22", "gfx90a", "-O2", &source));
    let found = summary
        .symbols
        .iter()
        .filter_map(|symbol| Some(symbol.function()?.needs.has(Needs::AGPRS)));
    assert_eq!(Vec::from_iter(found), [false, true, true, true, true]);
}

/// Seeded structures of scalars, vectors, pointers, arrays and each other, some of them packed.
#[needs(llvm)]
fn lds_variables_have_the_sizes_that_the_compiler_gives_them() {
    const COUNT: usize = 200;
    let mut random = fastrand::Rng::with_seed(1);
    let mut source = "typedef float float3 __attribute__((ext_vector_type(3)));
        typedef short short2 __attribute__((ext_vector_type(2)));
        typedef __attribute__((address_space(3))) int *local;\n"
        .to_owned();
    let mut types = Vec::from_iter(
        "bool char short _Float16 int float long double void* float3 short2 local"
            .split(' ')
            .map(str::to_owned),
    );
    for index in 0..COUNT {
        let fields = (0..random.usize(1..5)).map(|field| {
            let length = ["", "", "[3]", "[2][2]"][random.usize(..4)];
            format!(
                "{} f{field}{length}; ",
                types[random.usize(..types.len().min(30))]
            )
        });
        let fields = String::from_iter(fields);
        let attribute = ["", "", "__attribute__((packed))", "alignas(128)"][random.usize(..4)];
        source += &format!(
            "struct {attribute} S{index} {{ {fields}}}; SHARED S{index} variable_{index}_[2];
             DEVICE int size_{index}_ = sizeof variable_{index}_;\n"
        );
        types.push(format!("S{index}"));
    }
    for clang in ["clang-19", "clang-22"] {
        let text = ir_of(clang, "gfx90a", "-O0", &source);
        let summary = summarise(&text);
        for index in 0..COUNT {
            let SymbolKind::Lds {
                size: Some(size), ..
            } = named(&summary, &format!("@variable_{index}_")).kind
            else {
                panic!("variable {index} has no size");
            };
            let name = format!("@size_{index}_");
            let stated = ir::items(&text)
                .find(|item| item.kind() == ItemKind::Global && item.name() == name);
            assert!(
                stated.unwrap().line.contains(&format!(" i32 {size},")),
                "variable {index} is not of {size} bytes"
            );
        }
    }
}

#[needs(llvm)]
fn calls_addresses_and_linkages_are_told_apart() {
    let source = r#"DEVICE int called(int), taken(int);
        DEVICE __attribute__((noinline)) inline int header(int x) { return x ? header(x - 1) * 3 + "@taken("[x] : 1; }
        DEVICE __attribute__((weak)) int weak(int (*f)(int)) { return f(1); }
        DEVICE int user(int (**f)(int)) { *f = taken; asm volatile("; call @taken()"); return called(1) + called(header(**(int **)f)); }"#;
    let [plain, debug] =
        ["-O2", "-O2 -g"].map(|flags| summarise(&ir_of("clang-22", "gfx90a", flags, source)));
    for summary in [&plain, &debug] {
        let names = |indices: &[usize]| {
            Vec::from_iter(indices.iter().map(|&index| &*summary.symbols[index].name))
        };
        let user = named(summary, "user");
        assert_eq!(
            names(&user.calls),
            ["@_Z6calledi", "@_Z6headeri", "@_Z6calledi"]
        );
        assert_eq!(names(&user.references), ["@_Z5takeni"]);
        let linkages =
            ["called", "header", "weak", "user"].map(|name| named(summary, name).linkage);
        assert_eq!(
            linkages,
            [
                Linkage::Declared,
                Linkage::Inline,
                Linkage::Weak,
                Linkage::Strong
            ]
        );
        let calls_pointer =
            ["weak", "user"].map(|name| named(summary, name).function().unwrap().calls_pointer);
        assert_eq!(calls_pointer, [true, false]);
    }
    let [plain, debug] =
        [plain, debug].map(|summary| *named(&summary, "header").function().unwrap());
    assert_eq!(plain.instructions, debug.instructions);
}

#[needs(llvm)]
fn copies_have_one_fingerprint_just_if_they_compile_alike() {
    let header = r#"struct Pair { float first, second[WIDTH]; };
        static __attribute__((constant)) const int table[] = {1, 2, LAST};
        DEVICE __attribute__((noinline)) inline float header(Pair *p, int i) {
            return __hip_atomic_fetch_add(&p[i].first, table[i] + "text"[i], 0, 4) * 2;
        }
        DEVICE float user(Pair *p, int i) { return header(p, i); }"#;
    let fingerprint = |before: &str, flags: &str| {
        let text = ir_of(
            "clang-22",
            "gfx90a",
            &format!("-O2 -DWIDTH=1 -DLAST=3 {flags}"),
            &[before, header].concat(),
        );
        named(&summarise(&text), "header")
            .function()
            .unwrap()
            .fingerprint
    };
    let other_code = r#"DEVICE const char *other(double *p) { *p *= 2; return "other"; } "#;
    for flags in ["", "-g"] {
        assert_eq!(fingerprint("", flags), fingerprint(other_code, flags));
    }
    for flags in [
        "-g",
        "-munsafe-fp-atomics",
        "-fgpu-flush-denormals-to-zero",
        "-ffast-math",
        "-DLAST=4",
        "-DWIDTH=2",
    ] {
        assert_ne!(fingerprint("", ""), fingerprint("", flags), "{flags}");
    }
}
