//! Live intervals: the values that an allocator would have to place together.
//!
//! Values that flow into each other, or are tied, need the same register. Values that one operand names as a tuple need
//! adjacent registers, the interval's *columns*. An interval keeps the shape that its values have in the code, and each
//! column is taken only while a value is in it.

use std::ops::Range;

use petgraph::unionfind::UnionFind;

use super::code::Code;
use super::downward::Values;
use super::set::{self, Index, SGPRS};
use crate::isa::File;
use crate::target::Target;

#[derive(Clone, Debug)]
pub(super) struct Interval {
    pub file: File,
    pub width: usize,
    /// The interval's first register number must be `phase` more than a multiple of this.
    pub alignment: usize,
    pub phase: usize,
    /// When each of the interval's registers is occupied, sorted by start time.
    pub pieces: Vec<ColumnSpan>,
}

/// A time for which one column of an interval is taken.
#[derive(Clone, Debug)]
pub(super) struct ColumnSpan {
    pub column: usize,
    pub time: Range<u32>,
}

impl Interval {
    pub fn start(&self) -> u32 {
        self.pieces.first().map_or(0, |piece| piece.time.start)
    }
}

pub(super) struct Intervals {
    pub all: Vec<Interval>,
    /// For each value, the index of its interval.
    pub of_value: Vec<usize>,
    /// For each interval, the register that its first column occupies in the compiled code.
    pub firsts: Vec<Index>,
}

impl Intervals {
    pub fn new(code: &Code, values: &Values, target: Target) -> Self {
        let mut sets = UnionFind::<usize>::new(values.all.len());
        for &(from, to) in values.flows.iter().chain(&values.ties) {
            sets.union(from, to);
        }
        let mut tuples = Vec::new();
        for touch in (0..code.len()).flat_map(|step| values.of(code, step)) {
            let mut members = touch.read().chain(touch.written());
            if let (Some(first), 2..) = (members.next(), touch.used.registers().len()) {
                members.for_each(|member| _ = sets.union(first, member));
                tuples.push((first, alignment(touch.used.registers(), target)));
            }
        }

        let mut all: Vec<Interval> = Vec::new();
        let mut firsts = Vec::new();
        let mut of_root = vec![None; values.all.len()];
        let mut of_value = Vec::with_capacity(values.all.len());
        for (id, value) in values.all.iter().enumerate() {
            let at = *of_root[sets.find_mut(id)].get_or_insert(all.len());
            if at == all.len() {
                firsts.push(value.register);
                all.push(Interval {
                    file: set::register(value.register..value.register).file,
                    phase: 0,
                    width: 1,
                    alignment: 1,
                    pieces: Vec::new(),
                });
            }
            let end = (firsts[at] + all[at].width).max(value.register + 1);
            firsts[at] = firsts[at].min(value.register);
            all[at].width = end - firsts[at];
            of_value.push(at);
        }
        for (member, alignment) in tuples {
            let interval = &mut all[of_value[member]];
            interval.alignment = interval.alignment.max(alignment);
            interval.phase = firsts[of_value[member]] % interval.alignment;
        }
        // The last piece of each register, so that one which follows it at once can extend it.
        let mut last = vec![None; set::REGISTERS];
        for (value, &at) in values.all.iter().zip(&of_value) {
            let pieces = &mut all[at].pieces;
            let previous = last[value.register].filter(|&(interval, _)| interval == at);
            match previous.map(|(_, piece): (_, usize)| &mut pieces[piece].time) {
                Some(time) if time.end == value.time.start => time.end = value.time.end,
                _ if value.time.is_empty() => {}
                _ => {
                    last[value.register] = Some((at, pieces.len()));
                    pieces.push(ColumnSpan {
                        column: value.register - firsts[at],
                        time: value.time.clone(),
                    });
                }
            }
        }
        for interval in &mut all {
            interval.pieces.sort_by_key(|piece| piece.time.start);
        }
        Self {
            all,
            of_value,
            firsts,
        }
    }

    /// The most VGPRs that hold parts of tuples at one time.
    pub fn peak_of_tuples(&self) -> u32 {
        let tuples = self
            .all
            .iter()
            .filter(|it| it.file == File::Vgpr && it.width > 1);
        let pieces = tuples.flat_map(|interval| &interval.pieces);
        let mut changes =
            Vec::from_iter(pieces.flat_map(|it| [(it.time.start, 1), (it.time.end, -1)]));
        changes.sort_unstable();
        let counts = changes.into_iter().scan(0u32, |count, (_, change)| {
            *count = count.saturating_add_signed(change);
            Some(*count)
        });
        counts.max().unwrap_or(0)
    }
}

fn alignment(tuple: Range<Index>, target: Target) -> usize {
    match tuple.len() {
        2 if SGPRS.contains(&tuple.start) => 2,
        _ if SGPRS.contains(&tuple.start) => 4,
        _ if target.aligned_vgpr_tuples() => 2,
        _ => 1,
    }
}
