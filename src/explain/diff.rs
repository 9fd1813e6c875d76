//! Pairs the kernels of two reports, and finds the function behind each difference.
//!
//! Only the result model is read, so a saved report serves as well as a binary.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::hash::Hash;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::audit::Rule;
use crate::graph::Reach;
use crate::names::{readable, without_parameters, without_unit_hash};
use crate::report::{
    CodeObject, Diff, Difference, Field, Function, Kernel, KernelDiff, PerFigure, Presence, Report,
    Resources, SCHEMA, Spills,
};

struct Build<'r> {
    object: &'r CodeObject,
    functions: OnceCell<FxHashMap<&'r str, &'r Function>>,
    /// The kernels that call a function about which nothing is known.
    incomplete: FxHashSet<&'r str>,
}

#[derive(Clone, Copy)]
struct Side<'r> {
    build: &'r Build<'r>,
    kernel: &'r Kernel,
}

/// Compares two reports. An error says why they cannot be compared.
pub(crate) fn between(old: &Report, new: &Report) -> Result<Diff, String> {
    let (old_builds, new_builds) = (builds(old), builds(new));
    let (mut removed, mut added) = (sides(&old_builds), sides(&new_builds));

    let pairs = pair_all(&mut removed, &mut added);
    if let Some((side, _)) = pairs.iter().find(|(old, new)| {
        old.kernel.dynamic_lds.unwrap_or(0) != new.kernel.dynamic_lds.unwrap_or(0)
    }) {
        return Err(format!(
            "the two sides give `{}` different LDS at launch, so their occupancy cannot be compared\n\
help: save the report with the --dynamic-lds and --manifest that are given here",
            readable(&side.kernel.name)
        ));
    }
    let has_spill_counts = pairs
        .iter()
        .any(|(old, new)| old.kernel.spills.is_some() && new.kernel.spills.is_some());

    let paired = pairs.len();
    let mut kernels = Vec::from_iter(pairs.into_iter().filter_map(|(old, new)| changed(old, new)));
    let unchanged = paired - kernels.len();
    kernels.extend(added.into_iter().map(|side| alone(side, Presence::Added)));
    kernels.extend(
        removed
            .into_iter()
            .map(|side| alone(side, Presence::Removed)),
    );
    kernels.sort_by_cached_key(badness);
    Ok(Diff {
        schema: SCHEMA,
        has_spill_counts,
        kernels,
        unchanged,
        doubts: Report::default(),
        failures: [&old.failures[..], &new.failures].concat(),
        skipped: [&old.skipped[..], &new.skipped].concat(),
    })
}

/// Takes the kernels that both sides have out of the two lists.
///
/// A library has a copy of a template kernel in each code object that uses it, and the copies may differ. So copies
/// with equal file names and figures pair first, then ever looser keys are tried. Ties pair by scratch and VGPR rank.
fn pair_all<'r>(old: &mut Vec<Side<'r>>, new: &mut Vec<Side<'r>>) -> Vec<(Side<'r>, Side<'r>)> {
    let figures = |s: Side| {
        (
            s.kernel.occupancy,
            s.kernel.required,
            s.kernel.allocated,
            s.kernel.spills,
        )
    };
    let file = |s: Side<'r>| {
        (
            Path::new(&s.build.object.path).file_name(),
            s.key(),
            s.target_id(),
        )
    };
    let mut pairs = pair(old, new, |s| (file(s), figures(s)));
    for sides in [&mut *old, &mut *new] {
        sides.sort_by_key(|s| Reverse((s.kernel.scratch(), s.kernel.required.vgprs)));
    }
    pairs.extend(pair(old, new, file));
    // Pair by symbol, then by stem (the symbol without its hash): a static kernel's hash changes with compile flags.
    for name in [Side::key, Side::stem] {
        pairs.extend(pair(old, new, |s| (name(s), s.target_id(), figures(s))));
        pairs.extend(pair(old, new, |s| (name(s), s.target_id())));
        pairs.extend(pair(old, new, |s| (name(s), figures(s))));
        pairs.extend(pair(old, new, name));
    }
    // Last, ignore parameters: changing a kernel's, or those of the function around its functor, changes its symbol.
    if !old.is_empty() && !new.is_empty() {
        pairs.extend(pair_overloads(old, new));
    }
    pairs
}

