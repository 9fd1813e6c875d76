//! Call chains as text: `wide -> many_vgprs  (callees.o)`.

use super::Case;
use crate::elf::hidden::HiddenSet;
use crate::graph::{CallGraph, Callee, Node, TargetSet};
use crate::names;
use crate::program::{Function, FunctionId, Program};
use crate::solve::Peak;

/// A longer chain shows this many links at each end.
const SHOWN_LINKS: usize = 8;

pub(crate) fn describe_chain(program: &Program, graph: &CallGraph, chain: &[Node]) -> String {
    let link = |&node: &Node| match graph.callee(node) {
        Callee::Function(id) => names::readable(&program[id].name),
        Callee::Set(set) => format!("[{}]", describe_set(program, set)),
    };
    let links: Vec<_> = match chain.len().saturating_sub(2 * SHOWN_LINKS) {
        0 | 1 => chain.iter().map(link).collect(),
        hidden => (chain[..SHOWN_LINKS].iter().map(link))
            .chain([format!("({hidden} more)")])
            .chain(chain[SHOWN_LINKS + hidden..].iter().map(link))
            .collect(),
    };
    let last = chain.last().and_then(|&node| graph.function(node));
    match last.and_then(|id| program.unit_of(id)) {
        Some(unit) => format!("{}  ({})", links.join(" -> "), names::printable(&unit.name)),
        None => links.join(" -> "),
    }
}

pub(crate) fn describe_set(program: &Program, set: TargetSet) -> String {
    match set {
        TargetSet::Declared(_) => "pointer: the manifest's list".to_owned(),
        TargetSet::Typed(id) => {
            format!(
                "pointer of type {}",
                names::printable(&program.types[id.index()])
            )
        }
        TargetSet::Untyped => "address taken, no type on record".to_owned(),
        TargetSet::AddressTakenOrExported => {
            "pointer: any address-taken or exported function".to_owned()
        }
        TargetSet::ModuleMaximum => "pointer: module maximum".to_owned(),
    }
}

/// Each chain is a search of the graph. So that many kernels over a deep graph do not take
/// quadratic time, chains show only their ends once this many nodes have been visited.
pub(super) fn effort_for(graph: &CallGraph) -> usize {
    (1 << 18) + 64 * graph.edges.node_count()
}

impl Case<'_> {
    pub(super) fn chain_to(&self, function: FunctionId) -> String {
        if self.effort.get() == 0 {
            return self.ends_of_chain(Some(function));
        }
        let graph = &self.solution.graph;
        let chain = graph.chain_until(self.kernel.function.into(), |node| {
            self.spend(1);
            node == function.into()
        });
        describe_chain(self.program, graph, &chain)
    }

    /// The nearest function below the kernel that is `wanted`, and the chain to it.
    pub(super) fn nearest(
        &self,
        wanted: impl Fn(&Function) -> bool,
    ) -> Option<(FunctionId, String)> {
        let graph = &self.solution.graph;
        let is_wanted = |node| {
            graph
                .function(node)
                .is_some_and(|id| wanted(&self.program[id]))
        };
        let chain = graph.chain_until(self.kernel.function.into(), is_wanted);
        let function = graph.function(*chain.last()?)?;
        Some((function, describe_chain(self.program, graph, &chain)))
    }

    /// A function that reads one of these hidden arguments, or else one that may.
    pub(super) fn reader_of(&self, arguments: HiddenSet) -> Option<(FunctionId, String)> {
        self.nearest(|function| function.hidden_reads.evident.meets(arguments))
            .or_else(|| self.nearest(|function| function.hidden_reads.may_read_any))
    }

    fn ends_of_chain(&self, last: Option<FunctionId>) -> String {
        let kernel = self.kernel.function;
        match last.filter(|&last| last != kernel) {
            Some(last) => format!("{} -> ... -> {}", self.name(kernel), self.name(last)),
            None => self.name(kernel),
        }
    }

    fn spend(&self, nodes: usize) {
        self.effort.set(self.effort.get().saturating_sub(nodes));
    }

    /// A line that shows a figure and the chain to the function that sets it.
    pub(super) fn blame(&self, peak: Peak, unit: &str) -> Option<String> {
        Some(format!(
            "{:>5} {unit}  {}",
            peak.value,
            self.chain_to(peak.set_by?)
        ))
    }

    pub(super) fn blame_stack(&self) -> String {
        let chain = if self.effort.get() == 0 {
            self.ends_of_chain(self.usage().stack.largest_frame.set_by)
        } else {
            let chain = self.solution.deepest_chain(self.kernel.function.into());
            self.spend(chain.len());
            describe_chain(self.program, &self.solution.graph, &chain)
        };
        format!("{:>5} bytes  {chain}", self.usage().stack.bytes)
    }

    pub(super) fn name(&self, function: FunctionId) -> String {
        names::readable(&self.program[function].name)
    }
}
