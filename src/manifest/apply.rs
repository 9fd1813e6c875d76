//! Applies a manifest to a program. A manifest that is itself the whole program is applied to functions whose counts
//! and sizes start at zero, so each key means the same in both uses.

use rustc_hash::FxHashMap;

use super::matching::{SelectedFunctions, is_glob};
use super::{FunctionEntry, Manifest, ManifestError, Matches, NameId, figures, key_of};
use crate::expression::Quantity;
use crate::graph::{CallGraph, Components};
use crate::names::{printable, readable};
use crate::program::{
    Availability, ExpectedLaunch, Figure, Function, FunctionId, Kernel, Program, Source, Topic,
    Variable, VariableId, VariableKind,
};
use crate::target::Wave;

type Result<T> = std::result::Result<T, ManifestError>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum LaunchSource {
    Descriptors,
    /// The program has no descriptors, because a manifest is all there is of it.
    Manifest,
}

impl Manifest {
    /// The program that the manifest describes by itself.
    pub fn to_program(&self) -> Result<Program<'static>> {
        let target = self.target.ok_or_else(|| {
            let message = "a manifest needs `target:` to be a program by itself; \
                           to amend another input, give it with --manifest";
            ManifestError::new(1, message)
        })?;
        let mut program = Program::new(target);
        for entry in self
            .functions
            .iter()
            .filter(|entry| !is_glob(self.text(entry.name)))
        {
            program.add(described(self.text(entry.name)));
        }
        let matches = Matches::new(self);
        self.amend(&mut program, &matches, LaunchSource::Manifest)?;
        program.remarks.extend(matches.unmatched(self));
        Ok(program)
    }

    /// Amends `program`, and records in `matches` which names were of use.
    pub fn apply(&self, program: &mut Program, matches: &Matches) -> Result<()> {
        if self.target.is_some_and(|ours| !program.target.fits(ours)) {
            return Ok(());
        }
        let launches = match program.kernels.first() {
            Some(kernel) if kernel.granted.is_none() => LaunchSource::Manifest,
            _ => LaunchSource::Descriptors,
        };
        self.amend(program, matches, launches)
    }

    fn amend(
        &self,
        program: &mut Program,
        matches: &Matches,
        launches: LaunchSource,
    ) -> Result<()> {
        if self.names.is_empty() {
            return Ok(());
        }
        let mut selection = SelectedFunctions::new(self, program);
        self.add_described(program, &mut selection);
        matches.record(&selection, program);
        if launches == LaunchSource::Manifest {
            self.add_unknown_callees(program, &mut selection);
        }
        let mut kernel_of: FxHashMap<_, _> = program
            .kernels
            .iter()
            .enumerate()
            .map(|(index, kernel)| (kernel.function, index))
            .collect();
        for entry in &self.functions {
            for &id in selection.of(entry.name) {
                amend_calls(&mut program[id], entry, &selection);
                amend_flags(&mut program[id], entry);
                if launches == LaunchSource::Manifest {
                    self.amend_launch(program, id, entry, &mut kernel_of)?
                } else {
                    self.note_launch_ignored(program, id, entry)
                }
                if let Some(&index) = kernel_of.get(&id) {
                    // If the manifest is the whole program, `amend_launch` has used the size as the launch bound.
                    let workgroup_size = entry
                        .workgroup_size
                        .filter(|_| launches == LaunchSource::Descriptors);
                    let expected = &mut program.kernels[index].expected;
                    *expected = ExpectedLaunch {
                        workgroup_size,
                        is_own_size: !is_glob(self.text(entry.name)),
                        dynamic_lds: entry.dynamic_lds,
                    }
                    .or(*expected);
                }
            }
        }
        for recursion in &self.recursion {
            for &id in selection.of(recursion.through) {
                let depth = &mut program[id].recursion_depth;
                *depth = Some(recursion.depth).max(*depth);
            }
        }
        self.note_idle_depths(program, &selection);
        for (id, formula, value) in figures::evaluate(self, &selection, program)? {
            let figure = figures::own(&mut program[id], formula.quantity);
            let known = *figure;
            figure.merge(Figure::exact(value, Source::Manifest));
            if let Some(source) = known.source.filter(|_| value < known.value) {
                let message = format!(
                    "`{}: {value}` for `{}` is below the {} known from its {}; the larger is used",
                    key_of(formula.quantity),
                    readable(&program[id].name),
                    known.value,
                    source.name(),
                );
                program.remark(Topic::Manifest, self.at(formula.line, message));
            }
        }
        Ok(())
    }

    /// Remarks on each recursion depth given for a function in no cycle: it was probably meant for another function.
    fn note_idle_depths(&self, program: &mut Program, selection: &SelectedFunctions) {
        let mut named: Vec<_> = self
            .recursion
            .iter()
            .map(|recursion| recursion.through)
            .filter(|&name| self.names[name].if_unmatched != super::Unmatched::Expected)
            .filter(|&name| !selection.of(name).is_empty())
            .collect();
        if named.is_empty() {
            return;
        }
        let edges = CallGraph::possible(program).edges;
        let components = Components::new(&edges);
        let recurses = |&id: &FunctionId| components.is_cycle(&edges, components.of(id.into()));
        named.retain(|&name| !selection.of(name).iter().any(recurses));
        for name in named {
            let message = format!(
                "`{}` is in no cycle of calls, so its depth has no effect",
                printable(self.text(name))
            );
            program.remark(Topic::Manifest, self.at(self.names[name].line, message));
        }
    }

    pub(super) fn text(&self, name: NameId) -> &str {
        &self.names[name].pattern.text
    }

    /// Adds each function that exists only in the manifest, if the entry of an existing function refers to it.
    fn add_described(&self, program: &mut Program, selection: &mut SelectedFunctions) {
        let (mut pending, absent): (Vec<_>, Vec<_>) = self
            .functions
            .iter()
            .partition(|entry| !selection.of(entry.name).is_empty());
        let mut absent: FxHashMap<_, _> = absent
            .into_iter()
            .map(|entry| (self.text(entry.name), entry))
            .filter(|(name, entry)| !is_glob(name) && !entry.figures.is_empty())
            .collect();
        while let Some(entry) = pending.pop() {
            let operands = entry
                .figures
                .iter()
                .flat_map(|formula| &formula.operands)
                .filter_map(|(_, name)| name.as_ref());
            for &name in entry.callees().chain(operands) {
                if let Some(needed) = absent.remove(self.text(name)) {
                    selection.add(name, program.add(unknown(self.text(name))));
                    pending.push(needed);
                }
            }
        }
    }

    /// When the manifest is the whole program, adds each callee that it does not describe as an unknown function.
    fn add_unknown_callees(&self, program: &mut Program, selection: &mut SelectedFunctions) {
        for entry in &self.functions {
            for &name in entry.callees() {
                let needed = self.names[name].if_unmatched != super::Unmatched::Expected;
                if needed && selection.of(name).is_empty() {
                    selection.add(name, program.add(unknown(self.text(name))));
                }
            }
        }
    }

    fn amend_launch(
        &self,
        program: &mut Program,
        id: FunctionId,
        entry: &FunctionEntry,
        kernel_of: &mut FxHashMap<FunctionId, usize>,
    ) -> Result<()> {
        let (target, line) = (program.target, self.names[entry.name].line);
        let name = program[id].name.clone();
        if entry.kernel && !program[id].is_kernel {
            program[id].is_kernel = true;
            kernel_of.insert(id, program.kernels.len());
            let wave = program[id].wave.unwrap_or(target.default_wave());
            program
                .kernels
                .push(Kernel::without_descriptor(name.clone(), id, wave, target));
        }
        if let Some(lanes) = entry.wave_size {
            let wave = [Wave::W32, Wave::W64]
                .into_iter()
                .find(|&wave| wave.lanes() == lanes && target.supports(wave));
            let refused = || ManifestError::new(line, format!("{target} has no waves of {lanes}"));
            program[id].wave = Some(wave.ok_or_else(refused)?);
        }
        let wave = program[id].wave;
        match kernel_of.get(&id) {
            Some(&index) => {
                let launch = &mut program.kernels[index].launch;
                launch.wave = wave.unwrap_or(launch.wave);
                launch.max_workgroup_size =
                    entry.workgroup_size.unwrap_or(launch.max_workgroup_size);
                program[id].wave = Some(launch.wave);
            }
            None if entry.workgroup_size.is_some() && !is_glob(self.text(entry.name)) => {
                let message = "`workgroup_size` is for a function with `kernel: true`";
                return Err(ManifestError::new(line, message));
            }
            None => {}
        }
        match (entry.lds, program[id].variables.first().copied()) {
            (None | Some(0), _) => {}
            (Some(size), Some(variable)) => {
                let known = &mut program.variables[variable.index()].size;
                *known = size.max(*known);
            }
            (Some(size), None) => {
                let variable = VariableId(program.variables.len() as u32);
                program[id].variables.push(variable);
                program.variables.push(Variable {
                    name,
                    kind: VariableKind::Fixed,
                    size,
                    align: 1,
                });
            }
        }
        Ok(())
    }

    fn note_launch_ignored(&self, program: &mut Program, id: FunctionId, entry: &FunctionEntry) {
        let is_callee = !program[id].is_kernel && !is_glob(self.text(entry.name));
        let keys = [
            ("kernel", entry.kernel && !program[id].is_kernel),
            ("lds", entry.lds.is_some()),
            ("wave_size", entry.wave_size.is_some()),
            (
                "workgroup_size",
                entry.workgroup_size.is_some() && is_callee,
            ),
            ("dynamic_lds", entry.dynamic_lds.is_some() && is_callee),
        ];
        for (key, _) in keys.into_iter().filter(|&(_, given)| given) {
            let message = format!(
                "`{key}` has no effect on `{}`, which is already compiled",
                readable(&program[id].name)
            );
            let message = self.at(self.names[entry.name].line, message);
            program.remark(Topic::Manifest, message);
        }
    }
}

