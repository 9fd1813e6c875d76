//! What a 32-bit register may hold: a small set of [`Atom`]s, interned as a [`Word`].
//!
//! A set keeps several values only if they are addresses. Two different numbers join to `Unknown`, so a loop counter
//! settles at once, and a set that grows too large collapses to an atom that stands for all its addresses. A register's
//! set can therefore change only a few times before the trace reaches its fixed point.

use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::registers::RETURN_ADDRESS;

const MAX_ATOMS: usize = 8;
/// The initial capacity of the table of sets, which is enough for most functions.
const USUAL_SETS: usize = 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Atom {
    Unknown,
    Number(u32),
    /// What this SGPR held when the function was entered.
    Entry(u16),
    /// The low half of the address of the hidden kernel arguments or, in a kernel, of the address of all its arguments.
    HiddenArguments,
    /// The stack pointer at entry, plus this offset.
    Stack(i32),
    /// The stack pointer after it was rounded to an alignment, plus this offset.
    AlignedStack(i32),
    /// The stack pointer plus an unknown offset.
    GrownStack,
    /// In SCC: the low half of an address was just computed, and this is what carried out of it.
    Carry {
        low: u32,
        carry: bool,
    },
    /// The low half of an address.
    Low(u32),
    /// The high half of this address.
    High(u64),
    /// Half of some address within the function.
    Inside,
    /// Half of some address outside the function. It replaces such addresses when a set would overflow.
    Many,
}

impl Atom {
    pub fn is_return_address(self) -> bool {
        matches!(self, Self::Entry(sgpr) if RETURN_ADDRESS.indices().contains(&sgpr))
    }

    pub fn is_stack(self) -> bool {
        matches!(
            self,
            Self::Stack(_) | Self::AlignedStack(_) | Self::GrownStack
        )
    }

    /// Whether it is part of an address that is followed through joins and spills.
    pub fn is_address(self) -> bool {
        matches!(
            self,
            Self::Low(_) | Self::High(_) | Self::Inside | Self::Many | Self::HiddenArguments
        ) || self.is_return_address()
    }
}

/// The index of an interned set. A set of one number, the commonest case, is stored inline instead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Word(u64);

impl Word {
    pub const UNKNOWN: Self = Self(0);
    const IS_NUMBER: u64 = 1 << 32;

    pub fn number(number: u32) -> Self {
        Self(Self::IS_NUMBER | u64::from(number))
    }

    fn as_number(self) -> Option<u32> {
        (self.0 >= Self::IS_NUMBER).then_some(self.0 as u32)
    }

    pub fn is_number_or_unknown(self) -> bool {
        self == Self::UNKNOWN || self.as_number().is_some()
    }
}

pub(super) enum Atoms<'w> {
    Number(Atom),
    Interned(&'w AtomSet),
}

impl std::ops::Deref for Atoms<'_> {
    type Target = [Atom];

    fn deref(&self) -> &[Atom] {
        match self {
            Self::Number(atom) => std::slice::from_ref(atom),
            Self::Interned(set) => set,
        }
    }
}

impl Atoms<'_> {
    pub fn to_set(&self) -> AtomSet {
        AtomSet::of(self)
    }
}

pub(super) struct Words {
    territory: Range<u64>,
    sets: Vec<AtomSet>,
    ids: FxHashMap<AtomSet, Word>,
    /// The ids of one-atom sets. Nearly all sets have one atom, so these get a map with a smaller key.
    singles: FxHashMap<Atom, Word>,
    scratch: Vec<Atom>,
    /// The addresses that `Atom::Many` stands for.
    pub many: Vec<u64>,
}

/// The possible values of one register, sorted. The unused end of the array is filled with `Unknown`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct AtomSet {
    atoms: [Atom; MAX_ATOMS],
    length: u8,
}

impl std::ops::Deref for AtomSet {
    type Target = [Atom];

    fn deref(&self) -> &[Atom] {
        &self.atoms[..self.length.into()]
    }
}

