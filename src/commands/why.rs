//! `why`, for one kernel or for all of them.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Mutex;

use super::inspect::describe;
use crate::error::{Error, Result};
use crate::explain::{self, Depth};
use crate::input::Input;
use crate::names::{self, Fit, Pattern};
use crate::pipeline::analyse;
use crate::pipeline::{Context, Options};
use crate::report::Report;

/// How many of the kernels that an ambiguous name matches are listed.
const LISTED_CANDIDATES: usize = 40;

/// Explains one kernel, named by symbol, demangled name or glob, in each code object that has it.
///
/// The reasons are in the report's JSON, and [`render::why`](crate::render::why) puts them in words.
///
/// # Errors
/// If nothing could be read, or `kernel` matches no symbol or several.
pub fn why(inputs: &[impl AsRef<Path>], kernel: &str, options: &Options) -> Result<Report> {
    let options = Options {
        kernels: vec![kernel.to_owned()],
        ..options.for_reading()
    };
    let context = Context::new(&options)?;
    let pattern = Pattern::new(kernel);
    let matched = Mutex::new(BTreeSet::new());
    let gathered = analyse(&Input::paths(inputs), &context, |loaded| {
        let mut object = describe(&context, &loaded);
        let symbols = || object.kernels.iter().map(|found| found.name.clone());
        // Once the name is known to be ambiguous, only a kernel that it spells out can be meant.
        let ambiguous = matched.lock().is_ok_and(|mut matched| {
            matched.extend(symbols());
            matched.len() > 1
        });
        if symbols().any(|symbol| !ambiguous || pattern.fit(&symbol) > Some(Fit::Glob)) {
            explain::explain(&mut object, loaded.analysis, loaded.binary, Depth::Full);
        }
        Ok(object)
    })?;
    let mut report = context.finish(gathered.into())?;

    let mut matched = matched.into_inner().unwrap_or_default();
    let closest = matched
        .iter()
        .filter_map(|symbol| pattern.fit(symbol))
        .max();
    matched.retain(|symbol| pattern.fit(symbol) == closest);
    if matched.len() > 1 {
        return Err(ambiguous(kernel, &matched));
    }
    for object in &mut report.code_objects {
        object.kernels.retain(|found| matched.contains(&found.name));
        object
            .findings
            .retain(|finding| finding.kernel.iter().all(|name| matched.contains(name)));
    }
    report
        .code_objects
        .retain(|object| !object.kernels.is_empty());
    Ok(report)
}

/// The same as [`check`](crate::check) with the call graph and a short explanation of every kernel,
/// which [`render::html`](crate::render::html) and [`render::dot`](crate::render::dot) draw.
///
/// # Errors
/// As for [`check`](crate::check).
pub fn explain(inputs: &[impl AsRef<Path>], options: &Options) -> Result<Report> {
    let options = options.for_reading();
    let context = Context::new(&options)?;
    let gathered = analyse(&Input::paths(inputs), &context, |loaded| {
        let mut object = describe(&context, &loaded);
        explain::explain(&mut object, loaded.analysis, loaded.binary, Depth::Overview);
        Ok(object)
    })?;
    context.finish(gathered.into())
}

fn ambiguous(name: &str, symbols: &BTreeSet<String>) -> Error {
    let mut message = format!(
        "`{}` matches {} kernels; name one of them:",
        names::printable(name),
        symbols.len()
    );
    for symbol in symbols.iter().take(LISTED_CANDIDATES) {
        message += &format!("\n  {}", names::printable(symbol));
        if names::demangled(symbol) != *symbol {
            message += &format!("\n      {}", names::readable(symbol));
        }
    }
    if symbols.len() > LISTED_CANDIDATES {
        message += &format!("\n  and {} more", symbols.len() - LISTED_CANDIDATES);
    }
    Error::Usage(message)
}
