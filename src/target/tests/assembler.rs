//! Descriptor fields and register limits, against what the assembler emits and accepts.

use goblin::elf::Elf;
use needs::needs;

use super::clang::Clang;
use super::{targets, waves};
use crate::target::{Setting, Target, Wave};

/// An `.amdhsa_kernel` block. Required directives that are not given get their least value.
fn kernel(target: Target, name: usize, directives: &[(&str, u32)]) -> String {
    let mut required = vec![("next_free_vgpr", 1), ("next_free_sgpr", 0)];
    if target.unified_register_file() {
        required.push(("accum_offset", 4));
    }
    required.retain(|(key, _)| directives.iter().all(|(given, _)| given != key));
    let lines: String = required
        .iter()
        .chain(directives)
        .map(|(key, value)| format!(".amdhsa_{key} {value}\n"))
        .collect();
    format!(".text\nk{name}:\n.rodata\n.amdhsa_kernel k{name}\n{lines}.end_amdhsa_kernel\n")
}

/// A descriptor's `COMPUTE_PGM_RSRC1` to `COMPUTE_PGM_RSRC3`.
struct Rsrc([u32; 3]);

impl Rsrc {
    fn field(&self, register: usize, shift: u32, width: u32) -> u32 {
        (self.0[register - 1] >> shift) & ((1 << width) - 1)
    }
}

fn descriptors(
    clang: &Clang,
    target: Target,
    wave: Wave,
    kernels: &[Vec<(&str, u32)>],
) -> Vec<Rsrc> {
    let source: String = kernels
        .iter()
        .enumerate()
        .map(|(name, directives)| kernel(target, name, directives))
        .collect();
    let flags: &[&str] = if wave == target.default_wave() {
        &[]
    } else {
        &["-mwavefrontsize64"]
    };
    let object = clang.assemble(&target.to_string(), flags, &source);
    let elf = Elf::parse(&object).unwrap();
    let rodata = elf
        .section_headers
        .iter()
        .find(|section| elf.shdr_strtab.get_at(section.sh_name) == Some(".rodata"))
        .unwrap();
    let (found, _) = object[rodata.file_range().unwrap()].as_chunks::<64>();
    assert_eq!(found.len(), kernels.len());
    found
        .iter()
        .map(|bytes| {
            let (words, _) = bytes.as_chunks::<4>();
            let is_wave32 = u32::from_le_bytes(words[14]) & (1 << 10) != 0;
            assert_eq!(is_wave32, wave == Wave::W32, "{target}");
            Rsrc([12, 13, 11].map(|index| u32::from_le_bytes(words[index])))
        })
        .collect()
}

#[needs(llvm)]
fn vgpr_fields_for_every_count() {
    let clang = Clang::find();
    for target in targets() {
        for wave in waves(target) {
            let totals = 0..=target.addressable_total_vgprs(wave);
            let split = |total: u32| total.clamp(1, target.addressable_vgprs(wave));
            let kernels: Vec<_> = totals
                .clone()
                .map(|total| {
                    let mut directives = vec![("next_free_vgpr", total)];
                    if target.unified_register_file() {
                        directives.push(("accum_offset", split(total).next_multiple_of(4)));
                    }
                    directives
                })
                .collect();
            for (total, rsrc) in totals.zip(descriptors(&clang, target, wave, &kernels)) {
                let field = rsrc.field(1, 0, 6);
                assert_eq!(
                    target.vgpr_blocks(total, wave),
                    field,
                    "{target} {wave} {total}"
                );
                let most = target.vgprs_in_blocks(field, wave);
                assert_eq!(target.vgpr_blocks(most, wave), field);
                assert_eq!(target.vgpr_blocks(most + 1, wave), field + 1);
                if let Some(offset) = target.accum_offset_blocks(split(total)) {
                    assert_eq!(offset, rsrc.field(3, 0, 6), "{target} {total}");
                    assert_eq!(
                        target.accum_offset_in_blocks(offset),
                        Some(split(total).next_multiple_of(4))
                    );
                }
            }
        }
    }
}

/// The target with each XNACK setting that changes its count of SGPRs.
fn xnack_variants(target: Target) -> Vec<Target> {
    if target.xnack == Setting::Any && target.sgpr_blocks(0).is_some() {
        [Setting::Any, Setting::Off, Setting::On]
            .map(|xnack| Target { xnack, ..target })
            .into()
    } else {
        vec![target]
    }
}

