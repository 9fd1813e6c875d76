//! Tracks a callee's implicit inputs through its assembly: the stack pointer, the scratch buffer descriptor and the
//! hidden argument pointer. Instructions are read in text order, and branches are ignored.

use crate::effects::{FRAME_POINTER, HIDDEN_ARGUMENTS, Operation, STACK_POINTER, StackUse};
use crate::elf::hidden::HiddenSet;
use crate::isa::{File, Op, Register, Slot, Uses, Value, scalar_bits};
use crate::target::CodeObjectVersion;

const SCRATCH_DESCRIPTOR: Register = Register {
    file: File::Sgpr,
    first: 0,
    count: 4,
};

#[derive(Default)]
pub(super) struct GivenValues {
    pub uses: Uses,
    /// `has_alloca` is left unset here: it comes from the function's resource symbols.
    pub stack: StackUse,
    /// The hidden arguments that the function loads.
    pub hidden: HiddenSet,
}

impl GivenValues {
    pub fn follow(
        operations: impl Iterator<Item = impl Operation>,
        version: CodeObjectVersion,
    ) -> Self {
        let mut given = Self::default();
        let mut has_descriptor = true;
        // A bit for each SGPR that holds the low half of the address of the hidden arguments.
        let mut hidden = 1_u128 << HIDDEN_ARGUMENTS;
        for operation in operations {
            let op = operation.op();
            let bits = |is_written: bool| {
                let operands = operation
                    .operands()
                    .filter(|it| it.access.writes() == is_written);
                scalar_bits(operands.filter_map(|it| it.register()))
            };
            let (read, written) = (bits(false), bits(true));
            let reads_stack = read & (1 << STACK_POINTER | 1 << FRAME_POINTER) != 0;
            given.uses |= Uses::of_float_types(operation.mnemonic())
                | Uses::SCRATCH.when(op == Op::Scratch)
                | Uses::BUFFER.when(op == Op::Buffer);
            given.stack.uses_stack |= reads_stack;
            given.stack.uses_scratch_buffer |= op == Op::Buffer
                && operation.has_operand(Value::Register(SCRATCH_DESCRIPTOR))
                && (reads_stack || has_descriptor);
            has_descriptor &= written & 0b1111 == 0;

            let reads_hidden = hidden & read & read.wrapping_neg() != 0;
            let offset = operation.value(Slot::Offset).and_then(Value::as_u32);
            if let Some(start) = offset.filter(|_| reads_hidden) {
                let bytes = start..start.saturating_add(4 * written.count_ones());
                given.hidden = given.hidden | HiddenSet::within(bytes, version);
            }
            hidden &= !written;
            if reads_hidden && op == Op::SMov {
                hidden |= written & written.wrapping_neg();
            }
        }
        given
    }
}
