//! Where the sections of relocatable objects went, and which definition each name means.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::draft::Draft;
use super::{Distance, FIRST_IMPORT, IMPORT_STRIDE, Image, Pointer};
use super::{bounded_sections, records, units};
use crate::elf::descriptor::{ENTRY_OFFSET, SYMBOL_SUFFIX};
use crate::elf::relocation::{Kind, Relocation};
use crate::elf::{Binding, Elf, ElfError, Symbol, SymbolHome};
use crate::program::{Origin, UnitId};

/// A relocatable input.
pub(crate) struct Object<'a> {
    /// A path, or `archive(member)`.
    pub name: String,
    pub elf: Elf<'a>,
    /// An archive member, which counts only if something refers to it.
    pub lazy: bool,
}

/// Damage in one of several objects.
#[derive(Debug)]
pub(crate) struct ObjectError {
    /// `None` for the linked file.
    pub object: Option<String>,
    pub cause: ElfError,
}

pub(crate) struct Placement<'a> {
    /// The objects that are part of the program.
    pub objects: Vec<Placed<'a>>,
    /// The address of each global name, imports included.
    pub globals: FxHashMap<&'a str, u64>,
    pub unread: Vec<UnreadInput>,
}

/// Code that a linker placed and of which there is no object to read: a module that it compiled
/// from bitcode, or a file that a linker script named.
pub(crate) struct UnreadInput {
    pub name: String,
    pub origin: Origin,
    pub code: Vec<Range<u64>>,
    pub data: Vec<Range<u64>>,
    /// How many note sections it brought. Each compilation has one.
    pub notes: usize,
}

pub(crate) struct Placed<'a> {
    pub object: &'a Object<'a>,
    /// The address of each section that was kept.
    pub sections: Vec<Option<u64>>,
    pub relocations: Vec<Vec<Relocation>>,
}

impl Object<'_> {
    pub fn blame(&self) -> impl Fn(ElfError) -> ObjectError {
        |cause| ObjectError {
            object: Some(self.name.clone()),
            cause,
        }
    }
}

impl From<ElfError> for ObjectError {
    fn from(cause: ElfError) -> Self {
        Self {
            object: None,
            cause,
        }
    }
}

impl<'a> Placed<'a> {
    pub fn new(object: &'a Object<'a>, sections: Vec<Option<u64>>) -> Result<Self, ObjectError> {
        let mut relocations = object.elf.relocations().map_err(object.blame())?;
        for list in &mut relocations {
            list.sort_by_key(|relocation| relocation.offset);
        }
        Ok(Self {
            object,
            sections,
            relocations,
        })
    }

    /// Where this object's own definition of `symbol` went, even if another one won.
    pub fn own_address(&self, symbol: &Symbol) -> Option<u64> {
        match symbol.place {
            SymbolHome::Section(index) => Some(self.sections[index]?.wrapping_add(symbol.value)),
            _ => None,
        }
    }

    pub fn relocation_at(&self, section: usize, offset: u64) -> Option<&Relocation> {
        let list = &self.relocations[section];
        let found = list.binary_search_by_key(&offset, |relocation| relocation.offset);
        found.ok().map(|index| &list[index])
    }

    /// Reads the object's own copy, since lld drops the entries of the functions that it folds.
    fn read_stack_sizes(&self, section: usize, draft: &mut Draft) -> Result<(), ElfError> {
        draft.add_stack_sizes(self.object.elf.sections[section].data, |offset, _| {
            let relocation = self.relocation_at(section, offset)?;
            let base = self.own_address(self.symbol(relocation))?;
            Some(base.wrapping_add_signed(relocation.addend))
        })
    }

    pub fn symbol(&self, relocation: &Relocation) -> &'a Symbol<'a> {
        &self.object.elf.symbols[relocation.symbol]
    }
}

impl<'a> Placement<'a> {
    /// Takes the names from the file that a linker made of `objects`.
    pub fn of_linked(
        objects: Vec<Placed<'a>>,
        unread: Vec<UnreadInput>,
        linked: &'a Elf<'a>,
    ) -> Self {
        // A linker turns some globals into locals, and a `static` of the same name then looks just
        // like them. Only the objects show which is which.
        let (mut statics, mut definitions) = (FxHashSet::default(), FxHashSet::default());
        for placed in &objects {
            for symbol in &placed.object.elf.symbols {
                let set = if symbol.binding == Binding::Local {
                    &mut statics
                } else {
                    &mut definitions
                };
                set.extend(
                    placed
                        .own_address(symbol)
                        .map(|address| (&*symbol.name, address)),
                );
            }
        }
        let mut defined: Vec<_> = linked
            .linked_symbols()
            .filter(|symbol| symbol.place != SymbolHome::Undefined)
            .collect();
        // Sort so that, of several symbols of one name, the one that the name means comes last.
        defined.sort_by_cached_key(|symbol| {
            let key = (&*symbol.name, symbol.value);
            (
                symbol.binding,
                definitions.contains(&key),
                !statics.contains(&key),
                symbol.is_hidden,
            )
        });
        let globals = defined.iter().map(|symbol| (&*symbol.name, symbol.value));
        Self {
            objects,
            globals: globals.collect(),
            unread,
        }
    }

    /// The address that a relocation refers to.
    pub fn target(&self, placed: &Placed, relocation: &Relocation) -> Option<u64> {
        let symbol = placed.symbol(relocation);
        let base = match symbol.binding {
            Binding::Local => placed.own_address(symbol)?,
            _ => *self.globals.get(&*symbol.name)?,
        };
        Some(base.wrapping_add_signed(relocation.addend))
    }

    /// A section's relocations, each with its target. Those of LDS variables have none yet.
    pub fn resolved<'p>(
        &'p self,
        placed: &'p Placed,
        section: usize,
    ) -> impl Iterator<Item = (&'p Relocation, u64)> {
        placed.relocations[section]
            .iter()
            .filter(|relocation| placed.symbol(relocation).place != SymbolHome::Lds)
            .filter_map(|relocation| Some((relocation, self.target(placed, relocation)?)))
    }

    /// Tells `draft` where its code came from, what the objects record of it and what its data points to,
    /// and takes the addresses of its imports.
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

/// Where an object's descriptors hold the distance to their kernels, which is no function pointer.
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

/// In `f - table`, the addend also holds the entry's distance from the start of the table, so the
/// relocation's own target is not the function.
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
