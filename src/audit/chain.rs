//! Finds the chains of calls that a fault shows.

use super::Case;
use super::fault::{Blame, CallChain, Counted, Culprit};
use crate::elf::hidden::HiddenSet;
use crate::graph::{CallGraph, Node};
use crate::program::{Function, FunctionId};
use crate::solve::Peak;

/// Each chain is a search of the graph. So that many kernels over a deep graph do not take
/// quadratic time, chains show only their ends once this many nodes have been visited.
pub(super) fn effort_for(graph: &CallGraph) -> usize {
    (1 << 18) + 64 * graph.edges.node_count()
}

impl CallChain {
    pub(crate) fn along(graph: &CallGraph, nodes: &[Node]) -> Self {
        Self::Whole(nodes.iter().map(|&node| graph.callee(node)).collect())
    }
}

impl Case<'_> {
    pub(super) fn chain_to(&self, function: FunctionId) -> CallChain {
        if self.effort.get() == 0 {
            return self.ends_of_chain(Some(function));
        }
        let graph = &self.solution.graph;
        let chain = graph.chain_until(self.kernel.function.into(), |node| {
            self.spend(1);
            node == function.into()
        });
        CallChain::along(graph, &chain)
    }

    pub(super) fn culprit(&self, function: FunctionId) -> Culprit {
        Culprit {
            function,
            chain: self.chain_to(function),
        }
    }

    /// The nearest function below the kernel that is `wanted`.
    pub(super) fn nearest(&self, wanted: impl Fn(&Function) -> bool) -> Option<Culprit> {
        let graph = &self.solution.graph;
        let is_wanted = |node| {
            graph
                .function(node)
                .is_some_and(|id| wanted(&self.program[id]))
        };
        let chain = graph.chain_until(self.kernel.function.into(), is_wanted);
        Some(Culprit {
            function: graph.function(*chain.last()?)?,
            chain: CallChain::along(graph, &chain),
        })
    }

    /// A function that reads one of these hidden arguments, or else one that may.
    pub(super) fn reader_of(&self, arguments: HiddenSet) -> Option<Culprit> {
        self.nearest(|function| function.hidden_reads.evident.meets(arguments))
            .or_else(|| self.nearest(|function| function.hidden_reads.may_read_any))
    }

    pub(super) fn blame(&self, peak: Peak, of: Counted) -> Option<Blame> {
        Some(Blame {
            amount: peak.value.into(),
            of,
            chain: self.chain_to(peak.set_by?),
        })
    }

    pub(super) fn blame_stack(&self) -> Blame {
        let chain = if self.effort.get() == 0 {
            self.ends_of_chain(self.usage().stack.largest_frame.set_by)
        } else {
            let chain = self.solution.deepest_chain(self.kernel.function.into());
            self.spend(chain.len());
            CallChain::along(&self.solution.graph, &chain)
        };
        Blame {
            amount: self.usage().stack.bytes,
            of: Counted::StackBytes,
            chain,
        }
    }

    fn ends_of_chain(&self, last: Option<FunctionId>) -> CallChain {
        let kernel = self.kernel.function;
        CallChain::Ends {
            kernel,
            last: last.filter(|&last| last != kernel),
        }
    }

    fn spend(&self, nodes: usize) {
        self.effort.set(self.effort.get().saturating_sub(nodes));
    }
}
