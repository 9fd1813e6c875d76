//! What a callee's LDS instructions say of where its addresses come from.

use std::cell::LazyCell;

use super::walk::{CodeWalk, WalkStep};
use crate::isa::{Access, File, Flow, Instruction, Op, Register, Slot, Value};
use crate::program::LdsTrap;
use crate::program::flat_lds::{FlatLds, LdsSource};

/// The `s_trap` code of `llvm.trap`.
const ABORT: Value = Value::Integer(2);
/// The null pointer of LDS.
const NULL: Value = Value::Integer(-1);

pub(super) fn has_own_addresses(walk: &CodeWalk) -> bool {
    let mut lds = FlatLds::default();
    for WalkStep { instruction, .. } in walk.by_address() {
        let instruction = &instruction;
        if instruction.addresses_lds() {
            lds.access(
                instruction
                    .register(Slot::Addr)
                    .map(|address| (address.file, address.first)),
            );
        }
        let mnemonic = instruction.mnemonic();
        let (first, second) = mnemonic
            .split_once("::")
            .map_or((mnemonic, None), |(x, y)| (x, Some(y)));
        let outcomes = [(Some(first), false), (second, true)].map(|(mnemonic, is_second)| {
            Some((
                lds.read(mnemonic?, sources(instruction, is_second)),
                is_second,
            ))
        });
        for (outcome, is_second) in outcomes.into_iter().flatten() {
            let written = instruction.registers().filter(|(_, operand)| {
                operand.access.writes() && is_in_second_half(operand.slot) == is_second
            });
            lds.write(outcome, written.flat_map(|(register, _)| each(register)));
        }
    }
    lds.has_own_addresses()
}

fn is_in_second_half(slot: Slot) -> bool {
    matches!(slot, Slot::YDst | Slot::YSrc0 | Slot::YSrc1 | Slot::YSrc2)
}

fn sources(
    instruction: &Instruction,
    of_second_half: bool,
) -> impl Iterator<Item = LdsSource<(File, u16)>> {
    let read = instruction.operands().filter(move |operand| {
        operand.access == Access::Read && is_in_second_half(operand.slot) == of_second_half
    });
    read.flat_map(|operand| {
        let constant = match operand.value {
            Value::SHARED_BASE => Some(LdsSource::ApertureBase),
            NULL => Some(LdsSource::MinusOne),
            _ => None,
        };
        let registers = operand.register().into_iter().flat_map(each);
        registers.map(LdsSource::Register).chain(constant)
    })
}

fn each(register: Register) -> impl Iterator<Item = (File, u16)> {
    register.indices().map(move |index| (register.file, index))
}

/// Whether the instruction may be turning a flat pointer into an LDS address. A compiler does that
/// by selecting between the pointer's low half and the null pointer of LDS.
pub(super) fn converts_pointer(instruction: &Instruction) -> bool {
    let mnemonic = instruction.mnemonic();
    let selects = mnemonic.contains("cndmask_b32") || mnemonic == "s_cselect_b32";
    selects && instruction.operands().any(|operand| operand.value == NULL)
}

/// Whether the function has a trap that stands for an LDS variable. A compiler puts one in place of
/// the variable's address if no kernel of the module reaches the function. Such a trap is followed
/// by the code that wanted the address or by the return, or comes after the return. A trap that the program asks for
/// looks different: in optimised code it ends its block.
pub(super) fn trap_for_variable(walk: &CodeWalk, has_trap: bool) -> LdsTrap {
    let is_abort = |instruction: &Instruction| {
        instruction.flow() == Flow::Trap && instruction.value(Slot::Imm) == Some(ABORT)
    };
    let starts = |step: &WalkStep| match step.instruction.flow() {
        // From gfx11, the trap may stand apart, and a branch that is always taken leads to it.
        Flow::BranchIf(by) if step.instruction.mnemonic() == "s_cbranch_execnz" => walk
            .index(step.relative(by))
            .is_some_and(|at| is_abort(&walk.steps[at].instruction)),
        _ => is_abort(&step.instruction),
    };
    // A compiler may copy the return to the end of a trap that is only sometimes reached.
    let first_condition = LazyCell::new(|| {
        let is_condition = |step: &WalkStep| match step.instruction.op() {
            Op::BranchIf => !starts(step),
            // A prologue saves the lane mask too, but only a condition narrows it.
            Op::SaveExec => step.instruction.mnemonic().starts_with("s_and"),
            _ => false,
        };
        walk.by_address()
            .find(is_condition)
            .map_or(u64::MAX, |step| step.address)
    });
    let (mut found, mut after_trap) = (LdsTrap::None, false);
    for notable in walk.notable().take_while(|_| has_trap) {
        if !after_trap && !starts(notable) {
            continue;
        }
        for step in walk.unfold(notable) {
            let instruction = &step.instruction;
            after_trap &= !step.is_target;
            if after_trap && instruction.addresses_lds() {
                return LdsTrap::Evident;
            }
            let goes_on = || {
                matches!(instruction.op(), Op::SwapPc | Op::Flat)
                    || instruction.op() == Op::SetPc && step.address < *first_condition
                    || LdsTrap::is_shown_by(instruction.mnemonic())
            };
            if after_trap && goes_on() {
                found = LdsTrap::Possible;
            }
            after_trap = starts(&step) || after_trap && instruction.flow() == Flow::Next;
        }
    }
    let returns = walk
        .notable()
        .last()
        .filter(|last| last.instruction.flow() == Flow::SetPc);
    let follows_return = returns
        .zip(walk.extent.declared_end)
        .is_some_and(|(last, end)| {
            walk.decoder
                .decode(walk.layout.code(last.end()..end))
                .is_ok_and(|next| is_abort(&next))
        });
    if follows_return {
        LdsTrap::Evident
    } else {
        found
    }
}
