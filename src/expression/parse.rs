//! Text to postfix terms, by the shunting-yard method.
//!
//! The precedence is that of LLVM's assembler, which is not C's: `1 + 2 & 4` is `1 + (2 & 4)`, and
//! shifts bind as tightly as `*`.

use std::ops::RangeInclusive;

use super::{Operator, SymbolId, Term};
use crate::names;

/// The most brackets and operators that may be open at once. Compilers stay under 30.
pub(super) const MAX_NESTING: usize = 10_000;
const PREFIX_PRECEDENCE: u8 = 7;

/// The infix operators and their precedences. The first match wins, so `<=` must come before `<`, and so on.
const INFIX: [(&str, Operator, u8); 20] = [
    ("+", Operator::Add, 4),
    ("-", Operator::Subtract, 4),
    ("||", Operator::Either, 1),
    ("&&", Operator::Both, 2),
    ("==", Operator::Equal, 3),
    ("!=", Operator::NotEqual, 3),
    ("<>", Operator::NotEqual, 3),
    ("<=", Operator::LessOrEqual, 3),
    (">=", Operator::GreaterOrEqual, 3),
    ("<<", Operator::ShiftLeft, 6),
    (">>", Operator::ShiftRight, 6),
    ("<", Operator::Less, 3),
    (">", Operator::Greater, 3),
    ("|", Operator::BitOr, 5),
    ("!", Operator::BitOrNot, 5),
    ("^", Operator::BitXor, 5),
    ("&", Operator::BitAnd, 5),
    ("*", Operator::Multiply, 6),
    ("/", Operator::Divide, 6),
    ("%", Operator::Remainder, 6),
];

