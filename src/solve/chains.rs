//! The chain of calls that explains a register count or stack size, for findings and explanations alike.
//!
//! A chain continues the same way from a function whichever kernel called it. So a solution has one table of next
//! callees for each resource, built on first use, and a chain is a walk through that table.

use std::sync::OnceLock;

use petgraph::Direction::Incoming;
use rustc_hash::FxHashMap;

use super::Solution;
use crate::graph::{Node, Reach};
use crate::program::Resource;

pub(crate) const CHAINED: [Resource; 4] = [
    Resource::Vgprs,
    Resource::Agprs,
    Resource::Sgprs,
    Resource::Scratch,
];

/// The tables, in the order of [`CHAINED`].
#[derive(Default)]
pub(super) struct Chains([OnceLock<Steps>; CHAINED.len()]);

struct Steps {
    /// (caller, callee) pairs, with the last calls of a chain first.
    calls: Vec<(Node, Node)>,
    next: FxHashMap<Node, Node>,
}

impl Solution {
    /// The calls from `from` to the function that sets its count of `resource`; for scratch, the deepest path.
    pub fn chain_behind(&self, resource: Resource, from: Node) -> impl Iterator<Item = Node> {
        let steps = self.steps(resource);
        std::iter::successors(Some(from), move |node| steps?.next.get(node).copied())
    }

    /// Every call on any chain for `resource`. A call is listed after the calls that follow it in a chain.
    pub fn calls_behind(&self, resource: Resource) -> &[(Node, Node)] {
        self.steps(resource).map_or(&[], |steps| &steps.calls)
    }

    fn steps(&self, resource: Resource) -> Option<&Steps> {
        let table = &self.chains.0[CHAINED.iter().position(|&it| it == resource)?];
        Some(table.get_or_init(|| {
            let calls = match resource {
                Resource::Scratch => self.down_the_stack(),
                _ => self.to_the_setters(resource),
            };
            let next = calls.iter().copied().collect();
            Steps { calls, next }
        }))
    }

    /// The calls on the shortest paths to the functions that set a register count.
    fn to_the_setters(&self, resource: Resource) -> Vec<(Node, Node)> {
        let setter = |node: Node| self.usage(node).peak(resource).set_by.map(Node::from);
        let nodes = self.graph.edges.node_indices();
        let setters = nodes.filter_map(|node| setter(node).filter(|&other| other != node));
        self.towards(setters, |caller, callee| setter(caller) == setter(callee))
    }

    /// The calls on the deepest stack paths. A path crosses a cycle by the shortest route to the call that leaves it.
    fn down_the_stack(&self) -> Vec<(Node, Node)> {
        let mut calls = Vec::new();
        for component in self.components.callees_first() {
            let Some((from, to)) = self.usage[component.index()].stack.way_out else {
                continue;
            };
            calls.push((from, to));
            if self.components.members(component).len() > 1 {
                let is_member = |caller, _| self.components.of(caller) == component;
                calls.extend(self.towards([from], is_member));
            }
        }
        calls
    }

    fn towards(
        &self,
        goals: impl IntoIterator<Item = Node>,
        follows: impl Fn(Node, Node) -> bool + Copy,
    ) -> Vec<(Node, Node)> {
        let tree = Reach::new(goals, |callee| {
            let callers = self.graph.edges.neighbors_directed(callee, Incoming);
            callers.filter(move |&caller| follows(caller, callee))
        });
        let calls = tree.nodes.iter();
        Vec::from_iter(calls.filter_map(|&node| Some((node, tree.before(node)?))))
    }
}
