//! Propagation: what a function needs together with all that it can reach.
//!
//! Cycles are shrunk to points, and the points are visited callees first, so one pass settles
//! everything. The members of a cycle share one [`Usage`].

mod path;
#[cfg(test)]
mod tests;
mod usage;

pub(crate) use usage::{Peak, Usage};

use crate::facts::{Function, FunctionId, Program};
use crate::graph::{CallGraph, Callee, ComponentId, Components, Node, TargetSet};

pub(crate) struct Solution {
    pub graph: CallGraph,
    pub components: Components,
    usage: Vec<Usage>,
    /// For each node, the stack of a call path that visits no function twice.
    real_paths: Vec<u64>,
}

impl Solution {
    pub fn new(program: &Program, graph: CallGraph) -> Self {
        let components = Components::new(&graph.edges);
        let mut solution = Self {
            usage: Vec::with_capacity(components.callees_first().len()),
            real_paths: vec![0; graph.edges.node_count()],
            graph,
            components,
        };
        for component in solution.components.callees_first() {
            let usage = solution.settle(program, component);
            solution.usage.push(usage);
            solution.settle_real_paths(program, component);
        }
        solution
    }

    pub fn usage(&self, node: impl Into<Node>) -> &Usage {
        &self.usage[self.components.of(node.into()).index()]
    }

    /// Stack that `function` takes on some path without recursing. Outside cycles this is the
    /// deepest path; within one, where the deepest is NP-hard to find, it is a deep one.
    pub fn real_path(&self, function: FunctionId) -> u64 {
        self.real_paths[function.index()]
    }

    pub fn is_cycle(&self, component: ComponentId) -> bool {
        self.components.is_cycle(&self.graph.edges, component)
    }

    /// The functions of a component, without its target sets.
    pub fn functions(&self, component: ComponentId) -> impl Iterator<Item = FunctionId> + Clone {
        (self.components.members(component).iter()).filter_map(|&node| self.graph.function(node))
    }

    pub fn cycles(&self) -> impl Iterator<Item = ComponentId> {
        (self.components.callees_first()).filter(|&component| self.is_cycle(component))
    }

    /// The calls that make up the stack of `from`, starting with `from` itself.
    pub fn deepest_chain(&self, from: Node) -> Vec<Node> {
        let mut chain = Vec::new();
        let mut node = from;
        while let Some((caller, callee)) = self.usage(node).stack.way_out {
            chain.extend(self.graph.chain(node, caller));
            node = callee;
        }
        chain.push(node);
        chain
    }

    /// The edges that leave a component.
    fn ways_out(&self, component: ComponentId) -> impl Iterator<Item = (Node, Node)> {
        (self.components.members(component).iter())
            .flat_map(|&from| self.graph.edges.neighbors(from).map(move |to| (from, to)))
            .filter(move |&(_, to)| self.components.of(to) != component)
    }

    fn settle(&self, program: &Program, component: ComponentId) -> Usage {
        let mut own = Usage::NOTHING;
        for &member in self.components.members(component) {
            match self.graph.callee(member) {
                Callee::Function(id) => own.join(&Usage::own(program, id), program),
                // The pointer came from outside, so the compiler's allowance for it must stay.
                Callee::Set(TargetSet::ModuleMaximum) => own.stack.exact = false,
                Callee::Set(_) => {}
            }
        }
        let mut below = Usage::NOTHING;
        for (from, to) in self.ways_out(component) {
            let mut callee = *self.usage(to);
            callee.stack.way_out = Some((from, to));
            below.join(&callee, program);
        }
        if self.is_cycle(component) {
            self.stack_up_cycle(program, component, &mut own);
        }
        own.above(below, program)
    }

    /// Turns the largest frame of a cycle into the stack of the cycle itself.
    fn stack_up_cycle(&self, program: &Program, cycle: ComponentId, own: &mut Usage) {
        let members = self.functions(cycle).map(|id| &program[id]);
        let frame = |function: &Function| u64::from(function.frame.value);
        own.cycle = self.functions(cycle).min_by_key(|&id| &program[id].name);
        // Of several declared depths, the largest is the one that cannot be too small.
        match members.clone().filter_map(|f| f.recursion_depth).max() {
            Some(depth) => {
                own.stack.bytes *= u64::from(depth);
                own.stack.irreducible = own.stack.bytes;
            }
            None => {
                own.stack.bytes = members.clone().map(frame).sum();
                own.stack.irreducible = members.map(frame).min().unwrap_or(0);
                own.recursion = own.cycle;
            }
        }
    }
}
