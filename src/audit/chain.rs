//! Finds the chains of calls that a fault shows.

use std::cell::{Cell, OnceCell, RefCell};
use std::cmp::Reverse;

use petgraph::Direction::Incoming;
use rustc_hash::FxHashMap;

use super::KernelCase;
use super::fault::{Blame, CallChain, Counting, Culprit, Part};
use super::lds_origin::LdsBelow;
use crate::elf::hidden::HiddenSet;
use crate::graph::{CallGraph, Callee, Node, Reach, TargetSet};
use crate::program::{
    CompilationId, Function, FunctionId, LdsTrap, Modes, Program, Resource, UnitId, VariableId,
    VariableKind,
};
use crate::solve::Solution;

/// The most variables that an error lists, largest first.
const LISTED_VARIABLES: usize = 32;

/// State shared by the searches of one call graph. A search per kernel would take quadratic time, so the work is
/// limited. Once `effort` is spent, chains show only their ends and kernels share search results.
pub(super) struct Searches {
    /// How many more nodes and calls may be visited.
    effort: Cell<usize>,
    /// For each kind of function sought, a map from each node to the nearest such function.
    nearest: RefCell<FxHashMap<Sought, NearestTo>>,
    pub(super) foreign_lds: RefCell<FxHashMap<KernelView, Option<FunctionId>>>,
    /// For each call graph component, which objects fixed the LDS addresses that it and its callees use.
    pub(super) lds_origins: OnceCell<Vec<LdsBelow>>,
    pub(super) has_declared_depths: bool,
}

type NearestTo = FxHashMap<Node, FunctionId>;

/// A kernel's unit, graph successors and direct callees. Kernels that agree in these reach the same functions.
pub(super) type KernelView = (Option<UnitId>, Vec<Node>, Vec<FunctionId>);

/// A kind of function that a fault points to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Sought {
    Assuming(Modes),
    Reading(HiddenSet),
    MaybeReading,
    BakedLdsOf(Option<UnitId>),
    /// A function that shows that the compiler overlooked a use of LDS.
    MissedLds {
        kernel_has_none: bool,
    },
    /// A function that may trap in place of an LDS access, outside this compilation and not using another unit's LDS.
    UnseenTrap(Option<CompilationId>, Option<UnitId>),
    User(VariableId),
}

impl Sought {
    pub(super) fn is(self, function: &Function) -> bool {
        match self {
            Self::Assuming(mode) => function.assumes.meets(mode),
            Self::Reading(arguments) => function.hidden_reads.evident.meets(arguments),
            Self::MaybeReading => function.hidden_reads.may_read_any,
            Self::BakedLdsOf(unit) => function.has_baked_lds && function.unit == unit,
            Self::MissedLds { kernel_has_none } => {
                function.lds_trap == LdsTrap::Evident || kernel_has_none && function.has_baked_lds
            }
            Self::UnseenTrap(compilation, unit) => {
                let is_foreign =
                    function.compilation.is_none() || function.compilation != compilation;
                let is_refused = function.has_baked_lds && function.unit != unit;
                function.lds_trap != LdsTrap::None && is_foreign && !is_refused
            }
            Self::User(variable) => function.variables.contains(&variable),
        }
    }
}

impl Searches {
    pub(super) fn is_spent(&self) -> bool {
        self.effort.get() == 0
    }

    pub(super) fn new(program: &Program, solution: &Solution) -> Self {
        let mut functions = program.functions.iter();
        Self {
            effort: Cell::new((1 << 18) + 64 * solution.graph.edges.node_count()),
            nearest: RefCell::default(),
            foreign_lds: RefCell::default(),
            lds_origins: OnceCell::new(),
            has_declared_depths: functions.any(|function| function.recursion_depth.is_some()),
        }
    }
}

impl CallChain {
    pub(crate) fn along(graph: &CallGraph, nodes: &[Node]) -> Self {
        // Omit pointer-table nodes, since a call through the caller's own table is as certain as a direct call.
        let links = nodes.iter().map(|&node| graph.callee(node));
        Self::Whole(
            links
                .filter(|link| !matches!(link, Callee::Set(TargetSet::Table(_))))
                .collect(),
        )
    }
}

