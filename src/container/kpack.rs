//! TheRock's kpack archives, which hold the GPU code that was taken out of host libraries.
//!
//! After `KPAK` come a 32-bit version and the 64-bit offset of a MessagePack table. The table gives
//! an ordinal for each library, bundle and GPU. Plain code objects are in its list of `blobs`.
//! Compressed ones follow a 32-bit count at `zstd_offset`, each a 32-bit size and a zstd frame.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;

use super::fields::{FieldReader, span};
use super::packed::{PackedFile, Packing};
use super::table::reject_overlaps;
use super::{ContainerError, Result, limits};

pub(super) const MAGIC: &[u8] = b"KPAK";
const VERSION: u64 = 1;
/// Limits MessagePack nesting, since the decoder recurses. Real tables and references are not half as deep.
const DEEPEST: usize = 32;

/// What a library keeps in place of its GPU code.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct KpackReference {
    /// The library's name in the archives.
    #[serde(rename = "kernel_name")]
    pub(crate) library: String,
    /// Archive paths, relative to the library's folder. [`Self::ANY_GPU`] in a path is a placeholder for a target.
    #[serde(rename = "kpack_search_paths")]
    pub(crate) paths: Vec<String>,
}

#[derive(Deserialize)]
struct Table {
    /// The entries, keyed by library and bundle, as in `lib/libm.so#0`, and then by target.
    toc: BTreeMap<String, BTreeMap<String, TableEntry>>,
    compression_scheme: Option<String>,
    #[serde(default)]
    blobs: Vec<Blob>,
    zstd_offset: Option<u64>,
}

#[derive(Deserialize)]
struct TableEntry {
    ordinal: usize,
    original_size: Option<u64>,
}

#[derive(Deserialize)]
struct Blob {
    offset: u64,
    size: u64,
}

pub(super) struct KpackEntry {
    pub(super) key: String,
    pub(super) target: String,
    pub(super) range: Result<Range<usize>>,
    pub(super) file: Result<PackedFile>,
}

impl KpackReference {
    pub(crate) const ANY_GPU: &str = "@GFXARCH@";

    pub(super) fn read(section: &[u8]) -> Result<Self> {
        let reference: Self = decode(section)?;
        limits::SEARCH_PATHS.check(reference.paths.len() as u64)?;
        Ok(reference)
    }

    /// Whether the archive entry named `key` belongs to this library.
    pub(crate) fn owns(&self, key: &str) -> bool {
        Self::library_of(key) == self.library
    }

    pub(crate) fn library_of(key: &str) -> &str {
        key.rsplit_once('#').map_or(key, |(library, _)| library)
    }
}

pub(super) fn entries(bytes: &[u8]) -> Result<Vec<KpackEntry>> {
    let mut header = FieldReader::at(bytes, MAGIC.len() as u64, "the archive's header");
    let version = header.uint(4)?;
    if version != VERSION {
        return Err(ContainerError::Unsupported {
            what: "kpack version",
            value: version,
        });
    }
    let start = span(bytes, header.uint(8)?, 0, "the archive's table")?.start;
    let table: Table = decode(&bytes[start..])?;
    let (packing, ranges) = match (table.compression_scheme.as_deref(), table.zstd_offset) {
        (None | Some("none"), _) => {
            let blobs = table.blobs.iter();
            let ranges = blobs.map(|blob| span(bytes, blob.offset, blob.size, "the entry"));
            (Packing::Stored, ranges.collect())
        }
        (Some("zstd-per-kernel"), Some(offset)) => (Packing::Zstd, frames(bytes, offset)?),
        (Some(other), _) => return Err(damaged(format!("cannot read the scheme {other:?}"))),
    };

    let mut entries = Vec::new();
    for (key, targets) in table.toc {
        limits::NAME.check(key.len() as u64)?;
        for (target, entry) in targets {
            let missing = Err(ContainerError::OutOfBounds("the entry"));
            let range = ranges.get(entry.ordinal).cloned().unwrap_or(missing);
            let file = range.clone().and_then(|range| {
                Ok(PackedFile {
                    packing,
                    size: unpacked_size(&bytes[range], packing, entry.original_size)?,
                    crc: None,
                })
            });
            entries.push(KpackEntry {
                key: key.clone(),
                target,
                range,
                file,
            });
        }
    }
    let ranges = entries.iter_mut().map(|entry| &mut entry.range);
    reject_overlaps(ranges, header.position(), "the entry");
    Ok(entries)
}

fn frames(bytes: &[u8], offset: u64) -> Result<Vec<Result<Range<usize>>>> {
    let mut reader = FieldReader::at(bytes, offset, "the list of frames");
    let frames = (0..reader.uint(4)?).map(|_| {
        let size = reader.uint(4)? as usize;
        reader.take(size)?;
        Ok(Ok(reader.position() - size..reader.position()))
    });
    frames.collect()
}

fn unpacked_size(packed: &[u8], packing: Packing, stated: Option<u64>) -> Result<usize> {
    let size = match packing {
        Packing::Zstd => stated.or_else(|| zstd::zstd_safe::get_frame_content_size(packed).ok()?),
        _ => Some(packed.len() as u64),
    };
    limits::UNPACKED.check(size.ok_or_else(|| damaged("an entry has no size"))?)
}

fn decode<'b, T: Deserialize<'b>>(bytes: &'b [u8]) -> Result<T> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    decoder.set_max_depth(DEEPEST);
    T::deserialize(&mut decoder).map_err(damaged)
}

fn damaged(cause: impl ToString) -> ContainerError {
    ContainerError::Kpack(cause.to_string().escape_debug().to_string())
}
