//! What must be compiled together with a function of another module.
//!
//! ThinLTO imports small functions by itself. LTO does more in three cases, in which a call that stays
//! costs a kernel its waves, its fixed stack or its meaning:
//!
//! - It inlines a function of any size into its only caller, where constant arguments may remove most of it.
//! - It inlines within a cycle, and may then turn the recursion into a loop.
//! - `groupstaticsize` has its kernel's value only once it is inlined there.
//!
//! Each function that is inlined elsewhere makes an edit to it compile that module too. So the first case has
//! a budget, and the other two, which are rare, have none.

use rustc_hash::FxHashSet;

use super::FunctionDecisions;
use super::calls::Calls;
use crate::graph::{CallGraph, Components};
use crate::program::FunctionId;
use crate::split::ir::symbol_of;
use crate::split::summary::Linkage;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Callers {
    None,
    One(FunctionId),
    Several,
}

pub(super) fn choose(calls: &Calls, budget: u32, decisions: &mut [FunctionDecisions]) {
    let definitions = calls.definitions;
    // A cycle that only a pointer closes cannot be inlined.
    let direct = CallGraph::direct(&calls.program);
    let components = Components::new(&direct.edges);
    let facts = |id: FunctionId| definitions[id].symbol.function();
    let asking = definitions
        .iter()
        .filter(|&(id, _)| facts(id).is_some_and(|it| it.asks_lds_size));
    let asks_lds_size = direct.callers(asking.map(|(id, _)| id));

    let callers = count_callers(calls);
    // By definition: the function in whose code it ends up, and how much that one has taken in.
    let mut hosts = Vec::from_iter(definitions.iter().map(|(id, _)| id));
    let mut taken_in = vec![0u32; hosts.len()];
    for component in components.callees_first().rev() {
        let members = components
            .members(component)
            .iter()
            .filter_map(|&node| direct.function(node));
        let is_cycle = components.is_cycle(&direct.edges, component);
        let modules = FxHashSet::from_iter(members.clone().map(|id| definitions[id].module));
        for id in members.filter(|&id| calls.live.contains(id)) {
            if modules.len() > 1 {
                let within = definitions.callees(id).filter(|&callee| {
                    components.of(callee.into()) == component
                        && definitions[callee].symbol.linkage != Linkage::Local
                });
                let names =
                    within.map(|callee| symbol_of(&definitions[callee].symbol.name).to_owned());
                decisions[id.index()].imports = names.collect();
            }
            let Some(facts) = facts(id).filter(|it| it.kernel.is_none() && !it.is_noinline) else {
                continue;
            };
            decisions[id.index()].is_inlined = match callers[id.index()] {
                Callers::One(_) if is_cycle => modules.len() > 1,
                _ if !is_cycle && asks_lds_size.contains(id.into()) => true,
                Callers::One(caller) => {
                    let host = hosts[caller.index()];
                    // lld inlines it unasked if it and its caller stay in their module.
                    let moves = definitions[id].module != definitions[host].module
                        || decisions[caller.index()].is_inlined;
                    let total = taken_in[host.index()].saturating_add(if moves {
                        facts.instructions
                    } else {
                        0
                    });
                    if total <= budget {
                        (hosts[id.index()], taken_in[host.index()]) = (host, total);
                    }
                    moves && total <= budget
                }
                Callers::None | Callers::Several => false,
            };
        }
    }
}

/// By definition, the calls that the code which is kept makes to it. One that has an address, an alias or
/// shared copies has callers that cannot be counted.
fn count_callers(calls: &Calls) -> Vec<Callers> {
    let definitions = calls.definitions;
    let mut callers = Vec::from_iter(definitions.iter().map(|(id, definition)| {
        if calls.program[id].address_taken || !definition.copies.is_empty() {
            Callers::Several
        } else {
            Callers::None
        }
    }));
    for &caller in calls
        .live
        .nodes
        .iter()
        .filter(|&&id| definitions[id].winner == id)
    {
        let is_alias = definitions[caller].symbol.function().is_none();
        for callee in definitions.callees(caller) {
            callers[callee.index()] = match callers[callee.index()] {
                Callers::None if !is_alias => Callers::One(caller),
                _ => Callers::Several,
            };
        }
    }
    callers
}
