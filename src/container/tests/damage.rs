//! Files that lie, and files changed at random.

use needs::needs;

use super::super::compressed::{CompressionFormat, Method};
use super::super::fields::set_u64;
use super::bundles::{formats, two_targets};
use super::*;

/// Where `plain()` keeps its count, and the offset of its first code object.
const COUNT: usize = 24;
const FIRST_OFFSET: usize = 32 + 24 + 30;

fn plain() -> Vec<u8> {
    two_targets(&code(1, 100), &code(2, 100), false)
}

fn compressed(method: Method) -> Vec<u8> {
    CompressionFormat { version: 3, method }
        .compress(&plain(), usize::MAX)
        .unwrap()
}

fn with_field(mut bytes: Vec<u8>, position: usize, value: usize) -> Vec<u8> {
    set_u64(&mut bytes, position, value);
    bytes
}

/// Checks that `damaged`, between two sound bundles, gives one error and spares `survivors` of its
/// own entries.
#[track_caller]
fn assert_reported(damaged: Vec<u8>, message: &str, survivors: usize) {
    let lines = listing(&[plain(), damaged, plain()].map(pad_to_page).concat());
    let (sound, errors): (Vec<_>, Vec<_>) =
        lines.iter().partition(|line| line.ends_with("CodeObject"));
    assert_eq!(
        (sound.len(), errors.len()),
        (4 + survivors, 1),
        "{lines:#?}"
    );
    assert!(
        errors[0].starts_with("bundle 1") && errors[0].contains(message),
        "{lines:#?}"
    );
}

#[test]
fn one_lying_entry_spares_the_rest() {
    assert_reported(
        with_field(plain(), FIRST_OFFSET, usize::MAX),
        "past the end",
        1,
    );
    assert_reported(
        with_field(plain(), FIRST_OFFSET + 8, 1 << 40),
        "past the end",
        1,
    );
    assert_reported(with_field(plain(), FIRST_OFFSET + 8, 4097), "overlaps", 1);
    assert_reported(with_field(plain(), FIRST_OFFSET, 8192), "overlaps", 1);
    assert_reported(with_field(plain(), FIRST_OFFSET, 8), "overlaps", 1);
}

#[test]
fn one_lying_header_spares_the_other_bundles() {
    assert_reported(with_field(plain(), COUNT, 1 << 60), "limit of 4096", 0);
    assert_reported(
        with_field(plain(), FIRST_OFFSET + 16, 1 << 30),
        "limit of 4096",
        0,
    );
    assert_reported(b"not a bundle".to_vec(), "offset 0x3000", 0);
    assert_reported(b"CCOB\x09\0\x01\0".repeat(8), "version 9", 0);
    for method in [Method::Zlib, Method::Zstd] {
        assert_reported(
            with_field(compressed(method), 8, 1 << 40),
            "past the end",
            0,
        );
        assert_reported(
            with_field(compressed(method), 16, 1 << 42),
            "past the limit",
            0,
        );
        assert_reported(
            with_field(compressed(method), 16, 1 << 30),
            "past the limit",
            0,
        );
        assert_reported(
            with_field(compressed(method), 16, 9000),
            "does not expand to",
            0,
        );
        assert_reported(with_field(compressed(method), 16, 100), "", 0);
        assert_reported(with_field(compressed(method), 24, 0), "hash", 0);
    }
}

#[needs(llvm)]
fn a_section_that_runs_into_the_rest_of_the_host_is_refused() {
    let folder = Folder::new();
    let host = hosts::embedded(&folder, &plain());
    let fat = hosts::section(&host, ".hip_fatbin");
    let stored = [fat.start as u64, fat.len() as u64]
        .map(u64::to_le_bytes)
        .concat();
    let size_field = host
        .windows(16)
        .rposition(|window| window == stored)
        .unwrap()
        + 8;
    for (size, message) in [(fat.len() + 40, "overlaps"), (1 << 50, "past the end")] {
        let lines = listing(&with_field(host.clone(), size_field, size));
        assert!(lines.len() == 1 && lines[0].contains(message), "{lines:?}");
    }
    assert!(listing(&host[..fat.end])[0].contains("damaged host file"));
}

#[test]
fn an_empty_entry_may_lie_in_the_padding() {
    let bundle = write_bundle(&[("gfx942", &[])], &[], false).unwrap();
    assert_eq!(contents(&bundle).unwrap(), [[0u8; 0]]);
}

#[test]
fn many_modest_claims_add_up_against_one_limit() {
    let file = with_field(compressed(Method::Zstd), 16, 100 << 20).repeat(50);
    let allowed: usize = parts(&file).unwrap().iter().map(Part::heap_size).sum();
    assert_eq!(allowed, 200 << 20);
}

#[test]
fn endless_damage_and_endless_nesting_are_cut_short() {
    let lines = listing(&bundle::MAGIC.repeat(100_000));
    assert!(
        lines.len() == 2 && lines[1].ends_with("limit of 100"),
        "{lines:?}"
    );

    let nested = |depth| (0..depth).fold(code(1, 64), |inner, _| write_archive(&[("a", inner)]));
    assert!(listing(&nested(8))[0].ends_with("CodeObject"));
    assert!(listing(&nested(500))[0].ends_with("past the limit of 8"));
}

#[test]
fn a_truncated_archive_keeps_its_first_members() {
    let archive = write_archive(&[("a.o", code(1, 100)), ("b.o", code(2, 100))]);
    let cut = &archive[..archive.len() - 10];
    let lines = listing(cut);
    assert_eq!(lines[0], "member a.o: CodeObject");
    assert!(lines[1].starts_with("member b.o: ") && lines[1].contains("truncated"));
    assert!(archive_members(cut).is_err());
}

#[needs(llvm)]
fn random_changes_never_panic_and_never_corrupt_a_rewrite() {
    let folder = Folder::new();
    let mut seeds: Vec<_> = formats()
        .map(|format| format.compress(&plain(), usize::MAX).unwrap())
        .collect();
    seeds.push([pad_to_page(plain()), plain()].concat());
    let objects = [code(1, 101), code(2, 64)];
    seeds.push(offload_binaries::packaged(
        &folder,
        "llvm-offload-binary-22",
        &objects,
    ));
    seeds.push(hosts::embedded(&folder, &seeds[3]));
    folder.write("f.s", ".globl f\nf:\n");
    folder.run("clang-22 --target=amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -c f.s");
    for format in ["gnu", "bsd", "coff"] {
        folder.run(&format!(
            "llvm-ar-22 --format={format} rcs {format}.a packed f.o fat.o"
        ));
        seeds.push(folder.read(&format!("{format}.a")));
    }

    let mut random = fastrand::Rng::with_seed(5);
    for seed in &seeds {
        fuzz(seed);
        // Padding is most of a file, and changing it teaches little.
        let lively: Vec<_> = (0..seed.len())
            .filter(|&at| {
                seed[at.saturating_sub(7)..=at]
                    .iter()
                    .any(|&byte| byte != 0)
            })
            .collect();
        for _ in 0..400 {
            let mut file = seed.clone();
            for _ in 0..random.usize(1..4) {
                let at = lively[random.usize(..lively.len())];
                file[at] = [0, 0xff, b'9', file[at] ^ 1, random.u8(..)][random.usize(..5)];
            }
            if random.u8(..8) == 0 {
                file.truncate(random.usize(..file.len()));
            }
            fuzz(&file);
        }
    }
}
