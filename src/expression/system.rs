//! A value for every symbol of a set of definitions, which may come in any order and form cycles.
//!
//! Symbols are solved like the call graph: by strongly connected component, dependencies first. So each expression is
//! evaluated once, however many paths lead to it. The members of a cycle share a value.

use rustc_hash::FxHashMap;

use super::{Evaluator, Join, NoValue, Quantity, Shape, SymbolId, Term, symbols};
use crate::graph::{ComponentId, Components, Edges, Node};
use crate::solve::stack_sum;
use crate::target::Target;

#[derive(Default)]
pub(crate) struct System {
    terms: Vec<Term>,
    equations: Vec<Equation>,
}

struct Equation {
    /// The index just past this equation's terms. They start at the previous equation's `end`.
    end: u32,
    quantity: Option<Quantity>,
}

#[derive(Default)]
pub(crate) struct Solved {
    pub values: Vec<Result<i64, NoValue>>,
    /// The members of each cycle that has no exact answer, in the order of their definition.
    pub inexact: Vec<Vec<SymbolId>>,
    /// Whether each symbol depends on itself, directly or through others.
    pub cyclic: Vec<bool>,
}

impl System {
    /// Defines the next symbol. Empty `terms` mean that only the assembler knows its value.
    pub fn define(
        &mut self,
        quantity: Option<Quantity>,
        terms: impl IntoIterator<Item = Term>,
    ) -> SymbolId {
        self.terms.extend(terms);
        let end = self.terms.len() as u32;
        self.equations.push(Equation { end, quantity });
        SymbolId(self.equations.len() as u32 - 1)
    }

    pub fn terms(&self, symbol: SymbolId) -> &[Term] {
        let before = symbol.index().checked_sub(1);
        let start = before.map_or(0, |before| self.equations[before].end);
        &self.terms[start as usize..self.equations[symbol.index()].end as usize]
    }

    pub fn quantity(&self, symbol: SymbolId) -> Option<Quantity> {
        self.equations[symbol.index()].quantity
    }

    pub fn symbols(&self) -> impl Iterator<Item = SymbolId> + use<> {
        (0..self.equations.len() as u32).map(SymbolId)
    }

    /// Evaluates every symbol. `of_kernel` selects the kernels' symbols, which do not count towards a module maximum. A
    /// symbol in `fixed` takes that value whatever its expression says, and so does the rest of its cycle.
    pub fn solve(
        &self,
        target: Option<Target>,
        of_kernel: impl Fn(SymbolId) -> bool,
        fixed: &FxHashMap<SymbolId, i64>,
    ) -> Solved {
        let mut pass = Pass {
            system: self,
            components: Components::new(&self.uses()),
            evaluator: Evaluator::new(target),
            maxima: [0; Quantity::ALL.len()],
            solved: Solved {
                values: vec![Ok(0); self.equations.len()],
                inexact: Vec::new(),
                cyclic: vec![false; self.equations.len()],
            },
        };
        pass.run(fixed);
        // A cycle with no exact value falls back on a module maximum, but also counts towards that maximum. So take the
        // maxima from the first pass, which ran with them all 0, and run a second pass with them.
        if !pass.solved.inexact.is_empty() {
            for symbol in self.symbols().filter(|&symbol| !of_kernel(symbol)) {
                let value = pass.solved.values[symbol.index()];
                if let (Some(quantity), Ok(value)) = (self.quantity(symbol), value) {
                    let maximum = &mut pass.maxima[quantity as usize];
                    *maximum = value.max(*maximum);
                }
            }
            pass.run(fixed);
        }
        pass.solved.inexact.sort();
        pass.solved
    }

    fn uses(&self) -> Edges {
        let mut edges = Edges::with_capacity(self.equations.len(), symbols(&self.terms).count());
        for _ in self.symbols() {
            edges.add_node(());
        }
        for symbol in self.symbols() {
            for used in symbols(self.terms(symbol)) {
                edges.add_edge(symbol.0.into(), used.0.into(), ());
            }
        }
        edges
    }
}

