//! The registers that a function's operands plainly name, as `v13` and `s[4:5]` do.
//!
//! That is a lower bound and no more: an index may be an expression, an instruction may come from a
//! macro or be written as data, and `v_movrel` reaches past what it names.

use std::ops::Range;

use super::listing::{Listing, Statement};
use super::operation::{registers, without_encoding};
use super::text::split_word;
use crate::isa::{File, Op};

/// One more than the highest register of each kind.
#[derive(Clone, Copy, Default)]
pub(super) struct NamedRegisters {
    pub vgprs: u32,
    pub agprs: u32,
    pub sgprs: u32,
    /// Whether the function has instructions, and no sign of using registers that its operands do not name.
    pub is_plain: bool,
}

impl NamedRegisters {
    pub fn of(listing: &Listing, items: Range<usize>) -> Self {
        let mut named = Self {
            is_plain: !items.is_empty() && listing.unexpanded.is_empty(),
            ..Self::default()
        };
        for index in items {
            if let Statement::Instruction(instruction) = listing.items[index]
                && listing.unexpanded.binary_search(&index).is_err()
            {
                named.observe(instruction);
            }
        }
        named
    }

    fn observe(&mut self, instruction: &str) {
        let (mnemonic, operands) = split_word(instruction);
        match Op::of_mnemonic(without_encoding(mnemonic)) {
            // Skip branches and calls: their operand is a label, which may be spelled like a register.
            Op::Branch | Op::BranchIf | Op::Call => return,
            Op::RelativeVgpr | Op::RelativeSgpr => self.is_plain = false,
            _ => {}
        }
        for register in registers(operands) {
            let (count, end) = match register.map(|it| (it.file, it.end())) {
                Some((File::Vgpr, end)) => (&mut self.vgprs, end),
                Some((File::Agpr, end)) => (&mut self.agprs, end),
                Some((File::Sgpr, end)) => (&mut self.sgprs, end),
                _ => {
                    self.is_plain &= register.is_some();
                    continue;
                }
            };
            *count = u32::from(end).max(*count);
        }
    }
}
