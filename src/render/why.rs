//! Explanations for a terminal.

use std::cmp::Reverse;
use std::io::{self, Write};

use anstyle::Style;
use rustc_hash::FxHashMap;

use super::Order;
use super::table::HEADING;
use super::text::{ERROR, bound, diagnostic};
use crate::names::{ShortNames, bare, printable, readable};
use crate::program::Resource;
use crate::report::hops::Link;
use crate::report::why::{Listed, Node, Occupancy, Reason};
use crate::report::{CalleeSpills, CodeObject, Finding, Kernel, Report, Resources, Rule};

const ASIDE: Style = Style::new().dimmed();
/// A longer chain shows this many links at each end.
const SHOWN_LINKS: usize = 20;
const SHOWN_COPIES: usize = 2;
/// A name longer than `LONG_NAME` is printed once, and after that cut to `SHORT_NAME` characters.
const LONG_NAME: usize = 100;
const SHORT_NAME: usize = 60;

/// Prints the reasons for the resource usage of each kernel that [`why`](crate::why()) explained.
pub fn why(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    // A library has a template's kernel in each code object that uses it. The worst copy for each GPU is explained.
    let mut copies = FxHashMap::<_, Vec<_>>::default();
    for (object, kernel) in Order::Worst.rank(report) {
        copies
            .entry((&object.target_id, &kernel.name))
            .or_default()
            .push((object, kernel));
    }
    let mut text = Vec::new();
    for (object, kernel) in report.kernels() {
        if let Some(copies) = copies.remove(&(&object.target_id, &kernel.name)) {
            if !text.is_empty() {
                writeln!(text)?;
            }
            with_findings(copies[0].0, copies[0].1, &mut text)?;
            other_copies(copies[0].1, &copies[1..], &mut text)?;
        }
    }
    let text = String::from_utf8_lossy(&text).into_owned();
    out.write_all(with_long_names_once(text, report).as_bytes())
}

fn other_copies(
    worst: &Kernel,
    others: &[(&CodeObject, &Kernel)],
    out: &mut dyn Write,
) -> io::Result<()> {
    if others.is_empty() {
        return Ok(());
    }
    writeln!(
        out,
        "\nthis is the worst of its {} copies for this GPU; `--format json` explains each",
        others.len() + 1
    )?;
    let differing = others
        .iter()
        .filter(|(_, it)| (it.required, it.spilled()) != (worst.required, worst.spilled()));
    for (object, kernel) in differing.take(SHOWN_COPIES) {
        let Resources {
            vgprs,
            sgprs,
            scratch,
            ..
        } = kernel.required;
        writeln!(
            out,
            "  {vgprs} VGPRs, {sgprs} SGPRs, {scratch} bytes of scratch and {} waves in {}",
            kernel.occupancy,
            object.location()
        )?;
    }
    Ok(())
}

fn with_findings(object: &CodeObject, kernel: &Kernel, out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "{HEADING}kernel `{}`{HEADING:#} in {}",
        readable(&kernel.name),
        object.location()
    )?;
    explanation(object, kernel, out)?;
    // Skip recursion findings, since the explanation has already described the cycles.
    let is_shown = |finding: &&Finding| {
        finding.rule != Rule::Recursion && finding.kernel.iter().all(|it| *it == kernel.name)
    };
    for finding in object.findings.iter().filter(is_shown) {
        writeln!(out)?;
        diagnostic(object, finding, out)?;
    }
    Ok(())
}

/// Shortens each long name of a kernel or of a function on its chains. The first mention drops only the parameters,
/// which in a launcher template merely repeat the template arguments.
fn with_long_names_once(mut text: String, report: &Report) -> String {
    let mut symbols = Vec::new();
    for (object, kernel) in report.kernels() {
        let chains = kernel.why.iter().flat_map(|why| &why.figures);
        let links = chains.flat_map(|reason| reason.chain.links().take(SHOWN_LINKS));
        symbols.extend(
            links
                .map(|link| &*object.graph[link.node].name)
                .chain([&*kernel.name]),
        );
    }
    let names = ShortNames::new(symbols.iter().copied());
    symbols.retain(|symbol| names.whole(symbol).len() > LONG_NAME);
    // Replace the longest names first, since one name may contain another.
    symbols.sort_unstable_by_key(|&symbol| (Reverse(names.whole(symbol).len()), symbol));
    symbols.dedup();
    for symbol in symbols {
        let whole = names.whole(symbol);
        if let Some((before, after)) = text.split_once(whole) {
            let after = after.replace(whole, &names.short(symbol, SHORT_NAME));
            text = format!("{before}{}{after}", printable(&bare(symbol)));
        }
    }
    text
}

fn explanation(object: &CodeObject, kernel: &Kernel, out: &mut dyn Write) -> io::Result<()> {
    let Some(why) = &kernel.why else {
        return Ok(());
    };
    for reason in &why.figures {
        figure(&object.graph, kernel, reason, out)?;
    }
    if let Some(spills) = kernel.spills {
        let below = match &kernel.callee_spills {
            Some(CalleeSpills {
                vgprs,
                sgprs,
                function,
            }) => {
                format!(
                    "; up to {vgprs} VGPRs and {sgprs} SGPRs in a callee, the most in `{}`",
                    readable(function)
                )
            }
            None if object.graph[why.node].calls.is_empty() => String::new(),
            None if object.counts_callee_spills => "; none in its callees".to_owned(),
            None => "; only machine code shows those of callees".to_owned(),
        };
        writeln!(
            out,
            "\n{HEADING}spills{HEADING:#}: {} VGPRs and {} SGPRs in the kernel itself{below}",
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
