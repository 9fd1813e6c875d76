//! Tracks values through VGPR lanes, stack slots and GOT loads.

use super::super::registers::{SCRATCH_DESCRIPTOR_WORD, STACK_POINTER};
use super::super::stack_event::{Addressing, StackEvent};
use super::super::state::{MachineState, VectorPlace};
use super::super::value::{Atom, Word};
use super::super::walk::WalkStep;
use super::{Machine, is_stack_pointer};
use crate::elf::hidden::HiddenSet;
use crate::isa::{Access, Instruction, Op, Slot, Value, scalar_indices};

impl Machine<'_> {
    pub(super) fn write_lane(
        &mut self,
        write: &Instruction,
        state: &mut MachineState,
    ) -> Option<()> {
        let (place, lane) = self.lane(write, Slot::Dst, state)?;
        let [word, _] = self.read(write, Slot::Src0, state);
        self.seen.stack_escapes |= self.words.holds_stack(word);
        let matters = self.words.holds_address(word) || self.words.only(word) == Atom::Stack(0);
        let kept = if matters { word } else { Word::UNKNOWN };
        state.set_lane(place, lane, kept).then_some(())
    }

    pub(super) fn read_lane(&mut self, read: &Instruction, state: &mut MachineState) -> Option<()> {
        let (place, lane) = self.lane(read, Slot::Src0, state)?;
        let word = state.lane(place, lane);
        self.write(read, state, [word, Word::UNKNOWN])
    }

    fn lane(
        &mut self,
        access: &Instruction,
        slot: Slot,
        state: &MachineState,
    ) -> Option<(VectorPlace, u8)> {
        let place = VectorPlace::all_of(access.register(slot)?).next()?;
        let [lane, _] = self.read(access, Slot::Src1, state);
        match self.words.only(lane) {
            Atom::Number(lane) => Some((place, (lane % 64) as u8)),
            _ => None,
        }
    }

    /// Follows a copy between vector registers. A copy from an SGPR is not followed, so any address in the SGPR
    /// escapes. There are two reasons: such a copy is how code passes or stores a pointer, and under a narrowed EXEC it
    /// would not replace the VGPR's old value in every lane.
    pub(super) fn copy_lanes(
        &mut self,
        copy: &Instruction,
        state: &mut MachineState,
    ) -> Option<()> {
        if copy.has_modifiers() {
            return None;
        }
        let (from, to) = (copy.register(Slot::Src0)?, copy.register(Slot::Dst)?);
        VectorPlace::all_of(from).next()?;
        let mut pairs = VectorPlace::all_of(from).zip(VectorPlace::all_of(to));
        pairs.all(|(from, to)| state.copy(from, to)).then_some(())
    }

    pub(super) fn load_hidden_argument(
        &mut self,
        load: &Instruction,
        state: &mut MachineState,
    ) -> Option<()> {
        let [base, _] = self.read(load, Slot::SAddr, state);
        if self.words.only(base) != Atom::HiddenArguments {
            self.seen.hidden_reads.may_read_any |=
                self.words.atoms(base).contains(&Atom::HiddenArguments);
            return None;
        }
        let index = self.optional_number(load, Slot::SOffset, state)?;
        let start = u32::try_from(load.offset() + i64::from(index)).ok()?;
        let start = start.checked_sub(self.hidden_start.unwrap_or(0))?;
        let bytes = start..start.saturating_add(load.access_size()?);
        let read = HiddenSet::within(bytes, self.layout.image.target.version);
        self.seen.hidden_reads.evident = self.seen.hidden_reads.evident | read;
        scalar_indices(load.register(Slot::Dst)?).for_each(|index| state.set(index, Word::UNKNOWN));
        Some(())
    }

    pub(super) fn load_slot(&mut self, load: &Instruction, state: &mut MachineState) -> Option<()> {
        let base = self.read(load, Slot::SAddr, state);
        if !self.words.holds_address(base[1]) {
            return None;
        }
        let sources = self.targets(base);
        let index = self.optional_number(load, Slot::SOffset, state);
        let mut loaded: Option<[Word; 2]> = None;
        for &source in &sources.addresses {
            let address = source.wrapping_add_signed(load.offset());
            let slot = self.layout.image.slots.get(&address);
            let words = match slot.filter(|_| index == Some(0) && !sources.unknown) {
                Some(&target) => self.complete(target),
                None => [Word::UNKNOWN; 2],
            };
            loaded = Some(loaded.map_or(words, |other| {
                [0, 1].map(|half| self.words.join(words[half], other[half]))
            }));
        }
        if load.access_size() == Some(8) {
            return self.write(load, state, loaded?);
        }
        // Only a load of exactly one pointer is followed. For any other size, the addresses in the
        // GOT slots that it loads from are assumed to escape.
        let slots = &self.layout.image.slots;
        let contents = sources.addresses.iter().filter_map(|at| slots.get(at));
        self.seen.escaped.extend(contents);
        scalar_indices(load.register(Slot::Dst)?).for_each(|index| state.set(index, Word::UNKNOWN));
        Some(())
    }

    /// Records a stack access, and tracks a VGPR that holds spilled SGPRs through its own spill and reload.
    pub fn access_stack(
        &mut self,
        address: u64,
        access: &Instruction,
        state: &mut MachineState,
    ) -> Option<()> {
        let (addressing, base_slot) = match access.op() {
            Op::Scratch => (Addressing::Flat, Slot::SAddr),
            _ => (Addressing::Buffer, Slot::SOffset),
        };
        self.stack.remove(&address);
        if addressing == Addressing::Buffer {
            let mut descriptor = access.scalars(Slot::Rsrc)?;
            let word = state.get(descriptor.nth(SCRATCH_DESCRIPTOR_WORD.into())?);
            if self.words.only(word) != Atom::Entry(SCRATCH_DESCRIPTOR_WORD) {
                return None;
            }
            self.seen.uses_scratch_buffer = true;
        }
        let base = if access.has(base_slot) {
            let [word, _] = self.read(access, base_slot, state);
            self.words.only(word)
        } else {
            Atom::Number(0)
        };
        let (aligned, base) = match base {
            _ if access.has(Slot::Addr) => return None,
            Atom::Stack(base) => (false, base),
            Atom::AlignedStack(base) => (true, base),
            Atom::Number(base) if self.extent.kernel.is_some() => (false, base.cast_signed()),
            Atom::Number(_) => {
                self.stack.insert(address, StackEvent::Absolute);
                return None;
            }
            _ => return None,
        };
        let size = access.access_size()?;
        let level = self.words.only(state.sgpr(STACK_POINTER));
        let event = StackEvent::Access {
            addressing,
            base,
            end: access.offset() + i64::from(size),
            is_level_known: matches!(
                level,
                Atom::Stack(_) | Atom::AlignedStack(_) | Atom::Number(_)
            ),
        };
        self.stack.insert(address, event);

        if !state.has_lanes() {
            return None;
        }
        let data = access.data()?;
        let register = data.register()?;
        if size != 4 * u32::from(register.count) {
            return None;
        }
        let start = i64::from(base) / i64::from(addressing.scale(self.wave)) + access.offset();
        for (offset, place) in (start..).step_by(4).zip(VectorPlace::all_of(register)) {
            let slot = VectorPlace::Slot { aligned, offset };
            let copied = match data.access {
                Access::Read => {
                    self.note_spill(place, state);
                    state.copy(place, slot)
                }
                Access::Write => state.copy(slot, place),
                _ => false,
            };
            copied.then_some(())?;
        }
        Some(())
    }

    /// Notes whether the spilled `place` holds the return address. The trace may miss the reload, and this note lets a
    /// later jump to the reloaded, unknown value still count as a return.
    fn note_spill(&mut self, place: VectorPlace, state: &MachineState) {
        for word in state.lanes_of(place) {
            let atoms = self.words.atoms(word);
            self.seen.return_address_left |= atoms.iter().any(|atom| atom.is_return_address());
        }
    }

    fn optional_number(
        &mut self,
        of: &Instruction,
        slot: Slot,
        state: &MachineState,
    ) -> Option<u32> {
        if matches!(of.value(slot), None | Some(Value::Null)) {
            return Some(0);
        }
        let [word, _] = self.read(of, slot, state);
        match self.words.only(word) {
            Atom::Number(number) => Some(number),
            _ => None,
        }
    }

    /// Notes what the instruction did to the stack pointer, whose previous value was `before`.
    pub(super) fn watch_stack_pointer(
        &mut self,
        step: &WalkStep,
        before: Word,
        state: &MachineState,
    ) {
        let instruction = &step.instruction;
        let after = state.sgpr(STACK_POINTER);
        let names = |slot| instruction.register(slot).is_some_and(is_stack_pointer);
        if before == after && after != Word::UNKNOWN {
            return;
        }
        let in_place = instruction.op() == Op::SAddK || names(Slot::Src0) || names(Slot::Src1);
        let event = match (self.words.only(before), self.words.only(after)) {
            (_, Atom::Number(to)) if self.extent.kernel.is_some() => {
                self.seen.sets_stack_pointer = true;
                StackEvent::Set(to)
            }
            (Atom::Stack(from), Atom::Stack(to)) if to > from => {
                if from == 0 || in_place {
                    StackEvent::Set(to.max(0).cast_unsigned())
                } else {
                    // A copy of the raised pointer plus a constant: an `alloca` outside the prologue.
                    StackEvent::Grown
                }
            }
            (_, Atom::Stack(_)) => StackEvent::Restored,
            (_, Atom::GrownStack) => StackEvent::Grown,
            _ => StackEvent::Overwritten,
        };
        self.stack.insert(step.address, event);
    }
}
