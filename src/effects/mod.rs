//! What instructions ask of the kernel that runs them, besides registers and stack.
//!
//! Each rule is written once, on [`Operation`]. The reader of machine code and the reader of assembly both give
//! their instructions that form, so the two cannot judge the same function differently.
//!
//! | File | Job |
//! | --- | --- |
//! | `lds` | Whether a function has LDS addresses of its own |
//! | `trap` | Whether a trap stands for an LDS variable |
//! | `stack` | The kind of scratch access and the wave size that a function's use of the stack shows |

mod lds;
mod stack;
mod trap;

pub(crate) use lds::{converts_pointer, has_own_lds_addresses};
pub(crate) use stack::{StackUse, wave_by_stack};
pub(crate) use trap::{FlowStep, trap_for_variable};

use crate::isa::{File, Instruction, Op, Operand, Slot, Value};
use crate::program::Modes;

/// The first SGPR of the pair in which a callee receives the address of the hidden kernel arguments.
pub(crate) const HIDDEN_ARGUMENTS: u16 = 8;
/// Lower-numbered SGPRs carry arguments and results, so a call may overwrite them. If code reads this SGPR or a higher
/// one after a call, the call is assumed to have preserved it.
pub(crate) const FIRST_SAVED_SGPR: u16 = 30;
pub(crate) const STACK_POINTER: u16 = 32;
pub(crate) const FRAME_POINTER: u16 = 33;
/// `sendmsg(MSG_INTERRUPT)`, with which a hostcall wakes the host.
pub(crate) const INTERRUPT: Value = Value::Integer(1);
/// `hwreg(HW_REG_MODE, 4, 2)`: the field for 32-bit denormals.
pub(crate) const DENORMALS_32_FIELD: Value = Value::Integer(1 | 4 << 6 | 1 << 11);

/// An instruction, whether it was decoded or parsed.
pub(crate) trait Operation: Copy {
    /// LLVM's name for the instruction, without an encoding suffix, and the name of a dual instruction's second half.
    fn mnemonics(&self) -> (&str, Option<&str>);
    fn op(&self) -> Op;
    /// Whether it reads or writes LDS by an LDS address.
    fn addresses_lds(&self) -> bool;
    fn operands(&self) -> impl Iterator<Item = Operand>;

    fn mnemonic(&self) -> &str {
        self.mnemonics().0
    }

    fn value(&self, slot: Slot) -> Option<Value> {
        Some(self.operands().find(|operand| operand.slot == slot)?.value)
    }

    fn has_operand(&self, value: Value) -> bool {
        self.operands().any(|operand| operand.value == value)
    }

    fn names_sgpr(&self, number: u16) -> bool {
        let mut registers = self.operands().filter_map(|operand| operand.register());
        registers.any(|register| register.file == File::Sgpr && register.first == number)
    }

    fn interrupts_host(&self) -> bool {
        self.mnemonic() == "s_sendmsg" && self.value(Slot::Imm) == Some(INTERRUPT)
    }
}

impl Operation for Instruction {
    fn mnemonics(&self) -> (&str, Option<&str>) {
        let whole = Self::mnemonic(self);
        let halves = (self.op() == Op::Dual).then(|| whole.split_once("::"));
        (halves.flatten()).map_or((whole, None), |(first, second)| (first, Some(second)))
    }

    fn op(&self) -> Op {
        Self::op(self)
    }

    fn addresses_lds(&self) -> bool {
        Self::addresses_lds(self)
    }

    fn operands(&self) -> impl Iterator<Item = Operand> {
        Self::operands(self)
    }
}

/// What a function's instructions tell the hardware or the host.
#[derive(Clone, Copy, Default)]
pub(crate) struct Signals {
    pub traps: bool,
    pub interrupts_host: bool,
    /// The denormal mode that a compiled function shows it was compiled for.
    pub assumes: Modes,
}

impl Signals {
    pub fn of(operations: impl Iterator<Item = impl Operation>) -> Self {
        let mut signals = Self::default();
        for operation in operations {
            signals.traps |= operation.op() == Op::Trap;
            signals.interrupts_host |= operation.interrupts_host();
            // A division turns denormals on for a moment, and then restores the mode that the function was compiled
            // for. So if the last setting is "off", the function was compiled with denormals off.
            match denormals_set_by(operation) {
                Some(0) => signals.assumes = Modes::of_denormals_32(0),
                Some(_) => signals.assumes = Modes::NONE,
                None => {}
            }
        }
        signals
    }
}

fn denormals_set_by(operation: impl Operation) -> Option<u32> {
    let value = match operation.mnemonic() {
        "s_denorm_mode" => operation.value(Slot::Imm)?,
        "s_setreg_imm32_b32" if operation.value(Slot::Imm) == Some(DENORMALS_32_FIELD) => {
            operation.value(Slot::Literal)?
        }
        _ => return None,
    };
    Some(value.as_u32()? & 3)
}
