//! A program as one address space, whether a linker made it or not.
//!
//! In an image every function, GOT slot and undefined symbol has an address and every relocation
//! is applied, so the readers after this need not tell linked files from relocatable ones.
//!
//! | File | Job |
//! | --- | --- |
//! | `draft` | An image while it is built. A finished one never changes |
//! | `definitions` | The one pass that decides which function each symbol, descriptor and record is about |
//! | `linked`, `relocated` | Fill a draft from a linked file, or from relocatable objects |
//! | `records` | Reads `.amdgpu.info`, and the records that `link` kept |
//! | `notes`, `entries` | What is wrong with a linked file's notes, and which entry is each kernel's own |
//! | `resolve` | Symbol resolution for objects, without a linker |
//! | `placement` | Where each object's sections went, and which copy each name means |
//! | `units` | Which object each piece of code came from |

mod attach;
mod definitions;
mod draft;
mod entries;
mod linked;
mod notes;
mod placement;
mod records;
mod relocated;
mod resolve;
mod units;

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use definitions::Definition;
pub(crate) use notes::colliding_formats;
pub(crate) use placement::{Object, ObjectError, Placed, Placement, UnreadInput};
pub(crate) use records::{Record, RecordedFigures};
pub(crate) use resolve::resolve;

use crate::elf::descriptor::Descriptor;
use crate::elf::{Elf, ElfError, Symbol};
use crate::program::{Granted, NoteSite, Remark, Unit, UnitId};
use crate::target::{Launch, Target, Wave};

/// Undefined symbols get addresses from here on, above any section.
const FIRST_IMPORT: u64 = 1 << 60;
/// The distance between imports' addresses: so large that an offset from one import does not land on the next.
const IMPORT_STRIDE: u64 = 1 << 32;
/// The address that a linker gives to a hidden weak symbol that stays undefined.
pub(crate) const ABSENT: u64 = 0;

pub(crate) struct Image<'a> {
    pub target: Target,
    /// The executable sections, by address.
    pub code: Vec<Segment<'a>>,
    /// The functions that symbols, descriptors and records define, sorted by address.
    definitions: Vec<Definition<'a>>,
    /// The kernel descriptors, in the order of their functions in `definitions`.
    pub kernels: Vec<KernelSite<'a>>,
    /// The per-function resource records of the objects' `.amdgpu.info`, or of a linked file's `.kdlink.info`.
    pub records: Vec<Record<'a>>,
    pub imports: Vec<Import<'a>>,
    /// Maps the address of each GOT slot to the address that the slot holds.
    pub slots: FxHashMap<u64, u64>,
    /// Which of `units`, the input objects, each piece of data came from, by address.
    data_inputs: Vec<InputSection>,
    /// Addresses stored in data, by where they are stored.
    pub pointers: Vec<Pointer>,
    /// PC-relative values in data whose relocations refer to code, such as the entries of a relative jump table.
    pub distances: Vec<Distance>,
    /// A linked file's data. Its static relocations are gone, so it may hold relative pointers that nothing marks.
    pub bare_data: Vec<Segment<'a>>,
    /// The parts of `bare_data` that need no search, because their relative pointers are already known.
    pub explained: Vec<Range<u64>>,
    /// The arrays whose bounds the linker defines, such as `.init_array`.
    pub linker_arrays: Vec<Range<u64>>,
    /// The data objects that could be tables of function pointers, by address.
    pub tables: Vec<Range<u64>>,
    pub vtables: Vec<Range<u64>>,
    /// Which of `units` each piece of code came from, by address. Empty for a file that kdlink did not link.
    pub inputs: Vec<InputSection>,
    /// The objects in the order of `Placement::objects`, and then any other source of code.
    pub units: Vec<Unit>,
    /// Whether the notes show that the whole file comes from one compilation.
    pub is_one_compilation: bool,
    /// Where each metadata note of a linked file starts. Empty if kdlink has merged some.
    pub note_offsets: Vec<usize>,
    /// Whether GCC compiled the code. GCC's functions return through `s[18:19]` and keep their stack outside scratch.
    pub is_from_gcc: bool,
    pub has_printf_table: bool,
    /// Whether the input objects leave LDS variables or named barriers for the linker to place.
    pub has_link_time_variables: bool,
    /// The file offsets of the note entries of kernel definitions that lld discarded in this link.
    pub dropped_entries: Vec<usize>,
    /// What is wrong with the metadata notes of a linked file.
    pub remarks: Vec<Remark>,
    /// The wave size that a unit's kernels share, if any. The key `None` stands for all kernels of the image.
    waves: FxHashMap<Option<UnitId>, Option<Wave>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Binary<'l> {
    pub image: &'l Image<'l>,
    pub files: Files<'l>,
}

#[derive(Clone, Copy)]
pub(crate) enum Files<'l> {
    Linked(&'l Elf<'l>),
    Objects(&'l Placement<'l>),
}

pub(crate) struct Segment<'a> {
    pub address: u64,
    pub bytes: Cow<'a, [u8]>,
}

pub(crate) struct KernelSite<'a> {
    pub name: &'a str,
    pub entry: u64,
    pub launch: Launch,
    pub granted: Granted,
    pub is_exported: bool,
    pub descriptor: Descriptor,
    pub descriptor_offset: usize,
    descriptor_address: u64,
    pub notes: Vec<NoteSite<'a>>,
}

