//! The one fixed-point solver: sets of registers flow along edges, and grow until nothing changes.

use std::collections::BTreeSet;

use super::set::Set;

/// Directed edges between nodes that are numbered from 0.
pub(super) struct Adjacency {
    starts: Vec<usize>,
    targets: Vec<u32>,
}

impl Adjacency {
    pub fn new(nodes: usize, pairs: impl Iterator<Item = (usize, usize)> + Clone) -> Self {
        let mut starts = vec![0; nodes + 1];
        pairs.clone().for_each(|(from, _)| starts[from] += 1);
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut targets = vec![0; total];
        for (from, to) in pairs {
            starts[from] -= 1;
            targets[starts[from]] = to as u32;
        }
        Self { starts, targets }
    }

    pub fn nodes(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn from(&self, node: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        let targets = &self.targets[self.starts[node]..self.starts[node + 1]];
        targets.iter().map(|&target| target as usize)
    }

    pub fn reversed(&self) -> Self {
        let pairs = (0..self.nodes()).flat_map(|from| self.from(from).map(move |to| (to, from)));
        Self::new(self.nodes(), pairs)
    }
}

/// What running some code does to a set: it takes out `removes`, then puts in `adds`.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub adds: Set,
    pub removes: Set,
}

impl Transfer {
    pub const NOTHING: Self = Self {
        adds: Set::EMPTY,
        removes: Set::EMPTY,
    };

    pub fn apply(&self, set: Set) -> Set {
        (set - self.removes) | self.adds
    }

    pub fn then_add(&mut self, index: usize) {
        self.adds.set(index, true);
        self.removes.set(index, false);
    }

    pub fn then_remove(&mut self, index: usize) {
        self.adds.set(index, false);
        self.removes.set(index, true);
    }
}

/// Which way sets mostly flow, by the nodes' numbers. It matters only for speed.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    Down,
    Up,
}

/// The set that flows into each node at the fixed point. `seeds` are the initial inputs.
pub(super) fn solve(
    edges: &Adjacency,
    direction: Direction,
    seeds: impl IntoIterator<Item = (usize, Set)>,
    transfer: impl Fn(usize, Set) -> Set,
) -> Vec<Set> {
    let mut inputs = vec![Set::EMPTY; edges.nodes()];
    for (node, set) in seeds {
        inputs[node] |= set;
    }
    let turn = |node| match direction {
        Direction::Down => node,
        Direction::Up => edges.nodes() - 1 - node,
    };
    let mut queue = Sweeps::of(0..edges.nodes());
    while let Some(node) = queue.pop().map(turn) {
        let output = transfer(node, inputs[node]);
        for next in edges.from(node) {
            let grown = inputs[next] | output;
            if grown != inputs[next] {
                inputs[next] = grown;
                queue.push(turn(next));
            }
        }
    }
    inputs
}

/// A work list that is emptied in rounds, each in rising order. An item that a loop sends back waits for the next
/// round. So the number of rounds grows with how deeply loops nest, not with how many there are.
pub(super) struct Sweeps<T> {
    this_round: BTreeSet<T>,
    next_round: BTreeSet<T>,
    last: Option<T>,
}

impl<T: Ord + Copy> Sweeps<T> {
    pub fn of(items: impl IntoIterator<Item = T>) -> Self {
        Self {
            this_round: items.into_iter().collect(),
            next_round: BTreeSet::new(),
            last: None,
        }
    }

    pub fn push(&mut self, item: T) {
        if Some(item) > self.last {
            self.this_round.insert(item)
        } else {
            self.next_round.insert(item)
        };
    }

    pub fn pop(&mut self) -> Option<T> {
        if self.this_round.is_empty() {
            std::mem::swap(&mut self.this_round, &mut self.next_round);
        }
        self.last = self.this_round.pop_first();
        self.last
    }
}
