//! Finds an instruction's [`Recipe`], and builds each recipe on first use.
//!
//! With a recipe, an instruction costs four lookups and one test for special cases. A *regular* instruction can stay in
//! the hot loops, a *usual* one needs only the lookups, and any other goes through the ordinary decoder.

use std::hint::cold_path;
use std::sync::{Mutex, OnceLock, PoisonError};

use super::effect::{Lookups, Total};
use super::field::Window;
use super::instruction::{self, Instruction};
use super::recipe::{PlaceSink, Places, Recipe};
use super::table::{Row, Table};
use super::usage::Uses;

pub(super) struct Scanner {
    pub(super) table: &'static Table,
    /// The recipe for the first table row of each opcode key. None is freed: a scanner lasts as long as the process.
    recipes: Box<[OnceLock<&'static Recipe>]>,
    lookups: Mutex<Lookups>,
}

/// An instruction that the lookups decode completely, without the ordinary decoder.
pub(super) struct Usual {
    pub(super) recipe: &'static Recipe,
    pub(super) places: Places,
    pub(super) total: Total,
    pub(super) length: usize,
}

/// The hot loops' view of a scanner. It never builds a recipe, since a call would make those loops spill registers.
#[derive(Clone, Copy)]
pub(super) struct BuiltRecipes<'s> {
    table: &'static Table,
    recipes: &'s [OnceLock<&'static Recipe>],
}

impl BuiltRecipes<'_> {
    #[inline(always)]
    pub(super) fn likely_at(self, code: &[u8]) -> Option<Likely> {
        self.likely(code.first_chunk()?)
    }

    /// The first recipe whose opcode matches in its first 64 bits. `None` for a zero word, or if that recipe
    /// is yet to be made.
    #[inline(always)]
    pub(super) fn likely(self, window: &Window) -> Option<Likely> {
        let bits = instruction::leading_bits(window) as u64;
        let word = Some(bits as u32).filter(|&word| word != 0)?;
        let group = self.table.group(word);
        let mut recipe = *self.recipes.get(group.key(word))?.get()?;
        while !recipe.matches(bits) {
            cold_path();
            recipe = recipe.next.get()?;
        }
        Some(Likely {
            recipe,
            usual_length: group.usual_length.into(),
        })
    }
}

/// An instruction's recipe and length, on the assumption that it is regular.
#[derive(Clone, Copy)]
pub(super) struct Likely {
    pub(super) recipe: &'static Recipe,
    pub(super) usual_length: usize,
}

impl Likely {
    /// The instruction's length, or `None` if it is not regular after all.
    #[inline(always)]
    pub(super) fn confirm(self, window: &Window, found: &mut impl PlaceSink) -> Option<usize> {
        let total = self.recipe.total(window, found);
        // Return a length that does not depend on the lookups, so the CPU can start on the next instruction early.
        if total.signals() == Uses::default() {
            return Some(self.usual_length);
        }
        cold_path();
        (total.signals() == Uses::LONGER).then_some(self.usual_length + 4)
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

    /// Builds the recipe for the row that follows `after`, or for the first row of `word`'s key.
    #[cold]
    #[inline(never)]
    fn prepare(&self, word: u32, after: Option<&'static Row>) -> &'static Recipe {
        let group = self.table.group(word);
        let row = match after {
            Some(row) => self.table.row_after(row),
            None => self.table.first_row(group.key(word)),
        };
        let mut lookups = self.lookups.lock().unwrap_or_else(PoisonError::into_inner);
        Box::leak(Box::new(Recipe::new(row, group.usual_length, &mut lookups)))
    }

    #[inline(always)]
    pub(super) fn made_so_far(&self) -> BuiltRecipes<'_> {
        BuiltRecipes {
            table: self.table,
            recipes: &self.recipes,
        }
    }

    #[inline(never)]
    pub(super) fn usual(&self, window: &Window) -> Option<Usual> {
        let bits = instruction::leading_bits(window);
        let word = bits as u32;
        let first = &self.recipes[self.table.group(word).key(word)];
        let mut recipe = *first.get_or_init(|| self.prepare(word, None));
        loop {
            let row = recipe.row?;
            if bits & row.form.mask == row.value {
                let mut places = Places::default();
                let total = recipe.total(window, &mut places);
                let signals = total.signals();
                if !signals.any(Uses::INVALID) {
                    let length =
                        usize::from(recipe.length) + 4 * usize::from(signals.any(Uses::LONGER));
                    return (!signals.any(Uses::UNUSUAL)).then_some(Usual {
                        recipe,
                        places,
                        total,
                        length,
                    });
                }
            }
            recipe = recipe.next.get_or_init(|| self.prepare(word, Some(row)));
        }
    }

    /// Decodes a regular instruction by its recipe. The result equals the ordinary decoder's.
    #[inline(always)]
    pub(super) fn decode_regular(&self, code: &[u8]) -> Option<Instruction> {
        let window = code.first_chunk()?;
        let likely = self.made_so_far().likely(window)?;
        let mut places = Places::default();
        let length = likely.confirm(window, &mut places)?;
        Instruction::by_recipe(likely.recipe, places, window, length as u8)
    }

    /// Like `decode_regular`, but slower, and for any instruction that the lookups can decode.
    pub(super) fn decode_usual(&self, code: &[u8]) -> Option<Instruction> {
        let window = &instruction::window(code);
        let usual = self
            .usual(window)
            .filter(|usual| usual.length <= code.len())?;
        Instruction::by_recipe(usual.recipe, usual.places, window, usual.length as u8)
    }
}

/// Truncates `code` so that only instructions that start before `end` have a whole `Window` of bytes left.
pub(super) fn starting_before(code: &[u8], end: usize) -> &[u8] {
    &code[..code.len().min(end.saturating_add(size_of::<Window>() - 1))]
}
