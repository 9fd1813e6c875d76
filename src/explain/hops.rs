//! Works out each function's next step in the chain behind each figure, for all kernels at once.

use petgraph::Direction::Incoming;

use super::figures::own;
use super::nodes::Nodes;
use crate::graph::{Node, Reach};
use crate::plan::Analysis;
use crate::report::hops::{CHAINED, Hop, Stop};
use crate::report::why::Resource;
use crate::solve::Solution;

pub(super) fn table(analysis: &Analysis, nodes: &Nodes) -> Vec<Stop> {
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
    let mut stops = Vec::from_iter(nodes.list.iter().enumerate().map(|(index, node)| Stop {
        name: node.name.clone(),
        hops: CHAINED.map(|resource| hop(index, resource)),
    }));
    let solution = &analysis.solution;
    let mut callers = nodes.reached.clone();
    callers.retain(|&node| solution.graph.edges.neighbors(node).next().is_some());
    for (figure, resource) in CHAINED.into_iter().enumerate() {
        let steps = match resource {
            Resource::Scratch => down_the_stack(solution, &callers),
            _ => to_the_setters(solution, nodes, &callers, resource),
        };
        for (from, to) in steps {
            let (from, to) = (nodes.index(from), nodes.index(to));
            let below = stops[to].hops[figure];
            let hop = &mut stops[from].hops[figure];
            (hop.next, hop.last) = (Some(to), below.last);
            hop.sum = hop.sum.saturating_add(below.sum);
        }
    }
    stops
}

/// The calls on the shortest ways to the functions that set a register count, the last calls first.
fn to_the_setters(
    solution: &Solution,
    nodes: &Nodes,
    callers: &[Node],
    resource: Resource,
) -> Vec<(Node, Node)> {
    let setter = |node: Node| {
        let usage = solution.usage(node);
        let peak = match resource {
            Resource::Vgprs => usage.vgprs,
            Resource::Agprs => usage.agprs,
            _ => usage.sgprs,
        };
        peak.set_by.map(Node::from)
    };
    let setters = callers.iter().filter_map(|&node| setter(node));
    towards(solution, setters, |caller, callee| {
        nodes.contains(caller) && setter(caller) == setter(callee)
    })
}

/// The same for the deepest paths, which cross each cycle by the shortest way to its way out.
fn down_the_stack(solution: &Solution, callers: &[Node]) -> Vec<(Node, Node)> {
    let component = |node| solution.components.of(node);
    let ways_out = callers
        .iter()
        .filter_map(|&node| solution.usage(node).stack.way_out);
    let mut ways_out = Vec::from_iter(ways_out);
    ways_out.sort_unstable_by_key(|&(from, _)| component(from));
    ways_out.dedup();
    let mut steps = Vec::new();
    for (from, to) in ways_out {
        steps.push((from, to));
        if solution.components.members(component(from)).len() > 1 {
            steps.extend(towards(solution, [from], |caller, _| {
                component(caller) == component(from)
            }));
        }
    }
    steps
}

fn towards(
    solution: &Solution,
    goals: impl IntoIterator<Item = Node>,
    follows: impl Fn(Node, Node) -> bool + Copy,
) -> Vec<(Node, Node)> {
    let tree = Reach::new(goals, |callee| {
        let callers = solution.graph.edges.neighbors_directed(callee, Incoming);
        callers.filter(move |&caller| follows(caller, callee))
    });
    Vec::from_iter(
        tree.nodes
            .iter()
            .filter_map(|&node| Some((node, tree.before(node)?))),
    )
}
