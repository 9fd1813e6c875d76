//! The report as the page's script reads it, in `common.js`.
//!
//! Names, figures and sentences repeat across kernels and targets, so each is stored once. Code objects are serialised
//! in parallel, so each uses its own indices and has a table that maps them to the shared lists.

use std::borrow::Cow;
use std::hash::Hash;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Result, to_string};

use crate::names::{ShortNames, printable, readable};
use crate::program::Resource;
use crate::render::Order;
use crate::report::hops::ChainNode;
use crate::report::why::{Listed, Node, Occupancy, Reason, Step, Why};
use crate::report::{CodeObject, Finding, Kernel, Report, Resources};

/// The characters in a short name. This fills one table line in a window of 1,280 pixels, and two on a phone.
const NAME_WIDTH: usize = 80;

pub(super) fn json(report: &Report) -> Result<String> {
    // Code objects vary too much in size to be handed to threads in batches.
    let objects = report.code_objects.par_iter().with_max_len(1);
    let written = objects.map(|object| {
        let mut tables = Tables::default();
        Ok((
            tables.object(object)?,
            tables.symbols.into_list(),
            tables.pool.into_list(),
        ))
    });
    let (mut symbols, mut pool) = (Numbered::default(), Numbered::default());
    let written = written.collect::<Result<Vec<_>>>()?;
    let objects = list(written.into_iter().map(|(fields, own_symbols, own_pool)| {
        let names = to_string(&symbols.number_all(own_symbols))?;
        let pool = to_string(&pool.number_all(own_pool))?;
        Ok(format!(r#"{{{fields},"names":{names},"pool":{pool}}}"#))
    }))?;
    let ranked = Order::Worst
        .rank(report)
        .into_iter()
        .map(|(object, kernel)| {
            (
                report.code_objects.element_offset(object),
                object.kernels.element_offset(kernel),
            )
        });
    let ranked = to_string(&Vec::from_iter(ranked))?;
    let failures = report.failures.iter();
    let failures = list(failures.map(|f| to_string(&format!("{}: {}", f.path, f.message))))?;
    let names = names(&symbols.into_list())?;
    let pool = pool.into_list().join(",");
    Ok(format!(
        r#"{{"objects":{objects},"ranked":{ranked},"failures":{failures},"names":{names},"pool":[{pool}]}}"#
    ))
}

fn list(items: impl IntoIterator<Item = Result<String>>) -> Result<String> {
    let items: Vec<_> = items.into_iter().collect::<Result<_>>()?;
    Ok(format!("[{}]", items.join(",")))
}

/// Each symbol, its whole name, its short name and its tag. A name that equals the one before is null.
fn names(symbols: &[&str]) -> Result<String> {
    let names = ShortNames::new(symbols.iter().copied());
    let rows = symbols.par_iter().map(|&symbol| {
        let (shown, whole) = (printable(symbol), names.whole(symbol));
        let short = names.short(symbol, NAME_WIDTH);
        to_string(&(
            &shown,
            (whole != shown).then_some(whole),
            (short != whole).then_some(short),
            ShortNames::tag(symbol),
        ))
    });
    list(rows.collect::<Vec<_>>())
}

/// Numbers values in the order in which they are first seen.
#[derive(Default)]
struct Numbered<T>(FxHashMap<T, usize>);

impl<T: Eq + Hash> Numbered<T> {
    fn number(&mut self, value: T) -> usize {
        let next = self.0.len();
        *self.0.entry(value).or_insert(next)
    }

    fn number_all(&mut self, values: Vec<T>) -> Vec<usize> {
        values.into_iter().map(|value| self.number(value)).collect()
    }

    fn into_list(self) -> Vec<T> {
        let mut values = Vec::from_iter(self.0);
        values.sort_unstable_by_key(|&(_, number)| number);
        values.into_iter().map(|(value, _)| value).collect()
    }
}

#[derive(Default)]
struct Tables<'r> {
    symbols: Numbered<&'r str>,
    /// The shared list of all values that are not symbols, each as JSON.
    pool: Numbered<String>,
}

impl<'r> Tables<'r> {
    fn add(&mut self, value: impl Serialize) -> Result<usize> {
        Ok(self.pool.number(to_string(&value)?))
    }

    /// The fields of a JSON object, without its braces.
    fn object(&mut self, object: &'r CodeObject) -> Result<String> {
        let target = to_string(&*object.target_id)?;
        let place = to_string(&object.location())?;
        // This name goes into the page's URL, which people share, so it must not reveal a local directory.
        let file = object.path.rsplit('/').next().unwrap_or_default();
        let copy = Vec::from_iter(std::iter::once(file).chain(object.origin.as_deref())).join(", ");
        let copy = to_string(&printable(&copy))?;
        let why = object.kernels.iter().find_map(|kernel| kernel.why.as_ref());
        let stops = why
            .and_then(|why| why.figures.first())
            .map_or(&[][..], |reason| &reason.chain.stops);
        let nodes = list(
            object
                .graph
                .iter()
                .zip(stops)
                .map(|(node, stop)| self.node(node, stop)),
        )?;
        let kernels = list(object.kernels.iter().map(|kernel| self.kernel(kernel)))?;
        let findings = list(object.findings.iter().map(|finding| self.finding(finding)))?;
        Ok(format!(
            r#""target":{target},"place":{place},"copy":{copy},"nodes":{nodes},"kernels":{kernels},"findings":{findings}"#
        ))
    }

    fn finding(&mut self, finding: &'r Finding) -> Result<String> {
        let kernel = finding.kernel.as_deref();
        let message = Vec::from_iter(finding.message.lines().map(printable)).join("\n");
        to_string(&(
            kernel.map(|symbol| self.symbols.number(symbol)),
            finding.severity,
            finding.rule,
            self.add(message)?,
        ))
    }

    /// A call graph node as an array, in the field order that the script's `nodeOf` reads.
    fn node(&mut self, node: &'r Node, stop: &ChainNode) -> Result<String> {
        let next = stop.hops.map(|hop| hop.next);
        let pressure = node.pressure.as_ref().map(|pressure| self.add(pressure));
        to_string(&(
            self.symbols.number(&node.name),
            self.add((
                node.kind,
                stop.hops.map(|hop| (hop.own, hop.exact, hop.source)),
            ))?,
            &node.calls,
            (!node.calls.is_empty()).then_some(next),
            node.cycle,
            self.add(node.place())?,
            pressure.transpose()?,
        ))
    }

    /// A kernel as an array, in the field order that the script's `kernels` reads.
    fn kernel(&mut self, kernel: &'r Kernel) -> Result<String> {
        let figures = |of: Resources| {
            (
                of.vgprs,
                of.agprs,
                of.sgprs,
                of.scratch,
                of.lds,
                of.dynamic_stack,
            )
        };
        let has_dynamic_lds = kernel.uses_dynamic_lds || kernel.dynamic_lds.is_some();
        let callee_spills =
            (kernel.callee_spills.as_ref()).map(|it| (it.vgprs, it.sgprs, readable(&it.function)));
        to_string(&(
            self.symbols.number(&kernel.name),
            kernel.occupancy,
            self.add(kernel.limited_by)?,
            self.add(figures(kernel.required))?,
            self.add(figures(kernel.allocated))?,
            self.add(launch(kernel))?,
            kernel.why.as_ref().map(|why| self.why(why)).transpose()?,
            self.add((
                kernel.exact,
                kernel.spills,
                has_dynamic_lds,
                kernel.recurses,
                callee_spills,
            ))?,
        ))
    }

    /// A kernel's explanation, in the field order that the script's `whyOf` reads.
    fn why(&mut self, why: &Why) -> Result<(usize, Vec<usize>, usize, usize)> {
        let figures = why.figures.iter();
        let figures = figures.map(|reason| self.add(figure(reason)));
        let figures = figures.collect::<Result<_>>()?;
        let cycles = paragraphs(&why.cycles, |cycle| (&cycle.message, &cycle.notes));
        let calls = paragraphs(&why.indirect_calls, |call| (&call.message, &call.notes));
        let remarks = self.add(([cycles, calls].concat(), why.brief))?;
        Ok((
            why.node,
            figures,
            remarks,
            self.add(advice(&why.occupancy))?,
        ))
    }
}

/// The reason for one resource, without its call chain: the page follows each chain from the kernel itself.
fn figure(reason: &Reason) -> impl Serialize {
    let chained = reason.chain.start.map(|(figure, _)| figure);
    (
        reason.resource,
        reason.resource.title(),
        reason.exact,
        chained,
        &reason.notes,
    )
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

type Paragraph<'r> = (Cow<'r, str>, &'r [String]);

fn paragraphs<'r, T>(
    listed: &'r Listed<T>,
    parts: impl Fn(&'r T) -> (&'r str, &'r [String]),
) -> Vec<Paragraph<'r>> {
    let shown = listed.items.iter().map(parts);
    let rest = listed.rest().map(|rest| (rest.into(), &[][..]));
    shown
        .map(|(headline, lines)| (headline.into(), lines))
        .chain(rest)
        .collect()
}

/// Omits the steps' nodes and symbols, so that kernels with the same figures share one pool entry.
fn advice(occupancy: &Occupancy) -> impl Serialize {
    let steps = &occupancy.steps;
    let mut cuts = steps
        .iter()
        .flat_map(|step| &step.ways)
        .flat_map(|way| &way.items);
    let goal = cuts
        .find(|cut| cut.resource == Resource::Vgprs)
        .map(|cut| cut.to);
    let Occupancy {
        max_waves,
        registers,
        stairs,
        otherwise,
        next_waves,
        message,
        verdict,
        ..
    } = occupancy;
    let verdict = verdict
        .as_ref()
        .map(|verdict| (&verdict.message, &verdict.notes, verdict.kind));
    let steps = Vec::from_iter(steps.iter().map(step));
    (
        max_waves, registers, stairs, otherwise, next_waves, message, steps, goal, verdict,
    )
}

fn step(step: &Step) -> impl Serialize {
    let ways = step.ways.iter();
    let ways = ways.map(|way| paragraphs(way, |cut| (&cut.message, cut.pressure.as_slice())));
    (
        step.resource,
        step.limit,
        &step.message,
        Vec::from_iter(ways),
        &step.notes,
    )
}
