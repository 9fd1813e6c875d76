//! Adds what the records of `.amdgpu.info` say to the functions that machine code shows.

use super::Variables;
use super::merger::{Merger, distinct};
use crate::code::CodeFunction;
use crate::elf::info::{
    ADDRESS_TAKEN, BAKED_LDS, DYNAMIC_STACK, LDS_TRAP, UNTYPED_CALL, USES_FLAT_SCRATCH, USES_VCC,
};
use crate::image::{Record, RecordedFigures};
use crate::names;
use crate::program::{Availability, FunctionId, HiddenReads, LdsTrap, Source, Topic, TypeId};

impl<'i, 'a> Merger<'i, 'a> {
    pub(super) fn add_record(&mut self, record: &'i Record<'a>, variables: &Variables<'a>) {
        self.add_types(record);
        let Some((definition, id)) =
            (record.definition).and_then(|it| Some((it, self.defined[it.0]?)))
        else {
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
        let Some(mut own) = record.own else { return };
        let may_hide_a_frame = record.unit.is_some() && self.image[definition].may_hide_a_frame;
        own.frame.exact &= !may_hide_a_frame || self.program[id].frame.exact;
        self.add_own(id, own);
        let mut calls: Vec<_> = record
            .calls
            .iter()
            .filter_map(|&address| self.callee_at(address))
            .collect();
        let mut typed: Vec<_> = record
            .indirect_calls
            .iter()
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
        let has_untyped_call = record.marks.is_some_and(|marks| marks & UNTYPED_CALL != 0);
        tally.complete +=
            usize::from(!has_untyped_call && accounts_for_pointer_calls(recorded, code));

        let function = &mut self.program[id];
        function.indirect_calls.extend(typed);
        function.calls.extend(calls);
        let used = record
            .variables
            .iter()
            .filter_map(|symbol| variables.find(symbol, record.unit?));
        function.variables.extend(used);
    }

    fn add_types(&mut self, record: &'i Record<'a>) {
        let taken = record.winner.filter(|_| !record.types.is_empty());
        let Some(id) = taken.and_then(|address| self.callee_at(address)) else {
            return;
        };
        self.program[id].address_taken = true;
        // Take types only from a definition's record, or from one that `link` kept, which passed this test then. For a
        // declaration with no parameter list, or with a parameter of incomplete type, clang wrongly records `void ()`.
        if record.own.is_some() || record.unit.is_none() {
            for name in &record.types {
                let type_id = self.type_id(name);
                self.program[id].types.push(type_id);
            }
        }
    }

    fn add_own(&mut self, id: FunctionId, own: RecordedFigures) {
        let function = &mut self.program.functions[id.index()];
        function.availability = Availability::Known;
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

    /// Reconciles each function with all its records. Indirect calls and types are narrowed to the recorded ones only
    /// if every definition that `--icf` folded into the function agrees.
    pub(super) fn settle_records(&mut self) {
        for ((function, tally), code) in self
            .program
            .functions
            .iter_mut()
            .zip(&self.tallies)
            .zip(&self.code)
        {
            let unit = function.unit.map(|id| &self.image.units[id.index()]);
            // This unit leaves LDS addresses to the linker, but `ld.lld -r` may have merged in a function that has no record
            // and does not. So assume that any LDS addresses in such a function are hard-coded.
            if tally.records == 0
                && !function.is_kernel
                && unit.is_some_and(|unit| unit.object_linking)
            {
                function.lds_trap = code.requirements.lds_trap;
                function.has_baked_lds =
                    code.addresses_lds || function.lds_trap == LdsTrap::Evident;
            }
            let is_alone = self.image.is_one_compilation && self.image.units.len() <= 1;
            function.may_hide_calls = code.obstacle.is_some() && tally.records == 0 && !is_alone;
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
                || code.requirements.lds_trap != LdsTrap::None
                || code.requirements.hidden_reads != HiddenReads::NONE;
            self.program.objects_add_facts |=
                !code.decoded || code.calls_indirectly || needs_evidence && !function.is_kernel;
        }
    }

    fn type_id(&mut self, name: &'i str) -> TypeId {
        *self.types.entry(name).or_insert_with(|| {
            self.program.types.push(name.to_owned().into());
            TypeId(self.program.types.len() as u32 - 1)
        })
    }
}

/// Whether a record accounts for all of a function's calls through a register. `recorded` counts the call types and
/// callees that the record lists for those calls. A record lists each only once, and omits calls in inline assembly. So
/// it is trusted only if every call site looks compiler-generated, or if there are no more sites than `recorded`.
/// Otherwise (say one type, but a compiled and a hand-written call) the function is assumed to call anything.
fn accounts_for_pointer_calls(recorded: usize, code: &CodeFunction) -> bool {
    let sites = code.requirements.indirect_sites;
    recorded > 0
        && code.obstacle.is_none()
        && (sites.others == 0 || sites.compiled + sites.others <= recorded)
}
