//! A program as one address space, whether a linker made it or not.
//!
//! In an image every function, GOT slot and undefined symbol has an address and every relocation
//! is applied, so the readers after this need not tell linked files from relocatable ones.
//!
//! | File | Job |
//! | --- | --- |
//! | `linked` | The image of a linked file |
//! | `empty` | Kernels whose address belongs to another function |
//! | `notes` | What is wrong with a linked file's metadata notes |
//! | `resolve` | Symbol resolution for objects, without a linker |
//! | `placement` | Where each object's sections went, and which definition each name means |
//! | `relocated` | The image of relocatable objects |
//! | `units` | Which object each piece of code came from |

mod empty;
mod linked;
mod notes;
mod placement;
mod relocated;
mod resolve;
mod units;

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

pub(crate) use notes::colliding_formats;
pub(crate) use placement::{Object, ObjectError, Placed, Placement, UnreadInput};
pub(crate) use resolve::resolve;

use crate::elf::descriptor::{self, Descriptor};
use crate::elf::note::Metadata;
use crate::elf::{Binding, Elf, ElfError, Symbol, SymbolHome};
use crate::program::launch_of;
use crate::program::{Granted, NoteSite, Remark, Unit, UnitId};
use crate::target::{Launch, Target, Wave};

/// Undefined symbols get addresses from here on, above any section.
const FIRST_IMPORT: u64 = 1 << 60;
/// Far enough apart that an offset from one import does not land on the next.
const IMPORT_STRIDE: u64 = 1 << 32;
/// What a linker makes of a hidden weak symbol that stays undefined.
pub(crate) const ABSENT: u64 = 0;

pub(crate) struct Image<'a> {
    pub target: Target,
    /// The executable sections, by address.
    pub code: Vec<Segment<'a>>,
    /// The symbols inside `code`, by address, and at each address the best name first.
    pub symbols: Vec<CodeSymbol<'a>>,
    /// By entry address, and at each address the empty ones first.
    pub kernels: Vec<KernelSite<'a>>,
    pub imports: Vec<Import<'a>>,
    /// What each GOT slot holds.
    pub slots: FxHashMap<u64, u64>,
    /// Which unit each piece of data came from, by address.
    pub data_inputs: Vec<InputSection>,
    /// Addresses stored in data, by where they are stored.
    pub pointers: Vec<Pointer>,
    /// Values in data that a relocation makes the distance from somewhere to code.
    pub distances: Vec<Distance>,
    /// Data that has lost its relocations, and so may hold such distances unmarked.
    pub bare_data: Vec<Segment<'a>>,
    /// The parts of `bare_data` that need no search, because any distance in them is already in
    /// `distances`.
    pub explained: Vec<Range<u64>>,
    /// The arrays whose bounds the linker defines, such as `.init_array`.
    pub linker_arrays: Vec<Range<u64>>,
    /// The data objects that could be tables of function pointers, by address.
    pub tables: Vec<Range<u64>>,
    /// The virtual tables of C++ classes.
    pub vtables: Vec<Range<u64>>,
    /// Frames from `.stack_sizes`, by function address.
    pub stack_sizes: FxHashMap<u64, u32>,
    /// Where the code came from, by address. Empty for a file that someone else linked.
    pub inputs: Vec<InputSection>,
    /// The objects in the order of `Placement::objects`, and then any other source of code.
    pub units: Vec<Unit>,
    /// Whether the whole file is evidently the work of one run of a compiler.
    pub is_one_compilation: bool,
    /// Where each metadata note of a linked file starts. Empty if kdlink has merged some.
    pub note_offsets: Vec<usize>,
    pub has_printf_table: bool,
    /// Whether its objects leave LDS variables or named barriers for the linker to place.
    pub has_link_time_variables: bool,
    /// The code that may stand for several functions, not all of whose frames are on record. By address.
    partly_recorded: Vec<Range<u64>>,
    /// What is wrong with the metadata notes of a linked file.
    pub remarks: Vec<Remark>,
    /// The wave size of each unit's kernels, and under `None` of all, where they agree.
    waves: FxHashMap<Option<UnitId>, Option<Wave>>,
}

/// An image and the ELF files behind it.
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

pub(crate) struct CodeSymbol<'a> {
    /// Empty for a function that only `.amdgpu.info` knows of.
    pub name: &'a str,
    pub address: u64,
    /// Usually 0 in hand-written code.
    pub size: u64,
    /// Otherwise it is a label, which may or may not start a function.
    pub is_function: bool,
    pub exported: bool,
    /// Whether it is local with default visibility, as a `static` is and a hidden global is not.
    pub looks_static: bool,
    pub binding: Binding,
}

pub(crate) struct KernelSite<'a> {
    pub name: &'a str,
    pub entry: u64,
    /// Whether it has no instruction, and the code at `entry` is another function's.
    pub is_empty: bool,
    pub launch: Launch,
    pub granted: Granted,
    pub is_exported: bool,
    pub descriptor: Descriptor,
    pub descriptor_offset: usize,
    descriptor_address: u64,
    is_weak: bool,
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

