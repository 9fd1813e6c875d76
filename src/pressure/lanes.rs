//! The control-flow graph of a single lane.
//!
//! A wave runs both sides of a divergent branch, but a lane runs one, and sits out the other with
//! its registers untouched. So vector registers are solved on a graph whose nodes say, for each
//! segment, whether the lane is on. It is built by following the lane's bit through EXEC and the
//! saved masks. Lanes that were switched off at different places are kept apart, so that each wakes
//! only where its own mask is restored. Where a bit is not known, both cases are followed.

use super::code::Code;
use super::dataflow::{Adjacency, Sweeps};
use super::masks::{BitAssignment, BitPlace, BitPlaces, BitSource, Masks, Switch};
use crate::isa::Op;
use crate::target::Wave;

/// The most nodes that one segment keeps apart, which bounds the work. Further histories become `Pooled`.
const KINDS_PER_SEGMENT: usize = 48;

pub(super) struct Lanes {
    /// The graph's nodes, each a segment of code with the lane on or off, in the order of their segments.
    pub nodes: Vec<LaneNode>,
    pub predecessors: Adjacency,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct LaneNode {
    pub segment: usize,
    pub is_on: bool,
    history: History,
}

impl LaneNode {
    /// A lane that has been off since the function's entry holds none of the function's values.
    pub fn holds_values(&self) -> bool {
        self.is_on || self.history != History::NeverOn
    }
}

/// How a lane came to be on or off. Lanes with different histories get different nodes. Merging
/// them would still be sound but less precise; these cases are enough for compiled code.
#[derive(Clone, Copy, PartialEq, Eq)]
enum History {
    Running,
    /// Just woken for an `else`, while the lanes of the `then` may still be on.
    Woken,
    NeverOn,
    /// Off at the entry, and since woken for whole-wave work.
    Borrowed,
    /// Switched off at the end of this segment.
    OffAt(usize),
    Pooled,
}

/// Whether the lane's own bit is known to be 1, or known to be 0, in each place that can hold a lane mask.
#[derive(Clone, Copy, PartialEq, Eq)]
struct KnownBits {
    ones: BitPlaces,
    zeros: BitPlaces,
}

impl KnownBits {
    const NOTHING: Self = Self {
        ones: BitPlaces::EMPTY,
        zeros: BitPlaces::EMPTY,
    };

    fn allows(&self, source: BitSource, bit: bool) -> bool {
        match source {
            BitSource::Constant(constant) => constant == bit,
            BitSource::Place(place) if bit => !self.zeros.contains(place),
            BitSource::Place(place) => !self.ones.contains(place),
            BitSource::Unknown => true,
        }
    }

    fn set(&mut self, place: BitPlace, bit: Option<bool>) {
        self.ones.set(place, bit == Some(true));
        self.zeros.set(place, bit == Some(false));
    }

    fn in_common(self, other: Self) -> Self {
        Self {
            ones: self.ones & other.ones,
            zeros: self.zeros & other.zeros,
        }
    }

    /// The source bits, consistent with what is known, for which an assignment gives `result`.
    fn causes(&self, of: &BitAssignment, result: bool) -> impl Iterator<Item = [bool; 2]> {
        let cases = [[false, false], [false, true], [true, false], [true, true]];
        cases.into_iter().filter(move |&[a, b]| {
            of.logic.can_give(result, a, b)
                && self.allows(of.from[0], a)
                && self.allows(of.from[1], b)
        })
    }

    /// What is known after an assignment that gives `result`. `None` if that result is impossible.
    fn given(&self, assignment: &BitAssignment, result: bool) -> Option<Self> {
        let cases = self.causes(assignment, result).map(|bits| {
            let mut known = *self;
            for (source, bit) in assignment.from.into_iter().zip(bits) {
                if let BitSource::Place(place) = source {
                    known.set(place, Some(bit));
                }
            }
            known.set(assignment.to, Some(result));
            known
        });
        cases.reduce(Self::in_common)
    }

