//! The call graph: a node for each function, and one for each set of indirect targets.
//!
//! An indirect call is one edge to its set, so the graph stays linear in the size of the program
//! however many callers share however many targets.

mod components;
mod reach;

use petgraph::graph::DiGraph;
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use components::{ComponentId, Components};
pub(crate) use reach::Reach;

use crate::program::{Availability, Function, FunctionId, Program, TableId, TypeId};

pub(crate) type Node = petgraph::graph::NodeIndex<u32>;
pub(crate) type Edges = DiGraph<(), (), u32>;

/// Where an indirect call may go, from the narrowest answer to the widest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TargetSet {
    /// The manifest's list for this caller.
    Declared(FunctionId),
    /// Some functions of a table that the caller itself refers to.
    Table(TableId),
    /// The functions whose address is taken as this type, plus all those in `Untyped`.
    Typed(TypeId),
    /// The functions whose address is taken with no type on record, or as a type that nothing calls.
    Untyped,
    AddressTakenOrExported,
    /// Every function but the kernels.
    ModuleMaximum,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Callee {
    Function(FunctionId),
    Set(TargetSet),
}

pub(crate) struct CallGraph {
    /// The graph. Functions are the first nodes, each at its own index, and the pointer target `sets` follow.
    pub edges: Edges,
    sets: Vec<TargetSet>,
}

impl From<FunctionId> for Node {
    fn from(function: FunctionId) -> Self {
        Self::new(function.index())
    }
}

impl CallGraph {
    /// Builds the graph of every call that may happen, including guessed pointer targets.
    pub fn possible(program: &Program) -> Self {
        let mut graph = Self::direct(program);
        let mut sets = SetBuilder::new(program);
        for (caller, function) in program.iter() {
            if function.declared_targets.is_some() {
                let set = sets.node(&mut graph, TargetSet::Declared(caller));
                graph.edges.add_edge(caller.into(), set, ());
                continue;
            }
            for &call in &function.indirect_calls {
                let set = sets.node(&mut graph, sets.narrowest(call));
                graph.edges.add_edge(caller.into(), set, ());
            }
        }
        graph
    }

    /// Builds the graph without guessed pointer targets. It has direct calls, the manifest's, those through a table
    /// that the caller itself refers to, and indirect calls with only one possible target.
    pub fn evident(program: &Program) -> Self {
        let mut graph = Self::direct(program);
        let sets = SetBuilder::new(program);
        let mut tables = FxHashMap::default();
        for (caller, function) in program.iter() {
            let mut add = |callee: FunctionId| {
                graph.edges.add_edge(caller.into(), callee.into(), ());
            };
            if let Some(declared) = &function.declared_targets {
                declared.iter().copied().for_each(add);
                continue;
            }
            for &call in &function.indirect_calls {
                sets.only_target(call).into_iter().for_each(&mut add);
            }
            let calls = &function.indirect_calls;
            let fits = |types: &[TypeId]| {
                calls
                    .iter()
                    .any(|call| call.is_none_or(|id| types.is_empty() || types.contains(&id)))
            };
            for &table in &function.tables {
                let set = *tables
                    .entry((table, calls))
                    .or_insert_with(|| graph.add_table(program, table, fits));
                graph
                    .edges
                    .extend_with_edges(set.map(|set| (Node::from(caller), set)));
            }
        }
        graph
    }

    /// Adds a node for the table's functions whose types pass `is_wanted`. `None` if there are no such functions.
    fn add_table(
        &mut self,
        program: &Program,
        table: TableId,
        is_wanted: impl Fn(&[TypeId]) -> bool,
    ) -> Option<Node> {
        let members = program.tables[table.0].iter();
        let mut wanted = members
            .filter(|&&id| is_callable(&program[id]) && is_wanted(&program[id].types))
            .peekable();
        wanted.peek()?;
        let node = self.edges.add_node(());
        self.sets.push(TargetSet::Table(table));
        self.edges
            .extend_with_edges(wanted.map(|&id| (node, Node::from(id))));
        Some(node)
    }

    pub fn direct(program: &Program) -> Self {
        let mut edges = Edges::with_capacity(program.functions.len(), program.functions.len());
        for _ in &program.functions {
            edges.add_node(());
        }
        for (caller, function) in program.iter() {
            for &callee in &function.calls {
                edges.add_edge(caller.into(), callee.into(), ());
            }
        }
        Self {
            edges,
            sets: Vec::new(),
        }
    }

    pub fn has_indirect_calls(&self) -> bool {
        !self.sets.is_empty()
    }

    pub fn callee(&self, node: Node) -> Callee {
        match node
            .index()
            .checked_sub(self.edges.node_count() - self.sets.len())
        {
            Some(set) => Callee::Set(self.sets[set]),
            None => Callee::Function(FunctionId(node.index() as u32)),
        }
    }

