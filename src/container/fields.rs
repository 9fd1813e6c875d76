//! Bounds-checked access to the little-endian fields of a header.

use std::ops::Range;

use super::{ContainerError, Result};

/// The range of `size` bytes at `offset`, if all of it lies in `bytes`.
pub(super) fn span(
    bytes: &[u8],
    offset: u64,
    size: u64,
    what: &'static str,
) -> Result<Range<usize>> {
    match offset.checked_add(size) {
        Some(end) if end <= bytes.len() as u64 => Ok(offset as usize..end as usize),
        _ => Err(ContainerError::OutOfBounds(what)),
    }
}

pub(super) struct FieldReader<'a> {
    bytes: &'a [u8],
    position: u64,
    what: &'static str,
}

impl<'a> FieldReader<'a> {
    /// A reader that starts at `position` in `bytes`. `what` names the structure in error messages.
    pub(super) fn at(bytes: &'a [u8], position: u64, what: &'static str) -> Self {
        Self {
            bytes,
            position,
            what,
        }
    }

    pub(super) fn position(&self) -> usize {
        self.position as usize
    }

    pub(super) fn take(&mut self, size: usize) -> Result<&'a [u8]> {
        let range = span(self.bytes, self.position, size as u64, self.what)?;
        self.position = range.end as u64;
        Ok(&self.bytes[range])
    }

    /// An unsigned integer of `width` bytes, at most 8.
    pub(super) fn uint(&mut self, width: usize) -> Result<u64> {
        let mut value = [0; 8];
        value[..width].copy_from_slice(self.take(width)?);
        Ok(u64::from_le_bytes(value))
    }
}

/// Overwrites a 64-bit field that has been read before, and so is known to exist.
pub(super) fn set_u64(bytes: &mut [u8], position: usize, value: usize) {
    bytes[position..position + 8].copy_from_slice(&(value as u64).to_le_bytes());
}
