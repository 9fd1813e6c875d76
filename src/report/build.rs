//! Fills the result model from an analysis.

use rustc_hash::FxHashMap;

use super::{CalleeSpills, CodeObject, Function, Kernel, Own, PerFigure, Resources, changes};

use crate::audit::Purpose;
use crate::elf::hidden::HiddenSet;
use crate::parallel;
use crate::plan::{Allocation, Analysis, Plan, Policy};
use crate::program::{Availability, Figure, FunctionId, Program, Resource};
use crate::solve::Peak;
use crate::target::Target;

impl CodeObject {
    /// Describes the call cycles, and the kernels whose policy is not `Keep`. For a command that writes, the kernels
    /// are described as corrected.
    pub(crate) fn new(
        path: String,
        origin: Option<String>,
        analysis: &Analysis,
        purpose: Purpose,
    ) -> Self {
        let (program, solution) = (&analysis.program, &analysis.solution);
        let mut cycles: Vec<_> = solution
            .cycles()
            .map(|cycle| sorted_names(program, solution.functions(cycle)))
            .collect();
        cycles.sort();
        let shown: Vec<_> = analysis
            .kernels()
            .filter(|(_, plan)| plan.policy != Policy::Keep)
            .collect();
        Self {
            path,
            origin,
            target: program.target.processor.name().to_owned(),
            target_id: program.target.to_string(),
            counts_callee_spills: program.has_frame_uses,
            kernels: parallel::map(shown.len(), |index| {
                let (kernel, plan) = shown[index];
                Kernel::new(analysis, kernel, plan, purpose)
            }),
            functions: Vec::new(),
            cycles,
            findings: Vec::new(),
            graph: Vec::new(),
        }
    }

    /// Adds what `check` leaves out for speed: the functions, and the kernels' hidden arguments.
    pub(crate) fn list_functions(&mut self, analysis: &Analysis) {
        let shown = analysis
            .kernels()
            .filter(|(_, plan)| plan.policy != Policy::Keep);
        let mut blocks = FxHashMap::default();
        for (described, (kernel, _)) in self.kernels.iter_mut().zip(shown) {
            let block = kernel.hidden.or_else(|| {
                let arguments = kernel.notes.last()?.arguments;
                *blocks
                    .entry(arguments)
                    .or_insert_with(|| arguments.hidden_block(analysis.program.target.version).ok())
            });
            described.hidden_arguments = block.map(|block| {
                let declared = block.declared.among(HiddenSet::OPTIONAL_POINTERS);
                declared
                    .iter()
                    .map(|argument| argument.kind.to_owned())
                    .collect()
            });
        }
        self.functions = analysis
            .program
            .iter()
            .filter(|(_, function)| function.availability == Availability::Known)
            .map(|(id, _)| Function::new(analysis, id))
            .collect();
    }
}

impl Kernel {
    fn new(
        analysis: &Analysis,
        kernel: &crate::program::Kernel,
        plan: &Plan,
        purpose: Purpose,
    ) -> Self {
        let written = purpose == Purpose::Correct;
        let (program, need) = (&analysis.program, &plan.need);
        let usage = analysis.solution.usage(kernel.function);
        let stack = Peak {
            exact: usage.stack.exact,
            ..usage.stack.largest_frame
        };
        let peaks = PerFigure {
            vgprs: usage.vgprs,
            agprs: usage.agprs,
            sgprs: usage.sgprs,
            scratch: stack,
        };
        let unbounded_by = usage
            .recursion
            .or(usage.dynamic_alloca)
            .or(need.uncovered_frame)
            .or(usage.open.frame.filter(|_| need.dynamic_stack));
        let [spilled_vgprs, spilled_sgprs] =
            [Resource::SpilledVgprs, Resource::SpilledSgprs].map(|it| usage.peak(it));
        let launch = kernel.real_launch();
        let occupancy = plan.occupancy(program.target, launch);
        let allocated = if written || kernel.granted.is_none() {
            &plan.after
        } else {
            &plan.before
        };
        Self {
            name: kernel.name.to_string(),
            occupancy: occupancy.waves,
            limited_by: occupancy.limiter,
            wave_size: kernel.launch.wave.lanes(),
            max_workgroup_size: kernel.launch.max_workgroup_size,
            workgroup_size: launch.fixed_size.then_some(launch.max_workgroup_size),
            uses_dynamic_lds: need.dynamic_lds,
            dynamic_lds: kernel.expected.dynamic_lds,
            spills: kernel.spills(),
            callee_spills: spilled_vgprs
                .set_by
                .or(spilled_sgprs.set_by)
                .map(|id| CalleeSpills {
                    vgprs: spilled_vgprs.value,
                    sgprs: spilled_sgprs.value,
                    function: program[id].name.to_string(),
                }),
            hidden_arguments: None,
            allocated: Resources::of(allocated, program.target),
            required: Resources {
                vgprs: need.vgprs,
                agprs: need.agprs,
                sgprs: need.sgprs,
                scratch: need.scratch,
                dynamic_stack: need.dynamic_stack,
                lds: need.lds.max(plan.before.lds().into()),
            },
            exact: peaks.map(|peak| peak.exact),
            set_by: peaks.map(|peak| Some(program[peak.set_by?].name.to_string())),
            unbounded_by: unbounded_by.map(|id| program[id].name.to_string()),
            recurses: usage.recursion.or(usage.cycle).is_some(),
            why: None,
            changes: if written {
                changes::between(plan, program.target, launch)
            } else {
                Vec::new()
            },
        }
    }
}

impl Resources {
    fn of(allocation: &Allocation, target: Target) -> Self {
        Self {
            vgprs: allocation.vgprs(),
            agprs: allocation.agprs(target),
            sgprs: allocation.sgprs(target),
            scratch: allocation.scratch().into(),
            dynamic_stack: allocation.dynamic_stack(),
            lds: allocation.lds().into(),
        }
    }
}

impl Function {
    fn new(analysis: &Analysis, id: FunctionId) -> Self {
        let program = &analysis.program;
        let function = &program[id];
        let figures = PerFigure::from(function);
        Self {
            name: function.name.to_string(),
            own: figures.into(),
            exact: figures.map(|figure| figure.exact),
            source: figures.map(|figure| Some(figure.source?.name().to_owned())),
            stack: analysis.solution.usage(id).stack.bytes,
            calls: sorted_names(program, function.calls.iter().copied()),
            calls_indirectly: !function.indirect_calls.is_empty()
                || function.declared_targets.is_some(),
            address_taken: function.address_taken,
            kernel: function.is_kernel,
            code_size: function.code_size,
            object: program.unit_of(id).map(|unit| unit.name.clone()),
        }
    }
}

impl From<&crate::program::Function<'_>> for PerFigure<Figure> {
    fn from(function: &crate::program::Function) -> Self {
        Self {
            vgprs: function.vgprs,
            agprs: function.agprs,
            sgprs: function.sgprs,
            scratch: function.frame,
        }
    }
}

impl From<PerFigure<Figure>> for Own {
    fn from(figures: PerFigure<Figure>) -> Self {
        Self {
            vgprs: figures.vgprs.value,
            agprs: figures.agprs.value,
            sgprs: figures.sgprs.value,
            frame: figures.scratch.value,
        }
    }
}

fn sorted_names(program: &Program, functions: impl Iterator<Item = FunctionId>) -> Vec<String> {
    let mut names: Vec<_> = functions.map(|id| program[id].name.to_string()).collect();
    names.sort();
    names
}
