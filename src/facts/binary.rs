//! Merges what machine code and `.amdgpu.info` say of an image into one [`Program`].
//!
//! Functions are matched by address, never by name. That makes aliases one function, keeps local
//! functions of the same name apart, and ties each record to the very copy that it describes.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::info::{self, Record};
use super::records::{RecordTally, name_hidden_functions};
use super::{Variables, pointers};
use crate::code::{self, CodeFacts, CodeFunction};
use crate::elf::{Elf, ElfError};
use crate::image::{Image, ObjectError, Placement};
use crate::program::{Definition, Function, FunctionId, Program, TypeId, UnitId, modes};

/// Reads a file that is already linked, with the facts that `link` kept in it, if any.
pub(crate) fn read_linked<'a>(
    elf: &Elf<'a>,
    image: &mut Image<'a>,
) -> Result<Program<'a>, ElfError> {
    let records = info::read_kept(elf)?
        .into_iter()
        .map(|record| (None, record));
    Merger::run(image, records.collect(), &Variables::default())?.finish()
}

/// Reads an image together with the objects that it is made of.
pub(crate) fn read_objects<'a>(
    placement: &Placement<'a>,
    image: &mut Image<'a>,
) -> Result<Program<'a>, ObjectError> {
    let mut records = Vec::new();
    for (unit, placed) in (0..).map(UnitId).zip(&placement.objects) {
        let found = info::read_object(placement, placed).map_err(placed.object.blame())?;
        records.extend(found.into_iter().map(|record| (Some(unit), record)));
    }
    let variables = Variables::collect(placement);
    let mut merger = Merger::run(image, records, &variables)?;
    if !variables.list.is_empty() {
        merger.add_variable_references(placement, &variables);
    }
    merger.add_wrapped_calls(placement);
    merger.program.variables = variables.list;
    Ok(merger.finish()?)
}

/// A [`Program`] while it is built. The sibling modules each add one kind of fact to it.
pub(super) struct Merger<'i, 'a> {
    pub image: &'i Image<'a>,
    /// Its first functions are those of `code`, in the same order.
    pub program: Program<'a>,
    pub code: Vec<CodeFunction>,
    /// One for each of `code`.
    pub tallies: Vec<RecordTally>,
    imports: FxHashMap<u64, FunctionId>,
    pub types: FxHashMap<Cow<'a, str>, TypeId>,
}

impl<'i, 'a> Merger<'i, 'a> {
    fn run(
        image: &'i mut Image<'a>,
        mut records: Vec<(Option<UnitId>, Record<'a>)>,
        variables: &Variables<'a>,
    ) -> Result<Self, ElfError> {
        records.retain(|(_, record)| !record.is_displaced(image));
        name_hidden_functions(image, &records);
        let CodeFacts {
            functions,
            mut relative_pointers,
        } = code::read(image);
        // Pointers stored as distances are guesses. They are dropped if `link` kept facts here,
        // because it saw the relocations and marked every function whose address is taken.
        if records.iter().any(|(_, record)| record.marks.is_some()) {
            relative_pointers.clear();
        }
        image.pointers.extend(relative_pointers);
        image.pointers.sort_by_key(|pointer| pointer.at);

        let mut merger = Self {
            program: Program::new(image.target),
            tallies: vec![RecordTally::default(); functions.len()],
            code: functions,
            image,
            imports: FxHashMap::default(),
            types: FxHashMap::default(),
        };
        merger.program.units = merger.image.units.clone();
        merger.program.remarks = merger.image.remarks.clone();
        merger.program.has_printf_table = merger.image.has_printf_table;
        merger.add_functions();
        merger.add_kernels()?;
        merger.add_direct_calls();
        for (unit, record) in records {
            merger.add_record(unit, record, variables);
        }
        merger.settle_records();
        pointers::add(&mut merger);
        Ok(merger)
    }

    fn finish(mut self) -> Result<Program<'a>, ElfError> {
        for function in &mut self.program.functions {
            distinct(&mut function.calls);
            distinct(&mut function.indirect_calls);
            distinct(&mut function.tables);
            distinct(&mut function.types);
            distinct(&mut function.variables);
        }
        let depends_on = self.code.iter().map(|code| code.conduct.depends_on);
        modes::assume_those_of_neighbours(&mut self.program, depends_on);
        self.assume_modes_by_position();
        self.read_hidden_blocks()?;
        self.remark_on_missing_decoder();
        self.remark_on_obstacles();
        Ok(self.program)
    }

    pub fn function_at(&self, address: u64) -> Option<FunctionId> {
        let index = self
            .code
            .binary_search_by_key(&address, |code| code.address);
        index.ok().map(|index| FunctionId(index as u32))
    }

    pub fn function_around(&self, address: u64) -> Option<FunctionId> {
        let index = self
            .code
            .partition_point(|code| code.address <= address)
            .checked_sub(1)?;
        let code = &self.code[index];
        (code.size == 0 || address - code.address < code.size).then_some(FunctionId(index as u32))
    }

    /// Like `function_at`, but what is called without being defined becomes a function too.
    pub fn callee_at(&mut self, address: u64) -> Option<FunctionId> {
        if address == crate::image::ABSENT {
            return None;
        }
        self.function_at(address).or_else(|| {
            let import = self.image.import_at(address);
            let function = || Function {
                name: import.map_or_else(
                    || format!("sub_{address:x}").into(),
                    |import| import.name.into(),
                ),
                definition: if import.is_some_and(|import| import.weak) {
                    Definition::Absent
                } else {
                    Definition::Unknown
                },
                ..Function::default()
            };
            Some(
                *self
                    .imports
                    .entry(address)
                    .or_insert_with(|| self.program.add(function())),
            )
        })
    }
}

pub(super) fn distinct<T: Ord>(list: &mut Vec<T>) {
    list.sort_unstable();
    list.dedup();
}
