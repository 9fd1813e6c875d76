//! An image while it is built, and the steps that linked files and objects have in common.

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::definitions::{self, FactsByAddress};
use super::{FIRST_IMPORT, IMPORT_STRIDE, Image, Import, KernelSite, merge_overlapping};
use crate::elf::descriptor::{self, Descriptor};
use crate::elf::note::Metadata;
use crate::elf::{Elf, ElfError, Symbol, SymbolHome};
use crate::program::{Granted, NoteSite, launch_of};
use crate::target::Target;

pub(super) struct Draft<'a> {
    pub image: Image<'a>,
    pub claims: FactsByAddress<'a>,
}

type NotesBySymbol<'m, 'a> = FxHashMap<&'m str, Vec<NoteSite<'a>>>;

impl<'a> Draft<'a> {
    pub fn new(target: Target) -> Self {
        let image = Image {
            target,
            code: Vec::new(),
            definitions: Vec::new(),
            kernels: Vec::new(),
            records: Vec::new(),
            imports: Vec::new(),
            slots: FxHashMap::default(),
            pointers: Vec::new(),
            tables: Vec::new(),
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
            is_from_gcc: false,
            has_printf_table: false,
            has_link_time_variables: false,
            dropped_entries: Vec::new(),
            remarks: Vec::new(),
            waves: FxHashMap::default(),
        };
        let claims = FactsByAddress::default();
        Self { image, claims }
    }

    /// Sorts the image's lists for binary search, and builds its function definitions.
    pub fn finish(self) -> Result<Image<'a>, ElfError> {
        let Self { mut image, claims } = self;
        image.code.sort_by_key(|segment| segment.address);
        image.pointers.sort_by_key(|pointer| pointer.at);
        image.tables.sort_by_key(|table| table.start);
        // Merge nested ranges, such as a descriptor's within its section's, since `covers` tests only one range.
        merge_overlapping(&mut image.explained);
        definitions::define(&mut image, claims)?;
        for definition in &image.definitions {
            for kernel in &image.kernels[definition.kernels.clone()] {
                for group in [definition.unit, None] {
                    let wave = image.waves.entry(group).or_insert(Some(kernel.launch.wave));
                    *wave = wave.filter(|&wave| wave == kernel.launch.wave);
                }
            }
        }
        Ok(image)
    }

    pub fn add_import(&mut self, name: &'a str, weak: bool) -> u64 {
        self.image.imports.push(Import { name, weak });
        FIRST_IMPORT + (self.image.imports.len() as u64 - 1) * IMPORT_STRIDE
    }

    /// Classifies a defined symbol as code, a descriptor, a vtable or a possible table of function pointers.
    pub fn add_symbol(&mut self, elf: &Elf, symbol: &'a Symbol, address: u64) {
        let SymbolHome::Section(section) = symbol.place else {
            return;
        };
        if elf.sections[section].is_code() && !symbol.name.is_empty() {
            self.claims.symbols.push((address, symbol));
        } else if symbol.size > 0 {
            let range = address..address.saturating_add(symbol.size);
            if symbol.name.ends_with(descriptor::SYMBOL_SUFFIX) {
                self.image.explained.push(range);
            } else if symbol.name.starts_with("_ZTV") {
                // Keep vtables out of `tables`: code may refer to one to construct an object, and call no method.
                self.image.vtables.push(range);
            } else {
                self.image.tables.push(range);
            }
        }
    }

    /// Adds the kernel if `symbol` names a descriptor. `entry` finds the kernel's address from the
    /// descriptor, its section and its offset there.
    pub fn add_kernel(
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
        self.claims.kernels.push(KernelSite {
            name,
            entry: entry(&descriptor, index, offset)
                .ok_or_else(|| damaged("has no entry point"))?,
            launch: launch_of(&descriptor, &notes, self.image.target),
            granted: Granted::decode(&descriptor, self.image.target),
            // Only a link decides what is exported, so a kernel in a relocatable object counts as exported.
            is_exported: symbol.is_exported() || elf.relocatable,
            descriptor,
            descriptor_offset: section.offset + offset as usize,
            descriptor_address: address,
            notes,
        });
        Ok(())
    }

    /// Reads `.stack_sizes`, which has an address and a ULEB128 frame size for each function. The `address` callback
    /// maps an entry's offset and stored address to the function's address in the image.
    pub fn add_stack_sizes(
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
                let frame = self.claims.frames.entry(function).or_default();
                *frame = u32::try_from(size).unwrap_or(u32::MAX).max(*frame);
            }
        }
        Ok(())
    }
}

pub(super) fn notes_by_symbol<'m, 'a>(
    elf: &Elf,
    metadata: &'m [Metadata<'a>],
) -> NotesBySymbol<'m, 'a> {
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
