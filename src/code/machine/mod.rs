//! Interprets one instruction on a [`MachineState`], and notes what it shows.
//!
//! Only the instructions that build, move or spill an address have a rule. Any other makes its
//! results unknown, and an address that it reads has *escaped*: it may now be anywhere.

mod arithmetic;
mod memory;

use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::{CodeLayout, Extent};
use super::registers::{FRAME_POINTER, HIDDEN_ARGUMENTS, SCRATCH_DESCRIPTOR_WORD, STACK_POINTER};
use super::stack_event::StackEvent;
use super::state::{MachineState, VectorPlace};
use super::value::{Atom, Word, Words};
use super::walk::WalkStep;
use crate::isa::{
    Access, File, Footprint, Instruction, Op, Register, SCC, Slot, Value, scalar_indices,
};
use crate::program::HiddenReads;
use crate::target::Wave;

pub(super) struct Machine<'l> {
    layout: &'l CodeLayout<'l>,
    extent: Extent<'l>,
    pub wave: Wave,
    pub words: Words,
    pub seen: Observations,
    /// Stack events by instruction address. The last visit wins, since its state covers all earlier ones.
    pub stack: FxHashMap<u64, StackEvent>,
    /// The SGPRs that were given an address in this block and not read since. If a call or a return comes next, they
    /// are taken for its arguments or results.
    pub unread: u128,
    /// The offset of the hidden arguments among a kernel's arguments. Set only if loads of them are to be tracked.
    pub hidden_start: Option<u32>,
}

#[derive(Default)]
pub(super) struct Observations {
    /// The addresses of code and imports that the function computes or loads.
    pub computed: FxHashSet<u64>,
    /// The addresses that the function jumps to, calls, loads from or adds to.
    pub consumed: FxHashSet<u64>,
    pub escaped: FxHashSet<u64>,
    pub data: FxHashSet<u64>,
    pub many_escaped: bool,
    /// Whether the return address escaped: it went to memory or to some other place that is not tracked.
    pub return_address_left: bool,
    /// Whether an address within the function went to memory or to some other place that is not tracked.
    pub local_address_left: bool,
    /// The low halves of the function's own addresses to which its code adds an unknown index, as for a jump table.
    pub table_bases: FxHashSet<u32>,
    /// Whether the function reads the stack pointer that its caller passed.
    pub reads_stack_pointer: bool,
    /// Whether the function is a kernel that gives the stack pointer a value.
    pub sets_stack_pointer: bool,
    pub realigns_stack: bool,
    /// Whether the function may access its stack other than by the recorded accesses at constant offsets.
    pub stack_escapes: bool,
    /// Whether the function accesses memory through the scratch buffer descriptor that it received in `s[0:3]`.
    pub uses_scratch_buffer: bool,
    pub hidden_reads: HiddenReads,
}

/// Where a pair of registers may point.
#[derive(Default)]
pub(super) struct Targets {
    pub addresses: Vec<u64>,
    /// If the pointer may be the value that an SGPR pair had at the function's entry, the first SGPR of that pair.
    pub entry: Option<u16>,
    pub inside: bool,
    pub unknown: bool,
    pub may_be_null: bool,
}

impl<'l> Machine<'l> {
    pub fn new(layout: &'l CodeLayout, extent: Extent<'l>, wave: Wave) -> Self {
        Self {
            layout,
            extent,
            wave,
            words: Words::new(extent.territory()),
            seen: Observations::default(),
            stack: FxHashMap::default(),
            unread: 0,
            hidden_start: None,
        }
    }

    /// The state at the function's entry. `links` are the SGPRs whose values at entry are worth tracking.
    pub fn entry_state(&mut self, links: impl Iterator<Item = u16>) -> MachineState {
        let is_callee = self.extent.kernel.is_none();
        let has_descriptor = self.extent.kernel.map_or_else(
            || !self.layout.image.target.architected_flat_scratch(),
            super::stack_event::has_scratch_buffer,
        );
        let entries = links
            .filter(|_| is_callee)
            .chain(has_descriptor.then_some(SCRATCH_DESCRIPTOR_WORD))
            .map(|sgpr| (sgpr, Atom::Entry(sgpr)));
        let stack = is_callee.then_some((STACK_POINTER, Atom::Stack(0)));
        let is_compiled = self
            .layout
            .has_prologue(self.layout.decoder(self.wave), self.extent.start);
        let hidden = match self.extent.kernel {
            Some(kernel) => self.hidden_start.and(kernel.descriptor.arguments_sgpr()),
            None => is_compiled.then_some(HIDDEN_ARGUMENTS),
        };
        let hidden = hidden.map(|sgpr| (sgpr, Atom::HiddenArguments));
        MachineState::with(
            &mut self.words,
            hidden.into_iter().chain(entries).chain(stack),
        )
    }

    #[inline]
    pub fn execute(&mut self, step: &WalkStep, state: &mut MachineState) {
        let footprint = step.instruction.footprint();
        if !(step.instruction.is_plain() && self.pass_over(&footprint, state)) {
            self.interpret(step, footprint, state);
        }
    }

