//! `patch`: corrects code objects that are already linked, wherever in a file they are.

use std::path::Path;

use crate::container;
use crate::error::Result;
use crate::input::file;
use crate::pipeline::{self, Context, Options};
use crate::report::Report;

/// Corrects a code object, bundle or host file and writes it to `output`, which may be `input`.
///
/// # Errors
/// If any part of the file is damaged, a kernel cannot be made right, or the result does not fit
/// its host file. Then nothing is written.
pub fn patch(input: &Path, output: &Path, options: &Options) -> Result<Report> {
    let context = Context::new(options)?;
    context.protect_manifest(output)?;
    let bytes = file::map(input)?;
    let (report, edits) = pipeline::correct(input, &bytes, &context)?;
    if !edits.is_empty() || !file::is_same(input, output) {
        file::replace(output, container::pieces(&bytes, &edits), Some(input))?;
    }
    Ok(report)
}
