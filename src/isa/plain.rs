//! Runs of instructions that matter to a reader only by the registers that they name.

use super::field::Window;
use super::footprint::{Footprint, Marks};
use super::scanner::{Scanner, starting_before};
use super::usage::Uses;

/// Consecutive instructions that neither move control, nor build an address, nor set a mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Plain {
    /// The length of the run in bytes.
    pub length: usize,
    /// The registers that the run names. `reads` includes only values that were written before the run.
    pub footprint: Footprint,
}

impl Scanner {
    /// The leading instructions of `code` that are plain, start before `end` and need no ordinary decoder.
    #[inline(always)]
    pub(super) fn plain(&self, code: &[u8], end: usize) -> Plain {
        let code = starting_before(code, end);
        let (mut length, mut marks) = (0, Marks::default());
        while self.add_regular_plain(code, &mut length, &mut marks)
            && self.add_other_plain(code, &mut length, &mut marks)
        {}
        Plain {
            length,
            footprint: marks.footprint(),
        }
    }

    /// Adds regular plain instructions. Returns `true` if it stopped at one that `add_other_plain` may be able to add.
    #[inline(always)]
    fn add_regular_plain(&self, code: &[u8], length: &mut usize, marks: &mut Marks) -> bool {
        let (made, mut rest, mut sum) = (self.made_so_far(), &code[*length..], *marks);
        let may_go_on = loop {
            let Some(window) = rest.first_chunk() else {
                break false;
            };
            let Some(likely) = made.likely(window) else {
                break true;
            };
            if likely.recipe.uses.any(Uses::NOTABLE) {
                break false;
            }
            let Some(mut own) = likely.recipe.regular_marks() else {
                break true;
            };
            let Some(length) = likely.confirm(window, &mut own) else {
                break true;
            };
            sum.append(own.marks);
            rest = &rest[length % size_of::<Window>()..];
        };
        (*length, *marks) = (code.len() - rest.len(), sum);
        may_go_on
    }

    /// Adds one plain instruction that the hot loop could not handle. Returns `false` if there is none.
    #[cold]
    #[inline(never)]
    fn add_other_plain(&self, code: &[u8], length: &mut usize, marks: &mut Marks) -> bool {
        let window = code[*length..]
            .first_chunk()
            .filter(|window: &&Window| window[..4] != [0; 4]);
        let usual = window.and_then(|window| self.usual(window));
        let Some(usual) = usual.filter(|usual| !usual.recipe.uses.any(Uses::NOTABLE)) else {
            return false;
        };
        marks.append(usual.recipe.marks(usual.places));
        *length += usual.length;
        true
    }
}