/// Takes the kernels whose names differ only in their parameters out of both lists. Among overloads, the two with the most
/// alike signatures pair first.
fn pair_overloads<'r>(
    old: &mut Vec<Side<'r>>,
    new: &mut Vec<Side<'r>>,
) -> Vec<(Side<'r>, Side<'r>)> {
    /// Every old overload is compared with every new one, so a larger family is not paired.
    const MOST_COMPARISONS: usize = 1 << 12;
    let mut families = FxHashMap::<_, [Vec<_>; 2]>::default();
    for (side, kernels) in [&*old, &*new].into_iter().enumerate() {
        for (index, it) in kernels.iter().enumerate() {
            let family = families
                .entry((&it.build.object.target, without_parameters(&it.kernel.name)))
                .or_default();
            family[side].push((index, readable(&it.kernel.name)));
        }
    }
    let mut candidates = Vec::new();
    for [olds, news] in families
        .values()
        .filter(|[olds, news]| olds.len() * news.len() <= MOST_COMPARISONS)
    {
        for ((from, a), (to, b)) in olds
            .iter()
            .flat_map(|from| news.iter().map(move |to| (from, to)))
        {
            let start = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
            let end = a
                .bytes()
                .rev()
                .zip(b.bytes().rev())
                .take_while(|(a, b)| a == b)
                .count();
            candidates.push((
                Reverse(start + end),
                old[*from].target_id() != new[*to].target_id(),
                *from,
                *to,
            ));
        }
    }
    candidates.sort_unstable();
    let [mut olds, mut news] =
        [&mut *old, &mut *new].map(|sides| Vec::from_iter(sides.drain(..).map(Some)));
    let take = |(.., from, to): (_, _, usize, usize)| {
        olds[from]
            .zip(news[to])
            .inspect(|_| (olds[from], news[to]) = (None, None))
    };
    let pairs = candidates.into_iter().filter_map(take).collect();
    old.extend(olds.into_iter().flatten());
    new.extend(news.into_iter().flatten());
    pairs
}

fn builds<'r>(report: &'r Report) -> Vec<Build<'r>> {
    let build = |object: &'r CodeObject| Build {
        object,
        incomplete: object
            .findings
            .iter()
            .filter(|finding| finding.rule == Rule::UndefinedCallee)
            .filter_map(|finding| finding.kernel.as_deref())
            .collect(),
        functions: OnceCell::new(),
    };
    report.code_objects.iter().map(build).collect()
}

