//! What a function's instructions move between registers and its frame.
//!
//! The instructions are read in address order. LLVM saves registers in the function's first block, so that order is
//! enough to tell a register that still holds its caller's value from one that the function has written.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use crate::code::ControlFlow;
use crate::effects::{FIRST_SAVED_SGPR, FRAME_POINTER};
use crate::isa::{File, Instruction, Op, Register, Slot, Value};

/// The bytes of one register of one lane.
pub(super) const SLOT: u32 = 4;
/// VGPRs from this number up never carry arguments, so a callee that stores one before writing it is saving it.
const FIRST_SAVED_VGPR: u16 = 32;

#[derive(Default)]
pub(super) struct Traffic {
    /// The frame's slots that are accessed at constant offsets, keyed by offset. Other accesses are not recorded.
    pub slots: BTreeMap<u32, FrameSlot>,
    /// How often an SGPR is spilled to the lane of a VGPR.
    pub sgprs_to_lanes: u32,
    pub agpr_copies: u32,
    /// Whether some slots are counted from a frame pointer that was rounded up for an over-aligned local.
    pub is_realigned: bool,
}

#[derive(Default)]
pub(super) struct FrameSlot {
    /// The indices of the instructions that store to this slot.
    pub stores: Vec<usize>,
    pub loads: Vec<usize>,
    /// Whether the slot holds a saved register of the caller.
    pub is_saved: bool,
    /// Whether some access is not followed by a wait. LLVM waits after every `volatile` access.
    is_not_volatile: bool,
}

impl FrameSlot {
    pub fn may_be_spill(&self) -> bool {
        !self.stores.is_empty() && !self.loads.is_empty() && self.is_not_volatile
    }
}

/// The registers that hold what the caller left in them.
struct CallersValues {
    is_kernel: bool,
    written: FxHashSet<(File, u16)>,
    /// SGPRs that hold a copy of a callee-saved SGPR. The frame pointer is saved through such a copy.
    copies: FxHashSet<u16>,
    /// Whether all lanes are switched on, as they are to save a VGPR whose lanes will hold SGPRs.
    is_whole_wave: bool,
}

impl CallersValues {
    fn are_in(&self, register: Register) -> bool {
        let is_callee_saved = match register.file {
            File::Sgpr if self.copies.contains(&register.first) => return true,
            File::Sgpr => register.first >= FIRST_SAVED_SGPR,
            File::Vgpr => register.first >= FIRST_SAVED_VGPR || self.is_whole_wave,
            File::Agpr => true,
            _ => false,
        };
        let is_written = |index| self.written.contains(&(register.file, index));
        !self.is_kernel && is_callee_saved && !register.indices().any(is_written)
    }

    fn follow(&mut self, instruction: &Instruction) {
        let source = instruction.register(Slot::Src0);
        let is_copy = instruction.op() == Op::SMov && source.is_some_and(|it| self.are_in(it));
        for (register, _) in instruction.registers().filter(|(_, it)| it.access.writes()) {
            if register.file == File::Exec {
                self.is_whole_wave = instruction.value(Slot::Src0) == Some(Value::Integer(-1));
            }
            for index in register.indices() {
                self.written.insert((register.file, index));
                match register.file {
                    File::Sgpr if is_copy => self.copies.insert(index),
                    File::Sgpr => self.copies.remove(&index),
                    _ => false,
                };
            }
        }
    }
}

impl Traffic {
    /// Collects a function's accesses to its `frame` bytes. Those beyond are to a callee's arguments, and are left out.
    pub fn of(flow: &ControlFlow, is_kernel: bool, frame: u32) -> Self {
        let mut traffic = Self::default();
        let mut callers = CallersValues {
            is_kernel,
            written: FxHashSet::default(),
            copies: FxHashSet::default(),
            is_whole_wave: false,
        };
        let (mut copied_to, mut computed_in) = (FxHashSet::default(), FxHashSet::default());
        let mut reads_lanes = false;
        for (step, located) in flow.instructions.iter().enumerate() {
            let instruction = &located.instruction;
            let own_source = || {
                instruction
                    .register(Slot::Src0)
                    .filter(|&it| !callers.are_in(it))
            };
            let has_fixed_lane =
                || matches!(instruction.value(Slot::Src1), Some(Value::Integer(_)));
            match instruction.op() {
                Op::Scratch | Op::Buffer => {
                    let traced = flow.stack_ends.get(&located.address).copied();
                    let from_frame_pointer =
                        || end_from_frame_pointer(instruction).filter(|_| !is_kernel);
                    if let Some(end) = traced
                        .or_else(from_frame_pointer)
                        .filter(|&end| end <= frame)
                    {
                        traffic.is_realigned |= traced.is_none() || flow.realigns_stack;
                        traffic.add_access(flow, step, end, &callers);
                    }
                }
                Op::WriteLane => {
                    traffic.sgprs_to_lanes += u32::from(has_fixed_lane() && own_source().is_some())
                }
                Op::ReadLane => reads_lanes |= has_fixed_lane(),
                Op::AccMov if own_source().is_some_and(|it| it.file == File::Vgpr) => {
                    copied_to.extend(agprs_of(instruction))
                }
                Op::Matrix => computed_in.extend(agprs_of(instruction)),
                _ => {}
            }
            callers.follow(instruction);
        }
        traffic.sgprs_to_lanes *= u32::from(reads_lanes);
        traffic.agpr_copies = copied_to.difference(&computed_in).count() as u32;
        traffic
    }

    fn add_access(
        &mut self,
        flow: &ControlFlow,
        step: usize,
        end: u32,
        callers: &CallersValues,
    ) -> Option<()> {
        let access = &flow.instructions[step].instruction;
        let data = access.data()?;
        let register = data.register()?;
        let size = access
            .access_size()
            .filter(|size| size.is_multiple_of(SLOT))?;
        let next = flow.instructions.get(step + 1);
        let is_awaited = next.is_some_and(|next| next.instruction.mnemonic().starts_with("s_wait"));
        for offset in (end.checked_sub(size)?..end).step_by(SLOT as usize) {
            let slot = self.slots.entry(offset).or_default();
            slot.is_not_volatile |= !is_awaited;
            if data.access.writes() {
                slot.loads.push(step);
            } else {
                slot.is_saved |= slot.stores.is_empty() && callers.are_in(register);
                slot.stores.push(step);
            }
        }
        Some(())
    }
}

/// The frame offset at which an access at a constant offset from a callee's frame pointer ends. This is needed because
/// the value trace does not follow every way of aligning that pointer.
fn end_from_frame_pointer(access: &Instruction) -> Option<u32> {
    let base = access
        .register(Slot::SAddr)
        .or(access.register(Slot::SOffset))?;
    let is_frame_pointer =
        base.file == File::Sgpr && base.first == FRAME_POINTER && !access.has(Slot::Addr);
    u32::try_from(access.offset())
        .ok()
        .filter(|_| is_frame_pointer)?
        .checked_add(access.access_size()?)
}

fn agprs_of(instruction: &Instruction) -> impl Iterator<Item = u16> {
    let registers = instruction.registers().map(|(register, _)| register);
    registers
        .filter(|register| register.file == File::Agpr)
        .flat_map(Register::indices)
}
