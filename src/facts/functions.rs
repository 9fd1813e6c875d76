//! The functions, kernels and direct calls that machine code and descriptors show.

use std::borrow::Cow;
use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};

use super::merger::{Merger, distinct};
use crate::elf::ElfError;
use crate::image::{Definition, KernelSite, Placement};
use crate::parallel;
use crate::program::{
    Availability, CompilationId, ExpectedLaunch, Figure, Function, FunctionId, Kernel, LdsTrap,
    Origin, Source, UnitId, modes_of,
};

impl<'a> Merger<'_, 'a> {
    /// Adds the functions found in the machine code, and then the empty kernels, which have no code.
    pub(super) fn add_functions(&mut self) {
        // A function in the GOT is not taken for a `static`: it may be a global that a version script made local.
        let in_got: FxHashSet<_> = self.image.slots.values().collect();
        self.program.functions = parallel::map(self.code.len(), |index| {
            let code = &self.code[index];
            let discovered = Definition {
                unit: self.image.unit_at(code.address),
                ..Definition::default()
            };
            let definition = code.definition.map_or(&discovered, |id| &self.image[id]);
            let source = definition.unit.map(|id| &self.image.units[id.index()]);
            let may_bake_lds = source.is_none_or(|source| !source.object_linking);
            let lds_trap = if may_bake_lds {
                code.requirements.lds_trap
            } else {
                LdsTrap::None
            };
            Function {
                name: (definition.name)
                    .map_or_else(|| format!("sub_{:x}", code.address).into(), Cow::from),
                availability: if code.decoded {
                    Availability::Known
                } else {
                    Availability::Unknown
                },
                address: Some(code.address),
                code_size: code.size,
                wave: code.wave.or(self.image.wave_of_unit(code.address)),
                vgprs: code.vgprs,
                agprs: code.agprs,
                sgprs: code.sgprs,
                frame: code.frame,
                pointer_arguments: code.pointer_arguments,
                uses_vcc: code.uses_vcc,
                uses_flat_scratch: code.uses_flat_scratch,
                dynamic_alloca: code.dynamic_alloca,
                addresses_lds: code.addresses_lds,
                has_baked_lds: code.addresses_lds && may_bake_lds || lds_trap == LdsTrap::Evident,
                lds_trap,
                traps: code.requirements.traps,
                assumes: code.requirements.assumes,
                hidden_reads: code.requirements.hidden_reads,
                indirect_calls: Vec::from_iter(code.calls_indirectly.then_some(None)),
                is_static: definition.looks_static && !in_got.contains(&code.address),
                ..self.without_usage(definition)
            }
        });
        for (id, code) in (0..).map(FunctionId).zip(&self.code) {
            if let Some(definition) = code.definition {
                self.defined[definition.0] = Some(id);
            }
        }
        for (id, definition) in self.image.definitions().filter(|(_, it)| it.body.is_none()) {
            self.defined[id.0] = Some(self.program.add(self.without_usage(definition)));
        }
    }

    fn without_usage(&self, definition: &Definition<'a>) -> Function<'a> {
        let nothing = Figure::exact(0, Source::Code);
        Function {
            name: definition.name.unwrap_or_default().into(),
            aliases: definition.aliases.iter().map(|&it| it.into()).collect(),
            unit: definition.unit,
            compilation: self.compilation_of(definition.unit),
            exported: definition.is_exported,
            vgprs: nothing,
            agprs: nothing,
            sgprs: nothing,
            frame: nothing,
            ..Function::default()
        }
    }

    /// The compilation that `unit` came from. `None` unless the unit is known to be a single compilation.
    fn compilation_of(&self, unit: Option<UnitId>) -> Option<CompilationId> {
        let image = self.image;
        match unit {
            Some(id) => (image.units[id.index()].is_one_compilation).then_some(CompilationId(id.0)),
            None => {
                (image.units.is_empty() && image.is_one_compilation).then_some(CompilationId(0))
            }
        }
    }

    pub(super) fn add_kernels(&mut self) {
        self.program.kernels.reserve(self.image.kernels.len());
        for (definition, _) in self.image.definitions() {
            if let Some(id) = self.defined[definition.0] {
                for site in self.image.kernels_of(definition) {
                    self.add_kernel(site, id);
                }
            }
        }
    }

    fn add_kernel(&mut self, site: &KernelSite<'a>, id: FunctionId) {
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
            expected: ExpectedLaunch::default(),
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

    pub(super) fn add_direct_calls(&mut self) {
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
            let chosen = std::mem::take(&mut self.code[index].chosen_calls);
            let mut added: Vec<_> = chosen
                .into_iter()
                .filter_map(|address| self.callee_at(address))
                .collect();
            if self.code[index].requirements.calls_without_frame {
                added.extend(&calls);
            }
            distinct(&mut added);
            self.program.functions[index].added_calls = added;
            self.program.functions[index].calls = calls;
        }
    }

    /// Marks the calls that `--wrap` may have redirected as unseen by the compiler. Such a call can land in the
    /// caller's own object, although the compiler saw only an undefined symbol and so did not count the callee.
    pub(super) fn add_wrapped_calls(&mut self, placement: &Placement) {
        let mut wrapped = FxHashSet::default();
        for placed in &placement.objects {
            let symbols = || placed.object.elf.symbols.iter();
            let real = symbols().filter_map(|symbol| symbol.name.strip_prefix("__real_"));
            let real = FxHashSet::from_iter(real);
            let targets = symbols().filter(|symbol| {
                symbol.name.starts_with("__wrap_") || real.contains(&*symbol.name)
            });
            wrapped
                .extend(targets.filter_map(|symbol| self.function_at(placed.own_address(symbol)?)));
        }
        if wrapped.is_empty() {
            return;
        }
        for function in &mut self.program.functions {
            let calls = function
                .calls
                .iter()
                .filter(|callee| wrapped.contains(callee));
            function.added_calls.extend(calls);
            distinct(&mut function.added_calls);
        }
    }

    /// Parses the hidden arguments of each kernel that makes a call, loads a hidden argument, uses link-time LDS or
    /// comes from an unread object. Skipping the other kernels saves much time, because most kernels call nothing and
    /// argument lists make up most of a note.
    pub(super) fn read_hidden_blocks(&mut self) -> Result<(), ElfError> {
        let mut blocks = FxHashMap::default();
        for index in 0..self.program.kernels.len() {
            let kernel = &self.program.kernels[index];
            let is_unread = self
                .program
                .unit_of(kernel.function)
                .is_some_and(|unit| unit.origin != Origin::Read);
            let function = &self.program[kernel.function];
            if let Some(entry) = kernel.notes.last().filter(|_| {
                is_unread
                    || function.calls_anything()
                    || !function.hidden_reads.evident.is_empty()
                    || !function.variables.is_empty()
            }) {
                self.program.kernels[index].hidden = Some(match blocks.entry(entry.arguments) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(new) => {
                        *new.insert(entry.arguments.hidden_block(self.image.target.version)?)
                    }
                });
            }
        }
        Ok(())
    }
}
