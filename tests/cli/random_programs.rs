//! Seeded random programs in several files, judged by the figures that the compiler itself prints.

use std::collections::BTreeSet;
use std::fmt::Write;

use needs::needs;
use rayon::prelude::*;

use crate::readback;
use crate::sandbox::{Compiler, Sandbox, named};

const FILES: usize = 3;
const KERNELS: usize = 5;
const FUNCTIONS: usize = 20;

/// The first `KERNELS` are kernels.
struct Function {
    file: usize,
    highest_vgpr: u32,
    locals: u32,
    calls: Vec<usize>,
    /// Whether it calls through a table that holds the last two functions.
    indirect: bool,
}

fn random_program(rng: &mut fastrand::Rng) -> Vec<Function> {
    let function = |index: usize| {
        let later = |rng: &mut fastrand::Rng| match rng.u8(..12) {
            0 => rng.usize(KERNELS..FUNCTIONS),
            _ => rng.usize((index + 1).clamp(KERNELS, FUNCTIONS - 1)..FUNCTIONS),
        };
        let is_kernel = index < KERNELS;
        let fan_out = if index + 2 < FUNCTIONS {
            rng.u8(is_kernel.into()..3)
        } else {
            0
        };
        Function {
            // Kernels are light and in a file of their own, so that the compiler's guess is wrong.
            file: if is_kernel { 0 } else { rng.usize(1..FILES) },
            highest_vgpr: if is_kernel { 3 } else { rng.u32(50..62) },
            locals: rng.u32(..3) * rng.u32(1..60),
            calls: (0..fan_out).map(|_| later(rng)).collect(),
            indirect: fan_out > 0 && rng.u8(..8) == 0,
        }
    };
    (0..FUNCTIONS).map(function).collect()
}

fn source(file: usize, functions: &[Function]) -> String {
    let mut text = String::from("extern int (*volatile table[2])(int *);\n");
    for index in KERNELS..FUNCTIONS {
        writeln!(text, "__attribute__((noinline)) int f{index}(int *p);").unwrap();
    }
    if file == 1 {
        writeln!(
            text,
            "int (*volatile table[2])(int *) = {{f{}, f{}}};",
            FUNCTIONS - 1,
            FUNCTIONS - 2
        )
        .unwrap();
    }
    for (index, function) in functions.iter().enumerate().filter(|(_, f)| f.file == file) {
        let (kind, result) = match index < KERNELS {
            true => (
                r#"__attribute__((amdgpu_kernel, visibility("protected"))) void"#,
                "*p =",
            ),
            false => ("int", "return"),
        };
        let register = format!("v{}", function.highest_vgpr);
        writeln!(text, "{kind} f{index}(int *p) {{ int sum = 0;").unwrap();
        writeln!(
            text,
            r#"__asm__ volatile("v_mov_b32 {register}, 0" ::: "{register}");"#
        )
        .unwrap();
        if function.locals > 0 {
            writeln!(
                text,
                "volatile int a[{}]; a[p[1]] = 1; sum += a[p[2]];",
                function.locals
            )
            .unwrap();
        }
        for callee in &function.calls {
            writeln!(
                text,
                "for (int i = 0; i < p[3]; i++) sum += f{callee}(p + i);"
            )
            .unwrap();
        }
        let last = if function.indirect {
            "table[sum & 1](p)"
        } else {
            "sum"
        };
        writeln!(text, "{result} {last}; }}").unwrap();
    }
    text
}

fn callees(function: &Function) -> Vec<usize> {
    let table = (FUNCTIONS - 2..FUNCTIONS).filter(|_| function.indirect);
    function.calls.iter().copied().chain(table).collect()
}

/// The most stack on any path that repeats no function, and whether some path does repeat one.
fn deepest(functions: &[Function], frames: &[u64], path: &mut Vec<usize>) -> (u64, bool) {
    let here = *path.last().unwrap();
    let (mut below, mut recursive) = (0, false);
    for callee in callees(&functions[here]) {
        if path.contains(&callee) {
            recursive = true;
            continue;
        }
        path.push(callee);
        let (stack, cycle) = deepest(functions, frames, path);
        path.pop();
        (below, recursive) = (below.max(stack), recursive || cycle);
    }
    (frames[here] + below, recursive)
}

