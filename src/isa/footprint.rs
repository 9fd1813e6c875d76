//! The registers that an instruction names, as bit sets.
//!
//! Most instructions touch nothing that an analysis follows. With these, finding that out takes a few
//! bit operations.

use std::ops::{BitOrAssign, Range};
use std::sync::OnceLock;

use super::operand::{Access, File, Register};

pub(crate) const SGPRS: usize = 106;
const VCC: usize = SGPRS;
const TTMP: usize = VCC + 2;
const M0: usize = TTMP + 16;
/// The last of the scalar registers that have a number here.
pub(crate) const SCC: usize = M0 + 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Footprint {
    /// A bit for each of [`scalar_indices`] whose value flows into the result.
    pub reads: u128,
    pub writes: u128,
    /// A bit for each VGPR and AGPR, by its number modulo 64.
    pub vectors: u64,
}

/// A number for each part of a scalar register. Empty for EXEC and the like, which have none.
#[inline]
pub(crate) fn scalar_indices(register: Register) -> Range<usize> {
    let (base, count) = match register.file {
        File::Sgpr => (0, SGPRS),
        File::Vcc => (VCC, 2),
        File::Ttmp => (TTMP, 16),
        File::M0 => (M0, 1),
        File::Scc => (SCC, 1),
        _ => return 0..0,
    };
    let index = |number: u16| base + usize::from(number).min(count);
    index(register.first)..index(register.end())
}

impl Footprint {
    /// Adds what comes after it. What that reads of this one's results is not read from outside.
    #[inline(always)]
    pub(super) fn append(&mut self, mut next: Self) {
        next.reads &= !self.writes;
        *self |= next;
    }

    pub(super) fn add(&mut self, register: Register, access: Access) {
        *self |= Place::of(register).footprint(register.count.into(), access);
    }
}

impl BitOrAssign for Footprint {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Self) {
        self.reads |= other.reads;
        self.writes |= other.writes;
        self.vectors |= other.vectors;
    }
}

/// Where in a footprint an operand's registers start. The default is nowhere.
#[derive(Clone, Copy, Default)]
pub(super) struct Place(pub(super) u8);

const FIRST_SCALAR_PLACE: u8 = 1;
const FIRST_VECTOR_PLACE: u8 = 128;
/// More registers than any operand has.
const WIDTHS: usize = 36;

impl Place {
    pub(super) fn of(register: Register) -> Self {
        if matches!(register.file, File::Vgpr | File::Agpr) {
            return Self(FIRST_VECTOR_PLACE + (register.first % 64) as u8);
        }
        let first = scalar_indices(register).next();
        Self(first.map_or(0, |first| FIRST_SCALAR_PLACE + first as u8))
    }

    /// A bit for its SGPR, if that is one of the first 32.
    #[inline(always)]
    pub(super) fn low_sgpr(self) -> u32 {
        static BITS: [u32; 256] = {
            let (mut bits, mut sgpr) = ([0; _], 0);
            while sgpr < 32 {
                bits[FIRST_SCALAR_PLACE as usize + sgpr] = 1 << sgpr;
                sgpr += 1;
            }
            bits
        };
        BITS[usize::from(self.0)]
    }

    fn footprint(self, count: u32, access: Access) -> Footprint {
        let run = !u64::MAX.unbounded_shl(count);
        let (scalars, vectors) = match self.0 {
            0 => (0, 0),
            FIRST_VECTOR_PLACE.. => (0, run.rotate_left(self.0.into())),
            place => (u128::from(run) << (place - FIRST_SCALAR_PLACE), 0),
        };
        Footprint {
            reads: if access.flows_in() { scalars } else { 0 },
            writes: if access.writes() { scalars } else { 0 },
            vectors,
        }
    }
}

/// The footprint of an operand of one width and access, for each place.
#[derive(Clone, Copy)]
pub(super) struct ByPlace(&'static [Footprint; 256]);

impl ByPlace {
    pub(super) fn new(count: u8, access: Access) -> Self {
        type Lazy = OnceLock<Box<[Footprint; 256]>>;
        static MADE: [[Lazy; 4]; WIDTHS] = [const { [const { OnceLock::new() }; _] }; _];
        let at = |place| Place(place as u8).footprint(count.into(), access);
        let made = &MADE[usize::from(count)][access as usize];
        Self(made.get_or_init(|| Box::new(std::array::from_fn(at))))
    }

    #[inline(always)]
    pub(super) fn at(self, place: Place) -> Footprint {
        self.0[usize::from(place.0)]
    }
}
