//! Finds the branches in some code without decoding it one instruction at a time.
//!
//! Every branch is one SOPP word, so taking each word that looks like a branch for one misses none. A literal such as
//! `0xbf820001` looks like a branch too, but such a mistake only adds a spurious edge or end of program.

use wide::u32x4;

use crate::isa::{Decoder, Flow};

/// The top nine bits of the encoding that holds the branches, in all generations.
const SOPP: u32 = 0x17f;

/// A branch or an `s_endpgm`. Positions are in words.
pub(super) struct Turn {
    at: usize,
    /// The word that a branch goes to. A target before the code's start wraps around, and so lies far past its end.
    pub target: Option<usize>,
    falls_through: bool,
}

pub(super) fn turns(decoder: Decoder, code: &[u8]) -> impl Iterator<Item = Turn> {
    let (words, _) = code.as_chunks::<4>();
    // Caches the flow of each opcode, since only a branch's displacement differs from word to word.
    let mut flows = [None; 128];
    control_words(words).filter_map(move |at| {
        let bits = u32::from_le_bytes(words[at]);
        let known = &mut flows[(bits >> 16) as usize % 128];
        if known.is_none() {
            *known = decoder.decode(&words[at]).ok().map(|found| found.flow());
        }
        let flow = (*known)?;
        let target = match flow {
            Flow::Branch(_) | Flow::BranchIf(_) => {
                Some((at + 1).wrapping_add_signed((bits as i16).into()))
            }
            Flow::EndProgram => None,
            _ => return None,
        };
        Some(Turn {
            at,
            target,
            falls_through: flow.falls_through(),
        })
    })
}

/// Whether every word of `code` is reachable from the first, and no path leaves `code`.
pub(super) fn is_all_reachable(decoder: Decoder, code: &[u8]) -> bool {
    let turns: Vec<_> = turns(decoder, code).collect();
    // For the straight-line code that ends in each branch or `s_endpgm`, the first word that control flow reaches.
    let mut earliest = vec![usize::MAX; turns.len()];
    let mut pending = vec![0];
    while let Some(word) = pending.pop() {
        let index = turns.partition_point(|turn| turn.at < word);
        let Some(turn) = turns.get(index) else {
            return false;
        };
        if earliest[index] == usize::MAX {
            pending.extend(turn.target);
            pending.extend(turn.falls_through.then_some(turn.at + 1));
        }
        earliest[index] = earliest[index].min(word);
    }
    let starts = std::iter::once(0).chain(turns.iter().map(|turn| turn.at + 1));
    starts.eq(earliest.into_iter().chain([code.len() / 4]))
}

/// The indices of the words that look like SOPP instructions. For speed, 32 words are tested without branching.
fn control_words(words: &[[u8; 4]]) -> impl Iterator<Item = usize> {
    const GROUP: usize = 32;
    words.chunks(GROUP).enumerate().flat_map(|(group, words)| {
        let (fours, rest) = words.as_chunks::<4>();
        let mut found = 0u32;
        for (nth, four) in fours.iter().enumerate() {
            let formats = u32x4::from_array(four.map(u32::from_le_bytes)) >> 23_u32;
            found |= formats.simd_eq(u32x4::splat(SOPP)).to_bitmask() << (4 * nth);
        }
        for (index, word) in (4 * fours.len()..).zip(rest) {
            found |= u32::from(u32::from_le_bytes(*word) >> 23 == SOPP) << index;
        }
        std::iter::from_fn(move || {
            let index = (found != 0).then(|| found.trailing_zeros() as usize)?;
            found &= found - 1;
            Some(group * GROUP + index)
        })
    })
}
