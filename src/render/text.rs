//! Reports for a terminal.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::table::Align::{Left, Right};
use super::table::{self, Cell, HEADING};
use crate::names::{printable, readable};
use crate::report::extraction::Extraction;
use crate::report::{Change, CodeObject, Finding, Kernel, Report, Severity};

/// With more kernels than this, a listing shows a summary and the worst of them.
const LISTED_KERNELS: usize = 200;
const WORST_KERNELS: usize = 20;
/// How many warnings or notes of one rule are shown, unless all are asked for.
const FINDINGS_PER_RULE: usize = 20;

pub(super) const ERROR: Style = AnsiColor::Red.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const NOTE: Style = AnsiColor::Cyan.on_default().bold();

/// Kernels, functions, cycles and findings. Unless `all` is set, a large report is summarised.
pub fn listing(report: &Report, all: bool, out: &mut dyn Write) -> io::Result<()> {
    if !all && kernel_count(report) > LISTED_KERNELS {
        worst_kernels(report, out)?;
    } else {
        for object in &report.code_objects {
            code_object(object, out)?;
        }
    }
    findings(report, all, out)
}

/// The findings, and a closing line that counts them.
pub fn findings(report: &Report, all: bool, out: &mut dyn Write) -> io::Result<()> {
    diagnostics(report, all, out)?;
    writeln!(out, "{}", summary(report))
}

/// The findings alone. Unless `all` is set, only the first warnings of each rule are shown.
pub fn diagnostics(report: &Report, all: bool, out: &mut dyn Write) -> io::Result<()> {
    let mut findings: Vec<_> = report.findings().collect();
    findings.sort_by_key(|(_, finding)| Reverse(finding.severity));
    let mut counts = BTreeMap::<_, usize>::new();
    for (object, finding) in findings {
        let limited = !all && finding.severity != Severity::Error;
        let count = counts.entry(finding.rule.name()).or_default();
        *count += usize::from(limited);
        if *count <= FINDINGS_PER_RULE {
            diagnostic(object, finding, out)?;
        }
    }
    for (rule, count) in counts
        .into_iter()
        .filter(|&(_, count)| count > FINDINGS_PER_RULE)
    {
        writeln!(
            out,
            "and {} more of [{rule}]; --all shows them",
            count - FINDINGS_PER_RULE
        )?;
    }
    Ok(())
}

/// One line for each kernel that `link` or `patch` changed.
pub fn changes(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    for object in &report.code_objects {
        for kernel in object
            .kernels
            .iter()
            .filter(|kernel| !kernel.changes.is_empty())
        {
            let changes: Vec<_> = kernel.changes.iter().map(describe_change).collect();
            write!(out, "{HEADING}{}{HEADING:#}", readable(&kernel.name))?;
            if report.code_objects.len() > 1 {
                write!(out, " ({})", printable(&object.target_id))?;
            }
            writeln!(out, ": {}", changes.join(", "))?;
        }
    }
    Ok(())
}

/// The code objects that `extract` found, and where it wrote them.
pub fn extraction(extraction: &Extraction, out: &mut dyn Write) -> io::Result<()> {
    let rows = extraction.code_objects.iter().map(|object| {
        let mut place = object.path.clone();
        place.extend(object.origin.iter().map(|origin| format!(", {origin}")));
        place.extend(
            object
                .output
                .iter()
                .map(|output| format!(" -> {}", output.display())),
        );
        [
            (&object.target_id).into(),
            object.size.into(),
            object.kernel_count.into(),
            printable(&place).into(),
        ]
    });
    table::write(
        out,
        [
            ("target", Left),
            ("bytes", Right),
            ("kernels", Right),
            ("code object", Left),
        ],
        rows,
    )
}

fn describe_change(change: &Change) -> String {
    let Change { field, from, to } = change;
    match change.kind() {
        Some(kind) if kind.is_switch() => {
            format!("{} {}", kind.title(), if *to == 0 { "off" } else { "on" })
        }
        Some(kind) => format!("{} {from} -> {to}", kind.title()),
        None => format!("{} {from} -> {to}", printable(field)),
    }
}

