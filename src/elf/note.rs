//! The metadata note: a MessagePack map whose `amdhsa.kernels` has an entry for each kernel.
//!
//! Nothing is decoded into a tree. Readers pick out a few keys, and the writer copies the bytes of
//! all the others, so that keys it does not know survive exactly.

use std::borrow::Cow;
use std::sync::LazyLock;

use bstr::ByteSlice;
use memchr::memmem::Finder;
use object::LittleEndian as LE;
use object::read::elf::SectionHeader;
use rmp::decode::{read_array_len, read_bool, read_int, read_map_len};
use serde::{Deserialize, Serialize};

use super::hidden::HiddenBlock;
use super::msgpack::{consumed, damaged, string, take_key, take_value};
use super::{Elf, ElfError};
use crate::target::CodeObjectVersion;

/// An ELF note header: `n_namesz`, `n_descsz` and `n_type`.
const HEADER_SIZE: usize = 12;
/// A lower bound on the size of a real kernel entry. It keeps a damaged count from reserving much memory.
const SHORT_ENTRY: usize = 256;
const OWNER: &[u8] = b"AMDGPU";
const NT_AMDGPU_METADATA: u32 = 32;
/// The owner and type of an empty note that kdlink adds when it merges notes. This mark shows that the file comes from
/// several compilations, which the number of metadata notes no longer does.
pub(crate) const MERGED_MARK: (&[u8], u32) = (b"kdlink", 1);

static DYNAMIC_LDS_ARGUMENT: LazyLock<Finder> =
    LazyLock::new(|| Finder::new("hidden_dynamic_lds_size"));

pub(crate) const LDS_ARGUMENT_KIND: &str = "dynamic_shared_pointer";
static LDS_ARGUMENT: LazyLock<Finder> = LazyLock::new(|| Finder::new(LDS_ARGUMENT_KIND));

pub(crate) mod key {
    pub(crate) const KERNELS: &[u8] = b"amdhsa.kernels";
    pub(crate) const PRINTF: &[u8] = b"amdhsa.printf";
    pub(crate) const VERSION: &[u8] = b"amdhsa.version";
    pub(crate) const SYMBOL: &[u8] = b".symbol";
    pub(crate) const ARGUMENTS: &[u8] = b".args";
    pub(crate) const ARGUMENT_KIND: &[u8] = b".value_kind";
    pub(crate) const ARGUMENT_OFFSET: &[u8] = b".offset";
    pub(crate) const ARGUMENT_SIZE: &[u8] = b".size";
    pub(crate) const ARGUMENT_SEGMENT_SIZE: &[u8] = b".kernarg_segment_size";
    pub(crate) const VGPRS: &[u8] = b".vgpr_count";
    pub(crate) const AGPRS: &[u8] = b".agpr_count";
    pub(crate) const SGPRS: &[u8] = b".sgpr_count";
    pub(crate) const SPILLED_VGPRS: &[u8] = b".vgpr_spill_count";
    pub(crate) const SPILLED_SGPRS: &[u8] = b".sgpr_spill_count";
    pub(crate) const SCRATCH: &[u8] = b".private_segment_fixed_size";
    pub(crate) const LDS: &[u8] = b".group_segment_fixed_size";
    pub(crate) const DYNAMIC_STACK: &[u8] = b".uses_dynamic_stack";
    pub(crate) const MAX_WORKGROUP_SIZE: &[u8] = b".max_flat_workgroup_size";
    pub(crate) const WORKGROUP_SIZE: &[u8] = b".reqd_workgroup_size";
}

/// What a note says of one kernel. A key that is absent counts as zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct NoteFigures {
    /// VGPRs and AGPRs combined, as the descriptor counts them.
    pub total_vgprs: u32,
    pub agprs: u32,
    /// The SGPR count, with the extra ones reserved for VCC, flat scratch and XNACK.
    pub sgprs: u32,
    pub scratch: u32,
    pub dynamic_stack: bool,
    pub lds: u32,
    pub max_workgroup_size: Option<u32>,
    /// The only work-group size that the kernel may be launched with, if it has one.
    pub workgroup_size: Option<u32>,
    /// Whether the kernel's compiler saw it use `extern __shared__`.
    pub dynamic_lds: bool,
    /// Whether an argument is an OpenCL `__local` pointer, whose LDS is sized at launch.
    pub has_lds_argument: bool,
    pub spills: Option<Spills>,
}

