use std::process::Command;

use needs::needs;

use super::*;
use crate::tools;

const SOURCE: &str = r#"
    extern int elsewhere(int);
    __attribute__((address_space(3), loader_uninitialized)) volatile int tile[9];
    extern __attribute__((address_space(3))) volatile int rest[];
    int plain(int x) { asm volatile(ASSEMBLY); return elsewhere(tile[x] + rest[x]); }"#;

fn compile(clang: &str, flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.c"), SOURCE).unwrap();
    let common = "--no-default-config --target=amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -O2 -g -w -c -emit-llvm \
                  -DASSEMBLY=\"s_endpgm\" a.c -o a.bc";
    let mut clang = Command::new(tools::find(clang));
    tools::run(
        clang
            .current_dir(&folder)
            .args(common.split(' '))
            .args(flags),
    );
    std::fs::read(folder.path().join("a.bc")).unwrap()
}

#[needs(llvm)]
fn symbols_producer_and_triple_are_read() {
    for version in [19, 22, 23] {
        let bitcode =
            Bitcode::read(&compile(&format!("clang-{version}"), &["-flto=thin"])).unwrap();
        assert_eq!(
            (bitcode.producer, &*bitcode.triple),
            (Some(version), "amdgcn-amd-amdhsa")
        );
        assert_eq!(bitcode.defined_functions, ["plain"]);
        let mut variables = Vec::from_iter(
            bitcode
                .lds_variables
                .iter()
                .map(|it| (&*it.name, it.has_size)),
        );
        variables.sort_unstable();
        assert_eq!(variables, [("rest", false), ("tile", true)]);
        assert!(bitcode.is_thin && !bitcode.includes_files);
    }
}

#[needs(llvm)]
fn assembly_that_includes_a_file_is_found() {
    for directive in ["include", "incbin"] {
        let flag = format!(r#"-DASSEMBLY=".{directive} \"file\"""#);
        let bitcode = Bitcode::read(&compile("clang-22", &[&flag])).unwrap();
        assert!(bitcode.includes_files && !bitcode.is_thin, "{directive}");
    }
}

#[needs(llvm)]
fn damaged_bitcode_is_read_or_refused() {
    let original = compile("clang-22", &["-flto=thin"]);
    let (mut rng, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..2000 {
        let mut bytes = original.clone();
        for _ in 0..rng.usize(1..8) {
            bytes[rng.usize(..original.len())] = [0, 0xff, rng.u8(..)][rng.usize(..3)];
        }
        fuzz(&bytes);
        refused += usize::from(Bitcode::read(&bytes).is_none());
    }
    assert!(
        (100..1900).contains(&refused),
        "{refused} of 2000 were refused"
    );
}
