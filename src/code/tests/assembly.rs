//! Hand-written code: no sizes, local subroutines, jump tables, and jumps that look alike.

use needs::needs;

use super::{build, link, name, names};
use crate::code::{self, CallRole, CodeFunction, Survey};
use crate::elf::Elf;
use crate::image::Image;
use crate::program::Figure;
use crate::target::Wave;
use crate::tools;

const MACROS: &str = r"
.macro function name
  .type \name,@function
  \name:
.endm
.macro sized name
  .size \name, . - \name
.endm
.macro kernel name, first, second, third
  .pushsection .rodata
  .p2align 6
  .amdhsa_kernel \name
    .amdhsa_next_free_vgpr 16
    .amdhsa_next_free_sgpr 64
    \first
    \second
    \third
  .end_amdhsa_kernel
  .popsection
  .p2align 8
  .protected \name
  .globl \name
  function \name
.endm
.macro address low, to
  s_getpc_b64 s[\low:\low+1]
  s_add_u32 s[\low], s[\low], \to@rel32@lo+4
  s_addc_u32 s[\low+1], s[\low+1], \to@rel32@hi+12
.endm
.macro call to
  address 16, \to
  s_swappc_b64 s[30:31], s[16:17]
.endm
.macro leaf name, vgpr
  function \name
  v_mov_b32 v[\vgpr], 0
  s_setpc_b64 s[30:31]
  sized \name
.endm
.text
";

/// Assembles and links `source`, in which `;` separates instructions.
fn assemble(processor: &str, source: &str) -> Vec<u8> {
    let (clang, lld) = (tools::find("clang-22"), tools::find("ld.lld-22"));
    let source = format!("{MACROS}{}\n", source.replace(';', "\n"));
    let object = build(&clang, "in.s", &source, &[&format!("-mcpu={processor}")]);
    link(&lld, &object, &[])
}

pub(super) fn with_image(processor: &str, source: &str, test: impl FnOnce(&Image)) {
    let file = assemble(processor, source);
    test(&Image::of_linked(&Elf::parse(&file).unwrap(), &[]).unwrap());
}

/// What matters of a function, in a line. `+` marks a lower bound.
fn summary(image: &Image, function: &CodeFunction) -> String {
    let figure = |of: Figure| format!("{}{}", of.value, if of.exact { "" } else { "+" });
    let mut line = format!(
        "{}: v{}",
        name(image, function.address),
        figure(function.vgprs)
    );
    if function.frame.value > 0 || (!function.frame.exact && function.vgprs.exact) {
        line += &format!(" frame {}", figure(function.frame));
    }
    for (label, list) in [
        ("calls", &function.calls),
        ("takes", &function.takes_addresses),
    ] {
        if !list.is_empty() {
            line += &format!(" {label} {}", names(image, list).join(","));
        }
    }
    for (label, holds) in [
        (" indirect", function.calls_indirectly),
        (" alloca", function.dynamic_alloca),
        (" unknown", function.obstacle.is_some()),
        (" wave32", function.wave == Some(Wave::W32)),
        (" wave64", function.wave == Some(Wave::W64)),
    ] {
        line += if holds { label } else { "" };
    }
    line
}

#[track_caller]
fn expect_on(processor: &str, source: &str, expected: &[&str]) {
    let mut found = None;
    with_image(processor, source, |image| {
        let functions = code::read_both_ways(image).functions;
        found = Some(Vec::from_iter(functions.iter().map(|f| summary(image, f))));
    });
    assert_eq!(found.unwrap(), expected);
}

#[track_caller]
fn expect(source: &str, expected: &[&str]) {
    expect_on("gfx900", source, expected);
}

#[needs(llvm)]
fn what_follows_a_kernel_is_not_counted() {
    let rest = "s_endpgm; neighbour:; v_mov_b32 v99, 0; .long 0xffffffff";
    expect(&format!("kernel k; v_mov_b32 v3, 0; {rest}"), &["k: v4"]);
    expect(
        &format!("kernel k; v_mov_b32 v3, 0; {rest}; sized k"),
        &["k: v4"],
    );
    expect(
        "kernel k; s_endpgm; v_mov_b32 v99, 0; s_endpgm; sized k",
        &["k: v0"],
    );
}

#[needs(llvm)]
fn dead_code_is_not_counted_even_if_it_would_fit() {
    expect("kernel k; s_endpgm; v_mov_b32 v9, 0; s_endpgm", &["k: v0"]);
    expect(
        "kernel k; s_branch 1f; v_mov_b32 v9, 0; 1:; s_endpgm",
        &["k: v0"],
    );
    let literal_like_an_end = "v_mov_b32 v1, 0xbf810000; v_mov_b32 v9, 0";
    expect(
        &format!("kernel k; {literal_like_an_end}; s_endpgm"),
        &["k: v10"],
    );
}

