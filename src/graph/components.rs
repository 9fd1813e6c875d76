//! Strongly connected components: the cycles of a graph, each shrunk to a point.

use petgraph::visit::{Dfs, DfsPostOrder, Reversed, Visitable};

use super::{Edges, Node};

/// Components are numbered callees first: an edge never leads to a higher number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ComponentId(u32);

impl ComponentId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub(crate) struct Components {
    /// All nodes, one component after another.
    nodes: Vec<Node>,
    /// Where each component starts in `nodes`, and last where they end.
    bounds: Vec<u32>,
    of_node: Vec<ComponentId>,
}

impl Components {
    pub fn new(edges: &Edges) -> Self {
        let mut components = Self {
            nodes: Vec::with_capacity(edges.node_count()),
            bounds: vec![0],
            of_node: vec![ComponentId(0); edges.node_count()],
        };
        // Kosaraju's method, written here because petgraph's Tarjan recurses and its Kosaraju allocates per component.
        let mut finished = Vec::with_capacity(edges.node_count());
        let mut upward = DfsPostOrder::empty(edges);
        for node in edges.node_indices() {
            if !upward.discovered.contains(node.index()) {
                upward.move_to(node);
                finished.extend(std::iter::from_fn(|| upward.next(Reversed(edges))));
            }
        }
        let mut downward = Dfs::from_parts(upward.stack, edges.visit_map());
        for node in finished.into_iter().rev() {
            if downward.discovered.contains(node.index()) {
                continue;
            }
            downward.move_to(node);
            while let Some(member) = downward.next(edges) {
                components.of_node[member.index()] =
                    ComponentId(components.bounds.len() as u32 - 1);
                components.nodes.push(member);
            }
            components.bounds.push(components.nodes.len() as u32);
        }
        components
    }

    pub fn callees_first(
        &self,
    ) -> impl ExactSizeIterator<Item = ComponentId> + DoubleEndedIterator + use<> {
        (0..self.bounds.len() as u32 - 1).map(ComponentId)
    }

    pub fn of(&self, node: Node) -> ComponentId {
        self.of_node[node.index()]
    }

    pub fn members(&self, id: ComponentId) -> &[Node] {
        &self.nodes[self.bounds[id.index()] as usize..self.bounds[id.index() + 1] as usize]
    }

    pub fn is_cycle(&self, edges: &Edges, id: ComponentId) -> bool {
        match self.members(id) {
            &[only] => edges.contains_edge(only, only),
            _ => true,
        }
    }
}
