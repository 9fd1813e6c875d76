//! A new metadata document: the old bytes, with some values replaced and some entries left out.
//!
//! Several notes are merged into one, as comgr would merge them. Then comgr cannot drop any, loaders that read only the
//! first note see every kernel, and each merged note frees about 100 bytes.

use std::ops::Range;

use rmp::encode::{ByteBuf, write_array_len, write_bool, write_map_len, write_str_len, write_uint};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::elf::hidden::HiddenSet;
use crate::elf::note::{self, KernelEntry, Metadata, NoteFigures, key, take_map};
use crate::elf::{Elf, ElfError};
use crate::target::CodeObjectVersion;

pub(super) enum EntryChange {
    Drop,
    Set {
        noted: NoteFigures,
        hidden: HiddenChange,
    },
}

#[derive(Clone, Copy)]
pub(super) struct HiddenChange {
    pub declare: HiddenSet,
    pub withdraw: HiddenSet,
}

impl HiddenChange {
    pub fn is_empty(self) -> bool {
        (self.declare | self.withdraw).is_empty()
    }
}

pub(super) struct NewNote {
    pub section: usize,
    pub header_offset: usize,
    /// Where the old document lies in the file.
    pub old: Range<usize>,
    /// The note's new MessagePack document. `None` removes the note.
    pub document: Option<Vec<u8>>,
    /// Whether [`note::MERGED_MARK`] is to follow this note, to show that several were merged.
    pub is_marked: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NoteValue {
    Count(u32),
    Flag(bool),
}

/// What becomes of each note, in file order. `changes` are keyed by the entries' file offsets.
pub(super) fn rewrite(
    elf: &Elf,
    notes: &[Metadata],
    changes: &FxHashMap<usize, EntryChange>,
) -> Result<Vec<NewNote>, ElfError> {
    if notes.is_empty() || notes.len() == 1 && changes.is_empty() {
        return Ok(Vec::new());
    }
    let mut document = Some(merged(elf, notes, changes)?);
    let mut needs_mark = notes.len() > 1 && !elf.has_merged_mark();
    let mut rewritten: Vec<_> = notes
        .iter()
        .map(|note| {
            let start = elf.offset_of(note.document);
            NewNote {
                section: note.section,
                header_offset: note.header_offset,
                old: start..start + note.document.len(),
                document: document.take(),
                is_marked: std::mem::take(&mut needs_mark),
            }
        })
        .collect();
    rewritten.sort_by_key(|note| note.header_offset);
    Ok(rewritten)
}

// Writing to a `ByteBuf` cannot fail, so the results of `write_*` carry nothing.
fn merged(
    elf: &Elf,
    notes: &[Metadata],
    changes: &FxHashMap<usize, EntryChange>,
) -> Result<Vec<u8>, ElfError> {
    // For each key, prefer the value in the note of the latest version, whose keys are a superset of the others'.
    let latest = notes
        .iter()
        .min_by_key(|note| std::cmp::Reverse(note.version));
    let mut seen = FxHashSet::default();
    let pairs = latest.into_iter().chain(notes).flat_map(|note| &note.pairs);
    let pairs: Vec<_> = pairs
        .filter(|pair| {
            seen.insert(if pair.key.is_empty() {
                pair.bytes
            } else {
                pair.key
            })
        })
        .collect();

    let mut out = ByteBuf::new();
    let _ = write_map_len(&mut out, pairs.len() as u32);
    for pair in pairs {
        match pair.key {
            key::KERNELS => write_kernels(&mut out, elf, notes, changes)?,
            key::PRINTF => write_formats(&mut out, notes),
            _ => out.as_mut_vec().extend(pair.bytes),
        }
    }
    Ok(out.into_vec())
}

fn write_kernels(
    out: &mut ByteBuf,
    elf: &Elf,
    notes: &[Metadata],
    changes: &FxHashMap<usize, EntryChange>,
) -> Result<(), ElfError> {
    let change = |entry: &KernelEntry| changes.get(&elf.offset_of(entry.bytes));
    let entries = notes.iter().flat_map(|note| &note.kernels);
    let kept = entries.filter(|entry| !matches!(change(entry), Some(EntryChange::Drop)));
    write_text(out, key::KERNELS);
    let _ = write_array_len(out, kept.clone().count() as u32);
    for entry in kept {
        match change(entry) {
            Some(EntryChange::Set { noted, hidden }) => {
                write_entry(out, entry, noted, *hidden, elf.target.version)?
            }
            _ => out.as_mut_vec().extend(entry.bytes),
        }
    }
    Ok(())
}

/// Writes each printf format once, since older versions of HIP reject a table that repeats one.
fn write_formats(out: &mut ByteBuf, notes: &[Metadata]) {
    let mut seen = FxHashSet::default();
    let formats = notes.iter().flat_map(|note| note.printf.iter().flatten());
    let formats: Vec<_> = formats.filter(|&format| seen.insert(format)).collect();
    write_text(out, key::PRINTF);
    let _ = write_array_len(out, formats.len() as u32);
    formats
        .into_iter()
        .for_each(|format| write_text(out, format));
}

pub(super) fn values(noted: &NoteFigures) -> [(&'static [u8], NoteValue); 6] {
    [
        (key::AGPRS, NoteValue::Count(noted.agprs)),
        (key::LDS, NoteValue::Count(noted.lds)),
        (key::SCRATCH, NoteValue::Count(noted.scratch)),
        (key::SGPRS, NoteValue::Count(noted.sgprs)),
        (key::DYNAMIC_STACK, NoteValue::Flag(noted.dynamic_stack)),
        (key::VGPRS, NoteValue::Count(noted.total_vgprs)),
    ]
}

fn write_entry(
    out: &mut ByteBuf,
    entry: &KernelEntry,
    noted: &NoteFigures,
    hidden: HiddenChange,
    version: CodeObjectVersion,
) -> Result<(), ElfError> {
    let mut changed = values(noted).to_vec();
    changed.retain(|pair| !values(&entry.noted).contains(pair));
    let mut pairs = Vec::new();
    take_map(&mut { entry.bytes }, |pair| {
        pairs.push(pair);
        Ok(())
    })?;
    let absent = changed
        .iter()
        .filter(|(key, _)| pairs.iter().all(|pair| pair.key != *key));

    let _ = write_map_len(out, (pairs.len() + absent.clone().count()) as u32);
    for pair in &pairs {
        match changed.iter().find(|(key, _)| *key == pair.key) {
            Some(&(key, value)) => write_pair(out, key, value),
            None if pair.key == key::ARGUMENTS && !hidden.is_empty() => {
                let start = entry.arguments.hidden_block(version)?.start;
                write_arguments(out, pair.value, start, hidden, version)?;
            }
            None => out.as_mut_vec().extend(pair.bytes),
        }
    }
    absent.for_each(|&(key, value)| write_pair(out, key, value));
    Ok(())
}

/// Rewrites `.args`. Each new hidden argument is inserted in offset order, and replaces any argument at its offset.
fn write_arguments(
    out: &mut ByteBuf,
    list: &[u8],
    start: Option<u32>,
    hidden: HiddenChange,
    version: CodeObjectVersion,
) -> Result<(), ElfError> {
    let old = note::arguments(list)?;
    let mut arguments: Vec<_> = old
        .iter()
        .filter(|argument| !HiddenSet::named(argument.kind).meets(hidden.withdraw))
        .map(|argument| (argument.offset, argument.bytes.to_vec()))
        .collect();
    for argument in hidden.declare.iter() {
        let offset = start
            .zip(argument.offset(version))
            .and_then(|(start, offset)| start.checked_add(offset));
        let offset = offset.ok_or(ElfError::Damaged(
            "a kernel's note entries disagree on its hidden arguments",
        ))?;
        let mut map = ByteBuf::new();
        let _ = write_map_len(&mut map, 3);
        write_pair(&mut map, key::ARGUMENT_OFFSET, NoteValue::Count(offset));
        write_pair(
            &mut map,
            key::ARGUMENT_SIZE,
            NoteValue::Count(argument.size),
        );
        write_text(&mut map, key::ARGUMENT_KIND);
        write_text(&mut map, argument.kind.as_bytes());
        arguments.retain(|&(other, _)| other != offset);
        let position = arguments
            .iter()
            .take_while(|&&(other, _)| other < offset)
            .count();
        arguments.insert(position, (offset, map.into_vec()));
    }
    write_text(out, key::ARGUMENTS);
    let _ = write_array_len(out, arguments.len() as u32);
    out.as_mut_vec()
        .extend(arguments.into_iter().flat_map(|(_, bytes)| bytes));
    Ok(())
}

fn write_text(out: &mut ByteBuf, text: &[u8]) {
    let _ = write_str_len(out, text.len() as u32);
    out.as_mut_vec().extend(text);
}

fn write_pair(out: &mut ByteBuf, key: &[u8], value: NoteValue) {
    write_text(out, key);
    match value {
        NoteValue::Count(count) => drop(write_uint(out, count.into())),
        NoteValue::Flag(flag) => drop(write_bool(out, flag)),
    }
}
