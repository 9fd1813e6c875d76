//! Target ids and ELF headers, against what clang lists and writes and what lld links.

use std::collections::BTreeSet;
use std::process::Command;

use goblin::elf::header::{EI_ABIVERSION, EI_OSABI};
use needs::needs;

use super::clang::{Clang, diagnostics};
use super::{target, targets};
use crate::target::rows::TOO_OLD;
use crate::target::{CodeObjectVersion, Setting, Target, TargetError};
use crate::tools;

/// Where `e_flags` keeps the XNACK and SRAM ECC settings, in an ELF64 file.
const SETTINGS_BYTE: usize = 49;

fn read_header(object: &[u8]) -> Result<Target, TargetError> {
    let header = goblin::elf::Elf::parse_header(object).unwrap();
    Target::from_elf(
        header.e_ident[EI_OSABI],
        header.e_ident[EI_ABIVERSION],
        header.e_flags,
    )
}

#[needs(llvm)]
fn every_processor_that_clang_lists_is_known() {
    let clang = Clang::find();
    let listing = diagnostics(&clang.run("gfx900", &["--print-supported-cpus", "-xc"], ""));
    let listed: BTreeSet<_> = listing
        .split_whitespace()
        .filter(|word| word.starts_with("gfx"))
        .collect();
    let known = targets()
        .map(|target| target.processor.name())
        .chain(TOO_OLD.iter().map(|&(name, _)| name));
    assert_eq!(listed, known.collect());

    for target in targets() {
        assert_eq!(
            read_header(&clang.assemble(target.processor.name(), &[], "")),
            Ok(target)
        );
    }
    for &(name, _) in TOO_OLD {
        assert_eq!(
            read_header(&clang.assemble(name, &[], "")),
            Err(TargetError::TooOld(name))
        );
    }
}

#[needs(llvm)]
fn settings_and_versions_are_read_as_clang_writes_them() {
    let clang = Clang::find();
    for (id, version) in [
        ("gfx90a:xnack+", CodeObjectVersion::V4),
        ("gfx906:sramecc+:xnack-", CodeObjectVersion::V5),
        ("gfx942:sramecc-", CodeObjectVersion::V6),
    ] {
        let flag = format!("-mcode-object-version={}", version.number());
        let found = read_header(&clang.assemble(id, &[&flag], "")).unwrap();
        assert_eq!(
            found,
            Target {
                version,
                ..target(id)
            }
        );
        assert_eq!(found.to_string(), id);

        let kernel = "__attribute__((amdgpu_kernel)) void k(void) {}";
        let assembly = clang.run(id, &["-S", "-xc", &flag], kernel).stdout;
        let has_flag = String::from_utf8_lossy(&assembly).contains(".amdhsa_uses_dynamic_stack");
        assert_eq!(version.has_dynamic_stack_flag(), has_flag);
    }
}

#[needs(llvm)]
fn targets_merge_as_lld_links_them() {
    let (clang, lld) = (Clang::find(), tools::find("ld.lld-22"));
    let plain = clang.assemble("gfx90a", &[], "");
    let with_settings = |bits| {
        let mut object = plain.clone();
        object[SETTINGS_BYTE] = bits;
        object
    };
    let groups = [
        [0b0100, 0b0101, 0b0110, 0b0111].map(with_settings),
        [0b0001, 0b0101, 0b1001, 0b1101].map(with_settings),
        [
            plain.clone(),
            clang.assemble("gfx942", &[], ""),
            clang.assemble("gfx90a", &["-mcode-object-version=4"], ""),
            clang.assemble("gfx90a", &["-mcode-object-version=5"], ""),
        ],
    ];
    let folder = tempfile::tempdir().unwrap();
    let [a, b, linked] = ["a.o", "b.o", "linked"].map(|name| folder.path().join(name));
    for group in &groups {
        for (first, second) in group.iter().flat_map(|x| group.iter().map(move |y| (x, y))) {
            std::fs::write(&a, first).unwrap();
            std::fs::write(&b, second).unwrap();
            let output = Command::new(&lld)
                .args(["-shared", "-o"])
                .args([&linked, &a, &b])
                .output()
                .unwrap();
            let expected = output
                .status
                .success()
                .then(|| read_header(&std::fs::read(&linked).unwrap()).unwrap());
            let (first, second) = (read_header(first).unwrap(), read_header(second).unwrap());
            assert_eq!(first.merge(second), expected, "{first:?} {second:?}");
        }
    }
}

