//! The reasons for a kernel's register counts and sizes, and for the differences between two builds.
//!
//! The solver keeps only each amount and the function that sets it. An explanation walks the part of the call graph
//! that one kernel reaches, and asks what else a person would want to know.
//!
//! | File | Job |
//! | --- | --- |
//! | `nodes` | The part of the call graph that the explained kernels reach |
//! | `lines`, `inlined` | Source files and lines, from DWARF |
//! | `hops`, `figures` | The chains of calls, for all kernels at once; what is behind each figure |
//! | `cycles` | What each cycle costs |
//! | `pointers` | Where each indirect call may go, and what that costs |
//! | `wave` | What it takes to fit one more wave |
//! | `pressure` | Whether the functions that decide the VGPRs really need them |
//! | `scratch` | What the frames hold |
//! | `verdict`, `spills`, `diagnostics` | What to write in the source: for a wave, against spills, or in place of an assert |
//! | `diff` | Why two builds differ |

mod cycles;
mod diagnostics;
pub(crate) mod diff;
mod figures;
mod hops;
mod inlined;
pub(crate) mod lines;
mod nodes;
mod pointers;
mod pressure;
mod scratch;
mod spills;
mod verdict;
mod wave;

use std::cmp::Reverse;
use std::sync::Arc;

use crate::graph::{Node, Reach};
use crate::image::Binary;
use crate::names;
use crate::plan::{Analysis, Plan, Policy, Share};
use crate::pressure::Profiler;
use crate::program::{FunctionId, Kernel, Program};
use crate::report::CodeObject;
use crate::report::hops::ChainNode;
use crate::report::why::{Listed, Why};
use crate::solve::{Solution, Usage};
use nodes::Nodes;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    Full,
    /// For every kernel of a library at once: long lists are cut short.
    Overview,
}

struct Subject<'s> {
    analysis: &'s Analysis<'s>,
    program: &'s Program<'s>,
    solution: &'s Solution,
    nodes: &'s Nodes,
    kernel: &'s Kernel<'s>,
    plan: &'s Plan,
    share: &'s Share,
    stops: &'s Arc<Vec<ChainNode>>,
    has_object_linking: bool,
    reach: Reach<Node>,
    /// Whether `reach` has only the functions that set the kernel's registers and stack, and not the calls between.
    is_brief: bool,
    depth: Depth,
}

/// Limits an overview's graph walks, since every kernel may reach one large graph. It visits this many edges for each
/// node and edge of the program, worst kernels first, and explains the remaining kernels briefly.
const VISITS_PER_ELEMENT: usize = 8;
const LEAST_VISITS: usize = 20_000;

/// Adds the call graph to `object`, which describes `analysis`, and the reasons to its kernels.
/// An overview has no register pressure until [`add_pressure`] gives it some.
pub(crate) fn explain(
    object: &mut CodeObject,
    analysis: &Analysis,
    binary: Option<Binary>,
    depth: Depth,
) {
    let (program, solution) = (&analysis.program, &analysis.solution);
    let nodes = Nodes::below(analysis, roots(analysis), binary);
    let stops = Arc::new(hops::table(analysis, &nodes));
    let has_object_linking = program.units.iter().any(|unit| unit.object_linking);
    let edges = &solution.graph.edges;
    let mut visits_left = match depth {
        Depth::Full => usize::MAX,
        Depth::Overview => {
            LEAST_VISITS + VISITS_PER_ELEMENT * (edges.node_count() + edges.edge_count())
        }
    };
    let planned = analysis.kernels().zip(&analysis.layout.shares);
    let selected = planned.filter(|((_, plan), _)| plan.policy != Policy::Keep);
    let mut kernels = Vec::from_iter(object.kernels.iter_mut().zip(selected));
    kernels.sort_by_key(|(kernel, _)| (kernel.occupancy, Reverse(kernel.allocated.scratch)));
    for (described, ((kernel, plan), share)) in kernels {
        let is_brief = visits_left == 0 && plan.need.calls;
        let reach = if is_brief {
            deciding_functions(solution, kernel.function)
        } else {
            Reach::new([kernel.function.into()], |node| {
                let uses = solution
                    .graph
                    .function(node)
                    .map_or(0, |id| program[id].variables.len());
                visits_left = visits_left.saturating_sub(uses + edges.neighbors(node).count());
                edges.neighbors(node)
            })
        };
        let subject = Subject {
            analysis,
            program,
            solution,
            nodes: &nodes,
            kernel,
            plan,
            share,
            stops: &stops,
            has_object_linking,
            reach,
            is_brief,
            depth,
        };
        described.why = Some(Box::new(Why {
            node: nodes.index(kernel.function),
            figures: figures::reasons(&subject, described),
            cycles: if is_brief {
                Listed::default()
            } else {
                cycles::reached(&subject)
            },
            indirect_calls: if is_brief {
                Listed::default()
            } else {
                pointers::reached(&subject)
            },
            occupancy: wave::advise(&subject),
            brief: is_brief,
        }));
    }
    object.graph = nodes.list;
    let all = Vec::from_iter(0..object.kernels.len());
    match depth {
        Depth::Full => add_pressure(object, &all, analysis, binary, depth),
        Depth::Overview => verdict::add(object, &all, analysis, binary.is_some()),
    }
}