pub(super) fn diagnostic(
    object: &CodeObject,
    finding: &Finding,
    out: &mut dyn Write,
) -> io::Result<()> {
    let style = match finding.severity {
        Severity::Error => ERROR,
        Severity::Warning => WARNING,
        Severity::Note => NOTE,
    };
    let mut lines = finding.message.lines().map(printable);
    let (severity, headline) = (finding.severity, lines.next().unwrap_or_default());
    writeln!(
        out,
        "{style}{severity}{style:#}: {headline} [{}]",
        finding.rule.name()
    )?;
    let place = object.place_of(finding);
    match &finding.location {
        Some(line) => writeln!(out, "  --> {}, in {place}", printable(&line.to_string()))?,
        None => writeln!(out, "  --> {place}")?,
    }
    lines.try_for_each(|line| writeln!(out, "  {line}"))
}

fn code_object(object: &CodeObject, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{HEADING}{}{HEADING:#}", object.location())?;
    let rows = object
        .kernels
        .iter()
        .map(|kernel| kernel_row(kernel, readable(&kernel.name)));
    kernel_table(rows, out)?;
    if object.functions.iter().any(|function| !function.kernel) {
        writeln!(out)?;
        function_table(object, out)?;
    }
    for cycle in &object.cycles {
        let members: Vec<_> = cycle.iter().map(|name| readable(name)).collect();
        writeln!(out, "  cycle: {}", members.join(", "))?;
    }
    writeln!(out)
}

fn function_table(object: &CodeObject, out: &mut dyn Write) -> io::Result<()> {
    let rows = object.functions.iter().map(|function| {
        let (own, exact) = (function.own, function.exact);
        let mut callees: Vec<_> = function.calls.iter().map(|name| readable(name)).collect();
        callees.extend(function.calls_indirectly.then(|| "[pointer]".to_owned()));
        let arrow = if callees.is_empty() { "" } else { " -> " };
        [
            bound(own.vgprs.into(), exact.vgprs).into(),
            bound(own.agprs.into(), exact.agprs).into(),
            bound(own.sgprs.into(), exact.sgprs).into(),
            bound(own.frame.into(), exact.scratch).into(),
            function.code_size.into(),
            format!("{}{arrow}{}", readable(&function.name), callees.join(", ")).into(),
        ]
    });
    let figures = ["VGPRs", "AGPRs", "SGPRs", "frame", "code"].map(|title| (title, Right));
    let [a, b, c, d, e] = figures;
    table::write(
        out,
        [a, b, c, d, e, ("function (own needs) -> callees", Left)],
        rows,
    )
}

fn worst_kernels(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let targets: BTreeSet<_> = report
        .code_objects
        .iter()
        .map(|object| &*object.target)
        .collect();
    let targets = Vec::from_iter(targets).join(", ");
    writeln!(
        out,
        "{HEADING}{}{HEADING:#}\ntargets: {}\n",
        summary(report),
        printable(&targets)
    )?;

    writeln!(
        out,
        "The worst by errors, occupancy and scratch; --all lists every kernel:"
    )?;
    let rows = worst_first(report)
        .into_iter()
        .take(WORST_KERNELS)
        .map(|(object, kernel)| {
            kernel_row(
                kernel,
                format!("{}  in {}", readable(&kernel.name), object.location()),
            )
        });
    kernel_table(rows, out)?;
    writeln!(out)
}

/// Every kernel, by errors, occupancy and scratch.
pub(super) fn worst_first(report: &Report) -> Vec<(&CodeObject, &Kernel)> {
    let mut kernels = Vec::new();
    for object in &report.code_objects {
        let errors = object
            .findings
            .iter()
            .filter(|finding| finding.severity == Severity::Error);
        let wrong: BTreeSet<_> = errors
            .filter_map(|finding| finding.kernel.as_ref())
            .collect();
        kernels.extend(
            object
                .kernels
                .iter()
                .map(|kernel| (wrong.contains(&kernel.name), object, kernel)),
        );
    }
    kernels.sort_by_key(|&(wrong, _, kernel)| {
        (
            !wrong,
            kernel.occupancy,
            Reverse((
                kernel.scratch(),
                kernel.spilled(),
                kernel.required.vgprs.max(kernel.allocated.vgprs),
            )),
        )
    });
    kernels
        .into_iter()
        .map(|(_, object, kernel)| (object, kernel))
        .collect()
}

fn kernel_table(rows: impl Iterator<Item = [Cell; 9]>, out: &mut dyn Write) -> io::Result<()> {
    let [a, b, c, d, e, f, g] = [
        "VGPRs", "AGPRs", "SGPRs", "scratch", "LDS", "spills", "waves",
    ]
    .map(|title| (title, Right));
    let name = ("kernel (required/allocated)", Left);
    table::write(out, [a, b, c, d, e, f, g, ("limited by", Left), name], rows)
}

pub(super) fn kernel_row(kernel: &Kernel, name: String) -> [Cell; 9] {
    let (required, allocated, exact) = (kernel.required, kernel.allocated, kernel.exact);
    let pair = |required: u64, exact, allocated: u64| Cell {
        text: format!("{}/{allocated}", bound(required, exact)),
        style: if required > allocated {
            ERROR
        } else {
            Style::new()
        },
    };
    let dynamic = |flag| if flag { "+dyn" } else { "" };
    let scratch = Cell {
        text: format!(
            "{}{}/{}{}",
            bound(required.scratch, exact.scratch),
            dynamic(required.dynamic_stack),
            allocated.scratch,
            dynamic(allocated.dynamic_stack)
        ),
        ..pair(required.scratch, exact.scratch, allocated.scratch)
    };
    let mut lds = pair(required.lds, true, allocated.lds);
    lds.text += &match kernel.dynamic_lds {
        Some(bytes) => format!("+{bytes}"),
        None => dynamic(kernel.uses_dynamic_lds).to_owned(),
    };
    let spills = match kernel.spills {
        None => "?".to_owned(),
        Some(_) if kernel.spilled() == 0 => "0".to_owned(),
        Some(spills) => format!("{}v+{}s", spills.vgprs, spills.sgprs),
    };
    [
        pair(required.vgprs.into(), exact.vgprs, allocated.vgprs.into()),
        pair(required.agprs.into(), exact.agprs, allocated.agprs.into()),
        pair(required.sgprs.into(), exact.sgprs, allocated.sgprs.into()),
        scratch,
        lds,
        spills.into(),
        kernel.occupancy.into(),
        printable(&kernel.limited_by).into(),
        name.into(),
    ]
}

pub(super) fn bound(value: u64, exact: bool) -> String {
    format!("{}{value}", if exact { "" } else { ">=" })
}

fn kernel_count(report: &Report) -> usize {
    report
        .code_objects
        .iter()
        .map(|object| object.kernels.len())
        .sum()
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn summary(report: &Report) -> String {
    let of = |severity| {
        report
            .findings()
            .filter(|(_, finding)| finding.severity == severity)
            .count()
    };
    let verdict = match (of(Severity::Error), of(Severity::Warning)) {
        (0, 0) if report.failures.is_empty() => "nothing wrong".to_owned(),
        (0, warnings) => counted(warnings, "warning"),
        (errors, warnings) => format!(
            "{}, {}",
            counted(errors, "error"),
            counted(warnings, "warning")
        ),
    };
    let unread = match report.failures.len() {
        0 => String::new(),
        count => format!("; {} not read", counted(count, "input")),
    };
    format!(
        "{} in {}: {verdict}{unread}",
        counted(kernel_count(report), "kernel"),
        counted(report.code_objects.len(), "code object")
    )
}
