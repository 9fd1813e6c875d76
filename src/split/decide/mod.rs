//! The decisions that LTO takes from the whole program, taken from the modules' summaries instead.
//!
//! [`decide`] is a pure function, and takes time linear in the symbols and their references, apart
//! from the LDS layout. Needs go up the call graph, from callees to the declarations that other modules
//! have of them. Launch bounds and LDS addresses go down, from kernels to all that they reach.
//!
//! | File | Job |
//! | --- | --- |
//! | `resolve` | Which definition each name means, and which copies of inline functions are private |
//! | `calls` | The call graph, with the needs that go up it and the bounds that go down |
//! | `inlining` | What is compiled together with its caller |
//! | `lds` | The addresses of LDS variables that a kernel reaches in another module |

mod calls;
mod inlining;
mod lds;
mod resolve;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use super::account::WhyWhole;
use super::needs::Needs;
use super::summary::{Bounds, Summary};
use crate::target::Target;
use calls::Calls;
pub(super) use resolve::CopyRole;
use resolve::Definitions;

/// The most instructions of a function that ThinLTO imports into its callers' modules.
pub(super) const LARGEST_IMPORT: u32 = 300;

/// One module's part, by the name of each function that it defines or declares.
pub(super) type Decisions = BTreeMap<String, FunctionDecisions>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct FunctionDecisions {
    pub copy: CopyRole,
    pub is_hidden: bool,
    pub is_inlined: bool,
    /// The symbols that are imported for its calls, though they are over the limit of size.
    pub imports: BTreeSet<String>,
    /// Whether `noinline` moves from the function to the calls of it, since ThinLTO would not import it otherwise.
    pub is_noinline_at_calls: bool,
    pub bounds: Option<Bounds>,
    /// What it and all below it need. A kernel's compiler works that out from these.
    pub needs: Option<Needs>,
    pub spares_agprs: bool,
    /// Where it finds each LDS variable that it names.
    pub lds_addresses: BTreeMap<String, LdsPlace>,
    /// Whether it leads to LDS that its compiler places, and so must be inlined into the modules that call it.
    pub relies_on_inlining: bool,
    /// For a kernel that reaches any of those.
    pub lds: Option<KernelLds>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct LdsPlace {
    pub address: u64,
    /// 0 for dynamic LDS.
    pub size: u32,
    pub align: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct KernelLds {
    pub size: u64,
    /// Whether dynamic LDS starts at `size`, so that nothing may be added.
    pub has_dynamic: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Policy {
    pub target: Target,
    /// The instructions that a function may take in from large functions of other modules.
    pub inline_budget: u32,
    /// Whether the compiler can be given LDS addresses only for all modules or for none.
    pub places_all_lds_or_none: bool,
}

/// One for each of `modules`, which are in the order of the link.
pub(super) fn decide(modules: &[Summary], policy: Policy) -> Result<Vec<Decisions>, WhyWhole> {
    let mut unsplittable = modules
        .iter()
        .filter_map(|module| Some((module, module.unsplittable?)));
    if let Some((module, what)) = unsplittable.next() {
        return Err(WhyWhole::Unsplittable(module.source_file.clone(), what));
    }
    let definitions = Definitions::new(modules);
    let calls = Calls::new(&definitions, policy.target);
    let (needs, bounds) = (calls.needs(), calls.bounds());

    let mut of_definitions = Vec::from_iter(definitions.iter().map(|(id, definition)| {
        let is_callee = !definition.symbol.is_kernel();
        FunctionDecisions {
            copy: definition.role,
            is_hidden: definition.symbol.is_made_hidden,
            bounds: bounds[id.index()].filter(|_| is_callee),
            needs: Some(needs[id.index()]).filter(|_| is_callee),
            spares_agprs: !needs[id.index()].has(Needs::AGPRS),
            ..FunctionDecisions::default()
        }
    }));
    inlining::choose(&calls, policy.inline_budget, &mut of_definitions);
    lds::place(&calls, policy.places_all_lds_or_none, &mut of_definitions)?;

    let of_module = |(module, summary): (usize, &Summary)| {
        let symbols = summary.symbols.iter().enumerate();
        let functions = symbols.filter(|(_, symbol)| symbol.function().is_some());
        let decided = functions.filter_map(|(index, symbol)| {
            let meant = definitions.meant_by(module, index)?;
            let own = definitions.own(module, index);
            let mut decisions =
                own.map_or_else(Default::default, |own| of_definitions[own.index()].clone());
            // To its callers, a definition that lost is a declaration of the one that won.
            if own != Some(meant) {
                decisions.needs =
                    Some(needs[meant.index()]).filter(|_| !definitions[meant].symbol.is_kernel());
                decisions.spares_agprs = of_definitions[meant.index()].spares_agprs;
                decisions.is_noinline_at_calls = of_definitions[meant.index()].is_noinline_at_calls;
            }
            Some((symbol.name.clone(), decisions))
        });
        decided.collect()
    };
    Ok(modules.iter().enumerate().map(of_module).collect())
}
