//! A part is the unit of work: one bundle, offload binary or bare file. It is opened, read and
//! rewritten without regard to any other.

use std::borrow::Cow;
use std::path::Path;

use super::compressed::Compressed;
use super::edit::difference;
use super::packed::PackedFile;
use super::table::EntryTable;
use super::{
    ContainerError, Content, Edit, Kind, KpackReference, Origin, Result, bundle, identify, offload,
};

#[derive(Debug)]
pub(crate) struct Part<'a> {
    pub(super) origin: Origin,
    /// Where `bytes` lies in the file.
    pub(super) start: usize,
    pub(super) bytes: &'a [u8],
    pub(super) room: Room,
    pub(super) body: PartBody<'a>,
}

#[derive(Debug)]
pub(super) enum PartBody<'a> {
    /// A bare file: the part's bytes are its only entry.
    Single(EntryTable),
    Bundle(EntryTable),
    Compressed(Compressed<'a>),
    Offload(EntryTable),
    Thin,
    Packed(PackedFile),
    Reference(KpackReference),
    Damaged(ContainerError),
}

/// How a part may grow. `padding` counts the zeros after it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Room {
    /// To any size.
    Free,
    /// To any size that leaves the next part aligned.
    Padded { padding: usize, alignment: usize },
    /// Into its padding only: host code points at this part and at what follows.
    Fixed { padding: usize },
}

impl Part<'_> {
    pub(crate) fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The bytes that the part takes in the file, as a measure of progress.
    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn range(&self) -> std::ops::Range<usize> {
        self.start..self.start + self.size()
    }

    /// The heap that [`open`](Self::open) will take.
    #[cfg(any(test, fuzzing))]
    pub(crate) fn heap_size(&self) -> usize {
        match &self.body {
            PartBody::Compressed(header) => header.expanded_size,
            PartBody::Packed(file) => file.size,
            _ => 0,
        }
    }

    /// For a member of a thin archive, the file to read instead of opening this part. A relative
    /// path counts from the archive's folder.
    pub(crate) fn thin_path(&self) -> Option<&Path> {
        let name = self.origin.members.last()?;
        matches!(self.body, PartBody::Thin).then(|| Path::new(&**name))
    }

    /// For a library whose code is in kpack archives, the archives to read instead of opening this part.
    pub(crate) fn reference(&self) -> Option<&KpackReference> {
        match &self.body {
            PartBody::Reference(reference) => Some(reference),
            _ => None,
        }
    }

    /// The key that names this part's library and bundle, such as `lib/libm.so#0`, if it is a kpack archive's entry.
    pub(crate) fn kpack_key(&self) -> Option<&str> {
        let is_entry = matches!(self.body, PartBody::Packed(_)) && self.origin.id.is_some();
        self.origin
            .members
            .last()
            .filter(|_| is_entry)
            .map(|key| &**key)
    }

    /// For a member of a wheel or a kpack archive, the file to read instead of opening this part.
    /// It is empty for a member of a wheel that cannot hold GPU code.
    pub(crate) fn unpack(&self) -> Option<Result<Cow<'_, [u8]>>> {
        let PartBody::Packed(file) = &self.body else {
            return None;
        };
        let unpack = || {
            if self.origin.id.is_none()
                && matches!(
                    identify(&file.head(self.bytes)?),
                    None | Some(Kind::Bitcode | Kind::Zip)
                )
            {
                return Ok(Cow::default());
            }
            file.unpack(self.bytes)
        };
        Some(unpack())
    }

    /// Decompresses the part if need be, and checks its hash.
    pub(crate) fn open(&self) -> Result<Opened<'_>> {
        let (bytes, table) = match &self.body {
            PartBody::Single(table) | PartBody::Bundle(table) | PartBody::Offload(table) => {
                (Cow::Borrowed(self.bytes), Cow::Borrowed(table))
            }
            PartBody::Compressed(header) => {
                let plain = header.expand(self.bytes)?;
                let table = bundle::read(&plain)?;
                (Cow::Owned(plain), Cow::Owned(table))
            }
            PartBody::Thin => return Err(ContainerError::ThinMember),
            PartBody::Packed(_) => return Err(ContainerError::Packed),
            PartBody::Reference(_) => return Err(ContainerError::Elsewhere),
            PartBody::Damaged(error) => return Err(error.clone()),
        };
        Ok(Opened {
            part: self,
            bytes,
            table,
        })
    }
}

