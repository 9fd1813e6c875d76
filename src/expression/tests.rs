//! Random expressions against LLVM's assembler, and random systems against plain iteration.

use std::fmt::Write;
use std::process::Command;

use fastrand::Rng;
use needs::needs;
use rustc_hash::FxHashMap;

use super::parse::{MAX_NESTING, SyntaxError};
use super::*;
use crate::target::Target;
use crate::tools;

const LEVELS: [&[&str]; 6] = [
    &["||"],
    &["&&"],
    &["==", "!=", "<>", "<", "<=", ">", ">="],
    &["+", "-"],
    &["|", "!", "^", "&"],
    &["*", "/", "%", "<<", ">>"],
];

fn terms(text: &str) -> Result<Vec<Term>, SyntaxError> {
    let mut terms = Vec::new();
    parse(text, &mut terms, |name| SymbolId(name.len() as u32)).map(|()| terms)
}

fn value(text: &str, gpu: &str) -> Result<i64, NoValue> {
    let terms = terms(text).unwrap_or_else(|error| panic!("{text}: {error}"));
    Evaluator::new(Target::parse(gpu).ok()).evaluate(&terms, |_| Err(NoValue::Opaque))
}

/// An expression with the fewest brackets and with all of them, and how tightly the first binds.
fn random(rng: &mut Rng, depth: u32) -> (String, String, usize) {
    let operand = |rng: &mut Rng, level| match random(rng, depth - 1) {
        (bare, full, binds) if binds >= level => (bare, full),
        (bare, full, _) => (format!("({bare})"), full),
    };
    let (bare, full) = match if depth == 0 { 0 } else { rng.u8(..10) } {
        0 => {
            let n = rng.u32(1..40);
            let spellings = [
                format!("{n}"),
                format!("{n:#x}"),
                format!("0{n:o}"),
                format!("{n:#b}"),
            ];
            let number = rng.choice(spellings).unwrap();
            (number.clone(), number)
        }
        1 => {
            let (sign, (bare, full, _)) = (
                rng.choice("-~!+".chars().collect::<Vec<_>>()).unwrap(),
                random(rng, depth - 1),
            );
            (format!("{sign}({bare})"), format!("({sign}{full})"))
        }
        2 => {
            let name = rng.choice(["max", "or"]).unwrap();
            let (bare, full): (Vec<_>, Vec<_>) = (0..rng.u8(1..4)).map(|_| operand(rng, 0)).unzip();
            (
                format!("{name}({})", bare.join(", ")),
                format!("{name}( {} )", full.join(",")),
            )
        }
        _ => {
            let level = rng.usize(..LEVELS.len());
            let operator = rng.choice(LEVELS[level]).unwrap();
            let left = operand(rng, level);
            // LLVM leaves a shift by 64 or more to its host, and cannot divide by zero.
            let right = if matches!(*operator, "<<" | ">>" | "/" | "%") {
                [rng.u8(1..9).to_string()].map(|n| (n.clone(), n))[0].clone()
            } else {
                operand(rng, level + 1)
            };
            let bare = format!("{} {operator} {}", left.0, right.0);
            return (bare, format!("({} {operator}\t{})", left.1, right.1), level);
        }
    };
    (bare, full, LEVELS.len())
}

#[test]
fn brackets_that_precedence_implies_change_nothing() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..1000 {
        let (bare, full, _) = random(&mut rng, 4);
        assert_eq!(
            terms(&bare).unwrap(),
            terms(&full).unwrap(),
            "{bare}\n{full}"
        );
    }
}

/// Has a compiler's assembler check each expression against kdlink's value for it.
fn assert_assembler_agrees(clang: &str, gpu: &str, expressions: &[String]) {
    let clang = tools::find(clang);
    let mut text = String::new();
    for expression in expressions {
        let ours = value(expression, gpu).unwrap().cast_unsigned();
        let complaint = format!(".error \"{expression} is not {ours}\"");
        writeln!(text, ".if ({expression}) != {ours}\n{complaint}\n.endif").unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("check.s"), text).unwrap();
    let flags = ["--target=amdgcn-amd-amdhsa", &format!("-mcpu={gpu}"), "-c"];
    tools::run(
        Command::new(clang)
            .current_dir(&folder)
            .args(flags)
            .arg("check.s"),
    );
}

