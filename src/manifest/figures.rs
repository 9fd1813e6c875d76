//! Evaluates the register counts and frame sizes (the *figures*) that a manifest gives.
//!
//! In an expression, `f.num_vgpr` means what it does in assembly: the need of `f` with all that it calls. That may in
//! turn rest on other figures of the manifest, so the call graph and the figures are written as one system of symbols.

use rustc_hash::FxHashMap;

use super::matching::{SelectedFunctions, no_match};
use super::{Formula, Manifest, ManifestError, key_of};
use crate::expression::{Evaluator, NoValue, Operator, Quantity, SymbolId, System, Term};
use crate::graph::CallGraph;
use crate::names::{self, readable};
use crate::program::{Availability, Figure, Function, FunctionId, Program, Topic};

type Result<T> = std::result::Result<T, ManifestError>;

/// The value of each register count and frame size in the manifest, for each function that its entry matches.
pub(super) fn evaluate<'m>(
    manifest: &'m Manifest,
    selection: &SelectedFunctions,
    program: &mut Program,
) -> Result<Vec<(FunctionId, &'m Formula, u32)>> {
    let mut declared = Vec::new();
    for entry in &manifest.functions {
        for &id in selection.of(entry.name) {
            declared.extend(entry.figures.iter().map(|formula| (id, formula)));
        }
    }
    let values = if declared
        .iter()
        .all(|(_, formula)| formula.operands.is_empty())
    {
        let mut evaluator = Evaluator::new(Some(program.target));
        declared
            .iter()
            .map(|(_, formula)| evaluator.evaluate(&formula.terms, |_| Err(NoValue::Opaque)))
            .collect()
    } else {
        solve(manifest, &declared, selection, program)?
    };
    let checked =
        |((id, formula), value): ((_, &'m Formula), std::result::Result<i64, NoValue>)| {
            let key = key_of(formula.quantity);
            let refuse = |why| ManifestError::new(formula.line, format!("`{key}` {why}"));
            let value = value.map_err(|fault| refuse(fault.to_string()))?;
            let count = u32::try_from(value)
                .map_err(|_| refuse(format!("is {value}, and must be from 0 to {}", u32::MAX)))?;
            Ok((id, formula, count))
        };
    declared.into_iter().zip(values).map(checked).collect()
}

pub(super) fn own<'f>(function: &'f mut Function, quantity: Quantity) -> &'f mut Figure {
    match quantity {
        Quantity::Vgprs => &mut function.vgprs,
        Quantity::Agprs => &mut function.agprs,
        Quantity::Sgprs => &mut function.sgprs,
        _ => &mut function.frame,
    }
}

