//! A line of assembly as an [`Operation`], so that the rules for machine code apply to it.

use super::text::split_word;
use crate::effects::{DENORMALS_32_FIELD, INTERRUPT, Operation};
use crate::isa::{Access, File, Op, Operand, Register, Slot, Value};

/// The `ds_*` instructions that move data between lanes, or use global state, and so need no LDS.
const NOT_LDS: [&str; 6] = [
    "permute",
    "swizzle",
    "ds_nop",
    "ds_gws",
    "ds_ordered",
    "_gs_reg",
];
/// No real operand has more registers.
const WIDEST_OPERAND: u16 = 32;

#[derive(Clone, Copy)]
pub(super) struct TextOperation<'a> {
    mnemonics: (&'a str, Option<&'a str>),
    op: Op,
    addresses_lds: bool,
    /// The register and constant operands. Every source gets `Slot::Src0`, unless a rule needs to tell them apart.
    operands: [Option<Operand>; 8],
}

impl<'a> TextOperation<'a> {
    pub fn parse(instruction: &'a str) -> Self {
        let halves = instruction
            .starts_with("v_dual_")
            .then(|| instruction.split_once("::"));
        let (first, second) = halves.flatten().unzip();
        let (mnemonic, rest) = split_word(first.unwrap_or(instruction));
        let second = second.map(|text| split_word(text.trim_ascii()));
        let mnemonic = without_encoding(mnemonic);
        let mut operation = Self {
            mnemonics: (mnemonic, second.map(|(mnemonic, _)| mnemonic)),
            op: second.map_or_else(|| Op::of_mnemonic(mnemonic), |_| Op::Dual),
            addresses_lds: addresses_lds(mnemonic, rest),
            operands: [None; _],
        };
        let is_ds = operation.addresses_lds && mnemonic.starts_with("ds_");
        let returns = || {
            ["_rtn", "_read", "_load"]
                .iter()
                .any(|it| mnemonic.contains(it))
        };
        let (results, sources) = match mnemonic {
            "s_trap" | "s_sendmsg" | "s_denorm_mode" | "s_setreg_imm32_b32" => {
                (0, [Slot::Imm, Slot::Literal])
            }
            _ if operation.op == Op::ScalarLoad => (1, [Slot::SAddr, Slot::Offset]),
            _ if is_ds => (returns().into(), [Slot::Addr, Slot::Data0]),
            _ if operation.addresses_lds => (0, [Slot::Src0; 2]),
            _ => (results(mnemonic), [Slot::Src0; 2]),
        };
        operation.add_operands(rest, results, Slot::Dst, sources);
        if let Some((_, rest)) = second {
            operation.add_operands(rest, 1, Slot::YDst, [Slot::YSrc0; 2]);
        }
        operation
    }

    /// `sources` are the slots of the first source and of the others.
    fn add_operands(&mut self, text: &str, results: usize, result: Slot, sources: [Slot; 2]) {
        let free = self.operands.iter_mut().filter(|it| it.is_none());
        for ((index, text), operand) in split_operands(text).enumerate().zip(free) {
            let (slot, access) = match index.checked_sub(results) {
                None => (result, Access::Write),
                Some(nth) => (sources[nth.min(1)], Access::Read),
            };
            *operand = value(text).map(|value| Operand {
                slot,
                value,
                access,
                early_clobber: false,
                half: None,
            });
        }
    }
}

impl Operation for TextOperation<'_> {
    fn mnemonics(&self) -> (&str, Option<&str>) {
        self.mnemonics
    }

    fn op(&self) -> Op {
        self.op
    }

    fn addresses_lds(&self) -> bool {
        self.addresses_lds
    }

    fn operands(&self) -> impl Iterator<Item = Operand> {
        self.operands.iter().flatten().copied()
    }
}

/// Splits at the commas outside quotes and parentheses.
pub(super) fn split_operands(text: &str) -> impl Iterator<Item = &str> {
    let (mut quoted, mut depth) = (false, 0);
    let separates = move |c| {
        quoted ^= c == '"';
        depth += i32::from(!quoted) * (i32::from(c == '(') - i32::from(c == ')'));
        c == ',' && !quoted && depth == 0
    };
    text.split(separates).map(str::trim_ascii)
}

