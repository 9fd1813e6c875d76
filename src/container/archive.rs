//! Static archives: reading members, writing a new archive, and keeping an old one valid when its members change size.
//!
//! Each member has a 60-byte text header and is padded to an even length. The symbol index at the front names members
//! by the offsets of their headers, so the index must be updated when members move.

use std::borrow::Cow;
use std::ops::Range;

use object::archive::MAGIC;
use object::read::archive::{ArchiveFile, ArchiveKind};

use super::fields::{FieldReader, span};
use super::limits::{self, Limit};
use super::{ContainerError, Edit, Result};

const HEADER_SIZE: usize = 60;
/// Where a header keeps the member's size, in decimal.
const SIZE_FIELD: Range<usize> = 48..58;
const MEMBER_SIZE: Limit = Limit::new("the size of an archive member", 9_999_999_999);
const INDEX: &str = "the archive's symbol index";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Member<'a> {
    pub(crate) name: Cow<'a, str>,
    /// The member's contents. `None` in a thin archive, where `name` is a path relative to the archive's folder.
    pub(crate) data: Option<&'a [u8]>,
}

pub(super) struct LocatedMember<'a> {
    pub(super) name: Cow<'a, str>,
    header: usize,
    /// Where the member's contents lie in the archive. `None` in a thin archive, which does not hold them.
    pub(super) data: Option<Result<Range<usize>>>,
}

/// The members in order. Nothing after an error can be trusted.
pub(super) fn locate(bytes: &[u8]) -> Result<impl Iterator<Item = Result<LocatedMember<'_>>>> {
    let archive = ArchiveFile::parse(bytes).map_err(ContainerError::Archive)?;
    Ok(archive.members().map(move |member| {
        let member = member.map_err(ContainerError::Archive)?;
        limits::NAME.check(member.name().len() as u64)?;
        let header = member
            .header()
            .and_then(|header| bytes.element_offset(&header.name[0]));
        let (offset, size) = member.file_range();
        Ok(LocatedMember {
            name: String::from_utf8_lossy(member.name()),
            header: header.ok_or(ContainerError::Unrecognised)?,
            data: (!archive.is_thin()).then(|| span(bytes, offset, size, "the archive member")),
        })
    }))
}

/// The members of an archive in order, without its index and its table of names.
pub(crate) fn archive_members(bytes: &[u8]) -> Result<Vec<Member<'_>>> {
    let members = locate(bytes)?.map(|member| {
        let LocatedMember { name, data, .. } = member?;
        let data = data.transpose()?.map(|range| &bytes[range]);
        Ok(Member { name, data })
    });
    members.collect()
}

