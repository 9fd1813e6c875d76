//! What one operand adds to a scan, packed into a word so that adding it takes two instructions.

use rustc_hash::FxHashMap;

use super::field::{Codes, FieldKind, OperandField, Window};
use super::footprint::Place;
use super::operand::{File, Slot, Value};
use super::usage::Uses;

/// Where the lanes for VGPRs, AGPRs and SGPRs start, and the most that each holds. One more bit lies above each.
const LANES: [(u32, u64); 3] = [(32, 0x7fff), (48, 0x7fff), (24, 0x7f)];
/// Where the [`Place`] starts. The 16 bits below it hold `Uses`.
const PLACE: u32 = 16;
const FULL_LANES: u64 = full(LANES[0]) | full(LANES[1]) | full(LANES[2]);
const CARRIES: u64 = FULL_LANES << 1 & !FULL_LANES;

const fn full((start, most): (u32, u64)) -> u64 {
    most << start
}

/// The end of an operand's registers, in the lane of their file, their place, and the operand's `Uses`.
#[derive(Clone, Copy, Default)]
pub(super) struct Effect(u64);

impl Effect {
    /// `value` is `None` for bits that name no valid operand.
    pub(super) fn of(field: &OperandField, value: Option<Value>) -> Self {
        let only = Self::only;
        let register = match value {
            Some(Value::Register(register)) => register,
            Some(Value::Literal32(_)) => return only(Uses::LITERAL),
            Some(Value::Literal64(_)) => return only(Uses::UNUSUAL),
            None => return only(Uses::INVALID),
            Some(Value::SHARED_BASE) => return only(Uses::SHARED_BASE),
            Some(_) => return Self::default(),
        };
        let [vgprs, agprs, sgprs] = LANES.map(|(start, _)| u64::from(register.end()) << start);
        let effect = match (register.file, register.first, register.count) {
            (File::Vgpr, ..) => Self(vgprs),
            (File::Agpr, ..) => Self(agprs),
            (File::Sgpr, ..) => {
                let uses = Uses::BUFFER_S0.when(field.slot == Slot::Rsrc && register.end() == 4)
                    | Uses::S32.when(register.indices().contains(&32));
                Self(sgprs | only(uses).0)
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
        Self(effect.0 | u64::from(Place::of(register).0) << PLACE)
    }

    #[inline(always)]
    pub(super) fn union([a, b, c, d]: [Self; 4]) -> Self {
        Self(a.0 | b.0 | c.0 | d.0)
    }

    /// Leaves out the uses that follow from an opcode.
    #[inline(always)]
    pub(super) const fn only(uses: Uses) -> Self {
        Self(uses.0 as u16 as u64)
    }

    #[inline(always)]
    pub(super) fn uses(self) -> Uses {
        Uses((self.0 as u16).into())
    }

    #[inline(always)]
    pub(super) fn place(self) -> Place {
        Place((self.0 >> PLACE) as u8)
    }

    /// For a union of [`Ends::excess`]: whether any of them went past the ends, or has one of `uses`.
    #[inline(always)]
    pub(super) fn exceeds_or(self, uses: Uses) -> bool {
        self.0 & (CARRIES | Self::only(uses).0) != 0
    }
}

impl std::ops::BitOrAssign for Effect {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// Whether this is the scalar ALU's destination, whose width is the opcode's. A vector
/// instruction's mask is as wide as the decoder was told, so it says nothing of the wave size.
fn is_scalar_result(field: &OperandField) -> bool {
    field.access.writes() && field.shift == 16
}

/// The highest ends so far. Each lane holds the room that is left in it, so that adding an
/// effect carries into the lane's top bit exactly when the effect ends higher.
#[derive(Clone, Copy)]
pub(super) struct Ends(u64);

impl Default for Ends {
    fn default() -> Self {
        Self(FULL_LANES)
    }
}

impl Ends {
    pub(super) fn excess(self, effect: Effect) -> Effect {
        Effect(self.0 + effect.0)
    }

    pub(super) fn raise(&mut self, effect: Effect) {
        let room = FULL_LANES - (effect.0 & FULL_LANES);
        let least = |lane| (self.0 & full(lane)).min(room & full(lane));
        self.0 = LANES.map(least).iter().sum();
    }

    /// VGPRs, AGPRs and SGPRs.
    pub(super) fn counts(self) -> [u32; 3] {
        LANES.map(|(start, most)| (!self.0 >> start & most) as u32)
    }
}

const WIDEST_FIELD: u8 = 9;

type Lookup = [Effect; 1 << WIDEST_FIELD];

/// Finds a field's effect. The default finds none.
///
/// A multiplication moves the field to the top of a word, which costs less than a variable shift
/// and a mask. Below a narrow field come other bits, and its lookup ignores them.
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
            // A place stands for as many registers as its field has.
            Some(Value::Register(register)) if register.count != u16::from(count) => {
                Effect::only(Uses::UNUSUAL)
            }
            value => Effect::of(field, value),
        }
    }

    /// The field must lie within the 64 bits from byte `origin`.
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
