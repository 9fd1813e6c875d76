//! Propagation: what a function needs together with all that it can reach.
//!
//! Each strongly connected component is treated as one node, and these are visited callees first, so one pass computes
//! everything. The members of a cycle share one [`Usage`].

mod chains;
mod depth;
mod growth;
mod path;
mod stack;
#[cfg(test)]
mod tests;
mod usage;

pub(crate) use chains::CHAINED;
pub(crate) use growth::Growth;
pub(crate) use stack::stack_sum;
pub(crate) use usage::{Peak, Uncertainty, Usage};

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use self::chains::Chains;
use self::growth::GrowingPath;
use self::path::RealPath;
use crate::graph::{CallGraph, Callee, ComponentId, Components, Node, TargetSet};
use crate::program::{Function, FunctionId, Program, Source};

pub(crate) struct Solution {
    pub graph: CallGraph,
    pub components: Components,
    usage: Vec<Usage>,
    /// For each node, a call path that visits no function twice.
    real_paths: Vec<RealPath>,
    /// A deep call path to a recursion or an `alloca`, for each node that reaches one.
    growing_paths: FxHashMap<(Node, Growth), GrowingPath>,
    /// For the function of each growing path that recurses, the calls that lead from it back to it.
    trips: FxHashMap<FunctionId, Vec<Node>>,
    chains: Chains,
}

impl Solution {
    pub fn new(program: &Program, graph: CallGraph) -> Self {
        let components = Components::new(&graph.edges);
        let mut solution = Self {
            usage: Vec::with_capacity(components.callees_first().len()),
            real_paths: vec![RealPath::default(); graph.edges.node_count()],
            trips: FxHashMap::default(),
            chains: Chains::default(),
            growing_paths: FxHashMap::default(),
            graph,
            components,
        };
        for component in solution.components.callees_first() {
            let usage = solution.settle(program, component, |callee| Some(solution.usage(callee)));
            solution.usage.push(usage);
            solution.settle_real_paths(program, component);
            solution.settle_growing_paths(program, component);
        }
        solution
    }

    pub fn usage(&self, node: impl Into<Node>) -> &Usage {
        &self.usage[self.components.of(node.into()).index()]
    }

    /// The bytes of stack that `function` takes on some call path without recursing. Outside cycles that is the deepest
    /// path; within a cycle, where the deepest is NP-hard to find, it is just a deep path.
    pub fn real_path(&self, function: FunctionId) -> u64 {
        self.real_paths[function.index()].bytes
    }

    /// What `reached[0]` would need if no call led into `removed`. `reached` must list every node that it reaches.
    pub fn usage_without(
        &self,
        program: &Program,
        reached: &[Node],
        removed: ComponentId,
    ) -> Option<Usage> {
        let components: BTreeSet<_> = reached
            .iter()
            .map(|&node| self.components.of(node))
            .collect();
        let mut settled = FxHashMap::default();
        for component in components
            .into_iter()
            .filter(|&component| component != removed)
        {
            // Components are numbered callees first, so one numbered lower than `removed` cannot reach it: reuse its
            // usage.
            let usage = if component < removed {
                self.usage[component.index()]
            } else {
                self.settle(program, component, |callee| {
                    settled.get(&self.components.of(callee))
                })
            };
            settled.insert(component, usage);
        }
        settled.remove(&self.components.of(*reached.first()?))
    }

    pub fn is_cycle(&self, component: ComponentId) -> bool {
        self.components.is_cycle(&self.graph.edges, component)
    }

    pub fn functions(&self, component: ComponentId) -> impl Iterator<Item = FunctionId> + Clone {
        self.components
            .members(component)
            .iter()
            .filter_map(|&node| self.graph.function(node))
    }

    pub fn cycles(&self) -> impl Iterator<Item = ComponentId> {
        self.components
            .callees_first()
            .filter(|&component| self.is_cycle(component))
    }

    /// What each component would need if no call led into a function that `is_removed`, indexed by component.
    pub fn usages_without(
        &self,
        program: &Program,
        is_removed: impl Fn(Node) -> bool,
    ) -> Vec<Usage> {
        let mut settled = Vec::with_capacity(self.usage.len());
        for component in self.components.callees_first() {
            let usage = self.settle(program, component, |callee| {
                settled
                    .get(self.components.of(callee).index())
                    .filter(|_| !is_removed(callee))
            });
            settled.push(usage);
        }
        settled
    }

    fn calls_from(&self, component: ComponentId) -> impl Iterator<Item = (Node, Node)> {
        let members = self.components.members(component).iter();
        members.flat_map(|&from| self.graph.edges.neighbors(from).map(move |to| (from, to)))
    }

    fn ways_out(&self, component: ComponentId) -> impl Iterator<Item = (Node, Node)> {
        self.calls_from(component)
            .filter(move |&(_, to)| self.components.of(to) != component)
    }

    fn calls_within(&self, component: ComponentId) -> impl Iterator<Item = (Node, Node)> {
        self.calls_from(component)
            .filter(move |&(_, to)| self.components.of(to) == component)
    }

