//! The registers that an instruction names, as bit sets.
//!
//! Most instructions touch nothing that an analysis follows. These sets show that in a few bit operations.

use std::ops::{BitOrAssign, Range};
use std::sync::OnceLock;

use wide::u64x2;

use super::operand::{Access, File, Register};

pub(crate) const SGPRS: usize = 106;
const VCC: usize = SGPRS;
const TTMP: usize = VCC + 2;
const M0: usize = TTMP + 16;
/// SCC's index in a footprint, which is the highest index of any scalar register.
pub(crate) const SCC: usize = M0 + 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Footprint {
    /// A bit for each of [`scalar_indices`] whose value flows into the result.
    pub reads: u128,
    pub writes: u128,
    /// A bit for each VGPR and AGPR, by its number modulo 64.
    pub vectors: u64,
}

/// Maps a scalar register to its indices in a footprint. Empty for EXEC and the like, which are not tracked.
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

/// A bit for each of the [`scalar_indices`] of `registers`.
pub(crate) fn scalar_bits(registers: impl IntoIterator<Item = Register>) -> u128 {
    let indices = registers.into_iter().flat_map(scalar_indices);
    indices.fold(0, |all, index| all | 1_u128.unbounded_shl(index as u32))
}

impl Footprint {
    /// Appends the footprint of later code. Its reads of registers that `self` writes are internal, and are dropped.
    #[cfg(any(test, fuzzing))]
    pub(super) fn append(&mut self, next: Self) {
        self.reads |= next.reads & !self.writes;
        self.writes |= next.writes;
        self.vectors |= next.vectors;
    }
}

/// A footprint under construction, laid out for the host's SIMD registers.
#[derive(Clone, Copy, Default)]
pub(super) struct Marks {
    reads: u64x2,
    writes: u64x2,
    vectors: u64,
}

impl Marks {
    /// Appends the marks of later code. Its reads of registers that `self` writes are internal, and are dropped.
    #[inline(always)]
    pub(super) fn append(&mut self, mut next: Self) {
        next.reads &= !self.writes;
        *self |= next;
    }

    pub(super) fn add(&mut self, register: Register, access: Access) {
        *self |= Place::of(register).marks(register.count.into(), access);
    }

    #[inline(always)]
    pub(super) fn footprint(self) -> Footprint {
        Footprint {
            reads: bytemuck::cast(self.reads),
            writes: bytemuck::cast(self.writes),
            vectors: self.vectors,
        }
    }
}

impl BitOrAssign for Marks {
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

    /// `1 << n` if the operand starts at SGPR `n` and `n` is below 32, else 0.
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

    /// The first of the operand's [`scalar_indices`], if it has any.
    #[inline(always)]
    pub(super) fn scalar_index(self) -> Option<usize> {
        (FIRST_SCALAR_PLACE..FIRST_VECTOR_PLACE)
            .contains(&self.0)
            .then(|| usize::from(self.0 - FIRST_SCALAR_PLACE))
    }

    fn marks(self, count: u32, access: Access) -> Marks {
        let run = !u64::MAX.unbounded_shl(count);
        let (scalars, vectors) = match self.0 {
            0 => (0, 0),
            FIRST_VECTOR_PLACE.. => (0, run.rotate_left(self.0.into())),
            place => (u128::from(run) << (place - FIRST_SCALAR_PLACE), 0),
        };
        Marks {
            reads: bytemuck::cast(if access.flows_in() { scalars } else { 0 }),
            writes: bytemuck::cast(if access.writes() { scalars } else { 0 }),
            vectors,
        }
    }
}

/// The bits of an operand of one width, for each place.
struct Bits {
    scalars: [u64x2; 256],
    vectors: [u64; 256],
}

/// The footprint of an operand of one width and access, for each place.
#[derive(Clone, Copy)]
pub(super) struct ByPlace {
    reads: &'static [u64x2; 256],
    vectors: &'static [u64; 256],
    writes: &'static [u64x2; 256],
}

impl ByPlace {
    pub(super) fn new(count: u8, access: Access) -> Self {
        static MADE: [OnceLock<Box<Bits>>; WIDTHS] = [const { OnceLock::new() }; _];
        static NONE: [u64x2; 256] = [u64x2::ZERO; _];
        let at = |place| Place(place as u8).marks(count.into(), Access::Read);
        let bits = MADE[usize::from(count)].get_or_init(|| {
            Box::new(Bits {
                scalars: std::array::from_fn(|place| at(place).reads),
                vectors: std::array::from_fn(|place| at(place).vectors),
            })
        });
        let scalars_if = |holds| if holds { &bits.scalars } else { &NONE };
        Self {
            reads: scalars_if(access.flows_in()),
            vectors: &bits.vectors,
            writes: scalars_if(access.writes()),
        }
    }

    #[inline(always)]
    pub(super) fn at(&self, place: Place) -> Marks {
        Marks {
            writes: self.writes[usize::from(place.0)],
            ..self.without_writes(place)
        }
    }

    /// Like `at`, for an operand that writes no scalar register.
    #[inline(always)]
    pub(super) fn without_writes(&self, place: Place) -> Marks {
        let index = usize::from(place.0);
        Marks {
            reads: self.reads[index],
            writes: u64x2::ZERO,
            vectors: self.vectors[index],
        }
    }
}
