//! The decisions that LTO takes from the whole program, taken from the modules' summaries instead.
//!
//! [`decide`] is a pure function, and takes time linear in the symbols and their references, apart from the LDS layout.
//! Needs go up the call graph, from each callee to its declarations in other modules. Launch bounds and LDS addresses
//! go down, from kernels to all that they reach.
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

use super::account::WhyWhole;
use super::decisions::{Decisions, FunctionDecisions};
use super::needs::Needs;
use super::summary::Summary;
use crate::target::Target;
use calls::Calls;
use resolve::Definitions;

#[derive(Clone, Copy)]
pub(super) struct Policy {
    pub target: Target,
    /// How many instructions a function may inline or import from large functions of other modules.
    pub inline_budget: u32,
    /// Whether the compiler can be given LDS addresses only for all modules or for none.
    pub places_all_lds_or_none: bool,
    /// Whether callees inherit their kernels' work-group size, as under full LTO. Small groups allow more registers.
    pub passes_threads_down: bool,
}

/// Returns the decisions for each of `modules`, which must be in link order.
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
            bounds: bounds[id.index()].filter(|_| is_callee).map(|bounds| {
                if policy.passes_threads_down {
                    bounds
                } else {
                    bounds.for_any_threads()
                }
            }),
            needs: Some(needs[id.index()]).filter(|_| is_callee),
            spares_agprs: !needs[id.index()].has(Needs::AGPRS),
            ..FunctionDecisions::default()
        }
    }));
    inlining::choose(&calls, &bounds, policy.inline_budget, &mut of_definitions);
    lds::place(&calls, policy.places_all_lds_or_none, &mut of_definitions)?;

    let of_module = |(module, summary): (usize, &Summary)| {
        let symbols = summary.symbols.iter().enumerate();
        let functions = symbols.filter(|(_, symbol)| symbol.function().is_some());
        let decided = functions.filter_map(|(index, symbol)| {
            let meant = definitions.definition_of(module, index)?;
            let own = definitions.own(module, index);
            let mut decisions =
                own.map_or_else(Default::default, |own| of_definitions[own.index()].clone());
            // To its callers, a non-prevailing definition is just a declaration of the prevailing one.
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
