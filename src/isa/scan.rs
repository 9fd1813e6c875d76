//! Sums up a function without building its instructions.
//!
//! An instruction costs the four lookups of its [`Recipe`], and one test of whether they bring any news.
//! Whatever is unusual goes through the ordinary decoder.

use std::hint::cold_path;
use std::sync::{Mutex, OnceLock, PoisonError};

use super::effect::{Effect, Ends, Lookups};
use super::field::Window;
use super::footprint::Footprint;
use super::instruction::{self, Instruction, VgprMsb};
use super::op::{Flow, Op};
use super::plain::Plain;
use super::recipe::{Places, Recipe};
use super::table::Table;
use super::usage::{Scan, Uses};

pub(super) struct Scanner {
    table: &'static Table,
    /// By key, the recipe for its first row. Recipes are never freed: a scanner lasts as long as the process.
    recipes: Box<[OnceLock<&'static Recipe>]>,
    lookups: Mutex<Lookups>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    ends: Ends,
    uses: Uses,
    low_sgprs_written: u32,
    /// The furthest offset to which a branch goes. One before the code counts as further than any.
    furthest_target: usize,
    /// Where the last branch or end that does not fall through ends.
    last_stop: usize,
}

impl Sum {
    /// `end` is the offset after the instruction, and `displacement` that of a branch.
    fn turn(&mut self, op: Op, end: usize, displacement: i64) {
        if op != Op::EndProgram {
            let target = end.wrapping_add_signed(displacement as isize);
            self.furthest_target = self.furthest_target.max(target);
        }
        if op != Op::BranchIf {
            self.last_stop = end;
        }
    }

    fn add(&mut self, instruction: &Instruction, offset: usize) {
        let uses = instruction.row().uses;
        self.uses |= uses;
        self.low_sgprs_written |= instruction.footprint().writes as u32;
        for field in &instruction.row().form.fields {
            if let Some(operand) = instruction.resolve(field) {
                let effect = Effect::of(field, Some(operand.value));
                self.ends.raise(effect);
                self.uses |= effect.uses();
            }
        }
        if uses.any(Uses::TURN) {
            let displacement = match instruction.flow() {
                Flow::Branch(by) | Flow::BranchIf(by) => by,
                _ => 0,
            };
            self.turn(instruction.op(), offset + instruction.len(), displacement);
        }
    }
}

/// An instruction whose operands the lookups vouch for.
struct Usual {
    recipe: &'static Recipe,
    places: Places,
    uses: Uses,
    length: u8,
}

impl Usual {
    #[inline(always)]
    fn instruction(self, window: &Window) -> Option<Instruction> {
        Instruction::by_recipe(self.recipe, self.places, window, self.length)
    }
}

impl Scanner {
    pub(super) fn new(table: &'static Table) -> Self {
        Self {
            table,
            recipes: (0..table.key_count()).map(|_| OnceLock::new()).collect(),
            lookups: Mutex::new(Lookups::new(&table.codes)),
        }
    }

    #[cold]
    #[inline(never)]
    fn prepare(
        &self,
        word: u32,
        index: usize,
        slot: &OnceLock<&'static Recipe>,
    ) -> &'static Recipe {
        slot.get_or_init(|| {
            let group = self.table.group(word);
            let rows = self.table.rows(group.key(word));
            let mut lookups = self.lookups.lock().unwrap_or_else(PoisonError::into_inner);
            Box::leak(Box::new(Recipe::new(
                rows,
                index,
                group.usual_length,
                &mut lookups,
            )))
        })
    }

