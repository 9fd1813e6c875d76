//! Chains of matrix instructions, in which each adds to the result of the one before.
//!
//! A chain is cheapest when it stays in one register tuple. A union-find joins each instruction's destination with its
//! accumulator input, through any copies between them. Each resulting class is one chain.

use std::collections::BTreeMap;
use std::ops::Range;

use petgraph::unionfind::UnionFind;

use super::code::Code;
use super::dataflow::Adjacency;
use super::downward::{Touch, ValueId, Values, first_moment};
use super::hints::ChainTuple;
use super::set::{self, Index, Set};
use super::{Chain, ChainState};
use crate::graph::Reach;
use crate::isa::{Op, Slot};

struct MatrixStep<'v> {
    step: usize,
    result: Touch<'v>,
    /// The accumulator that the instruction adds its product to. `None` if that is a constant.
    input: Option<Touch<'v>>,
}

struct RegisterCopy {
    step: usize,
    from: ValueId,
    to: ValueId,
}

#[derive(Default)]
struct Class<'v> {
    links: Vec<MatrixStep<'v>>,
    copies: Vec<RegisterCopy>,
}

/// Every chain, ordered by its first instruction, with the tuples that could share the same registers.
pub(super) fn find(code: &Code, values: &Values) -> Vec<(Chain, Vec<ChainTuple>)> {
    let links: Vec<_> = (0..code.len())
        .filter_map(|step| link(code, values, step))
        .collect();
    if links.is_empty() {
        return Vec::new();
    }
    let copies: Vec<_> = (0..code.len())
        .flat_map(|step| copies(code, values, step))
        .collect();
    let moves = values
        .flows
        .iter()
        .copied()
        .chain(copies.iter().map(|c| (c.from, c.to)));
    let onward = Adjacency::new(values.all.len(), moves.clone());
    let inputs = links.iter().filter_map(|link| link.input);
    let from_results = Reach::new(
        links.iter().flat_map(|link| link.result.written()),
        |value| onward.from(value),
    );
    let backward = onward.reversed();
    let to_inputs = Reach::new(inputs.flat_map(Touch::read), |value| backward.from(value));
    let is_in_chain =
        |from: ValueId, to: ValueId| from_results.contains(from) && to_inputs.contains(to);

    let mut sets = UnionFind::<usize>::new(values.all.len());
    for (from, to) in moves.filter(|&(from, to)| is_in_chain(from, to)) {
        sets.union(from, to);
    }
    let mut anchored = Vec::new();
    for mut link in links {
        // A start value that is needed again, such as a shared zero, belongs to no chain.
        let dies = |value: ValueId| values.all[value].time.end <= first_moment(link.step) + 1;
        link.input = link.input.filter(|input| {
            input.read().any(|value| from_results.contains(value)) || input.read().all(dies)
        });
        let input = link.input.into_iter().flat_map(Touch::read);
        let mut members = link.result.written().chain(input);
        if let Some(anchor) = members.next() {
            members.for_each(|member| _ = sets.union(anchor, member));
            anchored.push((anchor, link));
        }
    }
    let mut classes = BTreeMap::<_, Class>::new();
    for (anchor, link) in anchored {
        let class = classes.entry(sets.find_mut(anchor)).or_default();
        class.links.push(link);
    }
    for copy in copies.into_iter().filter(|c| is_in_chain(c.from, c.to)) {
        if let Some(class) = classes.get_mut(&sets.find_mut(copy.from)) {
            class.copies.push(copy);
        }
    }
    let mut classes: Vec<_> = classes.into_values().collect();
    classes.sort_by_key(|class| class.links[0].step);
    let judged = |class: &Class| (class.judge(code, values), class.members());
    classes.iter().map(judged).collect()
}

impl Class<'_> {
    fn judge(&self, code: &Code, values: &Values) -> Chain {
        let touches = self
            .links
            .iter()
            .flat_map(|link| link.input.into_iter().chain([link.result]));
        let mut tuples: Vec<Range<Index>> = touches.map(|touch| touch.used.registers()).collect();
        tuples.sort_by_key(|tuple| (tuple.start, tuple.end));
        tuples.dedup();
        let mut taken: Set = tuples.iter().cloned().flatten().collect();
        taken.extend(self.copies.iter().map(|copy| values.all[copy.to].register));
        let tuples: Vec<_> = tuples.into_iter().map(set::register).collect();
        let width = tuples.iter().map(|tuple| tuple.count).max().unwrap_or(0);
        let fits_one_class = tuples
            .iter()
            .all(|t| (t.file, t.count) == (tuples[0].file, width));

        let mut copies: Vec<_> = self.copies.iter().map(|copy| copy.step).collect();
        copies.dedup();
        Chain {
            state: match tuples.len() {
                _ if !fits_one_class => ChainState::Incompatible,
                1 if copies.is_empty() => ChainState::Intact,
                _ => ChainState::Broken,
            },
            instructions: self
                .links
                .iter()
                .map(|link| code.at(link.step).address)
                .collect(),
            width: width.into(),
            tuples: tuples.iter().map(ToString::to_string).collect(),
            copies: copies.len() as u32,
            extra_registers: (taken.iter().count() as u32).saturating_sub(width.into()),
        }
    }

    fn members(&self) -> Vec<ChainTuple> {
        let mut members = Vec::new();
        for link in &self.links {
            let input = link.input.and_then(|input| input.read().next());
            let values = input.into_iter().chain(link.result.written().next());
            members.extend(values.map(|value| ChainTuple {
                value,
                handover: first_moment(link.step),
            }));
        }
        members
    }
}

fn link<'v>(code: &'v Code, values: &'v Values, step: usize) -> Option<MatrixStep<'v>> {
    let accumulator = code.at(step).instruction.accumulator()?;
    Some(MatrixStep {
        step,
        result: operand(code, values, step, Slot::Dst)?,
        input: operand(code, values, step, accumulator.slot),
    })
}

fn operand<'v>(code: &'v Code, values: &'v Values, step: usize, slot: Slot) -> Option<Touch<'v>> {
    values
        .of(code, step)
        .find(|touch| touch.used.slot == Some(slot))
}

/// The registers that a step copies unchanged.
fn copies<'v>(
    code: &'v Code,
    values: &'v Values,
    step: usize,
) -> impl Iterator<Item = RegisterCopy> {
    let instruction = &code.at(step).instruction;
    let moves = match instruction.op() {
        Op::AccMov => [true, false],
        Op::VMov => [!instruction.has_modifiers(), false],
        Op::Dual => {
            let mut halves = instruction.mnemonic().split("::");
            [halves.next(), halves.next()].map(|half| half == Some("v_dual_mov_b32"))
        }
        _ => [false; 2],
    };
    let slots = [(Slot::Src0, Slot::Dst), (Slot::YSrc0, Slot::YDst)];
    slots
        .into_iter()
        .zip(moves)
        .filter(|&(_, moves)| moves)
        .filter_map(move |((from, to), _)| {
            let [from, to] = [from, to].map(|slot| operand(code, values, step, slot));
            Some(from?.read().zip(to?.written()))
        })
        .flatten()
        .map(move |(from, to)| RegisterCopy { step, from, to })
}