type Builtin = (&'static str, Operator, RangeInclusive<u32>);

static BUILTINS: [Builtin; 8] = [
    ("max", Operator::Max, 1..=u32::MAX),
    ("or", Operator::Or, 1..=u32::MAX),
    ("min", Operator::Min, 1..=u32::MAX),
    ("alignto", Operator::AlignTo, 2..=2),
    ("totalnumvgprs", Operator::TotalVgprs, 2..=2),
    ("extrasgprs", Operator::ExtraSgprs, 3..=3),
    ("occupancy", Operator::Occupancy, 7..=9),
    ("instprefsize", Operator::PrefetchSize, 1..=1),
];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum SyntaxError {
    #[error("expected {0}, and the expression ends")]
    Ends(&'static str),
    #[error("expected {0}, and found `{1}`")]
    Found(&'static str, String),
    #[error("`{0}` is not an integer of at most 64 bits")]
    Number(String),
    #[error("unknown function `{0}`; the nearest is `{1}`")]
    Function(String, &'static str),
    #[error("`{0}` does not take {1} arguments")]
    Arguments(&'static str, u32),
    #[error("the expression is nested more than {MAX_NESTING} deep, which is the limit")]
    TooDeep,
}

/// An entry of the operator stack, which is waiting for its last operand.
enum Unfinished {
    Operator(Term, u8),
    Bracket,
    Call(&'static Builtin, u32),
}

/// Appends the terms of `text`, which must be one whole expression. On an error, some may be left.
pub(crate) fn parse<'t>(
    text: &'t str,
    terms: &mut Vec<Term>,
    mut symbol: impl FnMut(&'t str) -> SymbolId,
) -> Result<(), SyntaxError> {
    let mut parser = Parser {
        rest: text,
        open: Vec::new(),
        terms,
    };
    loop {
        parser.operand(&mut symbol)?;
        if !parser.operator()? {
            return Ok(());
        }
    }
}

/// The symbol that `text` starts with, without its quotes, and what follows it.
pub(crate) fn split_name(text: &str) -> Option<(&str, &str)> {
    if let Some(quoted) = text.strip_prefix('"') {
        let mut escaped = false;
        let end = quoted.bytes().position(|byte| {
            let closes = byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            closes
        })?;
        return Some((&quoted[..end], &quoted[end + 1..]));
    }
    let (name, rest) = split_word(text);
    name.bytes()
        .next()
        .is_some_and(|first| !first.is_ascii_digit())
        .then_some((name, rest))
}

fn split_word(text: &str) -> (&str, &str) {
    let in_word = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$');
    let end = text.bytes().position(|byte| !in_word(byte));
    text.split_at(end.unwrap_or(text.len()))
}

struct Parser<'t, 'o> {
    rest: &'t str,
    open: Vec<Unfinished>,
    terms: &'o mut Vec<Term>,
}

impl<'t> Parser<'t, '_> {
    /// Reads the next number or symbol, and pushes the brackets, calls and prefix operators that come before it.
    fn operand(&mut self, symbol: &mut impl FnMut(&'t str) -> SymbolId) -> Result<(), SyntaxError> {
        let prefix = |operator| Unfinished::Operator(Term::Apply(operator, 1), PREFIX_PRECEDENCE);
        let term = loop {
            if self.open.len() > MAX_NESTING {
                return Err(SyntaxError::TooDeep);
            }
            if self.take("(") {
                self.open.push(Unfinished::Bracket);
            } else if let Some((name, rest)) = split_name(self.rest) {
                self.rest = rest;
                if !self.take("(") {
                    break Term::Symbol(symbol(name));
                }
                self.open.push(Unfinished::Call(builtin(name)?, 1));
            } else if self.take("-") {
                self.open.push(prefix(Operator::Negate));
            } else if self.take("~") {
                self.open.push(prefix(Operator::Complement));
            } else if self.take("!") {
                self.open.push(prefix(Operator::Not));
            } else if !self.take("+") {
                break Term::number(self.number()?);
            }
        };
        self.terms.push(term);
        Ok(())
    }

    /// Reads what follows an operand. `false` means that the expression is complete.
    fn operator(&mut self) -> Result<bool, SyntaxError> {
        const EXPECTED: &str = "an operator";
        loop {
            self.rest = self.rest.trim_ascii_start();
            if !self.rest.is_empty() && !self.rest.starts_with([',', ')']) {
                let found = INFIX.iter().find(|(spelling, ..)| self.take(spelling));
                let &(_, operator, precedence) = found.ok_or_else(|| self.expected(EXPECTED))?;
                self.close_operators(precedence);
                self.open
                    .push(Unfinished::Operator(Term::Apply(operator, 2), precedence));
                return Ok(true);
            }
            self.close_operators(0);
            match self.open.pop() {
                None if self.rest.is_empty() => return Ok(false),
                None => return Err(self.expected(EXPECTED)),
                Some(Unfinished::Call(builtin, count)) if self.take(",") => {
                    self.open
                        .push(Unfinished::Call(builtin, count.saturating_add(1)));
                    return Ok(true);
                }
                Some(_) if !self.take(")") => return Err(self.expected("`)`")),
                Some(Unfinished::Call((name, operator, counts), count)) => {
                    // `occupancy` has two forms, with 7 and with 9 arguments, so 8 is an error too.
                    if !counts.contains(&count) || (*operator, count) == (Operator::Occupancy, 8) {
                        return Err(SyntaxError::Arguments(name, count));
                    }
                    self.terms.push(Term::Apply(*operator, count));
                }
                Some(_) => {}
            }
        }
    }

    fn close_operators(&mut self, precedence: u8) {
        while let Some(&Unfinished::Operator(term, binds)) = self.open.last()
            && binds >= precedence
        {
            self.terms.push(term);
            self.open.pop();
        }
    }

    fn number(&mut self) -> Result<i64, SyntaxError> {
        if let &[b'\'', character, b'\'', ..] = self.rest.as_bytes() {
            self.rest = &self.rest[3..];
            return Ok(character.into());
        }
        let (word, rest) = split_word(self.rest);
        if word.is_empty() {
            return Err(self.expected("a number or a symbol"));
        }
        self.rest = rest;
        let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
        let (radix, digits) = match digits.as_bytes() {
            [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
            [b'0', b'b' | b'B', ..] => (2, &digits[2..]),
            [b'0', ..] => (8, digits),
            _ => (10, digits),
        };
        u64::from_str_radix(digits, radix)
            .map(u64::cast_signed)
            .map_err(|_| SyntaxError::Number(excerpt(word)))
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        let after = self.rest.strip_prefix(token);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn expected(&self, what: &'static str) -> SyntaxError {
        match self.rest.trim_ascii() {
            "" => SyntaxError::Ends(what),
            rest => SyntaxError::Found(what, excerpt(rest)),
        }
    }
}

fn builtin(name: &str) -> Result<&'static Builtin, SyntaxError> {
    BUILTINS
        .iter()
        .find(|builtin| builtin.0 == name)
        .ok_or_else(|| {
            let nearest = names::nearest(name, BUILTINS.iter().map(|builtin| builtin.0));
            SyntaxError::Function(excerpt(name), nearest.unwrap_or_default())
        })
}

fn excerpt(text: &str) -> String {
    const SHOWN: usize = 40;
    names::printable(&text[..text.floor_char_boundary(SHOWN)]).into_owned()
}