    /// Adds to `outcomes` each way in which the assignments can end.
    fn run(mut self, assignments: &[BitAssignment], outcomes: &mut Vec<Self>) {
        for (index, assignment) in assignments.iter().enumerate() {
            let [zero, one] =
                [false, true].map(|bit| self.causes(assignment, bit).next().is_some());
            // A segment has at most three decisions, which bounds the recursion.
            if assignment.decides && zero && one {
                for known in [false, true].map(|bit| self.given(assignment, bit)) {
                    known
                        .into_iter()
                        .for_each(|k| k.run(&assignments[index + 1..], outcomes));
                }
                return;
            }
            self.set(assignment.to, (zero != one).then_some(one));
        }
        outcomes.push(self);
    }
}

struct GrowingNode {
    node: LaneNode,
    known: KnownBits,
    is_due: bool,
    /// Each successor is a segment and an index among that segment's nodes.
    successors: Vec<(usize, usize)>,
}

impl Lanes {
    pub fn new(code: &Code) -> Self {
        let halves = if code.flow.wave == Wave::W64 { 2 } else { 1 };
        let graphs: Vec<_> = (0..halves)
            .map(|half| follow(code, &Masks::new(code, half)))
            .collect();
        let mut nodes = Vec::new();
        let mut firsts = vec![Vec::new(); halves];
        for segment in 0..code.segments.len() {
            for (graph, firsts) in graphs.iter().zip(&mut firsts) {
                firsts.push(nodes.len());
                nodes.extend(graph[segment].iter().map(|growing| growing.node));
            }
        }
        let mut edges = Vec::new();
        for (graph, firsts) in graphs.iter().zip(&firsts) {
            for (kinds, &first) in graph.iter().zip(firsts) {
                for (from, growing) in (first..).zip(kinds) {
                    let successors = growing.successors.iter();
                    edges.extend(successors.map(|&(segment, at)| (firsts[segment] + at, from)));
                }
            }
        }
        Self {
            predecessors: Adjacency::new(nodes.len(), edges.iter().copied()),
            nodes,
        }
    }
}

/// The nodes of each segment, for a lane in one half of the wave.
fn follow(code: &Code, masks: &Masks) -> Vec<Vec<GrowingNode>> {
    let mut graph: Vec<Vec<GrowingNode>> = code.segments.iter().map(|_| Vec::new()).collect();
    for &segment in &code.entries {
        for (is_on, history) in [(true, History::Running), (false, History::NeverOn)] {
            let mut known = KnownBits::NOTHING;
            known.set(masks.exec, Some(is_on));
            let node = LaneNode {
                segment,
                is_on,
                history,
            };
            arrive(&mut graph[segment], node, known);
        }
    }
    let mut queue = Sweeps::of(code.entries.iter().copied());
    let mut outcomes = Vec::new();
    while let Some(segment) = queue.pop() {
        let empty_only = taken_with_no_lanes(code, segment);
        for at in 0..graph[segment].len() {
            let GrowingNode { node, known, .. } = graph[segment][at];
            if !std::mem::take(&mut graph[segment][at].is_due) {
                continue;
            }
            known.run(masks.of(segment), &mut outcomes);
            let mut successors = std::mem::take(&mut graph[segment][at].successors);
            successors.clear();
            for known in outcomes.drain(..) {
                let is_on = known.ones.contains(masks.exec);
                let history = history_after(node, is_on, masks);
                let onward = code.successors.from(segment);
                for segment in onward.filter(|&next| !is_on || Some(next) != empty_only) {
                    let node = LaneNode {
                        segment,
                        is_on,
                        history,
                    };
                    let at = arrive(&mut graph[segment], node, known);
                    successors.push((segment, at));
                    if graph[segment][at].is_due {
                        queue.push(segment);
                    }
                }
            }
            graph[segment][at].successors = successors;
        }
    }
    graph
}

/// Merges a lane into the nodes of its segment, and returns its position among them.
fn arrive(kinds: &mut Vec<GrowingNode>, mut node: LaneNode, known: KnownBits) -> usize {
    let find = |kinds: &[GrowingNode], node| kinds.iter().position(|kind| kind.node == node);
    let mut found = find(kinds, node);
    if found.is_none() && kinds.len() >= KINDS_PER_SEGMENT && node.history != History::Running {
        node.history = History::Pooled;
        found = find(kinds, node);
    }
    let Some(at) = found else {
        kinds.push(GrowingNode {
            node,
            known,
            is_due: true,
            successors: Vec::new(),
        });
        return kinds.len() - 1;
    };
    let common = kinds[at].known.in_common(known);
    kinds[at].is_due |= common != kinds[at].known;
    kinds[at].known = common;
    at
}

fn history_after(node: LaneNode, is_on: bool, masks: &Masks) -> History {
    use History::*;
    let wakes = is_on && !node.is_on;
    match (node.history, masks.switch(node.segment)) {
        (history, Switch::None) => history,
        (Running | Woken, _) if is_on => Running,
        (Running | Woken, _) => OffAt(node.segment),
        // Whole-wave code enables a lane only briefly, and then restores its earlier state.
        (NeverOn, Switch::WholeWave) if wakes => Borrowed,
        (OffAt(at), _) if wakes && masks.switch(at) == Switch::WholeWave => Running,
        (_, Switch::Saving) if wakes => Woken,
        (_, Switch::Plain) if wakes => Running,
        (history, _) => history,
    }
}

/// The successor that a branch on EXEC takes only when no lane is on.
fn taken_with_no_lanes(code: &Code, segment: usize) -> Option<usize> {
    let last = code.at(code.segments[segment].clone().next_back()?);
    let mut successors = code.successors.from(segment);
    if last.instruction.op() != Op::BranchIf || successors.len() != 2 {
        return None;
    }
    match last.instruction.mnemonic() {
        "s_cbranch_execz" => successors.find(|&next| next != segment + 1),
        "s_cbranch_execnz" => Some(segment + 1),
        _ => None,
    }
}
