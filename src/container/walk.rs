//! Lists the parts of a file, reading only headers and padding.
//!
//! Damage becomes a part that fails to open, so that it is reported in its place and the walk goes on.

use std::ops::Range;

use super::compressed::{self, Compressed};
use super::host::Holds;
use super::limits::{self, Limit};
use super::packed::PackedFile;
use super::part::{Part, PartBody, Room};
use super::table::EntryTable;
use super::{
    ContainerError, Kind, KpackReference, Origin, Result, archive, bundle, host, identify, kpack,
    offload, zip,
};

/// The parts of a file, in order. A host file without GPU code has none.
///
/// This fails only for a file that [`identify`] does not know.
pub(crate) fn parts(file: &[u8]) -> Result<Vec<Part<'_>>> {
    identify(file).ok_or(ContainerError::Unrecognised)?;
    Ok(parts_within(file, &Origin::default()))
}

/// The parts of a file that was unpacked from `origin`.
pub(crate) fn parts_within<'f>(file: &'f [u8], origin: &Origin) -> Vec<Part<'f>> {
    let mut walk = PartFinder {
        file,
        parts: Vec::new(),
        expansion: 0,
    };
    walk.any(0..file.len(), origin);
    walk.parts
}

/// Collects the parts of `file`. Its ranges count from the start of `file`, and are checked before they are passed on.
struct PartFinder<'a> {
    file: &'a [u8],
    parts: Vec<Part<'a>>,
    /// The total expanded size of the compressed bundles and members found so far.
    expansion: u64,
}

fn shifted(range: Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}

impl<'a> PartFinder<'a> {
    fn push(&mut self, origin: &Origin, range: Range<usize>, room: Room, body: PartBody<'a>) {
        let origin = Origin {
            serial: (self.parts.len(), 0),
            ..origin.clone()
        };
        self.parts.push(Part {
            origin,
            start: range.start,
            bytes: &self.file[range],
            room,
            body,
        });
    }

    fn damaged(&mut self, origin: &Origin, error: ContainerError) {
        self.push(origin, 0..0, Room::Free, PartBody::Damaged(error));
    }

    fn single(&mut self, origin: &Origin, id: Option<String>, range: Range<usize>, room: Room) {
        let body = PartBody::Single(EntryTable::single(id, range.len()));
        self.push(origin, range, room, body);
    }

    /// Walks a file or an archive member.
    fn any(&mut self, range: Range<usize>, origin: &Origin) {
        let walked = match identify(&self.file[range.clone()]) {
            Some(Kind::Archive) => self.archive(range, origin),
            Some(Kind::HostFile) => self.host(range, origin),
            Some(Kind::Bundle | Kind::OffloadBinary) => self.series(range, origin, &mut 0, false),
            // A zip file can contain itself, so nested zip files are not opened.
            Some(Kind::Zip) if origin.is_whole_file() => self.zip(origin),
            Some(Kind::Kpack) if range.len() == self.file.len() && origin.id.is_none() => {
                self.kpack(origin)
            }
            Some(Kind::CodeObject | Kind::Bitcode | Kind::Zip | Kind::Kpack) | None => {
                self.single(origin, origin.id.clone(), range, Room::Free);
                Ok(())
            }
        };
        if let Err(error) = walked {
            self.damaged(origin, error);
        }
    }

    fn archive(&mut self, range: Range<usize>, origin: &Origin) -> Result<()> {
        limits::NESTING.check(origin.members.len() as u64 + 1)?;
        for member in archive::locate(&self.file[range.clone()])? {
            let member = member?;
            let origin = origin.within(&member.name);
            match member.data {
                Some(Ok(data)) => self.any(shifted(data, range.start), &origin),
                Some(Err(error)) => self.damaged(&origin, error),
                None => self.push(&origin, 0..0, Room::Free, PartBody::Thin),
            }
        }
        Ok(())
    }

    fn host(&mut self, range: Range<usize>, origin: &Origin) -> Result<()> {
        let mut count = 0;
        for section in host::sections(&self.file[range.clone()])? {
            let data = section.range.map(|data| shifted(data, range.start));
            match (data, section.holds) {
                (Ok(data), Holds::Series) => self.series(data, origin, &mut count, true)?,
                (Ok(data), Holds::Entry(id)) => {
                    self.single(origin, Some(id), data, Room::Fixed { padding: 0 });
                }
                (Ok(data), Holds::CodeObject) => {
                    let id = format!("data at {:#x}", data.start - range.start);
                    self.single(origin, Some(id), data, Room::Fixed { padding: 0 });
                }
                (Ok(data), Holds::KpackReference) => {
                    let reference = KpackReference::read(&self.file[data])?;
                    self.push(origin, 0..0, Room::Free, PartBody::Reference(reference));
                }
                (Err(error), Holds::Entry(id)) => {
                    let origin = Origin {
                        id: Some(id),
                        ..origin.clone()
                    };
                    self.damaged(&origin, error);
                }
                (Err(error), _) => self.damaged(origin, error),
            }
        }
        Ok(())
    }

