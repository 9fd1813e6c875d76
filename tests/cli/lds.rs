//! LDS layout on random programs, read back from the linked instructions.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use needs::needs;

use crate::readback;
use crate::sandbox::{Compiler, Sandbox};

const FILES: usize = 3;
const KERNELS: usize = 4;
const FUNCTIONS: usize = 10;
const VARIABLES: usize = 8;

struct Variable {
    /// 0 for dynamic LDS.
    size: u64,
    align: u64,
}

/// The first `KERNELS` are kernels.
struct Function {
    file: usize,
    uses: BTreeSet<usize>,
    calls: BTreeSet<usize>,
}

/// Each use puts the variable's address and then its number into a register, for the test to find.
fn source(file: usize, prefix: &str, variables: &[Variable], functions: &[Function]) -> String {
    let mut text = String::new();
    for (index, Variable { size, align }) in variables.iter().enumerate() {
        let definition = match size {
            0 => "external addrspace(3) global [0 x i8]".to_owned(),
            _ => format!("linkonce_odr addrspace(3) global [{size} x i8] poison"),
        };
        writeln!(text, "@{prefix}v{index} = {definition}, align {align}").unwrap();
    }
    for (index, function) in functions.iter().enumerate() {
        let kind = if index < KERNELS {
            "protected amdgpu_kernel"
        } else {
            "hidden"
        };
        if function.file != file {
            writeln!(text, "declare {kind} void @{prefix}f{index}()").unwrap();
            continue;
        }
        writeln!(text, "define {kind} void @{prefix}f{index}() noinline {{").unwrap();
        for variable in &function.uses {
            let code = format!("s_mov_b32 m0, $0\\0As_movk_i32 m0, {variable}");
            let operand = format!("ptr addrspace(3) @{prefix}v{variable}");
            writeln!(
                text,
                "call void asm sideeffect \"{code}\", \"s\"({operand})"
            )
            .unwrap();
        }
        for callee in &function.calls {
            writeln!(text, "call void @{prefix}f{callee}()").unwrap();
        }
        text += "ret void\n}\n";
    }
    text
}

/// For each function of a disassembly, the address that it holds for each variable.
fn addresses_in(disassembly: &str) -> BTreeMap<(String, usize), u64> {
    let number = |text: &str| match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    };
    let mut addresses = BTreeMap::new();
    let mut function = "";
    let mut registers = BTreeMap::new();
    for line in disassembly.lines() {
        if let Some((_, name)) = line
            .strip_suffix(">:")
            .and_then(|line| line.split_once('<'))
        {
            function = name;
        }
        let line = line.replace(',', "").replace("lit(", "").replace(')', "");
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["s_mov_b32", to, from, ..] => {
                let value = number(from).or(registers.get(from).copied().flatten());
                registers.insert(to.to_owned(), value);
            }
            ["s_movk_i32", "m0", variable, ..] => {
                let key = (function.to_owned(), number(variable).unwrap() as usize);
                addresses.insert(key, registers["m0"].unwrap());
            }
            _ => {}
        }
    }
    addresses
}

fn random_program(rng: &mut fastrand::Rng) -> (Vec<Variable>, Vec<Function>) {
    let variables = (0..VARIABLES).map(|_| Variable {
        size: if rng.u8(..5) == 0 { 0 } else { rng.u64(1..900) },
        align: 1 << rng.u32(..8),
    });
    let variables = variables.collect();
    let functions = (0..FUNCTIONS).map(|_| Function {
        file: rng.usize(..FILES),
        uses: (0..rng.u8(..3)).map(|_| rng.usize(..VARIABLES)).collect(),
        calls: (0..rng.u8(..3))
            .map(|_| rng.usize(KERNELS..FUNCTIONS))
            .collect(),
    });
    (variables, functions.collect())
}