fn assert_sound(
    sandbox: &Sandbox,
    file: &str,
    functions: &[Function],
    frames: &[u64],
    exact: bool,
) {
    let kernels = readback::kernels(&sandbox.read(file));
    for index in 0..KERNELS {
        let kernel = &kernels[&format!("f{index}")];
        let mut reached = BTreeSet::from([index]);
        for _ in functions {
            reached.extend(reached.clone().iter().flat_map(|&f| callees(&functions[f])));
        }
        let vgprs = reached
            .iter()
            .map(|&f| functions[f].highest_vgpr + 1)
            .max()
            .unwrap();
        assert!(
            kernel.get(".vgpr_count") >= vgprs.into(),
            "{file}: f{index}"
        );
        let (stack, recursive) = deepest(functions, frames, &mut vec![index]);
        assert!(kernel.get("scratch") >= stack, "{file}: f{index}");
        assert!(
            kernel.get("dynamic_stack") >= recursive.into(),
            "{file}: f{index}"
        );
        if exact && !recursive {
            assert_eq!(
                (kernel.get("scratch"), kernel.get("dynamic_stack")),
                (stack, 0),
                "f{index}"
            );
        }
    }
}

fn mend(sandbox: &Sandbox, compiler: Compiler, gpu: &str, seed: u64) {
    let functions = random_program(&mut fastrand::Rng::with_seed(seed));
    let mut frames = vec![0; FUNCTIONS];
    for file in 0..FILES {
        sandbox.write(&format!("{file}.c"), source(file, &functions));
        sandbox.compile(
            compiler,
            gpu,
            &format!("{file}.c"),
            "-fstack-size-section -fstack-usage",
        );
        for line in String::from_utf8(sandbox.read(&format!("{file}.su")))
            .unwrap()
            .lines()
        {
            let fields: Vec<_> = line.split('\t').collect();
            let index: usize = fields[0].rsplit_once(":f").unwrap().1.parse().unwrap();
            frames[index] = fields[1].parse().unwrap();
        }
    }
    sandbox.lld("0.o 1.o 2.o -o stock");
    let report = sandbox.kdlink("check stock --format json").exits(1).json();
    let findings = report["code_objects"][0]["findings"].as_array().unwrap();
    let errors = findings
        .iter()
        .filter(|finding| finding["severity"] == "error");
    assert_eq!(errors.count(), KERNELS, "{findings:#?}");

    sandbox.kdlink("patch stock -o patched").exits(0);
    assert_sound(sandbox, "patched", &functions, &frames, false);
    // The default limit has no room for a trip round the larger cycles, which is a warning of its own.
    sandbox
        .kdlink("check patched --stack-limit 65536")
        .exits(0)
        .says("nothing wrong");
    assert_eq!(sandbox.kdlink("patch patched -o again").exits(0).stdout, "");
    assert!(sandbox.read("patched") == sandbox.read("again"));

    sandbox
        .kdlink("link 2.o 0.o 1.o --tighten -o tight")
        .exits(0);
    assert_sound(sandbox, "tight", &functions, &frames, true);
    sandbox
        .kdlink("check tight --stack-limit 65536")
        .exits(0)
        .says("nothing wrong");

    // Reading the objects without a linker must come to what the linked file does.
    let [objects, linked] = ["0.o 1.o 2.o", "stock"].map(|input| {
        sandbox
            .kdlink(&format!("report {input} --format json"))
            .json()
    });
    for index in 0..KERNELS {
        let required = |report: &serde_json::Value| {
            named(&report["code_objects"][0]["kernels"], &format!("f{index}"))["required"].clone()
        };
        assert_eq!(required(&objects), required(&linked));
    }
}

#[needs(llvm)]
fn check_finds_and_patch_mends_what_lld_left_too_small() {
    let gpus = [
        "gfx900", "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201",
    ];
    let compilers = [
        Compiler::Clang19,
        Compiler::Clang22,
        Compiler::ObjectLinking,
    ];
    let runs: Vec<_> = compilers
        .into_iter()
        .flat_map(|compiler| gpus.map(|gpu| (compiler, gpu)))
        .collect();
    runs.par_iter()
        .enumerate()
        .for_each(|(seed, &(compiler, gpu))| {
            println!("seed {seed}: {compiler:?} for {gpu}");
            mend(&Sandbox::new(), compiler, gpu, seed as u64);
        });
}
