//! Applies a manifest's recursion depths to a strongly connected component.
//!
//! A depth bounds only the cycles that pass through its function. A component may hold other cycles too, as when a set
//! of pointer targets joins two functions that each call themselves.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Solution;
use crate::graph::{Callee, ComponentId, Components, Edges, Node, TargetSet};
use crate::program::{FunctionId, Program};

impl Solution {
    /// The most frames of a component that are on the stack at once, if declared depths bound them.
    pub fn declared_depth(&self, program: &Program, component: ComponentId) -> Option<u32> {
        let declared = || {
            self.functions(component)
                .filter_map(|id| Some((program[id].recursion_depth?, id)))
        };
        let (largest, deepest) =
            declared().max_by_key(|&(depth, id)| (depth, &program[id].name))?;
        if !self.has_cycle_without(component, |id| id == deepest) {
            return Some(largest);
        }
        // Different cycles can be on the stack together, each to its own depth.
        let is_bounded =
            !self.has_cycle_without(component, |id| program[id].recursion_depth.is_some());
        is_bounded.then(|| {
            declared()
                .map(|(depth, _)| depth)
                .fold(0, u32::saturating_add)
        })
    }

    /// The functions that share a cycle with a declared depth only through guessed pointer targets. The manifest's
    /// author did not count them, so each may add one more frame to the stack.
    pub(super) fn guessed_members(
        &self,
        program: &Program,
        component: ComponentId,
    ) -> Vec<FunctionId> {
        let is_guess = |callee| matches!(callee, Callee::Set(set) if !matches!(set, TargetSet::Declared(_) | TargetSet::Table(_)));
        let (certain, nodes) = self.part_of(component, |callee| !is_guess(callee));
        let cycles = Components::new(&certain);
        let cycle_of = |id: FunctionId| cycles.of(nodes[&id.into()]);
        let declared = self
            .functions(component)
            .filter(|&id| program[id].recursion_depth.is_some());
        let counted: FxHashSet<_> = declared.map(cycle_of).collect();
        self.functions(component)
            .filter(|&id| !counted.contains(&cycle_of(id)))
            .collect()
    }

    fn has_cycle_without(
        &self,
        component: ComponentId,
        is_left_out: impl Fn(FunctionId) -> bool,
    ) -> bool {
        let (rest, _) = self.part_of(
            component,
            |callee| !matches!(callee, Callee::Function(id) if is_left_out(id)),
        );
        petgraph::algo::toposort(&rest, None).is_err()
    }

    /// The subgraph of a component's kept members, and a map from their nodes to the subgraph's.
    fn part_of(
        &self,
        component: ComponentId,
        is_kept: impl Fn(Callee) -> bool,
    ) -> (Edges, FxHashMap<Node, Node>) {
        let mut part = Edges::default();
        let members = self.components.members(component).iter().copied();
        let kept = members.filter(|&node| is_kept(self.graph.callee(node)));
        let nodes: FxHashMap<_, _> = kept.map(|node| (node, part.add_node(()))).collect();
        for (from, to) in self.calls_within(component) {
            if let Some((&from, &to)) = nodes.get(&from).zip(nodes.get(&to)) {
                part.add_edge(from, to, ());
            }
        }
        (part, nodes)
    }
}
