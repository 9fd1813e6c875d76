//! Scalar code as one lane sees it: every scalar register is a single bit, the lane's own.
//!
//! Only what moves and combines lane masks is kept. Any other write makes a bit unknown.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::code::Code;
use super::set::{self, Bits, Index, SGPRS};
use crate::code::CallRole;
use crate::isa::{File, Instruction, Op, Register, Slot, Value};

/// Where a bit is kept: an SGPR by its number, VCC, EXEC, or a VGPR's lane that holds a spill.
pub(super) type BitPlace = usize;
pub(super) type BitPlaces = Bits<{ PLACES / 64 }>;

const VCC: BitPlace = 128;
const EXEC: BitPlace = 130;
/// Holds the old EXEC for the length of one `saveexec` instruction.
const OLD_EXEC: BitPlace = 132;
const FIRST_SPILL: BitPlace = 133;
const PLACES: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BitSource {
    Constant(bool),
    Place(BitPlace),
    Unknown,
}

/// A function of two bits, as its truth table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Logic {
    Table(u8),
    /// The result is either operand, as for `s_cselect`.
    Either,
}

const A: u8 = 0b1100;
const B: u8 = 0b1010;

impl Logic {
    pub fn can_give(self, result: bool, a: bool, b: bool) -> bool {
        match self {
            Self::Table(table) => (table >> (2 * u8::from(a) + u8::from(b)) & 1 != 0) == result,
            Self::Either => a == result || b == result,
        }
    }

    /// Parses the part of a mnemonic between `s_` and the size or `_saveexec`.
    fn named(name: &str) -> Option<Self> {
        Some(Self::Table(match name {
            "mov" => A,
            "not" => !A,
            "and" => A & B,
            "or" => A | B,
            "xor" => A ^ B,
            "nand" => !(A & B),
            "nor" => !(A | B),
            "xnor" => !(A ^ B),
            "andn1" | "and_not0" => !A & B,
            "andn2" | "and_not1" => A & !B,
            "orn1" | "or_not0" => !A | B,
            "orn2" | "or_not1" => A | !B,
            "cselect" => return Some(Self::Either),
            _ => return None,
        }))
    }
}

#[derive(Clone, Copy)]
pub(super) struct BitAssignment {
    pub to: BitPlace,
    pub logic: Logic,
    pub from: [BitSource; 2],
    /// Whether results 0 and 1 are followed as separate cases, as for a write to EXEC and the writes of its sources.
    pub decides: bool,
}

/// How a segment ends by changing EXEC.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Switch {
    None,
    Plain,
    /// The write also saves the old EXEC, as `s_and_saveexec` does.
    Saving,
    /// The write enables lanes regardless of control flow, for a short stretch of whole-wave code.
    WholeWave,
}

/// A function's assignments, for a lane in the low or in the high half of the wave.
pub(super) struct Masks {
    pub exec: BitPlace,
    half: usize,
    assignments: Vec<BitAssignment>,
    of_segment: Vec<Range<usize>>,
    /// For each VGPR, the lanes to which SGPRs are spilled.
    spills: FxHashMap<Index, Vec<(u32, BitPlace)>>,
}

impl Masks {
    pub fn new(code: &Code, half: usize) -> Self {
        let mut masks = Self {
            exec: EXEC + half,
            half,
            assignments: Vec::new(),
            of_segment: Vec::new(),
            spills: spill_places(code),
        };
        for segment in &code.segments {
            let start = masks.assignments.len();
            segment.clone().for_each(|step| masks.add_step(code, step));
            mark_decisions(&mut masks.assignments[start..], masks.exec);
            masks.of_segment.push(start..masks.assignments.len());
        }
        masks
    }

    pub fn of(&self, segment: usize) -> &[BitAssignment] {
        &self.assignments[self.of_segment[segment].clone()]
    }

