//! A report as one web page that needs no network.
//!
//! The page holds its data as JSON and builds only what is on the screen, always from text nodes,
//! so no name is ever read as markup. Names and sentences repeat across targets, and are stored once.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::text::summary;
use crate::names::printable;
use crate::report::why::{Listed, Node, Occupancy, Pressure, Resource, Why};
use crate::report::{CodeObject, Kernel, Report, Resources};

/// How many kernels, worst first, get a plot of their register pressure.
const MOST_PLOTS: usize = 4000;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = concat!(
    include_str!("common.js"),
    include_str!("charts.js"),
    include_str!("graph.js"),
    include_str!("detail.js"),
    include_str!("table.js"),
);

/// A report from [`explain`](crate::explain()) or [`why`](crate::why()) as a web page.
pub fn html(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut pool = Pool::default();
    let objects = Vec::from_iter(report.code_objects.iter().map(|object| pool.object(object)));
    let mut plots = 0..MOST_PLOTS;
    let kernels = Vec::from_iter(super::Order::Worst.rank(report).into_iter().map(
        |(object, kernel)| {
            let index = report.code_objects.element_offset(object);
            let plot = deciding_pressure(object, kernel).filter(|_| plots.next().is_some());
            pool.kernel(index, kernel, plot)
        },
    ));
    let failures = report
        .failures
        .iter()
        .map(|f| format!("{}: {}", f.path, f.message));
    let data = format!(
        r#"{{"objects":[{}],"kernels":[{}],"failures":{},"pool":[{}]}}"#,
        objects.join(","),
        kernels.join(","),
        Value::from_iter(failures),
        pool.into_list().join(","),
    );

    let mut paths = Vec::from_iter(report.code_objects.iter().map(|object| &object.path));
    paths.dedup();
    let first = paths
        .first()
        .map_or("", |path| path.rsplit('/').next().unwrap_or(path));
    let title = match paths.len() {
        0 | 1 => printable(first).into_owned(),
        count => format!("{} and {} more", printable(first), count - 1),
    };
    let page = format!(
        include_str!("page.html"),
        title = escaped(&title),
        summary = escaped(&summary(report)),
        style = STYLE,
        script = SCRIPT,
        // A `<` could end the script element that holds the data.
        data = data.replace('<', "\\u003c"),
    );
    out.write_all(page.trim_end().as_bytes())
}

/// `text` with the characters that HTML would read as markup written as references.
fn escaped(text: &str) -> String {
    // The ampersand comes first, since the references have one.
    ['&', '<', '>', '"', '\'']
        .into_iter()
        .fold(text.to_owned(), |text, c| {
            text.replace(c, &format!("&#{};", u32::from(c)))
        })
}

/// The pressure in the function that sets the kernel's VGPRs.
fn deciding_pressure<'r>(object: &'r CodeObject, kernel: &Kernel) -> Option<&'r Pressure> {
    let setter = kernel.why.as_ref()?.vgprs_set_by()?;
    object.graph[setter].pressure.as_ref()
}

/// Values that the page refers to by number, each stored once as JSON.
#[derive(Default)]
struct Pool(FxHashMap<String, usize>);

impl Pool {
    fn add(&mut self, value: impl Into<Value>) -> usize {
        let next = self.0.len();
        *self.0.entry(value.into().to_string()).or_insert(next)
    }

    fn into_list(self) -> Vec<String> {
        let mut values = Vec::from_iter(self.0);
        values.sort_unstable_by_key(|&(_, number)| number);
        values.into_iter().map(|(value, _)| value).collect()
    }

    fn object(&mut self, object: &CodeObject) -> String {
        let nodes = Vec::from_iter(object.graph.iter().map(|node| self.node(node)));
        let findings = Vec::from_iter(object.findings.iter().map(|finding| {
            let kernel = finding
                .kernel
                .as_ref()
                .map(|name| self.add(printable(name)));
            let message = Vec::from_iter(finding.message.lines().map(printable)).join("\n");
            json!([kernel, finding.severity, finding.rule, self.add(message)])
        }));
        let (target, place) = (object.full_target(), object.location());
        json!({"target": target, "place": place, "nodes": nodes, "findings": findings}).to_string()
    }

