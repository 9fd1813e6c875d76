//! The estimate: intervals in the order of their starts, each put in the first aligned run of
//! slots that is free for as long as it needs them. Nothing is split, copied or spilled.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::Counts;
use super::code::Code;
use super::intervals::{Interval, Intervals};
use crate::isa::Op;

/// The times at which one register is taken.
#[derive(Clone, Default)]
pub(super) struct Timeline {
    /// Maps the start of each taken range to its end. No two ranges overlap.
    taken: BTreeMap<u32, u32>,
    /// The last taken range that blocked a request. Intervals come in order, so it usually blocks
    /// the next request too, which saves a search.
    obstacle: Range<u32>,
}

impl Timeline {
    pub fn is_free(&mut self, time: &Range<u32>) -> bool {
        if self.obstacle.start < time.end && time.start < self.obstacle.end {
            return false;
        }
        match self.taken.range(..time.end).next_back() {
            Some((&start, &end)) if end > time.start => {
                self.obstacle = start..end;
                false
            }
            _ => true,
        }
    }

    pub fn take(&mut self, time: &Range<u32>) {
        self.taken.insert(time.start, time.end);
    }
}

/// The first slot of each interval, in its own register file.
pub(super) fn place(intervals: &[Interval]) -> Vec<usize> {
    let mut order: Vec<_> = (0..intervals.len()).collect();
    order.sort_by_cached_key(|&at| {
        let interval = &intervals[at];
        let file = interval.file as u8;
        (file, interval.start(), Reverse(interval.width))
    });
    let mut places = vec![0; intervals.len()];
    for file in order.chunk_by(|&a, &b| intervals[a].file == intervals[b].file) {
        let mut slots = Vec::new();
        for &at in file {
            places[at] = first_fit(&intervals[at], &mut slots);
        }
    }
    places
}

fn first_fit(interval: &Interval, slots: &mut Vec<Timeline>) -> usize {
    let mut first = interval.phase;
    let pieces = || interval.pieces.iter();
    while !pieces().all(|piece| {
        slots
            .get_mut(first + piece.column)
            .is_none_or(|slot| slot.is_free(&piece.time))
    }) {
        first += interval.alignment;
    }
    slots.resize_with(slots.len().max(first + interval.width), Timeline::default);
    pieces().for_each(|piece| slots[first + piece.column].take(&piece.time));
    first
}

/// How many registers of each file the placement takes.
pub(super) fn estimate(intervals: &[Interval]) -> Counts {
    let mut counts = Counts::default();
    for (interval, first) in intervals.iter().zip(place(intervals)) {
        if !interval.pieces.is_empty() {
            let count = counts.of(interval.file);
            *count = (*count).max((first + interval.width) as u32);
        }
    }
    counts
}

/// The VGPRs beyond the estimate that LLVM is assumed to need to avoid spills. It leaves holes between tuples, so 3
/// VGPRs in tuples add 1. It frees registers mostly by splitting live ranges at branches, so code with few branches
/// adds more. The ratios come from recompiled kernels: half of those that only just fit their limit spilled.
pub(super) fn spare_vgprs(code: &Code, intervals: &Intervals, estimate: Counts) -> u32 {
    const TUPLE_VGPRS_PER_SPARE: u32 = 3;
    const VGPRS_PER_SPARE_WITH_FEW_BRANCHES: u32 = 16;
    const FEW_BRANCHES: usize = 3;
    let instructions = code.flow.instructions.iter();
    let branches = instructions.filter(|at| at.instruction.op() == Op::BranchIf);
    let for_straight_code = if branches.count() <= FEW_BRANCHES {
        estimate.vgprs.div_ceil(VGPRS_PER_SPARE_WITH_FEW_BRANCHES)
    } else {
        0
    };
    intervals.peak_of_tuples().div_ceil(TUPLE_VGPRS_PER_SPARE) + for_straight_code
}
