//! A zero-copy view of one AMDGPU ELF file, and the raw formats stored in it.
//!
//! Everything is bounds-checked here, once, so that later stages work on plain slices.

pub(crate) mod descriptor;
pub(crate) mod hidden;
pub(crate) mod info;
mod msgpack;
pub(crate) mod note;
pub(crate) mod relocation;

use std::borrow::Cow;

use bstr::ByteSlice;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};
use object::{SectionIndex, SymbolIndex};

use crate::parallel;
use crate::target::{Target, TargetError};

type ElfHeader = FileHeader64<LE>;

/// `SHN_AMDGPU_LDS`: an LDS variable that has no address yet.
const SECTION_OF_LDS: u16 = 0xff00;

/// Limits the total length of names, as a multiple of the file's size. Names can share bytes of a string table, so a
/// small file could expand to a huge one. Real files stay near their own size.
const MAX_EXPANSION: usize = 64;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ElfError {
    #[error("truncated or damaged ELF file: {0}")]
    Malformed(#[from] object::Error),
    #[error("damaged ELF file: {0}")]
    Damaged(&'static str),
    #[error("an ELF file for machine {0}, not for an AMD GPU")]
    Foreign(u16),
    #[error("the file has no section headers")]
    NoSections,
    #[error("its relocations are packed or lack addends, but an HSA code object's are plain RELA")]
    OtherRelocations,
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error("damaged metadata note: {0}")]
    Note(String),
    #[error("damaged .amdgpu.info section: {0}")]
    Info(&'static str),
    #[error("the descriptor of kernel `{kernel}` {problem}")]
    Descriptor {
        kernel: String,
        problem: &'static str,
    },
}

pub(crate) struct Elf<'a> {
    pub bytes: &'a [u8],
    pub target: Target,
    pub relocatable: bool,
    pub sections: Vec<Section<'a>>,
    /// `.symtab`, which a relocatable file's relocations index. Empty in a stripped file.
    pub symbols: Vec<Symbol<'a>>,
    /// `.dynsym`, which a linked file's relocations index.
    pub dynamic_symbols: Vec<Symbol<'a>>,
    pub header: &'a ElfHeader,
}

pub(crate) struct Section<'a> {
    pub name: Cow<'a, str>,
    pub address: u64,
    /// The size in memory. For `.bss`, `data` is empty whatever this size is.
    pub size: u64,
    /// Where `data` starts in the file.
    pub offset: usize,
    pub data: &'a [u8],
    pub header: &'a elf::SectionHeader64<LE>,
}

pub(crate) struct Symbol<'a> {
    pub name: Cow<'a, str>,
    pub value: u64,
    pub size: u64,
    pub place: SymbolHome,
    pub binding: Binding,
    pub is_function: bool,
    pub is_hidden: bool,
    pub is_protected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SymbolHome {
    Undefined,
    /// A valid index into `Elf::sections`.
    Section(usize),
    /// An LDS variable for the linker to place. The symbol's value is its alignment, and size 0 means dynamic LDS.
    Lds,
    Absolute,
}

/// A symbol's binding. The variants are ordered by which definition a linker prefers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Binding {
    Local,
    Weak,
    Global,
}

/// Sections that a linker keeps from only the first object with this signature.
pub(crate) struct Comdat<'e> {
    pub signature: &'e str,
    pub sections: Vec<usize>,
}

impl<'a> Elf<'a> {
    /// The target, and whether the file is relocatable, from the header alone.
    pub fn identify(bytes: &[u8]) -> Result<(Target, bool), ElfError> {
        let header = ElfHeader::parse(bytes)?;
        let machine = header.e_machine(header.endian()?);
        if machine != elf::EM_AMDGPU {
            return Err(ElfError::Foreign(machine.0));
        }
        let ident = header.e_ident();
        let target = Target::from_elf(ident.os_abi.0, ident.abi_version, header.e_flags(LE).0)?;
        Ok((target, header.e_type(LE) == elf::ET_REL))
    }

