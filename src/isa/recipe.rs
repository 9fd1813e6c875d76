//! A table row, laid out so that an instruction costs four lookups.
//!
//! What one operand adds to a scan or a footprint depends only on its field's bits, so it is worked out
//! ahead for every value of every kind of field ([`super::effect`]).

use std::hint::cold_path;
use std::ops::Range;
use std::sync::OnceLock;

use super::effect::{Effect, Lookups, OwnUses, Probe, Total};
use super::field::{FieldKind, OperandField, Width, Window};
use super::footprint::{ByPlace, Marks, Place};
use super::op::Op;
use super::operand::{Access, Slot, Value};
use super::table::{Form, Row};
use super::usage::Uses;

/// For each probe, which looks up one operand field, the byte at which its 64 bits start. Few forms need probes 4 to 7.
const ORIGINS: [usize; 8] = [0, 0, 0, 4, 4, 4, 4, 4];

/// What each probe found in one instruction.
pub(super) type Places = [Place; ORIGINS.len()];

/// Precomputed lookups for one table row. The fields that a scan mostly needs come first, and fill two cache lines.
#[repr(C, align(64))]
#[derive(Default)]
pub(super) struct Recipe {
    /// The first 64 bits of the mask and value by which the recipe's table row matches an instruction.
    mask: u64,
    value: u64,
    /// The `Uses` flags that the opcode and its fixed operands add to a scan.
    own: OwnUses,
    /// All ones if the opcode is a branch and 0 otherwise, so that `if_branch` needs no test.
    branch_mask: usize,
    /// A mask with one low bit for each SGPR that the first probe's field may write.
    first_result: u64,
    /// The flags of `own`, as a plain bit set.
    pub(super) uses: Uses,
    /// The instruction's length in bytes, without the extra word that [`Uses::LONGER`] stands for.
    pub(super) length: u8,
    needs_second_four: bool,
    has_later_result: bool,
    probes: [Probe; ORIGINS.len()],
    /// The table row. `None` for the catch-all recipe after an opcode key's last row, which defers to the full decoder.
    pub(super) row: Option<&'static Row>,
    /// The recipe to try if this one does not match: that of the next table row with the same opcode key.
    pub(super) next: OnceLock<&'static Recipe>,
    shapes: OnceLock<Shapes>,
    slots: [Option<ProbedSlot>; Slot::COUNT],
}

/// Which probe reads the first field of an operand slot, and how many registers that operand has.
#[derive(Clone, Copy)]
struct ProbedSlot {
    nth: u8,
    count: u8,
}

/// The tables that turn the probes' places into a footprint.
struct Shapes {
    fixed: Marks,
    probed: [ByPlace; ORIGINS.len()],
}

/// Receives the places that the probes find. It is a trait because a closure would not be inlined on a cold path.
pub(super) trait PlaceSink {
    fn note(&mut self, nth: usize, place: Place);
}

impl PlaceSink for Places {
    #[inline(always)]
    fn note(&mut self, nth: usize, place: Place) {
        self[nth] = place;
    }
}

/// The footprint of a regular instruction, in which only the first probe finds a scalar result.
pub(super) struct RegularMarks<'r> {
    shapes: &'r Shapes,
    pub(super) marks: Marks,
}

impl PlaceSink for RegularMarks<'_> {
    #[inline(always)]
    fn note(&mut self, nth: usize, place: Place) {
        self.marks |= match nth {
            0 => self.shapes.probed[nth].at(place),
            _ => self.shapes.probed[nth].without_writes(place),
        };
    }
}

