//! Compares the decoder with the text that llvm-objdump prints, which the tables were not made from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use super::{S_NOP, Setup, assemble_object};
use crate::isa::{Flow, Instruction, Op, Slot, Value, VgprMsb};
use crate::tools;

/// Disagreements, with one example for each mnemonic and cause.
#[derive(Default)]
pub(super) struct Comparison {
    pub(super) agreed: usize,
    pub(super) both_refused: usize,
    /// LLVM's disassembler printed something that its own assembler rejects, or encodes otherwise.
    pub(super) invalid_by_llvm_too: usize,
    pub(super) dual_in_wave64: usize,
    pub(super) crashes: usize,
    differences: BTreeMap<String, String>,
}

impl Comparison {
    /// Adds every instruction that llvm-objdump finds in `code`.
    pub(super) fn add(&mut self, setup: Setup, code: &[u8]) {
        let folder = tempfile::tempdir().unwrap();
        let raw = folder.path().join("code");
        std::fs::write(&raw, code).unwrap();
        let object = assemble_object(setup, &format!(".incbin {raw:?}"), folder.path());
        let mut objdump = Command::new(tools::find("llvm-objdump-22"));
        objdump.env("LLVM_DISABLE_SYMBOLIZATION", "1").arg("-dz");
        let output = objdump
            .args(setup.llvm_flags())
            .arg(object)
            .output()
            .unwrap();
        if output.status.code().is_none() {
            return self.add_around_crash(setup, code);
        }
        assert!(output.status.success(), "{output:?}");
        let listing = String::from_utf8(output.stdout).unwrap();
        let (mut msb, mut last_set) = (VgprMsb::default(), VgprMsb::default());
        let mut disputes = Vec::new();
        for line in listing.lines().filter_map(Line::parse) {
            let ours = setup.decoder().decode(&code[line.offset..]).ok();
            // LLVM keeps the state across a few instructions that do not fall through.
            if line.text.contains("/*v") {
                msb = last_set;
            }
            let ours = ours.map(|instruction| instruction.with_vgpr_msb(msb));
            if let Some(set) = ours.filter(|instruction| instruction.op() == Op::SetVgprMsb) {
                last_set = set.next_vgpr_msb();
            }
            // LLVM forgets the state at the end of a basic block, and at bytes that it refuses.
            msb = match ours {
                _ if line.text.starts_with('.') => VgprMsb::default(),
                Some(branch) if matches!(branch.flow(), Flow::BranchIf(_)) => VgprMsb::default(),
                Some(instruction) => instruction.next_vgpr_msb(),
                None => msb,
            };
            match (ours, line.is_instruction()) {
                (None, false) => self.both_refused += 1,
                (None, true) => disputes.push(("refused", line, ours)),
                (Some(found), false) if found.op() == Op::Dual && setup.wave64 => {
                    self.dual_in_wave64 += 1;
                }
                (Some(_), false) => disputes.push(("accepted", line, ours)),
                (Some(found), true) => match difference(&line, &found) {
                    None => self.agreed += 1,
                    Some(cause) => disputes.push((cause, line, ours)),
                },
            }
        }

        let texts: Vec<_> = disputes.iter().map(|(_, line, _)| line.text).collect();
        let encodings = reassemble(setup, &texts, folder.path());
        for ((cause, line, ours), encoding) in disputes.into_iter().zip(encodings) {
            let is_excused = match encoding {
                None => matches!(cause, "refused" | "registers"),
                Some(bytes) => cause == "refused" && setup.decoder().decode(&bytes).is_ok(),
            };
            // LLVM's assembler forgets to refuse this operand, gone since gfx11, in VOPD.
            let is_gone = cause == "refused"
                && line.text.contains("::")
                && line.text.contains("src_lds_direct");
            if is_excused || is_gone {
                self.invalid_by_llvm_too += 1;
                continue;
            }
            let name = ours.map_or_else(|| line.mnemonic(), |ours| ours.mnemonic().into());
            let example = || format!("{setup:?}: {ours:?} | {} |{}", line.text, line.comment);
            let key = format!("{cause} {name}");
            self.differences.entry(key).or_insert_with(example);
        }
    }

    /// Halves `code` until little is lost with the bytes that LLVM crashes on.
    fn add_around_crash(&mut self, setup: Setup, code: &[u8]) {
        if code.len() < 1024 {
            self.crashes += 1;
            return;
        }
        let (first, second) = code.split_at(code.len() / 8 * 4);
        self.add(setup, &[first, &S_NOP.to_le_bytes().repeat(6)].concat());
        self.add(setup, second)
    }

