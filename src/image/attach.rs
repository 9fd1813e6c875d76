//! Adds to a draft image what only relocatable objects show: `.amdgpu.info`, frame sizes and function pointers in data.

use rustc_hash::FxHashSet;

use super::draft::Draft;
use super::{
    Distance, FIRST_IMPORT, IMPORT_STRIDE, Image, ObjectError, Placed, Placement, Pointer,
};
use super::{bounded_sections, records, units};
use crate::elf::descriptor::{ENTRY_OFFSET, SYMBOL_SUFFIX};
use crate::elf::relocation::{Kind, Relocation};
use crate::elf::{ElfError, Symbol, SymbolHome};
use crate::program::UnitId;

impl Placed<'_> {
    /// Reads the object's `.stack_sizes`, not the output's, since lld drops the entries of the functions that it folds.
    fn read_stack_sizes(&self, section: usize, draft: &mut Draft) -> Result<(), ElfError> {
        draft.add_stack_sizes(self.object.elf.sections[section].data, |offset, _| {
            let relocation = self.relocation_at(section, offset)?;
            let base = self.own_address(self.symbol(relocation))?;
            Some(base.wrapping_add_signed(relocation.addend))
        })
    }
}

impl<'a> Placement<'a> {
    /// Adds the objects' units, records, frame sizes and pointers to `draft`, and the draft's imports to `globals`.
    pub(super) fn attach(&mut self, draft: &mut Draft<'a>) -> Result<(), ObjectError> {
        let image = &mut draft.image;
        let addresses = (0..).map(|index| FIRST_IMPORT + index * IMPORT_STRIDE);
        let imports = image.imports.iter().map(|import| import.name);
        self.globals.extend(imports.zip(addresses));

        let symbols = self
            .objects
            .iter()
            .flat_map(|placed| &placed.object.elf.symbols);
        let bounded = bounded_sections(symbols);
        let has_arrays = !image.linker_arrays.is_empty();
        image.code.sort_by_key(|segment| segment.address);
        for (unit, placed) in (0..).map(UnitId).zip(&self.objects) {
            let elf = &placed.object.elf;
            let found = records::read_object(self, placed, unit).map_err(placed.object.blame())?;
            draft.claims.records.extend(found);
            let entry_fields = entry_fields(placed);
            for (index, section) in elf.sections.iter().enumerate() {
                if section.name == ".stack_sizes" {
                    placed
                        .read_stack_sizes(index, draft)
                        .map_err(placed.object.blame())?;
                }
                let image = &mut draft.image;
                let is_data = !section.is_code() && section.name != ".eh_frame";
                let Some(address) = placed.sections[index].filter(|_| is_data) else {
                    continue;
                };
                let range = address..address.saturating_add(section.size);
                if !has_arrays
                    && (section.is_constructor_array() || bounded.contains(&*section.name))
                {
                    image.linker_arrays.push(range.clone());
                }
                image.explained.push(range);
                for (relocation, to) in self.resolved(placed, index) {
                    let at = address.wrapping_add(relocation.offset);
                    if !entry_fields.contains(&at) {
                        add_stored_address(
                            image,
                            Pointer { at, to },
                            relocation,
                            placed.symbol(relocation),
                        );
                    }
                }
            }
        }
        units::describe(self, draft)
    }
}

/// The addresses of the descriptors' entry offset fields. Those refer to code, but are not function pointers.
fn entry_fields(placed: &Placed) -> FxHashSet<u64> {
    let symbols = placed.object.elf.symbols.iter();
    let descriptors = symbols.filter(|symbol| symbol.name.ends_with(SYMBOL_SUFFIX));
    descriptors
        .filter_map(|symbol| {
            Some(
                placed
                    .own_address(symbol)?
                    .wrapping_add(ENTRY_OFFSET as u64),
            )
        })
        .collect()
}

/// Records a relocation in data as a pointer or a distance. For a relative entry such as `f - table`, the pointer goes
/// to the symbol `f` without the addend, because that addend includes the entry's offset in the table.
fn add_stored_address(
    image: &mut Image,
    Pointer { at, to }: Pointer,
    relocation: &Relocation,
    symbol: &Symbol,
) {
    let is_distance = matches!(
        relocation.kind,
        Kind::REL32 | Kind::REL64 | Kind::REL32_LO | Kind::REL32_HI
    );
    let named = to.wrapping_sub(relocation.addend.cast_unsigned());
    if !is_distance {
        image.pointers.push(Pointer { at, to });
    } else if symbol.is_function || symbol.place == SymbolHome::Undefined {
        image.pointers.push(Pointer { at, to: named });
    } else if image.code_at(named).is_some() {
        let value = to.wrapping_sub(at).cast_signed();
        image.distances.push(Distance { at, value });
    }
}
