//! Pressure at each instruction, found by walking each segment up from what is live at its end.
//!
//! An instruction has two moments. At the first, its sources are still needed, and the results that
//! it writes early already have their registers. At the second, the sources that died are gone and
//! every result has a register, even one that nothing reads. Its peak is the larger of the two.

use super::code::{Code, Use};
use super::liveness::{LiveEnds, reads_idle_lanes};
use super::set::{Index, SGPRS, Set};
use super::{Counts, Point};
use crate::isa::Access;

pub(super) struct Around {
    pub before: Set,
    /// The registers of `before` whose old value outlasts the instruction, at least in some bits or lanes.
    pub surviving: Set,
    /// The registers in use at each of the instruction's two moments.
    pub during: [Set; 2],
}

/// Calls `visit` for each step of a segment, last to first.
pub(super) fn walk(
    code: &Code,
    segment: usize,
    ends: &LiveEnds,
    mut visit: impl FnMut(usize, Around),
) {
    let steps = code.segments[segment].clone();
    let mut filled = ends.filled;
    let mut first_writes: Vec<(usize, Index)> = Vec::new();
    for step in steps.clone() {
        let new = code.writes(step).filter(|&index| filled.set(index, true));
        first_writes.extend(new.map(|index| (step, index)));
    }

    let (mut live, mut kept) = (ends.at_end, ends.kept);
    for step in steps.rev() {
        let uses = code.uses(step);
        let named = |wanted: fn(&Use) -> bool| {
            let uses = uses.iter().filter(move |u| u.slot.is_some() && wanted(u));
            uses.flat_map(Use::registers)
        };
        let mut second = live;
        second.extend(named(Use::writes));
        for used in uses.iter().filter(|used| replaces(used)) {
            for index in used.registers().filter(|&index| !kept.contains(index)) {
                live.set(index, false);
            }
        }
        while let Some((_, index)) = first_writes.pop_if(|(at, _)| *at == step) {
            filled.set(index, false);
            live.set(index, false);
        }
        let surviving = live;
        live.extend(code.reads(step).filter(|&index| filled.contains(index)));
        if ends.has_idle_lanes && reads_idle_lanes(code, step) {
            let vectors = code.reads(step).filter(|at| !SGPRS.contains(at));
            kept.extend(vectors);
        }
        let mut first = live;
        first.extend(named(|used| used.early));
        let around = Around {
            before: live,
            surviving,
            during: [first, second],
        };
        visit(step, around);
    }
}

fn replaces(used: &Use) -> bool {
    matches!(used.access, Access::Write | Access::ReadWrite)
}

pub(super) struct Track {
    pub points: Vec<Point>,
    /// What becomes of each register that an instruction uses, in the order of the instruction's uses.
    pub fates: Vec<Fate>,
    /// For each step, where its part of `fates` starts.
    pub starts: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Fate {
    /// Whether any of the register's old value is needed after the step.
    pub survives: bool,
    /// Whether the register is live after the step.
    pub goes_on: bool,
}

pub(super) fn track(code: &Code, ends: &[LiveEnds]) -> Track {
    let registers = |step| code.uses(step).iter().flat_map(Use::registers);
    let mut starts = Vec::with_capacity(code.len());
    let mut total = 0;
    for step in 0..code.len() {
        starts.push(total);
        total += registers(step).count();
    }
    let mut fates = vec![Fate::default(); total];
    let mut points = vec![Point::default(); code.len()];
    for (segment, ends) in ends.iter().enumerate() {
        let mut after = ends.at_end;
        walk(code, segment, ends, |step, around| {
            for (fate, index) in fates[starts[step]..].iter_mut().zip(registers(step)) {
                fate.survives = around.surviving.contains(index);
                fate.goes_on = after.contains(index);
            }
            let [first, second] = around.during.each_ref().map(Set::counts);
            points[step] = Point {
                address: code.at(step).address,
                before: around.before.counts(),
                peak: Counts::max(first, second),
                text: String::new(),
            };
            after = around.before;
        });
    }
    Track {
        points,
        fates,
        starts,
    }
}

pub(super) fn around(code: &Code, ends: &[LiveEnds], wanted: usize) -> Option<Around> {
    let segment = code.segments.partition_point(|steps| steps.end <= wanted);
    let mut found = None;
    walk(code, segment, ends.get(segment)?, |step, around| {
        if step == wanted {
            found = Some(around);
        }
    });
    found
}