pub(crate) struct Import<'a> {
    pub name: &'a str,
    pub weak: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Pointer {
    pub at: u64,
    pub to: u64,
}

/// A relative pointer stored at `at`: adding `value` to some unknown base address gives an address in code.
#[derive(Clone, Copy)]
pub(crate) struct Distance {
    pub at: u64,
    pub value: i64,
}

pub(crate) struct InputSection {
    pub range: Range<u64>,
    pub unit: UnitId,
}

impl InputSection {
    fn holding(address: u64, sorted: &[Self]) -> Option<&Self> {
        let input = sorted.get(sorted.partition_point(|input| input.range.end <= address))?;
        input.range.contains(&address).then_some(input)
    }
}

impl KernelSite<'_> {
    fn damaged(&self, problem: &'static str) -> ElfError {
        let kernel = self.name.to_owned();
        ElfError::Descriptor { kernel, problem }
    }
}

impl<'a> Image<'a> {
    /// The code from `address` to the end of its section.
    pub fn code_at(&self, address: u64) -> Option<&[u8]> {
        let after = self
            .code
            .partition_point(|segment| segment.address <= address);
        let segment = &self.code[after.checked_sub(1)?];
        let rest = segment
            .bytes
            .get(usize::try_from(address - segment.address).ok()?..)?;
        (!rest.is_empty()).then_some(rest)
    }

    pub fn definitions(&self) -> impl Iterator<Item = (DefinitionId, &Definition<'a>)> {
        (0..).map(DefinitionId).zip(&self.definitions)
    }

    /// The definition to which a call of `address` goes.
    pub fn definition_at(&self, address: u64) -> Option<DefinitionId> {
        let after = self
            .definitions
            .partition_point(|it| it.position <= address);
        let last = DefinitionId(after.checked_sub(1)?);
        (self[last].body?.address == address).then_some(last)
    }

    pub fn kernels_of(&self, id: DefinitionId) -> &[KernelSite<'a>] {
        &self.kernels[self[id].kernels.clone()]
    }

    pub fn import_at(&self, address: u64) -> Option<&Import<'a>> {
        let index = address.checked_sub(FIRST_IMPORT)? / IMPORT_STRIDE;
        self.imports.get(usize::try_from(index).ok()?)
    }

    pub fn input_at(&self, code: u64) -> Option<&InputSection> {
        InputSection::holding(code, &self.inputs)
    }

    pub fn unit_at(&self, code: u64) -> Option<UnitId> {
        Some(self.input_at(code)?.unit)
    }

    pub fn unit_of_data(&self, address: u64) -> Option<UnitId> {
        Some(InputSection::holding(address, &self.data_inputs)?.unit)
    }

    /// The wave size that all kernels share in the unit that holds `address`, if there is one.
    pub fn wave_of_unit(&self, address: u64) -> Option<Wave> {
        *self.waves.get(&Some(self.unit_at(address)?))?
    }

    /// The wave size of the unit that holds `address`, or else the one that all kernels of the image share.
    pub fn likely_wave(&self, address: u64) -> Option<Wave> {
        self.wave_of_unit(address)
            .or_else(|| *self.waves.get(&None)?)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DefinitionId(pub usize);

impl<'a> std::ops::Index<DefinitionId> for Image<'a> {
    type Output = Definition<'a>;

    fn index(&self, id: DefinitionId) -> &Self::Output {
        &self.definitions[id.0]
    }
}

/// Whether a linker defines this name, as a bound of some section.
pub(crate) fn is_linker_defined(name: &str) -> bool {
    let array = name.strip_suffix("_start").or(name.strip_suffix("_end"));
    matches!(
        array,
        Some("__init_array" | "__fini_array" | "__preinit_array")
    ) || name.starts_with("__start_")
        || name.starts_with("__stop_")
}

/// Whether an undefined symbol may be a function. It has no type, so only well-known names of data are ruled out.
pub(crate) fn may_name_a_function(name: &str) -> bool {
    let type_information = ["_ZTI", "_ZTS", "_ZTVN10__cxxabiv1", "__dso_handle"];
    !is_linker_defined(name)
        && !type_information
            .iter()
            .any(|prefix| name.starts_with(prefix))
}

/// The sections that some code refers to through a `__start_SECTION` symbol.
fn bounded_sections<'s>(symbols: impl Iterator<Item = &'s Symbol<'s>>) -> FxHashSet<&'s str> {
    symbols
        .filter_map(|symbol| symbol.name.strip_prefix("__start_"))
        .collect()
}

/// Sorts `ranges` and merges those that overlap, as [`covers`] needs. Ranges that only touch stay apart.
pub(crate) fn merge_overlapping(ranges: &mut Vec<Range<u64>>) {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, before| {
        let overlaps = next.start < before.end;
        if overlaps {
            before.end = before.end.max(next.end);
        }
        overlaps
    });
}

/// Whether one of `ranges`, which are in order of their starts, holds `address`.
pub(crate) fn covers(ranges: &[Range<u64>], address: u64) -> bool {
    let after = ranges.partition_point(|range| range.start <= address);
    ranges[..after]
        .last()
        .is_some_and(|range| range.contains(&address))
}
