//! Real call paths: stack that a program takes without any recursion.
//!
//! One trip round a cycle is an upper estimate and proves nothing. These figures are the opposite:
//! each is the sum of the frames on a path that exists.

use std::collections::VecDeque;

use petgraph::Direction;
use rustc_hash::FxHashSet;

use super::Solution;
use crate::facts::Program;
use crate::graph::{ComponentId, Node};

impl Solution {
    pub(super) fn settle_real_paths(&mut self, program: &Program, component: ComponentId) {
        let graph = &self.graph;
        let frame = |node| (graph.function(node)).map_or(0, |id| program[id].frame.value.into());
        let inside = |node: &Node| self.components.of(*node) == component;
        let members = self.components.members(component);
        let paths = &mut self.real_paths;

        for &member in members {
            let outside = graph.edges.neighbors(member).filter(|node| !inside(node));
            let deepest = outside.map(|callee| paths[callee.index()]).max();
            paths[member.index()] = deepest.unwrap_or(0).saturating_add(frame(member));
        }
        if members.len() == 1 {
            return;
        }

        // Grow a tree of callers from the member with the deepest way out. A path towards the root
        // of a tree repeats no function.
        let name = |node| graph.function(node).map(|id| &program[id].name);
        let root = (members.iter().copied()).max_by_key(|&node| (paths[node.index()], name(node)));
        let mut seen = FxHashSet::from_iter(root);
        let mut queue = VecDeque::from_iter(root);
        let mut callers = Vec::new();
        while let Some(callee) = queue.pop_front() {
            let incoming = graph.edges.neighbors_directed(callee, Direction::Incoming);
            callers.extend(incoming.filter(|node| inside(node) && seen.insert(*node)));
            callers.sort_by_key(|&node| name(node));
            for caller in callers.drain(..) {
                let through = paths[callee.index()].saturating_add(frame(caller));
                paths[caller.index()] = paths[caller.index()].max(through);
                queue.push_back(caller);
            }
        }
    }
}
