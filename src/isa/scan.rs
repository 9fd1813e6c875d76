//! Sums up a function without building its instructions.
//!
//! What one operand adds to the sum depends only on its field's bits, so it is worked out ahead
//! for every value of every kind of field ([`super::effect`]). An instruction then costs four
//! lookups and one test of whether they bring any news. Whatever is unusual goes through the
//! ordinary decoder.

use std::hint::cold_path;
use std::sync::{Mutex, PoisonError};

use super::effect::{Effect, Ends, Lookups, Probe};
use super::field::{FieldKind, Width, Window};
use super::footprint::{FieldShape, Footprint};
use super::instruction::{self, Instruction, VgprMsb};
use super::op::Flow;
use super::operand::Value;
use super::table::{self, Lazy, Row, Table};
use super::usage::{Scan, Uses};

/// The byte from which each probe sees 64 bits. Only a few forms need the second four.
const PROBE_ORIGINS: [[usize; 4]; 2] = [[0, 0, 0, 4], [4; 4]];

/// A table row, laid out for scanning.
struct Recipe {
    row: &'static Row,
    mask: u128,
    value: u128,
    length: u8,
    probes: [[Probe; 4]; 2],
    needs_second_four: bool,
    /// What the opcode and its fixed operands add.
    uses: Uses,
    /// What only footprints need lies apart, to keep a scan's memory small.
    shapes: Box<Shapes>,
}

#[derive(Default)]
struct Shapes {
    /// Of the fixed operands.
    fixed: Footprint,
    /// One for each probe.
    probed: [FieldShape; 8],
}

impl Recipe {
    fn new(row: &'static Row, lookups: &mut Lookups) -> Self {
        let mut probes = [[None; 4]; 2];
        let mut uses = Uses::of_row(row);
        let mut shapes = Box::<Shapes>::default();
        let mut fields: Vec<_> = row.form.fields.iter().collect();
        fields.sort_unstable_by_key(|field| field.shift);
        for field in fields {
            match (field.kind, field.width) {
                (FieldKind::Signed | FieldKind::Unsigned, _) => {}
                (_, Width::Lookup { .. }) => uses |= Uses::UNUSUAL,
                (_, Width::Fixed(count)) if field.bits == 0 => {
                    uses |= lookups.effect(field, 0, count).uses();
                    if let Some(Value::Register(register)) = field.value(0, count, lookups.codes) {
                        shapes.fixed.add(register, field.access);
                    }
                }
                (_, Width::Fixed(count)) => {
                    let origins = PROBE_ORIGINS.as_flattened();
                    let places = probes.as_flattened_mut().iter_mut().zip(origins);
                    let mut free = places
                        .zip(&mut shapes.probed)
                        .filter(|((probe, _), _)| probe.is_none());
                    let placed = free.any(|((probe, &origin), shape)| {
                        *shape = FieldShape::new(count, field.access);
                        *probe = lookups.probe(field, count, origin);
                        probe.is_some()
                    });
                    uses |= Uses::UNUSUAL.when(!placed);
                }
            }
        }
        Self {
            row,
            mask: row.form.mask,
            value: row.value,
            length: row.form.length,
            probes: probes.map(|four| four.map(Option::unwrap_or_default)),
            needs_second_four: probes[1][0].is_some(),
            uses,
            shapes,
        }
    }

    #[cold]
    #[inline(never)]
    fn raise(&self, mut ends: Ends, window: &Window) -> Ends {
        self.for_each_effect(window, |effect| ends.raise(effect));
        ends
    }

    #[inline(always)]
    fn for_each_effect(&self, window: &Window, mut visit: impl FnMut(Effect)) {
        for (probe, origin) in self.probes[0].iter().zip(PROBE_ORIGINS[0]) {
            visit(probe.effect(window, origin));
        }
        if self.needs_second_four {
            for (probe, origin) in self.probes[1].iter().zip(PROBE_ORIGINS[1]) {
                visit(probe.effect(window, origin));
            }
        }
    }
}

pub(super) struct Scanner {
    table: &'static Table,
    /// For the table's rows, by key.
    recipes: Vec<Lazy<Recipe>>,
    lookups: Mutex<Lookups>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    ends: Ends,
    uses: Uses,
}

impl Scanner {
    pub(super) fn new(table: &'static Table) -> Self {
        Self {
            table,
            recipes: table::lazy_lists(table.key_count()),
            lookups: Mutex::new(Lookups::new(&table.codes)),
        }
    }

    #[cold]
    fn prepare(&self, key: usize) -> &[Recipe] {
        self.recipes[key].get_or_init(|| {
            let rows = self.table.rows(key).iter();
            let mut lookups = self.lookups.lock().unwrap_or_else(PoisonError::into_inner);
            rows.map(|row| Recipe::new(row, &mut lookups)).collect()
        })
    }

    /// The first recipe whose opcode matches.
    #[inline(always)]
    fn recipe(&self, bits: u128) -> Option<&Recipe> {
        let key = self.table.group(bits as u32).key(bits as u32);
        let candidates = match self.recipes[key].get() {
            Some(known) => known,
            None => self.prepare(key),
        };
        candidates
            .iter()
            .find(|recipe| bits & recipe.mask == recipe.value)
    }

    /// What the ordinary decoder gives, for an instruction whose operands the lookups vouch for.
    #[inline(always)]
    pub(super) fn decode_usual(&self, code: &[u8]) -> Option<Instruction> {
        let window = code.first_chunk()?;
        let recipe = self.recipe(instruction::leading_bits(window))?;
        let mut effects = Effect::default();
        recipe.for_each_effect(window, |effect| effects |= effect);
        let uses = recipe.uses | effects.uses();
        let length = recipe.length + 4 * u8::from(uses.any(Uses::LITERAL));
        (!uses.any(Uses::UNUSUAL))
            .then(|| Instruction::known(self.table, recipe.row, window, length))
    }

