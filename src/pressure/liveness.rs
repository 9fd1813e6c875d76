//! Which registers are live at the ends of each segment.
//!
//! SGPRs belong to the wave, so they are solved on the wave's control-flow graph. Vector registers are solved on a
//! single lane's graph, and are live wherever any lane needs them, whether it is active or not.

use super::code::Code;
use super::dataflow::{Direction, Transfer, solve};
use super::lanes::Lanes;
use super::set::{SGPRS, Set};
use crate::isa::{Access, Op};

#[derive(Clone, Copy)]
pub(super) struct LiveEnds {
    pub at_start: Set,
    pub at_end: Set,
    /// The part of `at_end` that lanes inactive in this segment still need. No write in the segment kills it.
    pub kept: Set,
    /// Whether any inactive lanes may hold values.
    pub has_idle_lanes: bool,
    /// The registers that may have been written before the segment starts.
    pub filled: Set,
}

/// The live registers at each segment's ends. `preloaded` are those known to hold something at the function's entry.
pub(super) fn ends(code: &Code, lanes: &Lanes, preloaded: Set) -> Vec<LiveEnds> {
    let scalar: Set = SGPRS.collect();
    let segments = 0..code.segments.len();
    let (on, off): (Vec<_>, Vec<_>) = segments.clone().map(|at| transfers(code, at)).unzip();
    let predecessors = code.successors.reversed();
    let of_wave = solve(&predecessors, Direction::Up, [], |segment, live| {
        on[segment].apply(live) & scalar
    });
    let through = |node: usize, live| match lanes.nodes[node] {
        node if node.is_on => on[node.segment].apply(live) - scalar,
        node if node.holds_values() => (live | off[node.segment]) - scalar,
        _ => Set::EMPTY,
    };
    let of_lanes = solve(&lanes.predecessors, Direction::Up, [], through);

    let (filled, writes) = filled(code, preloaded);
    let mut ends: Vec<_> = segments
        .map(|segment| LiveEnds {
            at_start: on[segment].apply(of_wave[segment]),
            at_end: of_wave[segment],
            kept: Set::EMPTY,
            has_idle_lanes: false,
            filled: filled[segment],
        })
        .collect();
    for (index, (node, &live)) in lanes.nodes.iter().zip(&of_lanes).enumerate() {
        if node.holds_values() {
            let ends = &mut ends[node.segment];
            ends.at_start |= through(index, live);
            ends.at_end |= live;
            if !node.is_on {
                ends.kept |= live;
                ends.has_idle_lanes = true;
            }
        }
    }
    for (ends, writes) in ends.iter_mut().zip(writes) {
        ends.at_start = ends.at_start & ends.filled;
        ends.at_end = ends.at_end & (ends.filled | writes);
    }
    ends
}

/// Whether a step reads a lane regardless of EXEC, as `v_readlane` does.
pub(super) fn reads_idle_lanes(code: &Code, step: usize) -> bool {
    code.at(step).instruction.op() == Op::ReadLane
}

/// A segment's backward transfer function for an active lane, and the registers that it reads from an inactive lane.
fn transfers(code: &Code, segment: usize) -> (Transfer, Set) {
    let (mut on, mut off) = (Transfer::NOTHING, Set::EMPTY);
    for step in code.segments[segment].clone().rev() {
        for used in code
            .uses(step)
            .iter()
            .filter(|used| used.access == Access::Write)
        {
            used.registers().for_each(|index| on.then_remove(index));
        }
        code.reads(step).for_each(|index| on.then_add(index));
        if reads_idle_lanes(code, step) {
            off.extend(code.reads(step));
        }
    }
    (on, off)
}

/// For each segment, what may hold a value at its start, and what it writes.
///
/// A register that nothing has written yet is not live, even if its first write is a partial one. A register that is
/// read before any write is assumed to be an input.
fn filled(code: &Code, preloaded: Set) -> (Vec<Set>, Vec<Set>) {
    let writes: Vec<Set> = code
        .segments
        .iter()
        .map(|steps| steps.clone().flat_map(|step| code.writes(step)).collect())
        .collect();
    let mut filled = solve(&code.successors, Direction::Down, [], |segment, filled| {
        filled | writes[segment]
    });
    let mut inputs = preloaded;
    for (steps, mut filled) in code.segments.iter().zip(filled.iter().copied()) {
        for step in steps.clone() {
            for used in code
                .uses(step)
                .iter()
                .filter(|used| used.reads() && used.slot.is_some())
            {
                inputs.extend(used.registers().filter(|&index| !filled.contains(index)));
            }
            filled.extend(code.writes(step));
        }
    }
    filled.iter_mut().for_each(|filled| *filled |= inputs);
    (filled, writes)
}
