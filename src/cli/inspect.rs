//! `kdlink check` and `kdlink report`.

use std::io::{self, Write};
use std::path::PathBuf;

use crate::render::{Order, View};
use crate::report::Report;
use crate::{Options, render};

use super::baseline::BaselineFlags;
use super::output::{self, Content, Status};
use super::shared::{Shared, with_piped};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kdlink check app.hsaco
  kdlink check --target gfx942 /opt/rocm/lib
  kdlink report --format json kernels.o libfilters.a
  kdlink report --format html libapp.so > report.html")]
pub struct Arguments {
    /// Code objects, objects, archives, bundles, host files, wheels, assembly, manifests, folders or `-`
    #[arg(required = true, value_name = "FILE")]
    pub inputs: Vec<PathBuf>,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Show every kernel and finding of a large input, with whole names
    #[arg(long)]
    all: bool,
    /// List the kernels in this order, worst first
    #[arg(long, value_enum, value_name = "BY")]
    sort: Option<Order>,
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    baseline: BaselineFlags,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// The findings, for code scanning
    Sarif,
    /// The findings and the worst kernels, for a job summary
    #[value(alias = "md")]
    Markdown,
    /// A row for each kernel
    Csv,
    /// The call graph, for Graphviz
    Dot,
    /// One page that needs no network
    Html,
}

pub fn check(arguments: Arguments) -> anyhow::Result<Status> {
    run(
        arguments,
        crate::check,
        |view, report, out| render::findings(report, view.all, out),
        Report::has_errors,
    )
}

pub fn report(arguments: Arguments) -> anyhow::Result<Status> {
    run(arguments, crate::report, View::listing, Report::has_denied)
}

fn run(
    arguments: Arguments,
    inspect: fn(&[PathBuf], &Options) -> Result<Report, crate::Error>,
    text: fn(&View, &Report, &mut dyn Write) -> io::Result<()>,
    fails: fn(&Report) -> bool,
) -> anyhow::Result<Status> {
    let Arguments {
        inputs,
        format,
        all,
        ..
    } = arguments;
    let options = with_piped(arguments.shared.into_options(), &inputs)?;
    let baseline = arguments.baseline.read(&inputs, &options)?;
    let mut report = match format {
        Format::Text | Format::Json => inspect(&inputs, &options),
        Format::Sarif | Format::Markdown | Format::Csv => crate::check(&inputs, &options),
        Format::Dot => crate::commands::call_graphs(&inputs, &options),
        Format::Html => crate::explain(&inputs, &options),
    }?;
    let is_whole = options.targets.is_empty() && options.kernels.is_empty();
    drop(options);
    let notes = arguments
        .baseline
        .apply(baseline, &mut report, is_whole, all)?;
    output::complain(|out| {
        notes
            .iter()
            .try_for_each(|note| writeln!(out, "note: {note}"))
    });
    if let Some(order) = arguments.sort {
        order.sort(&mut report);
    }
    let view = View {
        all,
        order: arguments.sort,
        width: output::terminal_width().unwrap_or(View::default().width),
    };
    let content = Content::text_if(matches!(format, Format::Text));
    output::print(content, |out| match format {
        Format::Text => text(&view, &report, out),
        Format::Json => render::json(&report, out),
        Format::Sarif => render::sarif(&report, out),
        Format::Markdown => view.markdown(&report, out),
        Format::Csv => view.csv(&report, out),
        Format::Dot => render::dot(&report, out),
        Format::Html => render::html(&report, out),
    })?;
    let status =
        output::unread(&report.failures, &report.skipped).max(Status::wrong_if(fails(&report)));
    // The process ends here, which frees it all at once.
    std::mem::forget(report);
    Ok(status)
}
