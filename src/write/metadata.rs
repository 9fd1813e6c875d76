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
    pub document: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Value {
    Count(u32),
    Flag(bool),
}

/// The notes that `changes`, keyed by the entries' file offsets, affect. In file order.
pub(super) fn rewrite(
    elf: &Elf,
    notes: &[Metadata],
    changes: &FxHashMap<usize, EntryChange>,
) -> Result<Vec<NewNote>, ElfError> {
    let change = |entry: &KernelEntry| changes.get(&elf.offset_of(entry.bytes));
    let mut rewritten = Vec::new();
    for note in notes {
        let affected = note.kernels.iter().any(|entry| change(entry).is_some());
        let Some(array) = note.kernel_array.filter(|_| affected) else {
            continue;
        };
        let start = elf.offset_of(note.document);
        let (before, rest) = note.document.split_at(elf.offset_of(array) - start);
        let kept =
            (note.kernels.iter()).filter(|entry| !matches!(change(entry), Some(EntryChange::Drop)));

        let mut document = ByteBuf::from_vec(before.to_vec());
        let _ = write_array_len(&mut document, kept.clone().count() as u32);
        for entry in kept {
            match change(entry) {
                Some(EntryChange::Set(noted)) => write_entry(&mut document, entry, noted)?,
                _ => document.as_mut_vec().extend(entry.bytes),
            }
        }
        document.as_mut_vec().extend(&rest[array.len()..]);
        rewritten.push(NewNote {
            section: note.section,
            header_offset: note.header_offset,
            old: start..start + note.document.len(),
            document: document.into_vec(),
        });
    }
    rewritten.sort_by_key(|note| note.header_offset);
    Ok(rewritten)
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
