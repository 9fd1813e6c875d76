use std::process::Command;

use needs::needs;

use super::*;
use crate::tools;

const SOURCE: &str = r#"
    extern int elsewhere(int), counter;
    int plain(int x) { asm("v_mov_b32 %0, %1 ; a0" : "=v"(x) : "v"(x)); return elsewhere(counter + x); }
    #ifdef CONSTRAINTS
    int parked(int x) { asm volatile("" CONSTRAINTS); return x; }
    #endif
    #ifdef LDS
    static __attribute__((address_space(3), loader_uninitialized)) volatile int tile[9];
    __attribute__((noinline)) int user(int i) { return tile[i]; }
    int other_name(int) __attribute__((alias("user")));
    int caller(int i) { return plain(i) + other_name(i); }
    int (*table)(int) = caller;
    int by_table(int i) { return table(i); }
    #endif"#;

fn compile(clang: &str, flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.c"), SOURCE).unwrap();
    let attributes =
        DORMANT_ATTRIBUTES.map(|name| ["-Xclang", "-default-function-attr", "-Xclang", name]);
    let common = "--no-default-config --target=amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -O2 -g -c -emit-llvm a.c -o a.bc";
    tools::run(
        Command::new(tools::find(clang))
            .current_dir(&folder)
            .args(common.split(' '))
            .args(attributes.concat())
            .args(flags),
    );
    std::fs::read(folder.path().join("a.bc")).unwrap()
}

/// What one of LLVM's own readers prints.
fn dump(tool: &str, flag: &str, bytes: &[u8]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    tools::run(Command::new(tools::find(tool)).arg(flag).arg(file.path()))
}

#[needs(llvm)]
fn symbols_and_producer_are_read() {
    for version in [19, 22, 23] {
        let bytes = compile(&format!("clang-{version}"), &["-flto=thin"]);
        let bitcode = Bitcode::read(&bytes).unwrap();
        assert_eq!(bitcode.producer, Some(version));
        assert!(bitcode.defined_functions().eq(["plain"]));
        assert!(bitcode.declared_functions().eq(["elsewhere"]));
        assert!(bitcode.variables().any(|name| name == "counter"));
        assert!(bitcode.can_be_thin() && !bitcode.names_agprs);
    }
}

#[needs(llvm)]
fn every_spelling_of_an_agpr_is_found() {
    for constraints in [
        r#":"+a"(x)"#,
        r#":"=&a"(x)"#,
        r#"::"{a3}"(x)"#,
        r#":::"a5""#,
    ] {
        let bytes = compile("clang-22", &[&format!("-DCONSTRAINTS={constraints}")]);
        let bitcode = Bitcode::read(&bytes).unwrap();
        assert!(
            bitcode.names_agprs && !bitcode.can_be_thin(),
            "{constraints}"
        );
    }
}

#[needs(llvm)]
fn the_users_of_lds_are_found_and_without_a_summary_all_may_be() {
    for (clang, lto) in [
        ("clang-19", "-flto=thin"),
        ("clang-22", "-flto=thin"),
        ("clang-23", "-flto=full"),
        ("clang-22", "-fno-lto"),
    ] {
        let bytes = compile(clang, &["-DLDS", lto]);
        let bitcode = Bitcode::read(&bytes).unwrap();
        let users = LdsUsers::among(&[&bitcode]);
        let found = ["user.llvm.7", "caller", "by_table", "plain", "elsewhere"]
            .map(|name| users.contains(name));
        assert_eq!(
            found,
            [true, true, true, bitcode.references.is_none(), false],
            "{clang} {lto}"
        );
        assert!(lto != "-flto=thin" || bitcode.references.is_some());
    }
}

#[needs(llvm)]
fn llvm_reads_the_changes() {
    let mut bytes = compile("clang-22", &["-flto=thin"]);
    let bitcode = Bitcode::read(&bytes).unwrap();
    for (lto, block) in [
        (Lto::Full, "<FULL_LTO_GLOBALVAL_SUMMARY_BLOCK"),
        (Lto::Thin, "<GLOBALVAL_SUMMARY_BLOCK"),
    ] {
        bitcode.choose(lto, &mut bytes);
        assert!(dump("llvm-bcanalyzer-22", "--dump", &bytes).contains(block));
    }
    bitcode.wake_attributes(&mut bytes);
    let text = dump("llvm-dis-22", "-o=-", &bytes);
    assert!(text.contains(r#""amdgpu-agpr-alloc"="0""#) && !text.contains("\"kdlink-"));
    assert!(!text.contains("EnableSplitLTOUnit"));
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