/// How many registers the compiler spilled in the kernel's own code. Spills in its callees are not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spills {
    /// VGPRs spilled to scratch or to AGPRs.
    pub vgprs: u32,
    /// SGPRs spilled, usually to the lanes of VGPRs.
    pub sgprs: u32,
}

impl Spills {
    /// Combines a note's VGPR and SGPR spill counts. `None` if the note has neither.
    pub(crate) fn of(vgprs: Option<u32>, sgprs: Option<u32>) -> Option<Self> {
        vgprs.or(sgprs).map(|_| Self {
            vgprs: vgprs.unwrap_or(0),
            sgprs: sgprs.unwrap_or(0),
        })
    }

    pub(crate) fn total(self) -> u64 {
        u64::from(self.vgprs) + u64::from(self.sgprs)
    }
}

pub(crate) struct Metadata<'a> {
    /// The index of the section that holds the note.
    pub section: usize,
    /// Where the note's header starts in the file.
    pub header_offset: usize,
    /// The note's descriptor: the MessagePack document.
    pub document: &'a [u8],
    /// The document's keys and values, in order.
    pub pairs: Vec<Pair<'a>>,
    pub kernels: Vec<KernelEntry<'a>>,
    pub version: Option<[u32; 2]>,
    /// The entries of `amdhsa.printf`.
    pub printf: Option<Vec<&'a [u8]>>,
}

/// One entry of a kernel's `.args`.
pub(crate) struct Argument<'a> {
    pub kind: &'a [u8],
    pub offset: u32,
    /// The argument's whole MessagePack map, still encoded.
    pub bytes: &'a [u8],
}

pub(crate) struct KernelEntry<'a> {
    /// The name of the descriptor's symbol.
    pub symbol: Cow<'a, str>,
    pub noted: NoteFigures,
    pub arguments: EncodedArguments<'a>,
    /// The kernel's whole MessagePack map, still encoded.
    pub bytes: &'a [u8],
}

/// A key of a map and its still encoded value.
pub(crate) struct Pair<'a> {
    /// The key's text. Empty if the key is not a string.
    pub key: &'a [u8],
    pub value: &'a [u8],
    /// The encoded key and value together.
    pub bytes: &'a [u8],
}

impl<'a> Elf<'a> {
    /// The metadata notes, in file order. lld leaves one for each input.
    pub fn metadata(&self) -> Result<Vec<Metadata<'a>>, ElfError> {
        let mut found = Vec::new();
        for (index, section) in self.sections.iter().enumerate() {
            let Some(mut notes) = section.header.notes(LE, self.bytes)? else {
                continue;
            };
            while let Some(note) = notes.next()? {
                if note.name() == OWNER && note.n_type(LE).0 == NT_AMDGPU_METADATA {
                    let header_offset = self.offset_of(note.name_bytes()) - HEADER_SIZE;
                    found.push(Metadata::parse(index, header_offset, note.desc())?);
                }
            }
        }
        Ok(found)
    }

    /// Whether the file comes from one compilation. Every compilation writes one note and lld keeps them all, so the
    /// test is for a single note that kdlink did not merge from several.
    pub fn is_one_compilation(&self, notes: &[Metadata]) -> bool {
        notes.len() == 1 && !self.has_merged_mark()
    }

    pub fn has_merged_mark(&self) -> bool {
        let lists = self
            .sections
            .iter()
            .filter_map(|section| section.header.notes(LE, self.bytes).ok()?);
        lists
            .flat_map(|notes| notes.map_while(Result::ok))
            .any(|note| (note.name(), note.n_type(LE).0) == MERGED_MARK)
    }
}

