//! A whole file inside a wheel or a kpack archive. It is read like any other file, and never written.

use std::borrow::Cow;
use std::io::{self, Read};

use flate2::bufread::DeflateDecoder;

use super::{ContainerError, Result};

/// Enough of a file for `identify`, a PE file's DOS stub included.
const HEAD: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Packing {
    Stored,
    Deflate,
    Zstd,
}

#[derive(Clone, Debug)]
pub(super) struct PackedFile {
    pub(super) packing: Packing,
    /// The unpacked size, already checked against the limits.
    pub(super) size: usize,
    pub(super) crc: Option<u32>,
}

impl PackedFile {
    /// Unpacks only enough of the file to identify its kind.
    pub(super) fn head(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        self.unpack_into(bytes, HEAD, &mut head).map(|_| head)
    }

    pub(super) fn unpack<'b>(&self, bytes: &'b [u8]) -> Result<Cow<'b, [u8]>> {
        let mut plain = Cow::Borrowed(bytes);
        if self.packing != Packing::Stored {
            let mut unpacked = Vec::new();
            unpacked.try_reserve_exact(self.size).map_err(damaged)?;
            self.unpack_into(bytes, self.size as u64 + 1, &mut unpacked)?;
            plain = Cow::Owned(unpacked);
        }
        if plain.len() != self.size {
            return Err(damaged("its size is not the one that is stated"));
        }
        if self.crc.is_some_and(|stated| stated != crc_of(&plain)) {
            return Err(damaged("its content does not match its checksum"));
        }
        Ok(plain)
    }

    fn unpack_into(&self, bytes: &[u8], most: u64, plain: &mut Vec<u8>) -> Result<usize> {
        let read: io::Result<usize> = match self.packing {
            Packing::Stored => bytes.take(most).read_to_end(plain),
            Packing::Deflate => DeflateDecoder::new(bytes).take(most).read_to_end(plain),
            Packing::Zstd => zstd::Decoder::with_buffer(bytes)
                .and_then(|decoder| decoder.take(most).read_to_end(plain)),
        };
        read.map_err(damaged)
    }
}

fn crc_of(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

fn damaged(cause: impl ToString) -> ContainerError {
    ContainerError::Unpack(cause.to_string())
}
