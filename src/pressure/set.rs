//! Sets of 32-bit registers. VGPRs, AGPRs and SGPRs share one index space, so one set holds all three files.

use std::ops::{BitAnd, BitOr, BitOrAssign, Range, Sub};

use super::Counts;
use crate::isa::{File, Register};

pub(super) type Index = usize;

pub(super) const VGPRS: Range<Index> = 0..1024;
pub(super) const AGPRS: Range<Index> = 1024..1280;
pub(super) const SGPRS: Range<Index> = 1280..1408;
pub(super) const REGISTERS: usize = SGPRS.end;
const FILES: [(File, Range<Index>); 3] = [
    (File::Vgpr, VGPRS),
    (File::Agpr, AGPRS),
    (File::Sgpr, SGPRS),
];

/// The indices of `register`. `None` for VCC, EXEC and the other special registers.
pub(super) fn indices(register: Register) -> Option<Range<Index>> {
    let (_, file) = FILES.iter().find(|(file, _)| *file == register.file)?;
    let at = |number: u16| file.end.min(file.start + usize::from(number));
    Some(at(register.first)..at(register.end())).filter(|range| !range.is_empty())
}

/// The inverse of [`indices`].
pub(super) fn register(indices: Range<Index>) -> Register {
    let (file, all) = &FILES[FILES.partition_point(|(_, all)| all.end <= indices.start)];
    Register {
        file: *file,
        first: (indices.start - all.start) as u16,
        count: indices.len() as u16,
    }
}

impl Counts {
    pub(super) fn of(&mut self, file: File) -> &mut u32 {
        match file {
            File::Vgpr => &mut self.vgprs,
            File::Agpr => &mut self.agprs,
            _ => &mut self.sgprs,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Bits<const WORDS: usize>([u64; WORDS]);

pub(super) type Set = Bits<{ REGISTERS / 64 }>;

impl<const WORDS: usize> Bits<WORDS> {
    pub const EMPTY: Self = Self([0; WORDS]);
    pub const ALL: Self = Self([u64::MAX; WORDS]);

    pub fn contains(&self, index: usize) -> bool {
        self.0[index / 64] >> (index % 64) & 1 != 0
    }

    /// Puts `index` in or takes it out, and says whether that changed the set.
    pub fn set(&mut self, index: usize, member: bool) -> bool {
        let changes = self.contains(index) != member;
        self.0[index / 64] ^= u64::from(changes) << (index % 64);
        changes
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        self.0.into_iter().enumerate().flat_map(|(at, mut word)| {
            std::iter::from_fn(move || {
                let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
                word &= word - 1;
                Some(at * 64 + bit)
            })
        })
    }

    fn zip(mut self, other: &Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        for (word, other) in self.0.iter_mut().zip(&other.0) {
            *word = combine(*word, *other);
        }
        self
    }
}

impl Set {
    pub fn counts(&self) -> Counts {
        let count = |file: Range<Index>| {
            let words = &self.0[file.start / 64..file.end / 64];
            words.iter().map(|word| word.count_ones()).sum()
        };
        Counts {
            vgprs: count(VGPRS),
            agprs: count(AGPRS),
            sgprs: count(SGPRS),
        }
    }

    /// One more than the highest register of each file.
    pub fn extent(self) -> Counts {
        let mut counts = Counts::default();
        for register in self.iter().map(|index| register(index..index + 1)) {
            *counts.of(register.file) = register.end().into();
        }
        counts
    }

    /// The registers as an assembler would spell them, with neighbours joined: `v[0:3]`, `v7`.
    pub fn spelled(self) -> Vec<String> {
        let indices: Vec<_> = self.iter().collect();
        let joined = |a: &Index, b: &Index| a + 1 == *b && ![AGPRS.start, SGPRS.start].contains(b);
        let runs = indices.chunk_by(joined);
        runs.map(|run| register(run[0]..run[0] + run.len()).to_string())
            .collect()
    }
}

impl<const WORDS: usize> Extend<usize> for Bits<WORDS> {
    fn extend<I: IntoIterator<Item = usize>>(&mut self, indices: I) {
        for index in indices {
            self.set(index, true);
        }
    }
}

impl<const WORDS: usize> FromIterator<usize> for Bits<WORDS> {
    fn from_iter<I: IntoIterator<Item = usize>>(indices: I) -> Self {
        let mut set = Self::EMPTY;
        set.extend(indices);
        set
    }
}

impl<const WORDS: usize> BitOr for Bits<WORDS> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.zip(&other, |a, b| a | b)
    }
}

impl<const WORDS: usize> BitOrAssign for Bits<WORDS> {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl<const WORDS: usize> BitAnd for Bits<WORDS> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.zip(&other, |a, b| a & b)
    }
}

impl<const WORDS: usize> Sub for Bits<WORDS> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(&other, |a, b| a & !b)
    }
}