fn sides<'r>(builds: &'r [Build<'r>]) -> Vec<Side<'r>> {
    builds
        .iter()
        .flat_map(|build| {
            build
                .object
                .kernels
                .iter()
                .map(move |kernel| Side { build, kernel })
        })
        .collect()
}

/// Takes the kernels with equal keys out of both lists, in order.
fn pair<'r, K: Hash + Eq>(
    old: &mut Vec<Side<'r>>,
    new: &mut Vec<Side<'r>>,
    key: impl Fn(Side<'r>) -> K,
) -> Vec<(Side<'r>, Side<'r>)> {
    let mut waiting = FxHashMap::<K, Vec<usize>>::default();
    for (index, &side) in old.iter().enumerate().rev() {
        waiting.entry(key(side)).or_default().push(index);
    }
    let mut left = Vec::from_iter(old.drain(..).map(Some));
    let mut pairs = Vec::new();
    new.retain(|&side| {
        let partner = waiting
            .get_mut(&key(side))
            .and_then(|list| left[list.pop()?].take());
        pairs.extend(partner.map(|partner| (partner, side)));
        partner.is_none()
    });
    old.extend(left.into_iter().flatten());
    pairs
}

/// No GPU with AGPRs allocates registers in larger blocks.
const LARGEST_GRANULE: u32 = 8;

const RESOURCES: [Field; 6] = [
    Field::Vgprs,
    Field::Agprs,
    Field::Sgprs,
    Field::Scratch,
    Field::DynamicStack,
    Field::Lds,
];

/// The register counts, sizes and dynamic-stack flag as numbers, in the order of `RESOURCES`.
fn values(of: Resources) -> [u64; 6] {
    let (vgprs, agprs, sgprs) = (of.vgprs.into(), of.agprs.into(), of.sgprs.into());
    [
        vgprs,
        agprs,
        sgprs,
        of.scratch,
        of.dynamic_stack.into(),
        of.lds,
    ]
}

#[derive(Clone, Copy)]
struct Figure {
    required: u64,
    allocated: u64,
    exact: bool,
}

impl Figure {
    /// The kernel's need and allocation for each of `RESOURCES`, in that order.
    fn all_of(kernel: &Kernel) -> [Self; 6] {
        let (required, allocated, exact) = (
            values(kernel.required),
            values(kernel.allocated),
            kernel.exact,
        );
        let exact = [
            exact.vgprs,
            exact.agprs,
            exact.sgprs,
            exact.scratch,
            true,
            true,
        ];
        std::array::from_fn(|index| Self {
            required: required[index],
            allocated: allocated[index],
            exact: exact[index],
        })
    }

    fn at_most(self) -> u64 {
        self.required.max(self.allocated)
    }

    /// Whether the need is inexact and exceeds the allocation, so that the descriptor does not bound it either.
    fn is_lower_bound(self) -> bool {
        !self.exact && self.required > self.allocated
    }

    /// Compares the needs if they are exact and differ, and otherwise the allocations. Where a need is only a lower
    /// bound, each side counts as the larger of its need and its allocation.
    fn compared(kind: Field, old: Self, new: Self) -> Difference {
        if !old.exact || !new.exact {
            let values = (old.at_most(), new.at_most());
            let is_given = old.required <= old.allocated && new.required <= new.allocated;
            let difference = if is_given {
                Difference::allocated(kind, values)
            } else {
                Difference::required(kind, values)
            };
            return Difference {
                from_is_lower_bound: old.is_lower_bound(),
                to_is_lower_bound: new.is_lower_bound(),
                ..difference
            };
        }
        if old.required == new.required {
            Difference::allocated(kind, (old.allocated, new.allocated))
        } else {
            Difference::required(kind, (old.required, new.required))
        }
    }
}

fn differences(old: &Kernel, new: &Kernel) -> Vec<Difference> {
    let both = Figure::all_of(old).into_iter().zip(Figure::all_of(new));
    // Ignore a few allocated AGPRs: a descriptor's total is rounded up, and the surplus looks like AGPRs.
    let has_agprs = |kernel: &Kernel| {
        kernel.required.agprs > 0
            || !kernel.exact.agprs && kernel.allocated.agprs >= LARGEST_GRANULE
    };
    let figures = RESOURCES
        .into_iter()
        .zip(both)
        .filter(|&(kind, _)| kind != Field::Agprs || has_agprs(old) || has_agprs(new))
        .map(|(kind, (old, new))| Figure::compared(kind, old, new));
    let count = |kind, from: u32, to: u32| Difference::required(kind, (from.into(), to.into()));
    let spills = old
        .spills
        .zip(new.spills)
        .into_iter()
        .flat_map(|(old, new)| {
            [
                count(Field::SpilledVgprs, old.vgprs, new.vgprs),
                count(Field::SpilledSgprs, old.sgprs, new.sgprs),
            ]
        });
    std::iter::once(count(Field::Occupancy, old.occupancy, new.occupancy))
        .chain(figures)
        .chain(spills)
        .chain([count(
            Field::MaxWorkgroupSize,
            old.max_workgroup_size,
            new.max_workgroup_size,
        )])
        .filter(|change| change.from != change.to)
        .collect()
}

/// Whether an occupancy change comes only from the way it was counted: the sides assume different work-group sizes (an
/// older report has none), and no figure that decides occupancy has grown.
fn only_counted_differently(old: &Kernel, new: &Kernel) -> bool {
    let deciding = |k: &Kernel| {
        [k.required, k.allocated]
            .map(|of| [of.vgprs.into(), of.agprs.into(), of.sgprs.into(), of.lds])
            .concat()
    };
    old.workgroup_size != new.workgroup_size
        && old.max_workgroup_size == new.max_workgroup_size
        && deciding(old)
            .into_iter()
            .zip(deciding(new))
            .all(|(from, to)| to <= from)
}

fn changed<'r>(old: Side<'r>, new: Side<'r>) -> Option<KernelDiff> {
    let mut changes = differences(old.kernel, new.kernel);
    if only_counted_differently(old.kernel, new.kernel) {
        changes.retain(|change| change.kind != Field::Occupancy);
    }
    let lost_waves = changes
        .iter()
        .any(|change| change.kind == Field::Occupancy && change.to < change.from);
    let lost_callee = new.is_incomplete() && !old.is_incomplete();
    if lost_callee {
        // Drop the apparent gains: they only mean that the undefined callee is no longer counted.
        changes.retain(|change| (change.to > change.from) != (change.kind == Field::Occupancy));
        changes.push(Difference::required(Field::UndefinedCallee, (0, 1)));
    }
    let [old_callees, new_callees] = callee_spills(old, new);
    let (before, after) = (old.kernel, new.kernel);
    let renamed_from = (old.stem() != new.stem()).then(|| before.name.clone());
    let details = details(old, new, [old_callees, new_callees]);
    if changes.is_empty() && details.is_empty() && renamed_from.is_none() {
        return None;
    }
    for change in &mut changes {
        let (smaller, larger) = if change.to > change.from {
            (old, new)
        } else {
            (new, old)
        };
        let set_by = &larger.kernel.set_by;
        let function = match change.kind {
            _ if change.is_allocated => None,
            Field::Vgprs => set_by.vgprs.as_deref(),
            Field::Agprs => set_by.agprs.as_deref(),
            Field::Sgprs => set_by.sgprs.as_deref(),
            Field::Scratch => larger.most_grown_frame(smaller),
            Field::DynamicStack => larger.kernel.unbounded_by.as_deref(),
            _ => None,
        };
        change.function = function.map(str::to_owned);
    }
    changes.extend(details);
    let are_exact = before.exact.scratch && after.exact.scratch;
    let stack = |k: &Kernel| {
        let (needed, given) = (k.required, k.allocated);
        let dynamic = [
            needed.dynamic_stack,
            needed.dynamic_stack || given.dynamic_stack,
        ];
        [
            if are_exact { needed.scratch } else { 0 },
            k.scratch(),
            dynamic[0].into(),
            dynamic[1].into(),
        ]
    };
    let more_stack = stack(before)
        .into_iter()
        .zip(stack(after))
        .any(|(from, to)| to > from);
    Some(KernelDiff {
        name: after.name.clone(),
        renamed_from,
        target: new.target_id().to_owned(),
        status: Presence::Changed,
        regression: lost_waves || more_stack || lost_callee,
        spills_more: before.spills.zip(after.spills).is_some_and(|(from, to)| {
            let vgprs =
                |own: Spills, callees: Spills| u64::from(own.vgprs) + u64::from(callees.vgprs);
            vgprs(to, new_callees) > vgprs(from, old_callees)
                || to.total() + new_callees.total() > from.total() + old_callees.total()
        }),
        changes,
    })
}

