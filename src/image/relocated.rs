//! The image of relocatable objects: just enough of a link that their code reads as linked code.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::draft::{Draft, notes_by_symbol};
use super::notes::{colliding_formats, formats_of};
use super::{Image, ObjectError, Placed, Placement, Segment};
use crate::elf::descriptor::ENTRY_OFFSET;
use crate::elf::relocation::{Kind, Relocation};
use crate::elf::{Binding, ElfError};
use crate::target::Target;

/// GOT slots get addresses from here on, between the sections and the imports.
const FIRST_SLOT: u64 = 1 << 58;

impl<'a> Image<'a> {
    pub fn of_objects(placement: &mut Placement<'a>, target: Target) -> Result<Self, ObjectError> {
        let mut draft = Draft::new(target);
        draft.import_undefined(placement);
        let mut slot_of = FxHashMap::default();
        for placed in &placement.objects {
            draft
                .add_sections(placement, placed, &mut slot_of)
                .and_then(|()| draft.add_symbols(placement, placed))
                .map_err(placed.object.blame())?;
        }
        draft.image.slots = slot_of.into_iter().map(|(to, slot)| (slot, to)).collect();
        placement.attach(&mut draft)?;
        if draft.image.has_printf_table {
            let mut notes = Vec::new();
            for Placed { object, .. } in &placement.objects {
                notes.extend(object.elf.metadata().map_err(object.blame())?);
            }
            draft
                .image
                .remarks
                .extend(colliding_formats(formats_of(&notes)));
        }
        Ok(draft.finish()?)
    }
}

impl<'a> Draft<'a> {
    fn import_undefined(&mut self, placement: &mut Placement<'a>) {
        let symbols = placement
            .objects
            .iter()
            .flat_map(|placed| &placed.object.elf.symbols);
        // One strong reference makes an import strong, so strong references are visited first.
        for binding in [Binding::Global, Binding::Weak] {
            for symbol in symbols.clone().filter(|symbol| symbol.binding == binding) {
                if let Entry::Vacant(entry) = placement.globals.entry(&symbol.name) {
                    entry.insert(self.add_import(&symbol.name, binding == Binding::Weak));
                }
            }
        }
    }

    fn add_sections(
        &mut self,
        placement: &Placement,
        placed: &Placed<'a>,
        slot_of: &mut FxHashMap<u64, u64>,
    ) -> Result<(), ElfError> {
        for (index, section) in placed.object.elf.sections.iter().enumerate() {
            if let (Some(address), true) = (placed.sections[index], section.is_code()) {
                let mut bytes = std::borrow::Cow::from(section.data);
                for (relocation, to) in placement.resolved(placed, index) {
                    apply(bytes.to_mut(), address, relocation, to, slot_of)?;
                }
                self.image.code.push(Segment { address, bytes });
            }
        }
        Ok(())
    }

    fn add_symbols(&mut self, placement: &Placement, placed: &Placed<'a>) -> Result<(), ElfError> {
        let elf = &placed.object.elf;
        let metadata = elf.metadata()?;
        let mut notes = notes_by_symbol(elf, &metadata);
        for symbol in &elf.symbols {
            let won = |address: &u64| {
                symbol.binding == Binding::Local
                    || placement.globals.get(&*symbol.name) == Some(address)
            };
            let Some(address) = placed.own_address(symbol).filter(won) else {
                continue;
            };
            self.add_symbol(elf, symbol, address);
            self.add_kernel(
                elf,
                symbol,
                address,
                &mut notes,
                |descriptor, section, offset| {
                    let field = ENTRY_OFFSET as u64;
                    match placed.relocation_at(section, offset + field) {
                        Some(relocation) => {
                            placement.target(placed, relocation)?.checked_sub(field)
                        }
                        None => address.checked_add_signed(descriptor.entry_offset()),
                    }
                },
            )?;
        }
        Ok(())
    }
}

/// Applies a relocation to the code of the section at `base`. `to` includes the addend.
fn apply(
    code: &mut [u8],
    base: u64,
    relocation: &Relocation,
    to: u64,
    slot_of: &mut FxHashMap<u64, u64>,
) -> Result<(), ElfError> {
    let here = base.wrapping_add(relocation.offset);
    let distance = to.wrapping_sub(here);
    let mut slot_distance = || {
        let next = FIRST_SLOT + 8 * slot_of.len() as u64;
        let symbol = to.wrapping_sub(relocation.addend as u64);
        let slot = *slot_of.entry(symbol).or_insert(next);
        slot.wrapping_add_signed(relocation.addend)
            .wrapping_sub(here)
    };
    let (value, width) = match relocation.kind {
        Kind::ABS32 | Kind::ABS32_LO => (to, 4),
        Kind::ABS32_HI => (to >> 32, 4),
        Kind::ABS64 => (to, 8),
        Kind::REL32 | Kind::REL32_LO => (distance, 4),
        Kind::REL32_HI => (distance >> 32, 4),
        Kind::REL64 => (distance, 8),
        Kind::REL16 => (distance.wrapping_sub(4) >> 2, 2),
        Kind::GOTPCREL32_LO => (slot_distance(), 4),
        Kind::GOTPCREL32_HI => (slot_distance() >> 32, 4),
        // Write all 8 bytes: gfx1250 adds this to the PC as one 64-bit literal, whose low half a linker fills.
        Kind::GOTPCREL => (slot_distance(), 8),
        _ => return Ok(()),
    };
    code.get_mut(relocation.offset as usize..)
        .and_then(|rest| rest.get_mut(..width))
        .ok_or(ElfError::Damaged("a relocation lies outside its section"))?
        .copy_from_slice(&value.to_le_bytes()[..width]);
    Ok(())
}
