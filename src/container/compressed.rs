//! The compressed form of a bundle.
//!
//! | Field | Version 1 | 2 | 3 |
//! | --- | --- | --- | --- |
//! | `CCOB`, version, method | 4 + 2 + 2 bytes | the same | the same |
//! | Size, with this header | absent | 4 | 8 |
//! | Expanded size | 4 | 4 | 8 |
//! | Start of the expanded bundle's MD5 | 8 | 8 | 8 |

use std::io::{self, Read, Write};

use flate2::bufread::ZlibDecoder;
use md5::{Digest, Md5};
use zstd::zstd_safe::{self, CParameter};

use super::fields::{FieldReader, span};
use super::limits::{self, Limit};
use super::{ContainerError, Result};

pub(super) const MAGIC: &[u8] = b"CCOB";
const HASH_SIZE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Zlib = 0,
    Zstd = 1,
}

/// The version and method, which a rewritten bundle keeps because its runtime may support no others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CompressionFormat {
    pub(super) version: u16,
    pub(super) method: Method,
}

#[derive(Clone, Debug)]
pub(super) struct Compressed<'a> {
    pub(super) format: CompressionFormat,
    pub(super) expanded_size: usize,
    stated_size: Option<u64>,
    header_size: usize,
    hash: &'a [u8],
}

impl<'a> Compressed<'a> {
    pub(super) fn read(bytes: &'a [u8]) -> Result<Self> {
        let unsupported = |what, value| Err(ContainerError::Unsupported { what, value });
        let mut header = FieldReader::at(bytes, MAGIC.len() as u64, "the bundle's header");
        let version = match header.uint(2)? {
            version @ 1..=3 => version as u16,
            other => return unsupported("compressed bundle version", other),
        };
        let method = match header.uint(2)? {
            0 => Method::Zlib,
            1 => Method::Zstd,
            other => return unsupported("compression method", other),
        };
        let format = CompressionFormat { version, method };
        let stated_size = (version > 1)
            .then(|| header.uint(format.size_width()))
            .transpose()?;
        Ok(Self {
            format,
            stated_size,
            expanded_size: limits::EXPANDED.check(header.uint(format.size_width())?)?,
            hash: header.take(HASH_SIZE)?,
            header_size: header.position(),
        })
    }

    /// The end offset of the bundle at the start of `bytes`. It comes from the header or the compressed stream, and not
    /// from a search for the next magic, because the magic can also occur in the payload.
    pub(super) fn end(&self, bytes: &[u8]) -> Result<usize> {
        let payload = &bytes[self.header_size..];
        let size = match (self.stated_size, self.format.method) {
            (Some(size), _) => size.saturating_sub(self.header_size as u64),
            (None, Method::Zstd) => {
                zstd_safe::find_frame_compressed_size(payload).map_err(zstd_error)? as u64
            }
            // Version 1 with zlib is the only case in which finding the end means decompressing the stream.
            (None, Method::Zlib) => self.inflate(payload, &mut io::sink())?,
        };
        Ok(span(
            bytes,
            self.header_size as u64,
            size,
            "the end of the bundle",
        )?
        .end)
    }

    /// The plain bundle. `bytes` is the compressed one, up to its [`end`](Self::end).
    pub(super) fn expand(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let payload = &bytes[self.header_size..];
        let mut plain = Vec::new();
        plain
            .try_reserve_exact(self.expanded_size)
            .map_err(cannot_decompress)?;
        match self.format.method {
            Method::Zlib => self.inflate(payload, &mut plain).map(drop)?,
            Method::Zstd => zstd_safe::decompress(&mut plain, payload)
                .map(drop)
                .map_err(zstd_error)?,
        }
        if plain.len() != self.expanded_size {
            Err(ContainerError::WrongSize(self.expanded_size))
        } else if Md5::digest(&plain)[..HASH_SIZE] != *self.hash {
            Err(ContainerError::WrongHash)
        } else {
            Ok(plain)
        }
    }

    /// Inflates no further than the header promises, and gives the length of the stream.
    fn inflate(&self, payload: &[u8], output: &mut impl Write) -> Result<u64> {
        let expected = self.expanded_size as u64;
        let mut decoder = ZlibDecoder::new(payload).take(expected + 1);
        if io::copy(&mut decoder, output).map_err(cannot_decompress)? != expected {
            return Err(ContainerError::WrongSize(self.expanded_size));
        }
        Ok(decoder.get_ref().total_in())
    }
}

fn cannot_decompress(cause: impl ToString) -> ContainerError {
    ContainerError::Decompress(cause.to_string())
}

fn zstd_error(code: zstd_safe::ErrorCode) -> ContainerError {
    cannot_decompress(zstd_safe::get_error_name(code))
}

impl CompressionFormat {
    /// The format for a new bundle: version 2, which LLVM 19 reads too, unless its size fields might overflow.
    pub(super) fn for_new_bundle(size: usize) -> Self {
        let version = if size < 1 << 31 { 2 } else { 3 };
        Self {
            version,
            method: Method::Zstd,
        }
    }

    fn size_width(self) -> usize {
        if self.version < 3 { 4 } else { 8 }
    }

    /// Compresses `plain` at rising levels until it fits `room`. If it never does, returns the smallest result.
    pub(super) fn compress(self, plain: &[u8], room: usize) -> Result<Vec<u8>> {
        let (usual, harder): (u8, &[u8]) = match self.method {
            Method::Zlib => (6, &[9]),
            Method::Zstd => (3, &[9, 19, 22]),
        };
        let mut best = self.compress_at(usual, plain)?;
        for &level in harder {
            if best.len() > room {
                best = std::cmp::min_by_key(best, self.compress_at(level, plain)?, Vec::len);
            }
        }
        Ok(best)
    }

    fn compress_at(self, level: u8, plain: &[u8]) -> Result<Vec<u8>> {
        let payload = self
            .method
            .encode(level, plain)
            .map_err(|cause| ContainerError::Compress(cause.to_string()))?;
        let width = self.size_width();
        let total = MAGIC.len() + 4 + 2 * width + HASH_SIZE + payload.len();
        let field = Limit::new("the bundle's size", u64::MAX >> (64 - 8 * width));

        let mut bytes = MAGIC.to_vec();
        bytes.extend(self.version.to_le_bytes());
        bytes.extend((self.method as u16).to_le_bytes());
        for size in (self.version > 1)
            .then_some(total)
            .into_iter()
            .chain([plain.len()])
        {
            field.check(size as u64)?;
            bytes.extend(&(size as u64).to_le_bytes()[..width]);
        }
        bytes.extend(&Md5::digest(plain)[..HASH_SIZE]);
        bytes.extend(payload);
        Ok(bytes)
    }
}

impl Method {
    fn encode(self, level: u8, plain: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Zlib => {
                let level = flate2::Compression::new(level.into());
                let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), level);
                encoder.write_all(plain)?;
                encoder.finish()
            }
            Self::Zstd => {
                let mut encoder = zstd::bulk::Compressor::new(level.into())?;
                // Code objects for different targets are similar but lie megabytes apart, beyond the usual window.
                encoder.set_parameter(CParameter::EnableLongDistanceMatching(true))?;
                encoder.compress(plain)
            }
        }
    }
}
