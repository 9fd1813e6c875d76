//! Decodes the instructions that control flow can reach, and no others.
//!
//! A walk follows branches by itself. The targets of jumps through a register are added to it as
//! they are worked out. Each instruction is decoded once, however it is reached.
//!
//! Most instructions are [`Plain`], and a walk may fold a run of them into the step before. No block can then start
//! inside the run, so the walk reports a jump into the run in its `unknown` field.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::layout::{CodeLayout, Extent};
use super::skim;
use crate::isa::{Decoder, Flow, Footprint, Instruction, Plain, VgprMsb};

/// The most bytes of plain instructions folded into one step. It bounds the cost of unfolding them again.
const LONGEST_PLAIN_RUN: u64 = 512;

#[derive(Clone, Copy)]
pub(super) struct WalkStep {
    pub address: u64,
    pub instruction: Instruction,
    /// Whether control can arrive here other than by falling through from the previous step.
    pub is_target: bool,
    msb: VgprMsb,
    /// The length in bytes of the plain run folded into this step. The run is stored as two fields, since a whole
    /// [`Plain`] would make a step too large to copy without a call to `memcpy`.
    pub plain_length: u16,
    pub plain_footprint: Footprint,
}

impl WalkStep {
    pub fn end(&self) -> u64 {
        self.relative(0)
    }

    /// The address after this step's instruction and its plain run.
    pub fn next(&self) -> u64 {
        self.relative(self.plain_length.into())
    }

    pub fn relative(&self, displacement: i64) -> u64 {
        let end = self.address.wrapping_add(self.instruction.len() as u64);
        end.wrapping_add_signed(displacement)
    }
}

/// Which instructions get a step of their own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    Every,
    /// Only branch targets and instructions that are not plain.
    Notable,
}

#[derive(Clone, Copy)]
pub(super) enum Bounds {
    Extent,
    /// The walk may enter other functions, but falls through the extent's limit only if `runs_on`.
    Anywhere {
        runs_on: bool,
    },
}

