//! Kernels whose frames are read without a trace, against a trace.

use needs::needs;
use rayon::prelude::*;

use super::assembly::with_image;
use super::compiled::TARGETS;
use super::{build, link};
use crate::code::layout::CodeLayout;
use crate::code::{CodeFunction, Survey, spills};
use crate::elf::Elf;
use crate::image::{Image, KernelSite};
use crate::tools;

const KERNELS: &str = r#"
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
#define ARRAY(name, size) KERNEL name(int *p, int n) { \
  int a[size]; a[1] = n; a[size - 1] = p[0]; if (n > 3) a[n] = 2; \
  __asm__ volatile("" :: "v"((__attribute__((address_space(5))) int *)a) : "memory"); p[1] = a[p[2]] + a[5]; }
ARRAY(small, 16)
ARRAY(large, 900)
ARRAY(past_any_offset, 9000)
__attribute__((amdgpu_num_vgpr(24))) KERNEL spills(volatile int *p) {
  int a[64];
  _Pragma("unroll") for (int i = 0; i < 64; i++) a[i] = p[i];
  _Pragma("unroll") for (int i = 0; i < 64; i++) p[i] = a[63 - i];
}
KERNEL grows(int *p, int n) { volatile int *a = __builtin_alloca(n); volatile int b[4]; b[3] = a[n / 8]; *p = b[3]; }
"#;

/// The frame, once both ways agree on it, and whether it needed no trace.
#[track_caller]
fn read(image: &Image, kernel: &KernelSite) -> (u32, bool) {
    let survey = Survey::of(image).unwrap();
    let (quick, traced) = survey.both_ways(kernel.entry).unwrap();
    let facts = |of: &CodeFunction| {
        (
            of.frame,
            of.vgprs,
            of.dynamic_alloca,
            of.obstacle,
            of.takes_addresses.clone(),
        )
    };
    assert_eq!(
        facts(quick),
        facts(&traced),
        "{} for {}",
        kernel.name,
        image.target
    );
    let layout = CodeLayout::new(image, image.target.processor.isa().unwrap());
    let extent = layout.extent_at(kernel.entry).unwrap();
    let code = layout.code(extent.start..extent.limit);
    let scanned = layout
        .decoder(kernel.launch.wave)
        .scan_kernel(code, spills::stack_accesses(kernel));
    let untraced =
        spills::at_constant_addresses(&layout, extent, kernel, &scanned.scan, &scanned.found);
    (quick.frame.value, untraced.is_some())
}

#[needs(llvm)]
fn compiled_kernels_have_the_frames_that_a_trace_finds() {
    let (clang, lld) = (tools::find("clang-22"), tools::find("ld.lld-22"));
    TARGETS.par_iter().for_each(|target| {
        for level in ["-O0", "-O2"] {
            let flags = Vec::from_iter(target.split_whitespace().chain([level]));
            let file = link(&lld, &build(&clang, "in.c", KERNELS, &flags), &[]);
            let elf = Elf::parse(&file).unwrap();
            let image = Image::of_linked(&elf, &[]).unwrap();
            for kernel in &image.kernels {
                let found = read(&image, kernel);
                if level == "-O2" && target.ends_with("gfx1100") && kernel.name == "spills" {
                    assert!(matches!(found, (64.., true)), "{}: {found:?}", kernel.name);
                }
            }
        }
    });
}

#[needs(llvm)]
fn a_value_that_an_address_depends_on_is_traced() {
    let store = "buffer_store_dword v0, off";
    for (processor, code, expected) in [
        (
            "gfx1100",
            "scratch_store_b64 off, v[0:1], off offset:120".to_owned(),
            (128, true),
        ),
        (
            "gfx1100",
            "s_movk_i32 s5, 64; scratch_store_b32 off, v0, s5 offset:8".to_owned(),
            (76, false),
        ),
        (
            "gfx1100",
            "scratch_store_b32 v1, v0, s5 offset:80".to_owned(),
            (4, true),
        ),
        (
            "gfx1100",
            "s_branch 2; scratch_store_b32 off, v0, off offset:80".to_owned(),
            (0, false),
        ),
        (
            "gfx900",
            format!("s_add_u32 s0, s0, s9; {store}, s[0:3], 0 offset:8"),
            (12, true),
        ),
        (
            "gfx900",
            format!("{store}, s[0:3], 64 offset:8"),
            (13, true),
        ),
        ("gfx900", format!("{store}, s[4:7], 0 offset:8"), (0, true)),
        (
            "gfx900",
            format!("s_mov_b32 s2, -1; {store}, s[0:3], 0 offset:8"),
            (0, false),
        ),
        (
            "gfx900",
            format!("s_mov_b32 s42, s2; {store}, s[40:43], 0 offset:8"),
            (12, false),
        ),
    ] {
        let buffer = if processor == "gfx900" {
            ", \".amdhsa_user_sgpr_private_segment_buffer 1\""
        } else {
            ""
        };
        // A kernel that does not fit its descriptor is always traced.
        let room = "\".amdhsa_private_segment_fixed_size 256\"";
        let source = format!("kernel k, {room}{buffer}; {code}; s_endpgm; sized k");
        with_image(processor, &source, |image| {
            assert_eq!(read(image, &image.kernels[0]), expected, "{code}");
        });
    }
}

#[needs(llvm)]
fn an_access_that_cannot_run_is_no_excess() {
    for before in [
        "s_cmp_ge_i32 1, 0; s_cbranch_scc1 1f",
        "s_cbranch_execz 1f; s_code_end",
    ] {
        let source = format!(
            "kernel k, \".amdhsa_private_segment_fixed_size 8\"; {before}
            scratch_store_b32 off, v0, off offset:400
            1:; scratch_store_b32 off, v0, off offset:4; s_endpgm; sized k"
        );
        with_image("gfx1100", &source, |image| {
            assert_eq!(read(image, &image.kernels[0]).0, 8, "{before}");
        });
    }
}
