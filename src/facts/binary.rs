//! Merges what machine code and `.amdgpu.info` say of an image into one [`Program`].
//!
//! Functions are matched by address, never by name. That makes aliases one function, keeps local
//! functions of the same name apart, and ties each record to the very copy that it describes.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{self, CodeFunction};
use super::image::{CodeSymbol, Image, ObjectError, Placement};
use super::info::{self, Own, Record};
use super::{
    Definition, Function, FunctionId, Kernel, Program, Topic, TypeId, Unit, UnitId, Variables,
};
use crate::elf::info::{DYNAMIC_STACK, SECTION, USES_FLAT_SCRATCH, USES_VCC};
use crate::elf::{Binding, Elf, ElfError};
use crate::names;

/// Reads a file that is already linked, with the facts that `link` kept in it, if any.
pub(crate) fn read_linked<'a>(
    elf: &Elf<'a>,
    image: &mut Image<'a>,
) -> Result<Program<'a>, ElfError> {
    let records = info::read_kept(elf)?
        .into_iter()
        .map(|record| (None, record));
    Merger::run(image, records.collect(), Vec::new(), &Variables::default())
        .map(|merger| merger.finish())
}

/// Reads an image together with the objects that it is made of.
pub(crate) fn read_objects<'a>(
    placement: &Placement<'a>,
    image: &mut Image<'a>,
) -> Result<Program<'a>, ObjectError> {
    let mut units = Vec::new();
    let mut records = Vec::new();
    for (unit, placed) in (0..).map(UnitId).zip(&placement.objects) {
        let object = placed.object;
        units.push(Unit {
            name: object.name.clone(),
            object_linking: object.elf.section_named(SECTION).is_some(),
        });
        let found = info::read_object(placement, placed).map_err(object.blame())?;
        records.extend(found.into_iter().map(|record| (Some(unit), record)));
    }
    image.described =
        super::described::find(image, placement, records.iter().map(|(_, record)| record));
    let variables = Variables::collect(placement);
    let mut merger = Merger::run(image, records, units, &variables)?;
    if !variables.list.is_empty() {
        for (unit, placed) in (0..).map(UnitId).zip(&placement.objects) {
            for (site, variable) in variables.references(placed, unit) {
                if let Some(user) = merger.function_around(site) {
                    merger.program[user].variables.push(variable);
                }
            }
        }
    }
    merger.program.variables = variables.list;
    Ok(merger.finish())
}

struct Merger<'i, 'a> {
    image: &'i Image<'a>,
    /// Its first functions are those of `code`, in the same order.
    program: Program<'a>,
    code: Vec<CodeFunction>,
    imports: FxHashMap<u64, FunctionId>,
    types: FxHashMap<Cow<'a, str>, TypeId>,
}

