//! `report` and `check`.

use std::path::Path;

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::explain::{Depth, explain, lines};
use crate::input::Input;
use crate::pipeline::{Context, Options};
use crate::pipeline::{Loaded, analyse};
use crate::report::{CodeObject, Report};

/// Describes the kernels, functions and cycles in files and folders of any kind that kdlink knows.
///
/// # Errors
/// If nothing could be read. Where only some inputs fail, they are in [`Report::failures`].
pub fn report(inputs: &[impl AsRef<Path>], options: &Options) -> Result<Report> {
    inspect(&options.inputs(inputs), options, Detail::Functions)
}

/// The same as [`report()`] without the functions, which saves time and memory on a large input.
///
/// # Errors
/// As for [`report()`]. A program that is wrong is not an `Err`: see [`Report::has_errors`].
pub fn check(inputs: &[impl AsRef<Path>], options: &Options) -> Result<Report> {
    inspect(&options.inputs(inputs), options, Detail::Kernels)
}

/// As much of [`explain`](crate::explain()) as DOT draws: no source lines and no register pressure.
#[cfg(feature = "cli")]
pub(crate) fn call_graphs(inputs: &[impl AsRef<Path>], options: &Options) -> Result<Report> {
    inspect(&options.inputs(inputs), options, Detail::CallGraph)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    Kernels,
    Functions,
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    CallGraph,
}

pub(super) fn inspect(inputs: &[Input], options: &Options, detail: Detail) -> Result<Report> {
    let options = options.for_reading();
    let context = match detail {
        Detail::Functions => Context::with_callee_spills(&options),
        _ => Context::new(&options),
    }?;
    let gathered = analyse(inputs, &context, |loaded| {
        let mut object = describe(&context, &loaded);
        match detail {
            Detail::Kernels => {}
            Detail::Functions => object.list_functions(loaded.analysis),
            Detail::CallGraph => explain(&mut object, loaded.analysis, None, Depth::Overview),
        }
        Ok(object)
    })?;
    context.finish(gathered.into())
}

/// Describes a program's kernels and findings, and adds to each finding the source line of its kernel.
pub(super) fn describe(context: &Context, loaded: &Loaded) -> CodeObject {
    let mut object = context.describe(loaded);
    if let Some(manifest) = loaded.manifest {
        context.enforce_budgets_of(manifest, loaded.analysis, &mut object);
    }
    if object.findings.is_empty() {
        return object;
    }
    let program = &loaded.analysis.program;
    let entries: FxHashMap<_, _> = program
        .kernels
        .iter()
        .map(|kernel| (&*kernel.name, kernel.function))
        .collect();
    let kernels: Vec<_> = object
        .findings
        .iter()
        .map(|finding| entries.get(finding.kernel.as_deref()?).copied())
        .collect();
    let addresses: Vec<_> = kernels
        .iter()
        .map(|&kernel| program[kernel?].address)
        .collect();
    let locations = lines::locate(loaded.binary, &addresses);
    for ((finding, location), kernel) in object.findings.iter_mut().zip(locations).zip(kernels) {
        finding.location = location;
        let unit = kernel
            .and_then(|kernel| program.unit_of(kernel))
            .filter(|_| program.units.len() > 1);
        finding.object = unit
            .map(|unit| unit.name.clone())
            .filter(|name| *name != object.path);
    }
    object
}
