//! Merges what machine code and `.amdgpu.info` say of an image into one [`Program`].
//!
//! Functions are matched by address, never by name. That makes aliases one function, keeps local
//! functions of the same name apart, and ties each record to the very copy that it describes.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use super::info::{self, Record, RecordedFigures};
use super::{Variables, pointers, variables};
use crate::code::{self, CodeFacts, CodeFunction, Obstacle};
use crate::elf::info::{
    ADDRESS_TAKEN, BAKED_LDS, DYNAMIC_STACK, LDS_TRAP, USES_FLAT_SCRATCH, USES_VCC,
};
use crate::elf::{Binding, Elf, ElfError, note};
use crate::image::{CodeSymbol, Image, ObjectError, Placement};
use crate::names;
use crate::program::modes_of;
use crate::program::{
    CompilationId, Definition, Function, FunctionId, HiddenReads, Kernel, LdsTrap, Program, Source,
    Topic, TypeId, UnitId, modes,
};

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
    merger.program.variables = variables.list;
    Ok(merger.finish()?)
}

pub(super) struct Merger<'i, 'a> {
    pub image: &'i Image<'a>,
    /// Its first functions are those of `code`, in the same order.
    pub program: Program<'a>,
    pub code: Vec<CodeFunction>,
    /// One for each of `code`.
    tallies: Vec<RecordTally>,
    imports: FxHashMap<u64, FunctionId>,
    types: FxHashMap<Cow<'a, str>, TypeId>,
}

/// What the records of one function add up to. It has several if the linker folded others into it.
#[derive(Clone, Copy, Default)]
struct RecordTally {
    records: usize,
    /// Those that give the function no type.
    untyped: usize,
    /// Those that account for every call through a pointer that its code makes.
    complete: usize,
}