    #[inline(always)]
    pub(super) fn footprint_if_usual(&self, instruction: &Instruction) -> Option<Footprint> {
        let window = instruction.bytes();
        let recipe = self.recipe(instruction::leading_bits(window))?;
        let (mut footprint, mut effects) = (recipe.shapes.fixed, Effect::default());
        let mut shapes = recipe.shapes.probed.iter();
        recipe.for_each_effect(window, |effect| {
            let ((vector_end, sgpr_end), shape) = (effect.ends(), shapes.next());
            footprint.add_by_ends(
                shape.copied().unwrap_or_default(),
                vector_end,
                sgpr_end,
                effect.uses().any(Uses::VCC),
            );
            effects |= effect;
        });
        let is_told = !recipe.uses.any(Uses::UNUSUAL)
            && !effects.uses().any(Uses::UNUSUAL | Uses::UNTOLD_SCALAR);
        (is_told && std::ptr::eq(recipe.row, instruction.row())).then_some(footprint)
    }

    pub(super) fn scan(&self, code: &[u8]) -> Scan {
        self.sum_up::<true>(code)
    }

    /// The same through the ordinary decoder alone.
    #[cfg(any(test, fuzzing))]
    pub(super) fn scan_slowly(&self, code: &[u8]) -> Scan {
        self.sum_up::<false>(code)
    }

    fn sum_up<const FAST: bool>(&self, code: &[u8]) -> Scan {
        let end = without_padding(code);
        let mut sum = Sum::default();
        let mut msb = VgprMsb::default();
        let mut offset = 0;
        let mut unknown_at = None;
        while offset < end {
            if FAST && msb == VgprMsb::default() {
                offset = self.add_usual(code, offset, end, &mut sum);
                if offset >= end {
                    break;
                }
            }
            // Zeros fill gaps. As an instruction they are illegal on every processor.
            if code[offset..].starts_with(&[0; 4]) {
                offset += 4;
                continue;
            }
            let Ok(instruction) = Instruction::decode(self.table, &code[offset..]) else {
                unknown_at = Some(offset);
                break;
            };
            let instruction = instruction.with_vgpr_msb(msb);
            self.add(&instruction, &mut sum);
            let stays = matches!(
                instruction.flow(),
                Flow::Next | Flow::Trap | Flow::EndProgram
            );
            sum.uses |= Uses::UNTOLD_VGPRS.when(!stays && msb != VgprMsb::default());
            msb = instruction.next_vgpr_msb();
            offset += instruction.len();
        }
        let [vgprs, agprs, sgprs] = sum.ends.counts();
        Scan {
            vgprs,
            agprs,
            sgprs,
            uses: Uses(sum.uses.0 & !(Uses::LITERAL | Uses::UNUSUAL | Uses::UNTOLD_SCALAR).0),
            code_size: offset.max(end),
            unknown_at,
        }
    }

    fn add(&self, instruction: &Instruction, sum: &mut Sum) {
        sum.uses |= Uses::of_row(instruction.row());
        for field in &instruction.row().form.fields {
            if let Some(operand) = instruction.resolve(field) {
                let effect = Effect::of(field, Some(operand.value));
                sum.ends.raise(effect);
                sum.uses |= effect.uses();
            }
        }
    }

    /// The hot loop. Returns the offset of the first instruction that it leaves to the decoder.
    #[inline(never)]
    fn add_usual(&self, code: &[u8], mut offset: usize, end: usize, sum: &mut Sum) -> usize {
        let Sum { mut ends, mut uses } = *sum;
        let end = end.min(code.len().saturating_sub(size_of::<Window>()));
        while offset < end {
            let Some(window) = code[offset..].first_chunk() else {
                break;
            };
            let bits = instruction::leading_bits(window);
            let word = bits as u32;
            let group = self.table.group(word);
            let Some(recipe) = self.recipe(bits).filter(|_| word != 0) else {
                break;
            };

            let mut news = Effect::default();
            recipe.for_each_effect(window, |effect| news |= ends.excess(effect));
            let new_uses = recipe.uses | news.uses();
            if new_uses.any(Uses::UNUSUAL) {
                break;
            }
            uses |= new_uses;
            if news.exceeds() {
                ends = recipe.raise(ends, window);
            }

            // The next address must not wait for the lookups, so the usual length is assumed.
            let usual_length = group.usual_length;
            offset += usize::from(usual_length);
            if new_uses.any(Uses::LITERAL) || recipe.length != usual_length {
                cold_path();
                let literal = 4 * usize::from(new_uses.any(Uses::LITERAL));
                offset += usize::from(recipe.length - usual_length) + literal;
            }
        }
        *sum = Sum { ends, uses };
        offset
    }
}

/// Where the last word that is not padding ends. The last instruction may reach further.
fn without_padding(code: &[u8]) -> usize {
    const S_NOP: u32 = 0xbf80_0000;
    const S_CODE_END: u32 = 0xbf9f_0000;
    let (words, rest) = code.as_chunks();
    if rest.iter().any(|&byte| byte != 0) {
        return code.len();
    }
    let is_code = |word: &[u8; 4]| !matches!(u32::from_le_bytes(*word), 0 | S_NOP | S_CODE_END);
    words
        .iter()
        .rposition(is_code)
        .map_or(0, |last| 4 * last + 4)
}
