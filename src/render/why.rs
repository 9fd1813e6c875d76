//! Explanations for a terminal.

use std::io::{self, Write};

use anstyle::Style;

use super::table::HEADING;
use super::text::{ERROR, bound, diagnostic};
use crate::names::{printable, readable};
use crate::report::hops::Link;
use crate::report::why::{Listed, Node, Occupancy, Reason, Resource};
use crate::report::{CodeObject, Kernel, Report, Rule};

const ASIDE: Style = Style::new().dimmed();
/// A longer chain shows this many links at each end.
const SHOWN_LINKS: usize = 20;

/// The reasons behind the figures of each kernel that [`why`](crate::why()) explained.
pub fn why(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    for (index, object) in report.code_objects.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        for kernel in &object.kernels {
            explanation(object, kernel, out)?;
        }
        // Cycles have been described in full.
        let findings = object.findings.iter();
        for finding in findings.filter(|finding| finding.rule != Rule::Recursion) {
            writeln!(out)?;
            diagnostic(object, finding, out)?;
        }
    }
    Ok(())
}

fn explanation(object: &CodeObject, kernel: &Kernel, out: &mut dyn Write) -> io::Result<()> {
    let Some(why) = &kernel.why else {
        return Ok(());
    };
    let name = readable(&kernel.name);
    writeln!(
        out,
        "{HEADING}kernel `{name}`{HEADING:#} in {}",
        object.location()
    )?;
    for reason in &why.figures {
        figure(&object.graph, kernel, reason, out)?;
    }
    if let Some(spills) = kernel.spills {
        writeln!(
            out,
            "\n{HEADING}spills{HEADING:#}: {} VGPRs and {} SGPRs in the kernel itself; those of callees are not recorded",
            spills.vgprs, spills.sgprs
        )?;
    }
    paragraphs(&why.cycles, |cycle| (&cycle.message, &cycle.notes), out)?;
    paragraphs(
        &why.indirect_calls,
        |call| (&call.message, &call.notes),
        out,
    )?;
    occupancy(&object.graph, kernel, &why.occupancy, out)
}

fn figure(graph: &[Node], kernel: &Kernel, reason: &Reason, out: &mut dyn Write) -> io::Result<()> {
    let Reason {
        resource,
        required,
        allocated,
        ..
    } = *reason;
    let unit = match resource {
        Resource::Scratch | Resource::Lds => " bytes",
        _ => "",
    };
    let dynamic = |flag| {
        if flag && resource == Resource::Scratch {
            " and a dynamic stack"
        } else {
            ""
        }
    };
    let at_launch = match kernel.dynamic_lds {
        _ if resource != Resource::Lds => String::new(),
        Some(bytes) => format!(" and {bytes} more at launch"),
        None if kernel.uses_dynamic_lds => " and more that is sized at launch".to_owned(),
        None => String::new(),
    };
    let style = if required > allocated {
        ERROR
    } else {
        Style::new()
    };
    writeln!(
        out,
        "\n{HEADING}{}{HEADING:#}: needs {} {required}{unit}{}{at_launch}; {style}has {allocated}{}{style:#}",
        resource.title(),
        if !reason.exact {
            "at least"
        } else if at_launch.is_empty() {
            "exactly"
        } else {
            "a fixed"
        },
        dynamic(kernel.required.dynamic_stack),
        dynamic(kernel.allocated.dynamic_stack),
    )?;
    let hidden = SHOWN_LINKS..reason.chain.links().count().saturating_sub(SHOWN_LINKS);
    for (index, step) in reason.chain.links().enumerate() {
        if !hidden.contains(&index) {
            let arrow = if index == 0 { "" } else { "-> " };
            link(&graph[step.node], &step, arrow, out)?;
        } else if index == hidden.start {
            writeln!(out, "{:10}-> ({} more)", "", hidden.len())?;
        }
    }
    reason
        .notes
        .iter()
        .try_for_each(|note| writeln!(out, "  {note}"))
}

fn link(node: &Node, link: &Link, arrow: &str, out: &mut dyn Write) -> io::Result<()> {
    let own = link.own.map(|own| bound(own.into(), link.exact));
    write!(
        out,
        "{:>8}  {arrow}{}{}",
        own.unwrap_or_default(),
        node.label(),
        place(node)
    )?;
    if let Some(source) = link.source {
        write!(out, "  {ASIDE}from {source}{ASIDE:#}")?;
    }
    writeln!(out)
}

fn place(node: &Node) -> String {
    match node.place() {
        place if place.is_empty() => place,
        place => format!("  ({place})"),
    }
}

fn paragraphs<T>(
    listed: &Listed<T>,
    text: impl Fn(&T) -> (&String, &Vec<String>),
    out: &mut dyn Write,
) -> io::Result<()> {
    for (headline, notes) in listed.items.iter().map(text) {
        writeln!(out, "\n{HEADING}{headline}{HEADING:#}")?;
        notes
            .iter()
            .try_for_each(|note| writeln!(out, "  {note}"))?;
    }
    listed
        .rest()
        .map_or(Ok(()), |rest| writeln!(out, "\n{rest}"))
}

fn occupancy(
    graph: &[Node],
    kernel: &Kernel,
    occupancy: &Occupancy,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(
        out,
        "\n{HEADING}occupancy{HEADING:#}: {} of {} waves per SIMD, {}",
        kernel.occupancy,
        occupancy.max_waves,
        printable(&occupancy.message)
    )?;
    for step in &occupancy.steps {
        writeln!(out, "  {}", step.message)?;
        for (index, way) in step.ways.iter().enumerate() {
            if step.ways.len() > 1 {
                writeln!(out, "    {}", if index == 0 { "either" } else { "or" })?;
            }
            let indent = if step.ways.len() > 1 {
                "      "
            } else {
                "    "
            };
            for cut in &way.items {
                writeln!(out, "{indent}{}{}", cut.message, place(&graph[cut.node]))?;
                cut.pressure
                    .iter()
                    .try_for_each(|line| writeln!(out, "{indent}  {line}"))?;
            }
            way.rest()
                .map_or(Ok(()), |rest| writeln!(out, "{indent}{rest}"))?;
        }
        step.notes
            .iter()
            .try_for_each(|note| writeln!(out, "    {note}"))?;
    }
    let Some(verdict) = &occupancy.verdict else {
        return Ok(());
    };
    writeln!(out, "\n{HEADING}verdict{HEADING:#}: {}", verdict.message)?;
    verdict
        .notes
        .iter()
        .try_for_each(|note| writeln!(out, "  {note}"))
}