impl std::hash::Hash for AtomSet {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl Words {
    /// An empty table of value sets. `territory` is the code that counts as within the function.
    pub fn new(territory: Range<u64>) -> Self {
        let mut words = Self {
            territory,
            sets: Vec::with_capacity(USUAL_SETS),
            ids: FxHashMap::default(),
            singles: FxHashMap::with_capacity_and_hasher(USUAL_SETS, FxBuildHasher),
            scratch: Vec::new(),
            many: Vec::new(),
        };
        words.intern(&[Atom::Unknown]);
        words
    }

    #[inline(always)]
    pub fn atoms(&self, word: Word) -> Atoms<'_> {
        match word.as_number() {
            Some(number) => Atoms::Number(Atom::Number(number)),
            None => Atoms::Interned(&self.sets[word.0 as usize]),
        }
    }

    /// The word's atom if it has just one, else `Unknown`.
    pub fn only(&self, word: Word) -> Atom {
        match *self.atoms(word) {
            [atom] => atom,
            _ => Atom::Unknown,
        }
    }

    pub fn holds_address(&self, word: Word) -> bool {
        !word.is_number_or_unknown() && self.atoms(word).iter().any(|atom| atom.is_address())
    }

    pub fn holds_stack(&self, word: Word) -> bool {
        !word.is_number_or_unknown() && self.atoms(word).iter().any(|atom| atom.is_stack())
    }

    /// Whether the atom is half of an address within the function.
    pub fn is_local(&self, atom: Atom) -> bool {
        let Range { start, end } = self.territory;
        match atom {
            Atom::Low(low) => u64::from(low.wrapping_sub(start as u32)) < end - start,
            Atom::High(address) => start < address && address < end,
            _ => atom == Atom::Inside,
        }
    }

    #[inline]
    pub fn of(&mut self, atom: Atom) -> Word {
        match atom {
            Atom::Unknown => Word::UNKNOWN,
            Atom::Number(number) => Word::number(number),
            _ => self.intern(&[atom]),
        }
    }

    pub fn address(&mut self, address: u64) -> [Word; 2] {
        [Atom::Low(address as u32), Atom::High(address)].map(|atom| self.of(atom))
    }

    pub fn join(&mut self, one: Word, other: Word) -> Word {
        if one == other {
            return one;
        }
        if !self.holds_address(one) && !self.holds_address(other) {
            return Word::UNKNOWN;
        }
        let mut atoms = std::mem::take(&mut self.scratch);
        atoms.clear();
        atoms.extend(self.atoms(one).iter().chain(self.atoms(other).iter()));
        atoms.sort_unstable();
        atoms.dedup();
        if atoms.iter().filter(|atom| !atom.is_address()).count() > 1 {
            atoms.retain(|atom| atom.is_address());
            atoms.push(Atom::Unknown);
        }
        for summary in [Atom::Inside, Atom::Many] {
            if atoms.len() > MAX_ATOMS || atoms.contains(&summary) {
                self.summarise(&mut atoms, summary);
            }
        }
        atoms.sort_unstable();
        atoms.dedup();
        let word = self.intern(&atoms);
        self.scratch = atoms;
        word
    }

    fn summarise(&mut self, atoms: &mut Vec<Atom>, summary: Atom) {
        for atom in atoms.iter_mut() {
            let is_half = matches!(atom, Atom::Low(_) | Atom::High(_));
            if is_half && self.is_local(*atom) == (summary == Atom::Inside) {
                if let (Atom::High(address), Atom::Many) = (*atom, summary) {
                    self.many.push(address);
                }
                *atom = summary;
            }
        }
        atoms.sort_unstable();
        atoms.dedup();
    }

    fn intern(&mut self, atoms: &[Atom]) -> Word {
        let add = || {
            self.sets.push(AtomSet::of(atoms));
            Word(self.sets.len() as u64 - 1)
        };
        match *atoms {
            [only] => *self.singles.entry(only).or_insert_with(add),
            _ => *self.ids.entry(AtomSet::of(atoms)).or_insert_with(add),
        }
    }
}

impl AtomSet {
    fn of(atoms: &[Atom]) -> Self {
        let mut set = Self {
            atoms: [Atom::Unknown; MAX_ATOMS],
            length: atoms.len() as u8,
        };
        set.atoms[..atoms.len()].copy_from_slice(atoms);
        set
    }
}
