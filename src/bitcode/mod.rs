//! The little that kdlink reads and changes in LLVM bitcode. No change moves a bit.
//!
//! **The kind of summary.** lld compiles a module by itself if it has a ThinLTO summary, and merges
//! it with the others if it has a full-LTO one. The two blocks differ only in their id. Objects are
//! stored with the second, so that a link without kdlink is plain LTO and right. `kdlink cc` then
//! chooses for each module.
//!
//! **Dormant attributes.** A function that makes a call which its compiler cannot see sets half its
//! registers aside as AGPRs, unless an attribute says that it needs none. Only the link knows whether
//! that holds for the whole program. So the compiler is given the attribute under a name that means
//! nothing to it, and the link corrects the name.

mod lds;
mod stream;

pub(crate) use lds::{LdsUsers, sized_elsewhere, stem};

use stream::{Block, Entry, Nested, Record, SharedAbbreviations};

// The ids of blocks and records, from LLVM's `LLVMBitCodes.h`.
const MODULE: u64 = 8;
const ATTRIBUTE_GROUPS: u64 = 10;
const CONSTANTS: u64 = 11;
const FUNCTION_BODY: u64 = 12;
const IDENTIFICATION: u64 = 13;
const METADATA: u64 = 15;
const TYPES: u64 = 17;
const THIN_SUMMARY: u64 = 20;
const STRINGS: u64 = 23;
const FULL_SUMMARY: u64 = 24;
const PRODUCER_RECORD: u64 = 1;
const TYPE_COUNT_RECORD: u64 = 1;
const ARRAY_RECORD: u64 = 11;
const STRUCT_NAME_RECORD: u64 = 19;
const VARIABLE_RECORD: u64 = 7;
const FUNCTION_RECORD: u64 = 8;
const ALIAS_RECORD: u64 = 14;
const HASH_RECORD: u64 = 17;
const INLINE_ASSEMBLY_RECORD: u64 = 30;
const METADATA_STRINGS_RECORD: u64 = 35;

const LDS_ADDRESS_SPACE: usize = 3;

/// A module flag that is off for ThinLTO and on for full LTO. Modules that disagree on it cannot be
/// merged, and one that lacks it goes with either. So it is given a name that means nothing.
const SPLIT_FLAG: &[u8] = b"EnableSplitLTOUnit";
const IDLE_SPLIT_FLAG: &[u8; SPLIT_FLAG.len()] = b"KdlinkSplitLTOUnit";

/// LLVM 19 and 20 know the second, and later versions the first.
pub(crate) const DORMANT_ATTRIBUTES: [&str; 2] = ["kdlink-agpr-alloc=0", "kdlink-no-agpr"];
/// What replaces `kdlink`, which is as long.
const AWAKE_PREFIX: &str = "amdgpu";

/// How lld is to compile a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lto {
    /// By itself, with copies of the small functions that it calls.
    Thin,
    /// Merged with all others of this kind.
    Full,
}

/// What one file of bitcode holds.
#[derive(Debug, Default)]
pub(crate) struct Bitcode {
    /// The major version of the LLVM that wrote it.
    pub producer: Option<u32>,
    /// Whether some inline assembly has an AGPR among its operands or clobbers.
    pub names_agprs: bool,
    /// Every variable, function and alias, in the order in which the summary numbers them.
    symbols: Vec<Symbol>,
    /// By a symbol's number, those that it calls or names. `None` if there is no summary.
    references: Option<Vec<(usize, Vec<usize>)>>,
    /// The numbers of the array types that have no elements.
    empty_arrays: Vec<usize>,
    modules: usize,
    /// Whether its summary makes lld compile it by itself.
    pub is_thin: bool,
    has_hash: bool,
    summary_bit: Option<usize>,
    split_flag_byte: Option<usize>,
    dormant_bits: Vec<usize>,
}

