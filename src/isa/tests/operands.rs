//! What the text of an instruction does not show: who reads, who writes, and where control goes.

use needs::needs;

use super::{Setup, assemble};
use crate::isa::{Access, DecodeError, Flow, Instruction, Op, Slot, Value};

/// Assembles each case's one instruction, and compares what `describe` says of it.
#[track_caller]
fn check<T: PartialEq<E> + std::fmt::Debug, E: std::fmt::Debug>(
    setup: &str,
    cases: &[(&str, E)],
    describe: impl Fn(&Instruction) -> T,
) {
    let setup = Setup::named(setup);
    let source: Vec<_> = cases.iter().map(|(text, _)| *text).collect();
    let code = assemble(setup, &source.join("\n"));
    let decoded: Vec<_> = setup.decoder().instructions(&code).collect();
    let wrong = cases
        .iter()
        .zip(&decoded)
        .filter_map(|((text, expected), (_, decoded))| {
            let found = describe(&decoded.expect(text));
            (found != *expected).then(|| format!("{text}: {found:?}, not {expected:?}"))
        });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0], "{setup:?}");
    assert_eq!(decoded.len(), cases.len());
}

/// `=` marks a write, `+` a tie, `~` a partial write and `!` an early clobber.
fn accesses(instruction: &Instruction) -> String {
    let marked = instruction.registers().map(|(_, operand)| {
        let mark = match operand.access {
            Access::Read => "",
            Access::Write => "=",
            Access::ReadWrite => "+",
            Access::PartialWrite => "~",
        };
        format!(
            "{mark}{}{operand}",
            if operand.early_clobber { "!" } else { "" }
        )
    });
    marked.collect::<Vec<_>>().join(" ")
}

#[needs(llvm)]
fn scalar_accesses() {
    #[rustfmt::skip]
    check("gfx942", &[
        ("s_addc_u32 s1, s2, 7", "=s1 s2 +src_scc"),
        ("s_addk_i32 s1, 7", "+s1 =src_scc"),
        ("s_mulk_i32 s1, 7", "+s1"),
        ("s_cmpk_eq_i32 s1, 7", "s1 =src_scc"),
        ("s_cmov_b64 s[2:3], s[4:5]", "~s[2:3] s[4:5] src_scc"),
        ("s_cmovk_i32 s1, 7", "~s1 src_scc"),
        ("s_bitset1_b32 s1, 7", "~s1"),
        ("s_movreld_b32 s1, s2", "~s1 s2 m0"),
        ("s_and_saveexec_b64 s[0:1], vcc", "=s[0:1] vcc +exec =src_scc"),
        ("s_cbranch_vccz 1", "vcc"),
        ("s_cbranch_execz 1", "exec"),
        ("s_cbranch_scc1 1", "src_scc"),
        ("s_getreg_b32 s1, hwreg(1)", "=s1"),
        ("s_setreg_b32 hwreg(1), s1", "s1"),
        ("s_swappc_b64 s[30:31], s[4:5]", "=s[30:31] s[4:5]"),
        ("s_call_b64 s[30:31], 1", "=s[30:31]"),
        ("s_load_dwordx4 s[4:7], s[0:1], s9", "=s[4:7] s[0:1] s9"),
        ("s_store_dword s4, s[0:1], 8", "s4 s[0:1]"),
        ("s_atomic_add s4, s[0:1], 8 glc", "+s4 s[0:1]"),
    ], accesses);
}