/// How many operands come before the sources. A second result is a carry, in SGPRs.
pub(super) fn results(mnemonic: &str) -> usize {
    let carries = [
        "_co_",
        "v_addc",
        "v_subb",
        "v_mad_u64",
        "v_mad_i64",
        "v_div_scale",
    ];
    if mnemonic.contains("store")
        || mnemonic.starts_with("s_cmp")
        || mnemonic.starts_with("s_bitcmp")
    {
        0
    } else if mnemonic.starts_with("v_") && carries.iter().any(|it| mnemonic.contains(it)) {
        2
    } else {
        1
    }
}

pub(super) fn without_encoding(mnemonic: &str) -> &str {
    mnemonic.trim_end_matches("_e32").trim_end_matches("_e64")
}

/// The registers named in operand text such as `-|v4|` or `s[4:5]`. Yields `None` where an index is an expression.
pub(super) fn registers(mut rest: &str) -> impl Iterator<Item = Option<Register>> {
    let in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '$' | '@');
    std::iter::from_fn(move || {
        loop {
            let word;
            rest = &rest[rest.find(in_name)?..];
            (word, rest) = rest.split_at(rest.find(|c| !in_name(c)).unwrap_or(rest.len()));
            let (file, index) = match word
                .trim_end_matches(".l")
                .trim_end_matches(".h")
                .split_at_checked(1)
            {
                Some(("v", "cc")) => return Some(range(File::Vcc, "0:1")),
                Some(("v", "cc_lo")) => (File::Vcc, "0"),
                Some(("v", index)) => (File::Vgpr, index),
                Some(("s", index)) => (File::Sgpr, index),
                Some(("a", index)) => (File::Agpr, index.trim_start_matches("cc")),
                _ => continue,
            };
            match rest.strip_prefix('[').filter(|_| index.is_empty()) {
                Some(inside) => return Some(range(file, inside.split(']').next()?)),
                None if index.parse::<u16>().is_ok() => return Some(range(file, index)),
                None => {}
            }
        }
    })
}

pub(super) fn register(operand: &str) -> Option<Register> {
    registers(operand).next()?
}

/// The registers of `4:7` or `4`.
fn range(file: File, numbers: &str) -> Option<Register> {
    let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
    let [first, last] = [first, last].map(|it| it.trim_ascii().parse::<u16>().ok());
    let count = last?.checked_add(1)?.checked_sub(first?)?;
    (1..=WIDEST_OPERAND).contains(&count).then_some(Register {
        file,
        first: first?,
        count,
    })
}

fn value(operand: &str) -> Option<Value> {
    let word = split_word(operand).0;
    Some(match (operand, word.trim_start_matches("src_")) {
        ("sendmsg(MSG_INTERRUPT)", _) => INTERRUPT,
        ("hwreg(HW_REG_MODE, 4, 2)" | "hwreg(HW_REG_WAVE_MODE, 4, 2)", _) => DENORMALS_32_FIELD,
        (_, "shared_base") => Value::SHARED_BASE,
        (_, "private_base") => Value::PRIVATE_BASE,
        _ => match word.strip_prefix("0x") {
            Some(digits) => Value::Integer(i64::from_str_radix(digits, 16).ok()?),
            None => {
                (register(word).map(Value::Register)).or(word.parse().ok().map(Value::Integer))?
            }
        },
    })
}

/// Besides `ds_*`, LDS is addressed by the transfers that have `lds` in their name or as a modifier.
fn addresses_lds(mnemonic: &str, operands: &str) -> bool {
    let modifiers = || {
        operands
            .rsplit(',')
            .next()
            .unwrap_or_default()
            .split_ascii_whitespace()
            .skip(1)
    };
    if mnemonic.starts_with("ds_") {
        !NOT_LDS.iter().any(|it| mnemonic.contains(it)) && !modifiers().any(|it| it == "gds")
    } else {
        mnemonic
            .split('_')
            .chain(modifiers())
            .any(|word| word == "lds")
    }
}

pub(super) fn bears_on_calls(instruction: &str) -> bool {
    let addresses = ["@rel", "@gotpcrel", "@abs"];
    is_call(split_word(instruction).0) || addresses.iter().any(|it| instruction.contains(it))
}

pub(super) fn is_call(mnemonic: &str) -> bool {
    mnemonic.starts_with("s_") && matches!(Op::of_mnemonic(mnemonic), Op::SwapPc | Op::Call)
}

pub(super) fn is_jump(mnemonic: &str) -> bool {
    mnemonic.starts_with("s_set") && Op::of_mnemonic(mnemonic) == Op::SetPc
}
