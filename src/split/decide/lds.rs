//! Gives LDS variables their addresses, in the modules whose compiler cannot.
//!
//! A compiler lays out LDS rightly where each kernel reaches it by direct calls within one module. Such
//! modules are left alone. In every other, each use of a variable gets its address from the layout that
//! `plan` makes for the whole program, because LLVM takes either all of a module's addresses or none.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::Calls;
use super::resolve::Definitions;
use super::{FunctionDecisions, KernelLds, LdsPlace};
use crate::plan::{Layout, Share};
use crate::program::{FunctionId, Program, Variable, VariableId, VariableKind};
use crate::split::account::WhyWhole;
use crate::split::ir::symbol_of;
use crate::split::summary::SymbolKind;

/// The widest access to LDS. LLVM aligns a variable for it if the variable is large enough.
const WIDEST_ACCESS: u32 = 16;

/// A function that names a variable, and the definition that the name means.
#[derive(Clone, Copy)]
struct Use {
    user: FunctionId,
    variable: FunctionId,
}

pub(super) fn place(
    calls: &Calls,
    all_or_none: bool,
    decisions: &mut [FunctionDecisions],
) -> Result<(), WhyWhole> {
    let definitions = calls.definitions;
    let mut uses = Vec::new();
    for (user, definition) in definitions.iter() {
        let named = definitions
            .references(user)
            .chain(definitions.callees(user));
        for variable in
            named.filter(|&id| matches!(definitions[id].symbol.kind, SymbolKind::Lds { .. }))
        {
            if definition.symbol.function().is_some() {
                uses.push(Use { user, variable });
            } else if !definition.symbol.name.starts_with("@llvm.") {
                return Err(WhyWhole::LdsUnplaceable(name_of(definitions, variable)));
            }
        }
    }
    let placed = modules_to_place(calls, &uses);
    uses.retain(|it| {
        placed.contains(&definitions[it.user].module) || all_or_none && !placed.is_empty()
    });

    let (program, ids) = with_variables(calls, &uses)?;
    let layout = Layout::new(&program, &calls.solution);
    for (it, id) in uses.iter().zip(ids) {
        let Variable { size, align, .. } = program.variables[id.index()];
        let address = layout.addresses[id.index()];
        let name = definitions[it.variable].symbol.name.clone();
        decisions[it.user.index()].lds_addresses.insert(
            name,
            LdsPlace {
                address,
                size,
                align,
            },
        );
    }
    for (kernel, share) in program.kernels.iter().zip(&layout.shares) {
        if !share.variables.is_empty() {
            require_fit(&program, &kernel.name, share)?;
            decisions[kernel.function.index()].lds = Some(KernelLds {
                size: share.lds,
                has_dynamic: share.has_dynamic_lds,
            });
        }
    }
    Ok(())
}

/// Those on the way from a kernel to some LDS, if that way is not all direct calls within a module.
fn modules_to_place(calls: &Calls, uses: &[Use]) -> FxHashSet<usize> {
    let (definitions, graph) = (calls.definitions, &calls.solution.graph);
    let leads_to_lds = calls.leading_to(uses.iter().map(|it| it.user));
    let in_kernels = graph.reach(calls.program.kernels.iter().map(|kernel| kernel.function));
    // LLVM 19 misses the LDS below an alias, as it does below a pointer.
    let is_plain_call = |caller: FunctionId, callee: FunctionId| {
        definitions[caller].module == definitions[callee].module
            && definitions[callee].symbol.function().is_some()
    };
    let pointers_lead_to_lds = calls
        .program
        .iter()
        .any(|(id, function)| function.address_taken && leads_to_lds(id));
    let leaves_module = calls.program.iter().filter(|(caller, function)| {
        pointers_lead_to_lds && !function.indirect_calls.is_empty()
            || function
                .calls
                .iter()
                .any(|&callee| leads_to_lds(callee) && !is_plain_call(*caller, callee))
    });
    // A compiler takes an array of no size for dynamic LDS, and makes a trap of a use that no kernel reaches.
    let mut has_two_sizes = FxHashMap::default();
    let misjudged = uses.iter().filter(|it| {
        *has_two_sizes.entry(it.variable).or_insert_with(|| {
            extents(definitions, it.variable)
                .map(|(size, _)| size)
                .collect::<BTreeSet<_>>()
                .len()
                > 1
        }) || !in_kernels.contains(it.user.into()) && !calls.program[it.user].is_kernel
    });
    let causes = leaves_module
        .map(|(id, _)| id)
        .chain(misjudged.map(|it| it.user));
    let above = graph.callers(causes.filter(|&id| calls.live.contains(id)));
    let below = graph.reach(
        above
            .nodes
            .iter()
            .filter_map(|&node| graph.function(node))
            .filter(|&id| calls.live.contains(id)),
    );
    let functions = below.nodes.iter().filter_map(|&node| graph.function(node));
    functions
        .filter(|&id| leads_to_lds(id))
        .map(|id| definitions[id].module)
        .collect()
}

