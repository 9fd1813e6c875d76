//! The chains of calls that explain kernels' register counts and stack sizes.
//!
//! This is the model's copy of the tables in `solve::chains`: a chain is only a place to start in them.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::solve::CHAINED;

/// A node of the explained call graph, at the same index, with its next hop for each resource.
#[derive(Debug)]
pub(crate) struct ChainNode {
    pub name: String,
    pub hops: [Hop; CHAINED.len()],
}

/// A node's part in the call chain that explains one resource.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hop {
    /// The function's own register count or frame size. `None` for a set of pointer targets.
    pub own: Option<u32>,
    pub exact: bool,
    pub source: Option<&'static str>,
    pub next: Option<usize>,
    /// The index of the chain's last node.
    pub last: usize,
    /// The sum of `own` from this node to `last`.
    pub sum: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct HopChain {
    pub stops: Arc<Vec<ChainNode>>,
    /// An index into [`CHAINED`], and the first node. `None` for a chain with no links.
    pub start: Option<(usize, usize)>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Link<'c> {
    pub node: usize,
    pub name: &'c str,
    pub own: Option<u32>,
    pub exact: bool,
    pub source: Option<&'static str>,
}

impl HopChain {
    pub fn first(&self) -> Option<&Hop> {
        self.start
            .map(|(figure, node)| &self.stops[node].hops[figure])
    }

    pub fn links(&self) -> impl Iterator<Item = Link<'_>> {
        let next =
            |&(figure, node): &(usize, usize)| Some((figure, self.stops[node].hops[figure].next?));
        std::iter::successors(self.start, next).map(|(figure, node)| {
            let ChainNode { name, hops } = &self.stops[node];
            let Hop {
                own, exact, source, ..
            } = hops[figure];
            Link {
                node,
                name,
                own,
                exact,
                source,
            }
        })
    }
}

impl Serialize for HopChain {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.links())
    }
}
