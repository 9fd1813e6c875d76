//! The addresses of the sections of relocatable objects, and the definition that each global name resolves to.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::elf::relocation::Relocation;
use crate::elf::{Binding, Elf, ElfError, Symbol, SymbolHome};
use crate::program::Origin;

/// A relocatable input.
pub(crate) struct Object<'a> {
    /// A path, or `archive(member)`.
    pub name: String,
    pub elf: Elf<'a>,
    /// Whether it is an archive member, which is loaded only to satisfy a reference.
    pub lazy: bool,
}

#[derive(Debug)]
pub(crate) struct ObjectError {
    /// The name of the input object at fault. `None` if the error is in the linked file.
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

/// A linker input with no object for kdlink to read: a module compiled by LTO, or a file that a linker script named.
pub(crate) struct UnreadInput {
    pub name: String,
    pub origin: Origin,
    pub code: Vec<Range<u64>>,
    pub data: Vec<Range<u64>>,
    /// How many note sections this input contributed to the linked file. Each compilation has one.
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

    /// The address of this object's own definition of `symbol`, even if another object's definition prevailed.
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

    pub fn symbol(&self, relocation: &Relocation) -> &'a Symbol<'a> {
        &self.object.elf.symbols[relocation.symbol]
    }
}

impl<'a> Placement<'a> {
    /// Resolves global names by the symbol table of `linked`, the linker's output for `objects`.
    pub fn of_linked(
        objects: Vec<Placed<'a>>,
        unread: Vec<UnreadInput>,
        linked: &'a Elf<'a>,
    ) -> Self {
        // Collect the inputs' local and global definitions. The linker makes some globals local, such as hidden ones,
        // so only the input objects can tell such a symbol from a `static` of the same name.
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
        // Among symbols of one name, sort the global definition last, so that it overwrites the others in the map.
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

    pub fn target(&self, placed: &Placed, relocation: &Relocation) -> Option<u64> {
        let symbol = placed.symbol(relocation);
        let base = match symbol.binding {
            Binding::Local => placed.own_address(symbol)?,
            _ => *self.globals.get(&*symbol.name)?,
        };
        Some(base.wrapping_add_signed(relocation.addend))
    }

    /// A section's relocations with their target addresses, except those against LDS variables, which have none yet.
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
}