    pub fn parse(bytes: &'a [u8]) -> Result<Self, ElfError> {
        let (target, relocatable) = Self::identify(bytes)?;
        let header = ElfHeader::parse(bytes)?;
        let table = header.sections(LE, bytes)?;
        if table.is_empty() {
            return Err(ElfError::NoSections);
        }
        let mut reader = ElfParser {
            bytes,
            table,
            name_budget: bytes.len().saturating_mul(MAX_EXPANSION),
        };
        let sections = reader.sections()?;
        // Estimate the number of kernels: each exports two symbols, for its code and its descriptor.
        let kernels = table
            .symbols(LE, bytes, elf::SHT_DYNSYM)
            .map_or(0, |exports| exports.len() / 2);
        let symbols = |kind| move || { reader }.symbols(kind);
        let (symbols, dynamic_symbols) =
            parallel::both(kernels, symbols(elf::SHT_SYMTAB), symbols(elf::SHT_DYNSYM));
        Ok(Self {
            bytes,
            target,
            relocatable,
            sections,
            symbols: symbols?,
            dynamic_symbols: dynamic_symbols?,
            header,
        })
    }

    /// Whether the `.comment` sections of these files name GCC and never clang.
    pub fn are_from_gcc<'e>(files: impl Iterator<Item = &'e Self> + Clone) -> bool
    where
        'a: 'e,
    {
        let comments = files.filter_map(|file| Some(file.section_named(".comment")?.1.data));
        let mention = |compiler: &[u8]| {
            comments
                .clone()
                .any(|it| memchr::memmem::find(it, compiler).is_some())
        };
        mention(b"GCC: ") && !mention(b"clang version")
    }

    pub fn section_named(&self, name: &str) -> Option<(usize, &Section<'a>)> {
        self.sections
            .iter()
            .enumerate()
            .find(|(_, section)| section.name == name)
    }

    /// Every symbol of a linked file once, whether or not it was stripped. Exports come first.
    pub fn linked_symbols(&self) -> impl Iterator<Item = &Symbol<'a>> {
        let locals = self.symbols.iter().filter(|symbol| !symbol.is_exported());
        let exports = if self.dynamic_symbols.is_empty() {
            &self.symbols
        } else {
            &self.dynamic_symbols
        };
        exports
            .iter()
            .filter(|symbol| symbol.is_exported())
            .chain(locals)
    }

    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        let data = self.linked_symbols().filter(|symbol| !symbol.is_function);
        data.filter_map(|symbol| symbol.name.strip_suffix(descriptor::SYMBOL_SUFFIX))
    }

    pub fn comdats(&self) -> Result<Vec<Comdat<'_>>, ElfError> {
        let mut comdats = Vec::new();
        for section in &self.sections {
            let Some((flags, members)) = section.header.group(LE, self.bytes)? else {
                continue;
            };
            let signature = self
                .symbols
                .get(section.header.sh_info(LE) as usize)
                .ok_or(ElfError::Damaged("a section group names no symbol"))?;
            if flags.contains(elf::GRP_COMDAT) {
                comdats.push(Comdat {
                    signature: &signature.name,
                    sections: members.iter().map(|index| index.get(LE) as usize).collect(),
                });
            }
        }
        Ok(comdats)
    }

    /// Where `part`, which must be borrowed from this file, starts in it.
    pub fn offset_of<T: ?Sized>(&self, part: &T) -> usize {
        std::ptr::from_ref(part).addr() - self.bytes.as_ptr().addr()
    }
}

impl Section<'_> {
    pub fn is_loaded(&self) -> bool {
        self.header.sh_flags(LE).contains(elf::SHF_ALLOC)
    }

    pub fn is_code(&self) -> bool {
        self.is_loaded() && self.header.sh_flags(LE).contains(elf::SHF_EXECINSTR)
    }

    /// Whether the section holds a program's own data, rather than a table for the loader or the unwinder.
    pub fn is_plain_data(&self) -> bool {
        self.is_loaded()
            && !self.is_code()
            && self.header.sh_type(LE) == elf::SHT_PROGBITS
            && !self.name.starts_with(".eh_frame")
            && self.name != ".got"
    }

    pub fn is_constructor_array(&self) -> bool {
        let kinds = [
            elf::SHT_INIT_ARRAY,
            elf::SHT_FINI_ARRAY,
            elf::SHT_PREINIT_ARRAY,
        ];
        kinds.contains(&self.header.sh_type(LE))
            || self.name.starts_with(".ctors")
            || self.name.starts_with(".dtors")
    }

    pub fn is_note(&self) -> bool {
        self.header.sh_type(LE) == elf::SHT_NOTE
    }
}