struct Pass<'s> {
    system: &'s System,
    components: Components,
    evaluator: Evaluator,
    maxima: [i64; Quantity::ALL.len()],
    solved: Solved,
}

impl Pass<'_> {
    fn run(&mut self, fixed: &FxHashMap<SymbolId, i64>) {
        self.solved.inexact.clear();
        let mut members = Vec::new();
        for component in self.components.callees_first() {
            let symbol = |node: &Node| SymbolId(node.index() as u32);
            members.clear();
            members.extend(self.components.members(component).iter().map(symbol));
            members.sort_unstable();
            let cyclic = members.len() > 1
                || symbols(self.system.terms(members[0])).any(|used| used == members[0]);
            let value = match members.iter().filter_map(|member| fixed.get(member)).max() {
                Some(&value) => Ok(value),
                None if cyclic => self.settle_cycle(component, &members),
                None => self
                    .evaluator
                    .evaluate(self.system.terms(members[0]), |used| {
                        self.solved.values[used.index()]
                    }),
            };
            for member in &members {
                self.solved.values[member.index()] = value;
                self.solved.cyclic[member.index()] = cyclic;
            }
        }
    }

    fn settle_cycle(&mut self, cycle: ComponentId, members: &[SymbolId]) -> Result<i64, NoValue> {
        let (system, values) = (self.system, &self.solved.values);
        let outside = |used: SymbolId| {
            (self.components.of(used.0.into()) != cycle).then(|| values[used.index()])
        };
        let shapes = members
            .iter()
            .map(|&member| self.evaluator.shape(system.terms(member), outside))
            .collect::<Result<Vec<_>, _>>()?;
        let quantities = members.iter().filter_map(|&member| system.quantity(member));
        let all = |test: fn(Quantity) -> bool| {
            quantities.clone().next().is_some() && quantities.clone().all(test)
        };
        let (flags, stack) = (all(Quantity::is_flag), all(|it| it == Quantity::Stack));

        match joined(&shapes) {
            Some((join, value)) if join != Join::Mixed || flags => return Ok(value),
            _ if quantities.clone().next().is_none() => return Err(NoValue::Circular),
            _ => {}
        }
        if stack && let Some(parts) = shapes.iter().map(|shape| shape.as_stack()).collect() {
            return Ok(one_trip(parts));
        }

        // The cycle has no exact value. The estimate must at least cover what each member needs without recursing.
        let mut own = Vec::new();
        for &member in members {
            let value_of = |used| outside(used).unwrap_or(Ok(0));
            let value = self.evaluator.evaluate(system.terms(member), value_of);
            own.push(value.unwrap_or(0).max(0));
            own.extend(symbols(system.terms(member)).filter_map(|used| {
                let alike = !stack && system.quantity(used) == system.quantity(member);
                outside(used)?.ok().filter(|_| alike)
            }));
        }
        self.solved.inexact.push(members.to_vec());
        Ok(match (flags, stack) {
            (true, _) => 1,
            (_, true) => own.into_iter().fold(0, i64::saturating_add),
            _ => quantities
                .map(|quantity| self.maxima[quantity as usize])
                .chain(own)
                .fold(0, i64::max),
        })
    }
}

fn joined(shapes: &[Shape]) -> Option<(Join, i64)> {
    shapes
        .iter()
        .try_fold((Join::Any, 0), |(so_far, value), shape| match *shape {
            Shape::Joined { join, floor } => {
                let join = so_far.with(join);
                Some((join, join.apply(value, floor)))
            }
            _ => None,
        })
}

/// The stack for one trip round a cycle: each member's frame once, plus the deepest call that leaves the cycle.
fn one_trip(parts: Vec<(i64, i64)>) -> i64 {
    let bytes = |value: i64| u64::try_from(value).unwrap_or(0);
    let (frames, ways_out) = (
        parts.iter().map(|part| bytes(part.0)),
        parts.iter().map(|part| bytes(part.1)),
    );
    stack_sum(frames, ways_out).try_into().unwrap_or(i64::MAX)
}
