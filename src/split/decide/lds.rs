//! Gives LDS variables their addresses, in the modules whose compiler cannot.
//!
//! The compiler lays out LDS correctly, and drops variables that inlining leaves unused, if each kernel's module holds
//! all the code that leads to its LDS, counting code inlined from elsewhere. Such modules are left alone. In any other
//! module, every variable gets its address from the whole-program layout that `plan` makes, because LLVM accepts fixed
//! addresses for either all of a module's variables or none.

use std::collections::BTreeSet;

use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::Calls;
use super::resolve::Definitions;
use crate::plan::{Layout, Share};
use crate::program::{FunctionId, Program, Variable, VariableId, VariableKind};
use crate::split::account::WhyWhole;
use crate::split::decisions::{FunctionDecisions, KernelLds, LARGEST_IMPORT, LdsPlace};
use crate::split::ir::symbol_of;
use crate::split::summary::{FunctionFacts, Linkage, SymbolKind};

/// The widest access to LDS. LLVM aligns a variable to this many bytes if the variable is large enough.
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
    let leads_to_lds = calls.leading_to(uses.iter().map(|it| it.user).collect());
    let groups = Groups::new(calls, &uses, &leads_to_lds, decisions);
    let is_placed = |id: FunctionId| {
        groups.is_placed(definitions[id].module) || all_or_none && !groups.placed.is_empty()
    };
    for (id, definition) in definitions
        .iter()
        .filter(|(id, _)| leads_to_lds(*id) && !is_placed(*id))
    {
        decisions[id.index()].relies_on_inlining =
            groups.has_several(definition.module) && !definition.symbol.is_kernel();
    }
    uses.retain(|it| is_placed(it.user));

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

/// The modules, grouped by the calls that lead to LDS. kdlink assigns addresses for a whole group or not at all, since
/// any of its modules may import from another.
struct Groups {
    of_modules: UnionFind<usize>,
    /// Union-find roots: of groups where a call leading to LDS crosses modules, and of groups whose LDS kdlink places.
    with_several: FxHashSet<usize>,
    placed: FxHashSet<usize>,
}

impl Groups {
    fn new(
        calls: &Calls,
        uses: &[Use],
        leads_to_lds: impl Fn(FunctionId) -> bool,
        decisions: &[FunctionDecisions],
    ) -> Self {
        let definitions = calls.definitions;
        let module = |id: FunctionId| definitions[id].module;
        let mut of_modules = UnionFind::new(
            definitions
                .iter()
                .last()
                .map_or(0, |(id, _)| module(id) + 1),
        );
        let callers = Vec::from_iter(
            calls
                .live
                .nodes
                .iter()
                .copied()
                .filter(|&id| leads_to_lds(id)),
        );
        let pointed_at = Vec::from_iter(
            callers
                .iter()
                .copied()
                .filter(|&id| calls.program[id].address_taken),
        );
        // The functions whose LDS a compiler cannot place, and those that another module calls.
        let (mut causes, mut called_across) = (pointed_at.clone(), Vec::new());
        for &id in pointed_at.iter().skip(1) {
            of_modules.union(module(id), module(pointed_at[0]));
        }
        for &caller in &callers {
            let function = &calls.program[caller];
            let by_pointer = pointed_at
                .first()
                .filter(|_| !function.indirect_calls.is_empty());
            for &callee in function
                .calls
                .iter()
                .filter(|&&it| leads_to_lds(it))
                .chain(by_pointer)
            {
                of_modules.union(module(caller), module(callee));
                called_across.extend((module(caller) != module(callee)).then_some(callee));
                // kdlink must place LDS reached through an alias: LLVM 19 misses it, like LDS reached by pointer.
                causes.extend(
                    definitions[callee]
                        .symbol
                        .function()
                        .is_none()
                        .then_some(callee),
                );
            }
        }
        let is_inlined = |id: FunctionId| {
            let is_small =
                |it: &FunctionFacts| !it.is_noinline && it.instructions <= LARGEST_IMPORT;
            let (symbol, has_copies) = (definitions[id].symbol, !definitions[id].copies.is_empty());
            (decisions[id.index()].is_inlined || symbol.function().is_some_and(is_small))
                && symbol.linkage != Linkage::Weak
                && !has_copies
        };
        let below = calls
            .solution
            .graph
            .reach(called_across.iter().copied())
            .nodes;
        let below = below
            .into_iter()
            .filter_map(|node| calls.solution.graph.function(node));
        causes.extend(below.filter(|&id| leads_to_lds(id) && !is_inlined(id)));

        // A compiler takes an unsized array for dynamic LDS, and each module's copy of a template's variable for a
        // separate variable. So kdlink must place a variable whose sizes differ, or that has two copies in one group.
        let (mut has_two_sizes, mut homes) = (FxHashMap::default(), FxHashMap::default());
        for &Use { user, variable } in uses.iter().filter(|it| calls.live.contains(it.user)) {
            let sizes =
                || BTreeSet::from_iter(extents(definitions, variable).map(|(size, _)| size));
            let home = *homes
                .entry((variable, of_modules.find(module(user))))
                .or_insert(module(user));
            let has_two_copies = home != module(user)
                && matches!(
                    definitions[variable].symbol.linkage,
                    Linkage::Inline | Linkage::Instantiated
                );
            if *has_two_sizes
                .entry(variable)
                .or_insert_with(|| sizes().len() > 1)
                || has_two_copies
            {
                causes.push(user);
            }
        }
        let groups_of = |ids: Vec<FunctionId>| {
            ids.into_iter()
                .map(|id| of_modules.find(module(id)))
                .collect()
        };
        Self {
            with_several: groups_of(called_across),
            placed: groups_of(causes),
            of_modules,
        }
    }

    fn is_placed(&self, module: usize) -> bool {
        self.placed.contains(&self.of_modules.find(module))
    }

    fn has_several(&self, module: usize) -> bool {
        self.with_several.contains(&self.of_modules.find(module))
    }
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

/// The program with its LDS variables added, and the variable of each of `uses`. A variable that only kernels use
/// becomes a separate variable in each kernel, so that it needs no common address, which could cost padding.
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

/// Rejects a layout that exceeds the GPU's LDS, or that has holes. Giving each variable one address can leave a hole in
/// a kernel that uses only some variables. Full LTO avoids that by looking addresses up in a table.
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
