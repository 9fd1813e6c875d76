//! Reads the records of `.amdgpu.info`, with each symbol turned into the address that the link gave it.

use std::borrow::Cow;
use std::ffi::CStr;

use super::{DefinitionId, Placed, Placement};
use crate::elf::info::{self, InfoEntry, KEPT_SECTION, KEPT_STRING_SECTION};
use crate::elf::{Elf, ElfError, Symbol};
use crate::program::{CompilationId, Figure, Source, UnitId};

#[derive(Default)]
pub(crate) struct Record<'a> {
    /// The function that the record describes. `None` if its code was discarded, or is not in this object.
    pub definition: Option<DefinitionId>,
    /// The input object that holds the record. `None` for one from `.kdlink.info`, which `kdlink link` writes.
    pub unit: Option<UnitId>,
    pub(super) name: &'a str,
    /// Whether the record's symbol is that of a function of size 0.
    has_no_size: bool,
    /// The address of the code that the record describes, even if another definition of the name prevailed.
    pub(super) body: Option<u64>,
    /// The address of the prevailing definition of the name. `types` apply to that definition.
    pub winner: Option<u64>,
    /// The function's needs without its callees. `None` in a record that only gives an external function's type.
    pub own: Option<RecordedFigures>,
    pub calls: Vec<u64>,
    pub variables: Vec<&'a Symbol<'a>>,
    pub indirect_calls: Vec<Cow<'a, str>>,
    pub types: Vec<Cow<'a, str>>,
    pub compilation: Option<CompilationId>,
    pub marks: Option<u32>,
}

#[derive(Clone, Copy)]
pub(crate) struct RecordedFigures {
    pub vgprs: Figure,
    pub agprs: Figure,
    pub sgprs: Figure,
    pub frame: Figure,
    pub flags: u32,
}

/// An entry's symbol, the address of this object's definition of it, and the address of the prevailing definition.
struct Reference<'a> {
    symbol: Option<&'a Symbol<'a>>,
    body: Option<u64>,
    winner: Option<u64>,
}

pub(super) fn read_object<'a>(
    placement: &Placement,
    placed: &Placed<'a>,
    unit: UnitId,
) -> Result<Vec<Record<'a>>, ElfError> {
    let elf = &placed.object.elf;
    let mut records = Vec::<Record>::new();
    for (index, section) in elf.sections.iter().enumerate() {
        if section.name != info::SECTION {
            continue;
        }
        let strings = section_data(elf, info::STRING_SECTION);
        records.extend(read(section.data, strings, |offset| {
            let relocation = placed
                .relocation_at(index, offset as u64)
                .ok_or(ElfError::Info("a symbol entry has no relocation"))?;
            let symbol = placed.symbol(relocation);
            let body = placed.own_address(symbol);
            Ok(Reference {
                symbol: Some(symbol),
                body: body.map(|base| base.wrapping_add_signed(relocation.addend)),
                winner: placement.target(placed, relocation),
            })
        })?);
    }
    for record in &mut records {
        record.unit = Some(unit);
    }
    Ok(records)
}

pub(super) fn read_kept<'a>(elf: &Elf<'a>) -> Result<Vec<Record<'a>>, ElfError> {
    let section = section_data(elf, KEPT_SECTION);
    read(section, section_data(elf, KEPT_STRING_SECTION), |offset| {
        let address = section[offset..]
            .first_chunk()
            .copied()
            .map(u64::from_le_bytes);
        Ok(Reference {
            symbol: None,
            body: address,
            winner: address,
        })
    })
}

fn section_data<'a>(elf: &Elf<'a>, name: &str) -> &'a [u8] {
    elf.section_named(name)
        .map_or(&[], |(_, section)| section.data)
}

fn read<'a>(
    section: &[u8],
    strings: &'a [u8],
    reference: impl Fn(usize) -> Result<Reference<'a>, ElfError>,
) -> Result<Vec<Record<'a>>, ElfError> {
    /// The longest type id that is read. An id has about one character for each parameter, so real
    /// ones are far shorter.
    const LONGEST_TYPE_ID: usize = 4096;
    let type_id = |offset: u32| {
        strings
            .get(offset as usize..)
            .and_then(|rest| {
                CStr::from_bytes_until_nul(&rest[..rest.len().min(LONGEST_TYPE_ID)]).ok()
            })
            .map(CStr::to_string_lossy)
            .ok_or(ElfError::Info("a type id is not in the string section"))
    };
    let mut records = Vec::<Record>::new();
    let mut absent_agprs = Figure::exact(0, Source::Info);
    for entry in info::read(section)? {
        if let InfoEntry::KeptVersion(_) = entry {
            absent_agprs = Figure::default();
            continue;
        }
        if let InfoEntry::Function(offset) = entry {
            let function = reference(offset)?;
            records.push(Record {
                name: function.symbol.map_or("", |symbol| &symbol.name),
                has_no_size: function
                    .symbol
                    .is_some_and(|it| it.is_function && it.size == 0),
                body: function.body,
                winner: function.winner,
                ..Record::default()
            });
        }
        let record = records
            .last_mut()
            .ok_or(ElfError::Info("an entry comes before any function"))?;
        let exact = |value| Figure::exact(value, Source::Info);
        match entry {
            InfoEntry::Function(_) | InfoEntry::KeptVersion(_) => {}
            InfoEntry::Compilation(number) => record.compilation = Some(CompilationId(number)),
            InfoEntry::Marks(marks) => record.marks = Some(marks),
            InfoEntry::Flags(flags) => record.own(absent_agprs).flags = flags,
            InfoEntry::Sgprs(count) => record.own(absent_agprs).sgprs = exact(count),
            InfoEntry::Vgprs(count) => record.own(absent_agprs).vgprs = exact(count),
            InfoEntry::Agprs(count) => record.own(absent_agprs).agprs = exact(count),
            InfoEntry::Frame(bytes) => record.own(absent_agprs).frame = exact(bytes),
            InfoEntry::Use(offset) => record.variables.extend(reference(offset)?.symbol),
            InfoEntry::Call(offset) => record.calls.extend(reference(offset)?.winner),
            InfoEntry::IndirectCall(offset) => record.indirect_calls.push(type_id(offset)?),
            InfoEntry::TypeId(offset) => record.types.push(type_id(offset)?),
        }
    }
    Ok(records)
}

impl Record<'_> {
    /// Whether this looks like the record of a function with no instructions: its size and all its recorded needs are
    /// 0. Ignoring such a record loses no callees, since a function that made a call would need SGPRs.
    pub(super) fn is_blank(&self) -> bool {
        let figures = self
            .own
            .map(|own| [own.vgprs, own.agprs, own.sgprs, own.frame]);
        self.has_no_size && figures.is_some_and(|all| all.iter().all(|it| it.value == 0))
    }

    /// The record's `own` needs, created on first use. `agprs` is the count to assume if the record gives none.
    fn own(&mut self, agprs: Figure) -> &mut RecordedFigures {
        self.own.get_or_insert(RecordedFigures {
            vgprs: Figure::default(),
            agprs,
            sgprs: Figure::default(),
            frame: Figure::default(),
            flags: 0,
        })
    }
}
