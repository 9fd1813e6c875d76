//! The sections in which a host executable, library or object keeps GPU code.

use std::ops::Range;

use object::{FileKind, Object, ObjectSection};

use super::fields::span;
use super::limits::{self, Limit};
use super::table::reject_overlaps;
use super::{ContainerError, Result, bundle};

/// Sections of bundles or offload binaries. A linked PE file keeps eight bytes of a name.
const CONTAINER_SECTIONS: [&[u8]; 5] = [
    b".hip_fatbin",
    b".hip_fat",
    b".llvm.offloading",
    b".llvm.offloading.relocatable",
    b".llvm.of",
];

const SECTION: &str = "the section";

pub(super) struct HostSection {
    /// The entry id if the section is one entry, as `-fgpu-rdc -c` writes them. Without one it
    /// is a series of containers.
    pub(super) id: Option<String>,
    pub(super) range: Result<Range<usize>>,
}

/// Whether `bytes` is a PE or COFF file.
pub(super) fn is_windows_file(bytes: &[u8]) -> bool {
    match FileKind::parse(bytes) {
        Ok(FileKind::Pe32 | FileKind::Pe64 | FileKind::CoffBig) => true,
        // COFF has no magic, and two bytes of machine number turn up in data by chance.
        Ok(FileKind::Coff) => object::File::parse(bytes).is_ok(),
        _ => false,
    }
}

/// The sections of a host file that hold GPU code.
pub(super) fn sections(bytes: &[u8]) -> Result<Vec<HostSection>> {
    let file = object::File::parse(bytes).map_err(ContainerError::Host)?;
    let mut found = Vec::new();
    // A rewrite must not reach these, whatever size a section claims.
    let mut others = Vec::new();
    if let object::File::Elf64(elf) = &file {
        let table = elf.elf_header().e_shoff.get(elf.endian());
        others.push(span(bytes, table, 1, SECTION));
    }
    let mut scanned = 0;
    for section in file.sections() {
        // A file of separate debug information has the section but not its bytes.
        let Some((offset, size)) = section.file_range() else {
            continue;
        };
        let range = span(bytes, offset, size, SECTION);
        let name = section.name_bytes().map_err(ContainerError::Host)?;
        scanned += name.len() as u64;
        Limit::shared_names(bytes.len()).check(scanned)?;
        if let Some(id) = name.strip_prefix(bundle::MAGIC) {
            limits::NAME.check(id.len() as u64)?;
            let id = Some(String::from_utf8_lossy(id).into_owned());
            found.push(HostSection { id, range });
        } else if CONTAINER_SECTIONS.contains(&name) {
            found.push(HostSection { id: None, range });
        } else {
            others.push(range);
        }
    }
    let ranges = found.iter_mut().map(|section| &mut section.range);
    reject_overlaps(ranges.chain(&mut others), 0, SECTION);
    Ok(found)
}
