//! The sections in which a host executable, library or object keeps GPU code.

use std::ops::Range;

use object::{FileKind, Object, ObjectSection, SectionKind};

use super::fields::span;
use super::limits::{self, Limit};
use super::table::reject_overlaps;
use super::{ContainerError, Result, bundle, embedded};

/// Sections that hold bundles or offload binaries. A linked PE file truncates section names to eight bytes.
const CONTAINER_SECTIONS: [&[u8]; 5] = [
    b".hip_fatbin",
    b".hip_fat",
    b".llvm.offloading",
    b".llvm.offloading.relocatable",
    b".llvm.of",
];

/// The ELF and PE sections in which TheRock lists the kpack archives that hold a library's GPU code.
const KPACK_SECTIONS: [&[u8]; 2] = [b".rocm_kpack_ref", b".kpackrf"];

const SECTION: &str = "the section";

pub(super) struct HostSection {
    pub(super) holds: Holds,
    pub(super) range: Result<Range<usize>>,
}

pub(super) enum Holds {
    /// Bundles or offload binaries, one after the other.
    Series,
    /// A single bundle entry with this id. `-fgpu-rdc -c` gives each entry its own section.
    Entry(String),
    KpackReference,
    /// One plain code object, which is only a part of a section of data.
    CodeObject,
}

pub(super) fn is_windows_file(bytes: &[u8]) -> bool {
    match FileKind::parse(bytes) {
        Ok(FileKind::Pe32 | FileKind::Pe64 | FileKind::CoffBig) => true,
        // Parse the file to be sure: COFF has no magic, and its two-byte machine number can match by chance.
        Ok(FileKind::Coff) => object::File::parse(bytes).is_ok(),
        _ => false,
    }
}

/// The sections of a host file that hold GPU code. Data sections are searched for plain code objects only if there are
/// no such sections, because the search reads every byte.
pub(super) fn sections(bytes: &[u8]) -> Result<Vec<HostSection>> {
    let file = object::File::parse(bytes).map_err(ContainerError::Host)?;
    let mut found = Vec::new();
    // The other sections and the section header table. A GPU section that overlaps them must not be rewritten.
    let mut others = Vec::new();
    if let object::File::Elf64(elf) = &file {
        let table = elf.elf_header().e_shoff.get(elf.endian());
        others.push(span(bytes, table, 1, SECTION));
    }
    let mut data = Vec::new();
    let mut scanned = 0;
    for section in file.sections() {
        // Skip a section with no bytes in the file, as in a file of separate debug information.
        let Some((offset, size)) = section.file_range() else {
            continue;
        };
        let range = span(bytes, offset, size, SECTION);
        let name = section.name_bytes().map_err(ContainerError::Host)?;
        scanned += name.len() as u64;
        Limit::shared_names(bytes.len()).check(scanned)?;
        let holds = if let Some(id) = name.strip_prefix(bundle::MAGIC) {
            limits::NAME.check(id.len() as u64)?;
            Holds::Entry(String::from_utf8_lossy(id).into_owned())
        } else if CONTAINER_SECTIONS.contains(&name) {
            Holds::Series
        } else if KPACK_SECTIONS.contains(&name) {
            Holds::KpackReference
        } else {
            if matches!(
                section.kind(),
                SectionKind::Data | SectionKind::ReadOnlyData | SectionKind::ReadOnlyDataWithRel
            ) {
                data.extend(range.clone());
            }
            others.push(range);
            continue;
        };
        found.push(HostSection { holds, range });
    }
    let ranges = found.iter_mut().map(|section| &mut section.range);
    reject_overlaps(ranges.chain(&mut others), 0, SECTION);
    if found.is_empty() {
        data.sort_unstable_by_key(|range| range.start);
        let mut searched = 0;
        for range in data {
            // Start past what has been searched already, since sections may overlap in a damaged file.
            let start = range.start.max(searched);
            searched = range.end.max(start);
            found.extend(
                embedded::code_objects(&bytes[start..searched])
                    .into_iter()
                    .map(|it| HostSection {
                        holds: Holds::CodeObject,
                        range: Ok(start + it.start..start + it.end),
                    }),
            );
        }
    }
    Ok(found)
}
