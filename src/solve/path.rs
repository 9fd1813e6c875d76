//! Real call paths: stack that a program takes without any recursion.
//!
//! Summing the frames of a cycle gives an estimate, which cannot prove that a stack is too small. The sizes computed
//! here can: each is the sum of the frames on a path that exists in the call graph.

use std::cmp::Reverse;

use petgraph::Direction;

use super::{Solution, stack_sum};
use crate::graph::{ComponentId, Node, Reach};
use crate::program::Program;

#[derive(Clone, Copy, Default)]
pub(super) struct RealPath {
    pub bytes: u64,
    /// The next callee on the path.
    pub next: Option<Node>,
}

impl Solution {
    /// The nodes of the path that [`Self::real_path`] measures, starting with `from` itself.
    pub fn real_chain(&self, from: Node) -> impl Iterator<Item = Node> {
        std::iter::successors(Some(from), |node| self.real_paths[node.index()].next)
    }

    pub(super) fn settle_real_paths(&mut self, program: &Program, component: ComponentId) {
        let members = self.components.members(component);
        for &member in members {
            self.real_paths[member.index()] = self.path_out(program, member);
        }
        if members.len() == 1 {
            return;
        }

        // Grow a tree of callers from the member with the deepest path out of the cycle. A path towards the root of a
        // tree repeats no function, so it involves no recursion.
        let name = |node| self.graph.function(node).map(|id| &program[id].name);
        let root = members
            .iter()
            .copied()
            .max_by_key(|&node| (self.real_paths[node.index()].bytes, name(node)));
        let Some(root) = root else { return };
        let tree = self.callers_within(program, root);
        for &caller in &tree.nodes {
            if let Some(callee) = tree.before(caller) {
                let through = self.path_through(program, caller, Some(callee));
                let path = &mut self.real_paths[caller.index()];
                if through.bytes > path.bytes {
                    *path = through;
                }
            }
        }
    }

    pub(super) fn frame(&self, program: &Program, node: Node) -> u64 {
        self.graph
            .function(node)
            .map_or(0, |id| program[id].frame.value.into())
    }

    /// The deepest real path from `node` whose first call leaves `node`'s component.
    pub(super) fn path_out(&self, program: &Program, node: Node) -> RealPath {
        let component = self.components.of(node);
        let callees = self.graph.edges.neighbors(node);
        let outside = callees.filter(|&callee| self.components.of(callee) != component);
        let bytes = |callee: Node| self.real_paths[callee.index()].bytes;
        let name = |node| self.graph.function(node).map(|id| &program[id].name);
        let deepest = (outside.filter(|&callee| bytes(callee) > 0))
            .max_by_key(|&callee| (bytes(callee), Reverse(name(callee))));
        self.path_through(program, node, deepest)
    }

    fn path_through(&self, program: &Program, node: Node, next: Option<Node>) -> RealPath {
        let below = next.map(|callee| self.real_paths[callee.index()].bytes);
        let bytes = stack_sum([self.frame(program, node)], below);
        RealPath { bytes, next }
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
