//! The part of the call graph that the explained kernels reach, numbered for the result model.
//!
//! Nodes are identified by number, not by symbol, since static functions of different objects may share a symbol.

use rustc_hash::FxHashMap;

use super::lines;

use crate::graph::{self, Callee};
use crate::image::Binary;
use crate::plan::Analysis;
use crate::program::{Availability, FunctionId};
use crate::report::describe_set;
use crate::report::why::{Node, NodeKind};
use crate::report::{Own, PerFigure};

pub(super) struct Nodes {
    pub list: Vec<Node>,
    /// The function of each node in `list`; `None` for a set of pointer targets.
    pub functions: Vec<Option<FunctionId>>,
    indices: FxHashMap<graph::Node, usize>,
}

impl Nodes {
    pub fn below(analysis: &Analysis, roots: Vec<FunctionId>, binary: Option<Binary>) -> Self {
        let (program, solution) = (&analysis.program, &analysis.solution);
        let graph = &solution.graph;
        let reached = graph.reach(roots).nodes;
        let indices: FxHashMap<_, _> = reached.iter().copied().zip(0..).collect();
        let functions = Vec::from_iter(reached.iter().map(|&node| graph.function(node)));
        let addresses = functions.iter().map(|&id| program[id?].address);
        let locations = lines::locate(binary, &Vec::from_iter(addresses));

        let describe = |(&node, location)| {
            let mut calls = Vec::from_iter(graph.edges.neighbors(node).map(|to| indices[&to]));
            calls.sort_unstable();
            calls.dedup();
            let component = solution.components.of(node);
            let function = graph.function(node);
            let (name, kind) = match graph.callee(node) {
                Callee::Set(set) => (describe_set(program, set), NodeKind::Pointer),
                Callee::Function(id) => {
                    let kind = match program[id].availability {
                        Availability::Known if program[id].is_kernel => NodeKind::Kernel,
                        Availability::Known => NodeKind::Function,
                        _ => NodeKind::Undefined,
                    };
                    (program[id].name.to_string(), kind)
                }
            };
            let figures = function.map_or_else(PerFigure::default, |id| (&program[id]).into());
            Node {
                name,
                kind,
                own: Own::from(figures),
                exact: figures.map(|figure| figure.exact),
                calls,
                cycle: solution.is_cycle(component).then(|| component.index()),
                object: function
                    .and_then(|id| program.unit_of(id))
                    .map(|unit| unit.name.clone()),
                location,
                pressure: None,
                frame_parts: None,
            }
        };
        let list = reached.iter().zip(locations).map(describe).collect();
        Self {
            list,
            functions,
            indices,
        }
    }

    pub fn contains(&self, node: graph::Node) -> bool {
        self.indices.contains_key(&node)
    }

    /// The place in `list` of a node that one of the roots reaches.
    pub fn index(&self, node: impl Into<graph::Node>) -> usize {
        self.indices[&node.into()]
    }
}