    pub fn switch(&self, segment: usize) -> Switch {
        let last = self.of(segment).iter().rfind(|last| last.to == self.exec);
        last.map_or(Switch::None, |last| match last.from {
            [BitSource::Constant(true), BitSource::Place(OLD_EXEC)] => Switch::WholeWave,
            [_, BitSource::Place(OLD_EXEC)] => Switch::Saving,
            [BitSource::Place(from), _] if from == self.exec && last.logic == Logic::Table(!A) => {
                Switch::WholeWave
            }
            _ => Switch::Plain,
        })
    }

    fn add_step(&mut self, code: &Code, step: usize) {
        let instruction = &code.at(step).instruction;
        if self.add_logic(instruction).is_some() || self.add_spill(instruction).is_some() {
            return;
        }
        if code.writes_scalar[step] {
            self.add_other_results(instruction);
        }
        let is_call = code.at(step).role == CallRole::Call;
        if is_call {
            self.copy(VCC + self.half, BitSource::Unknown);
        }
        for index in code.writes(step) {
            if is_call && SGPRS.contains(&index) {
                self.copy(index - SGPRS.start, BitSource::Unknown);
            }
            for (_, place) in self.spills.get(&index).cloned().unwrap_or_default() {
                self.copy(place, BitSource::Unknown);
            }
        }
    }

    fn add_other_results(&mut self, instruction: &Instruction) {
        // A vector comparison or carry gives 0 for a lane that is off, so model its result as `unknown & EXEC`.
        let name = instruction.mnemonic();
        let per_lane = name.starts_with("v_")
            && !name.starts_with("v_s_")
            && !matches!(instruction.op(), Op::ReadLane | Op::ReadFirstLane);
        for (register, operand) in instruction.registers() {
            let Some(places) = places(register).filter(|_| operand.access.writes()) else {
                continue;
            };
            let own = places.start + self.half;
            for place in places {
                if per_lane && place == own {
                    let from = [BitSource::Unknown, BitSource::Place(self.exec)];
                    self.assign(place, Logic::Table(A & B), from);
                } else {
                    self.copy(place, BitSource::Unknown)
                }
            }
        }
    }

    fn add_logic(&mut self, instruction: &Instruction) -> Option<()> {
        let name = instruction.mnemonic().strip_prefix("s_")?;
        let (name, width) = match name.strip_suffix("_b64") {
            Some(name) => (name, OperandWidth::B64),
            None => (name.strip_suffix("_b32")?, OperandWidth::B32),
        };
        let (saves, writes) = (name.strip_suffix("_saveexec"), name.strip_suffix("_wrexec"));
        let logic = Logic::named(saves.or(writes).unwrap_or(name))?;
        let part = match width {
            OperandWidth::B32 => 0,
            OperandWidth::B64 => self.half,
        };
        let [first, second] =
            [Slot::Src0, Slot::Src1].map(|slot| source(instruction.value(slot), width, part));
        let destination = instruction.register(Slot::Dst).and_then(places);
        let (logic, from) = if saves.or(writes).is_some() {
            self.copy(OLD_EXEC, BitSource::Place(EXEC + part));
            self.assign(EXEC + part, logic, [first, BitSource::Place(OLD_EXEC)]);
            let result = saves.map_or(EXEC + part, |_| OLD_EXEC);
            (
                Logic::Table(A),
                [BitSource::Place(result), BitSource::Unknown],
            )
        } else {
            (logic, [first, second])
        };
        if let Some(destination) = destination {
            let own = destination.start + part;
            self.assign(own, logic, from);
            destination
                .filter(|&other| other != own)
                .for_each(|other| self.copy(other, BitSource::Unknown));
        }
        Some(())
    }