#[needs(llvm)]
fn vector_accesses() {
    #[rustfmt::skip]
    check("gfx942", &[
        ("v_fmac_f32 v1, v2, v3", "+v1 v2 v3 exec"),
        ("v_fmac_f64_e64 v[0:1], v[2:3], s[4:5]", "+v[0:1] v[2:3] s[4:5] exec"),
        ("v_addc_co_u32 v1, vcc, v2, v3, vcc", "=v1 v2 v3 +vcc exec"),
        ("v_mad_u64_u32 v[0:1], s[64:65], v2, v3, 0", "=v[0:1] v2 v3 =s[64:65] exec"),
        ("v_div_fmas_f32 v0, v1, v2, v3", "=v0 v1 v2 v3 vcc exec"),
        ("v_cmpx_eq_u32 vcc, v1, v2", "v1 v2 =vcc +exec"),
        ("v_writelane_b32 v1, s2, 3", "~v1 s2"),
        ("v_readlane_b32 s2, v1, 3", "=s2 v1"),
        ("v_swap_b32 v1, v2", "+v1 +v2 exec"),
        ("v_mov_b32_sdwa v1, v2 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE", "~v1 v2 exec"),
        ("v_mov_b32_sdwa v1, s2 dst_sel:WORD_1 dst_unused:UNUSED_PAD", "=v1 s2 exec"),
        ("v_mov_b32_dpp v1, v2 row_shr:1", "~v1 v2 exec"),
        ("v_mov_b32_dpp v1, v2 row_shr:1 row_mask:3 bound_ctrl:1", "~v1 v2 exec"),
        ("v_mov_b32_dpp v1, v2 row_shr:1 bound_ctrl:1", "=v1 v2 exec"),
        ("v_fma_mixhi_f16 v0, v1, v2, v3", "~v0 v1 v2 v3 exec"),
        ("v_fma_f16 v0, v1, v2, v3 op_sel:[0,0,0,1]", "~v0 v1 v2 v3 exec"),
        ("v_cvt_pk_fp8_f32 v0, v1, v2", "~v0 v1 v2 exec"),
        ("v_cvt_sr_fp8_f32 v0, v1, v2", "~v0 v1 v2 exec"),
        ("v_cvt_f32_fp8_sdwa v0, v1 src0_sel:BYTE_1", "=v0 v1 exec"),
        ("v_cvt_pk_f32_fp8_sdwa v[0:1], v2 src0_sel:WORD_1", "=v[0:1] v2 exec"),
        ("v_cvt_pkaccum_u8_f32 v0, v1, v2", "+v0 v1 v2 exec"),
        ("v_accvgpr_write_b32 a1, v2", "=a1 v2 exec"),
    ], accesses);
    #[rustfmt::skip]
    check("gfx1100", &[
        ("v_cndmask_b32 v0, v1, v2, vcc_lo", "=v0 v1 v2 vcc_lo exec_lo"),
        ("v_cmpx_eq_u32_e64 v1, s2", "v1 s2 +exec_lo"),
        ("v_add_f16 v1.h, v2.l, v3.h", "~v1.h v2.l v3.h exec_lo"),
        ("v_add_f16_e64 v200.l, v201.h, s3", "~v200.l v201.h s3 exec_lo"),
        ("v_dual_mov_b32 v0, v1 :: v_dual_fmac_f32 v3, v2, v5", "=v0 v1 +v3 v2 v5 exec_lo"),
        ("v_dual_mov_b32 v1, v1 :: v_dual_dot2acc_f32_f16 v2, v2, v5", "=v1 v1 +v2 v2 v5 exec_lo"),
        ("v_dual_mov_b32 v0, v1 :: v_dual_cndmask_b32 v3, v2, v5", "=v0 v1 =v3 v2 v5 vcc_lo exec_lo"),
        ("v_movrelsd_b32 v1, v2", "~v1 v2 exec_lo m0"),
        ("v_movreld_b32 v1, v2", "~v1 v2 exec_lo m0"),
        ("v_permlane16_b32 v1, v2, s3, s4", "~v1 v2 s3 s4 exec_lo"),
        ("v_mov_b32_dpp v1, v2 dpp8:[0,1,2,3,4,5,6,7]", "=v1 v2 exec_lo"),
        ("v_mad_u64_u32 v[0:1], null, v2, v3, 0", "=!v[0:1] v2 v3 exec_lo"),
    ], accesses);
    check(
        "gfx1100/64",
        &[("v_cmp_eq_u32_e64 s[2:3], v1, v2", "=s[2:3] v1 v2 exec")],
        accesses,
    );
    check(
        "gfx950",
        &[("v_permlane32_swap_b32 v1, v2", "+v1 +v2 exec")],
        accesses,
    );
}

