//! Merges what machine code and `.amdgpu.info` say of an image into one [`Program`].

use rustc_hash::FxHashMap;

use super::merger::{Merger, RecordTally, distinct};
use super::{Variables, pointers};
use crate::code::{self, CodeFacts};
use crate::elf::ElfError;
use crate::image::{Image, ObjectError, Placement};
use crate::program::{Program, modes};

pub(crate) fn read_linked<'a>(image: &Image<'a>) -> Result<Program<'a>, ElfError> {
    Merger::run(image, &Variables::default()).finish()
}

pub(crate) fn read_objects<'a>(
    placement: &Placement<'a>,
    image: &Image<'a>,
) -> Result<Program<'a>, ObjectError> {
    let variables = Variables::collect(placement);
    let mut merger = Merger::run(image, &variables);
    if !variables.list.is_empty() {
        merger.add_variable_references(placement, &variables);
    }
    merger.add_wrapped_calls(placement);
    merger.program.variables = variables.list;
    Ok(merger.finish()?)
}

impl<'i, 'a> Merger<'i, 'a> {
    fn run(image: &'i Image<'a>, variables: &Variables<'a>) -> Self {
        let CodeFacts {
            functions,
            mut relative_pointers,
        } = code::read(image);
        // Relative pointers found in data are guesses, so drop them if the file has `.kdlink.info`. In that case `link`
        // saw the relocations and marked every function whose address is taken.
        let has_kept_facts = image.records.iter().any(|record| record.marks.is_some());
        if has_kept_facts {
            relative_pointers.clear();
        }
        let mut merger = Self {
            program: Program::new(image.target),
            tallies: vec![RecordTally::default(); functions.len()],
            code: functions,
            image,
            defined: vec![None; image.definitions().count()],
            imports: FxHashMap::default(),
            types: FxHashMap::default(),
        };
        merger.program.units = merger.image.units.clone();
        merger.program.remarks = merger.image.remarks.clone();
        merger.program.has_printf_table = merger.image.has_printf_table;
        merger.program.has_kept_facts = has_kept_facts;
        merger.add_functions();
        merger.add_kernels();
        merger.add_direct_calls();
        for record in &image.records {
            merger.add_record(record, variables);
        }
        merger.settle_records();
        pointers::add(&mut merger, relative_pointers);
        merger
    }

    fn finish(mut self) -> Result<Program<'a>, ElfError> {
        for function in &mut self.program.functions {
            distinct(&mut function.calls);
            distinct(&mut function.indirect_calls);
            distinct(&mut function.tables);
            distinct(&mut function.types);
            distinct(&mut function.variables);
        }
        let depends_on = self.code.iter().map(|code| code.requirements.depends_on);
        modes::infer_callee_modes(&mut self.program, depends_on);
        self.assume_modes_by_position();
        self.read_hidden_blocks()?;
        self.remark_on_missing_decoder();
        self.remark_on_obstacles();
        Ok(self.program)
    }
}
