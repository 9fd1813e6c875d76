//! Findings, changes and extractions for a terminal.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::fit::Fitter;
use super::table::Align::{Left, Right};
use super::table::{self, HEADING};
use crate::names::{printable, readable};
use crate::report::extraction::Extraction;
use crate::report::{Change, CodeObject, Finding, Report, Severity};

/// How many warnings or notes of one rule are shown, unless all are asked for.
const FINDINGS_PER_RULE: usize = 20;

pub(super) const ERROR: Style = AnsiColor::Red.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const NOTE: Style = AnsiColor::Cyan.on_default().bold();

/// The findings, and a closing line that counts them.
pub fn findings(report: &Report, all: bool, out: &mut dyn Write) -> io::Result<()> {
    diagnostics(report, all, out)?;
    writeln!(out, "{}", summary(report))
}

/// The findings alone. Unless `all` is set, only the first warnings of each rule are shown.
pub fn diagnostics(report: &Report, all: bool, out: &mut dyn Write) -> io::Result<()> {
    fitted_diagnostics(report, all, &Fitter::Whole, out)
}

pub(super) fn fitted_diagnostics(
    report: &Report,
    all: bool,
    fitter: &Fitter,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut findings: Vec<_> = report.findings().collect();
    findings.sort_by_key(|(_, finding)| Reverse(finding.severity));
    let mut counts = BTreeMap::<_, usize>::new();
    for (object, finding) in findings {
        let limited = !all && finding.severity != Severity::Error;
        let count = counts.entry(finding.rule.name()).or_default();
        *count += usize::from(limited);
        if *count <= FINDINGS_PER_RULE {
            fitted_diagnostic(object, finding, fitter, out)?;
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
    match to {
        0 if field.is_switch() => format!("{} off", field.title()),
        _ if field.is_switch() => format!("{} on", field.title()),
        _ => format!("{} {from} -> {to}", field.title()),
    }
}

pub(super) fn diagnostic(
    object: &CodeObject,
    finding: &Finding,
    out: &mut dyn Write,
) -> io::Result<()> {
    fitted_diagnostic(object, finding, &Fitter::Whole, out)
}

fn fitted_diagnostic(
    object: &CodeObject,
    finding: &Finding,
    fitter: &Fitter,
    out: &mut dyn Write,
) -> io::Result<()> {
    let style = match finding.severity {
        Severity::Error => ERROR,
        Severity::Warning => WARNING,
        Severity::Note => NOTE,
    };
    let mut lines = finding.message.lines().map(printable);
    let (severity, headline) = (finding.severity, lines.next().unwrap_or_default());
    let headline = format!("{severity}: {headline} [{}]", finding.rule.name());
    let headline = fitter.wrap_finding(headline, finding).join("\n");
    let severity = severity.to_string();
    writeln!(
        out,
        "{style}{severity}{style:#}{}",
        &headline[severity.len()..]
    )?;
    let place = object.place_of(finding);
    let place = match &finding.location {
        Some(line) => format!("--> {}, in {place}", printable(&line.to_string())),
        None => format!("--> {place}"),
    };
    std::iter::once(place.into())
        .chain(lines)
        .flat_map(|line| fitter.wrap_finding(format!("  {line}"), finding))
        .try_for_each(|line| writeln!(out, "{line}"))
}

pub(super) fn bound(value: u64, exact: bool) -> String {
    format!("{}{value}", if exact { "" } else { ">=" })
}

pub(super) fn kernel_count(report: &Report) -> usize {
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