impl Symbol<'_> {
    /// Whether this LDS symbol is global but must stay private to its object. LLVM packs a file's `static` LDS
    /// variables into one symbol, and makes the name unique with a hash of the file's strong definitions. A file with
    /// only templates has no strong definitions, so all such files use one name for different variables.
    pub fn is_unhashed_lds(&self) -> bool {
        self.place == SymbolHome::Lds && self.name == "__amdgpu_lds.__internal"
    }

    /// Whether the same name in another object would be another LDS variable.
    pub fn is_own_lds(&self) -> bool {
        self.binding == Binding::Local || self.is_unhashed_lds()
    }

    pub fn is_exported(&self) -> bool {
        self.binding != Binding::Local && !self.is_hidden
    }
}

#[derive(Clone, Copy)]
struct ElfParser<'a> {
    bytes: &'a [u8],
    table: SectionTable<'a, ElfHeader>,
    name_budget: usize,
}

impl<'a> ElfParser<'a> {
    fn name(&mut self, name: &'a [u8]) -> Result<Cow<'a, str>, ElfError> {
        self.name_budget = self
            .name_budget
            .checked_sub(name.len())
            .ok_or(ElfError::Damaged("its names overlap many times over"))?;
        Ok(name.to_str_lossy())
    }

    fn sections(&mut self) -> Result<Vec<Section<'a>>, ElfError> {
        let mut unclaimed = self.bytes.len();
        let mut sections = Vec::with_capacity(self.table.len());
        for header in self.table.iter() {
            let data = header.data(LE, self.bytes)?;
            unclaimed = unclaimed
                .checked_sub(data.len())
                .ok_or(ElfError::Damaged("its sections overlap"))?;
            let (address, size) = (header.sh_addr(LE), header.sh_size(LE));
            if address.checked_add(size).is_none_or(|end| end >> 56 != 0) {
                return Err(ElfError::Damaged("a section lies beyond the address space"));
            }
            sections.push(Section {
                name: self.name(self.table.section_name(LE, header)?)?,
                address,
                size,
                offset: header.sh_offset(LE) as usize,
                data,
                header,
            });
        }
        Ok(sections)
    }

    fn symbols(&mut self, kind: elf::SectionType) -> Result<Vec<Symbol<'a>>, ElfError> {
        let table = self.table.symbols(LE, self.bytes, kind)?;
        let mut symbols = Vec::with_capacity(table.len());
        for (index, raw) in table.iter().enumerate() {
            let place = match table.symbol_section(LE, raw, SymbolIndex(index))? {
                Some(SectionIndex(section)) if section < self.table.len() => {
                    SymbolHome::Section(section)
                }
                Some(_) => return Err(ElfError::Damaged("a symbol lies in no section")),
                None if raw.is_undefined(LE) => SymbolHome::Undefined,
                None if raw.st_shndx(LE).0 == SECTION_OF_LDS => SymbolHome::Lds,
                None => SymbolHome::Absolute,
            };
            symbols.push(Symbol {
                name: self.name(table.symbol_name(LE, raw)?)?,
                value: raw.st_value(LE),
                size: raw.st_size(LE),
                place,
                binding: match raw.st_bind() {
                    elf::STB_LOCAL => Binding::Local,
                    elf::STB_WEAK => Binding::Weak,
                    _ => Binding::Global,
                },
                is_function: raw.st_type() == elf::STT_FUNC,
                is_hidden: matches!(raw.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL),
                is_protected: raw.st_visibility() == elf::STV_PROTECTED,
            });
        }
        Ok(symbols)
    }
}
