//! Code that compilers wrote, and the code of shipped libraries.

use std::collections::HashMap;
use std::process::Command;

use needs::needs;
use object::{FileFlags, Object, ObjectSection, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashSet;

use super::objdump::Comparison;
use super::{Setup, text_section};
use crate::isa::fuzzing::check_scan;
use crate::isa::{Scan, Uses};
use crate::target::Processor;
use crate::tools;

/// Touches most formats: calls, a stack, LDS, atomics, divergence, and 16-bit and 64-bit maths.
const SOURCE: &str = r"
typedef _Float16 half2 __attribute__((ext_vector_type(2)));
__attribute__((address_space(3), loader_uninitialized)) static float tile[256];
extern float outside(float);

__attribute__((amdgpu_kernel)) void work(float *f, double *d, half2 *h, long *l, short *s, int n) {
    int id = __builtin_amdgcn_workitem_id_x();
    volatile float stack[32];
    for (int i = id; i < n; i += 64) {
        stack[i & 31] = f[i] / f[i + 1] + 3.25f;
        tile[i & 255] = __builtin_sqrtf(stack[n & 31]);
        d[i] = d[i + 2] / (d[i + 3] + 1e-3);
        h[i] = h[i] * h[i + 1] + h[i + 2].yx;
        h[i + 9].y = h[i + 7].x / h[i + 8].y;
        s[i] = (s[i + 1] >> 3) * (signed char)s[i + 5];
        if (l[i] % n == 7)
            f[i] = outside(tile[__atomic_fetch_add(l, 0x123456789, __ATOMIC_SEQ_CST) & 255]);
    }
}";

fn compile(clang: &str, setup: Setup) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("work.c"), SOURCE).unwrap();
    let mut clang = Command::new(tools::find(clang));
    clang.current_dir(&folder).args([
        "--target=amdgcn-amd-amdhsa",
        "-nogpulib",
        "-O2",
        "-c",
        "work.c",
    ]);
    clang.args(setup.wave64.then_some("-mwavefrontsize64"));
    tools::run(clang.arg(format!("-mcpu={}", setup.processor)));
    let object = std::fs::read(folder.path().join("work.o")).unwrap();
    text_section(&object).to_vec()
}

#[needs(llvm)]
fn reads_what_compilers_write() {
    let both = "gfx803 gfx900 gfx90a gfx942 gfx1010 gfx1030/64 gfx1100 gfx1201/64";
    let compilers = [
        ("clang-19", both),
        ("clang-22", "gfx908 gfx950 gfx1151/64 gfx1200 gfx1250"),
        (
            "clang-23",
            "gfx942 gfx1100 gfx1154 gfx1170 gfx1201 gfx1251 gfx12-5-generic",
        ),
    ];
    let mut comparison = Comparison::default();
    for (clang, setups) in compilers {
        for setup in setups.split(' ').map(Setup::named) {
            let code = compile(clang, setup);
            let scan = check_scan(setup.decoder(), &code);
            assert_eq!(scan.unknown_at, None, "{clang} {setup:?}");
            assert_eq!(scan.wave64(), Some(setup.wave64), "{clang} {setup:?}");
            for expected in [
                Uses::LDS,
                Uses::GET_PC,
                Uses::SWAP_PC,
                Uses::SCRATCH | Uses::BUFFER | Uses::FLAT,
            ] {
                assert!(scan.uses.any(expected), "{clang} {setup:?} {expected:?}");
            }
            if setup.is_in_llvm_22() {
                comparison.add(setup, &code);
            }
        }
    }
    comparison.assert_agreement();
    assert_eq!((comparison.invalid_by_llvm_too, comparison.crashes), (0, 0));
}

/// A code object's processor, at the wave size of its first kernel.
fn setup_of(file: &object::File) -> Option<Setup> {
    let FileFlags::Elf { e_flags, .. } = file.flags() else {
        return None;
    };
    let processor = Processor::by_mach(e_flags.0 & 0xff)?;
    let descriptor = file
        .symbols()
        .find(|s| s.name().is_ok_and(|name| name.ends_with(".kd")))?;
    let section = file.section_by_index(descriptor.section_index()?).ok()?;
    let descriptor = section.data_range(descriptor.address(), 64).ok()??;
    Some(Setup {
        processor: processor.name(),
        isa: processor.isa()?,
        wave64: descriptor[57] & 4 == 0,
    })
}

/// Each function's code, up to the next function where its symbol has no size.
fn functions<'a>(file: &object::File<'a>) -> Vec<&'a [u8]> {
    let text = file.section_by_name(".text").unwrap();
    let symbols = file
        .symbols()
        .filter(|symbol| symbol.kind() == SymbolKind::Text);
    let mut spans: Vec<_> = symbols
        .map(|symbol| (symbol.address(), symbol.size()))
        .collect();
    spans.push((text.address() + text.size(), 0));
    spans.sort_unstable();
    let code = spans.array_windows().map(|&[(start, size), (next, _)]| {
        let size = if size == 0 { next - start } else { size };
        text.data_range(start, size).unwrap().unwrap()
    });
    code.collect()
}

/// `KDLINK_CODE_OBJECTS=FOLDER cargo test --release shipped -- --ignored --nocapture`
///
/// LLVM is slow, so it sees each distinct encoding once.
#[needs(llvm)]
#[ignore = "needs a folder of code objects"]
fn agrees_with_llvm_on_shipped_code_objects() {
    let folder = std::env::var("KDLINK_CODE_OBJECTS").expect("KDLINK_CODE_OBJECTS names a folder");
    let mut distinct: HashMap<Setup, FxHashSet<Vec<u8>>> = HashMap::new();
    let (mut scans, mut instructions, mut faults) = (Vec::<Scan>::new(), 0, 0);
    let entries = walkdir::WalkDir::new(folder)
        .into_iter()
        .map(Result::unwrap);
    for entry in entries.filter(|entry| entry.file_type().is_file()) {
        let bytes = std::fs::read(entry.path()).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        let Some(setup) = setup_of(&file) else {
            println!("{}: no kernel, or no decoder", entry.path().display());
            continue;
        };
        let seen = distinct.entry(setup).or_default();
        for code in functions(&file) {
            let scan = check_scan(setup.decoder(), code);
            if scan.unknown_at.is_some() || scan.wave64() == Some(!setup.wave64) {
                let words = scan.unknown_at.and_then(|at| code[at..].first_chunk::<8>());
                println!("{}: {scan:?} {words:02x?}", entry.path().display());
                faults += 1;
            }
            for (offset, instruction) in setup.decoder().instructions(&code[..scan.code_size]) {
                let own = &code[offset..offset + instruction.map_or(0, |found| found.len())];
                if !seen.contains(own) {
                    seen.insert(own.to_vec());
                }
                instructions += 1;
            }
            scans.push(scan);
        }
    }
    let tell_wave = scans.iter().filter(|scan| scan.wave64().is_some()).count();
    println!(
        "{instructions} instructions in {} functions, {tell_wave} of which show their wave size",
        scans.len()
    );

    let mut comparison = Comparison::default();
    for (setup, seen) in distinct
        .into_iter()
        .filter(|(setup, _)| setup.is_in_llvm_22())
    {
        let code: Vec<u8> = seen.into_iter().flatten().collect();
        comparison.add(setup, &code);
    }
    comparison.assert_agreement();
    assert!(comparison.agreed > 0);
    assert_eq!(
        (faults, comparison.invalid_by_llvm_too, comparison.crashes),
        (0, 0, 0)
    );
}
