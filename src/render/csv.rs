//! One row for each kernel, for a spreadsheet or a script.

use std::collections::BTreeSet;
use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::names::{demangled, printable};
use crate::report::{Finding, Report, Severity};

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
    writeln!(out, "{}", COLUMNS.join(","))?;
    // All text is quoted, for the spreadsheets that would split a cell at a semicolon.
    let mut writer = ::csv::WriterBuilder::new()
        .has_headers(false)
        .quote_style(::csv::QuoteStyle::NonNumeric)
        .from_writer(out);
    for object in &report.code_objects {
        let optional = |value: &Option<String>| text(value.as_deref().unwrap_or_default());
        let place = [
            text(&object.path),
            optional(&object.origin),
            text(object.full_target()),
        ];
        let mut findings = FxHashMap::<_, Vec<_>>::default();
        for finding in object
            .findings
            .iter()
            .filter(|finding| finding.severity > Severity::Note)
        {
            findings
                .entry(finding.kernel.as_deref().unwrap_or_default())
                .or_default()
                .push(finding);
        }
        for kernel in &object.kernels {
            let names = [text(&kernel.name), text(&demangled(&kernel.name))];
            let occupancy = (kernel.occupancy, text(&kernel.limited_by));
            let set_by = [&kernel.set_by.vgprs, &kernel.set_by.scratch].map(optional);
            row(
                &mut writer,
                (
                    &place,
                    names,
                    occupancy,
                    kernel.required,
                    kernel.allocated,
                    set_by,
                    (
                        kernel.spills.map(|spills| spills.vgprs),
                        kernel.spills.map(|spills| spills.sgprs),
                    ),
                    kernel.exact,
                    (kernel.uses_dynamic_lds, kernel.max_workgroup_size),
                    verdict(findings.get(&*kernel.name).map_or(&[], Vec::as_slice)),
                ),
            )?;
        }
    }
    writer.flush()
}

/// The worst severity among a kernel's errors and warnings, and their rules.
fn verdict(findings: &[&Finding]) -> [String; 2] {
    let worst = findings.iter().map(|finding| finding.severity).max();
    let rules = BTreeSet::from_iter(findings.iter().map(|finding| finding.rule.name()));
    [
        worst.map_or("ok".to_owned(), |worst| worst.to_string()),
        Vec::from_iter(rules).join(" "),
    ]
}

/// Keeps the kind of an I/O error, by which a closed pipe is known.
fn row(writer: &mut ::csv::Writer<impl Write>, row: impl Serialize) -> io::Result<()> {
    writer
        .serialize(row)
        .map_err(|error| match error.into_kind() {
            ::csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
}

/// With an apostrophe before what a spreadsheet would take for a formula.
fn text(value: &str) -> String {
    let value = printable(value);
    if value.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{value}")
    } else {
        value.into_owned()
    }
}