/// Adds register pressure and frame contents to the explanations of the kernels at indices `chosen` in `object`.
pub(crate) fn add_pressure(
    object: &mut CodeObject,
    chosen: &[usize],
    analysis: &Analysis,
    binary: Option<Binary>,
    depth: Depth,
) {
    if let Some((binary, mut profiler)) = binary.and_then(|it| Some((it, Profiler::new(it.image)?)))
    {
        let graph = &analysis.solution.graph;
        let reached = graph.reach(roots(analysis)).nodes.into_iter();
        let functions =
            Vec::from_iter(reached.map(|node| Some(&analysis.program[graph.function(node)?])));
        pressure::add(object, chosen, &functions, &mut profiler);
        scratch::add(object, chosen, &functions, binary, &mut profiler.flows);
    }
    verdict::add(object, chosen, analysis, depth == Depth::Overview);
}

fn roots(analysis: &Analysis) -> Vec<FunctionId> {
    let selected = analysis
        .kernels()
        .filter(|(_, plan)| plan.policy != Policy::Keep);
    selected.map(|(kernel, _)| kernel.function).collect()
}

fn deciding_functions(solution: &Solution, kernel: FunctionId) -> Reach<Node> {
    let Usage {
        vgprs,
        agprs,
        sgprs,
        open,
        ..
    } = solution.usage(kernel);
    let functions = [
        Some(kernel),
        vgprs.set_by,
        agprs.set_by,
        sgprs.set_by,
        open.frame,
        open.registers,
    ];
    Reach::new(functions.into_iter().flatten().map(Node::from), |_| [])
}

impl Subject<'_> {
    /// How many items of a list an overview keeps, and a sentence names.
    const FEW: usize = 8;

    fn usage(&self) -> &Usage {
        self.solution.usage(self.kernel.function)
    }

    fn extra_sgprs(&self) -> u32 {
        let usage = self.usage();
        self.program
            .target
            .extra_sgprs(usage.uses_vcc, usage.uses_flat_scratch)
    }

    /// The functions that the kernel reaches, itself first and then the nearest.
    fn functions(&self) -> impl Iterator<Item = FunctionId> {
        self.reach
            .nodes
            .iter()
            .filter_map(|&node| self.solution.graph.function(node))
    }

    /// The most items that a list may have.
    fn most(&self) -> usize {
        match self.depth {
            Depth::Full => usize::MAX,
            Depth::Overview => Self::FEW,
        }
    }

    fn name(&self, function: FunctionId) -> String {
        if function == self.kernel.function {
            "the kernel".to_owned()
        } else {
            format!("`{}`", names::readable(&self.program[function].name))
        }
    }

    fn names(&self, functions: &[FunctionId]) -> String {
        let mut names = Listed::of(functions.to_vec(), Self::FEW, |id| self.name(id));
        names.items.extend(names.rest());
        names.items.join(", ")
    }

    fn symbols(&self, functions: Vec<FunctionId>) -> Listed<String> {
        Listed::of(functions, self.most(), |id| {
            self.program[id].name.to_string()
        })
    }

    fn chain_text(&self, to: FunctionId) -> String {
        let chain = self.reach.chain(to.into());
        crate::report::describe_chain(self.program, &self.solution.graph, &chain)
    }
}
