//! The call graph of the summaries. Needs propagate up it to callers, and launch bounds down it to callees.

use petgraph::Direction::Incoming;

use super::resolve::Definitions;
use crate::graph::{CallGraph, Reach};
use crate::program::{Function, FunctionId, Kernel, Program};
use crate::solve::Solution;
use crate::split::needs::Needs;
use crate::split::summary::{Bounds, SymbolKind};
use crate::target::Target;

pub(super) struct Calls<'c> {
    pub definitions: &'c Definitions<'c>,
    /// The definitions as a program, with one function for each. The entries for variables take part in no call.
    pub program: Program<'c>,
    pub solution: Solution,
    /// The definitions that lld keeps.
    pub live: Reach<FunctionId>,
}

impl<'c> Calls<'c> {
    pub fn new(definitions: &'c Definitions<'c>, target: Target) -> Self {
        let roots = definitions.iter().filter(|(id, definition)| {
            definition.winner == *id && (definition.symbol.is_kept || definition.symbol.is_kernel())
        });
        let live = Reach::new(roots.map(|(id, _)| id), |id| {
            let copies = definitions[id].copies.iter().copied();
            definitions
                .callees(id)
                .chain(definitions.references(id))
                .chain(copies)
        });
        let program = program_of(definitions, &live, target);
        Self {
            definitions,
            solution: Solution::new(&program, CallGraph::possible(&program)),
            program,
            live,
        }
    }

    /// For each definition, what it and its transitive callees need the kernel to set up.
    pub fn needs(&self) -> Vec<Needs> {
        let (graph, components) = (&self.solution.graph, &self.solution.components);
        let mut needs = Vec::<Needs>::new();
        for component in components.callees_first() {
            let members = components.members(component).iter();
            let callees = members.flat_map(|&member| graph.edges.neighbors(member));
            // A callee in the same component has no entry yet, but `own` covers it.
            let below =
                callees.filter_map(|callee| needs.get(components.of(callee).index()).copied());
            let own = self
                .solution
                .functions(component)
                .map(|id| self.own_needs(id));
            needs.push(own.chain(below).fold(Needs::NONE, |all, one| all | one));
        }
        self.by_definition(&needs)
    }

    fn own_needs(&self, id: FunctionId) -> Needs {
        let symbol = self.definitions[id].symbol;
        let facts = symbol.function().copied().unwrap_or_default();
        let is_lds = |named: FunctionId| {
            matches!(self.definitions[named].symbol.kind, SymbolKind::Lds { .. })
        };
        // An undefined callee, or one called by pointer, may be in another code object, so assume it needs all inputs.
        let calls_unknown =
            facts.calls_pointer || self.definitions.callees(id).count() < symbol.calls.len();
        facts.needs.on(self.program.target)
            | Needs::ALL_INPUTS.when(calls_unknown)
            | Needs::for_lds().when(self.definitions.references(id).any(is_lds))
    }

    /// For each definition, the joined launch bounds of all kernels that reach it, or `None` if none does. An
    /// address-taken or exported function may be reached by any kernel of another code object.
    pub fn bounds(&self) -> Vec<Option<Bounds>> {
        let (graph, components) = (&self.solution.graph, &self.solution.components);
        let mut bounds = vec![None; components.callees_first().len()];
        for (id, definition) in self.definitions.iter() {
            let is_exposed = self.program[id].address_taken || definition.symbol.is_kept;
            let own = match definition.symbol.function().and_then(|facts| facts.kernel) {
                Some(launches) => Some(launches).filter(|_| definition.winner == id),
                None => Some(Bounds::ANY).filter(|_| is_exposed),
            };
            let joined = &mut bounds[components.of(id.into()).index()];
            *joined = own.into_iter().chain(*joined).reduce(Bounds::join);
        }
        for component in components.callees_first().rev() {
            let members = components.members(component).iter();
            let callers =
                members.flat_map(|&member| graph.edges.neighbors_directed(member, Incoming));
            let above = callers
                .map(|caller| components.of(caller))
                .chain([component]);
            bounds[component.index()] = above
                .filter_map(|above| bounds[above.index()])
                .reduce(Bounds::join);
        }
        self.by_definition(&bounds)
    }

    /// Tests whether a definition is one of `callees` or reaches one.
    pub fn leading_to(&self, callees: Vec<FunctionId>) -> impl Fn(FunctionId) -> bool {
        let reach = self.solution.graph.callers(callees);
        move |id| reach.contains(id.into())
    }

    fn by_definition<T: Copy>(&self, by_component: &[T]) -> Vec<T> {
        let ids = self.definitions.iter().map(|(id, _)| id);
        Vec::from_iter(ids.map(|id| by_component[self.solution.components.of(id.into()).index()]))
    }
}

fn program_of<'c>(
    definitions: &Definitions<'c>,
    live: &Reach<FunctionId>,
    target: Target,
) -> Program<'c> {
    let mut program = Program::new(target);
    for (id, definition) in definitions.iter() {
        let (name, is_kernel) = (&*definition.symbol.name, definition.symbol.is_kernel());
        // A kernel is never inlined, so only its prevailing definition counts.
        let copies = definition.copies.iter().copied().filter(|_| !is_kernel);
        let mut calls = Vec::from_iter(definitions.callees(id).chain(copies));
        calls.sort_unstable();
        calls.dedup();
        program.add(Function {
            name: name.into(),
            is_kernel,
            calls,
            ..Function::default()
        });
        if is_kernel && definition.winner == id {
            let kernel = Kernel::without_descriptor(name.into(), id, target.default_wave(), target);
            program.kernels.push(kernel);
        }
    }
    let mut has_pointers = false;
    for named in live.nodes.iter().flat_map(|&id| definitions.references(id)) {
        let is_code = matches!(
            definitions[named].symbol.kind,
            SymbolKind::Function(_) | SymbolKind::Alias
        );
        program[named].address_taken = is_code && !program[named].is_kernel;
        has_pointers |= program[named].address_taken;
    }
    // Record indirect calls only if some function's address is taken. Otherwise they all lead out of this program.
    for (id, definition) in definitions.iter().filter(|_| has_pointers) {
        if definition
            .symbol
            .function()
            .is_some_and(|facts| facts.calls_pointer)
        {
            program[id].indirect_calls.push(None);
        }
    }
    program
}
