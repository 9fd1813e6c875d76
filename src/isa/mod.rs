//! Decodes machine code. Nothing here knows of ELF: the input is bytes and a table's name.
//!
//! A [`Decoder`] answers two questions. [`Decoder::decode`] says all about one [`Instruction`].
//! [`Decoder::scan`] sums up a whole function many times faster, in a [`Scan`].
//! Neither allocates for each instruction, nor guesses at an unknown encoding.
//!
//! The tables under `tables/` are learned from LLVM by `scripts/isa/generate`. Each line is
//! parsed the first time that an instruction needs it.

mod effect;
mod field;
mod footprint;
#[cfg(any(test, fuzzing))]
mod fuzzing;
mod instruction;
mod landings;
mod op;
mod operand;
mod plain;
mod recipe;
mod scan;
mod scanner;
mod table;
mod tables;
#[cfg(test)]
mod tests;
mod usage;

use std::sync::OnceLock;

pub(crate) use footprint::{Footprint, SCC, SGPRS, scalar_bits, scalar_indices};
#[cfg(any(test, fuzzing))]
pub(crate) use fuzzing::fuzz;
pub(crate) use instruction::{Instruction, VgprMsb};
pub(crate) use op::{Flow, Op};
pub(crate) use operand::{Access, File, Operand, Register, Slot, Value};
pub(crate) use plain::Plain;
pub(crate) use scan::KernelScan;
pub(crate) use tables::Isa;
pub(crate) use usage::{Scan, Uses};

use scanner::Scanner;
use table::Table;

/// Why some bytes are not an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum DecodeError {
    #[error("unknown instruction encoding")]
    Unknown,
    #[error("the code ends inside an instruction")]
    Truncated,
}

/// Decodes the code of one processor at one wave size. Cheap to make and to copy.
#[derive(Clone, Copy)]
pub(crate) struct Decoder {
    table: &'static Table,
    scanner: &'static OnceLock<Scanner>,
}

impl Decoder {
    /// Makes a decoder. The wave size sets the width of lane masks and of WMMA operands, never an instruction's length.
    /// `wave64` is ignored on a processor that has only one wave size.
    pub(crate) fn new(isa: Isa, wave64: bool) -> Self {
        type PerWaveSize = [(OnceLock<Table>, OnceLock<Scanner>); 2];
        static LOADED: [PerWaveSize; tables::COUNT] =
            [const { [const { (OnceLock::new(), OnceLock::new()) }; 2] }; tables::COUNT];

        let (table, scanner) = &LOADED[isa as usize][usize::from(wave64)];
        let table = table.get_or_init(|| {
            let (_, text, letter) = tables::SOURCES[isa as usize];
            Table::parse(text, letter, wave64).expect(table::WELL_FORMED)
        });
        Self { table, scanner }
    }

    #[inline(always)]
    pub(crate) fn decode(self, code: &[u8]) -> Result<Instruction, DecodeError> {
        self.decode_for(code, |instruction| instruction)
    }

    /// Like `decode`, but passes the instruction to `take`, which can store it in its final place without a copy.
    #[inline(always)]
    pub(crate) fn decode_for<T>(
        self,
        code: &[u8],
        mut take: impl FnMut(Instruction) -> T,
    ) -> Result<T, DecodeError> {
        match self.scanner().decode_regular(code) {
            Some(instruction) => Ok(take(instruction)),
            None => self.decode_otherwise(code).map(take),
        }
    }

    #[inline(never)]
    fn decode_otherwise(self, code: &[u8]) -> Result<Instruction, DecodeError> {
        match self.scanner().decode_usual(code) {
            Some(instruction) => Ok(instruction),
            None => Instruction::decode(self.table, code),
        }
    }

    /// The instructions of `code` with their offsets, in address order, each under the `s_set_vgpr_msb` that precedes
    /// it. An error is the last item. Padding is not skipped: stop at [`Scan::code_size`].
    pub(crate) fn instructions(
        self,
        code: &[u8],
    ) -> impl Iterator<Item = (usize, Result<Instruction, DecodeError>)> {
        let mut offset = 0;
        let mut msb = VgprMsb::default();
        std::iter::from_fn(move || {
            let at = offset;
            let rest = code.get(at..).filter(|rest| !rest.is_empty())?;
            let decoded = self.decode(rest).map(|found| found.with_vgpr_msb(msb));
            offset += decoded.as_ref().map_or(rest.len(), Instruction::len);
            if let Ok(instruction) = &decoded {
                msb = instruction.next_vgpr_msb();
            }
            Some((at, decoded))
        })
    }

    /// Some of the plain instructions that `code` starts with, all of which start before `end`.
    #[inline(always)]
    pub(crate) fn plain(self, code: &[u8], end: usize) -> Plain {
        self.scanner().plain(code, end)
    }

    /// Whether `code` starts like a compiled callee. LLVM opens every callee with a wait for its caller's memory
    /// operations, such as `s_waitcnt 0`, so code that starts that way is assumed to follow the calling convention.
    pub(crate) fn opens_like_a_callee(self, code: &[u8]) -> bool {
        // In expert scheduling mode, an `s_setreg` that sets the mode precedes the wait.
        let first = match self.decode(code) {
            Ok(mode) if mode.mnemonic() == "s_setreg_imm32_b32" => self.decode(&code[mode.len()..]),
            other => other,
        };
        first.is_ok_and(|first| {
            matches!(first.mnemonic(), "s_waitcnt" | "s_wait_loadcnt_dscnt")
                && first.value(Slot::Imm) == Some(Value::Integer(0))
        })
    }

    pub(crate) fn scan(self, code: &[u8]) -> Scan {
        self.scanner().scan(code)
    }

    /// Like `scan`, but also checks that no path leaves `code`, and finds the opcodes with one of the `sought` uses.
    pub(crate) fn scan_kernel(self, code: &[u8], sought: Uses) -> KernelScan {
        self.scanner().scan_kernel::<true>(code, sought)
    }

    #[inline]
    fn scanner(self) -> &'static Scanner {
        self.scanner.get_or_init(|| Scanner::new(self.table))
    }
}