impl<'a> Metadata<'a> {
    fn parse(section: usize, header_offset: usize, document: &'a [u8]) -> Result<Self, ElfError> {
        let mut metadata = Self {
            section,
            header_offset,
            document,
            pairs: Vec::new(),
            kernels: Vec::new(),
            version: None,
            printf: None,
        };
        let mut rest = document;
        for _ in 0..read_map_len(&mut rest).map_err(|_| damaged("it is not a map"))? {
            let start = rest;
            let key = take_key(&mut rest)?;
            let value_start = rest;
            match key {
                key::KERNELS => metadata.kernels = take_kernels(&mut rest)?,
                key::VERSION => metadata.version = version(take_value(&mut rest)?),
                key::PRINTF => metadata.printf = Some(take_strings(&mut rest)?),
                _ => _ = take_value(&mut rest)?,
            }
            metadata.pairs.push(Pair {
                key,
                value: consumed(value_start, rest),
                bytes: consumed(start, rest),
            });
        }
        Ok(metadata)
    }
}

fn version(mut value: &[u8]) -> Option<[u32; 2]> {
    read_array_len(&mut value).ok()?;
    Some([read_int(&mut value).ok()?, read_int(&mut value).ok()?])
}

fn take_strings<'a>(rest: &mut &'a [u8]) -> Result<Vec<&'a [u8]>, ElfError> {
    let wrong = || damaged("amdhsa.printf is not a list of strings");
    let count = read_array_len(rest).map_err(|_| wrong())?;
    (0..count)
        .map(|_| string(take_value(rest)?).ok_or_else(wrong))
        .collect()
}

pub(crate) fn arguments(mut list: &[u8]) -> Result<Vec<Argument<'_>>, ElfError> {
    let count = read_array_len(&mut list).map_err(|_| damaged(".args is not a list"))?;
    let take_argument = |_| {
        let (start, mut kind, mut offset) = (list, None, None);
        take_map(&mut list, |Pair { key, mut value, .. }| {
            match key {
                key::ARGUMENT_KIND => kind = string(value),
                key::ARGUMENT_OFFSET => offset = read_int(&mut value).ok(),
                _ => {}
            }
            Ok(())
        })?;
        Ok(Argument {
            kind: kind.unwrap_or_default(),
            offset: offset.unwrap_or(0),
            bytes: consumed(start, list),
        })
    };
    (0..count).map(take_argument).collect()
}

/// A kernel's `.args`, still encoded, and its `.kernarg_segment_size`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct EncodedArguments<'a> {
    list: Option<&'a [u8]>,
    segment_size: u32,
}

impl EncodedArguments<'_> {
    pub fn hidden_block(self, version: CodeObjectVersion) -> Result<HiddenBlock, ElfError> {
        let listed = self.list.map(arguments).transpose()?.unwrap_or_default();
        let listed = listed
            .iter()
            .map(|argument| (argument.kind, argument.offset));
        Ok(HiddenBlock::of(listed, self.segment_size, version))
    }
}

fn take_kernels<'a>(rest: &mut &'a [u8]) -> Result<Vec<KernelEntry<'a>>, ElfError> {
    let count = read_array_len(rest).map_err(|_| damaged("amdhsa.kernels is not a list"))?;
    let mut arguments = ArgumentList::default();
    let mut kernels = Vec::with_capacity((count as usize).min(rest.len() / SHORT_ENTRY));
    for _ in 0..count {
        kernels.push(take_kernel(rest, &mut arguments)?);
    }
    Ok(kernels)
}

/// Caches the last `.args` list read: these lists are most of a note, and a template's instances often repeat one.
#[derive(Default)]
struct ArgumentList<'a> {
    bytes: &'a [u8],
    dynamic_lds: bool,
    has_lds_argument: bool,
}

impl<'a> ArgumentList<'a> {
    /// Consumes the list at the start of `rest`, and skips parsing if it repeats the previous list. Comparing a prefix
    /// is enough, because no MessagePack value is a prefix of another.
    fn take(&mut self, rest: &mut &'a [u8]) -> Result<(), ElfError> {
        match rest
            .strip_prefix(self.bytes)
            .filter(|_| !self.bytes.is_empty())
        {
            Some(after) => *rest = after,
            None => {
                let bytes = take_value(rest)?;
                *self = Self {
                    bytes,
                    dynamic_lds: DYNAMIC_LDS_ARGUMENT.find(bytes).is_some(),
                    has_lds_argument: LDS_ARGUMENT.find(bytes).is_some(),
                };
            }
        }
        Ok(())
    }
}

