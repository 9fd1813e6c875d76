//! `kdlink pressure` on small functions whose answers are counted by hand.
//!
//! A line of assembly may end in `; BEFORE PEAK`, the VGPRs expected there.

use needs::needs;
use serde_json::{Value, json};

use crate::sandbox::{Compiler, Sandbox};

fn function(name: &str, body: &str) -> String {
    format!(
        ".globl {name}\n.protected {name}\n.p2align 2\n.type {name},@function\n\
         {name}:\n{body}\n.size {name}, .-{name}\n"
    )
}

/// The JSON for a function `f` with this body, after checking the counts in its comments.
#[track_caller]
fn counted_with(sandbox: &Sandbox, gpu: &str, body: &str, others: &str) -> Value {
    sandbox.write("f.s", function("f", body) + others);
    sandbox.compile(Compiler::Clang22, gpu, "f.s", "");
    let found = sandbox
        .kdlink("pressure --format json f.o f")
        .exits(0)
        .json();
    let lines = body.lines().map(str::trim);
    let lines: Vec<_> = lines
        .filter(|l| !l.is_empty() && !l.ends_with(':'))
        .collect();
    let instructions = found["instructions"].as_array().unwrap();
    assert_eq!(lines.len(), instructions.len());
    for (line, at) in lines.iter().zip(instructions) {
        if let Some((_, expected)) = line.split_once("; ") {
            let counts = format!("{} {}", at["before"]["vgprs"], at["peak"]["vgprs"]);
            let listing = || sandbox.kdlink("pressure f.o f").stdout;
            assert_eq!(counts, expected, "at {line}\n{}", listing());
        }
    }
    found
}

#[track_caller]
fn counted(gpu: &str, body: &str) -> Value {
    counted_with(&Sandbox::new(), gpu, body, "")
}

/// Peak, estimate and allocated VGPRs.
fn figures(found: &Value) -> [u64; 3] {
    [
        &found["peak"]["vgprs"],
        &found["greedy_vgprs"],
        &found["allocated"]["vgprs"],
    ]
    .map(|figure| figure.as_u64().unwrap())
}

#[needs(llvm)]
fn straight_line() {
    let body = "
        v_mov_b32 v10, 1            ; 1 2
        v_mov_b32 v20, 2            ; 2 3
        v_mov_b32 v35, 3            ; 3 4
        v_add_u32 v30, v10, v20     ; 3 3
        v_add_u32 v0, v0, v30       ; 2 2
        s_setpc_b64 s[30:31]        ; 1 1";
    let found = counted("gfx900", body);
    assert_eq!(figures(&found), [4, 4, 36]);
    assert_eq!(
        (&found["schema"], &found["function"]),
        (&json!(1), &json!("f"))
    );
    assert_eq!(found["peak"], json!({"vgprs": 4, "agprs": 0, "sgprs": 2}));
    assert_eq!(found["maxima"][0]["address"], 8);
    assert_eq!(
        found["maxima"][0]["live"],
        json!(["v0", "v10", "v20", "v35"])
    );
    assert_eq!(found["mfma_chains"], json!([]));
}

#[needs(llvm)]
fn a_loop_keeps_what_its_next_trip_needs() {
    let body = "
        v_mov_b32 v1, 3             ; 0 1
        v_mov_b32 v0, 0             ; 1 2
        s_mov_b32 s4, 8             ; 2 2
    .Lagain:
        v_add_u32 v2, v0, v1        ; 2 2
        v_mov_b32 v3, 5             ; 2 3
        v_add_u32 v0, v2, v3        ; 3 3
        s_sub_u32 s4, s4, 1         ; 2 2
        s_cbranch_scc0 .Lagain      ; 2 2
        ds_write_b32 v0, v0         ; 1 1
        s_endpgm                    ; 0 0";
    let found = counted("gfx900", body);
    assert_eq!(figures(&found), [3, 3, 4]);
    assert_eq!(found["peak"]["sgprs"], 1);
}

