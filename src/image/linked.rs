//! The image of a linked file.

use rustc_hash::FxHashMap;

use super::draft::{Draft, notes_by_symbol};
use super::{Image, ObjectError, Placement, Pointer, Segment, bounded_sections, entries, records};
use crate::elf::note::Metadata;
use crate::elf::relocation::Kind;
use crate::elf::{Binding, Elf, ElfError, SymbolHome};

impl<'a> Image<'a> {
    /// The image of a linked file, with the records of its `.kdlink.info`, if any.
    pub fn of_linked(elf: &'a Elf<'a>, metadata: &[Metadata<'a>]) -> Result<Self, ElfError> {
        let mut draft = Draft::of_linked(elf, metadata)?;
        draft.claims.records = records::read_kept(elf)?;
        draft.finish()
    }

    /// The image of a file that lld has just linked, with the records, frame sizes and pointers of its input objects.
    pub fn of_link(
        elf: &'a Elf<'a>,
        metadata: &[Metadata<'a>],
        placement: &mut Placement<'a>,
    ) -> Result<Self, ObjectError> {
        let mut draft = Draft::of_linked(elf, metadata)?;
        placement.attach(&mut draft)?;
        entries::with_own_entries(draft.finish()?, placement)
    }
}

impl<'a> Draft<'a> {
    fn of_linked(elf: &'a Elf<'a>, metadata: &[Metadata<'a>]) -> Result<Self, ElfError> {
        let mut draft = Self::new(elf.target);
        draft.image.is_one_compilation = elf.is_one_compilation(metadata);
        if !elf.has_merged_mark() {
            draft.image.note_offsets = metadata.iter().map(|note| note.header_offset).collect();
        }
        draft.image.is_from_gcc = Elf::are_from_gcc(std::iter::once(elf));
        draft.image.has_printf_table = metadata.iter().any(|note| note.printf.is_some());
        let bounded = bounded_sections(elf.linked_symbols());
        for section in &elf.sections {
            let segment = || Segment {
                address: section.address,
                bytes: section.data.into(),
            };
            if section.is_code() && !section.data.is_empty() {
                draft.image.code.push(segment());
            } else if section.name == ".stack_sizes" {
                draft.add_stack_sizes(section.data, |_, stored| Some(stored))?;
            } else if section.is_plain_data() {
                draft.image.bare_data.push(segment());
            }
            if section.is_constructor_array() || bounded.contains(&*section.name) {
                draft
                    .image
                    .linker_arrays
                    .push(section.address..section.address + section.size);
            }
        }

        let mut notes = notes_by_symbol(elf, metadata);
        draft.claims.kernels.reserve(notes.len());
        let mut imports = FxHashMap::default();
        for symbol in elf.linked_symbols() {
            if symbol.place == SymbolHome::Undefined && !symbol.name.is_empty() {
                let weak = symbol.binding != Binding::Global;
                imports.insert(&*symbol.name, draft.add_import(&symbol.name, weak));
            }
            draft.add_symbol(elf, symbol, symbol.value);
            draft.add_kernel(elf, symbol, symbol.value, &mut notes, |descriptor, _, _| {
                symbol.value.checked_add_signed(descriptor.entry_offset())
            })?;
        }

        draft.image.remarks = super::notes::remarks(metadata, notes.into_keys());

        let got = elf.section_named(".got").map(|(_, got)| got);
        for relocation in elf.dynamic_relocations()? {
            let symbol = &elf.dynamic_symbols[relocation.symbol];
            let base = match relocation.kind {
                Kind::RELATIVE64 => 0,
                _ if symbol.place == SymbolHome::Undefined => match imports.get(&*symbol.name) {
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
                draft.image.slots.insert(at, to);
            } else {
                draft.image.pointers.push(Pointer { at, to });
            }
        }
        if let Some(got) = got {
            // A GOT slot with no dynamic relocation holds the address that the linker stored in it.
            for (at, stored) in (got.address..).step_by(8).zip(got.data.as_chunks().0) {
                draft
                    .image
                    .slots
                    .entry(at)
                    .or_insert(u64::from_le_bytes(*stored));
            }
        }
        Ok(draft)
    }
}
