//! Tells code that has LDS addresses of its own from code that reaches LDS only through a flat pointer.
//!
//! Compilers expand some flat atomics into a test for an LDS pointer, and an LDS instruction for that case. Such code
//! works under any LDS layout. It is recognised by a comparison with `src_shared_base`, and by an address that is the
//! pointer's low half. Values are tracked in address order, which suffices for that short sequence. Anything
//! unrecognised counts as the function's own LDS address, which is the safe answer.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Operation;
use crate::isa::{Access, File, Operand, Slot, Value};

/// The null pointer of LDS.
const NULL: Value = Value::Integer(-1);

/// One 32-bit register.
type Place = (File, u16);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Holds {
    /// `src_shared_base`, the start of the flat addresses that lead to LDS.
    ApertureBase,
    Null,
    /// The LDS address of a flat pointer: its low half, or null if the pointer was.
    ConvertedPointer,
}

#[derive(Default)]
struct LdsValues {
    registers: FxHashMap<Place, Holds>,
    /// The VGPRs that `src_shared_base` was copied to, and that no instruction has read since. Such a copy is half of a
    /// flat pointer that is passed to a callee or returned, so it counts as an LDS address of the function's own.
    unread_copies: FxHashSet<Place>,
    tests_a_pointer: bool,
    follows_a_pointer: bool,
    has_own_address: bool,
}

pub(crate) fn has_own_lds_addresses(operations: impl Iterator<Item = impl Operation>) -> bool {
    let mut values = LdsValues::default();
    for operation in operations {
        if operation.addresses_lds() {
            let address = operation.value(Slot::Addr).and_then(Value::register);
            let holds = address.and_then(|it| values.registers.get(&(it.file, it.first)));
            values.has_own_address |= holds != Some(&Holds::ConvertedPointer);
            values.follows_a_pointer = true;
        }
        let half = |is_second| {
            let second = [Slot::YDst, Slot::YSrc0, Slot::YSrc1, Slot::YSrc2];
            let operands = operation.operands();
            operands.filter(move |operand| second.contains(&operand.slot) == is_second)
        };
        // Both halves of a dual instruction read before either writes.
        let (first, second) = operation.mnemonics();
        let results = [(Some(first), false), (second, true)].map(|(mnemonic, is_second)| {
            Some((
                mnemonic?,
                values.read(mnemonic?, half(is_second)),
                is_second,
            ))
        });
        for (mnemonic, holds, is_second) in results.into_iter().flatten() {
            values.write(mnemonic, holds, half(is_second));
        }
    }
    values.has_own_address
        || !values.unread_copies.is_empty()
        || values.follows_a_pointer && !values.tests_a_pointer
}

/// Whether the instruction may be turning a flat pointer into an LDS address. A compiler does that
/// by selecting between the pointer's low half and the null pointer of LDS.
pub(crate) fn converts_pointer(operation: &impl Operation) -> bool {
    is_choice(operation.mnemonic()) && operation.has_operand(NULL)
}

fn is_choice(mnemonic: &str) -> bool {
    mnemonic.contains("cndmask_b32") || mnemonic == "s_cselect_b32"
}

fn places(operand: Operand) -> impl Iterator<Item = Place> {
    let register = operand.register().into_iter();
    register.flat_map(|it| it.indices().map(move |index| (it.file, index)))
}

impl LdsValues {
    /// Reads the sources, and gives what the result holds.
    fn read(&mut self, mnemonic: &str, operands: impl Iterator<Item = Operand>) -> Option<Holds> {
        let (mut reads_base, mut reads_null, mut last) = (false, false, None);
        for operand in operands.filter(|operand| operand.access == Access::Read) {
            let constant = match operand.value {
                Value::SHARED_BASE => Some(Holds::ApertureBase),
                NULL => Some(Holds::Null),
                _ => None,
            };
            let held = places(operand).filter_map(|place| {
                self.unread_copies.remove(&place);
                self.registers.get(&place).copied()
            });
            for holds in held.chain(constant) {
                reads_base |= holds == Holds::ApertureBase;
                reads_null |= holds == Holds::Null;
                last = Some(holds);
            }
        }
        let is_copy = mnemonic.contains("_mov_b") || mnemonic == "s_lshr_b64";
        let is_test = mnemonic.contains("_cmp") || mnemonic.starts_with("s_xor");
        // Any other use of the aperture base converts an LDS address to a flat pointer.
        self.has_own_address |= reads_base && !is_copy && !is_test;
        self.tests_a_pointer |= reads_base && is_test;
        if is_copy {
            last
        } else {
            (is_choice(mnemonic) && reads_null).then_some(Holds::ConvertedPointer)
        }
    }

    fn write(
        &mut self,
        mnemonic: &str,
        mut result: Option<Holds>,
        operands: impl Iterator<Item = Operand>,
    ) {
        for place in operands.filter(|it| it.access.writes()).flat_map(places) {
            self.has_own_address |= self.unread_copies.remove(&place);
            if result == Some(Holds::ApertureBase) && mnemonic.starts_with("v_") {
                self.unread_copies.insert(place);
            }
            match result {
                Some(holds) => self.registers.insert(place, holds),
                None => self.registers.remove(&place),
            };
            // `s_lshr_b64` leaves the aperture base only in the low register of its result.
            result = result.filter(|_| mnemonic != "s_lshr_b64");
        }
    }
}