#[needs(llvm)]
fn variables_that_meet_in_a_kernel_never_overlap() {
    let sandbox = &Sandbox::new();
    // Programs with names of their own share each run of the compiler.
    let programs: Vec<_> = (0..40)
        .map(|seed| {
            (
                format!("p{seed}_"),
                random_program(&mut fastrand::Rng::with_seed(seed)),
            )
        })
        .collect();
    for file in 0..FILES {
        let sources = programs
            .iter()
            .map(|(prefix, (variables, functions))| source(file, prefix, variables, functions));
        sandbox.write(&format!("{file}.ll"), sources.collect::<String>());
        sandbox.compile(
            Compiler::ObjectLinking,
            "gfx942",
            &format!("{file}.ll"),
            "-O1",
        );
    }
    sandbox.kdlink("link 0.o 1.o 2.o -o out").exits(0);
    let addresses = addresses_in(&sandbox.tool("llvm-objdump-22 -d out"));
    let kernels = readback::kernels(&sandbox.read("out"));

    let mut with_dynamic = 0;
    for ((prefix, (variables, functions)), kernel) in programs
        .iter()
        .flat_map(|p| (0..KERNELS).map(move |k| (p, k)))
    {
        let mut reached = BTreeSet::from([kernel]);
        for _ in functions {
            reached.extend(reached.clone().iter().flat_map(|&f| &functions[f].calls));
        }
        let placed: BTreeSet<_> = (reached.iter())
            .flat_map(|&f| functions[f].uses.iter().map(move |&v| (f, v)))
            .map(|(f, v)| (addresses[&(format!("{prefix}f{f}"), v)], v))
            .collect();
        let distinct: BTreeSet<_> = placed.iter().map(|&(_, variable)| variable).collect();
        assert_eq!(
            distinct.len(),
            placed.len(),
            "{prefix}: a variable has two addresses"
        );

        let written = &kernels[&format!("{prefix}f{kernel}")];
        let size = written.get("lds");
        assert_eq!(written.get(".group_segment_fixed_size"), size);
        let mut end = 0;
        for &(address, variable) in &placed {
            let Variable { size: bytes, align } = variables[variable];
            assert!(
                address % align == 0 && address >= end,
                "{prefix}v{variable} at {address}"
            );
            assert!(
                bytes > 0 || address == size,
                "{prefix}v{variable} is not at the fixed size"
            );
            with_dynamic += usize::from(bytes == 0);
            end = address + bytes;
        }
        assert_eq!(
            end, size,
            "{prefix}f{kernel} has more or less than it reaches"
        );
    }
    assert!(with_dynamic > 20);
}

fn hip(sandbox: &Sandbox, gpu: &str, name: &str, source: &str) {
    let qualifiers = ["global", "device", "shared"]
        .map(|word| format!("#define __{word}__ __attribute__(({word}))\n"));
    sandbox.write(name, qualifiers.concat() + source);
    sandbox.compile(Compiler::ObjectLinking, gpu, name, "")
}

#[needs(llvm)]
fn variables_that_no_kernel_shares_overlap() {
    let sandbox = &Sandbox::new();
    let source = r#"
        template <int N> __device__ __attribute__((noinline)) int tile(int *p) {
          __shared__ int t[N]; t[p[0]] = p[2]; return t[p[1]];
        }
        extern "C" __global__ void a(int *p) { *p = tile<4>(p) + tile<12000>(p); }
        extern "C" __global__ void b(int *p) { *p = tile<4>(p) + tile<13000>(p); }"#;
    hip(sandbox, "gfx942", "k.hip", source);
    sandbox.kdlink("link k.o -o out").exits(0);
    let kernels = readback::kernels(&sandbox.read("out"));
    assert_eq!(
        [kernels["a"].get("lds"), kernels["b"].get("lds")],
        [48_016, 52_016]
    );
}

#[needs(llvm)]
fn named_barriers_get_ids_above_the_kernels_own() {
    let sandbox = &Sandbox::new();
    let far = |count: usize| {
        format!(
            "__shared__ __amdgpu_named_workgroup_barrier_t first, rest[{count}];
             __device__ void far() {{
               __builtin_amdgcn_s_barrier_join(&first); __builtin_amdgcn_s_barrier_join(rest);
             }}"
        )
    };
    let kernels = r#"
        __device__ void far();
        extern "C" __global__ void k() {
          __shared__ __amdgpu_named_workgroup_barrier_t own[2];
          __builtin_amdgcn_s_barrier_join(&own[1]); far();
        }"#;
    hip(sandbox, "gfx1250", "k.hip", kernels);
    hip(sandbox, "gfx1250", "far.hip", &far(4));
    sandbox
        .kdlink("link k.o far.o -o out")
        .exits(0)
        .says("named barriers 4 -> 12");
    let kernel = &readback::kernels(&sandbox.read("out"))["k"];
    assert_eq!(
        (kernel.get("named_barrier_blocks"), kernel.get("lds")),
        (3, 0)
    );
    // The kernel's own block holds ids 1 to 4; then come the array's 5 to 8, and 9.
    let code = sandbox.tool("llvm-objdump-22 -d out");
    assert!(
        code.contains("0x802050") && code.contains("0x802090"),
        "{code}"
    );

    hip(sandbox, "gfx1250", "far.hip", &far(12));
    sandbox
        .kdlink("link k.o far.o -o out")
        .exits(1)
        .says("needs 17 named barriers")
        .says("k -> far()");
}

