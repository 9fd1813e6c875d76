//! Which kernels reach each LDS variable.
//!
//! Variables often have the same users, and kernels the same variables, so each distinct set is computed once.

use petgraph::Direction::Incoming;
use rustc_hash::FxHashMap;

use crate::graph::ComponentId;
use crate::program::Program;
use crate::solve::Solution;

pub(super) struct Users {
    /// The class of each kernel. The kernels of one class reach the same variables and have the same key.
    pub class_of: Vec<usize>,
    /// For each variable, the index in `sets` of the set of kernels that reach it.
    set_of: Vec<usize>,
    sets: Vec<UserSet>,
}

pub(super) struct UserSet {
    pub classes: Vec<usize>,
    pub kernels: usize,
}

impl Users {
    /// Kernels with different `keys` are kept in different classes. Classes are numbered from 0 without gaps.
    pub fn new(program: &Program, solution: &Solution, keys: &[(u64, u64)]) -> Self {
        let (set_of, sets) = kernels_of_variables(program, solution);
        let mut memberships = vec![Vec::new(); keys.len()];
        for (set, kernels) in sets.iter().enumerate() {
            kernels
                .iter()
                .for_each(|&kernel| memberships[kernel].push(set));
        }
        let mut numbers = FxHashMap::default();
        let class_of = Vec::from_iter(keys.iter().zip(memberships).map(|traits| {
            let next = numbers.len();
            *numbers.entry(traits).or_insert(next)
        }));
        let in_classes = |kernels: Vec<usize>| {
            let mut classes = Vec::from_iter(kernels.iter().map(|&kernel| class_of[kernel]));
            classes.sort_unstable();
            classes.dedup();
            UserSet {
                classes,
                kernels: kernels.len(),
            }
        };
        let sets = sets.into_iter().map(in_classes).collect();
        Self {
            class_of,
            set_of,
            sets,
        }
    }

    pub fn of(&self, variable: usize) -> &UserSet {
        &self.sets[self.set_of[variable]]
    }
}

/// Returns each variable's index into a list of kernel sets, and that list.
fn kernels_of_variables(program: &Program, solution: &Solution) -> (Vec<usize>, Vec<Vec<usize>>) {
    let (edges, components) = (&solution.graph.edges, &solution.components);
    let mut kernels_of = vec![Vec::new(); edges.node_count()];
    for (index, kernel) in program.kernels.iter().enumerate() {
        kernels_of[kernel.function.index()].push(index);
    }
    // Give each component a gate: a component reached by exactly the same kernels. One with no kernel, whose callers
    // all have one gate, shares that gate; any other is its own. Variables with the same gates then share one search.
    let mut gates = Vec::from_iter(components.callees_first());
    for component in gates.clone().into_iter().rev() {
        let members = components.members(component).iter();
        let callers = members
            .clone()
            .flat_map(|&node| edges.neighbors_directed(node, Incoming));
        let outside = callers
            .map(|node| components.of(node))
            .filter(|&it| it != component);
        let mut above = outside.map(|caller| gates[caller.index()]);
        let only = above
            .next()
            .filter(|&first| above.all(|other| other == first));
        let has_no_kernel = members
            .clone()
            .all(|node| kernels_of[node.index()].is_empty());
        gates[component.index()] = only.filter(|_| has_no_kernel).unwrap_or(component);
    }
    let mut gates_of = vec![Vec::<ComponentId>::new(); program.variables.len()];
    for (id, function) in program.iter() {
        for variable in &function.variables {
            gates_of[variable.index()].push(gates[components.of(id.into()).index()]);
        }
    }

    // Each set takes one search. Marking a node with the search's number avoids a hash set per search.
    let mut last_search = vec![None; edges.node_count()];
    let (mut known, mut sets) = (FxHashMap::default(), Vec::new());
    let set_of = Vec::from_iter(gates_of.into_iter().map(|mut gates| {
        gates.sort_unstable();
        gates.dedup();
        *known.entry(gates).or_insert_with_key(|gates| {
            let mut kernels = Vec::new();
            let mut pending = Vec::from_iter(gates.iter().map(|&gate| components.members(gate)[0]));
            while let Some(node) = pending.pop() {
                if last_search[node.index()].replace(sets.len()) != Some(sets.len()) {
                    kernels.extend(&kernels_of[node.index()]);
                    pending.extend(edges.neighbors_directed(node, Incoming));
                }
            }
            sets.push(kernels);
            sets.len() - 1
        })
    }));
    (set_of, sets)
}
