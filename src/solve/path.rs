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
        let members = self.components.members(component);
        for &member in members {
            self.real_paths[member.index()] = self.path_out(program, member);
        }
        if members.len() == 1 {
            return;
        }

        // Grow a tree of callers from the member with the deepest way out. A path towards the root
        // of a tree repeats no function.
        let name = |node| self.graph.function(node).map(|id| &program[id].name);
        let root = members
            .iter()
            .copied()
            .max_by_key(|&node| (self.real_paths[node.index()], name(node)));
        let Some(root) = root else { return };
        let tree = self.callers_within(program, root);
        for &caller in &tree.nodes {
            if let Some(callee) = tree.before(caller) {
                let below = self.real_paths[callee.index()];
                let through = stack_sum([self.frame(program, caller)], [below]);
                let path = &mut self.real_paths[caller.index()];
                *path = through.max(*path);
            }
        }
    }

    pub(super) fn frame(&self, program: &Program, node: Node) -> u64 {
        self.graph
            .function(node)
            .map_or(0, |id| program[id].frame.value.into())
    }

    /// The deepest real path from `node` that leaves its component at once.
    pub(super) fn path_out(&self, program: &Program, node: Node) -> u64 {
        let component = self.components.of(node);
        let callees = self.graph.edges.neighbors(node);
        let outside = callees.filter(|&callee| self.components.of(callee) != component);
        stack_sum(
            [self.frame(program, node)],
            outside.map(|callee| self.real_paths[callee.index()]),
        )
    }

    /// The members of `root`'s component, as a tree of the calls that lead to it.
    pub(super) fn callers_within(&self, program: &Program, root: Node) -> Reach<Node> {
        let component = self.components.of(root);
        Reach::new([root], |callee| {
            let mut callers: Vec<_> = self
                .graph
                .edges
                .neighbors_directed(callee, Direction::Incoming)
                .filter(|&caller| self.components.of(caller) == component)
                .collect();
            callers.sort_by_key(|&node| self.graph.function(node).map(|id| &program[id].name));
            callers
        })
    }
}