#[needs(llvm)]
fn a_write_under_a_narrowed_mask_kills_only_what_no_other_lane_needs() {
    let wave64 = "
        v_mov_b32 v1, 1                 ; 1 2
        v_cmp_eq_u32 vcc, 0, v0         ; 2 2
        s_and_saveexec_b64 s[4:5], vcc  ; 1 1
        v_mov_b32 v2, 2                 ; 1 2
        v_mov_b32 v3, 3                 ; 2 3
        v_add_u32 v1, v2, v3            ; 3 3
        s_or_b64 exec, exec, s[4:5]     ; 1 1
        ds_write_b32 v1, v1             ; 1 1
        s_endpgm                        ; 0 0";
    counted("gfx900", wave64);
    let wave32 = "
        v_mov_b32 v1, 1                 ; 1 2
        s_mov_b32 s4, exec_lo           ; 2 2
        v_cmpx_eq_u32 0, v0             ; 2 2
        v_mov_b32 v2, 2                 ; 1 2
        v_mov_b32 v1, v2                ; 2 2
        s_mov_b32 exec_lo, s4           ; 1 1
        ds_store_b32 v1, v1             ; 1 1
        s_endpgm                        ; 0 0";
    counted("gfx1100", wave32);
}

#[needs(llvm)]
fn what_both_sides_of_a_divergent_branch_write_is_not_live_above_it() {
    let narrowings = [
        "s_and_saveexec_b64 s[4:5], vcc   ; 1 1
         s_xor_b64 s[4:5], exec, s[4:5]   ; 1 1",
        "s_mov_b64 s[4:5], exec           ; 1 1
         s_and_b64 s[6:7], s[4:5], vcc
         s_xor_b64 s[4:5], s[6:7], s[4:5]
         s_mov_b64 exec, s[6:7]           ; 1 1",
    ];
    for narrowing in narrowings {
        let body = format!(
            "v_cmp_eq_u32 vcc, 0, v0              ; 1 1
             {narrowing}
             s_cbranch_execz .Lelse               ; 1 1
             v_mov_b32 v1, 1                      ; 1 2
         .Lelse:
             s_andn2_saveexec_b64 s[4:5], s[4:5]  ; 2 2
             s_cbranch_execz .Lend                ; 2 2
             v_add_u32 v1, 2, v0                  ; 2 2
         .Lend:
             s_or_b64 exec, exec, s[4:5]          ; 1 1
             ds_write_b32 v1, v1                  ; 1 1
             s_endpgm"
        );
        counted("gfx900", &body);
    }
}

#[needs(llvm)]
fn lanes_that_left_a_loop_keep_their_results() {
    let body = "
        s_mov_b64 s[4:5], 0             ; 1 1
    .Lagain:
        v_add_u32 v0, -1, v0            ; 2 2
        v_mov_b32 v1, v0                ; 2 2
        v_cmp_eq_u32 vcc, 0, v0         ; 2 2
        s_or_b64 s[4:5], vcc, s[4:5]
        s_andn2_b64 exec, exec, s[4:5]
        s_cbranch_execnz .Lagain        ; 2 2
        s_or_b64 exec, exec, s[4:5]     ; 1 1
        ds_write_b32 v1, v1
        s_endpgm";
    counted("gfx900", body);
}

#[needs(llvm)]
fn a_mask_is_followed_through_a_spill_and_by_halves() {
    let spilled = "
        s_and_saveexec_b64 s[4:5], vcc  ; 2 2
        v_writelane_b32 v9, s4, 0
        v_writelane_b32 v9, s5, 1
        v_mov_b32 v1, 1                 ; 2 2
        v_readlane_b32 s6, v9, 0
        v_readlane_b32 s7, v9, 1
        s_or_b64 exec, exec, s[6:7]     ; 1 1
        ds_write_b32 v1, v1             ; 1 1
        v_mov_b32 v2, 2                 ; 0 1
        s_mov_b64 exec, -1
        ds_write_b32 v2, v2
        s_endpgm";
    counted("gfx900", spilled);
    let by_halves = "
        s_mov_b32 exec_hi, 0            ; 1 1
        v_mov_b32 v1, 1                 ; 1 1
        s_mov_b32 exec_hi, -1
        ds_write_b32 v1, v1
        s_endpgm";
    counted("gfx900", by_halves);
}

#[needs(llvm)]
fn tied_partial_and_lane_writes_do_not_kill() {
    for write in [
        "v_fmac_f32 v1, v0, v0",
        "ds_read_u16_d16_hi v1, v0",
        "v_mov_b32_sdwa v1, v0 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE",
        "v_mov_b32_dpp v1, v0 row_shr:1 row_mask:1",
        "v_writelane_b32 v1, s4, 3",
    ] {
        let body = format!(
            "v_mov_b32 v1, 1        ; 1 2
             {write}                ; 2 2
             ds_write_b32 v0, v1    ; 2 2
             v_mov_b32 v1, 1        ; 0 1
             s_endpgm"
        );
        counted("gfx906", &body);
    }
}