    /// Applies plain instructions by footprint alone. Returns `false`, changing nothing, if they may write `s32` or
    /// touch a tracked lane.
    #[inline(always)]
    pub fn pass_over(&mut self, footprint: &Footprint, state: &mut MachineState) -> bool {
        if footprint.writes >> STACK_POINTER & 1 != 0 || state.may_have_lanes(footprint.vectors) {
            return false;
        }
        self.watch_lost_stack(footprint, state);
        self.forget_scalars(footprint, state);
        true
    }

    #[inline(always)]
    fn watch_lost_stack(&mut self, footprint: &Footprint, state: &mut MachineState) {
        self.seen.stack_escapes |= state.lost_stack & footprint.reads != 0;
        state.lost_stack &= !footprint.writes;
    }

    #[inline(always)]
    fn forget_scalars(&mut self, footprint: &Footprint, state: &mut MachineState) {
        for index in state.known_among(footprint.reads) {
            let word = self.read_scalar(index, state);
            self.escape(word);
        }
        for index in state.known_among(footprint.writes) {
            state.set(index, Word::UNKNOWN);
        }
    }

    fn interpret(&mut self, step: &WalkStep, footprint: Footprint, state: &mut MachineState) {
        let instruction = &step.instruction;
        let stack_pointer = state.sgpr(STACK_POINTER);
        self.watch_lost_stack(&footprint, state);
        let had_escaped = self.seen.stack_escapes;
        let followed = match instruction.op() {
            Op::GetPc => {
                let address = self.words.address(step.end());
                self.write(instruction, state, address)
            }
            Op::SMov => self.copy(instruction, state),
            Op::SMovK => {
                let source = self.read(instruction, Slot::Imm, state);
                self.write(instruction, state, source)
            }
            Op::SSelect => self.select(instruction, state),
            Op::WriteLane => self.write_lane(instruction, state),
            Op::ReadLane => self.read_lane(instruction, state),
            Op::VMov | Op::AccMov if state.may_have_lanes(footprint.vectors) => {
                self.copy_lanes(instruction, state)
            }
            Op::ScalarLoad => self
                .load_hidden_argument(instruction, state)
                .or_else(|| self.load_slot(instruction, state)),
            Op::Scratch | Op::Buffer => self.access_stack(step.address, instruction, state),
            _ if footprint.writes == 0 => None,
            _ => self.calculate(instruction, state),
        };
        if followed.is_none() {
            self.forget(instruction, footprint, state);
        }
        if matches!(instruction.op(), Op::Scratch | Op::Buffer) {
            let is_noted = self.stack.contains_key(&step.address);
            // An unrecorded access makes a kernel's stack escape. A callee's goes to a caller's frame, and so makes the
            // callee's stack escape only if it reads the stack pointer.
            let is_own = self.extent.kernel.is_some()
                && (instruction.op() == Op::Scratch || self.seen.uses_scratch_buffer);
            self.seen.stack_escapes =
                had_escaped || !is_noted && (is_own || self.seen.stack_escapes);
        }
        if footprint.writes >> STACK_POINTER & 1 != 0 {
            self.watch_stack_pointer(step, stack_pointer, state);
        }
    }

    /// The default rule: the addresses that the instruction reads escape, and its results become unknown.
    fn forget(
        &mut self,
        instruction: &Instruction,
        footprint: Footprint,
        state: &mut MachineState,
    ) {
        self.forget_scalars(&footprint, state);
        if state.may_have_lanes(footprint.vectors) {
            let places = |wanted: fn(Access) -> bool| {
                let registers = instruction.registers();
                registers
                    .filter(move |(_, operand)| wanted(operand.access))
                    .flat_map(|(register, _)| VectorPlace::all_of(register))
            };
            for place in places(Access::flows_in) {
                state.lanes_of(place).for_each(|word| self.escape(word));
            }
            places(Access::writes).for_each(|place| state.clear(place));
        }
    }

    pub fn escape(&mut self, word: Word) {
        if word.is_number_or_unknown() {
            return;
        }
        for &atom in self.words.atoms(word).iter() {
            self.seen.return_address_left |= atom.is_return_address();
            self.seen.local_address_left |= self.words.is_local(atom);
            self.seen.stack_escapes |= atom.is_stack();
            self.seen.many_escaped |= atom == Atom::Many;
            self.seen.hidden_reads.may_read_any |= atom == Atom::HiddenArguments;
            if let Atom::High(address) = atom {
                self.seen.escaped.insert(address);
            }
        }
    }

    /// The words of an operand: its low half, and its high half if it is 64 bits wide.
    pub fn read(
        &mut self,
        instruction: &Instruction,
        slot: Slot,
        state: &MachineState,
    ) -> [Word; 2] {
        let mut halves = [Word::UNKNOWN; 2];
        let indices = match instruction.probed_scalars(slot) {
            Some(indices) => indices,
            None => match instruction.value(slot) {
                Some(Value::Register(register)) => scalar_indices(register),
                value => {
                    let number =
                        |bits: u64| [Word::number(bits as u32), Word::number((bits >> 32) as u32)];
                    return value.and_then(Value::as_u64).map_or(halves, number);
                }
            },
        };
        for (half, index) in halves.iter_mut().zip(indices) {
            *half = self.read_scalar(index, state);
        }
        halves
    }

