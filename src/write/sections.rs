//! Changes to a linked file's layout. Nothing that is loaded ever moves, except a note that grew.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::pod::{Pod, bytes_of};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use super::metadata::NewNote;
use crate::elf::{Elf, ElfError};

/// Where the size of a note's descriptor lies in its header.
const DESCRIPTOR_SIZE_FIELD: usize = 4;

/// Adjacent note sections, which a `PT_NOTE` segment may cover, and so must move as one.
struct Run<'a> {
    range: Range<usize>,
    segment: Option<&'a ProgramHeader64<LE>>,
}

pub(super) fn replace_notes(
    file: &mut Vec<u8>,
    elf: &Elf,
    notes: &[NewNote],
) -> Result<(), ElfError> {
    let segments = elf.header.program_headers(LE, elf.bytes)?;
    let mut rest = notes;
    while let Some(first) = rest.first() {
        let run = Run::around(elf, segments, first.section);
        let count = rest
            .partition_point(|note| note.old.end <= run.range.end)
            .max(1);
        let (inside, after) = rest.split_at(count);
        replace_run(file, elf, &run, inside)?;
        rest = after;
    }
    Ok(())
}

impl<'a> Run<'a> {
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

fn replace_run(
    file: &mut Vec<u8>,
    elf: &Elf,
    run: &Run,
    notes: &[NewNote],
) -> Result<(), ElfError> {
    let old = |range| (elf.bytes.get(range)).ok_or(ElfError::Damaged("its notes overlap"));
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
        copied = (note.old.start + note.old.len().next_multiple_of(align)).min(run.range.end);
        landmarks.push((copied, bytes.len()));
    }
    bytes.extend(old(copied..run.range.end)?);

    // comgr finds a note through its headers, and needs it in the file but not in memory.
    let moves = bytes.len() > run.range.len();
    file[run.range.clone()].fill(0);
    let start = match moves {
        true => push_aligned(file, &bytes),
        false => {
            file[run.range.start..][..bytes.len()].copy_from_slice(&bytes);
            run.range.start
        }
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
            if moves {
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
        segment.p_offset.set(LE, start as u64);
        segment.p_filesz.set(LE, bytes.len() as u64);
        segment.p_memsz.set(LE, bytes.len() as u64);
        if moves {
            segment.p_vaddr.set(LE, 0);
            segment.p_paddr.set(LE, 0);
        }
        store(file, elf.offset_of(original), &segment);
    }
    Ok(())
}

/// Adds sections that are not loaded, with a new table of names and of section headers.
pub(super) fn append(
    file: &mut Vec<u8>,
    elf: &Elf,
    sections: &[(&str, Vec<u8>)],
) -> Result<(), ElfError> {
    let count = u16::try_from(elf.sections.len() + sections.len()).ok();
    let count = (count.filter(|&count| count < elf::SHN_LORESERVE))
        .ok_or(ElfError::Damaged("it has too many sections to take more"))?;
    // From `file`, where the note's header may already have changed.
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
