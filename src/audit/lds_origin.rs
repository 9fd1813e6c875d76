//! Which objects chose the LDS addresses that each function's direct and indirect callees use.

use super::KernelCase;
use crate::graph::Node;
use crate::program::{Function, FunctionId, Program, UnitId};

/// A summary of the compiler-fixed LDS addresses that a component reaches. It saves a search for each kernel.
#[derive(Clone, Copy, Default)]
pub(super) struct LdsBelow {
    pub origin: LdsOrigin,
    /// Up to two reachable functions with compiler-fixed LDS addresses, from different units.
    pub users: [Option<FunctionId>; 2],
}

impl LdsBelow {
    pub fn each_component(case: KernelCase) -> Vec<Self> {
        let (solution, components) = (case.solution, &case.solution.components);
        let mut all = Vec::<Self>::new();
        for component in components.callees_first() {
            let mut own = Self::default();
            for &from in components.members(component) {
                let callees = solution.graph.edges.neighbors(from);
                for to in callees.filter(|&to| solution.usage(to).open.baked_lds) {
                    // A callee in this component has no entry yet. Use an empty one, as this loop visits its calls too.
                    let below = all
                        .get(components.of(to).index())
                        .copied()
                        .unwrap_or_default();
                    own.origin = own
                        .origin
                        .join(LdsOrigin::of_call(case, from, to))
                        .join(below.origin);
                    let callee = solution
                        .graph
                        .function(to)
                        .filter(|&id| case.program[id].has_baked_lds);
                    for user in callee.into_iter().chain(below.users.into_iter().flatten()) {
                        own.add_user(case.program, user);
                    }
                }
            }
            all.push(own);
        }
        all
    }

    fn add_user(&mut self, program: &Program, user: FunctionId) {
        let first = *self.users[0].get_or_insert(user);
        if program[first].unit != program[user].unit {
            self.users[1].get_or_insert(user);
        }
    }
}

/// Which units hold the functions on the call paths that lead to compiler-fixed LDS addresses.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum LdsOrigin {
    #[default]
    Nowhere,
    /// All are in this unit, and its compiler saw every call.
    One(Option<UnitId>),
    Other,
}

impl LdsOrigin {
    pub fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nowhere, only) | (only, Self::Nowhere) => only,
            _ if self == other => self,
            _ => Self::Other,
        }
    }

    fn of_call(case: KernelCase, from: Node, to: Node) -> Self {
        let Some(id) = case.solution.graph.function(to) else {
            return Self::Nowhere;
        };
        let callee = &case.program[id];
        if is_seen_by(callee.unit, callee, is_direct(case, from, id)) {
            Self::One(callee.unit)
        } else {
            Self::Other
        }
    }
}

pub(super) fn is_direct(case: KernelCase, from: Node, callee: FunctionId) -> bool {
    let caller = case.solution.graph.function(from);
    caller.is_some_and(|caller| case.program[caller].calls.binary_search(&callee).is_ok())
}

pub(super) fn is_seen_by(home: Option<UnitId>, callee: &Function, is_direct: bool) -> bool {
    callee.unit == home && (home.is_none() || is_direct || callee.taken_at_home)
}
