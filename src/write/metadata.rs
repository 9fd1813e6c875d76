//! New metadata documents: the old bytes, with some values replaced and some entries left out.

use std::ops::Range;

use rmp::encode::{ByteBuf, write_array_len, write_bool, write_map_len, write_str_len, write_uint};
use rustc_hash::FxHashMap;

use crate::elf::note::{KernelEntry, Metadata, Noted, key, take_map};
use crate::elf::{Elf, ElfError};

pub(super) enum EntryChange {
    Drop,
    Set(Noted),
}

pub(super) struct NewNote {
    pub section: usize,
    pub header_offset: usize,
    /// Where the old document lies in the file.
    pub old: Range<usize>,
    /// `None` removes the note.
    pub document: Option<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Value {
    Count(u32),
    Flag(bool),
}

/// The notes that `changes`, keyed by the entries' file offsets, affect. In file order.
///
/// With `merge`, neighbouring notes that differ only in their kernels become one. That says the
/// same in fewer bytes.
pub(super) fn rewrite(
    elf: &Elf,
    notes: &[Metadata],
    changes: &FxHashMap<usize, EntryChange>,
    merge: bool,
) -> Result<Vec<NewNote>, ElfError> {
    let change = |entry: &KernelEntry| changes.get(&elf.offset_of(entry.bytes));
    let alike = |a: &Metadata, b: &Metadata| {
        // Two printf tables do not merge even if they are equal.
        merge && !a.has_printf && around_kernels(elf, a) == around_kernels(elf, b)
    };
    let mut rewritten = Vec::new();
    for group in notes.chunk_by(alike) {
        let entries = group.iter().flat_map(|note| &note.kernels);
        let affected = group.len() > 1 || entries.clone().any(|entry| change(entry).is_some());
        let Some((before, after)) = around_kernels(elf, &group[0]).filter(|_| affected) else {
            continue;
        };
        let kept = entries.filter(|entry| !matches!(change(entry), Some(EntryChange::Drop)));

        let mut document = ByteBuf::from_vec(before.to_vec());
        let _ = write_array_len(&mut document, kept.clone().count() as u32);
        for entry in kept {
            match change(entry) {
                Some(EntryChange::Set(noted)) => write_entry(&mut document, entry, noted)?,
                _ => document.as_mut_vec().extend(entry.bytes),
            }
        }
        document.as_mut_vec().extend(after);
        let mut document = Some(document.into_vec());
        rewritten.extend(group.iter().map(|note| {
            let start = elf.offset_of(note.document);
            NewNote {
                section: note.section,
                header_offset: note.header_offset,
                old: start..start + note.document.len(),
                document: document.take(),
            }
        }));
    }
    rewritten.sort_by_key(|note| note.header_offset);
    Ok(rewritten)
}

/// The bytes of a document before and after its list of kernels.
fn around_kernels<'a>(elf: &Elf, note: &Metadata<'a>) -> Option<(&'a [u8], &'a [u8])> {
    let array = note.kernel_array?;
    let (before, rest) = note
        .document
        .split_at(elf.offset_of(array) - elf.offset_of(note.document));
    Some((before, &rest[array.len()..]))
}

pub(super) fn values(noted: &Noted) -> [(&'static [u8], Value); 6] {
    [
        (key::AGPRS, Value::Count(noted.agprs)),
        (key::LDS, Value::Count(noted.lds)),
        (key::SCRATCH, Value::Count(noted.scratch)),
        (key::SGPRS, Value::Count(noted.sgprs)),
        (key::DYNAMIC_STACK, Value::Flag(noted.dynamic_stack)),
        (key::VGPRS, Value::Count(noted.total_vgprs)),
    ]
}

// Writing to a `ByteBuf` cannot fail, so the results below carry nothing.
fn write_entry(out: &mut ByteBuf, entry: &KernelEntry, noted: &Noted) -> Result<(), ElfError> {
    let mut changed = values(noted).to_vec();
    changed.retain(|pair| !values(&entry.noted).contains(pair));
    let mut pairs = Vec::new();
    take_map(&mut { entry.bytes }, |pair| {
        pairs.push(pair);
        Ok(())
    })?;
    let absent = (changed.iter()).filter(|(key, _)| pairs.iter().all(|pair| pair.key != *key));

    let _ = write_map_len(out, (pairs.len() + absent.clone().count()) as u32);
    for pair in &pairs {
        match changed.iter().find(|(key, _)| *key == pair.key) {
            Some(&(key, value)) => write_pair(out, key, value),
            None => out.as_mut_vec().extend(pair.bytes),
        }
    }
    absent.for_each(|&(key, value)| write_pair(out, key, value));
    Ok(())
}

fn write_pair(out: &mut ByteBuf, key: &[u8], value: Value) {
    let _ = write_str_len(out, key.len() as u32);
    out.as_mut_vec().extend(key);
    match value {
        Value::Count(count) => drop(write_uint(out, count.into())),
        Value::Flag(flag) => drop(write_bool(out, flag)),
    }
}
