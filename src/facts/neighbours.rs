//! The modes of the functions in a file that someone else linked from several compilations.
//!
//! Such a file does not say which compilation a function belongs to. But each compilation leaves one
//! note, and lld keeps code and notes in the order of its inputs. So a function belongs with the
//! kernel before it, with the kernel after it, or to a compilation between them that has no kernel.

use std::ops::{Range, RangeInclusive};

use super::merger::Merger;
use crate::graph::{CallGraph, Node, Reach};
use crate::image::{Image, KernelSite};
use crate::program::{FunctionId, Kernel, Modes, Program};
use crate::solve::Solution;

impl Merger<'_, '_> {
    /// Lets each callee assume the modes that all the compilations which it may belong to have.
    pub(super) fn assume_modes_by_position(&mut self) {
        let program = &self.program;
        let differs = |pair: &[Kernel]| pair[0].modes != pair[1].modes;
        let has_callees = program.functions.iter().any(|it| !it.is_kernel);
        if !has_callees || !program.kernels.windows(2).any(differs) {
            return;
        }
        // A later command can only judge these modes if it knows what was compiled together.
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
            // Of three, the middle one has no kernel, and so agrees on nothing.
            let candidates = around.unwrap_or_default().iter().take(3);
            let agreed = candidates
                .filter(|compilation| function.is_static || !compilation.missed(id.into()))
                .map(|compilation| compilation.modes)
                .reduce(|one, other| one & other);
            // The wrong kind of scratch access is an error, which a position is too weak to prove.
            let matter =
                code.requirements.depends_on.without(Modes::SCRATCH_ACCESS) | Modes::MEMORY_MODEL;
            function.assumes = function.assumes | agreed.unwrap_or(Modes::NONE) & matter;
        }
    }
}

/// Which note describes each kernel.
struct LinkOrder {
    notes: usize,
    /// For each of the program's kernels, its address and the index of its note. Both ascend.
    kernels: Vec<(u64, usize)>,
}

impl LinkOrder {
    /// `None` if there is no order to go by, as after a linker script has moved the code.
    fn new(image: &Image) -> Option<Self> {
        let note_offsets = &image.note_offsets;
        let place = |kernel: &KernelSite| {
            // Of several definitions, lld keeps the first.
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

    /// By component, the notes of the compilations that may own all that it reaches. There are none if it
    /// reaches a pointer or an `alloca`.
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
    /// Those that all its kernels have. None, if it has no kernel.
    modes: Modes,
    /// All that its kernels reach whose dynamic-stack flag only a call into a neighbour explains.
    behind_unseen_calls: Reach<Node>,
}

impl Compilation {
    fn new(solution: &Solution, kernels: &[Kernel], owners: &[Range<usize>], note: usize) -> Self {
        // A pointer, an `alloca` or a callee that lies further off would explain the flag too.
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

    /// Whether `callee` may be the function that its compiler did not see.
    fn missed(&self, callee: Node) -> bool {
        self.behind_unseen_calls.contains(callee)
    }
}