    /// The usage of a component and its callees. `usage_of` gives a callee's usage, or `None` to leave that call out.
    fn settle<'u>(
        &self,
        program: &Program,
        component: ComponentId,
        usage_of: impl Fn(Node) -> Option<&'u Usage>,
    ) -> Usage {
        let mut own = Usage::NOTHING;
        for &member in self.components.members(component) {
            match self.graph.callee(member) {
                Callee::Function(id) => own.join(&Usage::own(program, id), program),
                // The program takes no function's address, so the callee may be outside it. Mark the stack inexact,
                // which keeps what the compiler reserved.
                Callee::Set(TargetSet::ModuleMaximum) => own.stack.exact = false,
                Callee::Set(_) => {}
            }
        }
        let mut below = Usage::NOTHING;
        for (from, to) in self.ways_out(component) {
            let Some(mut callee) = usage_of(to).copied() else {
                continue;
            };
            callee.stack.way_out = Some((from, to));
            if !self.compiler_saw(program, from, to) {
                callee.unseen = callee.open;
            }
            // If the callee has a higher address than its caller, note that its frame may be uncounted. LLVM emits
            // known callees before their callers, so it probably did not know of this call.
            let address = |node| program[self.graph.function(node)?].address;
            if address(from).is_some() && address(from) < address(to) {
                callee.maybe_skipped_frame = callee.open.frame;
            }
            below.join(&callee, program);
        }
        for id in self.functions(component) {
            below.stack.bytes = below.stack.bytes.max(program[id].pointer_arguments.into());
        }
        if self.is_cycle(component) {
            self.stack_up_cycle(program, component, &mut own);
        }
        if own.recursion.is_some() && own.open.frame.or(below.open.frame).is_some() {
            own.trip_above_open_frame = own.stack.bytes;
        }
        let mut usage = own.above(below, program);
        self.end_coverage(program, component, &mut usage);
        usage
    }

    /// Marks the inexact needs of a component and its callees that the compiler's allocation cannot be trusted to
    /// cover, even if the compiler knew of every call.
    fn end_coverage(&self, program: &Program, component: ComponentId, usage: &mut Usage) {
        // If a manifest adds a frame, call or depth, treat inexact frames as uncovered. The compiler's stack size
        // leaves out those additions, so they would use up the room that it reserved for the callees' frames.
        let is_uncounted = |id| {
            let function: &Function = &program[id];
            let has_added_callees =
                !function.added_calls.is_empty() || function.declared_targets.is_some();
            function.frame.source == Some(Source::Manifest)
                || function.recursion_depth.is_some()
                || !function.frame.exact && has_added_callees
        };
        if self.functions(component).any(is_uncounted) {
            usage.unseen.frame = usage.open.frame;
        }
        if self
            .functions(component)
            .any(|id| !program[id].aliases.is_empty() && !program[id].is_kernel)
        {
            usage.maybe_skipped_frame = usage.open.frame;
        }
        // In a cycle of several functions, treat inexact registers and frames as uncovered: LLVM ignores one of the
        // calls and may miss that callee's needs. Hidden arguments and LDS stay covered, as it searches all calls for
        // them.
        if self.components.members(component).len() > 1 {
            usage.unseen = usage.unseen.with_figures_of(&usage.open);
        }
        let mut calls = self.calls_within(component);
        if !calls.all(|(from, to)| self.compiler_saw(program, from, to))
            || self
                .functions(component)
                .any(|id| program[id].may_hide_calls)
        {
            usage.unseen = usage.open;
        }
    }

    /// Whether the caller's compiler knew this call and its callee. Never true of a call through a pointer.
    fn compiler_saw(&self, program: &Program, from: Node, to: Node) -> bool {
        let call = self.graph.function(from).zip(self.graph.function(to));
        call.is_some_and(|(caller, callee)| program.compiler_saw(caller, callee))
    }

    /// Replaces `own.stack`, which holds the cycle's largest frame on entry, with the stack of the whole cycle.
    fn stack_up_cycle(&self, program: &Program, cycle: ComponentId, own: &mut Usage) {
        let members = self.functions(cycle).map(|id| &program[id]);
        let frame = |function: &Function| u64::from(function.frame.value);
        own.cycle = self.functions(cycle).min_by_key(|&id| &program[id].name);
        match self.declared_depth(program, cycle) {
            Some(depth) => {
                let guessed_members = self.guessed_members(program, cycle).into_iter();
                let frames = guessed_members.map(|id| frame(&program[id]));
                own.stack.bytes =
                    stack_sum(frames.chain([own.stack.bytes * u64::from(depth)]), None);
                own.stack.irreducible = own.stack.bytes;
            }
            None => {
                // Count each frame once, or as often as its declared depth, even though some cycle stays unbounded.
                let declared = |function: &Function| {
                    frame(function) * u64::from(function.recursion_depth.unwrap_or(1).max(1))
                };
                own.stack.bytes = stack_sum(members.clone().map(declared), None);
                own.stack.irreducible = members.map(frame).min().unwrap_or(0);
                own.recursion = own.cycle;
            }
        }
    }
}