    fn zip(&mut self, origin: &Origin) -> Result<()> {
        for member in zip::members(self.file)? {
            self.packed(&origin.within(&member.name), member.range, member.file)?;
        }
        Ok(())
    }

    fn kpack(&mut self, origin: &Origin) -> Result<()> {
        for entry in kpack::entries(self.file)? {
            let origin = Origin {
                id: Some(bundle::entry_id(&entry.target)),
                ..origin.within(&entry.key)
            };
            self.packed(&origin, entry.range, entry.file)?;
        }
        Ok(())
    }

    fn packed(
        &mut self,
        origin: &Origin,
        range: Result<Range<usize>>,
        file: Result<PackedFile>,
    ) -> Result<()> {
        match (range, file) {
            (Ok(range), Ok(file)) => {
                self.expand_by(file.size)?;
                self.push(origin, range, Room::Free, PartBody::Packed(file));
            }
            (Err(error), _) | (_, Err(error)) => self.damaged(origin, error),
        }
        Ok(())
    }

    fn expand_by(&mut self, size: usize) -> Result<()> {
        let expansion = self.expansion + size as u64;
        Limit::total_expansion(self.file.len()).check(expansion)?;
        self.expansion = expansion;
        Ok(())
    }

    /// Walks bundles or offload binaries that follow each other, with zeros between them. `count` numbers them.
    fn series(
        &mut self,
        range: Range<usize>,
        origin: &Origin,
        count: &mut usize,
        in_host: bool,
    ) -> Result<()> {
        let file = &self.file[..range.end];
        let skip_zeros =
            |from: usize| from + file[from..].iter().take_while(|&&byte| byte == 0).count();
        let next_container = |from: usize| {
            (from..file.len())
                .find(|&at| starts_container(&file[at..]))
                .unwrap_or(file.len())
        };

        let mut failures = 0;
        let mut searching = false;
        let mut start = skip_zeros(range.start);
        while start < file.len() {
            let origin = Origin {
                bundle: Some(*count),
                ..origin.clone()
            };
            match self.container(start..file.len()) {
                Ok((body, size)) => {
                    let end = start + size;
                    let mut next = skip_zeros(end);
                    let padding = next - end;
                    let room = if in_host {
                        Room::Fixed { padding }
                    } else if next < file.len() && padding > 0 {
                        Room::Padded {
                            padding,
                            alignment: bundle::alignment_of(next - range.start),
                        }
                    } else {
                        Room::Free
                    };
                    searching = matches!(&body, PartBody::Bundle(table) if table.is_damaged());
                    if searching {
                        // Skip to the next magic: what follows may be the bytes of the damaged entry, already reported.
                        next = next_container(next);
                    }
                    self.push(&origin, start..end, room, body);
                    *count += 1;
                    start = next;
                }
                Err(error) => {
                    failures += 1;
                    limits::DAMAGE.check(failures)?;
                    // A magic found by searching may be a chance match in a payload, so report only page-aligned ones.
                    if !searching || (start - range.start).is_multiple_of(bundle::PAGE) {
                        self.damaged(&origin, error);
                        *count += 1;
                    }
                    searching = true;
                    start = next_container(start + 1);
                }
            }
        }
        Ok(())
    }

    /// Reads the header of the container that `range` starts with, and gives its size.
    fn container(&mut self, range: Range<usize>) -> Result<(PartBody<'a>, usize)> {
        let bytes = &self.file[range.clone()];
        if bytes.starts_with(bundle::MAGIC) {
            let table = bundle::read(bytes)?;
            let size = table.end();
            Ok((PartBody::Bundle(table), size))
        } else if bytes.starts_with(compressed::MAGIC) {
            let header = Compressed::read(bytes)?;
            self.expand_by(header.expanded_size)?;
            let size = header.end(bytes)?;
            Ok((PartBody::Compressed(header), size))
        } else if bytes.starts_with(offload::MAGIC) {
            let (table, size) = offload::read(bytes)?;
            Ok((PartBody::Offload(table), size))
        } else {
            Err(ContainerError::Stray(range.start))
        }
    }
}

/// Whether `bytes` starts with a container's magic, where the walk can try to resume after damage.
fn starts_container(bytes: &[u8]) -> bool {
    [bundle::MAGIC, compressed::MAGIC, offload::MAGIC]
        .iter()
        .any(|magic| bytes.starts_with(magic))
}