    fn add_spill(&mut self, instruction: &Instruction) -> Option<()> {
        let (vgpr, lane) = spill_lane(instruction)?;
        let place = self.spills.get(&vgpr)?.iter().find(|spill| spill.0 == lane);
        match (instruction.op(), place) {
            (Op::WriteLane, Some(&(_, place))) => {
                self.copy(
                    place,
                    source(instruction.value(Slot::Src0), OperandWidth::B32, 0),
                );
            }
            (Op::WriteLane, None) => {}
            _ => self.copy(
                places(instruction.register(Slot::Dst)?)?.start,
                BitSource::Place(place?.1),
            ),
        }
        Some(())
    }

    fn copy(&mut self, to: BitPlace, from: BitSource) {
        self.assign(to, Logic::Table(A), [from, BitSource::Unknown]);
    }

    fn assign(&mut self, to: BitPlace, logic: Logic, from: [BitSource; 2]) {
        self.assignments.push(BitAssignment {
            to,
            logic,
            from,
            decides: false,
        });
    }
}

/// Marks the last write to EXEC, and the assignments that make its sources, as decisions. Code often computes a mask's
/// complement before it changes EXEC, and following 0 and 1 separately remembers that mask and complement differ.
fn mark_decisions(assignments: &mut [BitAssignment], exec: BitPlace) {
    let Some(last) = assignments.iter().rposition(|last| last.to == exec) else {
        return;
    };
    assignments[last].decides = true;
    for source in assignments[last].from {
        let mut earlier = assignments[..last].iter_mut();
        if let Some(maker) = earlier.rfind(|maker| BitSource::Place(maker.to) == source) {
            maker.decides = true;
        }
    }
}

fn places(register: Register) -> Option<Range<BitPlace>> {
    let (start, end) = match register.file {
        File::Sgpr => (0, VCC),
        File::Vcc => (VCC, EXEC),
        File::Exec => (EXEC, OLD_EXEC),
        _ => return None,
    };
    let at = |number: u16| end.min(start + usize::from(number));
    Some(at(register.first)..at(register.end())).filter(|places| !places.is_empty())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum OperandWidth {
    B32,
    B64,
}

/// The lane's bit in the 32-bit `part` of an operand.
fn source(value: Option<Value>, width: OperandWidth, part: usize) -> BitSource {
    match value {
        Some(Value::Register(register)) => places(register)
            .and_then(|mut all| all.nth(part))
            .map_or(BitSource::Unknown, BitSource::Place),
        Some(Value::Integer(0) | Value::Literal32(0) | Value::Null) => BitSource::Constant(false),
        Some(Value::Integer(-1)) => BitSource::Constant(true),
        Some(Value::Literal32(u32::MAX)) if width == OperandWidth::B32 => BitSource::Constant(true),
        _ => BitSource::Unknown,
    }
}

/// The VGPR and lane of a `v_writelane` or `v_readlane`, if the lane is a constant.
fn spill_lane(instruction: &Instruction) -> Option<(Index, u32)> {
    let slot = match instruction.op() {
        Op::WriteLane => Slot::Dst,
        Op::ReadLane => Slot::Src0,
        _ => return None,
    };
    let vgpr = set::indices(instruction.register(slot)?)?.start;
    Some((vgpr, instruction.value(Slot::Src1)?.as_u32()?))
}

/// Assigns a place to each VGPR lane that a `v_writelane` writes, until the places run out.
fn spill_places(code: &Code) -> FxHashMap<Index, Vec<(u32, BitPlace)>> {
    let mut spills = FxHashMap::<_, Vec<(u32, BitPlace)>>::default();
    let mut free = FIRST_SPILL..PLACES;
    let instructions = code.flow.instructions.iter().map(|at| &at.instruction);
    let writes = instructions.filter(|instruction| instruction.op() == Op::WriteLane);
    for (vgpr, lane) in writes.filter_map(spill_lane) {
        let lanes = spills.entry(vgpr).or_default();
        if lanes.iter().all(|spill| spill.0 != lane) {
            lanes.extend(free.next().map(|place| (lane, place)));
        }
    }
    spills
}