/// The size and alignment that each module gives a variable.
fn extents<'d>(
    definitions: &'d Definitions,
    variable: FunctionId,
) -> impl Iterator<Item = (Option<u32>, u32)> + Clone + 'd {
    let all = definitions[variable]
        .copies
        .iter()
        .copied()
        .chain([variable]);
    all.filter_map(|id| match definitions[id].symbol.kind {
        SymbolKind::Lds { size, align } => Some((size, align)),
        _ => None,
    })
}

/// The program with a variable for each of `uses`. One that only kernels name is a separate variable in
/// each of them, so that sharing its name costs no padding.
fn with_variables<'c>(
    calls: &Calls<'c>,
    uses: &[Use],
) -> Result<(Program<'c>, Vec<VariableId>), WhyWhole> {
    let mut program = calls.program.clone();
    let in_callees = uses
        .iter()
        .filter(|it| !program[it.user].is_kernel && calls.live.contains(it.user));
    let in_callees = FxHashSet::from_iter(in_callees.map(|it| it.variable));
    let (mut known, mut ids) = (FxHashMap::default(), Vec::new());
    for &Use { user, variable } in uses {
        let owner = Some(user).filter(|_| !in_callees.contains(&variable));
        let next = VariableId(program.variables.len() as u32);
        let id = *known.entry((variable, owner)).or_insert(next);
        if id == next {
            program
                .variables
                .push(variable_for(calls.definitions, variable)?);
        }
        program[user].variables.push(id);
        ids.push(id);
    }
    Ok((program, ids))
}

fn variable_for<'c>(
    definitions: &Definitions<'c>,
    id: FunctionId,
) -> Result<Variable<'c>, WhyWhole> {
    let sizes = extents(definitions, id).map(|(size, _)| size);
    let sizes = sizes
        .collect::<Option<Vec<_>>>()
        .ok_or_else(|| WhyWhole::LdsUnplaceable(name_of(definitions, id)))?;
    let size = sizes.into_iter().max().unwrap_or(0);
    let aligns = extents(definitions, id).map(|(_, align)| align);
    Ok(Variable {
        name: symbol_of(&definitions[id].symbol.name).into(),
        kind: if size == 0 {
            VariableKind::Dynamic
        } else {
            VariableKind::Fixed
        },
        size,
        align: aligns.fold(size.min(WIDEST_ACCESS).next_power_of_two(), u32::max),
    })
}

/// One address for each variable may leave a hole in a kernel that lacks some of them, where LTO would
/// look the addresses up in a table.
fn require_fit(program: &Program, kernel: &str, share: &Share) -> Result<(), WhyWhole> {
    let kernel = symbol_of(kernel).to_owned();
    let variables = share
        .variables
        .iter()
        .map(|id| &program.variables[id.index()]);
    let padded = variables
        .clone()
        .map(|it| u64::from(it.size) + u64::from(it.align) - 1);
    if share.lds > padded.sum() {
        return Err(WhyWhole::LdsWithHoles(kernel));
    }
    let limit = program.target.max_lds();
    if share.lds > limit.into() {
        let variables = variables.map(|it| (it.name.to_string(), it.size)).collect();
        return Err(WhyWhole::LdsOverLimit {
            kernel,
            limit,
            variables,
        });
    }
    Ok(())
}

fn name_of(definitions: &Definitions, id: FunctionId) -> String {
    symbol_of(&definitions[id].symbol.name).to_owned()
}
