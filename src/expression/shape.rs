//! How an expression depends on some of its symbols, whose values are treated as unknowns.
//!
//! `max(41, g.num_vgpr)` and `16+max(g.private_seg_size)` combine a function's own need with that of its callee `g`.
//! Only shapes like these can be solved when `g`'s symbol depends in turn on the caller's, and only from these can a
//! function's own needs be read.

use super::evaluate::apply;
use super::{Evaluator, NoValue, Number, Operator, SymbolId, Term};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// The expression names none of the unknown symbols, and has this value.
    Known(i64),
    /// The `max` or `or`, as `join` says, of the constant `floor` and some unknown symbols.
    Joined {
        join: Join,
        floor: i64,
    },
    /// The expression is at most `frame + max(floor, unknown symbols...)`.
    Stacked {
        frame: i64,
        floor: i64,
    },
    Irregular,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Join {
    /// A lone symbol, which is compatible with both `Max` and `Or`.
    Any,
    Max,
    Or,
    /// A mix of `max` and `or`, which for flags is the same as `Or`.
    Mixed,
}

impl Join {
    pub(super) fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Any, join) | (join, Self::Any) => join,
            _ if self == other => self,
            _ => Self::Mixed,
        }
    }

    pub(super) fn apply(self, a: i64, b: i64) -> i64 {
        match self {
            Self::Any | Self::Max => a.max(b),
            Self::Or | Self::Mixed => a | b,
        }
    }
}

impl Shape {
    /// The shape as `(frame, floor)`, if it can be read as `frame + max(floor, unknown symbols...)`.
    pub fn as_stack(self) -> Option<(i64, i64)> {
        match self {
            Self::Known(frame) => Some((frame, 0)),
            Self::Stacked { frame, floor } => Some((frame, floor)),
            Self::Joined { join, floor } => {
                matches!(join, Join::Any | Join::Max).then_some((0, floor))
            }
            Self::Irregular => None,
        }
    }

    fn add(self, other: Self) -> Option<Self> {
        let ((Self::Known(more), open) | (open, Self::Known(more))) = (self, other) else {
            return None;
        };
        let (frame, floor) = open.as_stack()?;
        let frame = frame.checked_add(more).filter(|_| more >= 0)?;
        Some(Self::Stacked { frame, floor })
    }

    fn join(self, other: Self, by: Join) -> Option<Self> {
        let joined = |shape| match shape {
            Self::Known(floor) => Some((by, floor)),
            Self::Joined { join, floor } => Some((by.with(join), floor)),
            _ => None,
        };
        if let Some(((one, a), (other, b))) = joined(self).zip(joined(other)) {
            let join = one.with(other);
            let floor = join.apply(a, b);
            return Some(Self::Joined { join, floor });
        }
        // In a `max` of stacks, a constant is the stack of one more callee and not a frame.
        let stacked = |shape| match shape {
            Self::Known(floor) => Some((0, floor)),
            _ => Self::as_stack(shape).filter(|_| by == Join::Max),
        };
        let (a, b) = stacked(self).zip(stacked(other))?;
        let frame = a.0.max(b.0);
        let floor =
            a.0.checked_add(a.1)?
                .max(b.0.checked_add(b.1)?)
                .checked_sub(frame)?;
        Some(Self::Stacked { frame, floor })
    }
}

impl Evaluator {
    /// Classifies an expression. `value_of` gives a symbol's value, or `None` to treat the symbol as an unknown.
    pub fn shape(
        &self,
        terms: &[Term],
        value_of: impl Fn(SymbolId) -> Option<Result<i64, NoValue>>,
    ) -> Result<Shape, NoValue> {
        const OPEN: Shape = Shape::Joined {
            join: Join::Any,
            floor: 0,
        };
        let mut stack = Vec::new();
        for &term in terms {
            let shape = match term {
                Term::Number(Number(number)) => Shape::Known(number),
                Term::Symbol(symbol) => value_of(symbol).transpose()?.map_or(OPEN, Shape::Known),
                Term::Apply(operator, count) => {
                    let first = stack.len() - count as usize;
                    let shape = self.combine(operator, &stack[first..])?;
                    stack.truncate(first);
                    shape
                }
            };
            stack.push(shape);
        }
        stack.pop().ok_or(NoValue::Opaque)
    }

    fn combine(&self, operator: Operator, operands: &[Shape]) -> Result<Shape, NoValue> {
        let known = operands.iter().map(|shape| match shape {
            Shape::Known(value) => Some(*value),
            _ => None,
        });
        if let Some(values) = known.collect::<Option<Vec<_>>>() {
            return apply(operator, &values, self.target).map(Shape::Known);
        }
        let join = |by| {
            operands
                .iter()
                .try_fold(Shape::Known(0), |all, &one| all.join(one, by))
        };
        let shape = match (operator, operands) {
            (Operator::Max, _) => join(Join::Max),
            (Operator::Or, _) => join(Join::Or),
            (Operator::BitOr, _) => join(Join::Mixed),
            (Operator::Add, &[a, b]) => a.add(b),
            _ => None,
        };
        Ok(shape.unwrap_or(Shape::Irregular))
    }
}
