//! A minimal reader of LLVM bitcode: its producer, its symbols, and whether its assembly includes a file. When `split`
//! needs more, it has the compiler print the module as text.

mod stream;

use stream::{Block, Entry, Nested, Record, SharedAbbreviations};

// The ids of blocks and records, from LLVM's `LLVMBitCodes.h`.
const MODULE: u64 = 8;
const CONSTANTS: u64 = 11;
const FUNCTION_BODY: u64 = 12;
const IDENTIFICATION: u64 = 13;
const TYPES: u64 = 17;
const THIN_SUMMARY: u64 = 20;
const STRINGS: u64 = 23;
const PRODUCER_RECORD: u64 = 1;
const TYPE_COUNT_RECORD: u64 = 1;
const ARRAY_RECORD: u64 = 11;
const STRUCT_NAME_RECORD: u64 = 19;
const TRIPLE_RECORD: u64 = 2;
const MODULE_ASSEMBLY_RECORD: u64 = 4;
const VARIABLE_RECORD: u64 = 7;
const FUNCTION_RECORD: u64 = 8;
const INLINE_ASSEMBLY_RECORD: u64 = 30;

const LDS_ADDRESS_SPACE: usize = 3;

#[derive(Debug, Default)]
pub(crate) struct Bitcode {
    /// The major version of the LLVM that wrote the module.
    pub producer: Option<u32>,
    pub triple: String,
    /// Whether the module has a ThinLTO summary, which makes lld compile it separately.
    pub is_thin: bool,
    /// Whether some assembly in it has `.include` or `.incbin`, so that its code depends on another file.
    pub includes_files: bool,
    pub defined_functions: Vec<String>,
    /// The LDS variables that the module defines or declares.
    pub lds_variables: Vec<LdsVariable>,
    /// The type ids of the zero-length array types.
    empty_arrays: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct LdsVariable {
    pub name: String,
    /// Whether the variable is sized. `extern __shared__ T x[]` is not, and is dynamic LDS unless defined elsewhere.
    pub has_size: bool,
}

impl Bitcode {
    /// Reads a module. `None` if the bytes are not bitcode, or are damaged.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let (mut bitcode, mut symbols, mut strings) = (Self::default(), Vec::new(), &[][..]);
        let (mut file, none) = (Block::of_file(bytes)?, SharedAbbreviations::default());
        while let Entry::Nested(block) = file.next()? {
            match block.id {
                IDENTIFICATION => block.enter(&none).each_record(|record| {
                    if record.code == PRODUCER_RECORD {
                        bitcode.producer = major_version(&text(&record));
                    }
                })?,
                MODULE => bitcode.read_module(block.enter(&none), &mut symbols)?,
                STRINGS => block
                    .enter(&none)
                    .each_record(|record| strings = record.blob)?,
                _ => {}
            }
        }
        for symbol in symbols {
            bitcode.add_symbol(&symbol, strings)?;
        }
        Some(bitcode)
    }

    fn read_module<'b>(
        &mut self,
        mut module: Block<'b>,
        symbols: &mut Vec<Record<'b>>,
    ) -> Option<()> {
        let mut shared = SharedAbbreviations::default();
        loop {
            match module.next()? {
                Entry::Nested(block) if block.is_block_info() => {
                    shared = SharedAbbreviations::read(block)?
                }
                Entry::Nested(block) => self.read_block(block, &shared)?,
                Entry::Record(record) => match record.code {
                    VARIABLE_RECORD | FUNCTION_RECORD => symbols.push(record),
                    TRIPLE_RECORD => self.triple = text(&record),
                    MODULE_ASSEMBLY_RECORD => self.includes_files |= includes_files(&text(&record)),
                    _ => {}
                },
                Entry::End => return Some(()),
            }
        }
    }

    fn read_block(&mut self, block: Nested, shared: &SharedAbbreviations) -> Option<()> {
        match block.id {
            THIN_SUMMARY => self.is_thin = true,
            TYPES => {
                let mut number = 0;
                block.enter(shared).each_record(|record| {
                    if record.code == ARRAY_RECORD && record.fields.first() == Some(&0) {
                        self.empty_arrays.push(number);
                    }
                    number += usize::from(!matches!(
                        record.code,
                        TYPE_COUNT_RECORD | STRUCT_NAME_RECORD
                    ));
                })?;
            }
            CONSTANTS => block.enter(shared).each_record(|constant| {
                self.includes_files |=
                    constant.code == INLINE_ASSEMBLY_RECORD && includes_files(&text(&constant));
            })?,
            // Skip a body's first record, its count of basic blocks. Its constants, with any inline assembly, follow.
            FUNCTION_BODY => {
                let mut body = block.enter(shared);
                body.next()?;
                if let Entry::Nested(first) = body.next()?
                    && first.id == CONSTANTS
                {
                    self.read_block(first, shared)?;
                }
            }
            _ => {}
        }
        Some(())
    }

    /// A symbol record starts with the name's offset and size in `strings`, then the type. A function continues with
    /// its calling convention and an is-declaration flag, a variable with `address_space << 2 | flags`.
    fn add_symbol(&mut self, symbol: &Record, strings: &[u8]) -> Option<()> {
        let field = |index: usize| usize::try_from(*symbol.fields.get(index)?).ok();
        let name = strings.get(field(0)?..)?.get(..field(1)?)?;
        let name = String::from_utf8_lossy(name).into_owned();
        match symbol.code {
            VARIABLE_RECORD if field(3)? >> 2 == LDS_ADDRESS_SPACE => {
                let has_size = self.empty_arrays.binary_search(&field(2)?).is_err();
                self.lds_variables.push(LdsVariable { name, has_size });
            }
            FUNCTION_RECORD if field(4)? == 0 => self.defined_functions.push(name),
            _ => {}
        }
        Some(())
    }
}

fn text(record: &Record) -> String {
    let letters = record.fields.iter().map(|&field| char::from(field as u8));
    letters.collect()
}

pub(crate) fn includes_files(assembly: &str) -> bool {
    assembly.contains(".include") || assembly.contains(".incbin")
}

/// The first number in `LLVM22.1.8`, `LLD 22.1.8` or `22.1.8`.
pub(crate) fn major_version(text: &str) -> Option<u32> {
    let mut numbers = text.split(|letter: char| !letter.is_ascii_digit());
    numbers.find(|number| !number.is_empty())?.parse().ok()
}

#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(bytes: &[u8]) {
    Bitcode::read(bytes);
}

#[cfg(test)]
mod tests;
