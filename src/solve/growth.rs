//! Call paths on which the stack grows past its fixed part.
//!
//! The final size is unknown. But a stack with no room for one recursive call, or for one byte of an `alloca`,
//! overflows as soon as that code runs.

use rustc_hash::FxHashMap;

use super::{Solution, stack_sum};
use crate::graph::{ComponentId, Node};
use crate::program::{FunctionId, Program, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Growth {
    Alloca,
    Recursion,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct GrowingPath {
    /// The sum of the path's frames, plus one byte for an `alloca` or one trip round a cycle.
    pub bytes: u64,
    pub growth: Growth,
    /// The function that has the `alloca`, or that is called again.
    pub function: FunctionId,
    /// The callee on the way to `function`.
    next: Option<Node>,
}

impl Solution {
    /// A deep path, not necessarily the deepest, that starts at `function` and has this kind of growth.
    pub fn growing_path(&self, function: FunctionId, growth: Growth) -> Option<GrowingPath> {
        self.growing_paths.get(&(function.into(), growth)).copied()
    }

    /// The calls whose frames make up `path`, which starts at `from`.
    pub fn growing_chain(
        &self,
        program: &Program,
        from: FunctionId,
        path: GrowingPath,
    ) -> Vec<Node> {
        let next = |&node: &Node| self.growing_paths.get(&(node, path.growth))?.next;
        let mut chain = Vec::from_iter(std::iter::successors(Some(from.into()), next));
        let function = Node::from(path.function);
        let rest = match path.growth {
            Growth::Alloca => self.real_paths[function.index()],
            Growth::Recursion => {
                chain.extend(&self.trips[&path.function]);
                self.path_out(program, function)
            }
        };
        chain.extend(rest.next.into_iter().flat_map(|next| self.real_chain(next)));
        chain
    }

    /// Finds a component's paths to a recursion or an `alloca`. Its `real_paths` must be computed already.
    pub(super) fn settle_growing_paths(&mut self, program: &Program, component: ComponentId) {
        let allocas = self
            .functions(component)
            .filter_map(|id| self.alloca_path(program, id));
        let alloca = allocas.max_by_key(|path| (path.bytes, &program[path.function].name));
        let recursion = self.first_recursion(program, component);
        for (growth, own) in [(Growth::Alloca, alloca), (Growth::Recursion, recursion)] {
            if own.is_none() && self.growing_paths.is_empty() {
                continue;
            }
            let below = self.ways_out(component).filter_map(|(from, to)| {
                Some((from, self.growing_through(program, from, to, growth)?))
            });
            let all = own
                .map(|path| (path.function.into(), path))
                .into_iter()
                .chain(below);
            let Some((root, path)) =
                all.max_by_key(|(_, path)| (path.bytes, &program[path.function].name))
            else {
                continue;
            };
            self.growing_paths.insert((root, growth), path);
            if !self.is_cycle(component) {
                continue;
            }
            // Every member of the cycle reaches `root`, so extend `root`'s path back to each of them.
            let tree = self.callers_within(program, root);
            for &caller in &tree.nodes {
                let callee = tree.before(caller);
                let path = callee.and_then(|it| self.growing_through(program, caller, it, growth));
                self.growing_paths
                    .extend(path.map(|path| ((caller, growth), path)));
            }
        }
    }

    fn growing_through(
        &self,
        program: &Program,
        caller: Node,
        callee: Node,
        growth: Growth,
    ) -> Option<GrowingPath> {
        let below = *self.growing_paths.get(&(callee, growth))?;
        Some(GrowingPath {
            bytes: stack_sum([self.frame(program, caller)], [below.bytes]),
            next: Some(callee),
            ..below
        })
    }

    fn alloca_path(&self, program: &Program, id: FunctionId) -> Option<GrowingPath> {
        // Skip a frame size taken from a descriptor: it already includes the author's room for the `alloca`.
        let is_own_frame = program[id].frame.source != Some(Source::Descriptor);
        (program[id].dynamic_alloca && is_own_frame).then(|| GrowingPath {
            bytes: stack_sum([self.real_path(id)], [1]),
            growth: Growth::Alloca,
            function: id,
            next: None,
        })
    }

    /// In a cycle with no declared depth, the path from the member with the deepest way out, once round a cycle back
    /// to it, and then out.
    fn first_recursion(
        &mut self,
        program: &Program,
        component: ComponentId,
    ) -> Option<GrowingPath> {
        if !self.is_cycle(component) || self.declared_depth(program, component).is_some() {
            return None;
        }
        let way_out = |id: FunctionId| self.path_out(program, id.into()).bytes;
        let root =
            (self.functions(component)).max_by_key(|&id| (way_out(id), &program[id].name))?;
        let tree = self.callers_within(program, root.into());
        let mut frames_to_root = FxHashMap::default();
        for &caller in &tree.nodes {
            let rest = tree.before(caller).and_then(|it| frames_to_root.get(&it));
            let frames = rest.map_or(0, |&rest| stack_sum([self.frame(program, caller)], [rest]));
            frames_to_root.insert(caller, frames);
        }
        let callees = self.graph.edges.neighbors(root.into());
        let (frames, first) = callees
            .filter_map(|it| Some((*frames_to_root.get(&it)?, it)))
            .max()?;
        let trip = stack_sum([self.frame(program, root.into())], [frames]);
        let bytes = stack_sum([trip], [way_out(root)]);
        let back = std::iter::successors(Some(first), |&node| tree.before(node));
        self.trips.insert(root, back.collect());
        Some(GrowingPath {
            bytes,
            growth: Growth::Recursion,
            function: root,
            next: None,
        })
    }
}
