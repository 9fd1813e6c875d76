//! Puts each matrix chain in one place, by merging the intervals of its tuples.
//!
//! Merging is only a hint: a tuple that is live at the same time as the rest of its chain keeps its own interval.

use std::collections::BTreeMap;

use super::downward::{ValueId, Values};
use super::greedy::Timeline;
use super::intervals::{ColumnSpan, Interval, Intervals};

pub(super) struct ChainTuple {
    /// The live value in the tuple's first register.
    pub value: ValueId,
    /// The moment at which the tuple's matrix instruction holds both the accumulator and the result. Once the chain is
    /// merged they share their registers, so an overlap at this moment is no conflict.
    pub handover: u32,
}

/// Live intervals merged into one. A column is a register's offset from the first register of `leader`.
struct MergedIntervals {
    leader: usize,
    columns: BTreeMap<isize, Timeline>,
    pieces: Vec<(isize, ColumnSpan)>,
}

pub(super) fn merged(
    intervals: Intervals,
    values: &Values,
    chains: &[Vec<ChainTuple>],
) -> Vec<Interval> {
    let mut groups: Vec<MergedIntervals> = Vec::new();
    // For each interval, its group and the column at which it starts there.
    let mut joined = vec![None; intervals.all.len()];
    for chain in chains {
        let mut home = None;
        for member in chain {
            let at = intervals.of_value[member.value];
            let interval = &intervals.all[at];
            let column = (values.all[member.value].register - intervals.firsts[at]) as isize;
            let (group, wanted) = *home.get_or_insert_with(|| match joined[at] {
                Some((group, start)) => (group, start + column),
                None => {
                    groups.push(MergedIntervals {
                        leader: at,
                        columns: BTreeMap::new(),
                        pieces: Vec::new(),
                    });
                    (groups.len() - 1, column)
                }
            });
            if joined[at].is_none() && groups[group].join(interval, wanted - column, chain) {
                joined[at] = Some((group, wanted - column));
            }
        }
    }
    let groups = groups.into_iter().map(|group| group.finish(&intervals.all));
    let groups: Vec<_> = groups.collect();
    let alone = intervals
        .all
        .into_iter()
        .zip(joined)
        .filter(|(_, joined)| joined.is_none());
    alone.map(|(interval, _)| interval).chain(groups).collect()
}

impl MergedIntervals {
    /// Adds `interval` at column `start`. Returns `false` if it interferes with an interval that is already there.
    fn join(&mut self, interval: &Interval, start: isize, chain: &[ChainTuple]) -> bool {
        let mut pieces = Vec::new();
        for mut piece in interval.pieces.iter().cloned() {
            let column = start + piece.column as isize;
            let timeline = self.columns.entry(column).or_default();
            let time = &mut piece.time;
            let mut is_shared = |moment: u32| {
                chain
                    .binary_search_by_key(&moment, |member| member.handover)
                    .is_ok()
                    && !timeline.is_free(&(moment..moment + 1))
            };
            time.start += u32::from(is_shared(time.start));
            time.end -= u32::from(is_shared(time.end - 1));
            if time.start >= time.end {
                continue;
            }
            if !timeline.is_free(time) {
                return false;
            }
            pieces.push((column, piece));
        }
        for (column, piece) in &pieces {
            self.columns.entry(*column).or_default().take(&piece.time);
        }
        self.pieces.extend(pieces);
        true
    }

    fn finish(self, intervals: &[Interval]) -> Interval {
        let leader = &intervals[self.leader];
        let columns = self.pieces.iter().map(|&(column, _)| column);
        let (low, high) = (
            columns.clone().min().unwrap_or(0),
            columns.max().unwrap_or(0),
        );
        let mut pieces: Vec<_> = self
            .pieces
            .into_iter()
            .map(|(column, piece)| ColumnSpan {
                column: column.abs_diff(low),
                ..piece
            })
            .collect();
        pieces.sort_by_key(|piece| piece.time.start);
        let alignment = leader.alignment;
        Interval {
            file: leader.file,
            phase: (leader.phase as isize + low).rem_euclid(alignment as isize) as usize,
            width: high.abs_diff(low) + 1,
            alignment,
            pieces,
        }
    }
}
