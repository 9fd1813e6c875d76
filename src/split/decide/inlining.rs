//! Chooses the functions to inline or import across modules.
//!
//! ThinLTO imports only small functions. This heuristic assumes that full LTO does more in the four cases below, where
//! a remaining call costs a kernel its occupancy, its fixed stack size or its correctness. A wrong guess in the first
//! three affects only code quality and build time, since the descriptors are corrected after the link.
//!
//! - Full LTO inlines a function of any size into its only caller.
//! - It inlines a large function if a constant argument removes most of it, or if that keeps the caller's array in
//!   registers or its requested occupancy. kdlink imports such a function, and LLVM's inliner decides.
//! - It inlines within a cycle, and may then turn the recursion into a loop.
//! - `groupstaticsize` yields its kernel's LDS size only when inlined into that kernel.
//!
//! ThinLTO does not import a small `noinline` function. Its caller would then have to keep live values in callee-saved
//! registers, which start at `v40`. So such a function is imported too.
//!
//! `alwaysinline` skips LLVM's checks against inlining a stack frame into a recursion, and against mixing
//! floating-point modes. Where those checks may apply, a function is only imported.
//!
//! Editing an inlined function also recompiles the module that it was inlined into. So the first two cases share a
//! budget. The other cases are rare, and have no limit.

use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::Calls;
use crate::graph::{CallGraph, Components};
use crate::program::FunctionId;
use crate::split::decisions::{FunctionDecisions, LARGEST_IMPORT};
use crate::split::ir::symbol_of;
use crate::split::summary::{Bounds, FunctionFacts, Linkage, SymbolKind};

/// About the most instructions that LLVM inlines for a GPU, where a function has several callers.
const LARGEST_IN_A_CYCLE: u32 = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Callers {
    None,
    One(FunctionId),
    Several,
}

/// Hands out the budget, callers first.
struct Inliner<'i> {
    calls: &'i Calls<'i>,
    decisions: &'i mut [FunctionDecisions],
    /// For each definition, its *host*: the function that contains its code after inlining.
    hosts: Vec<FunctionId>,
    /// For each host, its remaining budget in instructions.
    room: Vec<u32>,
    recursive: FxHashSet<FunctionId>,
}

pub(super) fn choose(
    calls: &Calls,
    bounds: &[Option<Bounds>],
    budget: u32,
    decisions: &mut [FunctionDecisions],
) {
    let definitions = calls.definitions;
    // Look for cycles among direct calls only: a call through a pointer cannot be inlined.
    let direct = CallGraph::direct(&calls.program);
    let components = Components::new(&direct.edges);
    let asking = definitions
        .iter()
        .filter(|(_, it)| it.symbol.function().is_some_and(|it| it.asks_lds_size));
    let asks_lds_size = direct.callers(asking.map(|(id, _)| id));
    let (callers, specialising) = (count_callers(calls), specialising_callers(calls, bounds));

    move_noinline_to_calls(calls, decisions);
    // Forbid importing a function whose address may be compared. ThinLTO imports only callees, so visit only those.
    for callee in definitions
        .iter()
        .flat_map(|(id, _)| definitions.callees(id))
    {
        decisions[callee.index()].stays_in_its_module = may_be_compared(calls, callee);
    }
    let hosts = Vec::from_iter(definitions.iter().map(|(id, _)| id));
    let mut inliner = Inliner {
        calls,
        decisions,
        room: vec![budget; hosts.len()],
        hosts,
        recursive: FxHashSet::default(),
    };
    for component in components.callees_first().rev() {
        let members = components
            .members(component)
            .iter()
            .filter_map(|&node| direct.function(node));
        let members = Vec::from_iter(members.filter(|&id| calls.live.contains(id)));
        if components.is_cycle(&direct.edges, component) {
            inliner.recursive.extend(&members);
            for id in inlined_in_cycle(calls, &members, &callers) {
                inliner.decisions[id.index()].is_inlined = true;
            }
        } else if let [id] = members[..]
            && let Some(size) = size_if_inlinable(calls, id)
        {
            if asks_lds_size.contains(id.into()) {
                inliner.decisions[id.index()].is_inlined = true;
            } else if let Callers::One(caller) = callers[id.index()] {
                inliner.inline_into_only_caller(id, size, caller);
            } else {
                for &caller in specialising.get(&id).into_iter().flatten() {
                    inliner.import_for(caller, id, size);
                }
            }
        }
    }
}

impl Inliner<'_> {
    fn inline_into_only_caller(&mut self, id: FunctionId, size: u32, caller: FunctionId) {
        let host = self.hosts[caller.index()];
        if self.recursive.contains(&host) || !have_one_mode(self.calls, &[id, host]) {
            return self.import_for(caller, id, size);
        }
        // LLVM inlines the function without help if both it and its caller stay in their own module.
        let moves = self.are_apart(id, host) || self.decisions[caller.index()].is_inlined;
        if !moves || self.spend(host, size) {
            self.hosts[id.index()] = host;
            self.decisions[id.index()].is_inlined = moves;
        }
    }

    fn import_for(&mut self, caller: FunctionId, id: FunctionId, size: u32) {
        let (host, symbol) = (
            self.hosts[caller.index()],
            self.calls.definitions[id].symbol,
        );
        let name = symbol_of(&symbol.name);
        let is_missing = size > LARGEST_IMPORT
            && self.are_apart(id, host)
            && !self.decisions[caller.index()].imports.contains(name);
        if is_missing && symbol.linkage != Linkage::Local && self.spend(host, size) {
            self.decisions[caller.index()]
                .imports
                .insert(name.to_owned());
        }
    }

    /// Takes `size` instructions from the host's budget, or returns false if they do not fit.
    fn spend(&mut self, host: FunctionId, size: u32) -> bool {
        let room = &mut self.room[host.index()];
        room.checked_sub(size).map(|left| *room = left).is_some()
    }

    fn are_apart(&self, one: FunctionId, other: FunctionId) -> bool {
        self.calls.definitions[one].module != self.calls.definitions[other].module
    }
}

