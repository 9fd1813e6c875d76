//! What a function's instructions ask of its kernel besides registers and stack: LDS, modes and a way
//! to reach scratch. This reads from text what `code::conduct` and `code::lds` read from machine code.

use super::body::{
    FRAME_POINTER, STACK_POINTER, is_call, is_jump, registers, results, split_operands,
};
use super::listing::Statement;
use super::text::split_word;
use crate::program::flat_lds::{FlatLds, LdsSource, Outcome};
use crate::program::modes::ScratchEvidence;
use crate::program::{LdsTrap, Modes};

/// The `ds_*` instructions that move data between lanes, or use global state, and so need no LDS.
const NOT_LDS: [&str; 6] = [
    "permute",
    "swizzle",
    "ds_nop",
    "ds_gws",
    "ds_ordered",
    "_gs_reg",
];

#[derive(Default)]
pub(super) struct TextConduct {
    pub lds: FlatLds<(char, u32)>,
    pub lds_trap: LdsTrap,
    /// All but whether it has an `alloca`, which its symbols tell.
    pub scratch: ScratchEvidence,
    /// The modes that change what it computes.
    pub depends_on: Modes,
    /// Its last setting for 32-bit denormals.
    pub restored_denormals: Option<u32>,
    pub interrupts_host: bool,
    /// Whether an instruction so far has written to `s[0:3]`.
    has_lost_descriptor: bool,
}

impl TextConduct {
    pub fn observe(&mut self, mnemonic: &str, operands: &[&str]) {
        let halves = match operands.iter().position(|operand| operand.contains("::")) {
            Some(at) => split_dual(mnemonic, operands, at),
            None => vec![(mnemonic, operands.to_vec())],
        };
        let outcomes = Vec::from_iter(
            halves
                .iter()
                .map(|(mnemonic, operands)| self.read_lds(mnemonic, operands)),
        );
        for (outcome, written) in outcomes {
            self.lds
                .write(outcome, written.iter().flat_map(each_register));
        }
        self.observe_scratch(mnemonic, operands);
        self.depends_on = self.depends_on | Modes::bearing_on(mnemonic);
        self.restored_denormals = denormals_set_by(mnemonic, operands).or(self.restored_denormals);
        self.interrupts_host |= matches!(
            (mnemonic, operands),
            ("s_sendmsg", ["sendmsg(MSG_INTERRUPT)" | "1" | "0x1"])
        );
    }

    /// Also gives the operands that are written.
    fn read_lds<'o>(
        &mut self,
        mnemonic: &str,
        operands: &'o [&'o str],
    ) -> (Outcome, &'o [&'o str]) {
        let is_lds = addresses_lds(mnemonic, operands);
        let is_ds = mnemonic.starts_with("ds_");
        let returns = ["_rtn", "_read", "_load"];
        let has_result = !is_lds || is_ds && returns.iter().any(|it| mnemonic.contains(it));
        let (written, read) = operands.split_at(if has_result {
            results(mnemonic).min(operands.len())
        } else {
            0
        });
        if is_lds {
            // A transfer between memory and LDS is never the result of a test of a flat pointer, so
            // its address counts as the function's own.
            let address = read.iter().take(1).flat_map(each_register).next();
            self.lds.access(address.filter(|_| is_ds));
        }
        let constants = read.iter().filter_map(|&operand| match operand {
            "src_shared_base" | "shared_base" => Some(LdsSource::ApertureBase),
            "-1" => Some(LdsSource::MinusOne),
            _ => None,
        });
        let sources = read
            .iter()
            .flat_map(each_register)
            .map(LdsSource::Register)
            .chain(constants);
        (self.lds.read(mnemonic, sources), written)
    }

    fn observe_scratch(&mut self, mnemonic: &str, operands: &[&str]) {
        let (written, read) = operands.split_at(results(mnemonic).min(operands.len()));
        let is_stack =
            |operand: &&str| [STACK_POINTER, FRAME_POINTER].contains(&split_word(operand).0);
        let reads_stack = read.iter().any(is_stack);
        let is_buffer = ["buffer_load", "buffer_store", "buffer_atomic", "tbuffer_"]
            .iter()
            .any(|it| mnemonic.starts_with(it));
        let shifts = mnemonic.contains("_lsh") && read.iter().any(|&it| matches!(it, "5" | "6"));

        let scratch = &mut self.scratch;
        scratch.has_scratch_instruction |= mnemonic.starts_with("scratch_");
        scratch.makes_flat_pointer |= operands
            .iter()
            .any(|operand| operand.ends_with("private_base"));
        scratch.has_buffer_access |= is_buffer;
        scratch.uses_scratch_buffer |=
            is_buffer && operands.contains(&"s[0:3]") && (reads_stack || !self.has_lost_descriptor);
        scratch.uses_stack |= reads_stack;
        scratch.shifts_by_wave_size |= shifts;
        scratch.scales_stack_pointer |= shifts && reads_stack && mnemonic.contains("_lshr");
        self.has_lost_descriptor |= written
            .iter()
            .filter_map(|operand| registers(operand, 's'))
            .any(|(first, _)| first <= 3);
    }
}

