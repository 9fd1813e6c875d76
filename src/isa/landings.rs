//! Whether every branch of some code lands on one of its instructions.
//!
//! A branch into the middle of an instruction runs code that a scan never sees, so such a kernel must be walked.

/// Two flags for each word: an instruction may start there, and a branch goes there. The last entry stands for every
/// address outside the code. Each flag has a byte of its own, so that setting it is one store.
#[derive(Default)]
pub(super) struct Landings(Vec<u16>);

const START: usize = 0;
const TARGET: usize = 1;
const ONLY_A_TARGET: u16 = u16::from_ne_bytes([0, 1]);

/// A mutable view of [`Landings`] as bytes, through which the scan's inner loop sets the flags.
pub(super) struct Marker<'l>(&'l mut [[u8; 2]]);

impl Landings {
    pub(super) fn new(code: &[u8]) -> Self {
        Self(vec![0; code.len() / 4 + 1])
    }

    #[inline(always)]
    pub(super) fn marker(&mut self) -> Marker<'_> {
        Marker(bytemuck::cast_slice_mut(&mut self.0))
    }

    /// Whether every branch target is the start of an instruction within the first `size` bytes.
    pub(super) fn are_within(&self, size: usize) -> bool {
        let (inside, outside) = self.0.split_at((size / 4).min(self.0.len() - 1));
        // Without an early exit, this compiles to vector instructions.
        let is_astray = inside
            .iter()
            .fold(false, |any, &word| any | (word == ONLY_A_TARGET));
        !is_astray && outside.iter().all(|word| word & ONLY_A_TARGET == 0)
    }
}

impl Marker<'_> {
    #[inline(always)]
    pub(super) fn start(&mut self, offset: usize) {
        if let Some(word) = self.0.get_mut(offset / 4) {
            word[START] = 1;
        }
    }

    /// Marks `offset` as a branch target. An offset before the code has wrapped round, and so counts as past its end.
    #[inline(always)]
    pub(super) fn target(&mut self, offset: usize) {
        if let Some(last) = self.0.len().checked_sub(1) {
            self.0[last.min(offset / 4)][TARGET] = 1;
        }
    }
}
