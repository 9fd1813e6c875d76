//! All that some functions can call, with the shortest chain to each.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::facts::FunctionId;
use crate::graph::{CallGraph, Node};

pub(super) struct Reach {
    /// The roots, and then the nearest first.
    pub nodes: Vec<Node>,
    callers: FxHashMap<Node, Option<Node>>,
}

impl Reach {
    pub fn from(graph: &CallGraph, roots: impl IntoIterator<Item = FunctionId>) -> Self {
        let mut reach = Self {
            nodes: Vec::new(),
            callers: FxHashMap::default(),
        };
        for root in roots {
            reach.add(root.into(), None);
        }
        let mut done = 0;
        while let Some(&caller) = reach.nodes.get(done) {
            for callee in graph.edges.neighbors(caller) {
                reach.add(callee, Some(caller));
            }
            done += 1;
        }
        reach
    }

    /// From a root to `to`, both included.
    pub fn chain(&self, to: Node) -> Vec<Node> {
        let caller = |node: &Node| *self.callers.get(node)?;
        let mut chain: Vec<_> = std::iter::successors(Some(to), caller).collect();
        chain.reverse();
        chain
    }

    fn add(&mut self, node: Node, caller: Option<Node>) {
        if let Entry::Vacant(entry) = self.callers.entry(node) {
            entry.insert(caller);
            self.nodes.push(node);
        }
    }
}