    /// In the order that `nodeOf` in `common.js` reads.
    fn node(&mut self, node: &Node) -> Value {
        let (own, exact) = (node.own, node.exact);
        json!([
            self.add(node.label()),
            self.add(json!([
                node.kind,
                own.vgprs,
                own.agprs,
                own.frame,
                exact.vgprs,
                exact.scratch
            ])),
            node.calls,
            node.cycle,
            self.add(node.place()),
        ])
    }

    /// In the order that `kernels` in `common.js` reads.
    fn kernel(
        &mut self,
        object: Option<usize>,
        kernel: &Kernel,
        plot: Option<&Pressure>,
    ) -> String {
        let figures = |of: Resources| {
            json!([
                of.vgprs,
                of.agprs,
                of.sgprs,
                of.scratch,
                of.lds,
                of.dynamic_stack
            ])
        };
        let row = json!([
            object,
            self.add(printable(&kernel.name)),
            self.add(crate::names::readable(&kernel.name)),
            kernel.occupancy,
            self.add(&*kernel.limited_by),
            self.add(figures(kernel.required)),
            self.add(figures(kernel.allocated)),
            self.add(launch(kernel)),
            kernel.why.as_ref().map(|why| self.why(why)),
            plot.map(|plot| self.add(json!(plot))),
            self.add(json!([
                kernel.exact,
                kernel.spills,
                kernel.uses_dynamic_lds || kernel.dynamic_lds.is_some()
            ])),
        ]);
        row.to_string()
    }

    /// In the order that `whyOf` in `common.js` reads.
    fn why(&mut self, why: &Why) -> Value {
        let figures = Vec::from_iter(why.figures.iter().map(|reason| {
            // Every chain starts at the kernel. Leaving its number out lets many kernels share one
            // entry of the pool.
            let node = |node| (node != why.node).then_some(node);
            let chain = reason
                .chain
                .iter()
                .map(|l| json!([node(l.node), l.own, l.exact, l.source]));
            let chain = Value::from_iter(chain);
            self.add(json!([
                reason.resource,
                reason.resource.title(),
                reason.exact,
                chain,
                reason.notes
            ]))
        }));
        let cycles = paragraphs(&why.cycles, |cycle| json!([cycle.message, cycle.notes]));
        let calls = paragraphs(&why.indirect_calls, |call| {
            json!([call.message, call.notes])
        });
        let remarks = self.add([cycles, calls].concat());
        json!([why.node, figures, remarks, self.add(advice(&why.occupancy))])
    }
}

fn launch(kernel: &Kernel) -> String {
    let threads = kernel.workgroup_size.map_or_else(
        || format!("up to {}", kernel.max_workgroup_size),
        |size| size.to_string(),
    );
    let lds = kernel
        .dynamic_lds
        .map(|bytes| format!(", {bytes} bytes of LDS at launch"));
    format!(
        "wave{}, {threads} threads{}",
        kernel.wave_size,
        lds.unwrap_or_default()
    )
}

fn paragraphs<T>(listed: &Listed<T>, paragraph: impl Fn(&T) -> Value) -> Vec<Value> {
    let rest = listed.rest().map(|rest| json!([rest, []]));
    listed.items.iter().map(paragraph).chain(rest).collect()
}

fn advice(occupancy: &Occupancy) -> Value {
    let steps = occupancy.steps.iter().map(|step| {
        let ways = step
            .ways
            .iter()
            .map(|way| paragraphs(way, |cut| json!([cut.message, cut.pressure.as_slice()])));
        json!({
            "resource": step.resource,
            "limit": step.limit,
            "message": step.message,
            "ways": Value::from_iter(ways),
            "notes": step.notes,
        })
    });
    let mut cuts = occupancy
        .steps
        .iter()
        .flat_map(|step| &step.ways)
        .flat_map(|way| &way.items);
    json!({
        "goal": cuts.find(|cut| cut.resource == Resource::Vgprs).map(|cut| cut.to),
        "maxWaves": occupancy.max_waves,
        "registers": occupancy.registers,
        "stairs": occupancy.stairs,
        "otherwise": occupancy.otherwise,
        "nextWaves": occupancy.next_waves,
        "message": occupancy.message,
        "steps": Value::from_iter(steps),
    })
}
