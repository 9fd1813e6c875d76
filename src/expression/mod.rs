//! The assembler's integer expressions, and systems of symbols that are defined by them.
//!
//! An expression is a slice of [`Term`]s in postfix order, so nothing that reads one recurses.
//!
//! | File | Job |
//! | --- | --- |
//! | `parse` | Text to terms, at the assembler's precedence |
//! | `evaluate` | Terms to a number |
//! | `shape` | How an expression depends on some of its symbols |
//! | `system` | A value for every symbol, cycles included |
//! | `quantity` | What a resource symbol's name says that it counts |

mod evaluate;
mod parse;
mod quantity;
mod shape;
mod system;
#[cfg(test)]
mod tests;

pub(crate) use evaluate::{Evaluator, NoValue};
pub(crate) use parse::{parse, split_name};
pub(crate) use quantity::Quantity;
pub(crate) use shape::{Join, Shape};
pub(crate) use system::{Solved, System};

/// An index into a [`System`], or into whatever table the caller of [`parse()`] keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SymbolId(pub u32);

impl SymbolId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Term {
    Number(Number),
    Symbol(SymbolId),
    /// An operator and its number of operands.
    Apply(Operator, u32),
}

/// A constant, aligned so that a term takes 12 bytes and not 16. Terms are most of the memory of a large input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(Rust, packed(4))]
pub(crate) struct Number(pub i64);

impl Term {
    pub fn number(value: i64) -> Self {
        Self::Number(Number(value))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Negate,
    Complement,
    Not,

    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    BitOr,
    BitOrNot,
    BitXor,
    BitAnd,
    Add,
    Subtract,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Both,
    Either,

    Max,
    Min,
    Or,
    AlignTo,
    TotalVgprs,
    ExtraSgprs,
    Occupancy,
    PrefetchSize,
}

pub(crate) fn symbols(terms: &[Term]) -> impl Iterator<Item = SymbolId> + Clone {
    terms.iter().filter_map(|term| match term {
        Term::Symbol(symbol) => Some(*symbol),
        _ => None,
    })
}