#[needs(llvm)]
fn memory_accesses() {
    // gfx90a has the same opcode, but reserves the bit of `sc1`.
    #[rustfmt::skip]
    check("gfx942", &[
        ("global_atomic_add_f64 v[2:3], v[0:1], off sc1", "v[2:3] v[0:1] exec"),
    ], accesses);
    #[rustfmt::skip]
    check("gfx90a", &[
        ("global_load_dwordx2 a[0:1], v2, s[4:5]", "=a[0:1] v2 s[4:5] exec"),
        ("global_load_short_d16_hi v0, v[2:3], off", "~v0 v[2:3] exec"),
        ("flat_load_ubyte_d16 v0, v[2:3]", "~v0 v[2:3] exec flat_scratch"),
        ("global_atomic_add v[2:3], v1, off", "v[2:3] v1 exec"),
        ("global_atomic_add v0, v[2:3], v1, off glc", "=v0 v[2:3] v1 exec"),
        ("buffer_atomic_add v1, off, s[4:7], 0 glc", "+v1 s[4:7] exec"),
        ("buffer_load_dword v1, v[2:3], s[4:7], s8 idxen offen", "=v1 v[2:3] s[4:7] s8 exec"),
        ("buffer_load_dword v2, s[4:7], 0 offen lds", "v2 s[4:7] exec m0"),
        ("ds_read_u16_d16 v0, v1", "~v0 v1 exec"),
        ("image_load a[0:2], v4, s[8:15] dmask:7", "=a[0:2] v4 s[8:15] exec"),
    ], accesses);
    check(
        "gfx803",
        &[("ds_write_b32 v0, v1", "v0 v1 exec m0")],
        accesses,
    );
    #[rustfmt::skip]
    check("gfx1200", &[
        ("buffer_load_b32 v[1:2], off, s[4:7], null tfe", "~v[1:2] s[4:7] exec_lo"),
        ("image_store v[0:1], [v4, v9], s[8:15] dmask:5 dim:SQ_RSRC_IMG_2D", "v[0:1] v4 v9 s[8:15] exec_lo"),
        ("image_atomic_add_uint v0, v4, s[8:15] dmask:1 dim:SQ_RSRC_IMG_1D th:TH_ATOMIC_RETURN", "+v0 v4 s[8:15] exec_lo"),
    ], accesses);
}

#[needs(llvm)]
fn matrix_instructions_show_their_accumulator() {
    let describe = |instruction: &Instruction| {
        format!(
            "{} from {}",
            accesses(instruction),
            instruction.accumulator().unwrap()
        )
    };
    #[rustfmt::skip]
    check("gfx950", &[
        ("v_mfma_f32_16x16x4_f32 a[0:3], v0, a9, a[4:7]", "=a[0:3] v0 a9 a[4:7] exec from a[4:7]"),
        ("v_mfma_f32_32x32x2_f32 v[0:15], v20, v21, 0", "=!v[0:15] v20 v21 exec from 0"),
        ("v_smfmac_f32_16x16x32_f16 a[0:3], v[0:1], v[2:5], v6", "+a[0:3] v[0:1] v[2:5] v6 exec from a[0:3]"),
        ("v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3], v[4:9], v[12:15], v[0:3], v20, v21 cbsz:2 blgp:4",
         "=v[0:3] v[4:9] v[12:15] v[0:3] v20 v21 exec from v[0:3]"),
    ], describe);
    #[rustfmt::skip]
    check("gfx1100/64", &[
        ("v_wmma_f16_16x16x16_f16 v[0:3], v[8:15], v[16:23], v[4:7]", "~!v[0:3] v[8:15] v[16:23] v[4:7] exec from v[4:7]"),
        ("v_wmma_f32_16x16x16_f16 v[0:3], v[8:15], v[16:23], v[4:7]", "=!v[0:3] v[8:15] v[16:23] v[4:7] exec from v[4:7]"),
    ], describe);
    #[rustfmt::skip]
    check("gfx1200", &[
        ("v_swmmac_f32_16x16x32_f16 v[0:7], v[8:11], v[12:19], v20", "+!v[0:7] v[8:11] v[12:19] v20 exec_lo from v[0:7]"),
    ], describe);
}

