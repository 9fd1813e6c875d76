//! Infers the modes that functions were compiled for, in a file that someone else linked from several compilations.
//!
//! Such a file does not say which compilation a function came from. But each compilation leaves one note, and lld keeps
//! code and notes in input order. So the candidates are the compilations of the nearest kernels before and after the
//! function, and any kernel-less compilation between those two. To be safe, only the modes that all candidates share
//! are inferred: a function between two WGP-mode kernels of adjacent notes assumes WGP mode.

use std::ops::{Range, RangeInclusive};

use super::merger::Merger;
use crate::graph::{CallGraph, Node, Reach};
use crate::image::{Image, KernelSite};
use crate::program::{FunctionId, Kernel, Modes, Program};
use crate::solve::Solution;

impl Merger<'_, '_> {
    /// Makes each non-kernel function assume the modes shared by all compilations that it may have come from.
    pub(super) fn assume_modes_by_position(&mut self) {
        let program = &self.program;
        let differs = |pair: &[Kernel]| pair[0].modes != pair[1].modes;
        let has_callees = program.functions.iter().any(|it| !it.is_kernel);
        if !has_callees || !program.kernels.windows(2).any(differs) {
            return;
        }
        // Have `link` record which functions were compiled together: later commands need that to check these modes.
        self.program.objects_add_facts = true;
        let program = &self.program;
        let Some(order) = LinkOrder::new(self.image) else {
            return;
        };
        let solution = Solution::new(program, CallGraph::possible(program));
        let owners = order.possible_owners(program, &solution);
        let compilations: Vec<_> = (0..order.notes)
            .map(|note| Compilation::new(&solution, order.kernels_of(program, note), &owners, note))
            .collect();
        let functions = (0..).map(FunctionId).zip(&mut self.program.functions);
        for ((id, function), code) in functions.zip(&self.code) {
            if function.is_kernel || function.compilation.is_some() {
                continue;
            }
            let around = compilations.get(order.notes_around(code.address));
            // Look at three candidates at most: any between the first and last has no kernel, so no mode is shared.
            let candidates = around.unwrap_or_default().iter().take(3);
            let agreed = candidates
                .filter(|compilation| function.is_static || !compilation.missed(id.into()))
                .map(|compilation| compilation.modes)
                .reduce(|one, other| one & other);
            // Never infer scratch access: a mismatch there is an error, which link order is too weak to justify.
            let matter =
                code.requirements.depends_on.without(Modes::SCRATCH_ACCESS) | Modes::MEMORY_MODEL;
            function.assumes = function.assumes | agreed.unwrap_or(Modes::NONE) & matter;
        }
    }
}

/// The kernels in address order, each with the note (and so the compilation) that describes it.
struct LinkOrder {
    notes: usize,
    /// For each of the program's kernels, its address and the index of its note. Both ascend.
    kernels: Vec<(u64, usize)>,
}

impl LinkOrder {
    /// Pairs kernels with notes. `None` for a single note, or if code and notes differ in order, as by a linker script.
    fn new(image: &Image) -> Option<Self> {
        let note_offsets = &image.note_offsets;
        let place = |kernel: &KernelSite| {
            // Of several weak definitions, lld keeps the first, so the first note entry is the kernel's own.
            let entry = kernel.notes.first()?.offset;
            let note = note_offsets.partition_point(|&start| start < entry);
            Some((kernel.entry, note.checked_sub(1)?))
        };
        let kernels: Vec<_> = image.kernels.iter().map(place).collect::<Option<_>>()?;
        let notes = note_offsets.len();
        let is_in_order = kernels.is_sorted() && kernels.is_sorted_by_key(|&(_, note)| note);
        (notes > 1 && is_in_order).then_some(Self { notes, kernels })
    }

    /// The notes of the compilations that may own the code at `address`.
    fn notes_around(&self, address: u64) -> RangeInclusive<usize> {
        let next = self.kernels.partition_point(|&(entry, _)| entry <= address);
        let (before, after) = self.kernels.split_at(next);
        let first = before.last().map_or(0, |&(_, note)| note);
        first..=after.first().map_or(self.notes - 1, |&(_, note)| note)
    }

    /// For each call graph component, the notes whose compilation could contain every function that it reaches. The
    /// range is empty if the component reaches an indirect call or a dynamic `alloca`.
    fn possible_owners(&self, program: &Program, solution: &Solution) -> Vec<Range<usize>> {
        let (graph, components) = (&solution.graph, &solution.components);
        let own = |node| {
            let function = &program[graph.function(node)?];
            let notes = self.notes_around(function.address.filter(|_| !function.dynamic_alloca)?);
            Some(*notes.start()..notes.end() + 1)
        };
        let mut owners: Vec<Range<usize>> = Vec::new();
        for component in components.callees_first() {
            let members = components.members(component).iter().copied();
            let callees = members.clone().flat_map(|node| graph.edges.neighbors(node));
            let below =
                callees.filter_map(|callee| owners.get(components.of(callee).index()).cloned());
            let all = members.map(|node| own(node).unwrap_or(0..0)).chain(below);
            let common = all.fold(0..self.notes, |a, b| a.start.max(b.start)..a.end.min(b.end));
            owners.push(common);
        }
        owners
    }

    fn kernels_of<'p, 'a>(&self, program: &'p Program<'a>, note: usize) -> &'p [Kernel<'a>] {
        let start_of = |note| self.kernels.partition_point(|&(_, other)| other < note);
        &program.kernels[start_of(note)..start_of(note + 1)]
    }
}

/// What the kernels of one note show of their compilation.
struct Compilation {
    /// The modes that all its kernels share. Empty if it has no kernel.
    modes: Modes,
    /// The functions reached by kernels whose dynamic-stack flag has no cause in the call graph. LLVM also sets the
    /// flag for a callee that it cannot see, so one of these functions was compiled elsewhere, though it lies nearby.
    behind_unseen_calls: Reach<Node>,
}

impl Compilation {
    fn new(solution: &Solution, kernels: &[Kernel], owners: &[Range<usize>], note: usize) -> Self {
        // The dynamic-stack flag is unexplained if the kernel reaches no indirect call, no `alloca`, and no callee that
        // is plainly from another compilation.
        let is_unexplained = |&kernel: &FunctionId| {
            owners[solution.components.of(kernel.into()).index()].contains(&note)
        };
        let callers = kernels
            .iter()
            .filter(|kernel| kernel.granted.is_some_and(|it| it.dynamic_stack))
            .filter(|kernel| solution.usage(kernel.function).cycle.is_none())
            .map(|kernel| kernel.function)
            .filter(is_unexplained);
        let modes = kernels.iter().map(|kernel| kernel.modes);
        Self {
            modes: modes
                .reduce(|one, other| one & other)
                .unwrap_or(Modes::NONE),
            behind_unseen_calls: solution.graph.reach(callers),
        }
    }

    /// Whether `callee` may be the external function that this compilation called without seeing it.
    fn missed(&self, callee: Node) -> bool {
        self.behind_unseen_calls.contains(callee)
    }
}
