//! A fault's chain and figures, in the terms of the public API.

use super::{Excess, Field};
use crate::audit::fault::{Breach, CallChain, Cause, Limit, Problem, RuntimeStack};
use crate::graph::Callee;
use crate::plan::{CLAMPED_STACK, Resource};
use crate::program::{FunctionId, Program};

pub(super) fn chain(problem: &Problem, program: &Program) -> Vec<String> {
    let symbol = |id: FunctionId| program[id].name.to_string();
    match first_chain(problem) {
        None => Vec::new(),
        Some(&CallChain::Ends { kernel, last }) => {
            std::iter::once(kernel).chain(last).map(symbol).collect()
        }
        Some(CallChain::Whole(links)) => {
            let function = |link: &Callee| match *link {
                Callee::Function(id) => Some(symbol(id)),
                Callee::Set(_) => None,
            };
            links.iter().filter_map(function).collect()
        }
    }
}

fn first_chain(problem: &Problem) -> Option<&CallChain> {
    use Problem::*;
    match problem {
        UnderAllocated(lacks) => Some(match lacks.iter().find_map(|lack| lack.cause.as_ref())? {
            Cause::Figure(blame) => &blame.chain,
            Cause::Calls(chain) => chain,
        }),
        OverLimit(overrun) => {
            let of_variable = overrun.variables.listed.first().map(|(.., chain)| chain);
            overrun
                .blames
                .first()
                .map(|blame| &blame.chain)
                .or(of_variable)
        }
        LaunchBound(bound) => Some(&bound.blames.first()?.chain),
        NotTightened(Some(callee))
        | UndefinedCallee { callee, .. }
        | UnknownRegisters(callee)
        | UnknownFrame(callee)
        | Recursion { member: callee, .. }
        | ForeignLds(callee)
        | LdsOfUnknownOrigin(callee)
        | LdsMissed(callee)
        | PossibleLdsTrap(callee)
        | WaveMismatch { callee, .. }
        | LacksMode { callee, .. }
        | HiddenArgument { callee, .. } => Some(&callee.chain),
        StackLimit { path, .. } | NoRoomToGrow { path, .. } | StackCapped { deepest: path, .. } => {
            Some(&path.chain)
        }
        DynamicLdsInTheWay(variables) => variables.listed.first().map(|(.., chain)| chain),
        OverBudget { chains, .. } => chains.first(),
        NotTightened(None)
        | PartialDepth { .. }
        | AssumedStack
        | NoteMismatch(_)
        | DuplicateNotes(_)
        | NotExported
        | Remark(_) => None,
    }
}

pub(super) fn figures(problem: &Problem) -> Vec<Excess> {
    let (field, needed, available) = match problem {
        Problem::UnderAllocated(lacks) => {
            let shortfalls = lacks.iter().map(|lack| lack.shortfall);
            return shortfalls
                .map(|it| Excess {
                    field: it.resource.into(),
                    needed: it.required,
                    available: it.allocated,
                })
                .collect();
        }
        Problem::OverLimit(overrun) => (
            overrun.limit.into(),
            overrun.needed,
            overrun.available.into(),
        ),
        Problem::LaunchBound(bound) if bound.needed > bound.available => {
            (Field::Vgprs, bound.needed.into(), bound.available.into())
        }
        Problem::LaunchBound(bound) => {
            (Field::Vgprs, bound.allocated.into(), bound.available.into())
        }
        Problem::StackLimit {
            path,
            given: RuntimeStack::LargerOf { fixed, limit },
            ..
        } => (Field::Scratch, path.amount, (*fixed.max(limit)).into()),
        Problem::StackLimit { path, .. } => (Field::Scratch, path.amount, CLAMPED_STACK),
        Problem::NoRoomToGrow { path, given, .. } => (Field::Scratch, path.amount, (*given).into()),
        Problem::StackCapped { cap, deepest } => (Field::Scratch, deepest.amount, *cap),
        Problem::OverBudget { breach, .. } => match *breach {
            Breach::Over {
                resource,
                taken,
                budget,
            } => (resource.into(), taken, budget.into()),
            Breach::DynamicStack { .. } => (Field::DynamicStack, 1, 0),
            Breach::Spills { spills, budget } => (Field::Spills, spills.total(), budget.into()),
            Breach::TooFewWaves { occupancy, budget } => {
                (Field::Occupancy, budget.into(), occupancy.waves.into())
            }
        },
        _ => return Vec::new(),
    };
    vec![Excess {
        field,
        needed,
        available,
    }]
}

impl From<Resource> for Field {
    fn from(resource: Resource) -> Self {
        match resource {
            Resource::Vgprs => Self::Vgprs,
            Resource::Agprs => Self::Agprs,
            Resource::Sgprs => Self::Sgprs,
            Resource::Scratch => Self::Scratch,
            Resource::ScratchEnabled => Self::ScratchEnabled,
            Resource::DynamicStack => Self::DynamicStack,
            Resource::Lds => Self::Lds,
            Resource::NamedBarriers => Self::NamedBarriers,
            Resource::HiddenArguments => Self::HiddenArguments,
        }
    }
}

impl From<Limit> for Field {
    fn from(limit: Limit) -> Self {
        match limit {
            Limit::Vgprs | Limit::VectorRegisters => Self::Vgprs,
            Limit::Agprs => Self::Agprs,
            Limit::NumberedSgprs | Limit::Sgprs => Self::Sgprs,
            Limit::Scratch | Limit::ScratchBesideDynamicStack => Self::Scratch,
            Limit::Lds => Self::Lds,
            Limit::NamedBarriers => Self::NamedBarriers,
        }
    }
}