#[needs(llvm)]
fn sgpr_field_for_every_count() {
    let clang = Clang::find();
    for target in targets().flat_map(xnack_variants) {
        let (mut totals, mut kernels) = (Vec::new(), Vec::new());
        // Where the field is always 0, the two ends will do.
        let step = if target.sgpr_blocks(0).is_some() {
            1
        } else {
            target.addressable_sgprs()
        };
        for numbered in (0..=target.addressable_sgprs()).step_by(step as usize) {
            for (vcc, flat) in [(false, false), (true, false), (false, true), (true, true)] {
                let total = numbered + target.extra_sgprs(vcc, flat);
                let mut directives =
                    vec![("next_free_sgpr", numbered), ("reserve_vcc", vcc.into())];
                if !target.architected_flat_scratch() {
                    directives.push(("reserve_flat_scratch", flat.into()));
                }
                if total <= target.addressable_total_sgprs() {
                    totals.push(total);
                    kernels.push(directives);
                }
            }
        }
        let found = descriptors(&clang, target, target.default_wave(), &kernels);
        for ((total, rsrc), directives) in totals.into_iter().zip(found).zip(kernels) {
            let field = rsrc.field(1, 6, 4);
            assert_eq!(
                target.sgpr_blocks(total).unwrap_or(0),
                field,
                "{target} {directives:?}"
            );
            if let Some(most) = target.sgprs_in_blocks(field) {
                assert_eq!(target.sgpr_blocks(most), Some(field));
                assert_eq!(target.sgpr_blocks(most + 1), Some(field + 1));
            }
        }
    }
}

#[needs(llvm)]
fn other_fields_lie_where_documented() {
    let clang = Clang::find();
    for target in targets() {
        let user_sgprs = target.user_sgpr_count_bits();
        let wave = waves(target).last().unwrap();
        let fields = [
            (
                true,
                "user_sgpr_count",
                1 << (user_sgprs - 1),
                (2, 1, user_sgprs),
            ),
            (
                target.has_wgp_mode(),
                "workgroup_processor_mode",
                0,
                (1, 29, 1),
            ),
            (
                target.has_wgp_mode(),
                "workgroup_processor_mode",
                1,
                (1, 29, 1),
            ),
            (
                target.has_shared_vgprs(),
                "shared_vgpr_count",
                13,
                (3, 0, 4),
            ),
            (
                target.max_named_barriers() > 0,
                "named_barrier_count",
                4,
                (3, 14, 3),
            ),
        ];
        let present = fields.iter().filter(|(exists, ..)| *exists);
        let kernels: Vec<_> = present
            .clone()
            .map(|&(_, key, value, _)| vec![(key, value)])
            .collect();
        for (&(_, key, value, (register, shift, width)), rsrc) in
            present.zip(descriptors(&clang, target, wave, &kernels))
        {
            assert_eq!(rsrc.field(register, shift, width), value, "{target} {key}");
        }
    }
}

#[needs(llvm)]
fn features_and_limits_are_what_the_assembler_accepts() {
    let clang = Clang::find();
    for target in targets() {
        let wave = target.default_wave();
        let sgprs = target.addressable_sgprs();
        let init_bug = target.processor.sgpr_init_bug;
        let mut cases = vec![
            (format!("s_mov_b32 s{}, 0", sgprs - 1), true),
            // With the bug, it is the descriptor that cannot hold one more.
            (format!("s_mov_b32 s{sgprs}, 0"), init_bug),
            (
                format!(
                    "v_accvgpr_write_b32 a{}, 0",
                    target.addressable_agprs().max(1) - 1
                ),
                target.has_agprs(),
            ),
            (
                format!("v_accvgpr_write_b32 a{}, 0", target.addressable_agprs()),
                false,
            ),
            ("v_mov_b32 v255, 0".into(), true),
            ("v_mov_b32 v256, 0".into(), false),
            (
                "v_add_f64 v[1:2], v[2:3], v[4:5]".into(),
                !target.aligned_vgpr_tuples(),
            ),
        ];
        let with_every_extra = target.addressable_total_sgprs() - target.extra_sgprs(true, true);
        for (key, value, accepted) in [
            ("next_free_sgpr", with_every_extra, true),
            (
                "next_free_sgpr",
                with_every_extra + 1,
                target.sgpr_blocks(0).is_none(),
            ),
            ("next_free_vgpr", target.addressable_total_vgprs(wave), true),
            // The assembler checks this count only against the field's 64 blocks.
            (
                "next_free_vgpr",
                target.vgprs_in_blocks(63, wave) + 1,
                false,
            ),
            ("accum_offset", 4, target.unified_register_file()),
            (
                "enable_private_segment",
                1,
                target.architected_flat_scratch(),
            ),
            ("workgroup_processor_mode", 1, target.has_wgp_mode()),
            ("shared_vgpr_count", 0, target.has_shared_vgprs()),
            ("named_barrier_count", 1, target.max_named_barriers() > 0),
            ("user_sgpr_count", 32, target.user_sgpr_count_bits() == 6),
            ("wavefront_size32", 1, target.supports(Wave::W32)),
        ] {
            cases.push((kernel(target, cases.len(), &[(key, value)]), accepted));
        }
        let pieces: Vec<&str> = cases.iter().map(|(piece, _)| piece.as_str()).collect();
        for ((piece, expected), accepted) in cases.iter().zip(clang.accepts(target, &pieces)) {
            assert_eq!(accepted, *expected, "{target}: {piece}");
        }
    }
}