#[derive(Debug)]
struct Symbol {
    name: String,
    kind: SymbolKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum SymbolKind {
    DefinedFunction,
    DeclaredFunction,
    Variable,
    LdsVariable,
    /// `extern __shared__ T name[]`: dynamic LDS, unless the program defines it somewhere.
    UnsizedLds,
    Alias,
}

impl Bitcode {
    /// `None` if the bytes are no bitcode, or are damaged.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let (mut bitcode, mut symbols, mut strings) = (Self::default(), Vec::new(), &[][..]);
        let (mut file, none) = (Block::of_file(bytes)?, SharedAbbreviations::default());
        while let Entry::Nested(block) = file.next()? {
            match block.id {
                IDENTIFICATION => block.enter(&none).each_record(|record| {
                    if record.code == PRODUCER_RECORD {
                        bitcode.producer = major_version(&text(&record.fields));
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

    pub fn defined_functions(&self) -> impl Iterator<Item = &str> {
        self.names(SymbolKind::DefinedFunction)
    }

    pub fn declared_functions(&self) -> impl Iterator<Item = &str> {
        self.names(SymbolKind::DeclaredFunction)
    }

    /// Defined or not.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.names(SymbolKind::Variable)
    }

    /// Defined or not, each with whether it has a size.
    pub fn lds_variables(&self) -> impl Iterator<Item = (&str, bool)> {
        let sized = self.names(SymbolKind::LdsVariable).map(|name| (name, true));
        sized.chain(self.names(SymbolKind::UnsizedLds).map(|name| (name, false)))
    }

    fn names(&self, kind: SymbolKind) -> impl Iterator<Item = &str> {
        self.symbols
            .iter()
            .filter(move |symbol| symbol.kind == kind)
            .map(|symbol| &*symbol.name)
    }

    /// Whether it was compiled for ThinLTO, whichever summary it has now. Only then has it a hash.
    pub fn can_be_thin(&self) -> bool {
        self.modules == 1 && self.has_hash && self.summary_bit.is_some()
    }

    /// Changes the `bytes` that this was read from, if there is a choice.
    pub fn choose(&self, lto: Lto, bytes: &mut [u8]) {
        let id = match lto {
            Lto::Thin => THIN_SUMMARY,
            Lto::Full => FULL_SUMMARY,
        };
        if let Some(bit) = self.summary_bit.filter(|_| self.can_be_thin()) {
            stream::set_bits(bytes, bit, 8, id);
            let flag = self
                .split_flag_byte
                .and_then(|start| bytes.get_mut(start..start + SPLIT_FLAG.len()));
            flag.into_iter()
                .for_each(|flag| flag.copy_from_slice(IDLE_SPLIT_FLAG));
        }
    }

    /// Tells the compiler, in the `bytes` that this was read from, that no function needs AGPRs.
    pub fn wake_attributes(&self, bytes: &mut [u8]) {
        for &bit in &self.dormant_bits {
            stream::set_letters(bytes, bit, AWAKE_PREFIX);
        }
    }

    fn read_module<'b>(
        &mut self,
        mut module: Block<'b>,
        symbols: &mut Vec<Record<'b>>,
    ) -> Option<()> {
        self.modules += 1;
        let mut shared = SharedAbbreviations::default();
        loop {
            match module.next()? {
                Entry::Nested(block) if block.is_block_info() => {
                    shared = SharedAbbreviations::read(block)?
                }
                Entry::Nested(block) => self.read_block(block, &shared)?,
                Entry::Record(record) => match record.code {
                    VARIABLE_RECORD | FUNCTION_RECORD | ALIAS_RECORD => symbols.push(record),
                    HASH_RECORD => self.has_hash = true,
                    _ => {}
                },
                Entry::End => return Some(()),
            }
        }
    }

    fn read_block(&mut self, block: Nested, shared: &SharedAbbreviations) -> Option<()> {
        match block.id {
            THIN_SUMMARY | FULL_SUMMARY => {
                self.summary_bit = Some(block.id_bit);
                self.is_thin = block.id == THIN_SUMMARY;
                let references = self.references.insert(Vec::new());
                block
                    .enter(shared)
                    .each_record(|record| references.extend(lds::references(&record)))?;
            }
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
            ATTRIBUTE_GROUPS => block
                .enter(shared)
                .each_record(|group| self.find_dormant(&group))?,
            CONSTANTS => block.enter(shared).each_record(|constant| {
                self.names_agprs |=
                    constant.code == INLINE_ASSEMBLY_RECORD && constrains_to_agpr(&constant);
            })?,
            // The first record has the text of all strings.
            METADATA => {
                if let Entry::Record(strings) = block.enter(shared).next()?
                    && strings.code == METADATA_STRINGS_RECORD
                {
                    let offset = memchr::memmem::rfind(strings.blob, SPLIT_FLAG);
                    self.split_flag_byte = offset.map(|offset| strings.blob_start + offset);
                }
            }
            // A body starts with its number of basic blocks, and then has its constants.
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

    fn find_dormant(&mut self, group: &Record) {
        for attribute in DORMANT_ATTRIBUTES {
            let key = attribute
                .bytes()
                .take_while(|&letter| letter != b'=')
                .chain([0]);
            let key: Vec<u64> = key.map(u64::from).collect();
            let field = group
                .fields
                .windows(key.len())
                .position(|fields| fields == key);
            self.dormant_bits
                .extend(field.and_then(|field| group.bit_of(field)));
        }
    }

    /// The record starts with its name's offset and size. A function's goes on with its type, its
    /// calling convention, and whether it lacks a body. A variable's has its type, and then its address space
    /// above two flags.
    fn add_symbol(&mut self, symbol: &Record, strings: &[u8]) -> Option<()> {
        let field = |index: usize| usize::try_from(*symbol.fields.get(index)?).ok();
        let name = strings.get(field(0)?..)?.get(..field(1)?)?;
        let kind = match symbol.code {
            VARIABLE_RECORD if field(3)? >> 2 == LDS_ADDRESS_SPACE => {
                match self.empty_arrays.binary_search(&field(2)?) {
                    Ok(_) => SymbolKind::UnsizedLds,
                    Err(_) => SymbolKind::LdsVariable,
                }
            }
            VARIABLE_RECORD => SymbolKind::Variable,
            ALIAS_RECORD => SymbolKind::Alias,
            _ if field(4)? == 0 => SymbolKind::DefinedFunction,
            _ => SymbolKind::DeclaredFunction,
        };
        self.symbols.push(Symbol {
            name: String::from_utf8_lossy(name).into_owned(),
            kind,
        });
        Some(())
    }
}

fn text(fields: &[u64]) -> String {
    fields
        .iter()
        .map(|&field| char::from(field as u8))
        .collect()
}

/// The first number in `LLVM22.1.8`, `LLD 22.1.8` or `22.1.8`.
pub(crate) fn major_version(text: &str) -> Option<u32> {
    let mut numbers = text.split(|letter: char| !letter.is_ascii_digit());
    numbers.find(|number| !number.is_empty())?.parse().ok()
}

/// The record has a type, flags, and then the text and the constraints, each after its length.
/// An AGPR is `a` in a list such as `=&a,v`, or is named as in `~{a5}` and `{a[0:3]}`.
fn constrains_to_agpr(assembly: &Record) -> bool {
    let constraints = match &assembly.fields[..] {
        [_, _, length, rest @ ..] => rest.get(*length as usize..).and_then(|rest| rest.get(1..)),
        _ => None,
    };
    text(constraints.unwrap_or_default())
        .split(',')
        .any(|constraint| {
            match constraint.split_once('{') {
                Some((_, register)) => register.starts_with('a'),
                // `VA` stands for either kind of register, and `A` alone for a constant.
                None => constraint.contains('a') || constraint.contains("VA"),
            }
        })
}

/// Reads any bytes, and makes every change to them.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(bytes: &[u8]) {
    if let Some(bitcode) = Bitcode::read(bytes) {
        let mut changed = bytes.to_vec();
        bitcode.choose(Lto::Thin, &mut changed);
        bitcode.wake_attributes(&mut changed);
        LdsUsers::among(&[&bitcode]);
    }
}

#[cfg(test)]
mod tests;
