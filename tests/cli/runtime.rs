//! The real ROCr loads what kdlink wrote, and reports the sizes that were written.
//!
//! The expected scratch sizes are sums of the frames that clang prints with `-fstack-usage`.

use goblin::elf::Elf;
use needs::needs;
use rayon::prelude::*;

use crate::readback;
use crate::rocr::{self, Sizes};
use crate::sandbox::{Compiler, Sandbox};

const KERNELS: &str = r#"
    #define KERNEL __attribute__((amdgpu_kernel, visibility("protected")))
    void outer(int), recursive(int);
    KERNEL void chain(int n) { outer(n); }
    KERNEL void cycle(int n) { recursive(n); }
    KERNEL void alone(int n) {}"#;
const NAMES: [&str; 3] = ["chain", "cycle", "alone"];

/// clang 22 gives these frames of 4,004, 416 and 224 bytes, on each of the four GPUs.
const CALLEES: &str = "
    __attribute__((noinline)) void inner(int n) { volatile int a[1000]; a[n] = 1; }
    void outer(int n) { volatile int a[100]; inner(n); a[n] = 1; }
    void recursive(int n) { volatile int a[50]; if (n) recursive(n - 1); a[n] = 1; }";
const CORRECTED: [Option<Sizes>; 3] = [fixed_stack(4420), dynamic_stack(224), fixed_stack(0)];

const fn fixed_stack(scratch: u32) -> Option<Sizes> {
    Some(Sizes {
        scratch,
        lds: 0,
        dynamic_stack: false,
    })
}

const fn dynamic_stack(scratch: u32) -> Option<Sizes> {
    Some(Sizes {
        scratch,
        lds: 0,
        dynamic_stack: true,
    })
}

fn on_each_gpu(test: impl Fn(&Sandbox, &str) + Sync) {
    ["gfx90a", "gfx942", "gfx1100", "gfx1201"]
        .into_par_iter()
        .for_each(|gpu| test(&Sandbox::new(), gpu));
}

/// Makes `kernels.o` and `callees.o`. Under object linking the compiler makes no guess at a callee,
/// so the kernels start with no scratch and no dynamic stack.
fn compile_program(sandbox: &Sandbox, gpu: &str) {
    sandbox.write("kernels.c", KERNELS);
    sandbox.write("callees.c", CALLEES);
    sandbox.compile(Compiler::ObjectLinking, gpu, "kernels.c", "");
    sandbox.compile(Compiler::Clang22, gpu, "callees.c", "-fstack-size-section")
}

fn section_size(file: &[u8], name: &str) -> Option<u64> {
    let elf = Elf::parse(file).unwrap();
    let mut sections = elf.section_headers.iter();
    let section = sections.find(|section| &elf.shdr_strtab[section.sh_name] == name)?;
    Some(section.sh_size)
}

#[needs(llvm, rocr)]
fn link_and_patch_correct_what_lld_leaves_short() {
    on_each_gpu(|sandbox, gpu| {
        compile_program(sandbox, gpu);
        sandbox.lld("kernels.o callees.o -o stock");
        let stock = rocr::load(sandbox, gpu, "stock", NAMES);
        assert_eq!(stock, [fixed_stack(0); 3], "{gpu}");

        sandbox
            .kdlink("link kernels.o callees.o -o linked")
            .exits(0);
        sandbox.kdlink("patch stock -o patched").exits(0);
        for file in ["linked", "patched"] {
            let sizes = rocr::load(sandbox, gpu, file, NAMES);
            assert_eq!(sizes, CORRECTED, "{gpu} {file}");
        }
    });
}

#[needs(llvm, rocr)]
fn kept_facts_do_not_disturb_the_loader() {
    on_each_gpu(|sandbox, gpu| {
        compile_program(sandbox, gpu);
        sandbox
            .kdlink("link kernels.o callees.o -o out --keep-facts")
            .exits(0);
        assert!(section_size(&sandbox.read("out"), ".kdlink.info").is_some());
        assert_eq!(rocr::load(sandbox, gpu, "out", NAMES), CORRECTED, "{gpu}");
    });
}

/// A scratch size above 65,535 takes four more bytes than 0 in the note. With one input object
/// there is no second note to merge with, so the room has to be found elsewhere.
#[needs(llvm, rocr)]
fn a_note_that_outgrew_its_place_still_loads() {
    let source = r#"
        __attribute__((noinline)) void large(int n) { volatile int a[20000]; a[n] = 1; }
        __attribute__((amdgpu_kernel, visibility("protected"))) void k(int n) { large(n); }"#;
    on_each_gpu(|sandbox, gpu| {
        sandbox.write("k.c", source);
        sandbox.compile(Compiler::ObjectLinking, gpu, "k.c", "-fstack-size-section");
        sandbox.lld("k.o -o stock");
        let stock = rocr::load(sandbox, gpu, "stock", ["k"]);
        assert_eq!(stock, [fixed_stack(0)], "{gpu}");

        sandbox.kdlink("link k.o -o linked").exits(0);
        sandbox.kdlink("patch stock -o patched").exits(0);
        let note_size = |file| section_size(&sandbox.read(file), ".note").unwrap();
        for file in ["linked", "patched"] {
            assert!(note_size(file) > note_size("stock"), "{gpu} {file}");
            let sizes = rocr::load(sandbox, gpu, file, ["k"]);
            assert_eq!(sizes, [fixed_stack(80_004)], "{gpu} {file}");
            // ROCr takes its sizes from the descriptor alone, so the note needs another reader.
            let kernel = &readback::kernels(&sandbox.read(file))["k"];
            assert_eq!(kernel.get(".private_segment_fixed_size"), 80_004);
        }
    });
}

#[needs(llvm, rocr)]
fn lds_that_was_laid_out_at_link_time_is_reported() {
    let callee = "
        __attribute__((device)) int far(int *p) {
          __attribute__((shared)) int tile[1000]; tile[p[0]] = p[2]; return tile[p[1]];
        }";
    let kernels = r#"
        __attribute__((device)) int far(int *p);
        extern "C" __attribute__((global)) void callee_only(int *p) { *p = far(p); }
        extern "C" __attribute__((global)) void both(int *p) {
          __attribute__((shared)) int own[64]; own[p[0]] = far(p); *p = own[p[1]];
        }"#;
    on_each_gpu(|sandbox, gpu| {
        for (name, source) in [("kernels.hip", kernels), ("far.hip", callee)] {
            sandbox.write(name, source);
            sandbox.compile(Compiler::ObjectLinking, gpu, name, "");
        }
        sandbox.kdlink("link kernels.o far.o -o out").exits(0);
        let sizes = rocr::load(sandbox, gpu, "out", ["callee_only", "both"]);
        assert_eq!(sizes.map(|sizes| sizes.unwrap().lds), [4000, 4256], "{gpu}");
    });
}

/// The note and the static symbol table still name the kernel, but ROCr needs it exported.
#[needs(llvm, rocr)]
fn a_kernel_whose_descriptor_is_hidden_is_not_found() {
    let sandbox = &Sandbox::new();
    compile_program(sandbox, "gfx942");
    sandbox.write("exports", "{ local: chain.kd; };");
    sandbox
        .kdlink("link kernels.o callees.o -o out -- --version-script=exports")
        .exits(0);
    assert!(sandbox.tool("llvm-nm-22 out").contains(" r chain.kd\n"));
    let sizes = rocr::load(sandbox, "gfx942", "out", ["chain", "cycle"]);
    assert_eq!(sizes, [None, dynamic_stack(224)]);
}
