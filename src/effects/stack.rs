//! What a compiled callee's use of the stack shows of how it was compiled.
//!
//! With buffer scratch the stack pointer counts the bytes of a whole wave, so code must shift it right by 5 or 6 to
//! get a lane's address. That shift shows both the kind of access and the wave size. Code that makes a flat pointer
//! to its stack without a shift was compiled for flat scratch.

use super::{FRAME_POINTER, Operation, STACK_POINTER};
use crate::isa::{Uses, Value};
use crate::program::Modes;
use crate::target::{Target, Wave};

/// What a reader has learned of a function's stack by tracing register values.
#[derive(Clone, Copy, Default)]
pub(crate) struct StackUse {
    pub uses_stack: bool,
    /// Whether the function accesses memory through the scratch buffer descriptor that it received in `s[0:3]`.
    pub uses_scratch_buffer: bool,
    pub has_alloca: bool,
}

impl StackUse {
    pub fn depends_on(self) -> Modes {
        if self.uses_stack {
            Modes::SCRATCH_ACCESS
        } else {
            Modes::NONE
        }
    }

    /// The way of reaching scratch that the function assumes. `uses` sums up `operations`.
    pub fn assumes(
        self,
        target: Target,
        uses: Uses,
        operations: impl Iterator<Item = impl Operation>,
    ) -> Modes {
        if target.architected_flat_scratch() {
            return Modes::NONE;
        } else if uses.any(Uses::SCRATCH) {
            return Modes::FLAT_SCRATCH;
        } else if self.uses_scratch_buffer {
            return Modes::BUFFER_SCRATCH;
        }
        let (mut shifts, mut makes_flat_pointer) = (false, false);
        for operation in operations.take_while(|_| self.uses_stack) {
            let is_stack = || {
                [STACK_POINTER, FRAME_POINTER]
                    .into_iter()
                    .any(|it| operation.names_sgpr(it))
            };
            if shift_by_wave(operation, "_lshr").is_some() && is_stack() {
                return Modes::BUFFER_SCRATCH;
            }
            shifts |= shift_by_wave(operation, "_lsh").is_some();
            makes_flat_pointer |= operation.has_operand(Value::PRIVATE_BASE);
        }
        // Neither mode shifts the address of an `alloca`, so with an `alloca` a missing shift proves nothing.
        if makes_flat_pointer && !shifts && !self.has_alloca && !uses.any(Uses::BUFFER) {
            Modes::FLAT_SCRATCH
        } else {
            Modes::NONE
        }
    }
}

/// The wave size shown by a right shift of the stack or frame pointer. Valid only on a GPU with buffer scratch.
pub(crate) fn wave_by_stack(mut operations: impl Iterator<Item = impl Operation>) -> Option<Wave> {
    let mut has_frame_pointer = false;
    operations.find_map(|operation| {
        let names = |sgpr| operation.names_sgpr(sgpr);
        has_frame_pointer |=
            operation.mnemonic() == "s_mov_b32" && names(STACK_POINTER) && names(FRAME_POINTER);
        shift_by_wave(operation, "_lshr")
            .filter(|_| names(STACK_POINTER) || has_frame_pointer && names(FRAME_POINTER))
    })
}

/// The wave size that a shift of this kind multiplies or divides by.
fn shift_by_wave(operation: impl Operation, kind: &str) -> Option<Wave> {
    let shifts = [(5, Wave::W32), (6, Wave::W64)].into_iter();
    let mut shifts = shifts.filter(|_| operation.mnemonic().contains(kind));
    shifts.find_map(|(bits, wave)| operation.has_operand(Value::Integer(bits)).then_some(wave))
}