/// The spills of each side's worst callee. Zeros unless both sides have counted them.
fn callee_spills<'r>(old: Side<'r>, new: Side<'r>) -> [Spills; 2] {
    let are_counted =
        old.build.object.counts_callee_spills && new.build.object.counts_callee_spills;
    [old, new].map(|side| match &side.kernel.callee_spills {
        Some(below) if are_counted => Spills {
            vgprs: below.vgprs,
            sgprs: below.sgprs,
        },
        _ => Spills::default(),
    })
}

/// The differences in what only some reports have. Each is left out unless both sides have it.
fn details<'r>(old: Side<'r>, new: Side<'r>, [from, to]: [Spills; 2]) -> Vec<Difference> {
    let of_callees = [
        (Field::CalleeSpilledVgprs, from.vgprs, to.vgprs),
        (Field::CalleeSpilledSgprs, from.sgprs, to.sgprs),
    ];
    let of_callees = of_callees.map(|(kind, from, to)| {
        let worse = if to > from { new } else { old }
            .kernel
            .callee_spills
            .as_ref();
        let worse = worse.filter(|it| (it.vgprs > 0) == (kind == Field::CalleeSpilledVgprs));
        Difference {
            function: worse.map(|it| it.function.clone()),
            ..Difference::required(kind, (from.into(), to.into()))
        }
    });
    let size =
        |side: Side| Some(side.function(&side.kernel.name)?.code_size).filter(|&size| size > 0);
    let size = size(old)
        .zip(size(new))
        .map(|sizes| Difference::required(Field::CodeSize, sizes));
    let hidden = old
        .kernel
        .hidden_arguments
        .as_ref()
        .zip(new.kernel.hidden_arguments.as_ref());
    let hidden = hidden.filter(|(from, to)| from != to).map(|(from, to)| {
        let only_in = |one: &[String], other: &[String]| {
            one.iter()
                .filter(|it| !other.contains(it))
                .cloned()
                .collect()
        };
        Difference {
            gained: only_in(to, from),
            lost: only_in(from, to),
            ..Difference::required(Field::HiddenArguments, (from.len() as u64, to.len() as u64))
        }
    });
    let counts = of_callees
        .into_iter()
        .chain(size)
        .filter(|it| it.from != it.to);
    counts.chain(hidden).collect()
}

