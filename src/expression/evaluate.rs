//! Terms to a number, as LLVM's assembler computes it: in 64 bits that wrap, with -1 for a true
//! comparison and a logical `>>`.

use super::{Number, Operator, SymbolId, Term};
use crate::target::{Setting, Target};

/// Why an expression has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum NoValue {
    #[error("divides by zero")]
    DivisionByZero,
    #[error("depends on the GPU, and none is named; give --target")]
    NoTarget,
    #[error("depends on an address or on something else that only the assembler knows")]
    Opaque,
    #[error("is defined by itself, under an operator other than `max` or `or`")]
    Circular,
}

pub(crate) struct Evaluator {
    pub(super) target: Option<Target>,
    stack: Vec<i64>,
}

impl Evaluator {
    pub fn new(target: Option<Target>) -> Self {
        Self {
            target,
            stack: Vec::new(),
        }
    }

    pub fn evaluate(
        &mut self,
        terms: &[Term],
        value_of: impl Fn(SymbolId) -> Result<i64, NoValue>,
    ) -> Result<i64, NoValue> {
        self.stack.clear();
        for &term in terms {
            let value = match term {
                Term::Number(Number(number)) => number,
                Term::Symbol(symbol) => value_of(symbol)?,
                Term::Apply(operator, count) => {
                    let first = self.stack.len() - count as usize;
                    let value = apply(operator, &self.stack[first..], self.target)?;
                    self.stack.truncate(first);
                    value
                }
            };
            self.stack.push(value);
        }
        self.stack.pop().ok_or(NoValue::Opaque)
    }
}

pub(super) fn apply(
    operator: Operator,
    operands: &[i64],
    target: Option<Target>,
) -> Result<i64, NoValue> {
    use Operator::*;
    let truth = |holds: bool| -i64::from(holds);
    let count = |value: i64| u32::try_from(value).unwrap_or(u32::MAX);
    Ok(match (operator, operands) {
        (Max, _) => operands.iter().copied().fold(i64::MIN, i64::max),
        (Min, _) => operands.iter().copied().fold(i64::MAX, i64::min),
        (Or | BitOr, _) => operands.iter().fold(0, |all, one| all | one),
        (Negate, &[a]) => a.wrapping_neg(),
        (Complement, &[a]) => !a,
        (Not, &[a]) => (a == 0).into(),
        (Divide | Remainder, &[_, 0]) => return Err(NoValue::DivisionByZero),
        (Multiply, &[a, b]) => a.wrapping_mul(b),
        (Divide, &[a, b]) => a.wrapping_div(b),
        (Remainder, &[a, b]) => a.wrapping_rem(b),
        (ShiftLeft, &[a, b]) => a.wrapping_shl(b as u32),
        (ShiftRight, &[a, b]) => a.cast_unsigned().wrapping_shr(b as u32).cast_signed(),
        (BitOrNot, &[a, b]) => a | !b,
        (BitXor, &[a, b]) => a ^ b,
        (BitAnd, &[a, b]) => a & b,
        (Add, &[a, b]) => a.wrapping_add(b),
        (Subtract, &[a, b]) => a.wrapping_sub(b),
        (Equal, &[a, b]) => truth(a == b),
        (NotEqual, &[a, b]) => truth(a != b),
        (Less, &[a, b]) => truth(a < b),
        (LessOrEqual, &[a, b]) => truth(a <= b),
        (Greater, &[a, b]) => truth(a > b),
        (GreaterOrEqual, &[a, b]) => truth(a >= b),
        (Both, &[a, b]) => (a != 0 && b != 0).into(),
        (Either, &[a, b]) => (a != 0 || b != 0).into(),
        (AlignTo, &[value, granule]) => align(value, granule)?,
        (TotalVgprs, &[0, vgprs]) => vgprs,
        (TotalVgprs, &[agprs, vgprs]) => {
            let target = target.ok_or(NoValue::NoTarget)?;
            target.total_vgprs(count(vgprs), count(agprs)).into()
        }
        (ExtraSgprs, &[vcc, flat_scratch, xnack]) => {
            let target = Target {
                xnack: if xnack == 0 {
                    Setting::Off
                } else {
                    Setting::On
                },
                ..target.ok_or(NoValue::NoTarget)?
            };
            target.extra_sgprs(vcc != 0, flat_scratch != 0).into()
        }
        (Occupancy, &[most, granule, file, ref by_sgprs @ .., vgprs]) => {
            let waves = waves_by_sgprs(most, by_sgprs)?;
            match vgprs {
                0 => waves,
                _ if vgprs < granule => waves.min(most),
                _ => waves.min(sharing(file, align(vgprs, granule)?)?).min(most),
            }
        }
        _ => return Err(NoValue::Opaque),
    })
}

fn align(value: i64, granule: i64) -> Result<i64, NoValue> {
    if granule == 0 {
        return Err(NoValue::DivisionByZero);
    }
    let blocks = value.cast_unsigned().div_ceil(granule.cast_unsigned());
    Ok(blocks.cast_signed().wrapping_mul(granule))
}

/// How many waves fit in a register file of `file` registers if each takes `each`. At least 1.
fn sharing(file: i64, each: i64) -> Result<i64, NoValue> {
    Ok(file
        .checked_div(each)
        .ok_or(NoValue::DivisionByZero)?
        .max(1))
}

/// The waves that SGPRs allow. `arguments` are the middle arguments of `occupancy`, which describe the GPU fully.
fn waves_by_sgprs(most: i64, arguments: &[i64]) -> Result<i64, NoValue> {
    Ok(match *arguments {
        [_, start, 0] | [start, _, _, _, 0] => start,
        // Up to LLVM 22, the GPU is given as the number of its hardware generation.
        [generation, start, sgprs] => {
            let steps: &[i64] = match generation {
                9.. => return Ok(start.min(most)),
                7 | 8 => &[80, 88, 100],
                _ => &[48, 56, 64, 72, 80],
            };
            start.min(10 - steps.partition_point(|&step| step < sgprs) as i64)
        }
        [start, file, granule, reserved, sgprs] => {
            let each = align(sgprs, granule)?.wrapping_add(reserved);
            start.min(sharing(file, each)?).min(most)
        }
        _ => return Err(NoValue::Opaque),
    })
}