impl<'i, 'a> Merger<'i, 'a> {
    fn run(
        image: &'i mut Image<'a>,
        records: Vec<(Option<UnitId>, Record<'a>)>,
        variables: &Variables<'a>,
    ) -> Result<Self, ElfError> {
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

    fn add_functions(&mut self) {
        // A global that a version script made local looks static too, but is called through the GOT.
        let in_got: FxHashSet<_> = self.image.slots.values().collect();
        for code in &self.code {
            let symbols = self.image.symbols_at(code.address);
            let mut names = symbols
                .iter()
                .map(|symbol| symbol.name)
                .filter(|name| !name.is_empty());
            let unit = self.image.input_at(code.address).map(|input| input.unit);
            let source = unit.map(|id| &self.image.units[id.index()]);
            let compilation = match unit.zip(source) {
                Some((id, source)) => source.is_one_compilation.then_some(CompilationId(id.0)),
                None => (self.image.units.is_empty() && self.image.is_one_compilation)
                    .then_some(CompilationId(0)),
            };
            let may_bake_lds = source.is_none_or(|source| !source.object_linking);
            let lds_trap = if may_bake_lds {
                code.conduct.lds_trap
            } else {
                LdsTrap::None
            };
            self.program.add(Function {
                name: names
                    .next()
                    .map_or_else(|| format!("sub_{:x}", code.address).into(), Cow::from),
                aliases: names.map(Cow::from).collect(),
                definition: if code.decoded {
                    Definition::Known
                } else {
                    Definition::Unknown
                },
                unit,
                compilation,
                address: Some(code.address),
                code_size: code.size,
                wave: code.wave.or(self.image.wave_of_unit(code.address)),
                vgprs: code.vgprs,
                agprs: code.agprs,
                sgprs: code.sgprs,
                frame: code.frame,
                uses_vcc: code.uses_vcc,
                uses_flat_scratch: code.uses_flat_scratch,
                dynamic_alloca: code.dynamic_alloca,
                addresses_lds: code.addresses_lds,
                has_baked_lds: code.addresses_lds && may_bake_lds || lds_trap == LdsTrap::Evident,
                lds_trap,
                traps: code.conduct.traps,
                assumes: code.conduct.assumes,
                hidden_reads: code.conduct.hidden_reads,
                indirect_calls: Vec::from_iter(code.calls_indirectly.then_some(None)),
                exported: symbols.iter().any(|symbol| symbol.exported),
                is_static: matches!(symbols, [only] if only.looks_static && only.is_function)
                    && !in_got.contains(&code.address),
                ..Function::default()
            });
        }
    }

    fn add_kernels(&mut self) -> Result<(), ElfError> {
        for site in &self.image.kernels {
            let id = self
                .function_at(site.entry)
                .filter(|_| self.image.code_at(site.entry).is_some())
                .ok_or_else(|| ElfError::Descriptor {
                    kernel: site.name.to_owned(),
                    problem: "points outside the code",
                })?;
            let function = &mut self.program[id];
            if !function.is_kernel && function.name != site.name {
                let other = std::mem::replace(&mut function.name, site.name.into());
                function.aliases.retain(|alias| alias != site.name);
                function.aliases.push(other);
            }
            function.is_kernel = true;
            function.has_baked_lds = false;
            function.wave = Some(site.launch.wave);
            self.program.kernels.push(Kernel {
                name: site.name.into(),
                function: id,
                launch: site.launch,
                granted: Some(site.granted),
                modes: modes_of(&site.descriptor, self.image.target),
                is_exported: site.is_exported,
                hidden: None,
                descriptor_offset: site.descriptor_offset,
                notes: site.notes.clone(),
            });
        }
        Ok(())
    }

    fn add_direct_calls(&mut self) {
        for index in 0..self.code.len() {
            let addresses = std::mem::take(&mut self.code[index].calls);
            let mut calls: Vec<_> = addresses
                .into_iter()
                .filter_map(|address| self.callee_at(address))
                .collect();
            distinct(&mut calls);
            self.code[index].calls = calls
                .iter()
                .filter_map(|&id| self.program[id].address)
                .collect();
            if self.code[index].conduct.calls_unawares {
                self.program.functions[index].added_calls = calls.clone();
            }
            self.program.functions[index].calls = calls;
        }
    }

    fn add_record(&mut self, unit: Option<UnitId>, record: Record<'a>, variables: &Variables<'a>) {
        self.add_types(unit, &record);
        let Some(id) = record.body.and_then(|address| self.function_at(address)) else {
            return;
        };
        if let Some(marks) = record.marks {
            let function = &mut self.program[id];
            function.compilation = record.compilation;
            function.address_taken |= marks & ADDRESS_TAKEN != 0;
            function.has_baked_lds = marks & BAKED_LDS != 0;
            if marks & LDS_TRAP == 0 {
                function.lds_trap = LdsTrap::None;
            }
        }
        let Some(own) = record.own else { return };
        self.add_own(id, own, unit);
        let mut calls: Vec<_> = record
            .calls
            .iter()
            .filter_map(|&address| self.callee_at(address))
            .collect();
        let mut typed: Vec<_> = record
            .indirect_calls
            .into_iter()
            .map(|name| Some(self.type_id(name)))
            .collect();
        distinct(&mut calls);
        distinct(&mut typed);

        let code = &self.code[id.index()];
        let is_unresolved = |&&callee: &&FunctionId| {
            self.program[callee]
                .address
                .is_some_and(|address| code.calls.binary_search(&address).is_err())
        };
        let recorded = typed.len() + calls.iter().filter(is_unresolved).count();
        let tally = &mut self.tallies[id.index()];
        tally.records += 1;
        tally.untyped += usize::from(record.types.is_empty());
        tally.complete += usize::from(accounts_for_pointer_calls(recorded, code));

        let function = &mut self.program[id];
        function.indirect_calls.extend(typed);
        function.calls.extend(calls);
        let used = record
            .variables
            .iter()
            .filter_map(|symbol| variables.find(symbol, unit?));
        function.variables.extend(used);
    }

    fn add_types(&mut self, unit: Option<UnitId>, record: &Record<'a>) {
        let taken = record.winner.filter(|_| !record.types.is_empty());
        let Some(id) = taken.and_then(|address| self.callee_at(address)) else {
            return;
        };
        self.program[id].address_taken = true;
        // Only a definition's types are trusted. A declaration may lack its parameters, or have one
        // of incomplete type, and clang then records `void ()`. The records that `link` kept have
        // passed this test already.
        if record.own.is_some() || unit.is_none() {
            for name in &record.types {
                let type_id = self.type_id(name.clone());
                self.program[id].types.push(type_id);
            }
        }
    }

    fn add_own(&mut self, id: FunctionId, mut own: RecordedFigures, unit: Option<UnitId>) {
        if unit.is_some() && self.image.is_partly_recorded(self.code[id.index()].address) {
            own.frame.exact = false;
        }
        let function = &mut self.program.functions[id.index()];
        function.definition = Definition::Known;
        function.uses_vcc |= own.flags & USES_VCC != 0;
        function.uses_flat_scratch |= own.flags & USES_FLAT_SCRATCH != 0;
        function.dynamic_alloca |= own.flags & DYNAMIC_STACK != 0;
        for (figure, recorded, what) in [
            (&mut function.vgprs, own.vgprs, "VGPRs"),
            (&mut function.agprs, own.agprs, "AGPRs"),
            (&mut function.sgprs, own.sgprs, "SGPRs"),
            (&mut function.frame, own.frame, "bytes of frame"),
        ] {
            if figure.value > recorded.value
                && recorded.exact
                && figure.source == Some(Source::Code)
            {
                let message = format!(
                    "the machine code of `{}` uses {} {what}, but its compiler recorded {}\n\
                     help: the larger figure is used; inline assembly may lack a clobber",
                    names::readable(&function.name),
                    figure.value,
                    recorded.value,
                );
                let topic = Topic::SourcesDisagree;
                self.program
                    .remarks
                    .push(crate::program::Remark { topic, message });
            }
            figure.merge(recorded);
        }
    }

    /// Narrows a function's calls and types only where every definition at its address agrees.
    fn settle_records(&mut self) {
        for ((function, tally), code) in self
            .program
            .functions
            .iter_mut()
            .zip(&self.tallies)
            .zip(&self.code)
        {
            let unit = function.unit.map(|id| &self.image.units[id.index()]);
            let has_plain_twin = tally.records > 0 && unit.is_some_and(|unit| !unit.object_linking);
            if tally.records > 0 && tally.complete == tally.records && !has_plain_twin {
                function.indirect_calls.retain(Option::is_some);
            }
            if tally.records > 1 && tally.untyped > 0 || has_plain_twin {
                function.types.clear();
            }
            let figures = [code.vgprs, code.agprs, code.sgprs, code.frame];
            let is_open = figures.iter().any(|figure| {
                !figure.exact
                    || figure.source == Some(Source::StackSizes) && !function.aliases.is_empty()
            });
            let needs_evidence = is_open
                || code.addresses_lds
                || code.conduct.lds_trap != LdsTrap::None
                || code.conduct.hidden_reads != HiddenReads::NONE;
            self.program.objects_add_facts |=
                !code.decoded || code.calls_indirectly || needs_evidence && !function.is_kernel;
        }
    }

    fn add_variable_references(&mut self, placement: &Placement<'a>, variables: &Variables<'a>) {
        let mut references = Vec::new();
        for (unit, placed) in (0..).map(UnitId).zip(&placement.objects) {
            let sites = variables.references(placed, unit).into_iter();
            references.extend(
                sites.filter_map(|(site, variable)| Some((self.function_around(site)?, variable))),
            );
        }
        distinct(&mut references);
        self.program
            .functions
            .iter_mut()
            .for_each(|function| distinct(&mut function.variables));
        let mut refused = FxHashSet::default();
        for &(user, variable) in &references {
            let is_listed = self.program[user]
                .variables
                .binary_search(&variable)
                .is_ok();
            let barriers = self.code[user.index()].conduct.barriers;
            if let Some(message) =
                variables::unknown_encoding(&variables.list[variable.index()], barriers, is_listed)
                && refused.insert(variable)
            {
                self.program.remark(Topic::UnknownEncoding, message);
            }
        }
        for (user, variable) in references {
            self.program[user].variables.push(variable);
        }
    }

    fn finish(mut self) -> Result<Program<'a>, ElfError> {
        for function in &mut self.program.functions {
            distinct(&mut function.calls);
            distinct(&mut function.indirect_calls);
            distinct(&mut function.table_targets);
            distinct(&mut function.types);
            distinct(&mut function.variables);
        }
        let depends_on = self.code.iter().map(|code| code.conduct.depends_on);
        modes::assume_those_of_neighbours(&mut self.program, depends_on);
        self.read_hidden_blocks()?;
        self.remark_on_missing_decoder();
        self.remark_on_obstacles();
        Ok(self.program)
    }

    /// Reads the hidden arguments of the kernels that call something or whose object was not read.
    /// The rest are skipped for speed: most kernels call nothing, and lists of arguments are most
    /// of a note.
    fn read_hidden_blocks(&mut self) -> Result<(), ElfError> {
        for index in 0..self.program.kernels.len() {
            let kernel = &self.program.kernels[index];
            let is_unread = self
                .program
                .unit_of(kernel.function)
                .is_some_and(|unit| unit.is_unread);
            if let Some(entry) = kernel
                .notes
                .last()
                .filter(|_| is_unread || self.program[kernel.function].calls_anything())
            {
                self.program.kernels[index].hidden =
                    Some(note::hidden_block(entry.bytes, self.image.target.version)?);
            }
        }
        Ok(())
    }

    fn remark_on_missing_decoder(&mut self) {
        if self.code.iter().all(|code| code.decoded) {
            return;
        }
        // With nothing to call, a kernel that cannot be read is still as its compiler sized it.
        let functions = &mut self.program.functions;
        if functions.iter().all(|function| function.is_kernel) && self.image.imports.is_empty() {
            functions
                .iter_mut()
                .for_each(|kernel| kernel.definition = Definition::Known);
        }
        let processor = self.image.target.processor.name();
        let message = format!(
            "skipped the machine code: there is no decoder for {processor}\n\
             help: only functions compiled with -mllvm -amdgpu-enable-object-linking are known"
        );
        self.program.remark(Topic::Undecoded, message);
    }

    fn remark_on_obstacles(&mut self) {
        for (index, code) in self.code.iter().enumerate() {
            let cause = match code.obstacle {
                None => continue,
                Some(Obstacle::UnknownEncoding(address)) => {
                    format!(
                        "has an unknown instruction at offset {:#x}",
                        address.wrapping_sub(code.address)
                    )
                }
                Some(Obstacle::Unsettled) => {
                    "is too intricate for its jumps to be followed".to_owned()
                }
                Some(Obstacle::VgprBankConflict) => {
                    "reaches an instruction under two settings of `s_set_vgpr_msb`".to_owned()
                }
            };
            let name = names::readable(&self.program.functions[index].name);
            let message = format!("`{name}` {cause}, so what its code shows is a lower bound");
            self.program.remark(Topic::Undecoded, message);
        }
    }

    pub fn function_at(&self, address: u64) -> Option<FunctionId> {
        let index = self
            .code
            .binary_search_by_key(&address, |code| code.address);
        index.ok().map(|index| FunctionId(index as u32))
    }

    fn function_around(&self, address: u64) -> Option<FunctionId> {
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

    fn type_id(&mut self, name: Cow<'a, str>) -> TypeId {
        *self.types.entry(name).or_insert_with_key(|name| {
            self.program.types.push(name.clone());
            TypeId(self.program.types.len() as u32 - 1)
        })
    }
}

/// Whether a record accounts for all of a function's calls through a register. `recorded` is how
/// many kinds of such call it lists. It lists each kind once, and omits calls made by inline
/// assembly. So if the code has more calls than kinds, any call that a compiler did not evidently
/// make is assumed to go anywhere.
fn accounts_for_pointer_calls(recorded: usize, code: &CodeFunction) -> bool {
    let sites = code.conduct.indirect_sites;
    recorded > 0
        && code.obstacle.is_none()
        && (sites.others == 0 || sites.compiled + sites.others <= recorded)
}

/// Marks the start of each recorded function that has no symbol, such as one of private linkage.
/// A weak copy that lost is left out, unless something still calls it.
fn name_hidden_functions<'a>(image: &mut Image<'a>, records: &[(Option<UnitId>, Record<'a>)]) {
    let records = records.iter().map(|(_, record)| record);
    let called: FxHashSet<_> = records.clone().flat_map(|record| &record.calls).collect();
    let hidden: Vec<_> = records
        .filter_map(|record| {
            let address = record.body?;
            let live = record.winner == record.body || called.contains(&address);
            let known = image
                .symbols_at(address)
                .iter()
                .any(|symbol| symbol.is_function);
            (live && !known && image.code_at(address).is_some()).then_some(CodeSymbol {
                name: record.name,
                address,
                size: 0,
                is_function: true,
                exported: false,
                looks_static: false,
                binding: Binding::Local,
            })
        })
        .collect();
    if !hidden.is_empty() {
        image.symbols.extend(hidden);
        image.index();
    }
}

fn distinct<T: Ord>(list: &mut Vec<T>) {
    list.sort_unstable();
    list.dedup();
}