#[needs(llvm)]
fn a_result_that_is_written_early_cannot_share_with_a_source() {
    let body = "
        v_mqsad_pk_u16_u8 v[6:7], v[0:1], v2, v[4:5]    ; 5 7
        v_lshlrev_b64 v[0:1], 1, v[6:7]                 ; 2 2
        s_endpgm";
    counted("gfx900", body);
}

#[needs(llvm)]
fn aligned_tuples_fragment() {
    let body = "
        v_mov_b32 v0, 0
        v_mov_b32 v1, 0
        v_mov_b32 v2, 0             ; 2 3
        ds_write_b32 v0, v1         ; 3 3
        ds_read_b64 v[4:5], v0      ; 2 4
        ds_write_b64 v0, v[4:5]     ; 4 4
        ds_write_b32 v0, v2
        s_endpgm";
    // Slot 1 is free, but too narrow for the pair; slot 3 will do only where tuples may be odd.
    for (gpu, estimate) in [("gfx900", 5), ("gfx90a", 6)] {
        let found = counted(gpu, body);
        assert_eq!(figures(&found), [4, estimate, 6]);
    }
}

const CALLER: &str = "
        v_mov_b32 v40, 1                        ; 0 1
        v_mov_b32 v0, 2
        v_mov_b32 v5, 3
        s_getpc_b64 s[4:5]
        s_add_u32 s4, s4, g@rel32@lo+4
        s_addc_u32 s5, s5, g@rel32@hi+12
        s_swappc_b64 s[30:31], s[4:5]           ; AT_CALL
        v_add_u32 v1, v1, v40                   ; AFTER
        ds_write_b32 v1, v5
        s_endpgm";

#[needs(llvm)]
fn a_call_follows_its_callee_or_else_the_convention() {
    let sandbox = &Sandbox::new();
    let caller = |call, after| CALLER.replace("AT_CALL", call).replace("AFTER", after);
    // v0 and v5 may be arguments, v1 and v5 are results, and v40 is preserved.
    counted_with(sandbox, "gfx900", &caller("3 3", "3 3"), "");
    // This one takes nothing and leaves v5 alone.
    let callee = function("g", "v_mov_b32 v1, 7\n s_setpc_b64 s[30:31]");
    counted_with(sandbox, "gfx900", &caller("2 3", "3 3"), &callee);
    // This one takes v0 and overwrites v5.
    let callee = function(
        "g",
        "v_mov_b32 v1, v0\n v_mov_b32 v5, 0\n s_setpc_b64 s[30:31]",
    );
    counted_with(sandbox, "gfx900", &caller("2 3", "3 3"), &callee);
    sandbox
        .kdlink("pressure f.o f")
        .says("<- peak of VGPRs: v0 v5 v40");
}

#[needs(llvm)]
fn results_and_restored_registers_are_live_up_to_the_return() {
    let body = "
        scratch_store_dword off, v40, s32   ; 2 2
        v_mov_b32 v40, 1                    ; 1 2
        v_add_u32 v0, v0, v40               ; 2 2
        v_ashrrev_i32 v1, 31, v0            ; 1 2
        scratch_load_dword v40, off, s32    ; 2 3
        s_setpc_b64 s[30:31]                ; 3 3";
    counted("gfx942", body);
}

fn chain(middle: &str, last: &str) -> Value {
    let body = format!(
        "v_mfma_f32_32x32x2_f32 v[4:19], v0, v1, 0
         v_mfma_f32_32x32x2_f32 v[4:19], v0, v1, v[4:19]
         {middle}
         ds_write_b128 v0, {last}
         s_endpgm"
    );
    counted("gfx942", &body)
}

#[needs(llvm)]
fn an_intact_chain() {
    let middle = "v_mfma_f32_32x32x2_f32 v[4:19], v0, v1, v[4:19]";
    let found = chain(middle, "v[4:7]");
    let expected = json!([{"state": "intact", "instructions": [0, 8, 16], "width": 16,
        "tuples": ["v[4:19]"], "copies": 0, "extra_registers": 0}]);
    assert_eq!(found["mfma_chains"], expected);
    assert_eq!(figures(&found), [18, 18, 20]);
    assert_eq!(found["hinted"]["vgprs"], 18);
}

