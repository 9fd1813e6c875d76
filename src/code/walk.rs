//! Decodes the instructions that control flow can reach, and no others.
//!
//! A walk follows branches by itself. The targets of jumps through a register are added to it as
//! they are worked out. Each instruction is decoded once, however it is reached.

use std::collections::BTreeMap;
use std::ops::Range;

use super::layout::{CodeLayout, Extent};
use crate::isa::{Decoder, Flow, Instruction, VgprMsb};

#[derive(Clone, Copy)]
pub(super) struct WalkStep {
    pub address: u64,
    pub instruction: Instruction,
    /// Whether something other than the step before it leads here.
    pub is_target: bool,
    msb: VgprMsb,
}

impl WalkStep {
    pub fn end(&self) -> u64 {
        self.relative(0)
    }

    /// Where a branch by `displacement` goes.
    pub fn relative(&self, displacement: i64) -> u64 {
        let end = self.address.wrapping_add(self.instruction.len() as u64);
        end.wrapping_add_signed(displacement)
    }
}

/// Where a walk may go.
#[derive(Clone, Copy)]
pub(super) enum Bounds {
    Extent,
    /// Into other functions too, but not on past the extent's limit unless `runs_on`.
    Anywhere {
        runs_on: bool,
    },
}

pub(super) struct CodeWalk<'l> {
    pub layout: &'l CodeLayout<'l>,
    pub decoder: Decoder,
    pub extent: Extent<'l>,
    bounds: Bounds,
    /// In runs of consecutive instructions. Each run starts with a target.
    pub steps: Vec<WalkStep>,
    runs: BTreeMap<u64, Range<usize>>,
    pending: Vec<(u64, VgprMsb)>,
    /// Steps that became targets after they were decoded.
    pub split: Vec<usize>,
    /// The addresses out of bounds that it would have gone on to.
    pub exits: Vec<u64>,
    /// The lowest address that it reached and could not read.
    pub unknown: Option<u64>,
    /// Whether some instruction is reached under two settings of `s_set_vgpr_msb`.
    pub has_msb_conflict: bool,
}

impl<'l> CodeWalk<'l> {
    pub fn new(
        layout: &'l CodeLayout,
        decoder: Decoder,
        extent: Extent<'l>,
        bounds: Bounds,
    ) -> Self {
        // Instructions take about six bytes. An extent without a size may be mostly something else.
        let expected_steps = (extent.limit - extent.start).min(1 << 18) as usize / 5;
        let mut walk = Self {
            layout,
            decoder,
            extent,
            bounds,
            steps: Vec::with_capacity(expected_steps),
            runs: BTreeMap::new(),
            pending: Vec::new(),
            split: Vec::new(),
            exits: Vec::new(),
            unknown: None,
            has_msb_conflict: false,
        };
        for entry in extent.entries() {
            walk.reach(entry);
        }
        walk
    }

    /// Makes `address` a target, decodes all that follows from it, and returns its step.
    pub fn reach(&mut self, address: u64) -> Option<usize> {
        if let Some(index) = self.index(address).filter(|&i| self.steps[i].is_target) {
            return Some(index);
        }
        self.pending.push((address, VgprMsb::default()));
        while let Some((address, msb)) = self.pending.pop() {
            self.visit(address, msb);
        }
        self.index(address)
    }

    pub fn index(&self, address: u64) -> Option<usize> {
        let (_, run) = self.runs.range(..=address).next_back()?;
        let found = self.steps[run.clone()].binary_search_by_key(&address, |step| step.address);
        found.ok().map(|offset| run.start + offset)
    }

    pub fn by_address(&self) -> impl Iterator<Item = &WalkStep> {
        self.runs.values().flat_map(|run| &self.steps[run.clone()])
    }

    /// The code that was reached, by address, with neighbouring runs joined.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for (&start, run) in &self.runs {
            let end = self.steps[run.end - 1].end();
            match ranges.last_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => ranges.push(start..end),
            }
        }
        ranges
    }

    /// The end of the run that holds `address`.
    pub fn end_of_run(&self, address: u64) -> Option<u64> {
        let (_, run) = self.runs.range(..=address).next_back()?;
        Some(self.steps[run.end - 1].end()).filter(|&end| address < end)
    }

    /// Whether a branch to `address` is a tail call: it goes to an import, or from one callee with
    /// a size to the start of another.
    pub fn is_tail_branch(&self, address: u64) -> bool {
        let is_sized_callee = |extent: Extent| extent.kernel.is_none() && extent.is_whole();
        self.layout.image.import_at(address).is_some()
            || (address != self.extent.start
                && is_sized_callee(self.extent)
                && self.layout.extent_at(address).is_some_and(is_sized_callee))
    }

    fn admits(&self, address: u64) -> bool {
        (self.extent.start..self.extent.limit).contains(&address)
            || match self.bounds {
                Bounds::Extent => false,
                Bounds::Anywhere { runs_on } => {
                    (runs_on || address != self.extent.limit)
                        && self.layout.is_instruction(address)
                        && !self.is_tail_branch(address)
                }
            }
    }

    fn visit(&mut self, address: u64, msb: VgprMsb) {
        if let Some(index) = self.index(address) {
            let step = &mut self.steps[index];
            self.has_msb_conflict |= step.msb != msb;
            if !std::mem::replace(&mut step.is_target, true) {
                self.split.push(index);
            }
        } else if self.end_of_run(address).is_some() {
            self.give_up_at(address);
        } else if self.admits(address) {
            self.decode_run(address, msb);
        } else {
            self.exits.push(address);
        }
    }

    fn decode_run(&mut self, start: u64, mut msb: VgprMsb) {
        let next_run = self.runs.range(start..).next().map(|(&next, _)| next);
        let limit = Some(self.extent.limit).filter(|&limit| start < limit);
        let stop = next_run.into_iter().chain(limit).min().unwrap_or(u64::MAX);
        let mut code = self.layout.code(start..u64::MAX);
        let first = self.steps.len();
        let mut address = start;
        // Zeros decode, but they are a linker's padding.
        while !code.is_empty() && !code.starts_with(&[0; 4]) {
            let Ok(instruction) = self.decoder.decode(code) else {
                self.give_up_at(address);
                break;
            };
            let flow = instruction.flow();
            if flow == Flow::CodeEnd {
                break;
            }
            let step = WalkStep {
                address,
                instruction: instruction.with_vgpr_msb(msb),
                is_target: address == start,
                msb,
            };
            self.steps.push(step);
            if let Flow::Branch(by) | Flow::BranchIf(by) = flow {
                self.pending.push((step.relative(by), msb));
            }
            if !flow.falls_through() {
                break;
            }
            msb = step.instruction.next_vgpr_msb();
            code = code.get(instruction.len()..).unwrap_or_default();
            address = step.end();
            if address >= stop || address < start {
                self.pending.push((address, msb));
                break;
            }
        }
        if self.steps.len() > first {
            self.runs.insert(start, first..self.steps.len());
        }
    }

    fn give_up_at(&mut self, address: u64) {
        self.unknown = Some(self.unknown.map_or(address, |known| known.min(address)));
    }
}
