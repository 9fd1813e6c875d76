//! A function reduced to what liveness needs: the registers that each instruction reads and writes, in segments. A
//! segment is a basic block, cut again after each write to EXEC, so that the same lanes run all of it.

use std::ops::Range;

use super::dataflow::Adjacency;
use super::set::{self, Index, Set};
use crate::code::{ControlFlow, FlowInstruction};
use crate::isa::{Access, File, Slot};

/// An instruction's use of a run of registers.
#[derive(Clone, Debug)]
pub(super) struct Use {
    first: u16,
    count: u16,
    pub access: Access,
    /// Whether this is an early-clobber result, written while the sources are still needed.
    pub early: bool,
    /// The operand that names the registers. `None` for an argument or result that only the calling convention implies.
    pub slot: Option<Slot>,
}

impl Use {
    pub fn implied(index: Index, access: Access) -> Self {
        Self {
            first: index as u16,
            count: 1,
            access,
            early: false,
            slot: None,
        }
    }

    pub fn registers(&self) -> Range<Index> {
        self.first.into()..(self.first + self.count).into()
    }

    /// Whether the instruction reads the registers. A partial write is not a read: it keeps the old value live only if
    /// the new one is live.
    pub fn reads(&self) -> bool {
        matches!(self.access, Access::Read | Access::ReadWrite)
    }

    pub fn writes(&self) -> bool {
        self.access.writes()
    }
}

pub(super) struct Code {
    pub flow: ControlFlow,
    /// Ranges of steps, which are indices into `flow.instructions`. In address order.
    pub segments: Vec<Range<usize>>,
    pub successors: Adjacency,
    pub entries: Vec<usize>,
    /// Every register that an instruction names.
    pub named: Set,
    /// For each step, whether it names a scalar register of any kind as a result.
    pub writes_scalar: Vec<bool>,
    /// For each instruction, the range of its entries in `uses`.
    spans: Vec<Range<usize>>,
    uses: Vec<Use>,
}

impl Code {
    pub fn new(flow: ControlFlow) -> Self {
        let (mut uses, mut spans, mut segments) = (Vec::new(), Vec::new(), Vec::new());
        let (mut of_block, mut writes_scalar) = (Vec::new(), Vec::new());
        for block in &flow.blocks {
            let (first, mut start) = (segments.len(), block.instructions.start);
            for step in block.instructions.clone() {
                let before = uses.len();
                let written = add_uses(&flow.instructions[step], &mut uses);
                writes_scalar.push(written.scalar);
                spans.push(before..uses.len());
                if written.exec && step + 1 < block.instructions.end {
                    segments.push(start..step + 1);
                    start = step + 1;
                }
            }
            segments.push(start..block.instructions.end);
            of_block.push(first..segments.len());
        }
        let of_block = &of_block;
        let edges = flow.blocks.iter().zip(of_block).flat_map(|(block, own)| {
            let onward = block
                .successors
                .iter()
                .map(|&next| (own.end - 1, of_block[next].start));
            own.clone().zip(own.start + 1..own.end).chain(onward)
        });
        Self {
            successors: Adjacency::new(segments.len(), edges),
            entries: flow
                .entries
                .iter()
                .map(|&block| of_block[block].start)
                .collect(),
            named: uses.iter().flat_map(Use::registers).collect(),
            flow,
            segments,
            writes_scalar,
            spans,
            uses,
        }
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn at(&self, step: usize) -> &FlowInstruction {
        &self.flow.instructions[step]
    }

    pub fn uses(&self, step: usize) -> &[Use] {
        &self.uses[self.spans[step].clone()]
    }

    pub fn reads(&self, step: usize) -> impl Iterator<Item = Index> {
        let reads = self.uses(step).iter().filter(|used| used.reads());
        reads.flat_map(Use::registers)
    }

    pub fn writes(&self, step: usize) -> impl Iterator<Item = Index> {
        let writes = self.uses(step).iter().filter(|used| used.writes());
        writes.flat_map(Use::registers)
    }

    /// Adds to a step the uses that the calling convention implies.
    pub fn imply(&mut self, step: usize, registers: Set, access: Access) {
        if self.spans[step].end != self.uses.len() {
            let start = self.uses.len();
            self.uses.extend_from_within(self.spans[step].clone());
            self.spans[step].start = start;
        }
        self.uses
            .extend(registers.iter().map(|index| Use::implied(index, access)));
        self.spans[step].end = self.uses.len();
    }
}

#[derive(Default)]
struct Written {
    scalar: bool,
    exec: bool,
}

fn add_uses(located: &FlowInstruction, uses: &mut Vec<Use>) -> Written {
    let mut written = Written::default();
    for (register, operand) in located.instruction.registers() {
        if operand.access.writes() {
            written.scalar |= !matches!(register.file, File::Vgpr | File::Agpr);
            written.exec |= register.file == File::Exec;
        }
        uses.extend(set::indices(register).map(|indices| Use {
            first: indices.start as u16,
            count: indices.len() as u16,
            access: operand.access,
            early: operand.early_clobber,
            slot: Some(operand.slot),
        }));
    }
    written
}