/// Moves `noinline` from a small function to its call sites, so that ThinLTO imports it. The function must have no
/// other copy, and only be called directly. A function that calls a large one is left alone: even if imported, it would
/// clobber all the registers that the large callee uses.
fn move_noinline_to_calls(calls: &Calls, decisions: &mut [FunctionDecisions]) {
    let definitions = calls.definitions;
    let aliases = definitions
        .iter()
        .filter(|(_, it)| matches!(it.symbol.kind, SymbolKind::Alias));
    let aliased = FxHashSet::from_iter(aliases.flat_map(|(id, _)| definitions.callees(id)));
    let is_small = |it: &FunctionFacts| {
        it.is_noinline
            && it.is_optimised
            && it.kernel.is_none()
            && it.instructions <= LARGEST_IMPORT
    };
    for (id, definition) in definitions.iter() {
        let has_hidden_calls = calls.program[id].address_taken || aliased.contains(&id);
        let is_large = |callee: FunctionId| {
            definitions[callee]
                .symbol
                .function()
                .is_none_or(|it| it.instructions > LARGEST_IMPORT)
        };
        let is_shared = !definition.copies.is_empty()
            || definition.winner != id
            || definition.symbol.linkage == Linkage::Weak;
        decisions[id.index()].is_noinline_at_calls = !has_hidden_calls
            && !is_shared
            && definition.symbol.function().is_some_and(is_small)
            && !definitions.callees(id).any(is_large);
    }
}

/// For each definition, the callers that pass it a constant or a stack pointer, or ask for more waves than it does.
fn specialising_callers(
    calls: &Calls,
    bounds: &[Option<Bounds>],
) -> FxHashMap<FunctionId, Vec<FunctionId>> {
    let waves = |id: FunctionId| bounds[id.index()].map(|it| it.fewest_waves);
    let mut callers = FxHashMap::<_, Vec<_>>::default();
    for (caller, definition) in calls
        .definitions
        .iter()
        .filter(|(id, _)| calls.live.contains(*id))
    {
        let callees = definition.symbol.specialisable_calls.iter();
        let specialised =
            callees.filter_map(|&index| calls.definitions.definition_of(definition.module, index));
        let looser = calls
            .definitions
            .callees(caller)
            .filter(|&callee| waves(callee) < waves(caller));
        for callee in specialised.chain(looser) {
            callers.entry(callee).or_default().push(caller);
        }
    }
    callers
}

fn size_if_inlinable(calls: &Calls, id: FunctionId) -> Option<u32> {
    let facts = calls.definitions[id].symbol.function()?;
    let stays = facts.kernel.is_some() || facts.is_noinline || may_be_compared(calls, id);
    (!stays).then_some(facts.instructions)
}

fn have_one_mode(calls: &Calls, functions: &[FunctionId]) -> bool {
    let mode = |id: FunctionId| calls.definitions[id].symbol.function().map(|it| it.mode);
    functions
        .windows(2)
        .all(|pair| mode(pair[0]) == mode(pair[1]))
}

/// A function whose address may be compared must not be imported: LLVM would pass on the private copy's address.
fn may_be_compared(calls: &Calls, id: FunctionId) -> bool {
    let facts = calls.definitions[id].symbol.function();
    calls.program[id].address_taken && facts.is_some_and(|it| it.has_identity)
}

/// In a cycle that spans modules, chooses the members with a single call site within the cycle. Inlining them leaves
/// self-recursive functions, the only kind that can become a loop. In a ring such as `a -> b -> a`, one must remain.
fn inlined_in_cycle(calls: &Calls, members: &[FunctionId], callers: &[Callers]) -> Vec<FunctionId> {
    let definitions = calls.definitions;
    let is_in_one_module = members
        .windows(2)
        .all(|pair| definitions[pair[0]].module == definitions[pair[1]].module);
    if is_in_one_module || !have_one_mode(calls, members) {
        return Vec::new();
    }
    let mut calls_within = FxHashMap::<FunctionId, usize>::default();
    for callee in members
        .iter()
        .flat_map(|&member| definitions.callees(member))
    {
        *calls_within.entry(callee).or_default() += 1;
    }
    let has_others = |id: FunctionId| callers[id.index()] == Callers::Several;
    // Members with a stack frame are inlined only in a plain ring, where each turn allocates every frame anyway.
    let is_ring = members.iter().all(|id| calls_within.get(id) == Some(&1));
    let has_frame = |id: FunctionId| {
        definitions[id]
            .symbol
            .function()
            .is_some_and(|it| it.has_frame)
    };
    let mut inlined = Vec::from_iter(members.iter().copied().filter(|&id| {
        calls_within.get(&id) == Some(&1)
            && (is_ring || !has_frame(id))
            && size_if_inlinable(calls, id)
                .is_some_and(|size| size <= LARGEST_IN_A_CYCLE || !has_others(id))
    }));
    if inlined.len() == members.len() {
        inlined.sort_by_key(|&id| {
            (
                has_others(id),
                size_if_inlinable(calls, id),
                &definitions[id].symbol.name,
            )
        });
        inlined.pop();
    }
    inlined
}

/// Counts each definition's live call sites. One that is address-taken, aliased or has shared copies gets `Several`.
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
