//! What a callee's LDS instructions say of where its addresses come from.

use rustc_hash::FxHashSet;

use super::walk::Walk;
use crate::isa::{Access, File, Flow, Instruction, Register, Slot, Value};

/// The `s_trap` code of `llvm.trap`.
const ABORT: Value = Value::Integer(2);
/// The null pointer of LDS.
const NULL: Value = Value::Integer(-1);

/// Whether all that the code does with LDS is to test if a flat pointer points there, and to use it
/// if so. Compilers expand some atomics in this way. Such code has no LDS address of its own.
pub(super) fn only_follows_flat_pointers(walk: &Walk) -> bool {
    // The registers that hold the base of the LDS aperture, and those that hold a converted pointer.
    let (mut bases, mut converted) = (FxHashSet::default(), FxHashSet::default());
    let mut tests_a_pointer = false;
    for instruction in walk.by_address().map(|step| &step.instruction) {
        let mnemonic = instruction.mnemonic();
        let holds = |set: &FxHashSet<_>, register| each(register).any(|one| set.contains(&one));
        let is_in = |set, slot| {
            instruction
                .register(slot)
                .is_some_and(|register| holds(set, register))
        };
        let reads_base = instruction.operands().any(|operand| {
            operand.value == Value::SHARED_BASE
                || operand.access == Access::Read
                    && operand
                        .register()
                        .is_some_and(|register| holds(&bases, register))
        });
        let (is_copy, is_test) = (
            mnemonic.contains("_mov_b"),
            mnemonic.contains("_cmp") || mnemonic.starts_with("s_xor"),
        );
        if reads_base && !is_copy && !is_test
            || instruction.addresses_lds() && !is_in(&converted, Slot::Addr)
        {
            return false;
        }
        tests_a_pointer |= reads_base && is_test;

        let converts = converts_pointer(instruction) || is_copy && is_in(&converted, Slot::Src0);
        let written = instruction
            .registers()
            .filter(|(_, operand)| operand.access.writes());
        for one in written.flat_map(|(register, _)| each(register)) {
            for (set, now) in [
                (&mut bases, reads_base && is_copy),
                (&mut converted, converts),
            ] {
                if now {
                    set.insert(one)
                } else {
                    set.remove(&one)
                };
            }
        }
    }
    tests_a_pointer
}

fn each(register: Register) -> impl Iterator<Item = (File, u16)> {
    register.indices().map(move |index| (register.file, index))
}

/// A flat pointer becomes an LDS address as its low half, unless it is null.
pub(super) fn converts_pointer(instruction: &Instruction) -> bool {
    let mnemonic = instruction.mnemonic();
    let selects = mnemonic.contains("cndmask_b32") || mnemonic == "s_cselect_b32";
    selects && instruction.operands().any(|operand| operand.value == NULL)
}

/// Whether the compiler put a trap in the place of an LDS variable's address, as it does in a
/// function that no kernel of its module reaches. A trap that the program asks for ends its block.
/// This one is followed by the access or call that wanted the address, or comes after the return.
pub(super) fn has_trap_for_variable(walk: &Walk) -> bool {
    let is_abort = |instruction: &Instruction| {
        instruction.flow() == Flow::Trap && instruction.value(Slot::Imm) == Some(ABORT)
    };
    let mut after_trap = false;
    let mut last = None;
    for step in walk.by_address() {
        let instruction = &step.instruction;
        after_trap &= !step.is_target;
        if after_trap && (instruction.addresses_lds() || instruction.flow() == Flow::SwapPc) {
            return true;
        }
        after_trap = is_abort(instruction) || after_trap && instruction.flow() == Flow::Next;
        last = Some(step);
    }
    let returns = last.filter(|last| last.instruction.flow() == Flow::SetPc);
    returns
        .zip(walk.extent.declared_end)
        .is_some_and(|(last, end)| {
            walk.decoder
                .decode(walk.layout.code(last.end()..end))
                .is_ok_and(|next| is_abort(&next))
        })
}