#[test]
fn ids_are_read_as_people_write_them() {
    let expected = Target {
        xnack: Setting::On,
        sramecc: Setting::Off,
        ..target("gfx90a")
    };
    for id in [
        "gfx90a:sramecc-:xnack+",
        " GFX90A:xnack+:sramecc-\n",
        "amdgcn-amd-amdhsa--gfx90a:sramecc-:xnack+",
        "amdgcn-amd-amdhsa-gfx90a:sramecc-:xnack+",
        "amdgcn-amd-amdhsa-unknown-gfx90a:sramecc-:xnack+",
        "hipv4-amdgcn-amd-amdhsa--gfx90a:sramecc-:xnack+",
        "amdgcn-amd-amdhsa-llvm-gfx90a:sramecc-:xnack+",
        "amdgpu9.0a-amd-amdhsa-unknown-gfx90a:sramecc-:xnack+",
        "hip-amdgpu9.0a-amd-amdhsa--:sramecc-:xnack+",
    ] {
        assert_eq!(Target::parse(id), Ok(expected), "{id}");
    }
    assert_eq!(
        target("amdgcn-amd-amdhsa--gfx10-3-generic").to_string(),
        "gfx10-3-generic"
    );
}

#[test]
fn refusals_say_why() {
    for (result, message) in [
        (
            Target::parse("gfx1l00"),
            "`gfx1l00`; the nearest known is `gfx1100`",
        ),
        (Target::parse("gfx90aa"), "the nearest known is `gfx90a`"),
        (Target::parse(""), "unknown processor ``"),
        (Target::parse("gfx701"), "gfx701 is too old"),
        (
            Target::parse("gfx90a:xnack"),
            "unknown target feature `xnack`",
        ),
        (
            Target::parse("gfx90a:cumode+"),
            "unknown target feature `cumode+`",
        ),
        (
            Target::parse("gfx1100:xnack+"),
            "gfx1100 has no xnack setting",
        ),
        (
            Target::parse("gfx90a:xnack+:xnack-"),
            "xnack is given both on and off",
        ),
        (Target::from_elf(65, 0, 0x3f), "built for amdpal"),
        (
            Target::from_elf(64, 1, 0x3f),
            "code object v3 is not supported",
        ),
        (
            Target::from_elf(64, 255, 0x3f),
            "code object v257 is not supported",
        ),
        (Target::from_elf(64, 4, 0), "no particular processor"),
        (Target::from_elf(64, 4, 0xfe), "EF_AMDGPU_MACH 0xfe"),
    ] {
        let found = result.unwrap_err().to_string();
        assert!(found.contains(message), "{found}");
    }
}

#[test]
fn a_filter_matches_code_that_runs_there() {
    for (code, filter, matches) in [
        ("gfx90a:xnack+", "gfx90a", true),
        ("gfx90a:xnack+", "gfx90a:xnack+", true),
        ("gfx90a", "gfx90a:xnack-", true),
        ("gfx90a:xnack+", "gfx90a:xnack-", false),
        ("gfx90a:sramecc-", "gfx90a:sramecc+", false),
        ("gfx90a", "gfx90c", false),
        ("gfx90a", "gfx90", false),
    ] {
        assert_eq!(target(code).matches(filter), matches, "{code} {filter}");
    }
}