#[needs(llvm)]
fn a_kernel_runs_on_past_other_symbols() {
    let source = "kernel k; top:; v_mov_b32 v1, 0; function part; v_mov_b32 v20, 0
        s_cbranch_scc0 top; s_endpgm";
    expect(source, &["k: v21", "part: v21"]);
    let source = "kernel k; s_cbranch_scc0 shared; s_endpgm; sized k
        kernel other; v_mov_b32 v30, 0; shared:; v_mov_b32 v20, 0; s_endpgm; sized other";
    expect(source, &["k: v21", "other: v31"]);
    expect(
        "kernel k; s_nop 0; sized k; v_mov_b32 v20, 0; s_endpgm",
        &["k: v21"],
    );
}

#[needs(llvm)]
fn nothing_runs_on_after_a_last_call_or_trap() {
    let source = "function f; call g; function h; s_trap 2; leaf g, 40";
    expect(source, &["f: v0 calls g", "h: v0", "g: v41"]);
}

#[needs(llvm)]
fn preloaded_arguments_give_a_second_entry() {
    let source = r#"kernel k, ".amdhsa_accum_offset 16", ".amdhsa_user_sgpr_kernarg_segment_ptr 1", ".amdhsa_user_sgpr_kernarg_preload_length 2"
        s_endpgm; .p2align 8; v_mov_b32 v9, 0; s_endpgm"#;
    expect_on("gfx942", source, &["k: v10"]);
}

#[needs(llvm)]
fn an_unknown_instruction_leaves_a_lower_bound() {
    let source = "kernel k; v_mov_b32 v3, 0; .long 0xffffffff; s_endpgm; sized k";
    expect(source, &["k: v4+ unknown"]);
}

#[needs(llvm)]
fn subroutines_within_a_kernel_are_not_calls() {
    let sites = "s_call_b64 s[4:5], routine;".repeat(20);
    let source = format!(
        "kernel k; {sites} address 8, routine; s_swappc_b64 s[4:5], s[8:9]; v_mov_b32 v12, 0
        s_endpgm; routine:; v_mov_b32 v7, 0; s_setpc_b64 s[4:5]; v_mov_b32 v99, 0"
    );
    expect(&source, &["k: v13"]);
}

#[needs(llvm)]
fn a_callee_may_return_through_any_pair_that_its_caller_links() {
    let callee = "function f; v_mov_b32 v7, 0; s_setpc_b64 s[4:5]";
    let linked = format!("kernel k; s_call_b64 s[4:5], f; s_endpgm; {callee}");
    expect(&linked, &["k: v0 calls f", "f: v8"]);
    let passed = format!("kernel k; call f; s_endpgm; {callee}");
    expect(&passed, &["k: v0 calls f", "f: v8 indirect"]);
}

#[needs(llvm)]
fn jump_tables_are_followed() {
    let jump = "address 4, table; s_add_u32 s4, s4, s9; s_addc_u32 s5, s5, 0; s_setpc_b64 s[4:5]";
    let cases = "a:; v_mov_b32 v5, 0; s_endpgm; b:; v_mov_b32 v9, 0; s_endpgm";
    let branches = format!("kernel k; {jump}; table:; s_branch a; s_branch b; {cases}");
    expect(&branches, &["k: v10"]);
    expect(
        &format!("kernel k; {jump}; table:; {cases}; sized k"),
        &["k: v10"],
    );
    expect(&format!("kernel k; {jump}; table:; {cases}"), &["k: v0+"]);
    let stored = format!(
        "kernel k; s_load_dwordx2 s[4:5], s[0:1], 0; s_setpc_b64 s[4:5]; {cases}; sized k
        .data; .quad a, b"
    );
    expect(&stored, &["k: v10"]);
}

#[needs(llvm)]
fn a_long_branch_of_either_sign_has_one_target() {
    let branch = |to| {
        format!(
            "s_getpc_b64 s[4:5]; 1:; s_add_i32 s6, {to} - 1b - 4, 4; s_cmp_ge_i32 s6, 0
            s_cbranch_scc1 2f; s_abs_i32 s6, s6; s_sub_u32 s4, s4, s6; s_subb_u32 s5, s5, 0
            s_setpc_b64 s[4:5]; 2:; s_add_u32 s4, s4, s6; s_addc_u32 s5, s5, 0; s_setpc_b64 s[4:5]"
        )
    };
    let (forward, back) = (branch("ahead"), branch("behind"));
    let source = format!("kernel k; {forward}; behind:; v_mov_b32 v9, 0; s_endpgm; ahead:; {back}");
    expect(&source, &["k: v10"]);
}

