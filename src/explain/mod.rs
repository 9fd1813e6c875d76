//! The reasons behind a kernel's figures, and behind the differences between two builds.
//!
//! The solver keeps only each figure and the function that sets it. An explanation walks the part
//! of the call graph that one kernel reaches, and asks what else a person would want to know.
//!
//! | File | Job |
//! | --- | --- |
//! | `nodes` | The part of the call graph that the explained kernels reach |
//! | `lines` | Source files and lines, from DWARF |
//! | `figures` | The chain of calls behind each figure |
//! | `cycles` | What each cycle costs |
//! | `pointers` | Where each indirect call may go, and what that costs |
//! | `wave` | What it takes to fit one more wave |
//! | `pressure` | Whether the functions that decide the VGPRs really need them |
//! | `diff` | Why two builds differ |

mod cycles;
pub(crate) mod diff;
mod figures;
pub(crate) mod lines;
mod nodes;
mod pointers;
mod pressure;

mod wave;

use crate::graph::{Node, Reach};
use crate::image::Binary;
use crate::names;
use crate::plan::{Analysis, Plan, Policy, Share};
use crate::program::{FunctionId, Kernel, Program};
use crate::report::CodeObject;
use crate::report::why::{Listed, Why};
use crate::solve::{Solution, Usage};
use nodes::Nodes;

/// How much to say about each kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    Full,
    /// For every kernel of a library at once: long lists are cut short.
    Overview,
}

/// One kernel, with all that is known about it.
struct Subject<'s> {
    analysis: &'s Analysis<'s>,
    program: &'s Program<'s>,
    solution: &'s Solution,
    nodes: &'s Nodes,
    kernel: &'s Kernel<'s>,
    plan: &'s Plan,
    share: &'s Share,
    reach: Reach<Node>,
    depth: Depth,
}

/// Adds the call graph to `object`, which describes `analysis`, and the reasons to its kernels.
pub(crate) fn explain(
    object: &mut CodeObject,
    analysis: &Analysis,
    binary: Option<Binary>,
    depth: Depth,
) {
    let selected = || {
        analysis
            .kernels()
            .zip(&analysis.layout.shares)
            .filter(|((_, plan), _)| plan.policy != Policy::Keep)
    };
    let roots = selected().map(|((kernel, _), _)| kernel.function);
    let mut nodes = Nodes::below(analysis, roots, binary);
    for (described, ((kernel, plan), share)) in object.kernels.iter_mut().zip(selected()) {
        let subject = Subject {
            analysis,
            program: &analysis.program,
            solution: &analysis.solution,
            nodes: &nodes,
            kernel,
            plan,
            share,
            reach: analysis.solution.graph.reach([kernel.function]),
            depth,
        };
        described.why = Some(Box::new(Why {
            node: nodes.index(kernel.function),
            figures: figures::reasons(&subject, described),
            cycles: cycles::on_the_way(&subject),
            indirect_calls: pointers::on_the_way(&subject),
            occupancy: wave::advise(&subject),
        }));
    }
    if let Some(Binary { image, .. }) = binary {
        pressure::add(
            &mut object.kernels,
            &mut nodes,
            &analysis.program,
            image,
            depth,
        );
    }
    object.graph = nodes.list;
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

    /// How long a list may be.
    fn most(&self) -> usize {
        match self.depth {
            Depth::Full => usize::MAX,
            Depth::Overview => Self::FEW,
        }
    }

    /// A function as a sentence names it.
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
