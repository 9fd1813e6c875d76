//! The value of every symbol, once the program is solved.
//!
//! A function's symbols take the register counts, stack size and flags that the solver found for it, and never less
//! than the file stated. All other symbols follow from those by their expressions.

use rustc_hash::{FxHashMap, FxHashSet};

use super::error::Result;
use super::listing::AssignmentKind;
use super::scope::Defined;
use super::{Assembly, Links, Span};
use crate::expression::{Quantity, SymbolId, symbols};
use crate::program::{Function, FunctionId, Program, Source};
use crate::solve::{Solution, Usage};

pub(crate) struct Constant<'a> {
    pub name: &'a str,
    pub value: i64,
    /// Where the symbol's expression lies in the file, if `value` is to replace that expression.
    pub replaces: Option<Span>,
    /// The function's own part of the value, to be kept in a comment. Without it, a later run would
    /// take the whole value for the function's own, and give its callers too much.
    pub own: Option<u32>,
    /// Whether the value is only a lower bound, which a plain constant would no longer show.
    pub is_lower_bound: bool,
}

impl<'a> Assembly<'a> {
    /// Passes each symbol that has a value to `visit` with its file, in order. `solved` may be left out
    /// where there are no calls and there is no manifest.
    pub fn for_each_constant(
        &self,
        solved: Option<(&Links, &Program, &Solution)>,
        mut visit: impl FnMut(usize, Constant<'a>),
    ) -> Result<()> {
        let mut fixed = self.module_maxima(solved.map(|(_, program, _)| program));
        let mut own_parts = FxHashMap::default();
        let mut lower_bounds: FxHashSet<_> =
            self.written.inexact.iter().flatten().copied().collect();
        if let Some((links, program, solution)) = solved {
            for (id, defined) in (0..).map(FunctionId).zip(&links.functions) {
                if self.follows_calls(defined, &program[id]) {
                    fixed.extend(self.figures(defined, solution.usage(id)));
                }
                lower_bounds.extend(lower_bound_symbols(
                    defined,
                    &program[id],
                    solution.usage(id),
                ));
                if !defined.items.is_empty() {
                    own_parts.extend(self.own_parts(defined, &program[id], solution.usage(id)));
                }
            }
        }
        let again = (!fixed.is_empty())
            .then(|| self.solve(&fixed))
            .transpose()?;
        let solved = again.as_ref().unwrap_or(&self.written);

        for (file, listing) in self.files.iter().enumerate() {
            let own = self.symbol(file, 0)..self.symbol(file, listing.assignments.len());
            let constant = |(index, assignment): (usize, &super::listing::Assignment<'a>)| {
                let symbol = self.symbol(file, index);
                let value = solved.values[symbol.index()].ok()?;
                // An expression is replaced only if it is a resource, is in a cycle, or uses a
                // symbol from outside its file. The assembler can work out any other by itself.
                let replaced = self.system.quantity(symbol).is_some()
                    || solved.cyclic[symbol.index()]
                    || symbols(self.system.terms(symbol)).any(|used| !own.contains(&used));
                let own_part = own_parts.get(&symbol).copied();
                (assignment.role == AssignmentKind::Symbol).then(|| Constant {
                    name: assignment.name,
                    value,
                    replaces: replaced.then(|| listing.source.span(assignment.expression)),
                    own: own_part.filter(|&part| i64::from(part) < value),
                    is_lower_bound: lower_bounds.contains(&symbol)
                        || self.is_marked_at_least(symbol),
                })
            };
            let assignments = listing.assignments.iter().enumerate();
            assignments
                .filter_map(constant)
                .for_each(|constant| visit(file, constant));
        }
        Ok(())
    }

    /// Whether a function's symbols take the solver's results. Those of a function with no code keep their expressions'
    /// values instead, since an expression that names another function need not mean a call. But kernels, functions
    /// whose stack symbol is in a cycle, and functions that a manifest amends always take the solver's results.
    fn follows_calls(&self, defined: &Defined, function: &Function) -> bool {
        let figures = [
            function.vgprs,
            function.agprs,
            function.sgprs,
            function.frame,
        ];
        let stack = defined.symbols[Quantity::Stack as usize];
        !defined.items.is_empty()
            || function.is_kernel
            || stack.is_some_and(|symbol| self.stack_recurses(symbol))
            || figures.iter().any(|it| it.source == Some(Source::Manifest))
            || function.calls.len() > defined.calls
            || function.declared_targets.is_some()
    }

    fn figures(&self, defined: &Defined, usage: &Usage) -> impl Iterator<Item = (SymbolId, i64)> {
        Quantity::ALL.into_iter().filter_map(move |quantity| {
            let symbol = defined.symbols[quantity as usize]?;
            let written = self.written.values[symbol.index()].ok()?;
            let stack = usage.stack.bytes.try_into().unwrap_or(i64::MAX);
            let value = match quantity {
                Quantity::Vgprs => usage.vgprs.value.into(),
                Quantity::Agprs => usage.agprs.value.into(),
                Quantity::Sgprs => usage.sgprs.value.into(),
                // The manifest bounds this cycle, so the solved stack replaces the written one even
                // if it is smaller. What the compiler wrote for a cycle is not a bound.
                Quantity::Stack if usage.cycle.is_some() && usage.recursion.is_none() => {
                    return Some((symbol, stack));
                }
                Quantity::Stack => stack,
                Quantity::UsesVcc => usage.uses_vcc.into(),
                Quantity::UsesFlatScratch => usage.uses_flat_scratch.into(),
                Quantity::DynamicAlloca => usage.dynamic_alloca.is_some().into(),
                Quantity::Recursion => usage.recursion.is_some().into(),
                Quantity::NamedBarriers | Quantity::IndirectCall => return None,
            };
            Some((symbol, written.max(value)))
        })
    }

    /// The function's own needs, without callees, to write in comments beside its totals. A stack is a sum, so the
    /// frame is always returned. A register count is a maximum, so the function's own count is returned only where the
    /// compiler guessed a total larger than the calls explain.
    fn own_parts(
        &self,
        defined: &Defined,
        function: &Function,
        usage: &Usage,
    ) -> impl Iterator<Item = (SymbolId, u32)> {
        let parts = [
            (Quantity::Vgprs, function.vgprs, usage.vgprs.value),
            (Quantity::Agprs, function.agprs, usage.agprs.value),
            (Quantity::Sgprs, function.sgprs, usage.sgprs.value),
            (Quantity::Stack, function.frame, 0),
        ];
        parts.into_iter().filter_map(|(quantity, own, explained)| {
            let symbol = defined.symbols[quantity as usize]?;
            let written = self.written.values[symbol.index()].ok()?;
            (quantity == Quantity::Stack || written > explained.into())
                .then_some((symbol, own.value))
        })
    }

    /// The new values of the module maxima that other files or a manifest raise. Each file states
    /// the maximum of its own functions, but together the files are one module.
    fn module_maxima(&self, program: Option<&Program>) -> FxHashMap<SymbolId, i64> {
        let mut largest = [0; Quantity::ALL.len()];
        let functions = program.iter().flat_map(|program| &program.functions);
        for function in functions.filter(|function| !function.is_kernel) {
            for (quantity, figure) in [
                (Quantity::Vgprs, function.vgprs),
                (Quantity::Agprs, function.agprs),
                (Quantity::Sgprs, function.sgprs),
            ] {
                if figure.source == Some(Source::Manifest) {
                    largest[quantity as usize] =
                        largest[quantity as usize].max(figure.value.into());
                }
            }
        }
        let maximum = |symbol: SymbolId| {
            let quantity = self.system.quantity(symbol)?;
            let named = self.assignment(symbol)?.1.name == quantity.module_maximum()?;
            let value = self.written.values[symbol.index()].ok()?;
            named.then_some((symbol, quantity as usize, value))
        };
        let maxima: Vec<_> = self.system.symbols().filter_map(maximum).collect();
        for &(_, quantity, value) in &maxima {
            largest[quantity] = value.max(largest[quantity]);
        }
        maxima
            .into_iter()
            .filter(|&(_, quantity, value)| value < largest[quantity])
            .map(|(symbol, quantity, _)| (symbol, largest[quantity]))
            .collect()
    }
}

/// The symbols to mark as lower bounds, because as plain constants they would read as exact. A function with code is
/// marked where its own need is inexact, since a later run can find its callees in its instructions. A function with
/// only symbols loses its calls when its expressions are replaced, so it is marked where its total is inexact.
fn lower_bound_symbols(
    defined: &Defined,
    function: &Function,
    usage: &Usage,
) -> impl Iterator<Item = SymbolId> {
    let is_bounded = usage.stack.exact && usage.recursion.or(usage.dynamic_alloca).is_none();
    let has_code = !defined.items.is_empty();
    let figures = [
        (Quantity::Vgprs, function.vgprs.exact, usage.vgprs.exact),
        (Quantity::Agprs, function.agprs.exact, usage.agprs.exact),
        (Quantity::Sgprs, function.sgprs.exact, usage.sgprs.exact),
        (Quantity::Stack, function.frame.exact, is_bounded),
    ];
    let open = figures
        .into_iter()
        .filter(move |&(_, own, total)| !if has_code { own } else { total });
    open.filter_map(|(quantity, ..)| defined.symbols[quantity as usize])
}