/// The two operations of `x a, b :: y c, d`, where operand `at` holds the `::`.
fn split_dual<'t>(
    mnemonic: &'t str,
    operands: &[&'t str],
    at: usize,
) -> Vec<(&'t str, Vec<&'t str>)> {
    let (last, rest) = operands[at].split_once("::").unwrap_or_default();
    let (second, first) = split_word(rest.trim_ascii());
    vec![
        (mnemonic, [&operands[..at], &[last.trim_ascii()]].concat()),
        (second, [&[first], &operands[at + 1..]].concat()),
    ]
}

fn each_register(operand: &&str) -> impl Iterator<Item = (char, u32)> + use<> {
    let named = ['v', 's'].map(|file| Some((file, registers(operand, file)?)));
    // No real operand has more than 32 registers, so a longer range in the text is cut.
    let numbers = |(file, (first, last)): (char, (u32, u32))| {
        (first..=last).take(32).map(move |number| (file, number))
    };
    named.into_iter().flatten().flat_map(numbers)
}

/// Whether an instruction reads or writes LDS by an LDS address. Besides `ds_*`, those are the
/// transfers that have `lds` in their name or as a modifier.
fn addresses_lds(mnemonic: &str, operands: &[&str]) -> bool {
    let has_modifier = |wanted| {
        let last = operands.last().copied().unwrap_or_default();
        last.split_ascii_whitespace().skip(1).any(|it| it == wanted)
    };
    if mnemonic.starts_with("ds_") {
        !NOT_LDS.iter().any(|it| mnemonic.contains(it)) && !has_modifier("gds")
    } else {
        mnemonic.split('_').any(|word| word == "lds") || has_modifier("lds")
    }
}

/// The setting for 32-bit denormals that an instruction makes.
fn denormals_set_by(mnemonic: &str, operands: &[&str]) -> Option<u32> {
    let value = match (mnemonic, operands) {
        ("s_denorm_mode", [value])
        | (
            "s_setreg_imm32_b32",
            [
                "hwreg(HW_REG_MODE" | "hwreg(HW_REG_WAVE_MODE",
                "4",
                "2)",
                value,
            ],
        ) => value,
        _ => return None,
    };
    let value = match value.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16),
        None => value.parse(),
    };
    Some(value.ok()? & 3)
}

/// Whether a function has a trap that stands for an LDS variable. Such a trap is followed by the
/// code that wanted the address or by the return, or comes after the return. `is_target` says whether anything
/// branches to the label at an index.
pub(super) fn trap_for_variable(items: &[Statement], is_target: impl Fn(usize) -> bool) -> LdsTrap {
    let (mut found, mut after_trap, mut after_return) = (LdsTrap::None, false, false);
    // A compiler may copy the return to the end of a trap that is only sometimes reached.
    let mut may_be_skipped = false;
    for (index, item) in items.iter().enumerate() {
        let Statement::Instruction(instruction) = *item else {
            if is_target(index) {
                (after_trap, after_return) = (false, false);
            }
            continue;
        };
        let (mnemonic, rest) = split_word(instruction);
        let is_abort = mnemonic == "s_trap" && matches!(rest, "2" | "0x2");
        let uses_lds = || addresses_lds(mnemonic, &Vec::from_iter(split_operands(rest)));
        if after_return && is_abort || after_trap && uses_lds() {
            return LdsTrap::Evident;
        }
        if after_trap
            && (is_call(mnemonic)
                || is_jump(mnemonic) && !may_be_skipped
                || mnemonic.starts_with("flat_")
                || LdsTrap::is_shown_by(mnemonic))
        {
            found = LdsTrap::Possible;
        }
        may_be_skipped |= mnemonic.starts_with("s_cbranch");
        after_return = is_jump(mnemonic);
        let leaves = after_return
            || is_call(mnemonic)
            || mnemonic.contains("branch")
            || mnemonic == "s_endpgm";
        after_trap = is_abort || after_trap && !leaves;
    }
    found
}