    #[track_caller]
    pub(super) fn assert_agreement(&self) {
        println!(
            "{} agreed, {} refused by both, {} invalid by LLVM's assembler, {} VOPD in wave64, {} crashes",
            self.agreed,
            self.both_refused,
            self.invalid_by_llvm_too,
            self.dual_in_wave64,
            self.crashes
        );
        for (key, example) in &self.differences {
            println!("{key}: {example}");
        }
        assert!(self.differences.is_empty(), "LLVM disagrees");
    }
}

/// What llvm-mc makes of each line; `None` where it finds an error.
fn reassemble(setup: Setup, lines: &[&str], folder: &Path) -> Vec<Option<Vec<u8>>> {
    std::fs::write(folder.join("lines.s"), lines.join("\n")).unwrap();
    let mut mc = Command::new(tools::find("llvm-mc-22"));
    mc.args(["--triple=amdgcn-amd-amdhsa", "--show-encoding", "lines.s"]);
    let output = mc
        .args(setup.llvm_flags())
        .current_dir(folder)
        .output()
        .unwrap();
    let (listing, errors) = (
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    let rejected: BTreeSet<usize> = errors
        .lines()
        .filter(|line| line.contains("error:"))
        .filter_map(|line| {
            line.strip_prefix("lines.s:")?
                .split(':')
                .next()?
                .parse()
                .ok()
        })
        .collect();
    let mut encodings = listing.lines().filter_map(|line| {
        let bytes = line
            .split_once("encoding: [")?
            .1
            .trim_end_matches(']')
            .split(',');
        // A letter stands for a byte that a relocation fills in.
        Some(
            bytes
                .map(|byte| as_number(byte).unwrap_or(0) as u8)
                .collect(),
        )
    });
    if encodings.clone().count() + rejected.len() != lines.len() {
        // A crash, or an error that swallowed the next line. Halving finds the culprit.
        if lines.len() <= 1 {
            return vec![None];
        }
        let (first, second) = lines.split_at(lines.len() / 2);
        return [
            reassemble(setup, first, folder),
            reassemble(setup, second, folder),
        ]
        .concat();
    }
    let each = (1..=lines.len())
        .map(|number| (!rejected.contains(&number)).then(|| encodings.next().unwrap()));
    each.collect()
}

/// One line of the listing: `TEXT // OFFSET: WORD... ; REMARK`.
struct Line<'a> {
    text: &'a str,
    comment: &'a str,
    offset: usize,
    length: usize,
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (text, comment) = line.split_once("//")?;
        let (offset, words) = comment.split_once(':')?;
        let is_word = |word: &&str| u32::from_str_radix(word, 16).is_ok();
        Some(Self {
            text: text.trim(),
            comment,
            offset: usize::from_str_radix(offset.trim(), 16).ok()?,
            length: 4 * words.split_whitespace().take_while(is_word).count(),
        })
    }

    /// LLVM lists some bytes as an instruction though it finds an operand to be invalid.
    fn is_instruction(&self) -> bool {
        !self.text.starts_with('.')
            && !self.text.contains("/*INV_OP*/")
            && !self.comment.contains("Error")
    }

    fn mnemonic(&self) -> String {
        let names = self.text.split(" :: ").map(|half| {
            let name = half.split(' ').next().unwrap_or(half);
            let suffixes = ["_dpp", "_sdwa", "_e32", "_e64"].into_iter();
            suffixes.fold(name, |name, suffix| name.trim_end_matches(suffix))
        });
        names.collect::<Vec<_>>().join("::")
    }

    /// The words after the mnemonic. `v0 /*v256*/` is v256; other remarks are dropped.
    fn words(&self) -> Vec<&'a str> {
        let mut words = Vec::new();
        for piece in self.text.split("*/") {
            let (code, remark) = piece.split_once("/*").unwrap_or((piece, ""));
            let split = code.split([' ', ',', '|', '(', ')']);
            words.extend(split.filter(|word| !word.is_empty()));
            if as_register(remark).is_some() {
                words.pop();
                words.push(remark);
            }
        }
        words.split_off(1)
    }
}