impl FunctionEntry {
    fn callees(&self) -> impl Iterator<Item = &NameId> {
        self.calls.iter().chain(self.indirect.iter().flatten())
    }
}

fn amend_calls(function: &mut Function, entry: &FunctionEntry, selection: &SelectedFunctions) {
    if !entry.calls.is_empty() {
        function.add_calls(&selection.all(&entry.calls));
    }
    match entry.indirect.as_ref().map(|names| selection.all(names)) {
        None => {}
        // Ignore an empty list, so that it cannot rule out every target of an indirect call.
        Some(targets) if targets.is_empty() => {}
        Some(targets) => function
            .declared_targets
            .get_or_insert_default()
            .extend(targets),
    }
}

fn amend_flags(function: &mut Function, entry: &FunctionEntry) {
    let gives = |quantity| {
        entry
            .figures
            .iter()
            .any(|formula| formula.quantity == quantity)
    };
    // For a function whose code was not read, a manifest that gives vector registers is assumed to give all of them.
    let unseen = function.availability != Availability::Known && function.address.is_none();
    if unseen && gives(Quantity::Vgprs) {
        function.agprs.merge(Figure::exact(0, Source::Manifest));
    }
    if function.availability != Availability::Known && !entry.figures.is_empty() {
        // Its code was not read, so any flag that the manifest leaves out may be set.
        function.availability = Availability::Known;
        function.uses_vcc = entry.uses_vcc.unwrap_or(true);
        function.uses_flat_scratch = entry.uses_flat_scratch.unwrap_or(true);
    }
    function.uses_vcc |= entry.uses_vcc == Some(true);
    function.uses_flat_scratch |= entry.uses_flat_scratch == Some(true);
    match entry.dynamic_stack {
        Some(true) => function.dynamic_alloca = true,
        Some(false) if gives(Quantity::Stack) => function.dynamic_alloca = false,
        _ => {}
    }
}

/// A new function for a manifest that is the whole program. Any count or size that is left out is zero.
fn described(name: &str) -> Function<'static> {
    let zero = Figure::exact(0, Source::Manifest);
    Function {
        name: name.to_owned().into(),
        vgprs: zero,
        agprs: zero,
        sgprs: zero,
        frame: zero,
        ..Function::default()
    }
}

fn unknown(name: &str) -> Function<'static> {
    Function {
        name: name.to_owned().into(),
        availability: Availability::Unknown,
        ..Function::default()
    }
}
