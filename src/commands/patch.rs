//! `patch`: corrects code objects that are already linked, wherever in a file they are.

use std::path::Path;

use crate::container;
use crate::error::Result;
use crate::input::{Site, file};
use crate::pipeline::{self, Context, Options, Replacement};
use crate::report::Report;

/// Corrects a code object, bundle or host file and writes it to `output`, which may be `input`.
///
/// # Errors
/// If any part of the file is damaged, a kernel cannot be made right, or the result does not fit
/// its host file. Then nothing is written.
pub fn patch(input: &Path, output: &Path, options: &Options) -> Result<Report> {
    patch_replacing(input, &[], output, options).map(|(report, _)| report)
}

/// Like `patch`, but each code object of `new` first replaces the entry it was made from. Returns those entries' names.
pub(crate) fn patch_replacing(
    input: &Path,
    new: &[&Path],
    output: &Path,
    options: &Options,
) -> Result<(Report, Vec<String>)> {
    let context = Context::new(options)?;
    context.protect_manifest(output)?;
    file::protect(new.iter().copied(), output)?;
    let input = options.input(input);
    let bytes = input.read()?;
    let replacements = Replacement::place(new, input, &context)?;
    let (report, edits) = pipeline::correct(input.name(), &bytes, &replacements, &context)?;
    if !edits.is_empty() || !file::is_same(input.name(), output) {
        file::replace(
            output,
            container::pieces(&bytes, &edits),
            Some(input.name()),
        )?;
    }
    let places = replacements
        .iter()
        .map(|new| Site::new(input.name(), &new.origin).to_string());
    Ok((report, places.collect()))
}
