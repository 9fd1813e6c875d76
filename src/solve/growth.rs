//! Call paths on which the stack grows past its fixed part.
//!
//! How far it grows is unknown. But if the runtime's stack has no room for the first recursion, or
//! for one byte of an `alloca`, it is too small for any use of them.

use rustc_hash::FxHashMap;

use super::{Solution, stack_sum};
use crate::graph::{ComponentId, Node};
use crate::program::{FunctionId, Program, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Growth {
    Alloca,
    Recursion,
}

/// A path that exists in the call graph.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GrowingPath {
    /// Its frames, with one byte for an `alloca` or one trip round a cycle.
    pub bytes: u64,
    pub growth: Growth,
    /// The function that has the `alloca`, or that is called again.
    pub function: FunctionId,
}

impl GrowingPath {
    fn below(self, frames: u64) -> Self {
        Self {
            bytes: stack_sum([frames], [self.bytes]),
            ..self
        }
    }
}

impl Solution {
    /// A deep one of the growing paths that start at `function`.
    pub fn growing_path(&self, function: FunctionId) -> Option<GrowingPath> {
        self.growing_paths.get(&function.into()).copied()
    }

    /// The component's real paths must be settled already.
    pub(super) fn settle_growing_paths(&mut self, program: &Program, component: ComponentId) {
        let deepest = |paths: &mut dyn Iterator<Item = GrowingPath>| {
            paths.max_by_key(|path| (path.bytes, path.growth, &program[path.function].name))
        };
        let members = self.components.members(component);
        let allocas = self
            .functions(component)
            .filter_map(|id| self.alloca_path(program, id));
        let below = self.ways_out(component).filter_map(|(from, to)| {
            let path = self.growing_paths.get(&to)?;
            Some(path.below(self.frame(program, from)))
        });
        // The members of a cycle reach each other, so each has at least the path of any other.
        let shared = deepest(&mut allocas.chain(below));
        let recursions = self.first_recursions(program, component);
        for &member in members {
            let own = recursions.get(&member).copied();
            if let Some(path) = deepest(&mut shared.into_iter().chain(own)) {
                self.growing_paths.insert(member, path);
            }
        }
    }

    fn alloca_path(&self, program: &Program, id: FunctionId) -> Option<GrowingPath> {
        // A frame that was taken from a descriptor already holds the room that its author left.
        let is_own_frame = program[id].frame.source != Some(Source::Descriptor);
        (program[id].dynamic_alloca && is_own_frame).then(|| GrowingPath {
            bytes: stack_sum([self.real_path(id)], [1]),
            growth: Growth::Alloca,
            function: id,
        })
    }

    /// For each member of a cycle with no declared depth, the path that goes to the member with the
    /// deepest way out, once round a cycle back to that one, and then out.
    fn first_recursions(
        &self,
        program: &Program,
        component: ComponentId,
    ) -> FxHashMap<Node, GrowingPath> {
        if !self.is_cycle(component) || self.declared_depth(program, component).is_some() {
            return FxHashMap::default();
        }
        let way_out = |id: FunctionId| self.path_out(program, id.into());
        let root = self
            .functions(component)
            .max_by_key(|&id| (way_out(id), &program[id].name));
        let Some(root) = root else {
            return FxHashMap::default();
        };
        let tree = self.callers_within(program, root.into());
        let mut frames_to_root = FxHashMap::default();
        for &caller in &tree.nodes {
            let rest = tree.before(caller).and_then(|it| frames_to_root.get(&it));
            let frames = rest.map_or(0, |&rest| stack_sum([self.frame(program, caller)], [rest]));
            frames_to_root.insert(caller, frames);
        }
        let callees = self.graph.edges.neighbors(root.into());
        let trip = stack_sum(
            [self.frame(program, root.into())],
            callees.filter_map(|callee| frames_to_root.get(&callee).copied()),
        );
        let from_root = GrowingPath {
            bytes: stack_sum([trip], [way_out(root)]),
            growth: Growth::Recursion,
            function: root,
        };
        frames_to_root
            .into_iter()
            .map(|(member, frames)| (member, from_root.below(frames)))
            .collect()
    }
}