/// A value that is stored at `at`, and leads to code when it is added to some address.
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
        let index = sorted.partition_point(|input| input.range.end <= address);
        sorted
            .get(index)
            .filter(|input| input.range.contains(&address))
    }
}

type NotesBySymbol<'m, 'a> = FxHashMap<&'m str, Vec<NoteSite<'a>>>;

impl<'a> Image<'a> {
    fn new(target: Target) -> Self {
        Self {
            target,
            code: Vec::new(),
            symbols: Vec::new(),
            kernels: Vec::new(),
            imports: Vec::new(),
            slots: FxHashMap::default(),
            pointers: Vec::new(),
            tables: Vec::new(),
            stack_sizes: FxHashMap::default(),
            inputs: Vec::new(),
            data_inputs: Vec::new(),
            units: Vec::new(),
            distances: Vec::new(),
            bare_data: Vec::new(),
            explained: Vec::new(),
            linker_arrays: Vec::new(),
            vtables: Vec::new(),
            is_one_compilation: false,
            note_offsets: Vec::new(),
            has_printf_table: false,
            has_link_time_variables: false,
            partly_recorded: Vec::new(),
            remarks: Vec::new(),
            waves: FxHashMap::default(),
        }
    }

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

    pub fn symbols_at(&self, address: u64) -> &[CodeSymbol<'a>] {
        let start = self
            .symbols
            .partition_point(|symbol| symbol.address < address);
        let rest = &self.symbols[start..];
        &rest[..rest.partition_point(|symbol| symbol.address == address)]
    }