/// Parses the kernel entry that starts `rest`. `arguments` caches the previous kernel's `.args`, and is updated.
fn take_kernel<'a>(
    rest: &mut &'a [u8],
    arguments: &mut ArgumentList<'a>,
) -> Result<KernelEntry<'a>, ElfError> {
    let start = *rest;
    let mut symbol = None;
    let mut noted = NoteFigures::default();
    let (mut spilled_vgprs, mut spilled_sgprs) = (None, None);
    let (mut argument_list, mut segment_size) = (None, 0);
    for _ in 0..take_map_length(rest)? {
        let key = take_key(rest)?;
        if key == key::ARGUMENTS {
            arguments.take(rest)?;
            argument_list = Some(arguments.bytes);
            noted.dynamic_lds = arguments.dynamic_lds;
            noted.has_lds_argument = arguments.has_lds_argument;
            continue;
        }
        let mut value = take_value(rest)?;
        let wrong = || {
            damaged(&format!(
                "{} has a wrong value",
                String::from_utf8_lossy(key)
            ))
        };
        let number = |value: &mut &[u8]| read_int::<u32, _>(value).map_err(|_| wrong());
        match key {
            key::SYMBOL => symbol = Some(string(value).ok_or_else(wrong)?),
            key::VGPRS => noted.total_vgprs = number(&mut value)?,
            key::AGPRS => noted.agprs = number(&mut value)?,
            key::SGPRS => noted.sgprs = number(&mut value)?,
            // No runtime reads these, so a wrong value is no reason to refuse the file.
            key::SPILLED_VGPRS => spilled_vgprs = number(&mut value).ok(),
            key::SPILLED_SGPRS => spilled_sgprs = number(&mut value).ok(),
            key::SCRATCH => noted.scratch = number(&mut value)?,
            key::LDS => noted.lds = number(&mut value)?,
            key::DYNAMIC_STACK => {
                // If the assembly source spells the flag as a number, the assembler stores a number.
                noted.dynamic_stack = read_bool(&mut { value })
                    .or_else(|_| number(&mut value).map(|flag| flag != 0))?;
            }
            key::MAX_WORKGROUP_SIZE => noted.max_workgroup_size = Some(number(&mut value)?),
            key::WORKGROUP_SIZE => {
                let mut size = 1u32;
                for _ in 0..read_array_len(&mut value).map_err(|_| wrong())? {
                    size = size.saturating_mul(number(&mut value)?);
                }
                noted.workgroup_size = (size != 0).then_some(size);
            }
            key::ARGUMENT_SEGMENT_SIZE => segment_size = read_int(&mut value).unwrap_or(0),
            _ => {}
        }
    }
    noted.spills = Spills::of(spilled_vgprs, spilled_sgprs);
    Ok(KernelEntry {
        symbol: symbol
            .ok_or_else(|| damaged("a kernel has no .symbol"))?
            .to_str_lossy(),
        noted,
        arguments: EncodedArguments {
            list: argument_list,
            segment_size,
        },
        bytes: consumed(start, rest),
    })
}

/// Consumes the map at the start of `rest`, and passes each of its pairs to `visit`.
pub(crate) fn take_map<'a>(
    rest: &mut &'a [u8],
    mut visit: impl FnMut(Pair<'a>) -> Result<(), ElfError>,
) -> Result<(), ElfError> {
    for _ in 0..take_map_length(rest)? {
        let start = *rest;
        visit(Pair {
            key: take_key(rest)?,
            value: take_value(rest)?,
            bytes: consumed(start, rest),
        })?;
    }
    Ok(())
}

fn take_map_length(rest: &mut &[u8]) -> Result<u32, ElfError> {
    read_map_len(rest).map_err(|_| damaged("a kernel's entry is not a map"))
}