#[derive(Debug)]
pub(crate) struct Opened<'a> {
    part: &'a Part<'a>,
    bytes: Cow<'a, [u8]>,
    table: Cow<'a, EntryTable>,
}

/// A code object, or something else that lies where one could.
#[derive(Clone, Debug)]
pub(crate) struct Entry<'a> {
    /// The entry's number within its part, by which [`Opened::replace`] identifies it.
    pub(crate) index: usize,
    pub(crate) origin: Origin,
    /// The entry's contents. An error here does not affect the part's other entries.
    pub(crate) bytes: Result<&'a [u8]>,
}

impl Entry<'_> {
    /// Identifies the entry's content. Nothing reads the entry's bytes before this.
    pub(crate) fn content(&self) -> Content {
        self.bytes.as_deref().map_or(Content::Other, Content::of)
    }
}

impl Opened<'_> {
    /// The entries in the header's order, without the host's placeholder.
    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let rows = self.table.rows.iter().enumerate();
        rows.filter_map(|(index, row)| {
            let is_host = row.id.as_ref().is_some_and(|id| id.starts_with("host-"));
            if is_host && row.range.is_ok() {
                return None;
            }
            let mut origin = Origin {
                id: row.id.clone(),
                ..self.part.origin.clone()
            };
            origin.serial.1 = index;
            let bytes = row.bytes(&self.bytes);
            Some(Entry {
                index,
                origin,
                bytes,
            })
        })
    }

    /// The edits that give some entries, named by [`Entry::index`], new bytes. Pass the edits of
    /// all parts to [`finish`](super::finish).
    pub(crate) fn replace(&self, replacements: &[(usize, impl AsRef<[u8]>)]) -> Result<Vec<Edit>> {
        if replacements.is_empty() {
            return Ok(Vec::new());
        }
        let rows = self.table.rows.iter();
        let old: Vec<&[u8]> = rows
            .map(|row| row.bytes(&self.bytes))
            .collect::<Result<_>>()?;
        let mut contents = old.clone();
        for (index, bytes) in replacements {
            *contents
                .get_mut(*index)
                .ok_or(ContainerError::NoSuchEntry(*index))? = bytes.as_ref();
        }
        if contents == old {
            return Ok(Vec::new());
        }

        let part = self.part;
        let room = match part.room {
            Room::Fixed { padding } => part.size() + padding,
            Room::Free | Room::Padded { .. } => usize::MAX,
        };
        let new = match &part.body {
            PartBody::Bundle(table) => bundle::rebuild(&self.bytes, table, &contents, room)?,
            PartBody::Compressed(header) => {
                let plain = bundle::rebuild(&self.bytes, &self.table, &contents, usize::MAX)?;
                header.format.compress(&plain, room)?
            }
            PartBody::Offload(table) => {
                if let Room::Fixed { .. } = part.room {
                    // No image may grow: a linked host program holds the address of each image's start and end.
                    for (old, new) in old.iter().zip(&contents) {
                        fit(new.len(), old.len())?;
                    }
                }
                offload::rebuild(&self.bytes, table, &contents)?
            }
            _ => contents.concat(),
        };
        fit(new.len(), room)?;
        Ok(part.edits(new))
    }
}

fn fit(needed: usize, room: usize) -> Result<()> {
    if needed > room {
        return Err(ContainerError::NoRoom { needed, room });
    }
    Ok(())
}

impl Part<'_> {
    /// The edits that put `new`, which fits the room, in the place of this part.
    fn edits(&self, mut new: Vec<u8>) -> Vec<Edit> {
        let (padding, alignment) = match self.room {
            Room::Free => return difference(self.start, self.bytes, &new),
            Room::Padded { padding, alignment } => (padding, alignment),
            Room::Fixed { padding } => (padding, 1),
        };
        // The part grows into its padding first. Any more room is inserted in multiples of `alignment`.
        let growth = new.len().saturating_sub(self.size());
        let inserted = growth.saturating_sub(padding).next_multiple_of(alignment);
        let covered = growth.min(padding);
        new.resize(self.size() + covered + inserted, 0);

        let overflow = new.split_off(self.size());
        let mut edits = difference(self.start, self.bytes, &new);
        if !overflow.is_empty() {
            let end = self.range().end;
            edits.push(Edit {
                range: end..end + covered,
                bytes: overflow,
            });
        }
        edits
    }
}
