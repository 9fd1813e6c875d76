//! A table row, laid out so that an instruction costs four lookups.
//!
//! What one operand adds to a scan or a footprint depends only on its field's bits, so it is worked out
//! ahead for every value of every kind of field ([`super::effect`]).

use std::sync::OnceLock;

use super::effect::{Effect, Lookups, Probe};
use super::field::{FieldKind, OperandField, Width, Window};
use super::footprint::{ByPlace, Footprint, Place};
use super::operand::{Access, Value};
use super::table::{Form, Row};
use super::usage::Uses;

/// The byte from which each probe sees 64 bits. Only a few forms need the second four.
const ORIGINS: [usize; 8] = [0, 0, 0, 4, 4, 4, 4, 4];

/// What each probe found in one instruction.
pub(super) type Places = [Place; ORIGINS.len()];

#[repr(C, align(64))]
#[derive(Default)]
pub(super) struct Recipe {
    pub(super) mask: u128,
    pub(super) value: u128,
    /// What the opcode and its fixed operands add.
    pub(super) uses: Uses,
    /// Without a literal.
    pub(super) length: u8,
    needs_second_four: bool,
    has_later_result: bool,
    /// A bit for each SGPR that the first probe's field may write.
    first_result: u64,
    probes: [Probe; ORIGINS.len()],
    /// `None` for the recipe that ends a key's chain. It matches anything, and is unusual.
    pub(super) row: Option<&'static Row>,
    /// The index of the key's next row, and the recipe for that.
    pub(super) next: (usize, OnceLock<&'static Recipe>),
    shapes: OnceLock<Shapes>,
}

/// What turns places into a footprint.
struct Shapes {
    fixed: Footprint,
    probed: [ByPlace; ORIGINS.len()],
}

impl Shapes {
    #[inline(always)]
    fn with_four<const FIRST: usize>(&self, mut footprint: Footprint, places: Places) -> Footprint {
        for (shape, &place) in self.probed[FIRST..][..4].iter().zip(&places[FIRST..]) {
            footprint |= shape.at(place);
        }
        footprint
    }
}

/// A form's fields by how they are read, each with its number of registers.
#[derive(Default)]
struct SortedFields {
    fixed: Vec<(&'static OperandField, u8)>,
    probed: [Option<(&'static OperandField, u8)>; ORIGINS.len()],
    /// Whether some field is neither.
    is_unusual: bool,
}

impl SortedFields {
    fn of(form: &'static Form) -> Self {
        let mut sorted = Self::default();
        let mut fields: Vec<_> = form.fields.iter().collect();
        // A scalar result gets the first probe, if that can see it.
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
}

fn may_write_sgprs(field: &OperandField) -> bool {
    field.access.writes() && !matches!(field.kind, FieldKind::Vgpr | FieldKind::Agpr)
}

impl Recipe {
    /// For one of a key's `rows`, or past them for the end of its chain.
    pub(super) fn new(
        rows: &'static [Row],
        index: usize,
        usual_length: u8,
        lookups: &mut Lookups,
    ) -> Self {
        let Some(row) = rows.get(index) else {
            return Self {
                uses: Uses::UNUSUAL,
                ..Self::default()
            };
        };
        let fields = SortedFields::of(row.form);
        let needs_second_four = fields.probed[4].is_some();
        let results = fields
            .probed
            .map(|probed| probed.filter(|(field, _)| may_write_sgprs(field)));
        let has_later_result = results[1..].iter().any(Option::is_some);
        let mut uses = row.uses
            | Uses::UNUSUAL.when(fields.is_unusual)
            | Uses::IRREGULAR.when(
                needs_second_four
                    || has_later_result
                    || row.form.length != usual_length
                    || row.form.mask >> 64 != 0,
            );
        for &(field, count) in &fields.fixed {
            uses |= lookups.effect(field, 0, count).uses();
        }
        Self {
            mask: row.form.mask,
            value: row.value,
            uses,
            length: row.form.length,
            needs_second_four,
            has_later_result,
            first_result: results[0].map_or(0, |(_, count)| (1 << count) - 1),
            probes: std::array::from_fn(|nth| {
                let probe = |(field, count)| lookups.probe(field, count, ORIGINS[nth]);
                fields.probed[nth].map(probe).unwrap_or_default()
            }),
            row: Some(row),
            next: (index + 1, OnceLock::new()),
            shapes: OnceLock::new(),
        }
    }

    /// Which of `s0` to `s31` a regular instruction writes, from what its first probe found.
    #[inline(always)]
    pub(super) fn low_sgprs_written(&self, first: Place) -> u32 {
        self.first_result.wrapping_mul(first.low_sgpr().into()) as u32
    }

    /// What the first or second four probes find.
    #[inline(always)]
    pub(super) fn four_effects<const FIRST: usize>(&self, window: &Window) -> [Effect; 4] {
        let effect = |nth: usize| self.probes[FIRST + nth].effect(window, ORIGINS[FIRST + nth]);
        [effect(0), effect(1), effect(2), effect(3)]
    }

    #[inline(always)]
    pub(super) fn for_each_effect(&self, window: &Window, mut visit: impl FnMut(usize, Effect)) {
        let mut visit_four = |first, [a, b, c, d]: [Effect; 4]| {
            visit(first, a);
            visit(first + 1, b);
            visit(first + 2, c);
            visit(first + 3, d);
        };
        visit_four(0, self.four_effects::<0>(window));
        if self.needs_second_four {
            visit_four(4, self.four_effects::<4>(window));
        }
    }

    /// Which of `s0` to `s31` any instruction of this recipe writes.
    #[inline(always)]
    pub(super) fn low_sgprs_in(&self, places: Places) -> u32 {
        if self.has_later_result {
            self.footprint(places).writes as u32
        } else {
            self.low_sgprs_written(places[0])
        }
    }

    #[inline(always)]
    pub(super) fn footprint(&self, places: Places) -> Footprint {
        let shapes = self.shapes.get_or_init(|| self.make_shapes());
        let mut footprint = shapes.with_four::<0>(shapes.fixed, places);
        if self.needs_second_four {
            footprint = shapes.with_four::<4>(footprint, places);
        }
        footprint
    }

    /// `None` until [`Self::footprint`] has been called.
    #[inline(always)]
    pub(super) fn regular_footprint(&self, places: Places) -> Option<Footprint> {
        let shapes = self.shapes.get()?;
        Some(shapes.with_four::<0>(shapes.fixed, places))
    }

    #[cold]
    fn make_shapes(&self) -> Shapes {
        let mut fixed = Footprint::default();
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
