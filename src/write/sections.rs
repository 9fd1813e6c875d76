//! Changes to a linked file's layout. Nothing that is loaded ever moves, except a note that grew.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::pod::{Pod, bytes_of};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use super::metadata::NewNote;
use crate::elf::note::MERGED_MARK;
use crate::elf::{Elf, ElfError};

/// Where the size of a note's descriptor lies in its header.
const DESCRIPTOR_SIZE_FIELD: usize = 4;

const PAGE: usize = 4096;
/// The most padding that is spent on keeping a note loaded.
const MOST_PADDING: usize = 1 << 20;

/// Where to put a note that no longer fits in its old place.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Growth {
    /// Into a loaded segment of its own, if the file allows, where every known loader finds it.
    #[default]
    Loaded,
    /// Straight after the end of the file, which takes the least room.
    Compact,
}

/// Adjacent note sections, which a `PT_NOTE` segment may cover, and so must move as one.
struct NoteRun<'a> {
    range: Range<usize>,
    segment: Option<&'a ProgramHeader64<LE>>,
}

/// Writes the new notes into the file, and returns whether the metadata is still in a loaded segment.
pub(super) fn replace_notes(
    file: &mut Vec<u8>,
    elf: &Elf,
    notes: &[NewNote],
    growth: Growth,
) -> Result<bool, ElfError> {
    let mut is_loaded = true;
    let segments = elf.header.program_headers(LE, elf.bytes)?;
    let mut rest = notes;
    while let Some(first) = rest.first() {
        let run = NoteRun::around(elf, segments, first.section);
        let count = rest
            .partition_point(|note| note.old.end <= run.range.end)
            .max(1);
        let (inside, after) = rest.split_at(count);
        let home = (growth == Growth::Loaded)
            .then(|| NoteSegment::beyond(segments, &run, file.len()))
            .flatten();
        is_loaded &= replace_run(file, elf, &run, inside, home)?;
        rest = after;
    }
    Ok(is_loaded)
}

impl<'a> NoteRun<'a> {
    fn around(elf: &Elf, segments: &'a [ProgramHeader64<LE>], section: usize) -> Self {
        let section = &elf.sections[section];
        let own = section.offset..section.offset + section.data.len();
        let covering = segments.iter().find_map(|segment| {
            let start = segment.p_offset(LE) as usize;
            let range = start..start + segment.data(LE, elf.bytes).ok()?.len();
            let covers = range.start <= own.start && own.end <= range.end;
            (segment.p_type(LE) == elf::PT_NOTE && covers).then_some(Self {
                range,
                segment: Some(segment),
            })
        });
        covering.unwrap_or(Self {
            range: own,
            segment: None,
        })
    }
}

/// A new `PT_LOAD` segment, after all the others, for a note that grew. One loader looks for the note in memory at its
/// file offset, so the segment's address must equal its offset.
struct NoteSegment<'a> {
    start: usize,
    /// The program header that will describe it.
    header: &'a ProgramHeader64<LE>,
}

impl<'a> NoteSegment<'a> {
    fn beyond(
        segments: &'a [ProgramHeader64<LE>],
        run: &NoteRun,
        file_size: usize,
    ) -> Option<Self> {
        let is_load = |segment: &ProgramHeader64<LE>| segment.p_type(LE) == elf::PT_LOAD;
        let last = segments.iter().rposition(is_load)?;
        let is_earlier_home = [segments[last].p_offset(LE), segments[last].p_vaddr(LE)]
            == [run.range.start as u64; 2];
        // The program header table cannot grow, so reuse `PT_GNU_STACK`, which means nothing to a GPU.
        let spare = segments[last..]
            .iter()
            .find(|segment| segment.p_type(LE) == elf::PT_GNU_STACK);
        let header = spare.or(is_earlier_home.then_some(&segments[last]))?;
        let ends = segments
            .iter()
            .filter(|segment| is_load(segment))
            .map(|segment| segment.p_vaddr(LE).saturating_add(segment.p_memsz(LE)));
        let end = usize::try_from(ends.max()?).ok()?.max(file_size);
        (end - file_size <= MOST_PADDING).then(|| Self {
            start: end.next_multiple_of(PAGE),
            header,
        })
    }

    fn fill(&self, file: &mut Vec<u8>, elf: &Elf, bytes: &[u8]) {
        file.resize(self.start, 0);
        file.extend(bytes);
        let mut segment = *self.header;
        segment.p_type.set(LE, elf::PT_LOAD);
        segment.p_flags.set(LE, elf::PF_R);
        segment.p_align.set(LE, PAGE as u64);
        place_segment(&mut segment, self.start, self.start as u64, bytes.len());
        store(file, elf.offset_of(self.header), &segment);
    }
}

fn place_segment(segment: &mut ProgramHeader64<LE>, offset: usize, address: u64, size: usize) {
    segment.p_offset.set(LE, offset as u64);
    segment.p_vaddr.set(LE, address);
    segment.p_paddr.set(LE, address);
    segment.p_filesz.set(LE, size as u64);
    segment.p_memsz.set(LE, size as u64);
}

fn push_merged_mark(bytes: &mut Vec<u8>, align: usize) {
    let (owner, kind) = MERGED_MARK;
    let start = bytes.len();
    bytes.extend(
        [owner.len() as u32 + 1, 0, kind]
            .map(u32::to_le_bytes)
            .as_flattened(),
    );
    bytes.extend(owner);
    bytes.resize(start + (bytes.len() + 1 - start).next_multiple_of(align), 0);
}

