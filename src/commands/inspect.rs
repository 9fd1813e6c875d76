//! `report` and `check`.

use std::path::Path;

use rustc_hash::FxHashMap;

use super::Options;
use super::context::Context;
use super::load::{Loaded, each_program};
use crate::error::Result;
use crate::explain::lines;
use crate::report::{CodeObject, Report};

/// Describes the kernels, functions and cycles in files and folders of any kind that kdlink knows.
///
/// # Errors
/// If nothing could be read. Where only some inputs fail, they are in [`Report::failures`].
pub fn report(inputs: &[impl AsRef<Path>], options: &Options) -> Result<Report> {
    inspect(inputs, options, true)
}

/// The same as [`report()`] without the functions, which saves time and memory on a large input.
///
/// # Errors
/// As for [`report()`]. A program that is wrong is not an `Err`: see [`Report::has_errors`].
pub fn check(inputs: &[impl AsRef<Path>], options: &Options) -> Result<Report> {
    inspect(inputs, options, false)
}

fn inspect(inputs: &[impl AsRef<Path>], options: &Options, functions: bool) -> Result<Report> {
    let options = options.for_reading();
    let context = Context::new(&options)?;
    let gathered = each_program(inputs, &context, |loaded| {
        let mut object = describe(&context, &loaded);
        if functions {
            object.list_functions(loaded.analysis);
        }
        Ok(object)
    })?;
    context.finish(gathered.into())
}

/// A program's kernels and findings, the findings with their kernels' source lines.
pub(super) fn describe(context: &Context, loaded: &Loaded) -> CodeObject {
    let (path, origin) = (loaded.place.path.clone(), loaded.place.origin_text());
    let mut object = context.describe(path, origin, loaded.analysis, loaded.purpose);
    if let Some(manifest) = loaded.manifest {
        context.enforce_budgets_of(manifest, loaded.analysis, &mut object);
    }
    if object.findings.is_empty() {
        return object;
    }
    let program = &loaded.analysis.program;
    let entries: FxHashMap<_, _> = (program.kernels.iter())
        .map(|kernel| (&*kernel.name, program[kernel.function].address))
        .collect();
    let addresses: Vec<_> = (object.findings.iter())
        .map(|finding| *entries.get(finding.kernel.as_deref()?)?)
        .collect();
    let locations = lines::locate(loaded.binary, &addresses);
    for (finding, location) in object.findings.iter_mut().zip(locations) {
        finding.location = location;
    }
    object
}