#[needs(llvm)]
fn files_of_nothing_but_templates_keep_their_static_variables_apart() {
    let sandbox = &Sandbox::new();
    let user = "static __attribute__((address_space(3), loader_uninitialized)) int tile[64];
        template <class T> T NAME(T x) { return (T)(unsigned long)&tile[x] + tile[x]++; }
        template int NAME(int);
        template unsigned NAME(unsigned);";
    sandbox.write(
        "k.cpp",
        "template <class T> T a(T); template <class T> T b(T);
        __attribute__((amdgpu_kernel)) void k(int *p) { *p = a(*p) + b(p[1]); }",
    );
    sandbox.compile(Compiler::ObjectLinking, "gfx942", "k.cpp", "");
    for name in ["a", "b"] {
        sandbox.write(&format!("{name}.cpp"), user.replace("NAME", name));
        sandbox.compile(
            Compiler::ObjectLinking,
            "gfx942",
            &format!("{name}.cpp"),
            "",
        );
    }
    sandbox
        .kdlink("link k.o a.o b.o -o out")
        .exits(0)
        .says("LDS 0 -> 512");
    let moved = ["_Z1aIiET_S0_", "_Z1bIiET_S0_"].map(|symbol| {
        let listing = sandbox.tool(&format!(
            "llvm-objdump-22 --disassemble-symbols={symbol} out"
        ));
        listing.contains("0x100 ") || listing.contains("0x100,")
    });
    assert_ne!(moved[0], moved[1], "one of the two lies at 256");
}

/// There are too many for a search from each, so the later ones are judged by what all have in common.
#[needs(llvm)]
fn each_of_many_kernels_is_refused_for_another_objects_lds() {
    const COUNT: usize = 600;
    const KERNEL: &str = "__attribute__((amdgpu_kernel, visibility(\"protected\"))) void";
    const OUTLINED: &str = "__attribute__((noinline)) int";
    const LDS: &str = "volatile __attribute__((address_space(3), loader_uninitialized)) int";
    let each = |line: &dyn Fn(usize) -> String| String::from_iter((0..COUNT).map(line));
    let callers = format!(
        "int hub(int *p); {LDS} mine; {OUTLINED} near(int *p) {{ return mine += *p; }}\n{}",
        each(&|i| format!(
            "{OUTLINED} f{i}(int *p) {{ return near(p) + hub(p) + {i}; }}\n\
             {KERNEL} k{i}(int *p) {{ *p = f{i}(p); }}\n"
        ))
    );
    let hub = format!(
        "{}{LDS} v; {OUTLINED} hub(int *p) {{ {} return v; }}\n{KERNEL} own(int *p) {{ *p = hub(p); }}",
        each(&|i| format!("{OUTLINED} leaf{i}(int *p) {{ return p[{i}]; }}\n")),
        each(&|i| format!("v += leaf{i}(p);"))
    );
    let sandbox = &Sandbox::new();
    for (name, source) in [("callers.c", &callers), ("hub.c", &hub)] {
        sandbox.write(name, source);
        sandbox.compile(Compiler::Clang22, "gfx942", name, "-O1");
    }
    let report = sandbox
        .kdlink("check callers.o hub.o --format json")
        .exits(1)
        .json();
    let findings = report["code_objects"][0]["findings"]
        .as_array()
        .unwrap()
        .iter();
    let refused = findings
        .filter(|finding| finding["rule"] == "lds-conflict")
        .map(|finding| {
            assert!(
                finding["message"].as_str().unwrap().contains("`hub`"),
                "{finding}"
            );
            finding["kernel"].as_str().unwrap().to_owned()
        });
    assert_eq!(
        BTreeSet::from_iter(refused),
        (0..COUNT).map(|i| format!("k{i}")).collect()
    );
}