/// Rewrites one run of adjacent note sections, and returns whether it is in a loaded segment afterwards.
fn replace_run(
    file: &mut Vec<u8>,
    elf: &Elf,
    run: &NoteRun,
    notes: &[NewNote],
    home: Option<NoteSegment>,
) -> Result<bool, ElfError> {
    let old = |range| {
        elf.bytes
            .get(range)
            .ok_or(ElfError::Damaged("its notes overlap"))
    };
    let mut bytes = Vec::new();
    let mut copied = run.range.start;
    // The end of each replaced note, in the old file and in `bytes`.
    let mut landmarks = vec![(copied, 0)];
    for note in notes {
        let align = (elf.sections[note.section].header.sh_addralign(LE) as usize).clamp(4, 8);
        bytes.extend(old(copied..note.header_offset)?);
        if let Some(document) = &note.document {
            let size_field = bytes.len() + DESCRIPTOR_SIZE_FIELD;
            bytes.extend(old(note.header_offset..note.old.start)?);
            bytes[size_field..][..4].copy_from_slice(&(document.len() as u32).to_le_bytes());
            let end = bytes.len() + document.len().next_multiple_of(align);
            bytes.extend(document);
            bytes.resize(end, 0);
        }
        if note.is_marked {
            push_merged_mark(&mut bytes, align);
        }
        copied = (note.old.start + note.old.len().next_multiple_of(align)).min(run.range.end);
        landmarks.push((copied, bytes.len()));
    }
    bytes.extend(old(copied..run.range.end)?);

    let moves = bytes.len() > run.range.len();
    let home = home.filter(|_| moves);
    file[run.range.clone()].fill(0);
    let start = if let Some(home) = &home {
        home.fill(file, elf, &bytes);
        home.start
    } else if moves {
        // Append the note without loading it. comgr finds it through the file's headers, and not in memory.
        push_aligned(file, &bytes)
    } else {
        file[run.range.start..][..bytes.len()].copy_from_slice(&bytes);
        run.range.start
    };
    let new_offset = |offset: usize| {
        let (old, new) = landmarks[landmarks.partition_point(|&(old, _)| old <= offset) - 1];
        (start + new + offset - old) as u64
    };
    for section in &elf.sections {
        let end = section.offset + section.data.len();
        if section.is_note() && run.range.contains(&section.offset) && end <= run.range.end {
            let mut header = *section.header;
            let offset = new_offset(section.offset);
            header.sh_offset.set(LE, offset);
            header
                .sh_size
                .set(LE, new_offset(end).saturating_sub(offset));
            if home.is_some() {
                header
                    .sh_flags
                    .set(LE, header.sh_flags(LE) | elf::SHF_ALLOC);
                header.sh_addr.set(LE, offset);
            } else if moves {
                header
                    .sh_flags
                    .set(LE, header.sh_flags(LE).without(elf::SHF_ALLOC));
                header.sh_addr.set(LE, 0);
            } else if section.is_loaded() {
                let address = section
                    .address
                    .wrapping_add(offset)
                    .wrapping_sub(section.offset as u64);
                header.sh_addr.set(LE, address);
            }
            store(file, elf.offset_of(section.header), &header);
        }
    }
    if let Some(original) = run.segment {
        let mut segment = *original;
        let address = match &home {
            Some(home) => home.start as u64,
            None if moves => 0,
            None => original.p_vaddr(LE),
        };
        place_segment(&mut segment, start, address, bytes.len());
        store(file, elf.offset_of(original), &segment);
    }
    let was_loaded = notes
        .iter()
        .all(|note| note.document.is_none() || elf.sections[note.section].is_loaded());
    Ok(home.is_some() || !moves && was_loaded)
}

/// Adds sections that are not loaded, with a new table of names and of section headers.
pub(super) fn append(
    file: &mut Vec<u8>,
    elf: &Elf,
    sections: &[(&str, Vec<u8>)],
) -> Result<(), ElfError> {
    let count = u16::try_from(elf.sections.len() + sections.len()).ok();
    let count = count
        .filter(|&count| count < elf::SHN_LORESERVE)
        .ok_or(ElfError::Damaged("it has too many sections to take more"))?;
    // Read the headers from `file` and not from `elf`, since the note's section header may already have changed.
    let mut headers = elf.header.section_headers(LE, &file[..])?.to_vec();
    let names_index = elf.header.section_strings_index(LE, elf.bytes)?.0;
    let mut names = elf.sections[names_index].data.to_vec();
    let place = |header: &mut SectionHeader64<LE>, file: &mut Vec<u8>, data: &[u8]| {
        header.sh_offset.set(LE, push_aligned(file, data) as u64);
        header.sh_size.set(LE, data.len() as u64);
    };
    for (name, data) in sections {
        let mut header = headers[names_index];
        header.sh_name.set(LE, names.len() as u32);
        header.sh_type.set(LE, elf::SHT_PROGBITS);
        names.extend(name.bytes().chain([0]));
        place(&mut header, file, data);
        headers.push(header);
    }
    place(&mut headers[names_index], file, &names);

    let mut header: FileHeader64<LE> = *elf.header;
    let table = push_aligned(file, object::pod::bytes_of_slice(&headers));
    header.e_shoff.set(LE, table as u64);
    header.e_shnum.set(LE, count);
    store(file, 0, &header);
    Ok(())
}

fn push_aligned(file: &mut Vec<u8>, bytes: &[u8]) -> usize {
    let start = file.len().next_multiple_of(8);
    file.resize(start, 0);
    file.extend(bytes);
    start
}

fn store<T: Pod>(file: &mut [u8], offset: usize, value: &T) {
    file[offset..][..size_of::<T>()].copy_from_slice(bytes_of(value));
}
