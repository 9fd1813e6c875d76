//! Symbol resolution as lld does it, for the commands that read objects without running a linker.
//!
//! Objects are taken in order. The first of several COMDAT groups is kept; a strong definition
//! beats a weak one, and the first weak one beats the rest; an archive member is loaded when a
//! strong reference names one of its symbols, wherever on the command line that reference is.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Object, ObjectError, Placed, Placement};
use crate::elf::{Binding, Symbol, SymbolHome};

/// The first section's address. It is not 0, so that address 0 is left for symbols that stay undefined.
const FIRST_ADDRESS: u64 = 0x1000;
const SECTION_ALIGN: u64 = 256;

/// Two strong definitions of one name: the objects are not one program.
#[derive(Debug, thiserror::Error)]
#[error("`{name}` is defined in both {first} and {second}")]
pub(crate) struct Duplicate {
    name: String,
    first: String,
    second: String,
}

#[derive(Clone, Copy)]
enum SymbolState {
    Wanted,
    /// The symbol is defined by this archive member, which has not been loaded.
    Offered(usize),
    Defined {
        object: usize,
        binding: Binding,
        address: u64,
    },
}

struct Resolver<'a> {
    objects: &'a [Object<'a>],
    loaded: Vec<bool>,
    placed: Vec<Placed<'a>>,
    names: FxHashMap<&'a str, SymbolState>,
    comdats: FxHashSet<&'a str>,
    next_address: u64,
    duplicate: Option<Duplicate>,
}

pub(crate) fn resolve<'a>(
    objects: &'a [Object<'a>],
) -> Result<Result<Placement<'a>, Duplicate>, ObjectError> {
    let mut resolver = Resolver {
        objects,
        loaded: vec![false; objects.len()],
        placed: Vec::new(),
        names: FxHashMap::default(),
        comdats: FxHashSet::default(),
        next_address: FIRST_ADDRESS,
        duplicate: None,
    };
    for (index, object) in objects.iter().enumerate() {
        if !object.lazy || resolver.offer(index) {
            resolver.load_with_members(index)?;
        }
    }
    if let Some(duplicate) = resolver.duplicate {
        return Ok(Err(duplicate));
    }
    let globals = resolver
        .names
        .iter()
        .filter_map(|(&name, state)| match state {
            SymbolState::Defined { address, .. } => Some((name, *address)),
            _ => None,
        });
    Ok(Ok(Placement {
        globals: globals.collect(),
        objects: resolver.placed,
        unread: Vec::new(),
    }))
}

fn globals<'a>(object: &'a Object<'a>) -> impl DoubleEndedIterator<Item = &'a Symbol<'a>> {
    object
        .elf
        .symbols
        .iter()
        .filter(|symbol| symbol.binding != Binding::Local)
}

impl<'a> Resolver<'a> {
    /// Records the symbols that an archive member defines. Returns whether a strong reference already needs one.
    fn offer(&mut self, member: usize) -> bool {
        globals(&self.objects[member])
            .filter(|symbol| symbol.place != SymbolHome::Undefined)
            .any(|symbol| {
                let state = self
                    .names
                    .entry(&symbol.name)
                    .or_insert(SymbolState::Offered(member));
                matches!(state, SymbolState::Wanted)
            })
    }

    /// Loads an object and then, depth first, the members that its references pull in.
    fn load_with_members(&mut self, first: usize) -> Result<(), ObjectError> {
        let mut references = Vec::new();
        self.load(first, &mut references)?;
        while let Some(name) = references.pop() {
            if let SymbolState::Offered(member) =
                *self.names.entry(name).or_insert(SymbolState::Wanted)
                && !self.loaded[member]
            {
                self.load(member, &mut references)?;
            }
        }
        Ok(())
    }

    fn load(&mut self, index: usize, references: &mut Vec<&'a str>) -> Result<(), ObjectError> {
        self.loaded[index] = true;
        let object = &self.objects[index];
        let placed = Placed::new(object, self.place_sections(object)?)?;
        for symbol in globals(object).rev() {
            let (address, binding) = match (symbol.place, placed.own_address(symbol)) {
                (_, Some(address)) => (address, symbol.binding),
                (SymbolHome::Absolute, _) => (symbol.value, symbol.binding),
                // Every object that uses an LDS variable defines it, so these definitions merge like weak ones.
                (SymbolHome::Lds, _) => (0, Binding::Weak),
                (SymbolHome::Undefined, _) if symbol.binding == Binding::Global => {
                    references.push(&symbol.name);
                    continue;
                }
                _ => continue,
            };
            self.define(&symbol.name, index, binding, address);
        }
        self.placed.push(placed);
        Ok(())
    }

    fn place_sections(&mut self, object: &'a Object<'a>) -> Result<Vec<Option<u64>>, ObjectError> {
        let mut addresses = Vec::with_capacity(object.elf.sections.len());
        for section in &object.elf.sections {
            addresses.push(section.is_loaded().then_some(self.next_address));
            if section.is_loaded() {
                // Cap the size at 4 GB. Only `.bss` can be larger, and nothing is ever looked up there.
                self.next_address +=
                    (section.size.min(1 << 32) + 1).next_multiple_of(SECTION_ALIGN);
            }
        }
        for comdat in object.elf.comdats().map_err(object.blame())? {
            if !self.comdats.insert(comdat.signature) {
                for index in comdat.sections {
                    addresses.get_mut(index).map(Option::take);
                }
            }
        }
        Ok(addresses)
    }

    fn define(&mut self, name: &'a str, object: usize, binding: Binding, address: u64) {
        let state = self.names.entry(name).or_insert(SymbolState::Wanted);
        match *state {
            SymbolState::Defined {
                object: first,
                binding: Binding::Global,
                ..
            } if binding == Binding::Global => {
                self.duplicate.get_or_insert_with(|| Duplicate {
                    name: name.to_owned(),
                    first: self.objects[first].name.clone(),
                    second: self.objects[object].name.clone(),
                });
            }
            SymbolState::Defined { binding: held, .. } if held >= binding => {}
            _ => {
                *state = SymbolState::Defined {
                    object,
                    binding,
                    address,
                };
            }
        }
    }
}