#[needs(llvm)]
fn control_flow() {
    #[rustfmt::skip]
    check("gfx1250", &[
        ("s_branch -3", Flow::Branch(-12)),
        ("s_cbranch_execnz 5", Flow::BranchIf(20)),
        ("s_call_i64 s[30:31], 2", Flow::Call(8)),
        ("s_swap_pc_i64 s[30:31], s[0:1]", Flow::SwapPc),
        ("s_set_pc_i64 s[30:31]", Flow::SetPc),
        ("s_add_pc_i64 0x12340", Flow::Branch(0x12340)),
        ("s_add_pc_i64 -0x12340", Flow::Branch(-0x12340)),
        (".long 0xbe804bff, 0xffff0000", Flow::Branch(-0x10000)),
        ("s_add_pc_i64 s[0:1]", Flow::AddPc),
        ("s_rfe_i64 s[0:1]", Flow::OtherJump),
        ("s_trap 2", Flow::Trap),
        ("s_endpgm", Flow::EndProgram),
        ("s_code_end", Flow::CodeEnd),
        ("s_get_pc_i64 s[0:1]", Flow::Next),
    ], Instruction::flow);
}

#[needs(llvm)]
fn constants_offsets_and_sizes() {
    #[rustfmt::skip]
    check("gfx1250", &[
        ("s_add_co_u32 s0, s0, -16", (Op::SAdd, Some(Value::Integer(-16)))),
        ("s_add_co_ci_u32 s0, s0, 0x1234", (Op::SAddCarry, Some(Value::Literal32(0x1234)))),
        ("s_add_nc_u64 s[0:1], s[0:1], 0x123456789", (Op::SAdd64, Some(Value::Literal64(0x1_2345_6789)))),
        ("s_or_b32 s0, s0, 2.0", (Op::SOr, Some(Value::Float(2.0)))),
        ("s_addk_co_i32 s32, 0xff00", (Op::SAddK, Some(Value::Integer(-256)))),
    ], |i| (i.op(), i.value(Slot::Src1).or(i.value(Slot::Imm))));
    let memory = |i: &Instruction| (i.op(), i.offset(), i.access_size());
    #[rustfmt::skip]
    check("gfx900", &[
        ("s_load_dwordx2 s[0:1], s[0:1], -8", (Op::ScalarLoad, -8, Some(8))),
        ("scratch_store_dwordx3 off, v[0:2], s32 offset:-12", (Op::Scratch, -12, Some(12))),
        ("buffer_load_ubyte_d16_hi v0, off, s[0:3], s32 offset:4095", (Op::Buffer, 4095, Some(1))),
        ("buffer_load_format_x v0, off, s[0:3], 0", (Op::Buffer, 0, None)),
    ], memory);
    #[rustfmt::skip]
    check("gfx1200", &[
        ("scratch_load_b128 v[0:3], off, s33 offset:70000", (Op::Scratch, 70000, Some(16))),
        ("scratch_load_d16_hi_u8 v0, v1, off", (Op::Scratch, 0, Some(1))),
    ], memory);
}

#[needs(llvm)]
fn only_a_plain_move_is_a_copy() {
    #[rustfmt::skip]
    check("gfx900", &[
        ("v_mov_b32 v0, v1", false),
        ("v_mov_b32_e64 v0, s1", false),
        ("v_mov_b32_dpp v0, v1 row_shr:1", true),
        ("v_mov_b32_sdwa v0, v1 src0_sel:BYTE_0", true),
    ], Instruction::has_modifiers);
}