#[needs(llvm)]
fn operators_give_what_the_assembler_gives() {
    let mut rng = Rng::with_seed(2);
    let expressions: Vec<_> = (0..1000).map(|_| random(&mut rng, 4).0).collect();
    assert_assembler_agrees("clang-22", "gfx942", &expressions);
}

#[needs(llvm)]
fn functions_give_what_the_assembler_gives() {
    let mut rng = Rng::with_seed(3);
    for (clang, gpu) in [
        ("clang-22", "gfx803"),
        ("clang-22", "gfx908"),
        ("clang-22", "gfx90a"),
        ("clang-22", "gfx1100"),
        ("clang-23", "gfx942"),
    ] {
        let mut expressions = vec!["'a' + 10ULL".to_owned()];
        for _ in 0..100 {
            let [vgprs, agprs, sgprs] = [257, 3, 110].map(|end| rng.u32(..end));
            let [vcc, flat, xnack] = [(); 3].map(|()| rng.u8(..2));
            let by_sgprs = match clang {
                "clang-22" => format!("{}, {}", rng.u8(5..11), rng.u8(1..11)),
                _ => format!("{}, 800, 16, {}", rng.u8(1..11), rng.u8(..2) * 16),
            };
            expressions.extend([
                format!("alignto({vgprs}, {})", agprs + 3),
                format!("totalnumvgprs({}, {vgprs})", agprs * 70),
                format!("extrasgprs({vcc}, {flat}, {xnack})"),
                format!("occupancy(10, 4, 256, {by_sgprs}, {sgprs}, {vgprs})"),
            ]);
        }
        assert_assembler_agrees(clang, gpu, &expressions);
    }
}

#[test]
fn mistakes_are_named() {
    for (text, message) in [
        ("", "expected a number or a symbol, and the expression ends"),
        ("max(1, 2", "expected `)`, and the expression ends"),
        ("max(1,)", "expected a number or a symbol, and found `)`"),
        ("(1, 2)", "expected `)`, and found `, 2)`"),
        ("1 2", "expected an operator, and found `2`"),
        ("1)", "expected an operator, and found `)`"),
        ("maxx(1)", "unknown function `maxx`; the nearest is `max`"),
        ("alignto(1)", "`alignto` does not take 1 arguments"),
        ("1.5", "`1.5` is not an integer of at most 64 bits"),
    ] {
        assert_eq!(terms(text).unwrap_err().to_string(), message);
    }
    assert_eq!(value("1 % (2 - 2)", ""), Err(NoValue::DivisionByZero));
    assert_eq!(value("extrasgprs(1, 0, 0)", ""), Err(NoValue::NoTarget));
    assert_eq!(value("(1 << 63) / -1", ""), Ok(i64::MIN));
}

#[test]
fn nesting_is_taken_up_to_the_limit() {
    let nested = |depth| format!("{}7{}", "max(".repeat(depth), ")".repeat(depth));
    assert_eq!(value(&nested(MAX_NESTING), ""), Ok(7));
    assert_eq!(terms(&nested(MAX_NESTING + 1)), Err(SyntaxError::TooDeep));
    assert_eq!(value(&"+1".repeat(10 * MAX_NESTING), ""), Ok(100_000));
}

#[test]
fn cycles_of_max_and_or_take_their_least_fixed_point() {
    let mut rng = Rng::with_seed(4);
    for round in 0..400 {
        let (join, apply): (_, fn(i64, i64) -> i64) = match round % 2 {
            0 => (Operator::Max, i64::max),
            _ => (Operator::Or, |a, b| a | b),
        };
        let count = rng.u32(1..30);
        let mut expected: Vec<_> = (0..count).map(|_| rng.i64(0..256)).collect();
        let mut system = System::default();
        let mut uses = Vec::new();
        for (user, &own) in expected.iter().enumerate() {
            let mut terms = vec![Term::number(own)];
            for used in (0..rng.u8(..3)).map(|_| SymbolId(rng.u32(..count))) {
                terms.extend([Term::Symbol(used), Term::Apply(join, 2)]);
                uses.push((user, used.index()));
            }
            system.define(Some(Quantity::Vgprs), terms);
        }
        for _ in 0..count {
            for &(user, used) in &uses {
                expected[user] = apply(expected[user], expected[used]);
            }
        }
        let solved = system.solve(None, |_| false, &FxHashMap::default());
        assert_eq!(solved.values, Vec::from_iter(expected.into_iter().map(Ok)));
        assert!(solved.inexact.is_empty());
    }
}
