//! Recognises the traps that a compiler emits in place of an LDS variable's address.
//!
//! LLVM emits one if no kernel of the module reaches the function. A trap from the source never returns, so in
//! optimised code it is assumed to end its block, apart from copies and lane mask updates. So a trap stands for a
//! variable if it follows the return, or is followed by the return or by real work: `s_trap 2`, then `ds_read_b32`.

use super::Operation;
use crate::isa::{Op, Slot, Value};
use crate::program::LdsTrap;

/// The `s_trap` code of `llvm.trap`.
const ABORT: Value = Value::Integer(2);

pub(crate) struct FlowStep<O> {
    pub operation: O,
    /// Whether some branch goes to this instruction.
    pub is_target: bool,
    /// For a branch, the index of the step that it goes to.
    pub target: Option<usize>,
}

/// Whether a trap stands in for an LDS variable's address. `steps` are a function's instructions, in order.
pub(crate) fn trap_for_variable<O: Operation>(steps: &[FlowStep<O>]) -> LdsTrap {
    let is_abort = |it: O| it.op() == Op::Trap && it.value(Slot::Imm) == Some(ABORT);
    let (mut found, mut after_trap, mut after_return) = (LdsTrap::None, false, false);
    // A compiler may copy the return to follow a conditional trap, so after a condition such a return is no evidence.
    let mut may_be_skipped = false;
    for &FlowStep {
        operation,
        is_target,
        target,
    } in steps
    {
        let (op, mnemonic) = (operation.op(), operation.mnemonic());
        (after_trap, after_return) = (after_trap && !is_target, after_return && !is_target);
        if after_return && is_abort(operation) || after_trap && operation.addresses_lds() {
            return LdsTrap::Evident;
        }
        let returns = op == Op::SetPc;
        if after_trap && (returns && !may_be_skipped || does_work(operation)) {
            found = LdsTrap::Possible;
        }
        // From gfx11 the trap may be in a separate block, reached by an `s_cbranch_execnz` that is always taken.
        let apart = target.filter(|_| mnemonic == "s_cbranch_execnz");
        let apart = apart.and_then(|index| steps.get(index));
        let traps = is_abort(apart.map_or(operation, |step| step.operation));
        // Only `s_and*` saves of EXEC count as a condition, since a prologue saves EXEC too, but without narrowing it.
        let narrows = op == Op::SaveExec && mnemonic.starts_with("s_and");
        may_be_skipped |= op == Op::BranchIf && !traps || narrows;
        after_return = returns;
        after_trap = traps || after_trap && !op.may_transfer_control();
    }
    found
}

/// Whether an instruction is more than what a compiler leaves after a trap that the source asks for.
fn does_work(operation: impl Operation) -> bool {
    let mnemonic = operation.mnemonic();
    let is_copy = ["mov", "lane", "nop"]
        .iter()
        .any(|word| mnemonic.contains(word));
    matches!(operation.op(), Op::SwapPc | Op::Call | Op::Flat)
        || mnemonic.starts_with("v_") && !is_copy
        || mnemonic.starts_with("global_")
        || mnemonic.starts_with("s_cmp")
}
