//! `patch`: corrects code objects that are already linked, wherever in a file they are.

use std::path::Path;

use rayon::prelude::*;

use super::Options;
use super::context::Context;
use super::load::entries::{Found, Gathered, Place, open_entry};
use super::progress::Progress;

use crate::container::{self, ContainerError, Edit, Part};
use crate::error::{Error, Result};
use crate::image::Image;
use crate::plan::Policy;
use crate::report::{CodeObject, Finding, Report};
use crate::write::Growth;
use crate::{facts, file, write};

/// Corrects a code object, bundle or host file and writes it to `output`, which may be `input`.
///
/// # Errors
/// If any part of the file is damaged, a kernel cannot be made right, or the result does not fit
/// its host file. Then nothing is written.
pub fn patch(input: &Path, output: &Path, options: &Options) -> Result<Report> {
    let context = Context::new(options)?;
    context.protect_manifest(output)?;
    let bytes = file::map(input)?;
    let parts = container::parts(&bytes).map_err(Error::at(input))?;
    let progress = Progress::new(options, parts.iter().map(|part| part.size() as u64).sum());
    let patched: Vec<_> = (parts.par_iter())
        .map(|part| {
            let result = patch_part(input, part, &context, Growth::Loaded);
            progress.advance(part.size());
            result
        })
        .collect();

    let mut gathered = Gathered::default();
    let mut edits = Vec::new();
    for part in patched {
        let (objects, part_edits) = part?;
        gathered.extend(objects);
        edits.extend(part_edits);
    }
    let report = context.approve(gathered.into_result()?.into())?;
    if report.code_objects.is_empty() {
        return Err(Error::file(
            input.display(),
            "there is no AMD GPU code in it",
        ));
    }
    let edits = container::finish(&bytes, edits).map_err(Error::at(input))?;
    if !edits.is_empty() || !file::is_same(input, output) {
        file::replace(output, container::pieces(&bytes, &edits), Some(input))?;
    }
    Ok(report)
}

fn patch_part(
    path: &Path,
    part: &Part,
    context: &Context,
    growth: Growth,
) -> Result<(Gathered<CodeObject>, Vec<Edit>)> {
    let failed = |cause| Error::file(Place::new(path, part.origin()), cause);
    let opened = part.open().map_err(failed)?;
    let mut gathered = Gathered::default();
    let mut replacements = Vec::new();
    for entry in opened.entries() {
        match open_entry(path, &entry, context, &mut gathered.skipped)? {
            Some(found) if found.elf.relocatable => {
                let why = "a relocatable object, not yet linked; `kdlink link` takes those";
                gathered.skipped.push(found.place.unread(why));
            }
            Some(found) => {
                let (object, bytes) = patch_code_object(found, context, growth)?;
                gathered.results.push(object);
                replacements.extend(bytes.map(|bytes| (entry.index, bytes)));
            }
            None => {}
        }
    }
    match opened.replace(&replacements) {
        Err(ContainerError::NoRoom { .. }) if growth == Growth::Loaded => {
            patch_part(path, part, context, Growth::Compact)
        }
        edits => Ok((gathered, edits.map_err(failed)?)),
    }
}

fn patch_code_object(
    found: Found,
    context: &Context,
    growth: Growth,
) -> Result<(CodeObject, Option<Vec<u8>>)> {
    let Found { place, elf } = found;
    let damaged = |cause| Error::file(&place, cause);
    let notes = elf.metadata().map_err(damaged)?;
    let mut image = Image::of_linked(&elf, &notes).map_err(damaged)?;
    let program = facts::read_linked(&elf, &mut image).map_err(damaged)?;
    let analysis = context.analyse(program, Policy::Keep)?;
    let (mut object, cleared) = context.clear(place.path.clone(), place.origin_text(), &analysis);
    let Some(cleared) = cleared else {
        return Ok((object, None));
    };
    let extras = write::Extras {
        growth,
        ..Default::default()
    };
    let corrected = write::correct(&elf, &notes, cleared, &extras)
        .map_err(|cause| Error::file(&place, cause))?;
    object.findings.extend(
        corrected
            .as_ref()
            .is_some_and(|it| it.note_is_unloaded)
            .then(Finding::unloaded_note),
    );
    Ok((object, corrected.map(|corrected| corrected.bytes)))
}
