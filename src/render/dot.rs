//! Call graphs for Graphviz. A cycle is a cluster; the chains that decide a kernel's registers and
//! its stack are coloured.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use super::abbreviated;
use super::text::bound;
use crate::program::Resource;
use crate::report::why::{Node, NodeKind};
use crate::report::{CodeObject, Report};

const LONGEST_LABEL: usize = 80;
const REGISTERS: &str = "#d9480f";
const STACK: &str = "#1c6fd1";

/// The call graphs of a report from [`explain`](crate::explain()) or [`why`](crate::why()).
pub fn dot(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "digraph calls {{\n  \
           rankdir=LR; fontname=\"sans-serif\"; fontsize=10;\n  \
           label=\"orange: the calls that decide the registers; blue: the deepest stack\";\n  \
           node [shape=box, style=rounded, fontname=\"sans-serif\", fontsize=11];\n  \
           edge [color=gray55];"
    )?;
    for (number, object) in report.code_objects.iter().enumerate() {
        let style = if report.code_objects.len() > 1 {
            "solid"
        } else {
            "invis"
        };
        writeln!(out, "  subgraph cluster_object_{number} {{")?;
        writeln!(
            out,
            "    style={style}; color=gray75; label=\"{}\";",
            text(&object.location())
        )?;
        nodes(number, object, out)?;
        edges(number, object, out)?;
        writeln!(out, "  }}")?;
    }
    writeln!(out, "}}")
}

fn nodes(object: usize, described: &CodeObject, out: &mut dyn Write) -> io::Result<()> {
    let spilling = described
        .kernels
        .iter()
        .filter(|kernel| kernel.spilled() > 0);
    let spills: BTreeMap<_, _> = spilling
        .filter_map(|kernel| Some((kernel.why.as_ref()?.node, kernel.spills?)))
        .collect();
    let mut cycles = BTreeMap::<_, Vec<_>>::new();
    for (index, node) in described.graph.iter().enumerate() {
        cycles.entry(node.cycle).or_default().push((index, node));
    }
    for (cycle, members) in cycles {
        if let Some(cycle) = cycle {
            writeln!(out, "    subgraph cluster_cycle_{object}_{cycle} {{")?;
            writeln!(
                out,
                "      label=\"cycle\"; style=\"rounded,filled\"; color=\"#fff3d6\";"
            )?;
        }
        for (index, node) in members {
            let style = match node.kind {
                NodeKind::Kernel => ", style=\"filled,bold\", fillcolor=gray92",
                NodeKind::Function => "",
                NodeKind::Undefined | NodeKind::Pointer => ", style=\"rounded,dashed\"",
            };
            let indent = if cycle.is_some() { "      " } else { "    " };
            let (name, mut figures) = (text(&node.label()), figures(node));
            figures.extend(
                spills.get(&index).map(|spills| {
                    format!("\\nspills {} VGPRs, {} SGPRs", spills.vgprs, spills.sgprs)
                }),
            );
            writeln!(
                out,
                "{indent}n{object}_{index} [label=\"{name}{figures}\"{style}];"
            )?;
        }
        if cycle.is_some() {
            writeln!(out, "    }}")?;
        }
    }
    Ok(())
}

fn figures(node: &Node) -> String {
    let (own, exact) = (node.own, node.exact);
    match node.kind {
        NodeKind::Pointer => String::new(),
        NodeKind::Undefined => "\\nundefined".to_owned(),
        _ => format!(
            "\\n{} VGPRs, {}{} B frame",
            bound(own.vgprs.into(), exact.vgprs),
            if own.agprs > 0 {
                format!("{} AGPRs, ", own.agprs)
            } else {
                String::new()
            },
            bound(own.frame.into(), exact.scratch)
        ),
    }
}

fn edges(number: usize, object: &CodeObject, out: &mut dyn Write) -> io::Result<()> {
    let deciding = |resources: &[Resource]| {
        let mut calls = BTreeSet::new();
        let reasons = object
            .kernels
            .iter()
            .filter_map(|kernel| kernel.why.as_ref())
            .flat_map(|why| &why.figures);
        for reason in reasons.filter(|reason| resources.contains(&reason.resource)) {
            let nodes = || reason.chain.links().map(|link| link.node);
            // Two chains that share a call are the same from there on, so stop at a call already recorded.
            for (caller, callee) in nodes().zip(nodes().skip(1)) {
                if !calls.insert((caller, callee, reason.resource.title())) {
                    break;
                }
            }
        }
        BTreeSet::from_iter(
            calls
                .into_iter()
                .map(|(caller, callee, _)| (caller, callee)),
        )
    };
    let registers = deciding(&[Resource::Vgprs, Resource::Agprs]);
    let stack = deciding(&[Resource::Scratch]);
    for (caller, node) in object.graph.iter().enumerate() {
        for &callee in &node.calls {
            let call = (caller, callee);
            let marks = [(&registers, REGISTERS), (&stack, STACK)].into_iter();
            let colours = Vec::from_iter(
                marks
                    .filter(|(calls, _)| calls.contains(&call))
                    .map(|(_, colour)| colour),
            );
            write!(out, "    n{number}_{caller} -> n{number}_{callee}")?;
            if !colours.is_empty() {
                write!(out, " [color=\"{}\", penwidth=2]", colours.join(":"))?;
            }
            writeln!(out, ";")?;
        }
    }
    Ok(())
}

/// Printable text, for a quoted label. Graphviz reads escapes and HTML entities there.
fn text(label: &str) -> String {
    abbreviated(label, LONGEST_LABEL)
        .replace('&', "&amp;")
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
}