    #[inline(always)]
    fn made(&self, word: u32, index: usize, slot: &OnceLock<&'static Recipe>) -> &'static Recipe {
        slot.get()
            .copied()
            .unwrap_or_else(|| self.prepare(word, index, slot))
    }

    /// The usual length, and the first recipe whose opcode matches in its first 64 bits. For one that is
    /// not irregular, that is all of it. `None` for a zero word, or if the recipe is yet to be made.
    ///
    /// The loops that use this call nothing, so that their values stay in registers.
    #[inline(always)]
    fn likely(&self, window: &Window) -> Option<(u8, &'static Recipe)> {
        let bits = instruction::leading_bits(window) as u64;
        let word = Some(bits as u32).filter(|&word| word != 0)?;
        let group = self.table.group(word);
        let mut recipe = *self.recipes.get(group.key(word))?.get()?;
        while bits & recipe.mask as u64 != recipe.value as u64 {
            recipe = recipe.next.1.get()?;
        }
        Some((group.usual_length, recipe))
    }

    /// Like [`Self::usual`], for an instruction that is not irregular and whose recipe is made.
    #[inline(always)]
    fn regular(&self, window: &Window) -> Option<Usual> {
        let (mut length, recipe) = self.likely(window)?;
        let effects = recipe.four_effects::<0>(window);
        let uses = recipe.uses | Effect::union(effects).uses();
        // The next address must not wait for the lookups, so the usual length is assumed.
        if uses.any(Uses::UNUSUAL | Uses::INVALID | Uses::IRREGULAR | Uses::LITERAL) {
            cold_path();
            if uses.any(Uses::UNUSUAL | Uses::INVALID | Uses::IRREGULAR) {
                return None;
            }
            length += 4;
        }
        let mut places = Places::default();
        places[..4].copy_from_slice(&effects.map(Effect::place));
        Some(Usual {
            recipe,
            places,
            uses,
            length,
        })
    }

    #[inline(never)]
    fn usual(&self, window: &Window) -> Option<Usual> {
        let bits = instruction::leading_bits(window);
        let word = bits as u32;
        let mut recipe = self.made(word, 0, &self.recipes[self.table.group(word).key(word)]);
        loop {
            if bits & recipe.mask == recipe.value {
                let (mut uses, mut places) = (recipe.uses, Places::default());
                recipe.for_each_effect(window, |nth, effect| {
                    uses |= effect.uses();
                    places[nth] = effect.place();
                });
                if !uses.any(Uses::INVALID) {
                    let length = recipe.length + 4 * u8::from(uses.any(Uses::LITERAL));
                    return (!uses.any(Uses::UNUSUAL)).then_some(Usual {
                        recipe,
                        places,
                        uses,
                        length,
                    });
                }
            }
            recipe = self.made(word, recipe.next.0, &recipe.next.1);
        }
    }

    /// The leading instructions of `code` that are plain and regular, and start before `end`.
    #[inline(never)]
    pub(super) fn plain(&self, code: &[u8], end: usize) -> Plain {
        let code = starting_before(code, end);
        let (mut rest, mut footprint) = (code, Footprint::default());
        while let Some(window) = rest.first_chunk()
            && let Some(Usual {
                recipe,
                places,
                uses,
                length,
            }) = self.regular(window)
            && !uses.any(Uses::NOTABLE)
            && let Some(own) = recipe.regular_footprint(places)
        {
            footprint.append(own);
            rest = &rest[usize::from(length) % size_of::<Window>()..];
        }
        Plain {
            length: code.len() - rest.len(),
            footprint,
        }
    }

    /// What the ordinary decoder gives, for a regular instruction.
    #[inline(always)]
    pub(super) fn decode_regular(&self, code: &[u8]) -> Option<Instruction> {
        let window = code.first_chunk()?;
        self.regular(window)?.instruction(window)
    }

    /// The same by all that the lookups can do.
    pub(super) fn decode_usual(&self, code: &[u8]) -> Option<Instruction> {
        let window = &instruction::window(code);
        self.usual(window)?
            .instruction(window)
            .filter(|instruction| instruction.len() <= code.len())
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
            let may_look_up = FAST && msb == VgprMsb::default();
            if may_look_up {
                offset = self.add_regular(code, offset, end, &mut sum);
                if offset >= end {
                    break;
                }
            }
            let rest = &code[offset..];
            // Zeros fill gaps. As an instruction they are illegal on every processor.
            if rest.starts_with(&[0; 4]) {
                offset += 4 * rest
                    .as_chunks()
                    .0
                    .iter()
                    .take_while(|&&word| word == [0; 4])
                    .count();
                continue;
            }
            if may_look_up && let Some(length) = self.add_usual(rest, offset, &mut sum) {
                offset += length;
                continue;
            }
            let Ok(instruction) = Instruction::decode(self.table, rest) else {
                unknown_at = Some(offset);
                break;
            };
            let instruction = instruction.with_vgpr_msb(msb);
            sum.add(&instruction, offset);
            let stays = matches!(
                instruction.flow(),
                Flow::Next | Flow::Trap | Flow::EndProgram
            );
            sum.uses |= Uses::UNTOLD_VGPRS.when(!stays && msb != VgprMsb::default());
            msb = instruction.next_vgpr_msb();
            offset += instruction.len();
        }
        let [vgprs, agprs, sgprs] = sum.ends.counts();
        let code_size = offset.max(end);
        Scan {
            vgprs,
            agprs,
            sgprs,
            uses: Uses(sum.uses.0 & !(Uses::SIGNALS | Uses::NOTABLE).0),
            low_sgprs_written: sum.low_sgprs_written,
            code_size,
            unknown_at,
            is_closed: sum.furthest_target < code_size && sum.last_stop == code_size,
        }
    }

