//! `report` and `check`.

use std::path::Path;

use super::Options;
use super::context::Context;
use super::load::each_program;
use crate::error::Result;
use crate::report::Report;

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
    let options = Options {
        tighten: false,
        ..options.clone()
    };
    let context = Context::new(&options)?;
    let gathered = each_program(inputs, &context, |loaded| {
        let origin = loaded.place.origin_text();
        let mut object =
            context.describe(loaded.place.path, origin, loaded.analysis, loaded.purpose);
        if functions {
            object.list_functions(&loaded.analysis.program);
        }
        Ok(object)
    })?;
    context.finish(gathered.into())
}
