//! What one operand adds to a scan, packed so that adding it takes two vector instructions.

use rustc_hash::FxHashMap;
use wide::i16x8;

use super::field::{Codes, FieldKind, OperandField, Window};
use super::footprint::Place;
use super::operand::{File, Slot, Value};
use super::usage::Uses;

/// Packs an operand's `Uses`, its `Place` and the end of its registers, which is in the lane of their register file.
#[derive(Clone, Copy, Default)]
pub(super) struct Effect(u64);

// The indices of an `Effect`'s 16-bit SIMD lanes, which are unrelated to the lanes of a GPU wave.
const USES: usize = 0;
/// The high byte is one past the last SGPR, so this lane's maximum gives the SGPR count. The low byte is the [`Place`].
const SGPRS: usize = 1;
const VGPRS: usize = 2;
const AGPRS: usize = 3;
/// This fifth lane exists only in a SIMD vector, not in the 64 bits of an `Effect`.
const OPCODE_USES: usize = 4;

/// The bit position of `lane` in an `Effect`'s 64 bits, such that copying them to a vector puts it in that SIMD lane.
const fn shift(lane: usize) -> usize {
    16 * if cfg!(target_endian = "little") {
        lane
    } else {
        3 - lane
    }
}

impl Effect {
    /// The effect of `field` when it names `value`, which is `None` for bits that name no valid operand.
    pub(super) fn of(field: &OperandField, value: Option<Value>) -> Self {
        let only = Self::only;
        let register = match value {
            Some(Value::Register(register)) => register,
            Some(Value::Literal32(_)) => return only(Uses::LONGER),
            Some(Value::Literal64(_)) => return only(Uses::UNUSUAL),
            None => return only(Uses::INVALID),
            Some(Value::SHARED_BASE) => return only(Uses::SHARED_BASE),
            Some(_) => return Self::default(),
        };
        let end = register.end();
        let effect = match (register.file, register.first, register.count) {
            (File::Vgpr, ..) => Self::default().with(VGPRS, end),
            (File::Agpr, ..) => Self::default().with(AGPRS, end),
            (File::Sgpr, ..) => {
                let uses = Uses::BUFFER_S0.when(field.slot == Slot::Rsrc && end == 4)
                    | Uses::S32.when(register.indices().contains(&32));
                only(uses).with(SGPRS, end << 8)
            }
            (File::Vcc, ..) => only(Uses::VCC),
            _ if field.slot == Slot::Implicit => Self::default(),
            (File::FlatScratch, ..) => only(Uses::FLAT_SCRATCH),
            (File::XnackMask, ..) => only(Uses::XNACK_MASK),
            (File::Exec, 0, 1) => only(Uses::SETS_EXEC_LO.when(is_scalar_result(field))),
            (File::Exec, 0, _) => only(Uses::WAVE64.when(is_scalar_result(field))),
            (File::Exec, ..) => only(Uses::EXEC_HI),
            _ => Self::default(),
        };
        effect.with(SGPRS, Place::of(register).0.into())
    }

    fn with(self, lane: usize, value: u16) -> Self {
        Self(self.0 | u64::from(value) << shift(lane))
    }

    fn only(uses: Uses) -> Self {
        Self::default().with(USES, uses.0 as u16)
    }

    #[inline(always)]
    pub(super) fn uses(self) -> Uses {
        Uses(((self.0 >> shift(USES)) as u16).into())
    }

    #[inline(always)]
    pub(super) fn place(self) -> Place {
        Place((self.0 >> shift(SGPRS)) as u8)
    }

    #[inline(always)]
    fn lanes(self) -> i16x8 {
        bytemuck::cast([self.0, 0])
    }
}

/// Whether the field is a scalar ALU destination, whose width the opcode fixes. A vector instruction's mask is as wide
/// as the wave size given to the decoder, so it is no evidence of the real wave size.
fn is_scalar_result(field: &OperandField) -> bool {
    field.access.writes() && field.shift == 16
}

/// The `Uses` flags that an opcode implies by itself, in the SIMD lanes where its operands' flags are merged in.
#[derive(Clone, Copy, Default)]
pub(super) struct OwnUses(i16x8);