#[needs(llvm)]
fn a_chain_that_moves_to_another_tuple_is_broken() {
    let middle = "v_mfma_f32_32x32x2_f32 v[20:35], v0, v1, v[4:19]";
    let found = chain(middle, "v[20:23]");
    let expected = json!([{"state": "broken", "instructions": [0, 8, 16], "width": 16,
        "tuples": ["v[4:19]", "v[20:35]"], "copies": 0, "extra_registers": 16}]);
    assert_eq!(found["mfma_chains"], expected);
    assert_eq!(figures(&found), [34, 34, 36]);
    assert_eq!(found["hinted"]["vgprs"], 18);
}

#[needs(llvm)]
fn a_chain_that_swings_between_two_tuples_is_hinted_into_one() {
    let body = "
    .Lagain:
        v_mfma_f32_32x32x2_f32 v[20:35], v0, v1, v[4:19]    ; 18 34
        v_mfma_f32_32x32x2_f32 v[4:19], v0, v1, v[20:35]    ; 18 34
        s_cbranch_scc0 .Lagain
        s_endpgm";
    let found = counted("gfx942", body);
    assert_eq!(found["mfma_chains"][0]["state"], "broken");
    assert_eq!(found["hinted"]["vgprs"], 18);
}

#[needs(llvm)]
fn a_chain_that_is_copied_is_broken() {
    let copies = (0..8).map(|at| {
        format!(
            "v_mov_b64 v[{}:{}], v[{}:{}]\n",
            20 + 2 * at,
            21 + 2 * at,
            4 + 2 * at,
            5 + 2 * at
        )
    });
    let middle = String::from_iter(copies) + "v_mfma_f32_32x32x2_f32 v[20:35], v0, v1, v[20:35]";
    let found = chain(&middle, "v[20:23]");
    let chain = &found["mfma_chains"][0];
    assert_eq!(
        (&chain["state"], &chain["copies"]),
        (&json!("broken"), &json!(8))
    );
    assert_eq!(chain["extra_registers"], 16);
    assert_eq!(found["hinted"]["vgprs"], 18);
}

#[needs(llvm)]
fn a_chain_without_a_common_class_is_dropped() {
    let narrower = "v_mfma_f32_16x16x4_f32 v[4:7], v0, v1, v[4:7]".to_owned();
    let copies = (0..16).map(|at| format!("v_accvgpr_write_b32 a{at}, v{}\n", at + 4));
    let other_file = String::from_iter(copies) + "v_mfma_f32_32x32x2_f32 a[0:15], v0, v1, a[0:15]";
    for (middle, last) in [(narrower, "v[4:7]"), (other_file, "a[0:3]")] {
        let found = chain(&middle, last);
        assert_eq!(found["mfma_chains"], json!([]));
        assert_eq!(found["dropped_mfma_chains"][0]["state"], "incompatible");
        assert_eq!(found["hinted"], found["greedy"]);
    }
}

#[needs(llvm)]
fn chains_that_share_a_start_value_stay_apart() {
    let zeros =
        |to: u32| String::from_iter((to..to + 8).map(|at| format!("v_mov_b32 v{at}, v24\n")));
    let body = format!(
        "v_mov_b32 v24, 0\n{}{}
     .Lagain:
         v_wmma_f32_16x16x16_f16 v[16:23], v[0:7], v[8:15], v[16:23]
         v_wmma_f32_16x16x16_f16 v[24:31], v[0:7], v[8:15], v[24:31]
         s_cbranch_scc0 .Lagain
         ds_store_b32 v16, v24
         s_endpgm",
        zeros(16),
        zeros(24)
    );
    let found = counted("gfx1100", &body);
    let chains = found["mfma_chains"].as_array().unwrap();
    let states: Vec<_> = chains.iter().map(|chain| &chain["state"]).collect();
    assert_eq!(states, ["intact", "intact"]);
}

#[needs(llvm)]
fn run_time_indexing_is_owned_up_to() {
    let found = counted("gfx1030", "v_movrels_b32 v0, v1\n s_endpgm");
    assert!(
        found["caveats"][0]
            .as_str()
            .unwrap()
            .contains("indexes registers")
    );
}

