//! The differences between two builds, for a terminal and as Markdown.

use std::io::{self, Write};

use anstyle::Style;

use super::markdown::code;
use super::table::HEADING;
use super::text::{ERROR, bound, counted};
use crate::names::{printable, readable};
use crate::report::{Diff, Difference, KernelDiff, Presence};

const SHOWN_KERNELS: usize = 100;

/// The kernels that differ, worst first. Unless `all` is set, a long list is cut short.
pub fn diff(diff: &Diff, all: bool, out: &mut dyn Write) -> io::Result<()> {
    let (shown, rest) = shown(diff, all);
    for kernel in shown {
        let style = if kernel.regression {
            ERROR
        } else {
            Style::new()
        };
        writeln!(
            out,
            "{style}{}{style:#}: {HEADING}{}{HEADING:#} ({})",
            status(kernel),
            readable(&kernel.name),
            printable(&kernel.target)
        )?;
        for line in lines(kernel, |name| format!("`{name}`")) {
            writeln!(out, "  {line}")?;
        }
    }
    rest.map_or(Ok(()), |rest| writeln!(out, "{rest}"))?;
    writeln!(out, "{}", summary(diff))
}

/// The kernels that differ, as a Markdown table for a pull request.
pub fn diff_markdown(diff: &Diff, all: bool, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "### kdlink diff\n\n{}", summary(diff))?;
    let (shown, rest) = shown(diff, all);
    if !shown.is_empty() {
        writeln!(
            out,
            "\n| Status | Kernel | Target | Figures |\n| --- | --- | --- | --- |"
        )?;
    }
    for kernel in shown {
        let strong = if kernel.regression { "**" } else { "" };
        writeln!(
            out,
            "| {strong}{}{strong} | {} | {} | {} |",
            status(kernel),
            code(&readable(&kernel.name)),
            code(&kernel.target),
            lines(kernel, code).join("<br>")
        )?;
    }
    rest.map_or(Ok(()), |rest| writeln!(out, "\n{rest}"))
}

fn shown(diff: &Diff, all: bool) -> (&[KernelDiff], Option<String>) {
    match diff.kernels.split_at_checked(SHOWN_KERNELS) {
        Some((first, rest)) if !all && !rest.is_empty() => (
            first,
            Some(format!("and {} more; --all shows them", rest.len())),
        ),
        _ => (&diff.kernels, None),
    }
}

fn status(kernel: &KernelDiff) -> &'static str {
    match kernel.status {
        Presence::Changed if kernel.regression => "regressed",
        Presence::Changed => "changed",
        Presence::Added => "added",
        Presence::Removed => "removed",
    }
}

fn lines(kernel: &KernelDiff, quote: impl Fn(&str) -> String) -> Vec<String> {
    let changes = kernel.changes.iter();
    if kernel.status != Presence::Changed {
        let figure = |c: &Difference| {
            format!(
                "{} {}",
                title(c),
                value(
                    c,
                    c.from.max(c.to),
                    c.from_is_lower_bound || c.to_is_lower_bound
                )
            )
        };
        return vec![Vec::from_iter(changes.map(figure)).join(", ")];
    }
    let line = |change: &Difference| {
        let blame = match &change.function {
            Some(function)
                if *function == kernel.name || change.function == kernel.renamed_from =>
            {
                ", in the kernel itself".to_owned()
            }
            Some(function) => format!(", in {}", quote(&readable(function))),
            None => String::new(),
        };
        let (from, to) = (
            value(change, change.from, change.from_is_lower_bound),
            value(change, change.to, change.to_is_lower_bound),
        );
        let names = [(", with", &change.gained), (", without", &change.lost)].into_iter();
        let names = names.flat_map(|(word, names)| names.iter().map(move |name| (word, name)));
        let names = String::from_iter(
            names.map(|(word, name)| format!("{word} {}", quote(&printable(name)))),
        );
        format!("{} {from} -> {to}{blame}{names}", title(change))
    };
    let old_name = kernel
        .renamed_from
        .iter()
        .map(|old| format!("was {}", quote(&readable(old))));
    old_name.chain(changes.map(line)).collect()
}

fn title(change: &Difference) -> String {
    let prefix = if change.is_allocated {
        "allocated "
    } else {
        ""
    };
    format!("{prefix}{}", change.kind.title())
}

fn value(change: &Difference, value: u64, is_lower_bound: bool) -> String {
    match value {
        0 if change.kind.is_switch() => "off".to_owned(),
        _ if change.kind.is_switch() => "on".to_owned(),
        _ => bound(value, !is_lower_bound),
    }
}

fn summary(diff: &Diff) -> String {
    let with = |status| {
        diff.kernels
            .iter()
            .filter(|kernel| kernel.status == status)
            .count()
    };
    let regressions = diff
        .kernels
        .iter()
        .filter(|kernel| kernel.regression)
        .count();
    format!(
        "{} changed ({}), {} added, {} removed, {} unchanged",
        counted(with(Presence::Changed), "kernel"),
        counted(regressions, "regression"),
        with(Presence::Added),
        with(Presence::Removed),
        diff.unchanged
    )
}