/// Evaluates the formulas as one system of symbols. The declared figures come first. Each quantity in use then has a
/// row of symbols: one for each node of the call graph, and a last one for the module maximum.
fn solve(
    manifest: &Manifest,
    declared: &[(FunctionId, &Formula)],
    selection: &SelectedFunctions,
    program: &mut Program,
) -> Result<Vec<std::result::Result<i64, NoValue>>> {
    let graph = CallGraph::possible(program);
    let nodes = graph.edges.node_count();
    let operands = || declared.iter().flat_map(|(_, formula)| &formula.operands);
    let rows: Vec<_> = Quantity::ALL
        .into_iter()
        .filter(|&quantity| operands().any(|&(used, _)| used == quantity))
        .collect();
    let total = |quantity, column: usize| {
        let row = rows.iter().take_while(|&&row| row != quantity).count();
        Term::Symbol(SymbolId(
            (declared.len() + row * (nodes + 1) + column) as u32,
        ))
    };

    let mut system = System::default();
    let mut figures_of: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for &(id, formula) in declared {
        let mut terms = Vec::new();
        for &term in &formula.terms {
            let Term::Symbol(operand) = term else {
                terms.push(term);
                continue;
            };
            match formula.operands[operand.index()] {
                (quantity, None) => terms.push(total(quantity, nodes)),
                (quantity, Some(name)) => {
                    let functions = selection.of(name);
                    require_known(manifest.text(name), functions, formula, program)?;
                    terms.extend(largest(
                        functions.iter().map(|f| total(quantity, f.index())),
                    ));
                }
            }
        }
        let symbol = system.define(Some(formula.quantity), terms);
        figures_of
            .entry((id, formula.quantity))
            .or_default()
            .push(Term::Symbol(symbol));
    }
    for &quantity in &rows {
        for node in graph.edges.node_indices() {
            let id = graph.function(node);
            let measured = id.map_or(0, |id| measured(&program[id], quantity));
            let figures = id.and_then(|id| figures_of.get(&(id, quantity)));
            let own = figures.into_iter().flatten().copied();
            let callees = graph
                .edges
                .neighbors(node)
                .map(|to| total(quantity, to.index()));
            let join = match quantity {
                Quantity::Stack => Operator::Add,
                _ => Operator::Max,
            };
            let terms = largest(own.chain([Term::number(measured.into())]))
                .into_iter()
                .chain(largest(callees))
                .chain([Term::Apply(join, 2)]);
            system.define(Some(quantity), terms);
        }
        let functions = program.iter().filter(|(_, function)| !function.is_kernel);
        let all = largest(functions.map(|(id, _)| total(quantity, id.index())));
        system.define(Some(quantity), all);
    }

    let of_kernel = |symbol: SymbolId| {
        let index = match symbol.index().checked_sub(declared.len()) {
            Some(in_rows) => in_rows % (nodes + 1),
            None => declared[symbol.index()].0.index(),
        };
        program.functions.get(index).is_some_and(|f| f.is_kernel)
    };
    let mut solved = system.solve(Some(program.target), of_kernel, &FxHashMap::default());
    for (&(id, formula), &cyclic) in declared.iter().zip(&solved.cyclic) {
        if cyclic && formula.quantity == Quantity::Stack {
            let name = readable(&program[id].name);
            let message = format!("the `frame` of `{name}` depends on itself");
            return Err(ManifestError::new(formula.line, message));
        }
    }
    let members = solved.inexact.iter().flatten();
    for (member, &(id, formula)) in members.filter_map(|m| Some((m, declared.get(m.index())?))) {
        let (key, name) = (key_of(formula.quantity), readable(&program[id].name));
        let message = format!(
            "`{name}.{}` recurses under an operator other than `max`, so its `{key}` is the module \
             maximum, {}",
            formula.quantity.suffix(),
            solved.values[member.index()].unwrap_or(0),
        );
        program.remark(Topic::Expression, manifest.at(formula.line, message));
    }
    solved.values.truncate(declared.len());
    Ok(solved.values)
}

fn require_known(
    name: &str,
    functions: &[FunctionId],
    formula: &Formula,
    program: &Program,
) -> Result<()> {
    let unknown = |id: &&FunctionId| program[**id].availability == Availability::Unknown;
    let problem = match functions.iter().find(unknown) {
        Some(&id) => format!("nothing is known about `{}`", readable(&program[id].name)),
        None if functions.is_empty() => {
            let all = program.functions.iter();
            no_match(name, all.flat_map(|f| names::spellings(&f.name)))
        }
        None => return Ok(()),
    };
    let key = key_of(formula.quantity);
    Err(ManifestError::new(
        formula.line,
        format!("`{key}`: {problem}"),
    ))
}

/// `max(0, operands...)`.
fn largest(operands: impl Iterator<Item = Term>) -> Vec<Term> {
    let mut terms: Vec<_> = operands.chain([Term::number(0)]).collect();
    terms.push(Term::Apply(Operator::Max, terms.len() as u32));
    terms
}

fn measured(function: &Function, quantity: Quantity) -> u32 {
    match quantity {
        Quantity::Vgprs => function.vgprs.value,
        Quantity::Agprs => function.agprs.value,
        Quantity::Sgprs => function.sgprs.value,
        Quantity::Stack => function.frame.value,
        Quantity::UsesVcc => function.uses_vcc.into(),
        Quantity::UsesFlatScratch => function.uses_flat_scratch.into(),
        Quantity::DynamicAlloca => function.dynamic_alloca.into(),
        Quantity::IndirectCall => {
            (!function.indirect_calls.is_empty() || function.declared_targets.is_some()).into()
        }
        Quantity::NamedBarriers | Quantity::Recursion => 0,
    }
}
