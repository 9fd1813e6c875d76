//! Proves of most kernels that a scan will do, without decoding them one instruction at a time.
//!
//! Every branch is one word, so the words that look like one are picked out. A literal may look
//! like one too. It then adds an end or an edge that leads nowhere sensible, and the proof fails.

use crate::isa::{Decoder, Flow};

/// The top nine bits of the encoding that holds the branches, in all generations.
const SOPP: u32 = 0x17f;

/// The shape of some code that control cannot leave.
pub(super) struct Skim {
    /// The branches and ends, in order.
    turns: Vec<Turn>,
}

/// Positions are in words.
struct Turn {
    at: usize,
    target: Option<usize>,
    falls_through: bool,
}

impl Skim {
    /// `None` if a branch may point outside `code`, or a path may run off its end.
    pub fn of(decoder: Decoder, code: &[u8]) -> Option<Self> {
        let (words, _) = code.as_chunks::<4>();
        // By opcode, what was decoded for it. Only a branch's distance differs from word to word.
        let mut flows = [None; 128];
        let mut turns = Vec::new();
        for at in control_words(words) {
            let word = &words[at];
            let bits = u32::from_le_bytes(*word);
            let known = &mut flows[(bits >> 16) as usize % 128];
            if known.is_none() {
                *known = decoder.decode(word).ok().map(|found| found.flow());
            }
            let (flow, target) = match *known {
                Some(flow @ (Flow::Branch(_) | Flow::BranchIf(_))) => {
                    let target = (at + 1).checked_add_signed((bits as i16).into());
                    (flow, Some(target.filter(|&target| target < words.len())?))
                }
                Some(Flow::EndProgram) => (Flow::EndProgram, None),
                _ => continue,
            };
            turns.push(Turn {
                at,
                target,
                falls_through: flow.falls_through(),
            });
        }
        let last = turns.last()?;
        (last.at + 1 == words.len() && !last.falls_through).then_some(Self { turns })
    }

    /// Whether every word can be reached from the first.
    pub fn is_all_reachable(&self) -> bool {
        // For each turn, the earliest word that is reached since the turn before it.
        let mut earliest = vec![usize::MAX; self.turns.len()];
        let mut pending = vec![0];
        while let Some(word) = pending.pop() {
            let index = self.turns.partition_point(|turn| turn.at < word);
            let turn = &self.turns[index];
            if earliest[index] == usize::MAX {
                pending.extend(turn.target);
                pending.extend(turn.falls_through.then_some(turn.at + 1));
            }
            earliest[index] = earliest[index].min(word);
        }
        let starts = std::iter::once(0).chain(self.turns.iter().map(|turn| turn.at + 1));
        starts
            .zip(earliest)
            .all(|(start, reached)| start == reached)
    }
}

/// The places of the SOPP words. Each group is tested without a branch.
fn control_words(words: &[[u8; 4]]) -> impl Iterator<Item = usize> {
    const GROUP: usize = 32;
    words.chunks(GROUP).enumerate().flat_map(|(group, words)| {
        let mut found = 0u32;
        for (index, word) in words.iter().enumerate() {
            found |= u32::from(u32::from_le_bytes(*word) >> 23 == SOPP) << index;
        }
        std::iter::from_fn(move || {
            let index = (found != 0).then(|| found.trailing_zeros() as usize)?;
            found &= found - 1;
            Some(group * GROUP + index)
        })
    })
}
