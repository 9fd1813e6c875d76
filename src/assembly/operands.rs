//! The registers that a function's operands plainly name, as `v13` and `s[4:5]` do.
//!
//! That is a lower bound and no more: an index may be an expression, an instruction may come from a
//! macro or be written as data, and `v_movrel` reaches past what it names.

use std::ops::Range;

use super::listing::{Listing, Statement};
use super::text::split_word;

/// One more than the highest register of each kind.
#[derive(Clone, Copy, Default)]
pub(super) struct NamedRegisters {
    pub vgprs: u32,
    pub agprs: u32,
    pub sgprs: u32,
    /// Whether there are instructions, and no sign that they use registers in another way.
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
        // Their operand is a label, which may be spelled like a register.
        if ["s_branch", "s_cbranch", "s_call"]
            .iter()
            .any(|it| mnemonic.starts_with(it))
        {
            return;
        }
        self.is_plain &= !mnemonic.starts_with("v_movrel") && mnemonic != "s_set_gpr_idx_on";
        let in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '$' | '@');
        let mut rest = operands;
        while let Some(start) = rest.find(in_name) {
            let word;
            rest = &rest[start..];
            (word, rest) = rest.split_at(rest.find(|c| !in_name(c)).unwrap_or(rest.len()));
            let (count, index) = match word.split_at(1) {
                ("v", index) => (&mut self.vgprs, index),
                ("s", index) => (&mut self.sgprs, index),
                ("a", index) => (&mut self.agprs, index.trim_start_matches("cc")),
                _ => continue,
            };
            let last = match rest.strip_prefix('[').filter(|_| index.is_empty()) {
                Some(range) => {
                    let last = last_of(range);
                    self.is_plain &= last.is_some();
                    last
                }
                None => index.parse().ok(),
            };
            *count = last.map_or(0, |last| u32::from(last) + 1).max(*count);
        }
    }
}

/// The end of `4:7]` or `4]`.
fn last_of(range: &str) -> Option<u16> {
    let end = range.find(|c: char| !c.is_ascii_digit() && !matches!(c, ':' | ' '))?;
    let numbers = range[end..].starts_with(']').then(|| &range[..end])?;
    numbers.rsplit(':').next()?.trim_ascii().parse().ok()
}