    pub fn import_at(&self, address: u64) -> Option<&Import<'a>> {
        let index = address.checked_sub(FIRST_IMPORT)? / IMPORT_STRIDE;
        self.imports.get(usize::try_from(index).ok()?)
    }

    pub fn input_at(&self, address: u64) -> Option<&InputSection> {
        InputSection::holding(address, &self.inputs)
    }

    pub fn unit_of_data(&self, address: u64) -> Option<UnitId> {
        Some(InputSection::holding(address, &self.data_inputs)?.unit)
    }

    pub fn is_partly_recorded(&self, address: u64) -> bool {
        covers(&self.partly_recorded, address)
    }

    /// The wave size of the kernels that were compiled together with the code at `address`, if they
    /// agree.
    pub fn wave_of_unit(&self, address: u64) -> Option<Wave> {
        *self.waves.get(&Some(self.input_at(address)?.unit))?
    }

    /// The same, or failing that, of all kernels.
    pub fn likely_wave(&self, address: u64) -> Option<Wave> {
        self.wave_of_unit(address)
            .or_else(|| *self.waves.get(&None)?)
    }

    /// The table that holds `address`, as the addresses stored in it.
    pub fn table_at(&self, address: u64) -> &[Pointer] {
        let after = self.tables.partition_point(|table| table.start <= address);
        match after.checked_sub(1).map(|index| &self.tables[index]) {
            Some(table) if table.contains(&address) => self.pointers_in(table),
            _ => &[],
        }
    }

    pub fn pointers_in(&self, data: &Range<u64>) -> &[Pointer] {
        let position = |end| self.pointers.partition_point(|pointer| pointer.at < end);
        &self.pointers[position(data.start)..position(data.end)]
    }

    /// Puts everything in the order that the look-ups rely on.
    pub fn index(&mut self) {
        self.code.sort_by_key(|segment| segment.address);
        self.symbols.sort_by_key(|symbol| {
            let quality = (symbol.is_function, !symbol.name.is_empty(), symbol.binding);
            (symbol.address, std::cmp::Reverse(quality), symbol.name)
        });
        self.mark_empty_kernels();
        self.drop_frames_of_empty_kernels();
        self.kernels
            .sort_by_cached_key(|kernel| (kernel.entry, !kernel.is_empty, kernel.name));
        self.pointers.sort_by_key(|pointer| pointer.at);
        self.tables.sort_by_key(|table| table.start);

        // A descriptor lies within its section, and must not hide the rest of it from a search.
        merge_overlapping(&mut self.explained);
        self.inputs.sort_by_key(|input| input.range.start);
        for kernel in &self.kernels {
            for group in [self.unit_of_kernel(kernel), None] {
                let wave = self.waves.entry(group).or_insert(Some(kernel.launch.wave));
                *wave = wave.filter(|&wave| wave == kernel.launch.wave);
            }
        }
    }

    fn add_import(&mut self, name: &'a str, weak: bool) -> u64 {
        self.imports.push(Import { name, weak });
        FIRST_IMPORT + (self.imports.len() as u64 - 1) * IMPORT_STRIDE
    }

    /// Files a defined symbol under code or tables. Descriptors are left to `add_kernel`.
    fn add_symbol(&mut self, elf: &Elf, symbol: &'a Symbol, address: u64) {
        let SymbolHome::Section(section) = symbol.place else {
            return;
        };
        if elf.sections[section].is_code() && !symbol.name.is_empty() {
            self.symbols.push(CodeSymbol {
                name: &symbol.name,
                address,
                size: symbol.size,
                is_function: symbol.is_function,
                exported: symbol.is_exported(),
                looks_static: symbol.binding == Binding::Local
                    && !symbol.is_hidden
                    && !symbol.is_protected,
                binding: symbol.binding,
            });
        } else if symbol.size > 0 {
            let range = address..address.saturating_add(symbol.size);
            if symbol.name.ends_with(descriptor::SYMBOL_SUFFIX) {
                self.explained.push(range);
            } else if symbol.name.starts_with("_ZTV") {
                // Code that refers to a vtable constructs an object; it need not call any method.
                self.vtables.push(range);
            } else {
                self.tables.push(range);
            }
        }
    }

    /// Adds the kernel if `symbol` names a descriptor. `entry` finds the kernel's address from the
    /// descriptor, its section and its offset there.
    fn add_kernel(
        &mut self,
        elf: &Elf,
        symbol: &'a Symbol,
        address: u64,
        notes: &mut NotesBySymbol<'_, 'a>,
        entry: impl FnOnce(&Descriptor, usize, u64) -> Option<u64>,
    ) -> Result<(), ElfError> {
        let name = symbol.name.strip_suffix(descriptor::SYMBOL_SUFFIX);
        let (Some(name), SymbolHome::Section(index), false) =
            (name, symbol.place, symbol.is_function)
        else {
            return Ok(());
        };
        let damaged = |problem| ElfError::Descriptor {
            kernel: name.to_owned(),
            problem,
        };
        let section = &elf.sections[index];
        let offset = symbol.value.wrapping_sub(section.address);
        let descriptor = Descriptor::read(section.data, offset as usize)
            .ok_or_else(|| damaged("lies outside its section"))?;
        let notes = notes.remove(&*symbol.name).unwrap_or_default();
        self.kernels.push(KernelSite {
            name,
            entry: entry(&descriptor, index, offset)
                .ok_or_else(|| damaged("has no entry point"))?,
            is_empty: false,
            launch: launch_of(&descriptor, &notes, self.target),
            granted: Granted::decode(&descriptor, self.target),
            // In a relocatable object the kernel counts as exported, since only a link decides
            // that.
            is_exported: symbol.is_exported() || elf.relocatable,
            descriptor,
            descriptor_offset: section.offset + offset as usize,
            descriptor_address: address,
            is_weak: symbol.binding == Binding::Weak,
            notes,
        });
        Ok(())
    }

    /// Reads `.stack_sizes`: an address and a ULEB128 size for each function. `address` is given
    /// an entry's offset and its stored address.
    fn add_stack_sizes(
        &mut self,
        section: &[u8],
        address: impl Fn(u64, u64) -> Option<u64>,
    ) -> Result<(), ElfError> {
        let mut rest = object::Bytes(section);
        while !rest.is_empty() {
            let offset = (section.len() - rest.len()) as u64;
            let stored = rest.read::<object::U64<object::LittleEndian>>();
            let (Ok(stored), Ok(size)) = (stored, rest.read_uleb128()) else {
                return Err(ElfError::Damaged(".stack_sizes is cut short"));
            };
            if let Some(function) = address(offset, stored.get(object::LittleEndian)) {
                let frame = self.stack_sizes.entry(function).or_default();
                *frame = u32::try_from(size).unwrap_or(u32::MAX).max(*frame);
            }
        }
        Ok(())
    }
}

fn notes_by_symbol<'m, 'a>(elf: &Elf, metadata: &'m [Metadata<'a>]) -> NotesBySymbol<'m, 'a> {
    let count = metadata.iter().map(|note| note.kernels.len()).sum();
    let mut notes = NotesBySymbol::with_capacity_and_hasher(count, FxBuildHasher);
    for entry in metadata.iter().flat_map(|note| &note.kernels) {
        notes
            .entry(&entry.symbol)
            .or_insert_with(|| Vec::with_capacity(1))
            .push(NoteSite {
                offset: elf.offset_of(entry.bytes),
                bytes: entry.bytes,
                noted: entry.noted,
                arguments: entry.arguments,
            });
    }
    notes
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

/// Whether an undefined symbol may be a function. Only its name can tell that it is not.
pub(crate) fn may_name_a_function(name: &str) -> bool {
    let type_information = ["_ZTI", "_ZTS", "_ZTVN10__cxxabiv1", "__dso_handle"];
    !is_linker_defined(name)
        && !type_information
            .iter()
            .any(|prefix| name.starts_with(prefix))
}

/// The names of the sections whose start some code asks the linker for.
fn bounded_sections<'s>(symbols: impl Iterator<Item = &'s Symbol<'s>>) -> FxHashSet<&'s str> {
    symbols
        .filter_map(|symbol| symbol.name.strip_prefix("__start_"))
        .collect()
}

/// Orders `ranges` for [`covers`]. Those that only touch stay apart.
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