pub(super) struct CodeWalk<'l> {
    pub layout: &'l CodeLayout<'l>,
    pub decoder: Decoder,
    pub extent: Extent<'l>,
    bounds: Bounds,
    /// The sorted addresses at which a plain run must end. No run is folded past the last of them.
    breaks: Vec<u64>,
    /// The decoded instructions, in runs of consecutive ones. Each run starts at an entry or a jump target.
    pub steps: Vec<WalkStep>,
    runs: BTreeMap<u64, Range<usize>>,
    /// Maps the address of each entry or jump target to its index in `steps`.
    targets: FxHashMap<u64, usize>,
    pending: Vec<(u64, VgprMsb)>,
    /// Steps that became targets after they were decoded.
    pub split: Vec<usize>,
    /// The successor addresses that the walk did not follow, because they are out of bounds.
    pub exits: Vec<u64>,
    /// The lowest address that control flow leads to but the walk could not decode.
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
        detail: Detail,
    ) -> Self {
        // Reserve steps for instructions of about six bytes, with a cap: an unsized extent may be mostly not code.
        let bytes = (extent.limit - extent.start).min(1 << 18) as usize;
        let (expected_steps, breaks) = match detail {
            Detail::Every => (bytes / 5, Vec::new()),
            Detail::Notable => (bytes / 16, breaks(layout, decoder, extent)),
        };
        let targets = FxHashMap::with_capacity_and_hasher(breaks.len(), FxBuildHasher);
        let mut walk = Self {
            layout,
            decoder,
            extent,
            bounds,
            breaks,
            steps: Vec::with_capacity(expected_steps),
            runs: BTreeMap::new(),
            targets,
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
        if let Some(&index) = self.targets.get(&address) {
            return Some(index);
        }
        self.pending.push((address, VgprMsb::default()));
        while let Some((address, msb)) = self.pending.pop() {
            self.visit(address, msb);
        }
        self.targets.get(&address).copied()
    }

    pub fn target_count(&self) -> usize {
        self.targets.len()
    }

    pub fn index(&self, address: u64) -> Option<usize> {
        self.last_step_by(address)
            .filter(|&index| self.steps[index].address == address)
    }

    fn last_step_by(&self, address: u64) -> Option<usize> {
        let (_, run) = self.runs.range(..=address).next_back()?;
        let count = self.steps[run.clone()].partition_point(|step| step.address <= address);
        Some(run.start + count - 1)
    }

    /// The steps by address. They hold every instruction that is not plain.
    pub fn notable(&self) -> impl Iterator<Item = &WalkStep> {
        self.runs.values().flat_map(|run| &self.steps[run.clone()])
    }

    /// A step for every instruction.
    pub fn by_address(&self) -> impl Iterator<Item = WalkStep> {
        self.notable().flat_map(|step| self.unfold(step))
    }

    pub fn instructions(&self) -> impl Iterator<Item = Instruction> {
        self.by_address().map(|step| step.instruction)
    }

    /// The instruction at `address`, if one was reached there, and then those that were decoded before it.
    pub fn backwards_from(&self, address: u64) -> impl Iterator<Item = WalkStep> {
        let is_there = move |step: &WalkStep| step.address == address;
        let holder = self
            .last_step_by(address)
            .filter(|&last| self.unfold(&self.steps[last]).any(|step| is_there(&step)));
        let steps = &self.steps[..holder.map_or(0, |last| last + 1)];
        let backwards = |step| Vec::from_iter(self.unfold(step)).into_iter().rev();
        steps
            .iter()
            .rev()
            .flat_map(backwards)
            .skip_while(move |step| !is_there(step))
    }

    /// Expands `step` into one step for its own instruction and one for each instruction of its plain run.
    pub fn unfold(&self, step: &WalkStep) -> impl Iterator<Item = WalkStep> + use<'l> {
        let head = WalkStep {
            plain_length: 0,
            plain_footprint: Footprint::default(),
            ..*step
        };
        let code = match step.plain_length {
            0 => &[],
            _ => self.layout.code(step.end()..u64::MAX),
        };
        let (decoder, end) = (self.decoder, step.next());
        std::iter::successors(Some(head), move |last| {
            let address = Some(last.end()).filter(|&address| address != end)?;
            let instruction = decoder
                .decode(&code[(address - head.end()) as usize..])
                .ok()?;
            Some(WalkStep {
                address,
                instruction,
                is_target: false,
                ..head
            })
        })
    }

    /// The address ranges of the decoded instructions, sorted, with adjacent ranges joined.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for (&start, run) in &self.runs {
            let end = self.steps[run.end - 1].next();
            match ranges.last_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => ranges.push(start..end),
            }
        }
        ranges
    }

    pub fn end_of_run(&self, address: u64) -> Option<u64> {
        let (_, run) = self.runs.range(..=address).next_back()?;
        Some(self.steps[run.end - 1].next()).filter(|&end| address < end)
    }

    /// Whether a branch to `address` is a tail call: it goes to an import, or from one sized callee to another's start.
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
        let known = self.targets.get(&address).copied();
        if let Some(index) = known.or_else(|| self.index(address)) {
            let step = &mut self.steps[index];
            self.has_msb_conflict |= step.msb != msb;
            if !std::mem::replace(&mut step.is_target, true) {
                self.split.push(index);
                self.targets.insert(address, index);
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
        let mut breaks = &self.breaks[self.breaks.partition_point(|&at| at <= start)..];
        let (mut is_stuck, mut is_open) = (false, true);
        // Stop at a zero word. It can decode as an instruction, but here it is the linker's padding.
        while !code.is_empty() && !code.starts_with(&[0; 4]) {
            let is_target = address == start;
            let add = |instruction: Instruction| {
                self.steps.push(WalkStep {
                    address,
                    instruction: instruction.with_vgpr_msb(msb),
                    is_target,
                    msb,
                    plain_length: 0,
                    plain_footprint: Footprint::default(),
                })
            };
            is_stuck = self.decoder.decode_for(code, add).is_err();
            let (false, Some(step)) = (is_stuck, self.steps.last_mut()) else {
                break;
            };
            let flow = step.instruction.flow();
            if flow == Flow::CodeEnd {
                self.steps.pop();
                break;
            }
            if let Flow::Branch(by) | Flow::BranchIf(by) = flow {
                self.pending.push((step.relative(by), msb));
            }
            msb = step.instruction.next_vgpr_msb();
            code = code.get(step.instruction.len()..).unwrap_or_default();
            while breaks.first().is_some_and(|&passed| passed <= address) {
                breaks = &breaks[1..];
            }
            if flow == Flow::Next
                && step.msb == VgprMsb::default()
                && msb == step.msb
                && let Some(&next_break) = breaks.first()
            {
                let room = next_break.min(stop).saturating_sub(step.end());
                let Plain { length, footprint } = self
                    .decoder
                    .plain(code, room.min(LONGEST_PLAIN_RUN) as usize);
                (step.plain_length, step.plain_footprint) = (length as u16, footprint);
                code = &code[length..];
            }

            // What follows a call or a trap may never run, so a zero word after either is not reported as a gap.
            is_open = matches!(flow, Flow::Next | Flow::BranchIf(_));
            if !flow.falls_through() {
                break;
            }
            address = step.next();
            if address >= stop || address < start {
                self.pending.push((address, msb));
                break;
            }
        }
        let is_in_a_gap =
            code.starts_with(&[0; 4]) && is_open && self.layout.has_code_after(address);
        if is_stuck || is_in_a_gap {
            self.give_up_at(address);
        }
        if self.steps.len() > first {
            self.runs.insert(start, first..self.steps.len());
            self.targets.insert(start, first);
        }
    }

    fn give_up_at(&mut self, address: u64) {
        self.unknown = Some(self.unknown.map_or(address, |known| known.min(address)));
    }
}

/// The sorted addresses at which a basic block may start within `extent`, followed by the extent's limit.
fn breaks(layout: &CodeLayout, decoder: Decoder, extent: Extent) -> Vec<u64> {
    let code = layout.code(extent.start..extent.limit);
    let targets = skim::turns(decoder, code).filter_map(|turn| turn.target);
    let addresses = targets.map(|word| extent.start.wrapping_add((word as u64).wrapping_mul(4)));
    let mut breaks: Vec<_> = addresses.chain(extent.entries()).collect();
    breaks.retain(|&address| address < extent.limit);
    breaks.sort_unstable();
    breaks.push(extent.limit);
    breaks
}