fn alone(side: Side, status: Presence) -> KernelDiff {
    let kernel = side.kernel;
    let nothing = &Kernel {
        exact: PerFigure::default().map(|()| true),
        spills: Some(Spills::default()),
        ..Kernel::default()
    };
    let mut changes = match status {
        Presence::Added => differences(nothing, kernel),
        _ => differences(kernel, nothing),
    };
    let figures = RESOURCES.into_iter().zip(Figure::all_of(kernel));
    let inexact = Vec::from_iter(
        figures
            .filter(|(_, figure)| !figure.exact)
            .map(|(kind, _)| kind),
    );
    changes.retain(|change| {
        change.kind != Field::MaxWorkgroupSize
            && (!change.is_allocated || inexact.contains(&change.kind))
    });
    KernelDiff {
        name: kernel.name.clone(),
        renamed_from: None,
        target: side.target_id().to_owned(),
        status,
        regression: false,
        spills_more: false,
        changes,
    }
}

/// Sorts regressions first, by the share of occupancy lost, a new dynamic stack, and growth.
fn badness(kernel: &KernelDiff) -> impl Ord + use<> {
    let find = |field| kernel.changes.iter().find(|change| change.kind == field);
    let growth = |field| find(field).map_or(0, |c| i128::from(c.to) - i128::from(c.from));
    let waves = find(Field::Occupancy).map_or(1, |change| change.from.max(1));
    let lost = -growth(Field::Occupancy) * 1000 / i128::from(waves);
    let grown = [
        Field::DynamicStack,
        Field::Scratch,
        Field::SpilledVgprs,
        Field::Vgprs,
        Field::Agprs,
        Field::Lds,
        Field::Sgprs,
    ]
    .map(growth);
    (!kernel.regression, kernel.status, Reverse((lost, grown)))
}

impl<'r> Side<'r> {
    fn key(self) -> (&'r str, &'r str) {
        (&self.build.object.target, &self.kernel.name)
    }

    fn stem(self) -> (&'r str, &'r str) {
        (
            &self.build.object.target,
            without_unit_hash(&self.kernel.name),
        )
    }

    fn is_incomplete(self) -> bool {
        self.build.incomplete.contains(&*self.kernel.name)
    }

    fn target_id(self) -> &'r str {
        &self.build.object.target_id
    }

    fn function(self, name: &str) -> Option<&'r Function> {
        let all = &self.build.object.functions;
        let index = || {
            all.iter()
                .map(|function| (&*function.name, function))
                .collect()
        };
        self.build.functions.get_or_init(index).get(name).copied()
    }

    /// The functions that decide the kernel's stack, as far as the report's direct calls tell.
    fn on_deepest_paths(self) -> Vec<&'r Function> {
        // Also start from the function with the largest frame, which may be reached only through a pointer.
        let roots = [Some(&self.kernel.name), self.kernel.set_by.scratch.as_ref()];
        let roots = roots
            .into_iter()
            .filter_map(|name| Some(&*self.function(name?)?.name));
        let reach = Reach::new(roots, |name| {
            let caller = self.function(name);
            let callees = caller
                .into_iter()
                .flat_map(|caller| &caller.calls)
                .filter_map(|name| self.function(name));
            // The members of a cycle share one stack size, so the exit is the deepest callee with a smaller size.
            let below = callees
                .clone()
                .map(|callee| callee.stack)
                .filter(|&stack| caller.is_some_and(|caller| stack < caller.stack))
                .max();
            let least = below.unwrap_or(0);
            callees
                .filter(move |callee| callee.stack >= least)
                .map(|callee| &*callee.name)
        });
        reach
            .nodes
            .into_iter()
            .filter_map(|name| self.function(name))
            .collect()
    }

    /// The function on the deepest path whose frame grew the most compared with `other`.
    fn most_grown_frame(self, other: Self) -> Option<&'r str> {
        let frames = other
            .on_deepest_paths()
            .into_iter()
            .map(|f| (&f.name, f.own.frame));
        let before = FxHashMap::from_iter(frames);
        let growth = |f: &Function| {
            f.own
                .frame
                .saturating_sub(*before.get(&f.name).unwrap_or(&0))
        };
        let grown = self
            .on_deepest_paths()
            .into_iter()
            .filter(|function| growth(function) > 0);
        let most = grown.min_by_key(|function| Reverse(growth(function)));
        most.map(|function| &*function.name)
            .or(self.kernel.set_by.scratch.as_deref())
    }
}