    /// Adds one instruction that the lookups vouch for, and returns its length.
    fn add_usual(&self, code: &[u8], offset: usize, sum: &mut Sum) -> Option<usize> {
        let window = &instruction::window(code);
        let usual = self.usual(window)?;
        let length = Some(usize::from(usual.length)).filter(|&length| length <= code.len())?;
        sum.uses |= usual.uses;
        let mut news = Effect::default();
        usual
            .recipe
            .for_each_effect(window, |_, effect| news |= sum.ends.excess(effect));
        if news.exceeds_or(Uses::default()) {
            usual
                .recipe
                .for_each_effect(window, |_, effect| sum.ends.raise(effect));
        }
        sum.low_sgprs_written |= usual.recipe.low_sgprs_in(usual.places);
        if usual.uses.any(Uses::TURN) {
            sum.turn(usual.recipe.row?.op, offset + length, displacement(window));
        }
        Some(length)
    }

    /// The hot loop. Returns the offset of the first instruction that it does not deal with.
    #[inline(never)]
    fn add_regular(&self, code: &[u8], offset: usize, end: usize, sum: &mut Sum) -> usize {
        let code = starting_before(code, end);
        let mut rest = &code[offset..];
        let (ends, mut uses, mut effects, mut written) = (sum.ends, sum.uses, Effect::default(), 0);
        while let Some(window) = rest.first_chunk()
            && let Some((mut length, recipe)) = self.likely(window)
        {
            let found = recipe.four_effects::<0>(window);
            let mut news = Effect::union(found.map(|effect| ends.excess(effect)));
            news |= Effect::only(recipe.uses);
            // The next address must not wait for the lookups, so the usual length is assumed.
            if news.exceeds_or(Uses::SIGNALS) {
                cold_path();
                if news.exceeds_or(Uses::UNUSUAL | Uses::INVALID | Uses::IRREGULAR | Uses::TURN) {
                    break;
                }
                length += 4;
            }
            uses |= recipe.uses;
            effects |= news;
            written |= recipe.low_sgprs_written(found[0].place());
            rest = &rest[usize::from(length) % size_of::<Window>()..];
        }
        sum.uses = uses | effects.uses();
        sum.low_sgprs_written |= written;
        code.len() - rest.len()
    }
}

/// Cuts `code` so that just the instructions that start before `end` have a whole window, or fewer if it ends first.
fn starting_before(code: &[u8], end: usize) -> &[u8] {
    &code[..code.len().min(end.saturating_add(size_of::<Window>() - 1))]
}

/// Every branch has its distance, in words, in its first 16 bits.
fn displacement(window: &Window) -> i64 {
    4 * i64::from(i16::from_le_bytes([window[0], window[1]]))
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