impl KernelCase<'_> {
    pub(super) fn chain_to(&self, function: FunctionId) -> CallChain {
        if self.searches.is_spent() {
            return self.ends_of_chain(Some(function));
        }
        CallChain::along(&self.solution.graph, &self.search(|id| id == function))
    }

    fn search(&self, is_wanted: impl Fn(FunctionId) -> bool) -> Vec<Node> {
        let graph = &self.solution.graph;
        let next = |node| graph.edges.neighbors(node).inspect(|_| self.spend(1));
        Reach::chain_until(self.kernel.function.into(), next, |node| {
            graph.function(node).is_some_and(&is_wanted)
        })
    }

    pub(super) fn culprit(&self, function: FunctionId) -> Culprit {
        Culprit {
            function,
            chain: self.chain_to(function),
        }
    }

    /// The nearest function that the kernel reaches and that matches `sought`.
    pub(super) fn nearest(&self, sought: Sought) -> Option<Culprit> {
        let graph = &self.solution.graph;
        if self.searches.is_spent() {
            let mut known = self.searches.nearest.borrow_mut();
            let nearest = known
                .entry(sought)
                .or_insert_with(|| self.nearest_to_all(sought));
            return Some(self.culprit(*nearest.get(&self.kernel.function.into())?));
        }
        let chain = self.search(|id| sought.is(&self.program[id]));
        Some(Culprit {
            function: graph.function(*chain.last()?)?,
            chain: CallChain::along(graph, &chain),
        })
    }

    fn nearest_to_all(&self, sought: Sought) -> NearestTo {
        let graph = &self.solution.graph;
        let found = self
            .program
            .iter()
            .filter(|(_, function)| sought.is(function));
        let callers = Reach::new(found.map(|(id, _)| id.into()), |node| {
            graph.edges.neighbors_directed(node, Incoming)
        });
        let mut nearest = NearestTo::default();
        for &node in &callers.nodes {
            let inherited = callers.before(node).map(|callee| nearest[&callee]);
            nearest.extend(
                inherited
                    .or(graph.function(node))
                    .map(|function| (node, function)),
            );
        }
        nearest
    }

    /// A function known to read one of these hidden arguments or, failing that, a function that may read any.
    pub(super) fn reader_of(&self, arguments: HiddenSet) -> Option<Culprit> {
        self.nearest(Sought::Reading(arguments))
            .or_else(|| self.nearest(Sought::MaybeReading))
    }

    /// How much of a resource the kernel and its callees use, with the call chain that explains it. `None` if zero.
    pub(super) fn blame(&self, resource: Resource) -> Option<Blame> {
        let (usage, kernel) = (self.usage(), self.kernel.function);
        let peak = usage.peak(resource);
        let (amount, counting) = match resource {
            Resource::Scratch => (usage.stack.bytes, Counting::Plain),
            Resource::Sgprs => (peak.value.into(), Counting::Numbered),
            _ => (peak.value.into(), Counting::Plain),
        };
        let nodes = || {
            self.solution
                .chain_behind(resource, kernel.into())
                .collect()
        };
        (amount > 0).then(|| {
            Blame::amount(
                resource,
                amount,
                counting,
                self.chain_along(peak.set_by, nodes),
            )
        })
    }

    /// The stack size and call chain of the kernel's deepest known path without recursion.
    pub(super) fn blame_real_path(&self) -> Blame {
        let kernel = self.kernel.function;
        let chain = self.chain_along(None, || self.solution.real_chain(kernel.into()).collect());
        Blame::amount(
            Resource::Scratch,
            self.solution.real_path(kernel),
            Counting::Plain,
            chain,
        )
    }

    /// The largest of a kernel's link-time LDS variables or named barriers, and how many more it has.
    pub(super) fn blame_variables(&self, resource: Resource) -> (Vec<Blame>, usize) {
        let variable = |id: VariableId| &self.program.variables[id.index()];
        let mut ids = self.share.variables.to_vec();
        ids.retain(|&id| {
            (variable(id).kind == VariableKind::NamedBarrier)
                == (resource == Resource::NamedBarriers)
        });
        ids.sort_by_key(|&id| Reverse(variable(id).size));
        let blame = |&id: &VariableId| Blame {
            resource: Some(resource),
            part: Part::Variable(id, self.layout.addresses[id.index()]),
            chain: (self.nearest(Sought::User(id)))
                .map_or(CallChain::Whole(Vec::new()), |user| user.chain),
        };
        let listed = ids.iter().take(LISTED_VARIABLES).map(blame).collect();
        (listed, ids.len().saturating_sub(LISTED_VARIABLES))
    }

    /// The chain through `nodes`, or only the kernel and `last` once the search effort is spent.
    pub(super) fn chain_along(
        &self,
        last: Option<FunctionId>,
        nodes: impl FnOnce() -> Vec<Node>,
    ) -> CallChain {
        if self.searches.is_spent() {
            return self.ends_of_chain(last);
        }
        let nodes = nodes();
        self.spend(nodes.len());
        CallChain::along(&self.solution.graph, &nodes)
    }

    fn ends_of_chain(&self, last: Option<FunctionId>) -> CallChain {
        let kernel = self.kernel.function;
        CallChain::Ends {
            kernel,
            last: last.filter(|&last| last != kernel),
        }
    }

    pub(super) fn spend(&self, nodes: usize) {
        self.searches
            .effort
            .set(self.searches.effort.get().saturating_sub(nodes));
    }
}
