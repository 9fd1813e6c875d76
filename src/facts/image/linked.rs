//! The image of a linked file.

use rustc_hash::FxHashMap;

use super::{Image, Pointer, Segment, notes_by_symbol};
use crate::elf::note::Metadata;
use crate::elf::relocation::Kind;
use crate::elf::{Binding, Elf, ElfError, Place};

impl<'a> Image<'a> {
    pub fn of_linked(elf: &'a Elf<'a>, metadata: &[Metadata<'a>]) -> Result<Self, ElfError> {
        let mut image = Self::new(elf.target);
        for section in &elf.sections {
            if section.is_code() && !section.data.is_empty() {
                image.code.push(Segment {
                    address: section.address,
                    bytes: section.data.into(),
                });
            } else if section.name == ".stack_sizes" {
                image.add_stack_sizes(section.data, |_, stored| Some(stored))?;
            }
        }

        let mut notes = notes_by_symbol(elf, metadata);
        let mut imports = FxHashMap::default();
        for symbol in elf.linked_symbols() {
            if symbol.place == Place::Undefined && !symbol.name.is_empty() {
                let weak = symbol.binding != Binding::Global;
                imports.insert(&*symbol.name, image.add_import(&symbol.name, weak));
            }
            image.add_symbol(elf, symbol, symbol.value);
            image.add_kernel(elf, symbol, &mut notes, |descriptor, _, _| {
                symbol.value.checked_add_signed(descriptor.entry_offset())
            })?;
        }

        let got = elf.section_named(".got").map(|(_, got)| got);
        for relocation in elf.dynamic_relocations()? {
            let symbol = &elf.dynamic_symbols[relocation.symbol];
            let base = match relocation.kind {
                Kind::RELATIVE64 => 0,
                _ if symbol.place == Place::Undefined => match imports.get(&*symbol.name) {
                    Some(&import) => import,
                    None => continue,
                },
                _ => symbol.value,
            };
            let (at, to) = (
                relocation.offset,
                base.wrapping_add_signed(relocation.addend),
            );
            if got.is_some_and(|got| (got.address..got.address + got.size).contains(&at)) {
                image.slots.insert(at, to);
            } else {
                image.pointers.push(Pointer { at, to });
            }
        }
        if let Some(got) = got {
            // A slot with no relocation keeps what the linker put there.
            for (at, stored) in (got.address..).step_by(8).zip(got.data.as_chunks().0) {
                image.slots.entry(at).or_insert(u64::from_le_bytes(*stored));
            }
        }
        image.index();
        Ok(image)
    }
}