fn as_register(word: &str) -> Option<&str> {
    let mut word = word.trim_start_matches(['-', '[']);
    if word.matches(']').count() > word.matches('[').count() {
        word = word.strip_suffix(']')?;
    }
    let is_numbered = ["v", "a", "s", "ttmp"].iter().any(|file| {
        word.strip_prefix(file)
            .is_some_and(|rest| rest.starts_with(|c: char| c == '[' || c.is_ascii_digit()))
    });
    let special = [
        "vcc",
        "exec",
        "m0",
        "src_scc",
        "flat_scratch",
        "xnack_mask",
        "tba",
        "tma",
    ];
    let name = word.trim_end_matches("_lo").trim_end_matches("_hi");
    (is_numbered || special.contains(&name)).then_some(word)
}

fn as_number(word: &str) -> Option<i64> {
    let word = word.trim_start_matches("offset:");
    let (sign, digits) = word.strip_prefix('-').map_or((1, word), |rest| (-1, rest));
    let magnitude = match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok()?.cast_signed(),
        None => digits.parse().ok()?,
    };
    Some(magnitude.wrapping_mul(sign))
}

fn difference(line: &Line, ours: &Instruction) -> Option<&'static str> {
    let words = line.words();
    if line.mnemonic() != ours.mnemonic() {
        Some("mnemonic")
    } else if line.length != ours.len() {
        Some("length")
    } else if !same_registers(&words, ours) {
        Some("registers")
    } else if !same_numbers(&words, ours) {
        Some("numbers")
    } else {
        None
    }
}

/// The same registers in the same order, where the text may spell out an implicit VCC.
fn same_registers(words: &[&str], ours: &Instruction) -> bool {
    let (implicit, mut explicit): (Vec<_>, Vec<_>) = ours
        .registers()
        .map(|(_, operand)| operand)
        .partition(|operand| operand.slot == Slot::Implicit);
    explicit.sort_by_key(|operand| !matches!(operand.slot, Slot::Dst | Slot::Dst2));
    // A compressed export shows a register once for each of its two components.
    let shown_twice = |word: &str| {
        words.contains(&"compr") && ours.registers().any(|(r, _)| r.to_string() == word)
    };
    let mut explicit = explicit.iter().map(ToString::to_string).peekable();
    let is_modifier = |word: &str| word == "a16" && ours.mnemonic().starts_with("image");
    // For an address whose width is not encoded, LLVM prints the width of some opcode.
    let is_same = |our: &str, their: &str| {
        let is_open = ours.has_open_ended_address()
            && ours
                .register(Slot::Addr)
                .is_some_and(|addr| addr.to_string() == our);
        our == their || is_open && their.starts_with(&format!("v[{}:", &our[1..]))
    };
    let mut theirs = words.iter().filter_map(|word| as_register(word));
    let all_found = theirs.all(|word| {
        explicit.next_if(|next| is_same(next, word)).is_some()
            || implicit.iter().any(|operand| operand.to_string() == word)
            || is_modifier(word)
            || shown_twice(word)
    });
    all_found && explicit.next().is_none()
}

/// The offsets, displacements and constants of the instructions that have an `Op`.
fn same_numbers(words: &[&str], ours: &Instruction) -> bool {
    let numbers: Vec<i64> = words.iter().filter_map(|word| as_number(word)).collect();
    let has = |number: i64, bits: u32| numbers.iter().any(|n| (n ^ number) << (64 - bits) == 0);
    if let Flow::Branch(bytes) | Flow::BranchIf(bytes) | Flow::Call(bytes) = ours.flow()
        && ours.op() != Op::AddPc
    {
        return has(bytes / 4, 16);
    }
    if matches!(
        ours.op(),
        Op::ScalarLoad | Op::Scratch | Op::Buffer | Op::Flat
    ) {
        let stated = words.iter().any(|word| word.starts_with("offset:"));
        return has(ours.offset(), 64) || ours.offset() == 0 && !stated;
    }
    if ours.op() == Op::Other || !ours.mnemonic().starts_with("s_") || words.is_empty() {
        return true;
    }
    ours.operands().all(|operand| match operand.value {
        Value::Integer(_) if ours.op() == Op::RelativeVgpr => true,
        Value::Integer(value) => has(value, if operand.slot == Slot::Imm { 16 } else { 32 }),
        Value::Literal32(bits) => {
            has(bits.into(), 32) || words.contains(&&*format!("{:?}", f32::from_bits(bits)))
        }
        Value::Literal64(bits) => has(
            bits.cast_signed(),
            if ours.mnemonic().ends_with("64") {
                64
            } else {
                32
            },
        ),
        Value::Float(value) => words.iter().any(|word| word.parse() == Ok(value)),
        _ => true,
    })
}
