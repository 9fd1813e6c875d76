//! Clang's offload bundle: the fat binary of HIP.
//!
//! After the magic come the number of entries and, for each, its offset, its size, the length of
//! its id and the id. Numbers are 64 bits wide, and offsets count from the magic. Nothing gives
//! the size of the whole: it ends with its last entry.

use super::compressed::CompressionFormat;
use super::fields::{FieldReader, set_u64, span};
use super::table::{EntryRow, EntryTable, TableLayout};
use super::{ContainerError, Result, limits};

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

/// Clang puts code objects and bundles on page boundaries.
pub(super) const PAGE: usize = 4096;

/// The least alignment that lets a loader read ELF structures in place.
const ELF_ALIGNMENT: usize = 8;

pub(super) fn read(bytes: &[u8]) -> Result<EntryTable> {
    let mut header = FieldReader::at(bytes, 0, "the bundle's header");
    if header.take(MAGIC.len())? != MAGIC {
        return Err(ContainerError::Decompress(
            "it holds no binary bundle".into(),
        ));
    }
    let mut rows = Vec::new();
    for _ in 0..limits::ENTRIES.check(header.uint(8)?)? {
        let fields = header.position();
        let range = span(bytes, header.uint(8)?, header.uint(8)?, "the entry");
        let id_length = limits::NAME.check(header.uint(8)?)?;
        let id = Some(String::from_utf8_lossy(header.take(id_length)?).into_owned());
        rows.push(EntryRow { id, range, fields });
    }
    Ok(EntryTable::new(rows, header.position()))
}

/// The largest power of two, up to a page, that divides `offset`.
pub(super) fn alignment_of(offset: usize) -> usize {
    1 << (offset | PAGE).trailing_zeros()
}

/// Rebuilds the bundle `old` with new contents, moving entries only as needed to fit `room` bytes. The result is larger
/// than `room` if no layout fits.
pub(super) fn rebuild(
    old: &[u8],
    table: &EntryTable,
    contents: &[&[u8]],
    room: usize,
) -> Result<Vec<u8>> {
    let alignment = alignment_of(table.filled().fold(0, |bits, range| bits | range.start));
    let mut new = table.rebuild(
        old,
        contents,
        TableLayout {
            alignment,
            packed: false,
        },
    )?;
    // To fit, drop padding and then alignment. clang aligns entries to pages, but HIP does not require that.
    for alignment in [alignment, alignment.min(ELF_ALIGNMENT)] {
        if new.len() > room {
            new = table.rebuild(
                old,
                contents,
                TableLayout {
                    alignment,
                    packed: true,
                },
            )?;
        }
    }
    Ok(new)
}

/// What HIP calls the entry for a target id.
pub(super) fn entry_id(target: &str) -> String {
    format!("hipv4-amdgcn-amd-amdhsa--{target}")
}

/// A HIP fat binary as clang makes it, from code objects and their target ids (`gfx90a:xnack+`).
/// `others` are entries of any other kind, each with its whole id.
pub(crate) fn write_bundle(
    entries: &[(&str, &[u8])],
    others: &[(&str, &[u8])],
    compress: bool,
) -> Result<Vec<u8>> {
    // The runtime ignores the host entry, but the bundler insists on one.
    let host = ("host-x86_64-unknown-linux-gnu-".to_owned(), &[][..]);
    let devices = entries
        .iter()
        .map(|&(target, code)| (entry_id(target), code));

    let others = others.iter().map(|&(id, content)| (id.to_owned(), content));

    let mut bundle = MAGIC.to_vec();
    bundle.extend(((entries.len() + others.len()) as u64 + 1).to_le_bytes());
    let mut contents = Vec::new();
    for (id, content) in std::iter::once(host).chain(devices).chain(others) {
        contents.push((bundle.len(), content));
        for field in [0, content.len(), id.len()] {
            bundle.extend((field as u64).to_le_bytes());
        }
        bundle.extend(id.bytes());
    }
    for (offset_field, content) in contents {
        let start = bundle.len().next_multiple_of(PAGE);
        set_u64(&mut bundle, offset_field, start);
        bundle.resize(start, 0);
        bundle.extend_from_slice(content);
    }
    if compress {
        CompressionFormat::for_new_bundle(bundle.len()).compress(&bundle, usize::MAX)
    } else {
        Ok(bundle)
    }
}