#[needs(llvm)]
fn a_condition_is_forgotten_once_it_is_replaced() {
    let source = "kernel k; s_cmp_ge_i32 1, 0; s_cmp_eq_u32 s4, 0; s_cbranch_scc1 1f; call f
        1:; s_endpgm; leaf f, 0";
    expect(source, &["k: v0 calls f", "f: v1"]);
}

#[needs(llvm)]
fn a_choice_of_callees_is_resolved() {
    let callees = "leaf a, 1; leaf b, 2";
    for choice in [
        "s_cselect_b64 s[4:5], s[4:5], s[6:7]",
        "s_cselect_b32 s4, s4, s6; s_cselect_b32 s5, s5, s7",
        "s_cbranch_scc0 1f; s_mov_b64 s[4:5], s[6:7]; 1:",
    ] {
        let source = format!(
            "kernel k; address 4, a; address 6, b; {choice}; s_swappc_b64 s[30:31], s[4:5]
            s_endpgm; {callees}"
        );
        expect(&source, &["k: v0 calls a,b", "a: v2", "b: v3"]);
    }
}

#[needs(llvm)]
fn more_callees_than_a_set_holds_are_all_taken() {
    let letters = || "abcdefghij".chars();
    let choices: String = letters()
        .map(|f| format!("address 4, {f}; s_cbranch_scc0 1f;"))
        .collect();
    let callees: String = letters().map(|f| format!("leaf {f}, 0;")).collect();
    let source =
        format!("kernel k; {choices} 1:; s_swappc_b64 s[30:31], s[4:5]; s_endpgm; {callees}");
    with_image("gfx900", &source, |image| {
        let kernel = &code::read_both_ways(image).functions[0];
        assert!(kernel.calls_indirectly);
        assert_eq!(kernel.takes_addresses.len(), 10);
    });
}

#[needs(llvm)]
fn an_address_is_taken_by_anything_but_a_call() {
    for (uses, effect) in [
        ("", "calls f"),
        ("v_mov_b32 v0, s41", "calls f takes f"),
        ("s_cmp_eq_u64 s[40:41], s[0:1]", "calls f takes f"),
        ("s_mov_b64 s[20:21], s[40:41]", "calls f takes f"),
        (
            "s_cselect_b64 s[40:41], s[40:41], s[8:9]",
            "calls f takes f indirect",
        ),
    ] {
        let source = format!(
            "kernel k; v_mov_b32 v0, 0; address 40, f; {uses}; s_swappc_b64 s[30:31], s[40:41]
            s_endpgm; leaf f, 0"
        );
        expect(&source, &[&format!("k: v1 {effect}"), "f: v1"]);
    }
}

#[needs(llvm)]
fn a_caller_saved_address_survives_unless_the_callee_writes_it() {
    let caller = "kernel k; address 4, f; s_swappc_b64 s[30:31], s[4:5]
        s_swappc_b64 s[30:31], s[4:5]; s_endpgm; function f";
    let keeps = format!("{caller}; s_setpc_b64 s[30:31]");
    expect(&keeps, &["k: v0 calls f", "f: v0"]);
    let writes = format!("{caller}; s_load_dwordx2 s[4:5], s[6:7], 0; s_setpc_b64 s[30:31]");
    expect(&writes, &["k: v0 calls f indirect", "f: v0"]);
}

#[needs(llvm)]
fn returns_are_told_from_indirect_tail_calls() {
    let spill = "v_writelane_b32 v0, s30, 0; v_writelane_b32 v0, s31, 1; s_mov_b64 s[30:31], 0";
    let reload = "v_readlane_b32 s4, v0, 0; v_readlane_b32 s5, v0, 1; s_setpc_b64 s[4:5]";
    let through_memory = "buffer_store_dword v0, off, s[0:3], s32 offset:8; v_mov_b32 v0, 0
        buffer_load_dword v0, off, s[0:3], s32 offset:8";
    for (body, expected) in [
        ("s_mov_b64 s[8:9], s[30:31]; s_setpc_b64 s[8:9]", "f: v0"),
        (&format!("{spill}; {reload}"), "f: v1"),
        (
            &format!("{spill}; {through_memory}; {reload}"),
            "f: v1 frame 12",
        ),
        (
            &format!("{spill}; v_mov_b32 v0, 0; {reload}"),
            "f: v1 indirect",
        ),
        (
            "s_mov_b64 s[30:31], s[4:5]; s_setpc_b64 s[30:31]",
            "f: v0 indirect",
        ),
        (
            "s_load_dwordx2 s[30:31], s[4:5], 0; s_setpc_b64 s[30:31]",
            "f: v0 indirect",
        ),
        (
            "s_load_dwordx2 s[4:5], s[4:5], 0; s_setpc_b64 s[4:5]",
            "f: v0 indirect",
        ),
    ] {
        expect(&format!("function f; {body}"), &[expected]);
    }
}

