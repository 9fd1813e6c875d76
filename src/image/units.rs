//! Which unit (an input object, or another source of code) each piece of an image's code and data came from.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::draft::Draft;
use super::{Image, InputSection, Object, ObjectError, Placement, UnreadInput};
use crate::elf::{Elf, SymbolHome, info};
use crate::program::{Origin, Unit, UnitId};

/// Fills in `Image::units`, `Image::inputs` and `Image::data_inputs`.
pub(super) fn describe(placement: &Placement, draft: &mut Draft) -> Result<(), ObjectError> {
    let image = &mut draft.image;
    let mut owners = BTreeMap::<(u64, u64), Vec<UnitId>>::new();
    let mut claim = |start: u64, end: u64, units: &[Unit]| {
        let unit = UnitId(units.len() as u32);
        owners.entry((start, end)).or_default().push(unit);
    };
    for placed in &placement.objects {
        for (section, &address) in placed.object.elf.sections.iter().zip(&placed.sections) {
            if let Some(start) = address.filter(|_| section.is_code() && section.size > 0) {
                claim(start, start.saturating_add(section.size), &image.units);
            } else if let Some(start) = address.filter(|_| section.is_loaded() && section.size > 0)
            {
                add_data(image, start..start.saturating_add(section.size));
            }
        }
        let (unit, has_printf_table) = of_object(placed.object)?;
        image.units.push(unit);
        image.has_link_time_variables |= placed
            .object
            .elf
            .symbols
            .iter()
            .any(|symbol| symbol.place == SymbolHome::Lds);
        image.has_printf_table |= has_printf_table;
    }
    image.is_from_gcc |= Elf::are_from_gcc(placement.objects.iter().map(|it| &it.object.elf));
    for input in &placement.unread {
        for range in &input.code {
            claim(range.start, range.end, &image.units);
        }
        input
            .data
            .iter()
            .for_each(|range| add_data(image, range.clone()));
        image.units.push(of_unread(input));
    }
    image.data_inputs.sort_by_key(|input| input.range.start);

    let mut shared = FxHashMap::default();
    let folded = draft.claims.folded.insert(Vec::new());
    for ((start, end), mut units) in owners {
        if units.len() > 1
            && !units
                .iter()
                .all(|id| image.units[id.index()].records_frames)
        {
            folded.push(start..end);
        }
        units.dedup();
        let unit = match units[..] {
            [only] => only,
            _ => *shared.entry(units).or_insert_with_key(|units| {
                image.units.push(of_folded(units, &image.units));
                UnitId(image.units.len() as u32 - 1)
            }),
        };
        image.inputs.push(InputSection {
            range: start..end,
            unit,
        });
    }
    Ok(())
}

/// Attributes the data in `range` to the unit that is pushed next.
fn add_data(image: &mut Image, range: Range<u64>) {
    let unit = UnitId(image.units.len() as u32);
    image.data_inputs.push(InputSection { range, unit });
}

/// The object's unit, and whether the object has a printf table.
fn of_object(object: &Object) -> Result<(Unit, bool), ObjectError> {
    let elf = &object.elf;
    let notes = elf.metadata().map_err(object.blame())?;
    let object_linking = elf.section_named(info::SECTION).is_some();
    let is_one_compilation = elf.is_one_compilation(&notes);
    let unit = Unit {
        name: object.name.clone(),
        object_linking,
        is_one_compilation,
        records_frames: object_linking
            || is_one_compilation && elf.section_named(".stack_sizes").is_some(),
        origin: Origin::Read,
    };
    Ok((unit, notes.iter().any(|note| note.printf.is_some())))
}

fn of_unread(input: &UnreadInput) -> Unit {
    Unit {
        name: input.name.clone(),
        object_linking: false,
        is_one_compilation: input.notes == 1,
        records_frames: false,
        origin: input.origin,
    }
}

/// A synthetic unit for code that `--icf` folded from several units, since that code belongs to none of them alone.
fn of_folded(ids: &[UnitId], units: &[Unit]) -> Unit {
    let all = |test: fn(&Unit) -> bool| ids.iter().all(|id| test(&units[id.index()]));
    let origins = ids.iter().map(|id| units[id.index()].origin);
    Unit {
        name: format!(
            "{}, folded with {} more",
            units[ids[0].index()].name,
            ids.len() - 1
        ),
        object_linking: all(|unit| unit.object_linking),
        is_one_compilation: all(|unit| unit.is_one_compilation),
        records_frames: all(|unit| unit.records_frames),
        origin: origins.max().unwrap_or_default(),
    }
}
