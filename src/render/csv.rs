//! One row for each kernel, for a spreadsheet or a script.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ptr;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::View;
use crate::names::{demangled, printable};
use crate::report::{CodeObject, Finding, Kernel, Report, Severity};

const COLUMNS: [&str; 31] = [
    "path",
    "origin",
    "target",
    "name",
    "demangled",
    "occupancy",
    "limited_by",
    "required_vgprs",
    "required_agprs",
    "required_sgprs",
    "required_scratch",
    "required_dynamic_stack",
    "required_lds",
    "allocated_vgprs",
    "allocated_agprs",
    "allocated_sgprs",
    "allocated_scratch",
    "allocated_dynamic_stack",
    "allocated_lds",
    "vgprs_set_by",
    "scratch_set_by",
    "spilled_vgprs",
    "spilled_sgprs",
    "exact_vgprs",
    "exact_agprs",
    "exact_sgprs",
    "exact_scratch",
    "uses_dynamic_lds",
    "max_workgroup_size",
    "status",
    "rules",
];

/// The kernels as CSV, with a row of column names.
pub fn csv(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    View::default().csv(report, out)
}

impl View {
    /// The same as [`csv()`].
    pub fn csv(&self, report: &Report, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", COLUMNS.join(","))?;
        // All text is quoted, for the spreadsheets that would split a cell at a semicolon.
        let mut writer = ::csv::WriterBuilder::new()
            .has_headers(false)
            .quote_style(::csv::QuoteStyle::NonNumeric)
            .from_writer(out);
        let mut findings = FxHashMap::<_, Vec<_>>::default();
        for (object, finding) in report
            .findings()
            .filter(|(_, finding)| finding.severity > Severity::Note)
        {
            let key = (ptr::from_ref(object), finding.kernel.as_deref());
            findings.entry(key).or_default().push(finding);
        }
        let kernels = match self.order {
            Some(order) => order.rank(report),
            None => report.kernels().collect(),
        };
        for (object, kernel) in kernels {
            let findings = findings.get(&(ptr::from_ref(object), Some(&*kernel.name)));
            row(
                &mut writer,
                cells(object, kernel, findings.map_or(&[], Vec::as_slice)),
            )?;
        }
        writer.flush()
    }
}

fn cells(object: &CodeObject, kernel: &Kernel, findings: &[&Finding]) -> impl Serialize {
    let optional = |value: &Option<String>| text(value.as_deref().unwrap_or_default());
    (
        [
            text(&object.path),
            optional(&object.origin),
            text(&object.target_id),
        ],
        [text(&kernel.name), text(&demangled(&kernel.name))],
        (kernel.occupancy, kernel.limited_by.name()),
        kernel.required,
        kernel.allocated,
        [&kernel.set_by.vgprs, &kernel.set_by.scratch].map(optional),
        (
            kernel.spills.map(|spills| spills.vgprs),
            kernel.spills.map(|spills| spills.sgprs),
        ),
        kernel.exact,
        (kernel.uses_dynamic_lds, kernel.max_workgroup_size),
        verdict(findings),
    )
}

fn verdict(findings: &[&Finding]) -> [String; 2] {
    let worst = findings.iter().map(|finding| finding.severity).max();
    let rules = BTreeSet::from_iter(findings.iter().map(|finding| finding.rule.name()));
    [
        worst.map_or("ok".to_owned(), |worst| worst.to_string()),
        Vec::from_iter(rules).join(" "),
    ]
}

/// Writes a row. An I/O error keeps its kind, so that the caller can recognise a closed pipe.
fn row(writer: &mut ::csv::Writer<impl Write>, row: impl Serialize) -> io::Result<()> {
    writer
        .serialize(row)
        .map_err(|error| match error.into_kind() {
            ::csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
}

/// Printable text, with an apostrophe in front if a spreadsheet would take it for a formula.
fn text(value: &str) -> String {
    let value = printable(value);
    if value.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{value}")
    } else {
        value.into_owned()
    }
}
