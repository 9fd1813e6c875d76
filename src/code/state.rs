//! What is known of the machine at one point in a function.
//!
//! Every scalar register has a `Word`, its set of possible values. Vector registers matter only as places where SGPRs
//! are spilled, one to a lane, so the state keeps just a short sorted list of the lanes that hold an address. A whole
//! register of such lanes may in turn be copied to an AGPR or spilled to the stack.

use std::ops::Range;
use std::rc::Rc;

use super::value::{Atom, Word, Words};
use crate::isa::{File, Register, SCC, SGPRS};

/// The most lanes tracked, which bounds the cost of a state. A compiler spills addresses to far fewer lanes.
const MAX_LANES: usize = 256;

/// Something that has a 32-bit value for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum VectorPlace {
    Vgpr(u16),
    Agpr(u16),
    Slot { aligned: bool, offset: i64 },
}

impl VectorPlace {
    /// The place's bit in `Footprint::vectors`, for a quick test that a register holds no tracked lanes.
    pub fn bit(self) -> u64 {
        match self {
            Self::Vgpr(number) | Self::Agpr(number) => 1 << (number % 64),
            Self::Slot { .. } => 0,
        }
    }

    pub fn all_of(register: Register) -> impl Iterator<Item = Self> {
        register
            .indices()
            .filter_map(move |number| match register.file {
                File::Vgpr => Some(Self::Vgpr(number)),
                File::Agpr => Some(Self::Agpr(number)),
                _ => None,
            })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct KnownLane {
    at: (VectorPlace, u8),
    word: Word,
}

#[derive(Clone)]
pub(super) struct MachineState {
    /// The possible values of each scalar register, indexed by [`scalar_indices`](crate::isa::scalar_indices).
    scalars: [Word; SCC + 1],
    /// A bit for each of `scalars` whose word is not unknown.
    known: u128,
    /// A bit for each scalar that holds a stack address on some path, although a join has erased that from its word.
    pub lost_stack: u128,
    /// The vector lanes that hold a tracked value. The list is shared between states until one of them changes it.
    lanes: Rc<Vec<KnownLane>>,
    /// The [`VectorPlace::bit`] of each place that has ever held a tracked lane.
    occupied: u64,
}

impl MachineState {
    pub fn unknown() -> Self {
        Self {
            scalars: [Word::UNKNOWN; _],
            known: 0,
            lost_stack: 0,
            lanes: Rc::default(),
            occupied: 0,
        }
    }

    pub fn with(words: &mut Words, known: impl Iterator<Item = (u16, Atom)>) -> Self {
        let mut state = Self::unknown();
        for (sgpr, atom) in known.filter(|&(sgpr, _)| usize::from(sgpr) < SGPRS) {
            state.set(sgpr.into(), words.of(atom));
        }
        state
    }

    pub fn get(&self, scalar: usize) -> Word {
        self.scalars[scalar]
    }

    pub fn sgpr(&self, number: u16) -> Word {
        self.get(number.into())
    }

    pub fn set(&mut self, scalar: usize, word: Word) {
        let before = std::mem::replace(&mut self.scalars[scalar], word);
        if (before == Word::UNKNOWN) != (word == Word::UNKNOWN) {
            self.known ^= 1 << scalar;
        }
    }

    /// The indices of the registers in the bit set `scalars` whose words are not unknown.
    #[inline(always)]
    pub fn known_among(&self, scalars: u128) -> impl Iterator<Item = usize> + use<> {
        members(self.known & scalars)
    }

    pub fn may_have_lanes(&self, places: u64) -> bool {
        self.occupied & places != 0
    }

    pub fn has_lanes(&self) -> bool {
        !self.lanes.is_empty()
    }

    pub fn lane(&self, place: VectorPlace, lane: u8) -> Word {
        let found = self.position((place, lane));
        found.map_or(Word::UNKNOWN, |index| self.lanes[index].word)
    }

    pub fn lanes_of(&self, place: VectorPlace) -> impl Iterator<Item = Word> {
        self.lanes[self.span(place)].iter().map(|lane| lane.word)
    }

    /// Records a lane's value. Returns `false` if the lane cannot be added, as `MAX_LANES` are tracked already.
    pub fn set_lane(&mut self, place: VectorPlace, lane: u8, word: Word) -> bool {
        let at = (place, lane);
        if word != Word::UNKNOWN {
            self.occupied |= place.bit();
        }
        match (self.position(at), word) {
            (Ok(index), Word::UNKNOWN) => _ = Rc::make_mut(&mut self.lanes).remove(index),
            (Ok(index), _) => Rc::make_mut(&mut self.lanes)[index].word = word,
            (Err(_), Word::UNKNOWN) => {}
            (Err(_), _) if self.lanes.len() >= MAX_LANES => return false,
            (Err(index), _) => Rc::make_mut(&mut self.lanes).insert(index, KnownLane { at, word }),
        }
        true
    }

    pub fn clear(&mut self, place: VectorPlace) {
        let span = self.span(place);
        if !span.is_empty() {
            Rc::make_mut(&mut self.lanes).drain(span);
        }
    }

    /// Copies the tracked lanes of `from` to `to`. Returns `false` if that would exceed `MAX_LANES`.
    pub fn copy(&mut self, from: VectorPlace, to: VectorPlace) -> bool {
        if from != to {
            self.clear(to);
        }
        // Inserting lanes may move the source's span in the list, so the span is looked up again for each lane.
        (0..self.span(from).len()).all(|nth| {
            let KnownLane { at, word } = self.lanes[self.span(from).start + nth];
            self.set_lane(to, at.1, word)
        })
    }

    /// Widens this state to cover `other` too, and returns whether that changed it.
    pub fn join(&mut self, other: &Self, words: &mut Words) -> bool {
        let (mut changed, mut lost_stack) = (false, self.lost_stack | other.lost_stack);
        let mut widen = |own: &mut Word, other: Word, bit: u128| {
            if *own != other {
                if words.holds_stack(*own) || words.holds_stack(other) {
                    lost_stack |= bit;
                }
                let joined = words.join(*own, other);
                changed |= std::mem::replace(own, joined) != joined;
            }
        };
        for scalar in members(self.known | other.known) {
            let mut own = self.get(scalar);
            widen(&mut own, other.get(scalar), 1 << scalar);
            self.set(scalar, own);
        }
        self.occupied |= other.occupied;
        if self.lanes != other.lanes {
            for lane in other.lanes.iter() {
                if let Err(index) = self.position(lane.at) {
                    let (at, word) = (lane.at, Word::UNKNOWN);
                    Rc::make_mut(&mut self.lanes).insert(index, KnownLane { at, word });
                }
            }
            let lanes = Rc::make_mut(&mut self.lanes);
            for KnownLane { at, word } in lanes.iter_mut() {
                widen(word, other.lane(at.0, at.1), 0);
            }
            lanes.retain(|lane| lane.word != Word::UNKNOWN);
        }
        changed | (std::mem::replace(&mut self.lost_stack, lost_stack) != lost_stack)
    }

    /// What copying or joining this state costs, in instructions interpreted.
    pub fn weight(&self) -> usize {
        1 + self.lanes.len() / 16
    }

    fn position(&self, at: (VectorPlace, u8)) -> Result<usize, usize> {
        self.lanes.binary_search_by_key(&at, |lane| lane.at)
    }

    fn span(&self, place: VectorPlace) -> Range<usize> {
        let start = self.lanes.partition_point(|lane| lane.at.0 < place);
        start..start + self.lanes[start..].partition_point(|lane| lane.at.0 == place)
    }
}

#[inline(always)]
fn members(mut bits: u128) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(lowest)
    })
}
