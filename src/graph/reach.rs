//! Breadth-first search: the nodes that some roots reach, with the shortest chain to each.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use rustc_hash::FxHashMap;

pub(crate) struct Reach<N> {
    /// The nodes found: the roots, and then the others by rising distance.
    pub nodes: Vec<N>,
    /// Each node's predecessor. A map, because a slot for every node would cost each small search the whole graph.
    reached_from: FxHashMap<N, Option<N>>,
}

impl<N: Copy + Eq + Hash> Reach<N> {
    /// Searches from the roots. `next` gives a node's successors.
    pub fn new<I: IntoIterator<Item = N>>(
        roots: impl IntoIterator<Item = N>,
        next: impl FnMut(N) -> I,
    ) -> Self {
        Self::search(roots, next, |_| false).0
    }

    /// The shortest chain from `root` to a node that is `wanted`, both included. Empty if there is none.
    pub fn chain_until<I: IntoIterator<Item = N>>(
        root: N,
        next: impl FnMut(N) -> I,
        wanted: impl Fn(N) -> bool,
    ) -> Vec<N> {
        let (reach, found) = Self::search([root], next, wanted);
        found.map_or_else(Vec::new, |node| reach.chain(node))
    }

    pub fn contains(&self, node: N) -> bool {
        self.reached_from.contains_key(&node)
    }

    /// The node before this one on its chain. A root has none.
    pub fn before(&self, node: N) -> Option<N> {
        *self.reached_from.get(&node)?
    }

    /// The shortest chain of nodes from a root to `to`, both included.
    pub fn chain(&self, to: N) -> Vec<N> {
        let mut chain: Vec<_> =
            std::iter::successors(Some(to), |&node| self.before(node)).collect();
        chain.reverse();
        chain
    }

    fn search<I: IntoIterator<Item = N>>(
        roots: impl IntoIterator<Item = N>,
        mut next: impl FnMut(N) -> I,
        wanted: impl Fn(N) -> bool,
    ) -> (Self, Option<N>) {
        let mut reach = Self {
            nodes: Vec::new(),
            reached_from: FxHashMap::default(),
        };
        roots.into_iter().for_each(|root| reach.add(root, None));
        let mut done = 0;
        while let Some(&node) = reach.nodes.get(done) {
            if wanted(node) {
                return (reach, Some(node));
            }
            next(node)
                .into_iter()
                .for_each(|to| reach.add(to, Some(node)));
            done += 1;
        }
        (reach, None)
    }

    fn add(&mut self, node: N, from: Option<N>) {
        if let Entry::Vacant(entry) = self.reached_from.entry(node) {
            entry.insert(from);
            self.nodes.push(node);
        }
    }
}
