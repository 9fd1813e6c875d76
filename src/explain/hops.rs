//! Copies the solution's chains into the result model, with each function's own part in them.

use super::figures::own;
use super::nodes::Nodes;
use crate::plan::Analysis;
use crate::report::hops::{ChainNode, Hop};
use crate::solve::CHAINED;

pub(super) fn table(analysis: &Analysis, nodes: &Nodes) -> Vec<ChainNode> {
    let hop = |index: usize, resource| {
        let figure = nodes.functions[index].map(|id| own(&analysis.program[id], resource));
        Hop {
            own: figure.map(|figure| figure.value),
            exact: figure.is_none_or(|figure| figure.exact),
            source: figure.and_then(|figure| Some(figure.source?.name())),
            next: None,
            last: index,
            sum: figure.map_or(0, |figure| figure.value.into()),
        }
    };
    let mut stops = Vec::from_iter(
        nodes
            .list
            .iter()
            .enumerate()
            .map(|(index, node)| ChainNode {
                name: node.name.clone(),
                hops: CHAINED.map(|resource| hop(index, resource)),
            }),
    );
    for (figure, resource) in CHAINED.into_iter().enumerate() {
        let calls = analysis.solution.calls_behind(resource).iter();
        for &(from, to) in calls.filter(|&&(from, _)| nodes.contains(from)) {
            let (from, to) = (nodes.index(from), nodes.index(to));
            let below = stops[to].hops[figure];
            let hop = &mut stops[from].hops[figure];
            (hop.next, hop.last) = (Some(to), below.last);
            hop.sum = hop.sum.saturating_add(below.sum);
        }
    }
    stops
}
