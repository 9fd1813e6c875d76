//! Bundles on their own, checked against clang-offload-bundler.

use needs::needs;

use super::super::compressed::{Compressed, CompressionFormat, Method};
use super::*;

const BUNDLERS: [&str; 2] = ["clang-offload-bundler-19", "clang-offload-bundler-22"];
const FIRST: &str = "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+";
const SECOND: &str = "hipv4-amdgcn-amd-amdhsa--gfx942";

pub(super) fn two_targets(first: &[u8], second: &[u8], compress: bool) -> Vec<u8> {
    write_bundle(
        &[("gfx90a:xnack+", first), ("gfx942", second)],
        &[],
        compress,
    )
    .unwrap()
}

pub(super) fn formats() -> impl Iterator<Item = CompressionFormat> {
    (1..=3).flat_map(|version| {
        [Method::Zlib, Method::Zstd].map(|method| CompressionFormat { version, method })
    })
}

fn bundled(folder: &Folder, bundler: &str, flags: &str, objects: &[Vec<u8>; 2]) -> Vec<u8> {
    folder.write("empty", []);
    folder.write("first", &objects[0]);
    folder.write("second", &objects[1]);
    folder.run(&format!(
        "{bundler} -type=o {flags} -targets=host-x86_64-unknown-linux-gnu-,{FIRST},{SECOND} \
         -input=empty -input=first -input=second -output=bundle"
    ));
    folder.read("bundle")
}

pub(super) fn unbundled(folder: &Folder, bundler: &str, bundle: &[u8]) -> [Vec<u8>; 2] {
    folder.write("bundle", bundle);
    folder.run(&format!(
        "{bundler} -type=o -unbundle -targets={FIRST},{SECOND} -input=bundle -output=1 -output=2"
    ));
    [folder.read("1"), folder.read("2")]
}

#[needs(llvm)]
fn what_the_bundler_writes_is_read_and_what_is_rewritten_it_reads() {
    let folder = Folder::new();
    let objects = [code(1, 3000), code(2, 5001)];
    for bundler in BUNDLERS {
        for flags in ["", "-bundle-align=4096", "-bundle-align=4096 -compress"] {
            let bundle = bundled(&folder, bundler, flags, &objects);
            assert_eq!(identify(&bundle), Some(Kind::Bundle));
            assert_eq!(contents(&bundle).unwrap(), objects);
            assert_eq!(edits_for(&bundle, 0, &objects[0]).unwrap(), []);
            for (which, size) in [(0, 9000), (1, 100)] {
                let mut expected = objects.clone();
                expected[which] = code(3, size);
                let new = replaced(&bundle, which, &expected[which]).unwrap();
                assert_eq!(new[..8], bundle[..8], "the version and method stay");
                assert_eq!(unbundled(&folder, bundler, &new), expected);
            }
        }
    }
}

#[needs(llvm)]
fn a_new_bundle_is_what_the_bundler_would_write() {
    let folder = Folder::new();
    let objects = [code(1, 3000), code(2, 5001)];
    let theirs = bundled(&folder, BUNDLERS[1], "-bundle-align=4096", &objects);
    assert!(two_targets(&objects[0], &objects[1], false) == theirs);
    for bundler in BUNDLERS {
        let compressed = two_targets(&objects[0], &objects[1], true);
        assert_eq!(unbundled(&folder, bundler, &compressed), objects);
    }
}

/// No bundler at hand writes version 1 or zlib, so its reading vouches for those.
#[needs(llvm)]
fn every_header_version_and_method_is_kept_and_understood_by_the_bundler() {
    let folder = Folder::new();
    let plain = two_targets(&code(1, 3000), &code(2, 5001), false);
    for format in formats() {
        let bundle = format.compress(&plain, usize::MAX).unwrap();
        let new = replaced(&bundle, 0, &code(3, 7000)).unwrap();
        assert_eq!(Compressed::read(&new).unwrap().format, format);
        let bundler = BUNDLERS[usize::from(format.version == 3)];
        assert_eq!(
            unbundled(&folder, bundler, &new),
            [code(3, 7000), code(2, 5001)]
        );
    }
}

#[test]
fn concatenated_bundles_are_told_apart_though_a_payload_holds_the_magic() {
    let mut tricky = code(1, 3000);
    tricky[1000..1008].copy_from_slice(b"CCOB\x02\0\x01\0");
    let plain = two_targets(&tricky, &code(2, 300), false);
    let mut bundles: Vec<_> = formats()
        .map(|format| format.compress(&plain, usize::MAX).unwrap())
        .collect();
    bundles.insert(2, plain);
    assert!(bundles[1][4..].windows(4).any(|window| window == b"CCOB"));

    let tight = bundles.concat();
    let padded: Vec<u8> = bundles.into_iter().flat_map(pad_to_page).collect();
    for which in 0..14 {
        assert_eq!(
            contents(&replaced(&tight, which, &code(3, 6000)).unwrap())
                .unwrap()
                .len(),
            14
        );
        for size in [64, 6000] {
            let new = replaced(&padded, which, &code(3, size)).unwrap();
            let starts: Vec<_> = parts(&new)
                .unwrap()
                .iter()
                .map(|part| part.start % 4096)
                .collect();
            assert_eq!(starts, [0; 7]);
        }
    }
}

#[test]
fn a_small_change_to_a_large_bundle_is_a_small_edit() {
    let mut object = code(1, 1 << 20);
    let bundle = two_targets(&object, &code(2, 1 << 20), false);
    object[500_000] ^= 1;
    let edits = edits_for(&bundle, 0, &object).unwrap();
    assert_eq!(
        edits
            .iter()
            .map(|edit| edit.bytes.len())
            .collect::<Vec<_>>(),
        [256]
    );
}
