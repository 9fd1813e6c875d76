//! Finds the live values, by walking each segment forwards from the registers that are live at its start.
//!
//! A value is what one register holds from a write, or from the start of a segment, to its last use. Each step has two
//! moments, as in [`super::upward`]. The pressure at a moment is the number of values that span it.

use std::ops::Range;

use super::code::{Code, Use};
use super::liveness::LiveEnds;
use super::set::{Index, REGISTERS, Set};
use super::upward::Track;
use crate::isa::Access;

pub(super) type ValueId = usize;

pub(super) struct LiveValue {
    pub register: Index,
    /// When the value is live, at two moments per instruction. Empty if it only passes through an empty segment.
    pub time: Range<u32>,
}

#[derive(Default)]
pub(super) struct Values {
    pub all: Vec<LiveValue>,
    /// Pairs in which the first value continues as the second: across an edge, or through a partial write.
    pub flows: Vec<(ValueId, ValueId)>,
    /// Where an instruction needs its result in the register of a source.
    pub ties: Vec<(ValueId, ValueId)>,
    /// For each register that a step uses, as in [`Track::fates`]: the values before and after.
    touched: Vec<[Option<u32>; 2]>,
    starts: Vec<usize>,
}

pub(super) fn first_moment(step: usize) -> u32 {
    2 * step as u32
}

/// The value in each register.
type Holders = [Option<u32>; REGISTERS];

impl Values {
    pub fn new(code: &Code, ends: &[LiveEnds], track: &Track) -> Self {
        let mut values = Self {
            touched: vec![[None; 2]; track.fates.len()],
            starts: track.starts.clone(),
            ..Self::default()
        };
        let predecessors = code.successors.reversed();
        // If a segment's only predecessor is the segment before it, values continue into it without being split.
        let continues = |segment: usize| {
            let mut from = predecessors.from(segment);
            from.len() == 1
                && from.next() == segment.checked_sub(1)
                && !code.entries.contains(&segment)
        };
        let mut holders: Holders = [None; REGISTERS];
        let mut open = Set::EMPTY;
        let (mut arriving, mut leaving) = (Vec::new(), Vec::new());
        for (segment, (steps, ends)) in code.segments.iter().zip(ends).enumerate() {
            let now = first_moment(steps.start);
            let running_on = if continues(segment) {
                open & ends.at_start
            } else {
                Set::EMPTY
            };
            for index in (open - running_on).iter() {
                values.close(&mut holders, index, now);
            }
            let first = values.all.len();
            for index in (ends.at_start - running_on).iter() {
                holders[index] = Some(values.open(index, now));
            }
            arriving.push(first..values.all.len());
            for step in steps.clone() {
                values.advance(code, step, track, &mut holders);
            }
            open = ends.at_end;
            let jumps = code.successors.from(segment).any(|next| !continues(next));
            let held = open.iter().take_while(|_| jumps);
            leaving.push(Vec::from_iter(held.filter_map(|index| holders[index])));
        }
        for index in open.iter() {
            values.close(&mut holders, index, first_moment(code.len()));
        }
        for (segment, leaving) in leaving.iter().enumerate() {
            for next in code.successors.from(segment).filter(|&at| !continues(at)) {
                values.connect(leaving, arriving[next].clone());
            }
        }
        values
    }

    /// Each use of a step, with the values that it meets in its registers before and after.
    pub fn of<'v>(&'v self, code: &'v Code, step: usize) -> impl Iterator<Item = Touch<'v>> {
        let mut start = self.starts[step];
        code.uses(step).iter().map(move |used| {
            let values = &self.touched[start..][..used.registers().len()];
            start += values.len();
            Touch { used, values }
        })
    }

    fn advance(&mut self, code: &Code, step: usize, track: &Track, holders: &mut Holders) {
        let now = first_moment(step);
        let registers = || {
            let uses = code.uses(step).iter();
            let each = uses.flat_map(|used| used.registers().map(move |index| (used, index)));
            (track.starts[step]..).zip(each)
        };
        for (at, (_, index)) in registers() {
            self.touched[at][0] = holders[index];
        }
        for (at, (used, index)) in registers() {
            if used.writes() || !track.fates[at].goes_on {
                self.close(holders, index, now + 1);
            }
        }
        for (at, (used, index)) in registers().filter(|(_, (used, _))| used.writes()) {
            // A register that a callee clobbers, and that is dead afterwards, holds no value of this function.
            if used.slot.is_none() && !track.fates[at].goes_on {
                continue;
            }
            let old = self.touched[at][0];
            let start = now + u32::from(!used.early || old.is_some());
            let new = *holders[index].get_or_insert_with(|| self.open(index, start));
            self.touched[at][1] = Some(new);
            if let Some(old) = old {
                let pair = (old as usize, new as usize);
                if track.fates[at].survives {
                    self.flows.push(pair);
                } else if used.early || used.access != Access::Write {
                    self.ties.push(pair);
                }
            }
        }
        for (at, (used, index)) in registers() {
            if used.writes() && !track.fates[at].goes_on {
                self.close(holders, index, now + 2);
            }
        }
    }

    fn open(&mut self, register: Index, now: u32) -> u32 {
        self.all.push(LiveValue {
            register,
            time: now..now,
        });
        self.all.len() as u32 - 1
    }

    fn close(&mut self, holders: &mut Holders, register: Index, end: u32) {
        if let Some(value) = holders[register].take() {
            self.all[value as usize].time.end = end;
        }
    }

    /// Records a flow between the values that share a register across an edge. Both lists are sorted by register.
    fn connect(&mut self, leaving: &[u32], arriving: Range<ValueId>) {
        let mut arriving = arriving.peekable();
        for from in leaving.iter().map(|&from| from as usize) {
            let register = self.all[from].register;
            while arriving
                .next_if(|&to| self.all[to].register < register)
                .is_some()
            {}
            let to = arriving.next_if(|&to| self.all[to].register == register);
            self.flows.extend(to.map(|to| (from, to)));
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Touch<'v> {
    pub used: &'v Use,
    values: &'v [[Option<u32>; 2]],
}

impl Touch<'_> {
    pub fn read(self) -> impl Iterator<Item = ValueId> {
        let values = self.values.iter().filter(move |_| self.used.reads());
        values.filter_map(|[before, _]| Some((*before)? as usize))
    }

    pub fn written(self) -> impl Iterator<Item = ValueId> {
        self.values
            .iter()
            .filter_map(|[_, after]| Some((*after)? as usize))
    }
}