#[needs(llvm)]
fn lds_is_addressed_by_some_ds_instructions_and_by_dma() {
    let addresses_lds = |instruction: &Instruction| instruction.row().form.addresses_lds;
    #[rustfmt::skip]
    check("gfx900", &[
        ("ds_add_u32 v0, v1", true),
        ("ds_add_u32 v0, v1 gds", false),
        ("ds_bpermute_b32 v0, v1, v2", false),
        ("ds_swizzle_b32 v0, v1", false),
        ("buffer_load_dword off, s[0:3], 0 lds", true),
        ("global_load_dword v[0:1], off lds", true),
        ("global_load_dword v0, v[0:1], off", false),
    ], addresses_lds);
    check(
        "gfx950",
        &[("global_load_lds_dwordx4 v[0:1], off", true)],
        addresses_lds,
    );
    #[rustfmt::skip]
    check("gfx1250", &[
        ("global_load_async_to_lds_b32 v1, v[2:3], off", true),
        ("tensor_store_from_lds s[0:3], s[4:11]", true),
        ("ds_bpermute_fi_b32 v0, v1, v2", false),
    ], addresses_lds);
}

#[needs(llvm)]
fn vgpr_msb_moves_each_group_of_operands() {
    #[rustfmt::skip]
    check("gfx1250", &[
        ("s_set_vgpr_msb 0xe4", "s_set_vgpr_msb 228"),
        ("v_fma_f32 v0, v1, v2, v3", "v_fma_f32 v768, v1, v258, v515"),
        ("v_fmamk_f32 v0, v1, 0x7b, v3", "v_fmamk_f32 v768, v1, v515, 0x7b"),
        ("ds_store_2addr_b32 v0, v1, v2", "ds_store_2addr_b32 v0, v257, v514"),
        ("global_store_b64 v0, v[254:255], s[0:1]", "global_store_b64 v0, v[510:511], s[0:1], offset:0"),
        ("buffer_store_b32 v1, v2, s[0:3], null offen", "buffer_store_b32 v769, v2, s[0:3], null, offset:0"),
        ("global_load_async_to_lds_b32 v1, v[2:3], off", "global_load_async_to_lds_b32 v769, v[2:3], offset:0"),
        ("s_endpgm", "s_endpgm 0"),
        ("v_mov_b32 v0, v1", "v_mov_b32 v0, v1"),
    ], Instruction::to_string);
}

/// LLVM's disassembler prints each of these, or crashes on it.
#[test]
fn refuses_what_the_hardware_does_not_have() {
    let cases: [(&str, u64, &str); 9] = [
        ("gfx1100", 0xcdc1_d4fe_ca22_00a3, "lds_direct in VOPD"),
        ("gfx1100", 0x0402_0100_d3a0_0000, "gfx9's v_fma_mix_f32"),
        ("gfx1100", 0x2638_e96d_d5d7_f04a, "reserved op_sel bits"),
        (
            "gfx950",
            0x0002_00ff_d101_0000,
            "a literal in VOP3 before gfx10",
        ),
        (
            "gfx1100",
            0xff00_0000_e050_0000,
            "a literal as a buffer's offset",
        ),
        (
            "gfx803",
            0x0080_0000_dc50_0000,
            "a flat load to an AGPR before gfx90a",
        ),
        ("gfx900", 0xbe80_007d, "null before gfx10"),
        (
            "gfx900",
            0x0002_0000_d0ca_0081,
            "a constant as a destination",
        ),
        ("gfx1030", 0x7ffe_0900, "a tuple that runs past v255"),
    ];
    for (setup, bits, what) in cases {
        let decoded = Setup::named(setup)
            .decoder()
            .decode(&u128::from(bits).to_le_bytes());
        assert_eq!(decoded.err(), Some(DecodeError::Unknown), "{what}");
    }
}

#[test]
fn a_cut_off_instruction_is_truncated() {
    let decoder = Setup::named("gfx900").decoder();
    let s_mov_with_literal = 0x1234_5678_be80_00ff_u64.to_le_bytes();
    for length in 0..8 {
        assert_eq!(
            decoder.decode(&s_mov_with_literal[..length]).err(),
            Some(DecodeError::Truncated)
        );
    }
    assert_eq!(
        decoder.decode(&s_mov_with_literal).unwrap().to_string(),
        "s_mov_b32 s0, 0x12345678"
    );
}