    pub fn function(&self, node: Node) -> Option<FunctionId> {
        match self.callee(node) {
            Callee::Function(function) => Some(function),
            Callee::Set(_) => None,
        }
    }

    /// Every node that `roots` can reach, including themselves.
    pub fn reach(&self, roots: impl IntoIterator<Item = FunctionId>) -> Reach<Node> {
        Reach::new(roots.into_iter().map(Node::from), |node| {
            self.edges.neighbors(node)
        })
    }

    /// Every node that can reach `callees`, including themselves.
    #[cfg(all(feature = "cli", unix))]
    pub fn callers(&self, callees: impl IntoIterator<Item = FunctionId>) -> Reach<Node> {
        Reach::new(callees.into_iter().map(Node::from), |node| {
            self.edges
                .neighbors_directed(node, petgraph::Direction::Incoming)
        })
    }

    /// The shortest call chain from `from` to a node that is `wanted`. Empty if there is none.
    pub fn chain_until(&self, from: Node, wanted: impl Fn(Node) -> bool) -> Vec<Node> {
        Reach::chain_until(from, |node| self.edges.neighbors(node), wanted)
    }
}

fn is_callable(function: &Function) -> bool {
    !function.is_kernel && function.availability != Availability::Absent
}

/// Groups the possible targets of indirect calls, and creates a set's node on first use.
struct SetBuilder<'p> {
    program: &'p Program<'p>,
    typed: FxHashMap<TypeId, Vec<FunctionId>>,
    untyped: Vec<FunctionId>,
    address_taken_or_exported: Vec<FunctionId>,
    nodes: FxHashMap<TargetSet, Node>,
}

impl<'p> SetBuilder<'p> {
    fn new(program: &'p Program) -> Self {
        let mut sets = Self {
            program,
            typed: FxHashMap::default(),
            untyped: Vec::new(),
            address_taken_or_exported: Vec::new(),
            nodes: FxHashMap::default(),
        };
        let calls = program.functions.iter().flat_map(|it| &it.indirect_calls);
        let called_types: FxHashSet<_> = calls.flatten().collect();
        for (id, function) in program.iter().filter(|(_, function)| is_callable(function)) {
            for &type_id in &function.types {
                sets.typed.entry(type_id).or_default().push(id);
            }
            // If no indirect call has this function's type, the function can only be called through a cast.
            if function.address_taken && !function.types.iter().any(|it| called_types.contains(it))
            {
                sets.untyped.push(id);
            }
            if function.address_taken || function.exported {
                sets.address_taken_or_exported.push(id);
            }
        }
        sets
    }

    fn of_type(&self, id: TypeId) -> &[FunctionId] {
        self.typed.get(&id).map_or(&[], Vec::as_slice)
    }

    /// The narrowest set that is sound and not empty.
    fn narrowest(&self, call: Option<TypeId>) -> TargetSet {
        match call {
            Some(id) if self.of_type(id).len() + self.untyped.len() > 0 => TargetSet::Typed(id),
            _ if !self.address_taken_or_exported.is_empty() => TargetSet::AddressTakenOrExported,
            _ => TargetSet::ModuleMaximum,
        }
    }

    fn only_target(&self, call: Option<TypeId>) -> Option<FunctionId> {
        let members = match self.narrowest(call) {
            TargetSet::Typed(id) => (self.of_type(id), &self.untyped[..]),
            TargetSet::AddressTakenOrExported => (&self.address_taken_or_exported[..], &[][..]),
            _ => return None,
        };
        match members {
            (&[only], []) | ([], &[only]) if self.program[only].address_taken => Some(only),
            _ => None,
        }
    }

    fn node(&mut self, graph: &mut CallGraph, set: TargetSet) -> Node {
        if let Some(&node) = self.nodes.get(&set) {
            return node;
        }
        let node = graph.edges.add_node(());
        graph.sets.push(set);
        self.nodes.insert(set, node);
        for member in self.members(set) {
            graph.edges.add_edge(node, member.into(), ());
        }
        if matches!(set, TargetSet::Typed(_)) && !self.untyped.is_empty() {
            let untyped = self.node(graph, TargetSet::Untyped);
            graph.edges.add_edge(node, untyped, ());
        }
        node
    }

    fn members(&self, set: TargetSet) -> Vec<FunctionId> {
        match set {
            TargetSet::Declared(caller) => self.program[caller]
                .declared_targets
                .clone()
                .unwrap_or_default(),
            TargetSet::Table(table) => self.program.tables[table.0].clone(),
            TargetSet::Typed(id) => self.of_type(id).to_vec(),
            TargetSet::Untyped => self.untyped.clone(),
            TargetSet::AddressTakenOrExported => self.address_taken_or_exported.clone(),
            TargetSet::ModuleMaximum => self
                .program
                .iter()
                .filter(|(_, f)| !f.is_kernel && f.availability == Availability::Known)
                .map(|(id, _)| id)
                .collect(),
        }
    }
}
