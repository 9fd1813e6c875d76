//! Corrects linked code objects, wherever in a file they are.

use std::path::Path;

use rayon::prelude::*;

use super::{Context, Loaded, MachineCode, Replacement, analyse_machine_code};
use crate::audit::Purpose;
use crate::container::{self, ContainerError, Edit, Part};
use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::input::walk::{self, ContainerEntry, Found};
use crate::input::{Gathered, Progress, Site};
use crate::report::{CodeObject, Finding, Report};
use crate::write::{self, Extras, Growth};

pub(crate) enum Correction {
    /// Nothing is to be written, because some finding is an error.
    Refused,
    Unchanged,
    Changed(Vec<u8>),
}

/// The report, and the edits that make `bytes` right. `name` is for messages.
pub(crate) fn correct(
    name: &Path,
    bytes: &[u8],
    replacements: &[Replacement],
    context: &Context,
) -> Result<(Report, Vec<Edit>)> {
    let parts = walk::parts(name, bytes)?;
    let progress = Progress::new(
        context.progress(),
        parts.iter().map(|part| part.size() as u64).sum(),
    );
    let correct_one = |part: &Part| {
        let result = correct_part(name, part, replacements, context, Growth::Loaded);
        progress.advance(part.size());
        result
    };
    let (mut gathered, mut edits) = (Gathered::default(), Vec::new());
    for part in parts.par_iter().map(correct_one).collect::<Vec<_>>() {
        let (objects, part_edits) = part?;
        gathered.extend(objects);
        edits.extend(part_edits);
    }
    // Require linked code only if nothing is replaced: a replacement may be relocatable, with nothing to correct yet.
    let needs_code = replacements.is_empty();
    if needs_code {
        gathered = gathered.into_result()?;
    }
    let mut report = Report::from(gathered);
    // With no edits, kdlink writes no uncertain value, so turn possible under-allocation back into a warning.
    if edits.is_empty() {
        let objects = report.code_objects.iter_mut();
        objects
            .flat_map(|object| &mut object.findings)
            .for_each(Finding::tolerate_doubt);
    }
    let report = context.approve(report)?;
    if needs_code && report.code_objects.is_empty() {
        return Err(walk::no_code(name));
    }
    Ok((
        report,
        container::finish(bytes, edits).map_err(Error::at(name))?,
    ))
}

/// Audits what is about to be written to `elf`, and writes it. Once the audit has passed, `relink` may
/// give another file of the same layout to write to instead.
pub(crate) fn correct_code_object(
    loaded: &Loaded,
    elf: &Elf,
    extras: Extras,
    context: &Context,
    relink: impl FnOnce() -> Result<Option<Vec<u8>>>,
) -> Result<(CodeObject, Correction)> {
    let (mut object, cleared) = context.clear(&loaded.site, loaded.analysis);
    let Some(cleared) = cleared else {
        return Ok((object, Correction::Refused));
    };
    let extras = Extras {
        dropped_entries: (loaded.binary)
            .map_or_else(Vec::new, |it| it.image.dropped_entries.clone()),
        ..extras
    };
    let relinked = relink()?;
    let write_to = |bytes| {
        let elf = Elf::parse(bytes)?;
        write::correct(&elf, &elf.metadata()?, cleared, &extras)
    };
    let written = relinked.as_deref().map_or_else(
        || write::correct(elf, loaded.notes, cleared, &extras),
        write_to,
    );
    let written = written.map_err(|cause| Error::file(&loaded.site, cause))?;
    if written
        .as_ref()
        .is_some_and(|written| written.note_is_unloaded)
    {
        object.findings.push(Finding::unloaded_note());
    }
    let bytes = written.map(|written| written.bytes).or(relinked);
    Ok((
        object,
        bytes.map_or(Correction::Unchanged, Correction::Changed),
    ))
}

fn correct_part(
    name: &Path,
    part: &Part,
    replacements: &[Replacement],
    context: &Context,
    growth: Growth,
) -> Result<(Gathered<CodeObject>, Vec<Edit>)> {
    let visit = |held: ContainerEntry| {
        let new = replacements
            .iter()
            .find(|new| new.origin == held.site.origin);
        let (index, new) = (held.index, new.map(|new| &*new.bytes));
        let held = ContainerEntry {
            bytes: new.unwrap_or(held.bytes),
            ..held
        };
        held.as_code_object(&context.targets, |found| {
            let corrected = match (found.elf.relocatable, new) {
                (true, None) => {
                    let why = "a relocatable object, not yet linked; `kdlink link` takes those";
                    return Gathered::skipping(found.site.unread(why));
                }
                (true, Some(_)) => Ok((None, Correction::Unchanged)),
                (false, _) => correct_found(found, context, growth)
                    .map(|(object, correction)| (Some(object), correction)),
            };
            let outcome = corrected.map(|(object, correction)| match correction {
                Correction::Changed(bytes) => Some((index, object, Some(bytes))),
                _ => Some((index, object, new.map(<[u8]>::to_vec))),
            });
            outcome.into()
        })
    };
    let (opened, entries) = walk::each_entry(name, part, Some(&context.targets), visit)?;
    let Gathered {
        results, skipped, ..
    } = entries.all_or_first_failure()?;

    let mut gathered = Gathered {
        skipped,
        ..Gathered::default()
    };
    let mut changed = Vec::new();
    for (index, object, bytes) in results {
        gathered.results.extend(object);
        changed.extend(bytes.map(|bytes| (index, bytes)));
    }
    match opened.replace(&changed) {
        Ok(edits) => Ok((gathered, edits)),
        Err(ContainerError::NoRoom { .. }) if growth == Growth::Loaded => {
            correct_part(name, part, replacements, context, Growth::Compact)
        }
        Err(cause) => Err(Error::file(Site::new(name, part.origin()), cause)),
    }
}

fn correct_found(
    Found { site, elf, .. }: Found,
    context: &Context,
    growth: Growth,
) -> Result<(CodeObject, Correction)> {
    let extras = Extras {
        growth,
        ..Extras::default()
    };
    analyse_machine_code(
        site,
        MachineCode::Linked(&elf),
        Purpose::Correct,
        context,
        |loaded| correct_code_object(&loaded, &elf, extras, context, || Ok(None)),
    )
}
