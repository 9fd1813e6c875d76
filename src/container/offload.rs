//! LLVM's offload binary: the container of OpenMP and of clang's new offload driver.
//!
//! The header gives a version, the size of the whole and the place of the entries. An entry gives
//! its kinds, a table of key and value strings, and the offset and size of its image. Version 1
//! has one entry. Version 2 has any number, and stores each value's length as well.

use super::fields::{FieldReader, set_u64, span};
use super::limits::Limit;
use super::table::{EntryRow, EntryTable, TableLayout};
use super::{ContainerError, Result, limits};

pub(super) const MAGIC: &[u8] = b"\x10\xff\x10\xad";
const SIZE_FIELD: usize = 8;
const ALIGNMENT: usize = 8;

/// Reads the offload binary that `bytes` starts with, and gives its size too.
pub(super) fn read(bytes: &[u8]) -> Result<(EntryTable, usize)> {
    const HEADER: &str = "the offload binary's header";
    let mut header = FieldReader::at(bytes, MAGIC.len() as u64, HEADER);
    let version = header.uint(4)?;
    if !(1..=2).contains(&version) {
        return Err(ContainerError::Unsupported {
            what: "offload binary version",
            value: version,
        });
    }
    let bytes = &bytes[span(bytes, 0, header.uint(8)?, "the end of the offload binary")?];
    let first_entry = header.uint(8)?;
    let count = match (version, header.uint(8)?) {
        (1, _entry_size) => 1,
        (_, count) => limits::ENTRIES.check(count)?,
    };
    span(bytes, 0, header.position() as u64, HEADER)?;

    let mut strings = Strings {
        bytes,
        sized: version > 1,
        end: header.position(),
        scanned: 0,
    };
    let mut entries = FieldReader::at(bytes, first_entry, "the table of entries");
    let mut rows = Vec::new();
    for _ in 0..count {
        let (_image_kind, producer, _flags) =
            (entries.uint(2)?, entries.uint(2)?, entries.uint(4)?);
        let (triple, arch) = strings.target(entries.uint(8)?, entries.uint(8)?)?;
        let fields = entries.position();
        let range = span(bytes, entries.uint(8)?, entries.uint(8)?, "the entry");
        rows.push(EntryRow {
            id: Some(entry_id(producer, triple, arch)),
            range,
            fields,
        });
    }
    let entries_end = if rows.is_empty() {
        0
    } else {
        entries.position()
    };
    Ok((
        EntryTable::new(rows, strings.end.max(entries_end)),
        bytes.len(),
    ))
}

/// The id that the entry would have in a bundle.
fn entry_id(producer: u64, triple: &[u8], arch: &[u8]) -> String {
    let producer = match producer {
        1 => "openmp",
        2 => "cuda",
        // HIP is 3 in LLVM 19, which numbers the offload kinds, and 4 in later versions, which give each a bit.
        3 | 4 => "hip",
        8 => "sycl",
        _ => "unknown",
    };
    let (triple, arch) = (
        String::from_utf8_lossy(triple),
        String::from_utf8_lossy(arch),
    );
    let no_environment = if triple.split('-').count() < 4 {
        "-"
    } else {
        ""
    };
    format!("{producer}-{triple}{no_environment}-{arch}")
}

/// Reads string tables, and notes how far they reach so that a rewrite keeps them all.
struct Strings<'a> {
    bytes: &'a [u8],
    sized: bool,
    end: usize,
    /// How many bytes have been searched for a NUL.
    scanned: u64,
}

impl<'a> Strings<'a> {
    /// The values of `triple` and `arch` in the table at `offset`.
    fn target(&mut self, offset: u64, count: u64) -> Result<(&'a [u8], &'a [u8])> {
        let mut table = FieldReader::at(self.bytes, offset, "the table of strings");
        let (mut triple, mut arch) = (&[][..], &[][..]);
        for _ in 0..limits::STRINGS.check(count)? {
            let (key, value) = (table.uint(8)?, table.uint(8)?);
            let size = self.sized.then(|| table.uint(8)).transpose()?;
            self.end = self.end.max(table.position());
            match (self.string(key, None)?, self.string(value, size)?) {
                (b"triple", value) => triple = value,
                (b"arch", value) => arch = value,
                _ => {}
            }
        }
        limits::NAME.check((triple.len() + arch.len()) as u64)?;
        Ok((triple, arch))
    }

    /// The string at `offset`: `size` bytes, or else those up to a NUL.
    fn string(&mut self, offset: u64, size: Option<u64>) -> Result<&'a [u8]> {
        const STRING: &str = "a string";
        let rest = &self.bytes[span(self.bytes, offset, 0, STRING)?.start..];
        let size = match size {
            Some(size) => size,
            None => {
                let text = std::ffi::CStr::from_bytes_until_nul(rest);
                let size = text
                    .map_err(|_| ContainerError::OutOfBounds(STRING))?
                    .count_bytes() as u64;
                self.scanned += size;
                Limit::shared_names(self.bytes.len()).check(self.scanned)?;
                size
            }
        };
        let range = span(self.bytes, offset, size, STRING)?;
        self.end = self.end.max(self.bytes.len().min(range.end + 1));
        Ok(&self.bytes[range])
    }
}

/// The offload binary `old` with new images. It never shrinks, since LLVM expects the next one
/// to start where this one ends.
pub(super) fn rebuild(old: &[u8], table: &EntryTable, contents: &[&[u8]]) -> Result<Vec<u8>> {
    let mut new = table.rebuild(
        old,
        contents,
        TableLayout {
            alignment: ALIGNMENT,
            packed: false,
        },
    )?;
    let growth = new.len().saturating_sub(old.len());
    let size = old.len() + growth.next_multiple_of(ALIGNMENT);
    new.resize(size, 0);
    set_u64(&mut new, SIZE_FIELD, size);
    Ok(new)
}