/// A GNU archive of names and data, without an index: lld reads the members' own symbols.
pub(crate) fn write_archive(members: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Vec<u8> {
    // Every name goes in the long-name table, since a header's own name field cannot hold a slash.
    let mut names = String::new();
    let mut references = Vec::new();
    for (name, _) in members {
        references.push(format!("/{}", names.len()));
        names += &name.as_ref().replace(['\n', '\0'], "_");
        names += "/\n";
    }
    let table = (!members.is_empty()).then_some(("//", names.as_bytes()));
    let members = references
        .iter()
        .zip(members)
        .map(|(name, (_, data))| (name.as_str(), data.as_ref()));

    let mut archive = MAGIC.to_vec();
    for (name, data) in table.into_iter().chain(members) {
        let size = data.len();
        archive.extend(format!("{name:<16}{0:<12}{0:<6}{0:<6}{1:<8}{size:<10}`\n", 0, 644).bytes());
        archive.extend_from_slice(data);
        archive.resize(archive.len().next_multiple_of(2), b'\n');
    }
    archive
}

/// Puts the edits of all of a file's parts in order, and adds those that keep the archives around
/// them valid. The result is for [`pieces`](super::pieces).
pub(crate) fn finish(file: &[u8], mut edits: Vec<Edit>) -> Result<Vec<Edit>> {
    edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
    follow_members(file, 0, edits)
}

/// Adds the edits of member sizes, padding and symbol index that the sorted `edits` make necessary. `bytes` lies at
/// `base` in the file. This recurses only into edited members, so the walk's nesting limit bounds its depth.
fn follow_members(bytes: &[u8], base: usize, edits: Vec<Edit>) -> Result<Vec<Edit>> {
    if !bytes.starts_with(&MAGIC) || edits.iter().all(|edit| edit.growth() == 0) {
        return Ok(edits);
    }
    let mut pending = edits.into_iter().peekable();
    let mut done = Vec::new();
    // Each member's header offset, and how far it moves.
    let mut moves = Vec::new();
    let mut shift = 0;
    for member in locate(bytes)? {
        let member = member?;
        let data = member.data.ok_or(ContainerError::ThinMember)??;
        moves.push((member.header as u64, shift));

        let inside =
            std::iter::from_fn(|| pending.next_if(|edit| edit.range.end <= base + data.end));
        let inside = follow_members(&bytes[data.clone()], base + data.start, inside.collect())?;
        let growth: isize = inside.iter().map(Edit::growth).sum();
        if growth == 0 {
            done.extend(inside);
            continue;
        }
        // In the BSD format the size covers the name too.
        let old_size = data.end - member.header - HEADER_SIZE;
        let new_size = MEMBER_SIZE.check(old_size.saturating_add_signed(growth) as u64)?;
        let header = base + member.header;
        let padding = Edit {
            range: base + data.end..base + bytes.len().min(data.end + old_size % 2),
            bytes: vec![b'\n'; new_size % 2],
        };
        shift += growth + padding.growth();
        done.push(Edit {
            range: header + SIZE_FIELD.start..header + SIZE_FIELD.end,
            bytes: format!("{new_size:<10}").into_bytes(),
        });
        done.extend(inside);
        done.push(padding);
    }

    let mut edits = Vec::new();
    for index in indexes(bytes)? {
        edits.push(Edit {
            range: base + index.range.start..base + index.range.end,
            bytes: index.moved(bytes, &moves)?,
        });
    }
    edits.extend(done);
    Ok(edits)
}

/// An array of records in a symbol index. Each ends with the offset of a member's header.
struct IndexArray {
    range: Range<usize>,
    record: usize,
    width: usize,
    big_endian: bool,
}

fn indexes(bytes: &[u8]) -> Result<Vec<IndexArray>> {
    let archive = ArchiveFile::parse(bytes).map_err(ContainerError::Archive)?;
    if !matches!(archive.symbols(), Ok(Some(_)) | Err(_)) {
        return Ok(Vec::new());
    }
    let first = special_member(bytes, MAGIC.len())?;
    let counted =
        |member, width, big_endian| IndexArray::read(bytes, member, width, width, big_endian);
    let ranlib = |member, width| IndexArray::read(bytes, member, 2 * width, width, false);
    Ok(match archive.kind() {
        ArchiveKind::Gnu => vec![counted(first, 4, true)?],
        ArchiveKind::Gnu64 => vec![counted(first, 8, true)?],
        ArchiveKind::Bsd => vec![ranlib(first, 4)?],
        ArchiveKind::Bsd64 => vec![ranlib(first, 8)?],
        ArchiveKind::Coff => {
            let second = special_member(bytes, first.end + first.len() % 2)?;
            vec![counted(first, 4, true)?, counted(second, 4, false)?]
        }
        _ => Vec::new(),
    })
}

/// The data range of the index member whose header is at `offset`. The `object` crate does not expose it.
fn special_member(bytes: &[u8], offset: usize) -> Result<Range<usize>> {
    let header = FieldReader::at(bytes, offset as u64, INDEX).take(HEADER_SIZE)?;
    let decimal = |field: &[u8]| {
        let digits = field.iter().take_while(|byte| byte.is_ascii_digit());
        digits.fold(0, |value, digit| value * 10 + u64::from(digit - b'0'))
    };
    let name_size = header[..16].strip_prefix(b"#1/").map_or(0, decimal);
    let size = decimal(&header[SIZE_FIELD]).saturating_sub(name_size);
    span(
        bytes,
        (offset + HEADER_SIZE) as u64 + name_size,
        size,
        INDEX,
    )
}

fn decode(field: &[u8], big_endian: bool) -> u64 {
    let append = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
    if big_endian {
        field.iter().fold(0, append)
    } else {
        field.iter().rev().fold(0, append)
    }
}

impl IndexArray {
    /// Locates the array in `member`. It starts with a count of offsets or, in the BSD format, with its size in bytes.
    fn read(
        bytes: &[u8],
        member: Range<usize>,
        record: usize,
        width: usize,
        big_endian: bool,
    ) -> Result<Self> {
        let bytes = &bytes[..member.end];
        let mut fields = FieldReader::at(bytes, member.start as u64, INDEX);
        let number = decode(fields.take(width)?, big_endian);
        let size = if record == width {
            number.saturating_mul(width as u64)
        } else {
            number
        };
        let range = span(bytes, fields.position() as u64, size, INDEX)?;
        Ok(Self {
            range,
            record,
            width,
            big_endian,
        })
    }

    /// A copy of the array in which each offset is adjusted by how far its member moved.
    fn moved(&self, bytes: &[u8], moves: &[(u64, isize)]) -> Result<Vec<u8>> {
        let limit = Limit::new(
            "an offset in the archive's symbol index",
            u64::MAX >> (64 - 8 * self.width),
        );
        let mut array = bytes[self.range.clone()].to_vec();
        for record in array.chunks_exact_mut(self.record) {
            let field = &mut record[self.record - self.width..];
            let old = decode(field, self.big_endian);
            if let Ok(member) = moves.binary_search_by_key(&old, |&(header, _)| header) {
                let new = old.saturating_add_signed(moves[member].1 as i64);
                limit.check(new)?;
                field.copy_from_slice(&new.to_le_bytes()[..self.width]);
                if self.big_endian {
                    field.reverse();
                }
            }
        }
        Ok(array)
    }
}
