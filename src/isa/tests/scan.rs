//! Functions with counted answers.

use needs::needs;

use super::{Setup, assemble};
use crate::isa::{Scan, Uses};

#[track_caller]
fn check(setup: &str, source: &str, holds: impl Fn(Scan) -> bool) {
    let setup = Setup::named(setup);
    let code = assemble(setup, &source.replace("; ", "\n"));
    let scan = setup.decoder().scan(&code);
    assert!(holds(scan), "{source}: {scan:?}");
}

fn counts(scan: Scan) -> [u32; 3] {
    [scan.vgprs, scan.agprs, scan.sgprs]
}

#[needs(llvm)]
fn counts_the_ends_of_tuples_but_no_special_register() {
    let source = "s_load_dwordx8 s[8:15], s[0:1], 0; v_cmp_eq_u32 vcc, v9, v1; s_mov_b32 ttmp9, m0; \
                  v_mfma_f32_16x16x4_f32 a[4:7], v0, v1, 0; global_load_dwordx4 v[8:11], v0, s[0:1]";
    check("gfx942", source, |scan| {
        counts(scan) == [12, 8, 16] && !scan.vgprs_are_lower_bound()
    });
    check("gfx942", source, |scan| {
        scan.uses == Uses::VCC | Uses::MATRIX | Uses::FLOAT_32 && scan.low_sgprs_written == 0xff00
    });
    check("gfx900", "s_mov_b32 flat_scratch_lo, 0", |scan| {
        scan.uses == Uses::FLAT_SCRATCH
    });
    check("gfx900", "buffer_load_dword v0, off, s[4:7], 0", |scan| {
        scan.uses == Uses::BUFFER
    });
    check("gfx900", "buffer_load_dword v0, off, s[0:3], s32", |scan| {
        scan.uses == Uses::BUFFER | Uses::BUFFER_S0 | Uses::S32
    });
}

#[needs(llvm)]
fn fields_that_are_switched_off_do_not_count() {
    // Both instructions have 200 in a register field that their mode bits leave unused.
    let source = ".long 0xe0500000, 0x800001c8; .long 0xc4000001, 0x0000c802";
    check("gfx900", source, |scan| counts(scan) == [3, 0, 4]);
}

#[needs(llvm)]
fn padding_does_not_count() {
    let source = "s_endpgm; .zero 12; s_mov_b32 m0, lit(0); s_nop 0; .zero 9";
    check("gfx900", source, |scan| {
        scan == Scan {
            code_size: 24,
            ..Scan::default()
        }
    });
    check("gfx1100", "s_endpgm; .fill 40, 4, 0xbf9f0000", |scan| {
        scan.code_size == 4
    });
}

#[needs(llvm)]
fn code_is_closed_if_no_path_leaves_it() {
    for (source, is_closed) in [
        ("s_cbranch_scc1 1; s_nop 0; s_endpgm", true),
        ("s_nop 0; s_branch -2", true),
        ("s_cbranch_scc1 1; s_endpgm", false),
        ("s_cbranch_scc1 -2; s_endpgm", false),
        ("s_endpgm; s_cbranch_scc1 -2", false),
        ("s_cbranch_scc1 2; s_mov_b32 s0, 0x12345; s_endpgm", true),
        ("s_cbranch_scc1 1; s_mov_b32 s0, 0x12345; s_endpgm", false),
        (
            "v_mad_f32 v0, v0, v0, v0; s_cbranch_scc1 -2; .fill 20, 4, 0x7e000000; s_endpgm",
            false,
        ),
        (
            "v_mad_f32 v0, v0, v0, v0; s_cbranch_scc1 -3; .fill 20, 4, 0x7e000000; s_endpgm",
            true,
        ),
        // The literal looks like `s_endpgm`.
        ("s_mov_b32 s0, 0xbf810000", false),
    ] {
        let setup = Setup::named("gfx900");
        let code = assemble(setup, &source.replace("; ", "\n"));
        let found = setup.decoder().scan_kernel(&code, Uses::default());
        assert_eq!(found.is_closed, is_closed, "{source}");
    }
}

#[needs(llvm)]
fn follows_vgpr_msb() {
    let source = "s_set_vgpr_msb 0x40; v_mov_b32 v3, v200; s_set_vgpr_msb 0x4000; v_mov_b32 v9, 0";
    check("gfx1250", source, |scan| {
        scan.vgprs == 260 && !scan.vgprs_are_lower_bound()
    });
    let carried = "s_set_vgpr_msb 0x40; s_branch 0; v_mov_b32 v3, 0";
    check("gfx1250", carried, |scan| {
        scan.vgprs == 4 && scan.vgprs_are_lower_bound()
    });
}

#[needs(llvm)]
fn says_when_a_count_is_a_lower_bound() {
    let bounds = |vector, scalar| {
        move |scan: Scan| {
            (scan.vgprs_are_lower_bound(), scan.sgprs_are_lower_bound()) == (vector, scalar)
        }
    };
    check(
        "gfx900",
        "image_load v0, v[4:6], s[0:7] dmask:1",
        bounds(true, false),
    );
    check(
        "gfx1030",
        "image_load v0, v[4:6], s[0:7] dmask:1 dim:SQ_RSRC_IMG_3D",
        bounds(false, false),
    );
    check(
        "gfx900",
        "s_set_gpr_idx_on s0, gpr_idx(DST)",
        bounds(true, false),
    );
    check("gfx1100", "v_movrels_b32 v0, v1", bounds(true, false));
    check("gfx1100", "s_movrels_b32 s0, s1", bounds(false, true));
    let unknown = "v_mov_b32 v1, 0; .long 0xffffffff; v_mov_b32 v9, 0";
    check("gfx1100", unknown, bounds(true, true));
    check("gfx1100", unknown, |scan| {
        (scan.vgprs, scan.unknown_at) == (2, Some(4))
    });
}

#[needs(llvm)]
fn wave_size_shows_whichever_one_the_decoder_was_given() {
    let cases = [
        ("s_and_saveexec_b32 s0, s1", Some(false)),
        ("s_or_b32 exec_lo, exec_lo, s0", Some(false)),
        ("s_and_saveexec_b64 s[0:1], s[2:3]", Some(true)),
        ("s_mov_b64 exec, -1", Some(true)),
        ("s_mov_b32 exec_lo, -1; s_mov_b32 exec_hi, 0", None),
        (
            "v_mbcnt_lo_u32_b32 v0, exec_lo, 0; v_cmpx_eq_u32 v0, v1",
            None,
        ),
        // VOPD, which LLVM does not decode in wave64.
        (".long 0xca100101, 0x00000102", Some(false)),
    ];
    for (source, wave64) in cases {
        for setup in ["gfx1100/32", "gfx1100/64"] {
            check(setup, source, |scan| scan.wave64() == wave64);
        }
    }
}