#[needs(llvm)]
fn a_function_that_only_data_points_to_is_found() {
    let source = "kernel k; s_endpgm; sized k; hidden:; v_mov_b32 v9, 0; s_setpc_b64 s[30:31]
        .data; .quad hidden";
    expect(source, &["k: v0", "hidden: v10"]);
}

#[needs(llvm)]
fn a_leaf_shows_its_frame_unless_an_address_escapes() {
    let store = "scratch_store_b64 off, v[0:1], off offset:120";
    expect_on(
        "gfx1100",
        &format!("kernel k; {store}; s_endpgm; sized k"),
        &["k: v2 frame 128"],
    );
    let source = "function f; scratch_load_b32 v0, v0, off offset:900; s_setpc_b64 s[30:31]
        function g; v_mov_b32 v0, s32; flat_store_b32 v[0:1], v0; s_setpc_b64 s[30:31]";
    expect_on("gfx1100", source, &["f: v1", "g: v2 frame 4+"]);
}

#[needs(llvm)]
fn s32_is_an_ordinary_register_outside_the_convention() {
    let source = "kernel k; s_movk_i32 s32, 0x400; s_call_b64 s[4:5], f; s_endpgm
        function f; s_add_u32 s32, s32, 64; s_add_u32 s32, s32, s8; s_setpc_b64 s[4:5]";
    expect(source, &["k: v0 calls f", "f: v0"]);
}

#[needs(llvm)]
fn the_wave_size_scales_a_frame_and_comes_from_code_or_callers() {
    let body = "s_addk_i32 s32, 0x800; buffer_load_dword v0, v0, s[0:3], 0 offen
        s_addk_i32 s32, 0xf800; s_setpc_b64 s[30:31]";
    let source = format!(
        r#"kernel narrow, ".amdhsa_wavefront_size32 1"; call a; s_endpgm
        kernel wide, ".amdhsa_wavefront_size32 0"; call b; s_endpgm
        function a; {body}; function b; {body}; function uncalled; {body}
        function proven; s_or_saveexec_b32 s4, -1; {body}"#
    );
    let expected = [
        "narrow: v0 calls a",
        "wide: v0 calls b",
        "a: v1 frame 64",
        "b: v1 frame 32",
        "uncalled: v1 frame 32+",
        "proven: v1 frame 64 wave32",
    ];
    expect_on("gfx1030", &source, &expected);
}

#[needs(llvm)]
fn symbols_that_all_run_into_each_other_are_covered_within_the_budget() {
    let chain: String = (0..2000)
        .map(|n| format!("function f{n}; v_mov_b32 v0, 0;"))
        .collect();
    with_image(
        "gfx900",
        &format!("{chain} v_mov_b32 v9, 0; s_endpgm"),
        |image| {
            let functions = code::read_both_ways(image).functions;
            let chained = functions.iter().filter(|f| !f.calls.is_empty()).count();
            assert!(chained > 0, "the budget was not reached");
            for pair in functions.windows(2) {
                assert!(pair[0].vgprs.value == 10 || pair[0].calls == [pair[1].address]);
            }
        },
    );
}

#[needs(llvm)]
fn the_graph_resolves_long_branches_and_marks_calls() {
    let source = "function f; s_mov_b64 s[40:41], s[30:31]; top:; call g; s_cbranch_scc0 out
        address 4, top; s_setpc_b64 s[4:5]
        out:; s_cbranch_scc0 tail; s_setpc_b64 s[40:41]
        tail:; address 4, g; s_setpc_b64 s[4:5]; sized f; leaf g, 0";
    with_image("gfx900", source, |image| {
        let [f, g] = [0, 1].map(|index| code::read_both_ways(image).functions[index].address);
        let graph = Survey::of(image).unwrap().control_flow(f).unwrap();
        let edges: Vec<_> = graph
            .blocks
            .iter()
            .map(|block| &*block.successors)
            .collect();
        assert_eq!(edges, [&[1][..], &[2, 3], &[1], &[4, 5], &[], &[]]);
        assert_eq!(graph.entries, [0]);
        let leaving = graph
            .instructions
            .iter()
            .filter(|at| at.role != CallRole::Within);
        let leaving: Vec<_> = leaving.map(|at| (at.role, &*at.callees)).collect();
        let expected = [
            (CallRole::Call, &[g][..]),
            (CallRole::Return, &[]),
            (CallRole::TailCall, &[g]),
        ];
        assert_eq!(leaving, expected);
    });
}

