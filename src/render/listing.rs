//! What `report` shows on a terminal.

use std::io::{self, Write};

use super::fit::{Fitter, kernel_symbols};
use super::table::Align::Right;
use super::table::{HEADING, Table};
use super::text::{bound, fitted_diagnostics, kernel_count, summary};
use super::{Order, View, overview, row};
use crate::report::{CodeObject, Function, Report};

/// With more kernels than this, a listing shows a summary and the worst of them.
const LISTED_KERNELS: usize = 200;
const LISTED_WITHOUT_KERNELS: usize = 4;

/// Kernels, functions, cycles and findings. Unless `all` is set, a large report is summarised.
pub fn listing(report: &Report, all: bool, out: &mut dyn Write) -> io::Result<()> {
    View::showing(all).listing(report, out)
}

impl View {
    /// The same as [`listing`]. A full list is in the order of the report, which [`Order::sort`] changes.
    pub fn listing(&self, report: &Report, out: &mut dyn Write) -> io::Result<()> {
        let is_summary = !self.all && kernel_count(report) > LISTED_KERNELS;
        // With many code objects, omit those in which `--kernel` selects nothing, as they would bury the others.
        let has_many = !self.all
            && report.code_objects.len() > LISTED_WITHOUT_KERNELS
            && kernel_count(report) > 0;
        let is_listed =
            |object: &&CodeObject| !(is_summary || has_many && object.kernels.is_empty());
        let listed = report.code_objects.iter().filter(is_listed);
        let functions = listed.clone().flat_map(|object| &object.functions);
        let symbols = kernel_symbols(report).chain(functions.map(|function| &*function.name));
        let fitter = Fitter::new(self, symbols);
        if is_summary {
            overview::write(report, self.order.unwrap_or(Order::Worst), &fitter, out)?;
        }
        for object in listed {
            code_object(object, &fitter, out)?;
        }
        fitted_diagnostics(report, self.all, &fitter, out)?;
        writeln!(out, "{}", fitter.wrap(&summary(report)).join("\n"))
    }
}

fn code_object(object: &CodeObject, fitter: &Fitter, out: &mut dyn Write) -> io::Result<()> {
    let heading = fitter.wrap(&object.location()).join("\n");
    writeln!(out, "{HEADING}{heading}{HEADING:#}")?;
    let kernels = Table::new(row::COLUMNS, object.kernels.iter().map(row::figures));
    let name = |index: usize, room| vec![fitter.name(&object.kernels[index].name, room)];
    kernels.write_within(fitter.width(), row::NAME_TITLE, name, out)?;
    if object.functions.iter().any(|function| !function.kernel) {
        writeln!(out)?;
        function_table(&object.functions, fitter, out)?;
    }
    for cycle in &object.cycles {
        let members = Vec::from_iter(cycle.iter().map(String::as_str));
        let lines = fitter.list("  cycle:".to_owned(), &members, fitter.width());
        writeln!(out, "{}", lines.join("\n"))?;
    }
    writeln!(out)
}

fn function_table(functions: &[Function], fitter: &Fitter, out: &mut dyn Write) -> io::Result<()> {
    const ARROW: &str = " ->";
    let rows = functions.iter().map(|function| {
        let (own, exact) = (function.own, function.exact);
        [
            bound(own.vgprs.into(), exact.vgprs).into(),
            bound(own.agprs.into(), exact.agprs).into(),
            bound(own.sgprs.into(), exact.sgprs).into(),
            bound(own.frame.into(), exact.scratch).into(),
            function.code_size.into(),
        ]
    });
    let with_callees = |index: usize, room: usize| {
        let function = &functions[index];
        let mut callees = Vec::from_iter(function.calls.iter().map(String::as_str));
        callees.extend(function.calls_indirectly.then_some("[pointer]"));
        let arrow = if callees.is_empty() { "" } else { ARROW };
        let name = fitter.name(&function.name, room - arrow.len());
        fitter.list(name + arrow, &callees, room)
    };
    let columns = ["VGPRs", "AGPRs", "SGPRs", "frame", "code"].map(|title| (title, Right));
    let title = "function (own needs) -> callees";
    Table::new(columns, rows).write_within(fitter.width(), title, with_callees, out)
}
