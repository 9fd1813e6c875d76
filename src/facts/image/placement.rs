//! Where the sections of relocatable objects went, and which definition each name means.

use rustc_hash::FxHashMap;

use super::{FIRST_IMPORT, IMPORT_STRIDE, Image, InputSection, Pointer};
use crate::elf::relocation::Relocation;
use crate::elf::{Binding, Elf, ElfError, Place, Symbol};
use crate::facts::UnitId;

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
        let mut relocations = object.elf.relocations(false).map_err(object.blame())?;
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
            Place::Section(index) => Some(self.sections[index]?.wrapping_add(symbol.value)),
            _ => None,
        }
    }

    pub fn relocation_at(&self, section: usize, offset: u64) -> Option<&Relocation> {
        let list = &self.relocations[section];
        let found = list.binary_search_by_key(&offset, |relocation| relocation.offset);
        found.ok().map(|index| &list[index])
    }

    pub fn symbol(&self, relocation: &Relocation) -> &'a Symbol<'a> {
        &self.object.elf.symbols[relocation.symbol]
    }
}

impl<'a> Placement<'a> {
    /// Takes the names from the file that a linker made of `objects`.
    pub fn of_linked(objects: Vec<Placed<'a>>, linked: &'a Elf<'a>) -> Self {
        // A linker turns hidden globals into locals, which a `static` of the same name must not
        // shadow: insert them in rising order of their claim to the name.
        let mut defined: Vec<_> = (linked.linked_symbols())
            .filter(|symbol| symbol.place != Place::Undefined)
            .collect();
        defined.sort_by_key(|symbol| (symbol.binding, symbol.is_hidden));
        let globals = defined.iter().map(|symbol| (&*symbol.name, symbol.value));
        Self {
            objects,
            globals: globals.collect(),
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
        (placed.relocations[section].iter())
            .filter(|relocation| placed.symbol(relocation).place != Place::Lds)
            .filter_map(|relocation| Some((relocation, self.target(placed, relocation)?)))
    }

    /// Tells `image` where its code came from and what its data points to, and takes the addresses
    /// of its imports.
    pub fn attach(&mut self, image: &mut Image<'a>) {
        let addresses = (0..).map(|index| FIRST_IMPORT + index * IMPORT_STRIDE);
        (self.globals).extend(
            image
                .imports
                .iter()
                .map(|import| import.name)
                .zip(addresses),
        );
        for (unit, placed) in (0..).map(UnitId).zip(&self.objects) {
            for (index, section) in placed.object.elf.sections.iter().enumerate() {
                let Some(address) = placed.sections[index].filter(|_| section.size > 0) else {
                    continue;
                };
                if section.is_code() {
                    let range = address..address.saturating_add(section.size);
                    image.inputs.push(InputSection { range, unit });
                } else if section.name != ".eh_frame" {
                    // A pointer that is stored as a distance leaves no trace in a linked file.
                    image
                        .pointers
                        .extend(
                            self.resolved(placed, index)
                                .map(|(relocation, to)| Pointer {
                                    at: address.wrapping_add(relocation.offset),
                                    to,
                                }),
                        );
                }
            }
        }
        image.index();
    }
}
