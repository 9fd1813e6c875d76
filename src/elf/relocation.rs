//! AMDGPU relocation records.

use object::LittleEndian as LE;
use object::read::elf::{Crel, SectionHeader};

use super::{Elf, ElfError, Section};

/// The section types of REL, RELR and Android's packed tables. They are refused: skipping one would hide pointers.
const OTHER_TABLES: [u32; 5] = [9, 19, 0x6000_0001, 0x6000_0002, 0x6fff_ff00];

/// An `R_AMDGPU_*` number, from "Relocation Records" in LLVM's AMDGPUUsage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Kind(pub u32);

impl Kind {
    pub const ABS32_LO: Self = Self(1);
    pub const ABS32_HI: Self = Self(2);
    pub const ABS64: Self = Self(3);
    pub const REL32: Self = Self(4);
    pub const REL64: Self = Self(5);
    pub const ABS32: Self = Self(6);
    pub const GOTPCREL: Self = Self(7);
    pub const GOTPCREL32_LO: Self = Self(8);
    pub const GOTPCREL32_HI: Self = Self(9);
    pub const REL32_LO: Self = Self(10);
    pub const REL32_HI: Self = Self(11);
    pub const RELATIVE64: Self = Self(13);
    pub const REL16: Self = Self(14);
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Relocation {
    /// An offset into the section, or an address in a linked file.
    pub offset: u64,
    pub kind: Kind,
    /// A valid index into `Elf::symbols`, or into `Elf::dynamic_symbols` in a linked file.
    pub symbol: usize,
    pub addend: i64,
}

impl Elf<'_> {
    /// A relocatable file's relocations, listed under the index of the section that they change.
    /// Those of debug sections are left out.
    pub fn relocations(&self) -> Result<Vec<Vec<Relocation>>, ElfError> {
        self.relocations_of(|section| !section.name.starts_with(".debug_"))
    }

    /// Like [`Self::relocations`], with those of debug sections too.
    pub fn relocations_with_debug(&self) -> Result<Vec<Vec<Relocation>>, ElfError> {
        self.relocations_of(|_| true)
    }

    fn relocations_of(
        &self,
        wanted: impl Fn(&Section) -> bool,
    ) -> Result<Vec<Vec<Relocation>>, ElfError> {
        let mut by_section = vec![Vec::new(); self.sections.len()];
        for table in &self.sections {
            let changed = table.header.sh_info(LE) as usize;
            if let Some(section) = self.sections.get(changed)
                && wanted(section)
            {
                self.read_table(table, self.symbols.len(), &mut by_section[changed])?;
            }
        }
        Ok(by_section)
    }

    /// The relocations that the loader applies to a linked file.
    pub fn dynamic_relocations(&self) -> Result<Vec<Relocation>, ElfError> {
        let mut relocations = Vec::new();
        for table in self.sections.iter().filter(|section| section.is_loaded()) {
            self.read_table(table, self.dynamic_symbols.len(), &mut relocations)?;
        }
        Ok(relocations)
    }

    fn read_table(
        &self,
        table: &Section,
        symbol_count: usize,
        relocations: &mut Vec<Relocation>,
    ) -> Result<(), ElfError> {
        let mut push = |raw: Crel| {
            if raw.r_sym as usize >= symbol_count {
                return Err(ElfError::Damaged("a relocation names no symbol"));
            }
            relocations.push(Relocation {
                offset: raw.r_offset,
                kind: Kind(raw.r_type.0),
                symbol: raw.r_sym as usize,
                addend: raw.r_addend,
            });
            Ok(())
        };
        if let Some((entries, _)) = table.header.rela(LE, self.bytes)? {
            for entry in entries {
                push(Crel::from_rela(entry, LE, false))?;
            }
        } else if let Some((entries, _)) = table.header.crel(LE, self.bytes)? {
            for entry in entries {
                push(entry?)?;
            }
        } else if OTHER_TABLES.contains(&table.header.sh_type(LE).0) {
            return Err(ElfError::OtherRelocations);
        }
        Ok(())
    }
}
