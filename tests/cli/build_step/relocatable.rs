//! `-r` gives an object that links as its parts would, or is refused.

use needs::needs;

use super::*;
use crate::sandbox::Compiler;

fn add_chain(sandbox: &Sandbox) {
    sandbox.write(
        "kernel.c",
        "int middle(int); __attribute__((amdgpu_kernel)) void k(int *p) { *p = middle(*p); }",
    );
    sandbox.write(
        "middle.c",
        "int leaf(int); int middle(int i) { return leaf(i) + 1; }",
    );
    sandbox.write(
        "leaf.c",
        r#"int leaf(int i) {
             volatile int frame[100];
             __asm__ volatile("" ::: "v119");
             __asm__ volatile("v_mov_b32 v119, 0");
             frame[i] = i;
             return frame[3];
           }"#,
    );
}

#[needs(llvm)]
fn a_merged_object_links_as_its_parts_do() {
    let sandbox = &Sandbox::new();
    add_chain(sandbox);
    for compiler in [Compiler::Clang22, Compiler::ObjectLinking] {
        for source in ["kernel.c", "middle.c", "leaf.c"] {
            sandbox.compile(compiler, "gfx942", source, "-fstack-size-section");
        }
        quiet(sandbox.kdlink("ld -shared kernel.o middle.o leaf.o -o want"));
        assert_eq!(field(sandbox, "want", "k", "vgprs"), 120);
        for (merged, rest) in [
            ("kernel.o middle.o", "leaf.o"),
            ("middle.o leaf.o", "kernel.o"),
        ] {
            quiet(sandbox.kdlink(&format!("ld -r {merged} -o merged.o")));
            quiet(sandbox.kdlink(&format!("ld -shared merged.o {rest} -o got")));
            for name in ["vgprs", "sgprs", "scratch", "dynamic_stack"] {
                let [got, want] = ["got", "want"].map(|file| field(sandbox, file, "k", name));
                assert_eq!(got, want, "{name} with {merged} from {compiler:?}");
            }
        }
    }
}

#[needs(llvm)]
fn a_merge_that_would_lose_facts_is_refused() {
    let sandbox = &Sandbox::new();
    sandbox.add_sample();
    add_chain(sandbox);
    add_lds_sources(sandbox);
    sandbox.write(
        "weak.c",
        "__attribute__((weak)) int leaf(int i) { return i; }",
    );
    sandbox.write(
        "baked.c",
        "int get(__attribute__((address_space(3))) int *p) { return *p; }",
    );
    for source in ["far.hip", "leaf.c", "weak.c"] {
        sandbox.compile(Compiler::ObjectLinking, "gfx942", source, "");
    }
    for source in ["kernel.c", "baked.c"] {
        sandbox.compile(Compiler::Clang22, "gfx942", source, "");
    }
    for (inputs, reason) in [
        ("far.o", "LDS variable"),
        (SAMPLE, "function types"),
        ("kernel.o leaf.o", "kernel.o was not"),
        ("weak.o leaf.o", "both describe `leaf`"),
        ("kernel.o baked.o", "LDS addresses in `get`"),
    ] {
        let run = sandbox.kdlink(&format!("ld -r {inputs} -o merged.o"));
        run.exits(2).says(reason).says("--whole-archive");
        assert!(!sandbox.path("merged.o").exists());
    }
}