impl<'i, 'a> Merger<'i, 'a> {
    fn run(
        image: &'i mut Image<'a>,
        records: Vec<(Option<UnitId>, Record<'a>)>,
        units: Vec<Unit>,
        variables: &Variables<'a>,
    ) -> Result<Self, ElfError> {
        name_hidden_functions(image, &records);
        let mut merger = Self {
            program: Program::new(image.target),
            code: code::read(image),
            image,
            imports: FxHashMap::default(),
            types: FxHashMap::default(),
        };
        merger.program.units = units;
        merger.add_functions();
        merger.add_kernels()?;
        merger.add_code_edges();
        for (unit, record) in records {
            merger.add_record(unit, record, variables);
        }
        Ok(merger)
    }

    fn add_functions(&mut self) {
        let mut linker_made = None;
        for code in &self.code {
            let symbols = self.image.symbols_at(code.address);
            let mut names =
                (symbols.iter().map(|symbol| symbol.name)).filter(|name| !name.is_empty());
            let input = self.image.input_at(code.address).map(|input| input.unit);
            let unit = input.or_else(|| {
                let unit = || Unit {
                    name: "link-time compiled code".to_owned(),
                    object_linking: false,
                };
                (!self.program.units.is_empty())
                    .then(|| *linker_made.get_or_insert_with(|| self.program.add_unit(unit())))
            });
            self.program.add(Function {
                name: (names.next())
                    .map_or_else(|| format!("sub_{:x}", code.address).into(), Cow::from),
                aliases: names.map(Cow::from).collect(),
                definition: match code.decoded {
                    true => Definition::Known,
                    false => Definition::Unknown,
                },
                unit,
                address: Some(code.address),
                code_size: code.size,
                wave: (code.wave).or(self.image.wave_of_unit(code.address)),
                vgprs: code.vgprs,
                agprs: code.agprs,
                sgprs: code.sgprs,
                frame: code.frame,
                uses_vcc: code.uses_vcc,
                uses_flat_scratch: code.uses_flat_scratch,
                dynamic_alloca: code.dynamic_alloca,
                addresses_lds: code.addresses_lds,
                indirect_calls: Vec::from_iter(code.calls_indirectly.then_some(None)),
                exported: symbols.iter().any(|symbol| symbol.exported),
                ..Function::default()
            });
        }
    }

    fn add_kernels(&mut self) -> Result<(), ElfError> {
        for site in &self.image.kernels {
            let id = (self.function_at(site.entry))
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
            function.wave = Some(site.launch.wave);
            self.program.kernels.push(Kernel {
                name: site.name.into(),
                function: id,
                launch: site.launch,
                granted: Some(site.granted),
                descriptor_offset: site.descriptor_offset,
                notes: site.notes.clone(),
            });
        }
        Ok(())
    }

    fn add_code_edges(&mut self) {
        let mut taken: Vec<_> = self
            .image
            .pointers
            .iter()
            .map(|pointer| pointer.to)
            .collect();
        for index in 0..self.code.len() {
            let id = FunctionId(index as u32);
            for address in std::mem::take(&mut self.code[index].calls) {
                let callee = self.callee_at(address);
                self.program[id].calls.extend(callee);
            }
            let code = &self.code[index];
            taken.extend(&code.takes_addresses);
            if code.calls_indirectly {
                let stored =
                    (code.data_references.iter()).flat_map(|&data| self.image.table_at(data));
                let targets = stored.filter_map(|pointer| self.function_at(pointer.to));
                self.program[id].table_targets = targets.collect();
            }
        }
        for address in taken {
            if let Some(id) = self.function_at(address) {
                self.program[id].address_taken = true;
            }
        }
    }

    fn add_record(&mut self, unit: Option<UnitId>, record: Record<'a>, variables: &Variables<'a>) {
        if !record.types.is_empty()
            && let Some(id) = record.winner.and_then(|address| self.callee_at(address))
        {
            let types: Vec<_> = record
                .types
                .into_iter()
                .map(|name| self.type_id(name))
                .collect();
            self.program[id].address_taken = true;
            self.program[id].types.extend(types);
        }
        let (Some(id), Some(own)) = (record.body.and_then(|at| self.function_at(at)), record.own)
        else {
            return;
        };
        self.add_own(id, own);

        let calls: Vec<_> = record
            .calls
            .iter()
            .filter_map(|&at| self.callee_at(at))
            .collect();
        let typed: Vec<_> = (record.indirect_calls.into_iter())
            .map(|name| Some(self.type_id(name)))
            .collect();
        let function = &mut self.program[id];
        // A call that the code left open is explained if the record has one that the code lacks.
        // Otherwise the compiler did not know of it either: it is in inline assembly.
        function.calls.sort_unstable();
        if !typed.is_empty()
            || calls
                .iter()
                .any(|id| function.calls.binary_search(id).is_err())
        {
            function.indirect_calls.retain(Option::is_some);
        }
        function.indirect_calls.extend(typed);
        function.calls.extend(calls);
        let used = record
            .variables
            .iter()
            .filter_map(|symbol| variables.find(symbol, unit?));
        function.variables.extend(used);
    }

    fn add_own(&mut self, id: FunctionId, own: Own) {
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
            if figure.value > recorded.value && recorded.exact && figure.source != recorded.source {
                let message = format!(
                    "the machine code of `{}` uses {} {what}, but its compiler recorded {}\n\
                     help: the larger figure is used; inline assembly may lack a clobber",
                    names::readable(&function.name),
                    figure.value,
                    recorded.value,
                );
                let topic = Topic::SourcesDisagree;
                self.program.remarks.push(super::Remark { topic, message });
            }
            figure.merge(recorded);
        }
    }

    fn finish(mut self) -> Program<'a> {
        for function in &mut self.program.functions {
            distinct(&mut function.calls);
            distinct(&mut function.indirect_calls);
            distinct(&mut function.table_targets);
            distinct(&mut function.types);
            distinct(&mut function.variables);
        }
        if self.code.iter().any(|code| !code.decoded) {
            // With nothing to call, a kernel that cannot be read is still as its compiler sized it.
            if self
                .program
                .functions
                .iter()
                .all(|function| function.is_kernel)
                && self.image.imports.is_empty()
            {
                self.program
                    .functions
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
        for (index, code) in self.code.iter().enumerate() {
            if let Some(address) = code.unknown_encoding {
                let message = format!(
                    "`{}` has an unknown instruction at offset {:#x}, so what its code shows is a lower bound",
                    names::readable(&self.program.functions[index].name),
                    address.wrapping_sub(code.address),
                );
                self.program.remark(Topic::Undecoded, message);
            }
        }
        self.program
    }

    fn function_at(&self, address: u64) -> Option<FunctionId> {
        let index = self
            .code
            .binary_search_by_key(&address, |code| code.address);
        index.ok().map(|index| FunctionId(index as u32))
    }

    fn function_around(&self, address: u64) -> Option<FunctionId> {
        let index = (self.code.partition_point(|code| code.address <= address)).checked_sub(1)?;
        let code = &self.code[index];
        (code.size == 0 || address - code.address < code.size).then_some(FunctionId(index as u32))
    }

    /// Like `function_at`, but what is called without being defined becomes a function too.
    fn callee_at(&mut self, address: u64) -> Option<FunctionId> {
        if address == super::image::ABSENT {
            return None;
        }
        self.function_at(address).or_else(|| {
            let import = self.image.import_at(address);
            let function = || Function {
                name: import.map_or_else(|| format!("sub_{address:x}").into(), |i| i.name.into()),
                definition: match import.is_some_and(|import| import.weak) {
                    true => Definition::Absent,
                    false => Definition::Unknown,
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