    #[inline(always)]
    fn read_scalar(&mut self, index: usize, state: &MachineState) -> Word {
        let word = state.get(index);
        self.unread &= !(1 << index);
        if is_stack_or_frame_pointer(index) && self.words.only(word) == Atom::Stack(0) {
            self.seen.reads_stack_pointer = true;
        }
        word
    }

    /// Sets the scalar `Dst`, of one register or two.
    pub fn write(
        &mut self,
        to: &Instruction,
        state: &mut MachineState,
        halves: [Word; 2],
    ) -> Option<()> {
        let indices = to.scalars(Slot::Dst).filter(|indices| indices.len() <= 2)?;
        for (index, word) in indices.zip(halves) {
            state.set(index, word);
            self.unread |= 1 << index;
        }
        Some(())
    }

    /// Pairs the halves of each address that two words may hold.
    pub fn targets(&mut self, [low, high]: [Word; 2]) -> Targets {
        let mut targets = Targets::default();
        let (lows, highs) = (
            self.words.atoms(low).to_set(),
            self.words.atoms(high).to_set(),
        );
        for &atom in lows.iter() {
            match atom {
                Atom::Low(low) => {
                    let matching = highs.iter().filter_map(|&high| match high {
                        Atom::High(address) if address as u32 == low => Some(address),
                        _ => None,
                    });
                    let before = targets.addresses.len();
                    targets.addresses.extend(matching);
                    if targets.addresses.len() == before {
                        // Hand-written code may add to the low half alone, so any two local halves are paired.
                        let is_local = |&atom: &Atom| self.words.is_local(atom);
                        if is_local(&atom) && highs.iter().any(is_local) {
                            targets.addresses.push(self.local_address(low))
                        } else {
                            targets.unknown = true
                        }
                    }
                }
                Atom::Entry(sgpr) if highs.contains(&Atom::Entry(sgpr + 1)) => {
                    targets.unknown |= targets.entry.replace(sgpr).is_some();
                }
                Atom::Inside => targets.inside = true,
                // Null is not counted as a target if the pointer has other values too, since code tests such a pointer
                // before calling through it.
                Atom::Number(0) if lows.len() > 1 => targets.may_be_null = true,
                _ => targets.unknown = true,
            }
        }
        targets.unknown |= highs.contains(&Atom::Unknown) && !targets.inside;
        if targets.unknown {
            self.escape(high);
        }
        self.seen.consumed.extend(&targets.addresses);
        targets
    }

    /// The address within the function that has this low half.
    pub fn local_address(&self, low: u32) -> u64 {
        let start = self.extent.start;
        start.wrapping_add(low.wrapping_sub(start as u32).into())
    }

    /// The words for an address that was just computed. Only addresses of code, imports and GOT
    /// slots are followed. Any other is noted as data, and its words are unknown.
    fn complete(&mut self, address: u64) -> [Word; 2] {
        let image = self.layout.image;
        if image.slots.contains_key(&address) {
            return self.words.address(address);
        }
        if address == crate::image::ABSENT
            || image.code_at(address).is_some()
            || image.import_at(address).is_some()
        {
            self.seen.computed.insert(address);
            return self.words.address(address);
        }
        self.seen.data.insert(address);
        [Word::UNKNOWN; 2]
    }

    fn copy(&mut self, instruction: &Instruction, state: &mut MachineState) -> Option<()> {
        let was_read = self.seen.reads_stack_pointer;
        let source = self.read(instruction, Slot::Src0, state);
        // Unoptimised code sets a frame pointer even where it has no frame. So a copy to the stack
        // or frame pointer does not count as a use of the stack.
        let to = instruction.scalars(Slot::Dst);
        if to.is_none_or(|mut to| to.all(is_stack_or_frame_pointer)) {
            self.seen.reads_stack_pointer = was_read;
        }
        self.write(instruction, state, source)
    }

    fn select(&mut self, instruction: &Instruction, state: &mut MachineState) -> Option<()> {
        let one = self.read(instruction, Slot::Src0, state);
        let other = self.read(instruction, Slot::Src1, state);
        self.seen.stack_escapes |= [one, other]
            .as_flattened()
            .iter()
            .any(|&it| self.words.holds_stack(it));
        let either = [0, 1].map(|half| self.words.join(one[half], other[half]));
        self.write(instruction, state, either)
    }

    /// Whether SCC is known to be set, or known to be clear.
    pub fn condition(&self, state: &MachineState) -> Option<bool> {
        match self.words.only(state.get(SCC)) {
            Atom::Number(bit) => Some(bit != 0),
            _ => None,
        }
    }
}

fn is_stack_or_frame_pointer(index: usize) -> bool {
    [STACK_POINTER, FRAME_POINTER]
        .map(usize::from)
        .contains(&index)
}

fn is_stack_pointer(register: Register) -> bool {
    register.file == File::Sgpr && register.indices().contains(&STACK_POINTER)
}