impl From<Uses> for OwnUses {
    fn from(uses: Uses) -> Self {
        let mut lanes = [0; 8];
        (lanes[USES], lanes[OPCODE_USES]) = (uses.0 as i16, (uses.0 >> 16) as i16);
        Self(lanes.into())
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Total {
    greatest: i16x8,
    union: i16x8,
}

impl Total {
    #[inline(always)]
    pub(super) fn of(own: OwnUses) -> Self {
        Self {
            greatest: i16x8::ZERO,
            union: own.0,
        }
    }

    #[inline(always)]
    pub(super) fn of_four(own: OwnUses, effects: [Effect; 4]) -> Self {
        let [a, b, c, d] = effects;
        let (a, b, c, d) = (a.lanes(), b.lanes(), c.lanes(), d.lanes());
        Self {
            greatest: a.max(b).max(c.max(d)),
            union: own.0 | a | b | c | d,
        }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, other: Self) {
        self.greatest = self.greatest.max(other.greatest);
        self.union |= other.union;
    }

    #[inline(always)]
    pub(super) fn add_effect(&mut self, effect: Effect) {
        let lanes = effect.lanes();
        self.add(Self {
            greatest: lanes,
            union: lanes,
        });
    }

    #[inline(always)]
    pub(super) fn signals(self) -> Uses {
        Uses(self.uses().0 & Uses::SIGNALS.0)
    }

    #[inline(always)]
    pub(super) fn uses(self) -> Uses {
        let lane = |nth: usize| u32::from(self.union.as_array()[nth].cast_unsigned());
        Uses(lane(USES) | lane(OPCODE_USES) << 16)
    }

    /// The VGPR, AGPR and SGPR counts so far: one more than the highest register of each kind.
    pub(super) fn counts(self) -> [u32; 3] {
        let lanes = self.greatest.to_array();
        [lanes[VGPRS], lanes[AGPRS], lanes[SGPRS] >> 8].map(|end| end.cast_unsigned().into())
    }
}

const WIDEST_FIELD: u8 = 9;

type Lookup = [Effect; 1 << WIDEST_FIELD];

/// Looks up a field's effect. The default probe always gives the empty effect.
///
/// A multiplication moves the field to the top of a word, which costs less than a variable shift and a mask. The top
/// nine bits index the lookup. For a narrower field they include other bits, so its entries repeat for all of those.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    multiplier: u64,
    lookup: &'static Lookup,
}

impl Default for Probe {
    fn default() -> Self {
        static NOTHING: Lookup = [Effect(0); _];
        Self {
            multiplier: 0,
            lookup: &NOTHING,
        }
    }
}

impl Probe {
    #[inline(always)]
    pub(super) fn effect(&self, window: &Window, origin: usize) -> Effect {
        let bits = window[origin..]
            .first_chunk()
            .map_or(0, |bytes| u64::from_le_bytes(*bytes));
        self.lookup[(bits.wrapping_mul(self.multiplier) >> (64 - WIDEST_FIELD)) as usize]
    }
}

/// Makes probes, and shares a lookup between the fields that have the same effects.
/// Lookups are never freed: a scanner lasts as long as the process.
pub(super) struct Lookups {
    codes: &'static Codes,
    made: FxHashMap<(FieldKind, [u8; 4], [bool; 4]), &'static Lookup>,
}

impl Lookups {
    pub(super) fn new(codes: &'static Codes) -> Self {
        let made = FxHashMap::default();
        Self { codes, made }
    }

    pub(super) fn effect(&self, field: &OperandField, raw: u32, count: u8) -> Effect {
        match field.value(raw, count, self.codes) {
            // A `Place` implies the field's register count, so any other count needs the ordinary decoder.
            Some(Value::Register(register)) if register.count != u16::from(count) => {
                Effect::only(Uses::UNUSUAL)
            }
            value => Effect::of(field, value),
        }
    }

    /// Makes the probe that looks up `field`, which must lie within the instruction's 64 bits from byte `origin`.
    pub(super) fn probe(&mut self, field: &OperandField, count: u8, origin: usize) -> Probe {
        let is_scalar = !matches!(field.kind, FieldKind::Vgpr | FieldKind::Agpr);
        let roles = [
            field.access.writes(),
            field.takes_literal,
            is_scalar_result(field),
            field.slot == Slot::Rsrc,
        ];
        let shape = [field.bits, field.scale, field.base, count];
        let key = (field.kind, shape, roles.map(|role| role && is_scalar));
        let lookup = self.made.get(&key).copied().unwrap_or_else(|| {
            let lookup = Box::leak(Box::new([Effect::default(); _]));
            let runs = lookup.chunks_mut(1 << (WIDEST_FIELD - field.bits));
            for (raw, run) in (0..).zip(runs) {
                run.fill(self.effect(field, raw, count));
            }
            self.made.insert(key, lookup);
            lookup
        });
        let multiplier = 1 << (64 + 8 * origin - usize::from(field.shift + field.bits));
        Probe { multiplier, lookup }
    }
}
