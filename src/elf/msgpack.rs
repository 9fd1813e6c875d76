//! Steps over a note's MessagePack values without decoding them.

use rmp::Marker;
use rmp::decode::{read_marker, read_str_len};

use super::ElfError;

#[inline(always)]
pub(super) fn take_key<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], ElfError> {
    match take_short_string(rest) {
        Some(key) => Ok(key),
        None => Ok(string(take_value(rest)?).unwrap_or_default()),
    }
}

/// A fast path: short strings are most of a note, and the general `match` on the marker is often mispredicted.
#[inline(always)]
fn take_short_string<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (first @ 0xa0..=0xbf, tail) = rest.split_first()? else {
        return None;
    };
    let text;
    (text, *rest) = tail.split_at_checked(usize::from(first & 0x1f))?;
    Some(text)
}

#[inline(always)]
pub(super) fn take_value<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], ElfError> {
    let start = *rest;
    skip_value(rest).ok_or_else(|| damaged("it is cut short or is not MessagePack"))?;
    Ok(consumed(start, rest))
}

/// Skips one value. It counts pending values and does not recurse, so deep nesting cannot overflow the stack.
fn skip_value(rest: &mut &[u8]) -> Option<()> {
    let mut pending = 1u64;
    while pending > 0 {
        if take_short_string(rest).is_some() {
            pending -= 1;
            continue;
        }
        let marker = read_marker(rest).ok()?;
        let mut length = |bytes: usize| {
            let digits = rest.split_off(..bytes)?;
            Some(
                digits
                    .iter()
                    .fold(0, |length, &digit| length << 8 | u64::from(digit)),
            )
        };
        let (payload, children) = match marker {
            Marker::FixStr(bytes) => (bytes.into(), 0),
            Marker::FixPos(_) | Marker::FixNeg(_) => (0, 0),
            Marker::Null | Marker::True | Marker::False => (0, 0),
            Marker::U8 | Marker::I8 => (1, 0),
            Marker::U16 | Marker::I16 | Marker::FixExt1 => (2, 0),
            Marker::U32 | Marker::I32 | Marker::F32 => (4, 0),
            Marker::U64 | Marker::I64 | Marker::F64 => (8, 0),
            Marker::Str8 | Marker::Bin8 => (length(1)?, 0),
            Marker::Str16 | Marker::Bin16 => (length(2)?, 0),
            Marker::Str32 | Marker::Bin32 => (length(4)?, 0),
            Marker::FixArray(items) => (0, items.into()),
            Marker::Array16 => (0, length(2)?),
            Marker::Array32 => (0, length(4)?),
            Marker::FixMap(pairs) => (0, 2 * u64::from(pairs)),
            Marker::Map16 => (0, 2 * length(2)?),
            Marker::Map32 => (0, 2 * length(4)?),
            Marker::FixExt2 => (3, 0),
            Marker::FixExt4 => (5, 0),
            Marker::FixExt8 => (9, 0),
            Marker::FixExt16 => (17, 0),
            Marker::Ext8 => (length(1)? + 1, 0),
            Marker::Ext16 => (length(2)? + 1, 0),
            Marker::Ext32 => (length(4)? + 1, 0),
            Marker::Reserved => return None,
        };
        *rest = rest.get(usize::try_from(payload).ok()?..)?;
        pending = (pending - 1).checked_add(children)?;
    }
    Some(())
}

pub(super) fn string(mut value: &[u8]) -> Option<&[u8]> {
    read_str_len(&mut value).ok().map(|_| value)
}

pub(super) fn consumed<'a>(start: &'a [u8], rest: &[u8]) -> &'a [u8] {
    &start[..start.len() - rest.len()]
}

pub(super) fn damaged(problem: &str) -> ElfError {
    ElfError::Note(problem.to_owned())
}