/// A form's fields by how they are read, each with its number of registers.
#[derive(Default)]
struct SortedFields {
    fixed: Vec<(&'static OperandField, u8)>,
    probed: [Option<(&'static OperandField, u8)>; ORIGINS.len()],
    /// Whether some field is neither fixed nor readable by a probe.
    is_unusual: bool,
}

impl SortedFields {
    fn of(form: &'static Form) -> Self {
        let mut sorted = Self::default();
        let mut fields: Vec<_> = form.fields.iter().collect();
        // Sort scalar results first, so that one gets the first probe if that probe covers its bits.
        fields.sort_by_key(|field| (!may_write_sgprs(field), field.shift));
        for field in fields {
            match (field.kind, field.width) {
                (FieldKind::Signed | FieldKind::Unsigned, _) => {}
                (_, Width::Lookup { .. }) => sorted.is_unusual = true,
                (_, Width::Fixed(count)) if field.bits == 0 => sorted.fixed.push((field, count)),
                (_, Width::Fixed(count)) => {
                    let bits = usize::from(field.shift)..usize::from(field.shift + field.bits);
                    let sees = |origin| 8 * origin <= bits.start && bits.end <= 8 * origin + 64;
                    let mut probes = sorted.probed.iter_mut().zip(ORIGINS);
                    match probes.find(|(taken, origin)| taken.is_none() && sees(*origin)) {
                        Some((free, _)) => *free = Some((field, count)),
                        None => sorted.is_unusual = true,
                    }
                }
            }
        }
        sorted
    }

    fn slots(&self, form: &Form) -> [Option<ProbedSlot>; Slot::COUNT] {
        let mut slots = [None; _];
        for (nth, probed) in (0..).zip(self.probed) {
            if let Some((field, count)) = probed
                && form
                    .field(field.slot)
                    .is_some_and(|first| std::ptr::eq(first, field))
            {
                slots[field.slot as usize] = Some(ProbedSlot { nth, count });
            }
        }
        slots
    }
}

fn may_write_sgprs(field: &OperandField) -> bool {
    field.access.writes() && !matches!(field.kind, FieldKind::Vgpr | FieldKind::Agpr)
}

impl Recipe {
    /// Builds the recipe for `row`, or without a row the catch-all that follows an opcode key's last row.
    pub(super) fn new(row: Option<&'static Row>, usual_length: u8, lookups: &mut Lookups) -> Self {
        let Some(row) = row else {
            return Self {
                uses: Uses::UNUSUAL,
                own: Uses::UNUSUAL.into(),
                ..Self::default()
            };
        };
        let fields = SortedFields::of(row.form);
        let needs_second_four = fields.probed[4].is_some();
        let results = fields
            .probed
            .map(|probed| probed.filter(|(field, _)| may_write_sgprs(field)));
        let has_later_result = results[1..].iter().any(Option::is_some);
        let takes_literal = row.form.fields.iter().any(|field| field.takes_literal);
        let is_longer = row.form.length == usual_length + 4 && !takes_literal;
        let length = row.form.length - 4 * u8::from(is_longer);
        let mut uses = row.uses
            | Uses::UNUSUAL.when(fields.is_unusual)
            | Uses::IRREGULAR
                .when(has_later_result || length != usual_length || row.form.mask >> 64 != 0)
            | Uses::LONGER.when(is_longer);
        for &(field, count) in &fields.fixed {
            uses |= lookups.effect(field, 0, count).uses();
        }
        Self {
            mask: row.form.mask as u64,
            value: row.value as u64,
            own: uses.into(),
            branch_mask: if matches!(row.opcode.op, Op::Branch | Op::BranchIf) {
                usize::MAX
            } else {
                0
            },
            uses,
            length,
            needs_second_four,
            has_later_result,
            first_result: results[0].map_or(0, |(_, count)| (1 << count) - 1),
            probes: std::array::from_fn(|nth| {
                let probe = |(field, count)| lookups.probe(field, count, ORIGINS[nth]);
                fields.probed[nth].map(probe).unwrap_or_default()
            }),
            row: Some(row),
            next: OnceLock::new(),
            shapes: OnceLock::new(),
            slots: fields.slots(row.form),
        }
    }

    /// Whether an instruction's first 64 bits match this opcode. Only an irregular opcode has further bits to match.
    #[inline(always)]
    pub(super) fn matches(&self, bits: u64) -> bool {
        bits & self.mask == self.value
    }

    /// `target` for a branch, and 0 for any other instruction.
    #[inline(always)]
    pub(super) fn if_branch(&self, target: usize) -> usize {
        target & self.branch_mask
    }

    /// Which of `s0` to `s31` a regular instruction writes, from what its first probe found.
    #[inline(always)]
    pub(super) fn low_sgprs_written(&self, first: Place) -> u32 {
        self.first_result.wrapping_mul(first.low_sgpr().into()) as u32
    }

    /// What the opcode and the operands add up to.
    #[inline(always)]
    pub(super) fn total(&self, window: &Window, found: &mut impl PlaceSink) -> Total {
        let mut total = self.total_of_four::<0>(window, found);
        if self.needs_second_four {
            cold_path();
            total.add(self.total_of_four::<4>(window, found));
        }
        total
    }

    #[inline(always)]
    fn total_of_four<const FIRST: usize>(
        &self,
        window: &Window,
        found: &mut impl PlaceSink,
    ) -> Total {
        let mut effects = [Effect::default(); 4];
        for (nth, effect) in (FIRST..).zip(&mut effects) {
            *effect = self.probes[nth].effect(window, ORIGINS[nth]);
            found.note(nth, effect.place());
        }
        Total::of_four(self.own, effects)
    }

    /// Which of `s0` to `s31` any instruction of this recipe writes.
    #[inline(always)]
    pub(super) fn low_sgprs_in(&self, places: Places) -> u32 {
        if self.has_later_result {
            self.marks(places).footprint().writes as u32
        } else {
            self.low_sgprs_written(places[0])
        }
    }

    #[inline(always)]
    pub(super) fn marks(&self, places: Places) -> Marks {
        let shapes = self.shapes.get_or_init(|| self.make_shapes());
        let mut marks = shapes.fixed;
        for (shape, place) in shapes.probed.iter().zip(places).take(4) {
            marks |= shape.at(place);
        }
        if self.needs_second_four {
            for (shape, place) in shapes.probed.iter().zip(places).skip(4) {
                marks |= shape.at(place);
            }
        }
        marks
    }

    /// The marks of the recipe's fixed operands. `None` until [`Self::marks`] has been called.
    #[inline(always)]
    pub(super) fn regular_marks(&self) -> Option<RegularMarks<'_>> {
        let shapes = self.shapes.get()?;
        Some(RegularMarks {
            shapes,
            marks: shapes.fixed,
        })
    }

    /// The scalar registers in `slot`, if a probe has found some there.
    #[inline(always)]
    pub(super) fn scalars(&self, places: &Places, slot: Slot) -> Option<Range<usize>> {
        let ProbedSlot { nth, count } = self.slots[slot as usize]?;
        let first = places.get(usize::from(nth))?.scalar_index()?;
        Some(first..first + usize::from(count))
    }

    #[cold]
    fn make_shapes(&self) -> Shapes {
        let mut fixed = Marks::default();
        let mut probed = [ByPlace::new(1, Access::Read); _];
        if let Some(row) = self.row {
            let fields = SortedFields::of(row.form);
            for (field, count) in fields.fixed {
                if let Some(Value::Register(register)) = field.value(0, count, row.codes) {
                    fixed.add(register, field.access);
                }
            }
            for (shape, field) in probed.iter_mut().zip(fields.probed) {
                *shape = field.map_or(*shape, |(field, count)| ByPlace::new(count, field.access));
            }
        }
        Shapes { fixed, probed }
    }
}
