//! Real call paths: stack that a program takes without any recursion.
//!
//! One trip round a cycle is an upper estimate and proves nothing. These figures are the opposite:
//! each is the sum of the frames on a path that exists.

use petgraph::Direction;

use super::{Solution, stack_sum};
use crate::graph::{ComponentId, Node, Reach};
use crate::program::Program;

impl Solution {
    pub(super) fn settle_real_paths(&mut self, program: &Program, component: ComponentId) {
        let graph = &self.graph;
        let frame = |node| {
            graph
                .function(node)
                .map_or(0, |id| program[id].frame.value.into())
        };
        let inside = |node: &Node| self.components.of(*node) == component;
        let members = self.components.members(component);
        let paths = &mut self.real_paths;

        for &member in members {
            let outside = graph.edges.neighbors(member).filter(|node| !inside(node));
            paths[member.index()] =
                stack_sum([frame(member)], outside.map(|callee| paths[callee.index()]));
        }
        if members.len() == 1 {
            return;
        }

        // Grow a tree of callers from the member with the deepest way out. A path towards the root
        // of a tree repeats no function.
        let name = |node| graph.function(node).map(|id| &program[id].name);
        let root = members
            .iter()
            .copied()
            .max_by_key(|&node| (paths[node.index()], name(node)));
        let tree = Reach::new(root, |callee| {
            let mut callers: Vec<_> = graph
                .edges
                .neighbors_directed(callee, Direction::Incoming)
                .filter(inside)
                .collect();
            callers.sort_by_key(|&node| name(node));
            callers
        });
        for &caller in &tree.nodes {
            if let Some(callee) = tree.before(caller) {
                let through = stack_sum([frame(caller)], [paths[callee.index()]]);
                paths[caller.index()] = paths[caller.index()].max(through);
            }
        }
    }
}
