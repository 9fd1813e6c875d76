//! Reports as GitHub-flavoured Markdown, for a job summary or a pull request.
//!
//! All text from an input goes in a code span or block, so it cannot become markup, a link or a mention.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::fit::{Fitter, kernel_symbols};
use super::text::summary;
use super::{Order, View, abbreviated, row};
use crate::names::printable;
use crate::report::Report;

/// These limits keep a report within the 65,536 characters of a GitHub comment, unless `all` is set.
const SHOWN_KERNELS: usize = 50;
const SHOWN_FINDINGS: usize = 20;
const SHOWN_FAILURES: usize = 10;
const NAME_IN_TABLE: usize = 100;
const LONGEST_NAME: usize = 200;
const LONGEST_MESSAGE: usize = 1200;
const LONGEST_LINE: usize = 400;

/// The findings and the kernels, worst first. Unless `all` is set, long lists are cut short.
pub fn markdown(report: &Report, all: bool, out: &mut dyn Write) -> io::Result<()> {
    View::showing(all).markdown(report, out)
}

impl View {
    /// The same as [`markdown`].
    pub fn markdown(&self, report: &Report, out: &mut dyn Write) -> io::Result<()> {
        let limit = |most| if self.all { usize::MAX } else { most };
        let rest = |count: usize, most, out: &mut dyn Write| match count.saturating_sub(limit(most))
        {
            0 => Ok(()),
            more => writeln!(out, "\nand {more} more; `--all` shows them"),
        };
        writeln!(out, "### kdlink\n\n{}", summary(report))?;
        for failure in report.failures.iter().take(limit(SHOWN_FAILURES)) {
            writeln!(
                out,
                "\n**not read**: {} {}",
                code(&failure.path),
                code(&failure.message)
            )?;
        }

        rest(report.failures.len(), SHOWN_FAILURES, out)?;

        let mut findings = Vec::from_iter(report.findings());
        findings.sort_by_key(|(_, finding)| Reverse(finding.gravity()));
        for (object, finding) in findings.iter().take(limit(SHOWN_FINDINGS)) {
            let (severity, rule) = (finding.severity, finding.rule.name());
            writeln!(
                out,
                "\n**{severity}** `{rule}` in {}\n",
                code(&object.place_of(finding))
            )?;
            let lines = finding
                .message
                .lines()
                .map(|line| abbreviated(&printable(line), limit(LONGEST_LINE)).into_owned());
            let message = Vec::from_iter(lines).join("\n");
            let message = abbreviated(&message, limit(LONGEST_MESSAGE));
            let fence = fence(&message, 3);
            writeln!(out, "{fence}text\n{message}")?;
            writeln!(out, "{fence}")?;
        }
        rest(findings.len(), SHOWN_FINDINGS, out)?;

        let kernels = self.order.unwrap_or(Order::Worst).rank(report);
        let fitter = Fitter::new(self, kernel_symbols(report));
        if kernels.is_empty() {
            return Ok(());
        }
        writeln!(
            out,
            "\nFigures are required/allocated.\n\n\
         | Kernel | Target | VGPRs | AGPRs | SGPRs | Scratch | LDS | Spills | Waves | Limited by |\n\
         | --- | --- | --: | --: | --: | --: | --: | --: | --: | --- |"
        )?;
        for (object, kernel) in kernels.iter().take(limit(SHOWN_KERNELS)) {
            write!(
                out,
                "| {} | {} |",
                whole_code(&fitter.name(&kernel.name, NAME_IN_TABLE)),
                code(&object.target_id)
            )?;
            for cell in row::figures(kernel) {
                let strong = if cell.style.is_plain() { "" } else { "**" };
                write!(out, " {strong}{}{strong} |", cell.text)?;
            }
            writeln!(out)?;
        }
        rest(kernels.len(), SHOWN_KERNELS, out)
    }
}

/// `text` as a code span that also stays within a table's cell.
pub(super) fn code(text: &str) -> String {
    whole_code(&abbreviated(&printable(text), LONGEST_NAME))
}

fn whole_code(text: &str) -> String {
    // If the text has `\|`, double its backslashes, or some parsers let one cancel the `\` that is added before `|`.
    let text = if text.contains("\\|") {
        text.replace('\\', "\\\\")
    } else {
        text.to_owned()
    };
    let fence = fence(&text, 1);
    let pad = if fence.len() > 1 || text.is_empty() {
        " "
    } else {
        ""
    };
    format!("{fence}{pad}{}{pad}{fence}", text.replace('|', "\\|"))
}

/// A run of at least `least` backticks that is longer than any run in `text`.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}