#[needs(llvm)]
fn addresses_are_those_that_objdump_shows() {
    let sandbox = &Sandbox::new();
    sandbox.add_sample();
    sandbox.lld("kernels.o filters.o tree.o -o app.hsaco");
    for (file, inputs) in [
        ("app.hsaco", "app.hsaco"),
        ("filters.o", "kernels.o filters.o tree.o"),
    ] {
        let dump = sandbox.tool(&format!(
            "llvm-objdump-22 --disassemble-symbols=linear {file}"
        ));
        let addresses = dump.lines().filter_map(|line| {
            let (address, _) = line.split_once("// ")?.1.split_once(':')?;
            u64::from_str_radix(address, 16).ok()
        });
        let found = sandbox
            .kdlink(&format!("pressure --format json {inputs} linear"))
            .json();
        let ours = found["instructions"].as_array().unwrap().iter();
        let ours: Vec<_> = ours.map(|at| at["address"].as_u64().unwrap()).collect();
        // objdump goes on through the padding.
        assert_eq!(ours, Vec::from_iter(addresses.take(ours.len().max(2))));
        assert_eq!(found["path"], file);
    }
}

#[needs(llvm)]
fn a_name_must_mean_one_function() {
    let sandbox = &Sandbox::new();
    let source = function("_Z5scalef", "s_endpgm") + &function("_Z5scalei", "s_endpgm");
    for gpu in ["gfx900", "gfx1100"] {
        let name = format!("{gpu}.s");
        sandbox.write(&name, &source);
        sandbox.compile(Compiler::Clang22, gpu, &name, "");
    }
    let run = |line: &str| sandbox.kdlink(&format!("pressure --summary gfx900.o {line}"));
    run("_Z5scalei").exits(0).says("scale(int)");
    run("scale(float)").exits(0).never_says("s_endpgm");
    run("sc*(int)").exits(0);
    run("scale")
        .exits(2)
        .says("scale(float)")
        .says("scale(int)");
    run("scale@2").exits(0).says("scale(int)");
    run("scale@3").exits(2).says("means 2 functions");
    run("scael").exits(2).says("the nearest is `scale`");
    run("gfx1100.o scale(int)").exits(2).says("--target");
    run("gfx1100.o scale(int)@2").exits(0).says("gfx1100");
    run("gfx1100.o scale(int) --target gfx1100")
        .exits(0)
        .says("gfx1100");
    run("scale(int) --target gfx942")
        .exits(2)
        .says("no code for gfx942");
    sandbox
        .kdlink("pressure missing.o f")
        .exits(2)
        .says("missing.o");
}

#[needs(llvm)]
fn source_lines_come_from_dwarf() {
    let sandbox = &Sandbox::new();
    sandbox.write(
        "f.c",
        "int before(int *p) { return p[0]; }\n\
         static float root(float x) {\n\
             return __builtin_amdgcn_sqrtf(x);\n\
         }\n\
         void f(float *p) {\n\
             float x = __builtin_amdgcn_sinf(p[0]);\n\
             p[1] = root(x);\n\
         }",
    );
    for flags in ["-g", "-gline-tables-only -ffunction-sections"] {
        sandbox.compile(Compiler::Clang22, "gfx942", "f.c", flags);
        sandbox.lld("f.o -o f.hsaco");
        for file in ["f.o", "f.hsaco"] {
            let listing = sandbox
                .kdlink(&format!("pressure {file} f"))
                .exits(0)
                .stdout;
            let source_of = |mnemonic| {
                let above = listing.split_once(mnemonic).unwrap().0;
                above.rsplit_once("; ").unwrap().1.lines().next().unwrap()
            };
            assert_eq!(source_of("v_sin_f32"), "f.c:6", "{listing}");
            assert_eq!(source_of("v_sqrt_f32"), "f.c:3, inlined at f.c:7");

            let found = sandbox
                .kdlink(&format!("pressure --format json {file} f"))
                .json();
            let mut lines = found["lines"].as_array().unwrap().iter();
            let inlined = lines.find(|line| line["inlined_at"]["line"] == 7).unwrap();
            assert_eq!(inlined["location"], json!({"file": "f.c", "line": 3}));
            sandbox
                .kdlink(&format!("pressure --summary {file} f"))
                .says("peak of VGPRs: f.c:")
                .never_says("v_sin_f32");
        }
    }
    sandbox.compile(Compiler::Clang22, "gfx942", "f.c", "");
    sandbox
        .kdlink("pressure f.o f")
        .exits(0)
        .never_says("f.c")
        .never_says("source line");
}
