//! The decoder against LLVM 22, and against itself.

mod objdump;
mod operands;
mod random;
mod real;
mod scan;

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSection};

use super::table::Row;
use super::{Decoder, Isa, Slot, tables};
use crate::target::Processor;
use crate::target::tests::NOT_IN_LLVM_23;
use crate::tools;

const S_NOP: u32 = 0xbf80_0000;

/// A processor at one wave size.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Setup {
    processor: &'static str,
    isa: Isa,
    wave64: bool,
}

impl Setup {
    /// Every processor that a table's file lists, at each of its wave sizes.
    fn all() -> impl Iterator<Item = Self> {
        tables::SOURCES.iter().flat_map(|&(isa, text, letter)| {
            let words_after = move |start: &str| {
                let rest = text.lines().find_map(|line| line.strip_prefix(start));
                rest.unwrap().split(' ')
            };
            words_after(&format!("table {letter} ")).flat_map(move |processor| {
                words_after("waves ").map(move |wave| Self {
                    processor,
                    isa,
                    wave64: wave == "64",
                })
            })
        })
    }

    /// One processor for each table that LLVM 22 can check.
    fn each_table() -> impl Iterator<Item = Self> {
        Self::all().filter(|setup| setup.is_first_of_its_table() && setup.is_in_llvm_22())
    }

    fn is_first_of_its_table(self) -> bool {
        let first = Self::all().find(|other| other.isa == self.isa).unwrap();
        first.processor == self.processor
    }

    fn rows(self) -> Vec<&'static Row> {
        let table = self.decoder().table;
        (0..table.key_count())
            .flat_map(|key| table.rows(key))
            .collect()
    }

    fn is_in_llvm_22(self) -> bool {
        !matches!(self.isa, Isa::Gfx1170 | Isa::Gfx12V5Generic) && self.processor != "gfx1154"
    }

    /// `gfx1100` at its smallest wave size, or `gfx1100/64`.
    fn named(name: &str) -> Self {
        let matches = |setup: &Self| setup.processor == name || format!("{setup:?}") == name;
        Self::all().find(matches).expect("a processor with a table")
    }

    fn wave_size(self) -> u32 {
        if self.wave64 { 64 } else { 32 }
    }

    fn decoder(self) -> Decoder {
        Decoder::new(self.isa, self.wave64)
    }

    fn llvm_flags(self) -> [String; 2] {
        let has_halves = self.processor.starts_with("gfx11") || self.processor.starts_with("gfx12");
        let halves = if has_halves { ",+real-true16" } else { "" };
        [
            format!("--mcpu={}", self.processor),
            format!("--mattr=+wavefrontsize{}{halves}", self.wave_size()),
        ]
    }
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.processor, self.wave_size())
    }
}

fn assemble_object(setup: Setup, source: &str, folder: &Path) -> PathBuf {
    let (input, object) = (folder.join("code.s"), folder.join("code.o"));
    std::fs::write(&input, source).unwrap();
    let mut mc = Command::new(tools::find("llvm-mc-22"));
    mc.args(["--triple=amdgcn-amd-amdhsa", "--filetype=obj"]);
    tools::run(
        mc.args(setup.llvm_flags())
            .arg(input)
            .arg("-o")
            .arg(&object),
    );
    object
}

fn text_section(object: &[u8]) -> &[u8] {
    let file = object::File::parse(object).unwrap();
    file.section_by_name(".text").unwrap().data().unwrap()
}

/// The machine code of some assembly.
fn assemble(setup: Setup, source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let object = std::fs::read(assemble_object(setup, source, folder.path())).unwrap();
    text_section(&object).to_vec()
}

#[test]
fn each_processor_has_the_table_that_was_generated_for_it() {
    for processor in Processor::all() {
        let like = NOT_IN_LLVM_23
            .iter()
            .find(|(name, _)| *name == processor.name());
        let name = like.map_or(processor.name(), |&(_, like)| like);
        let generated = Setup::all().find(|setup| setup.processor == name);
        assert_eq!(
            processor.isa(),
            generated.map(|setup| setup.isa),
            "{processor:?}"
        );
    }
}

#[test]
fn every_line_of_every_table_is_found_and_parses() {
    for setup in Setup::all().filter(|setup| setup.is_first_of_its_table()) {
        let (_, text, letter) = tables::SOURCES[setup.isa as usize];
        let ops = text.lines().filter_map(|line| line.strip_prefix("op "));
        let listed: BTreeSet<_> = ops
            .map(|line| line.split(' ').collect::<Vec<_>>())
            .filter(|words| words[0].contains(letter))
            .map(|words| words[2])
            .collect();
        let found = setup.rows().iter().map(|row| row.opcode.mnemonic).collect();
        assert_eq!(listed, found, "{setup:?}");
    }
}

#[test]
fn a_slot_names_one_operand() {
    for setup in Setup::all().filter(|setup| setup.is_first_of_its_table()) {
        for row in setup.rows() {
            let mut seen = HashSet::new();
            for slot in row.form.fields.iter().map(|field| field.slot) {
                let may_repeat = matches!(slot, Slot::Implicit | Slot::ExtraAddr);
                assert!(
                    seen.insert(slot) || may_repeat,
                    "{setup:?} {} {slot:?}",
                    row.opcode.mnemonic
                );
            }
        }
    }
}
