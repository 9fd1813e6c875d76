//! `diff`: compares two builds, either of which may be a saved report.

use std::borrow::Cow;
use std::path::Path;

use rustc_hash::FxHashSet;
use serde::Deserialize;

use crate::audit::{Rule, Severity};
use crate::error::{Error, Result};
use crate::explain;
use crate::pipeline::analyse;
use crate::pipeline::{Context, Options};
use crate::report::{Diff, Report, SCHEMA};
use crate::target::Target;
use crate::text::decode;

/// Compares the kernels of two files or folders. Either may be the JSON of a [`Report`].
///
/// # Errors
/// If nothing of one build could be read, or a filter selects nothing in either build.
pub fn diff(old: &Path, new: &Path, options: &Options) -> Result<Diff> {
    let options = options.for_reading();
    let context = Context::with_callee_spills(&options)?;
    let (mut both, new) = (read(old, &context)?, read(new, &context)?);
    let diff = explain::diff::between(&both, &new).map_err(Error::Usage)?;
    both.code_objects.extend(new.code_objects);
    both.failures.extend(new.failures);
    let doubts = doubts(context.finish(both)?);
    Ok(Diff { doubts, ..diff })
}

/// Keeps only the findings that affect a comparison. A diff compares what kernels need, so under-allocation and budget
/// findings are dropped.
fn doubts(mut report: Report) -> Report {
    // Both sides may be the same file.
    let mut seen = FxHashSet::default();
    for object in &mut report.code_objects {
        (object.kernels, object.functions, object.cycles) = Default::default();
        object.findings.retain(|finding| match finding.rule {
            Rule::UnderAllocated | Rule::OverBudget => false,
            _ => finding.severity >= Severity::Warning,
        });
        let place = (object.path.clone(), object.origin.clone());
        object
            .findings
            .retain(|it| seen.insert((place.clone(), it.message.clone())));
    }
    report
        .code_objects
        .retain(|object| !object.findings.is_empty());
    report
}

fn read(path: &Path, context: &Context) -> Result<Report> {
    let input = context.options.input(path);
    if let Ok(bytes) = input.read()
        && let Some(json) = saved_report(&bytes)
    {
        return parse(json.as_bytes(), context).map_err(Error::at(input.name()));
    }
    let gathered = analyse(&[input], context, |loaded| {
        let mut object = context.describe(&loaded);
        object.list_functions(loaded.analysis);
        Ok(object)
    })?;
    Ok(gathered.into())
}

/// The text, if it looks like a saved report: JSON with a `schema` or `code_objects` key, which no manifest has.
fn saved_report(bytes: &[u8]) -> Option<Cow<'_, str>> {
    // Decode only the start at first, since the input may be a gigabyte of binary.
    let start = decode(&bytes[..bytes.len().min(4096)]);
    let text = start.trim_start().starts_with('{').then(|| decode(bytes))?;
    (text.contains("\"schema\"") || text.contains("\"code_objects\"")).then_some(text)
}

fn parse(json: &[u8], context: &Context) -> Result<Report, String> {
    #[derive(Deserialize)]
    struct Header {
        schema: u32,
    }
    let parsed = serde_json::from_slice::<Report>(json);
    let schema = match &parsed {
        Ok(report) => report.schema,
        Err(_) => serde_json::from_slice(json).map_or(SCHEMA, |Header { schema }| schema),
    };
    if schema != SCHEMA {
        return Err(format!(
            "a report of schema {schema}; this kdlink reads schema {SCHEMA}"
        ));
    }
    let mut report = parsed.map_err(|cause| {
        let cause = cause.to_string();
        format!(
            "not the JSON of `kdlink report`: {}",
            crate::names::printable(&cause)
        )
    })?;
    report
        .code_objects
        .retain(|object| match Target::parse(&object.target_id) {
            Ok(target) => context.targets.wants(target),
            Err(_) => context.targets.is_everything(),
        });
    for object in &mut report.code_objects {
        object
            .kernels
            .retain(|kernel| context.wants_kernel(&kernel.name));
        object
            .findings
            .retain(|it| it.kernel.iter().all(|name| context.wants_kernel(name)));
    }
    Ok(report)
}
