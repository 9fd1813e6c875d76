//! The members of a zip file, which is what a Python wheel is.

use std::ops::Range;

use rawzip::{CompressionMethod, ZipArchive};

use super::fields::span;
use super::packed::{PackedFile, Packing};
use super::table::reject_overlaps;
use super::{ContainerError, Result, limits};

pub(super) const MAGIC: &[u8] = b"PK\x03\x04";

pub(super) struct ZipMember {
    pub(super) name: String,
    pub(super) range: Result<Range<usize>>,
    pub(super) file: Result<PackedFile>,
}

pub(super) fn members(bytes: &[u8]) -> Result<Vec<ZipMember>> {
    let archive = ZipArchive::from_slice(bytes).map_err(damaged)?;
    let mut members = Vec::new();
    for record in archive.entries() {
        let record = record.map_err(damaged)?;
        if record.is_dir() {
            continue;
        }
        let name = record.file_path();
        limits::NAME.check(name.as_ref().len() as u64)?;
        let entry = archive.get_entry(record.wayfinder()).map_err(damaged);
        let packing = match record.compression_method() {
            CompressionMethod::STORE => Ok(Packing::Stored),
            CompressionMethod::DEFLATE => Ok(Packing::Deflate),
            CompressionMethod::ZSTD => Ok(Packing::Zstd),
            other => Err(ContainerError::Unsupported {
                what: "zip compression method",
                value: other.as_u16().into(),
            }),
        };
        members.push(ZipMember {
            name: String::from_utf8_lossy(name.as_ref()).into_owned(),
            range: entry.and_then(|entry| {
                let (start, end) = entry.compressed_data_range();
                span(bytes, start, end.saturating_sub(start), "the member")
            }),
            file: packing.and_then(|packing| {
                Ok(PackedFile {
                    packing,
                    size: limits::UNPACKED.check(record.uncompressed_size_hint())?,
                    crc: Some(record.crc32()),
                })
            }),
        });
    }
    let ranges = members.iter_mut().map(|member| &mut member.range);
    reject_overlaps(ranges, 0, "the member");
    Ok(members)
}

fn damaged(cause: rawzip::Error) -> ContainerError {
    ContainerError::Zip(cause.to_string())
}