#[needs(llvm)]
fn damaged_code_and_symbols_cause_no_panic() {
    let source = "kernel k; s_movk_i32 s32, 0x400; call f; s_call_b64 s[4:5], routine; s_endpgm
        routine:; address 6, f; s_add_u32 s6, s6, s9; s_setpc_b64 s[4:5]
        function f; v_writelane_b32 v0, s30, 0; s_addk_i32 s32, 0x400; 1:; call g
        buffer_store_dword v0, off, s[0:3], s32 offset:8; s_cbranch_scc0 1b
        v_readlane_b32 s30, v0, 0; s_setpc_b64 s[30:31]; sized f; leaf g, 3; .data; .quad g";
    let file = assemble("gfx900", source);
    let elf = Elf::parse(&file).unwrap();
    let [text, symbols] = [".text", ".symtab"].map(|name| {
        let (_, section) = elf.section_named(name).unwrap();
        section.offset..section.offset + section.data.len()
    });
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut file = file.clone();
        for part in [&text, &text, &text, &symbols] {
            let at = random.usize(part.clone());
            file[at] ^= 1 << random.u8(..8);
        }
        code::fuzz(&file);
    }
}

#[needs(llvm)]
fn code_that_no_pass_from_the_start_shows_makes_no_count_exact() {
    let hides_v200 = "s_mov_b32 s0, 0x7f900280";
    let room = r#"".amdhsa_private_segment_fixed_size 8""#;
    let preloads = r#"".amdhsa_accum_offset 16", ".amdhsa_user_sgpr_kernarg_segment_ptr 1", ".amdhsa_user_sgpr_kernarg_preload_length 2""#;
    let spill = "scratch_store_b32 off, v0, off";
    for (processor, directives, code) in [
        ("gfx1100", room, format!("s_cbranch_execz 1; {hides_v200}")),
        (
            "gfx1100",
            room,
            format!("{spill}; s_cbranch_execz 1; {hides_v200}"),
        ),
        (
            "gfx942",
            preloads,
            format!(".fill 63, 4, 0xbf800000; {hides_v200}"),
        ),
        (
            "gfx900",
            room,
            "s_nop 0; .long 0; v_mov_b32 v200, 0".to_owned(),
        ),
        (
            "gfx900",
            room,
            "s_branch 1; .long 0, 0; v_mov_b32 v200, 0".to_owned(),
        ),
    ] {
        let source = format!("kernel k, {directives}; {code}; s_endpgm; sized k");
        with_image(processor, &source, |image| {
            let vgprs = code::read(image).functions[0].vgprs;
            assert!(!vgprs.exact || vgprs.value > 200, "{code}: {vgprs:?}");
        });
    }
}

#[needs(llvm)]
fn a_zero_word_in_another_function_makes_no_count_exact() {
    let other =
        "function f; s_nop 0; .Lmiddle: s_nop 0; .long 0; v_mov_b32 v200, 0; s_endpgm; sized f";
    for code in [
        "call .Lmiddle; s_endpgm",
        "s_branch f",
        "s_branch .Lmiddle",
        "s_nop 0",
    ] {
        with_image(
            "gfx900",
            &format!("kernel k; {code}; sized k; {other}"),
            |image| {
                let functions = code::read_both_ways(image).functions;
                let mut reached = functions.iter().filter(|function| {
                    function.address == functions[0].address
                        || functions[0].calls.contains(&function.address)
                });
                assert!(reached.any(|function| !function.vgprs.exact), "{code}");
            },
        );
    }
}

#[needs(llvm)]
fn a_zero_word_beside_a_nested_function_makes_no_count_exact() {
    let inner = "function g; s_nop 0; sized g";
    for body in [format!(".long 0; {inner}"), format!("{inner}; .long 0")] {
        let source = format!("kernel k; s_nop 0; {body}; v_mov_b32 v200, 0; s_endpgm; sized k");
        with_image("gfx900", &source, |image| {
            assert!(
                !code::read_both_ways(image).functions[0].vgprs.exact,
                "{body}"
            );
        });
    }
}
