//! Programs that are text: assembly, and manifests.

use std::path::Path;

use super::entries::{Gathered, Place};
use super::{Loaded, Visit};
use crate::assembly::{Assembly, Listing, Source, is_assembly};
use crate::audit::Purpose;
use crate::commands::context::Context;
use crate::error::{Error, Result};
use crate::manifest::Manifest;
use crate::plan::{Analysis, Policy};
use crate::program::Program;
use crate::target::Target;
use crate::{container, file, names};

pub(crate) fn read_manifest(path: &Path) -> Result<Manifest> {
    let name = path.display().to_string();
    Manifest::read(name.clone(), &file::map(path)?).map_err(Error::in_manifest(&name))
}

/// Visits a manifest as the program that it describes, unless `--target` excludes it.
pub(super) fn read_whole_program<T>(
    path: &Path,
    context: &Context,
    visit: Visit<T>,
) -> Result<Option<T>> {
    let manifest = read_manifest(path)?;
    let program = (manifest.to_program()).map_err(Error::in_manifest(&manifest.path))?;
    if !context.wants_target(program.target) {
        return Ok(None);
    }
    let loaded = Loaded {
        place: Place::file(&manifest.path),
        analysis: &context.analyse(program, Policy::Keep)?,
        purpose: Purpose::Check,
        binary: None,
        manifest: Some(&manifest),
    };
    visit(loaded).map(Some)
}

/// Visits assembly files as one program for each target.
pub(super) fn read_assembly<T>(
    paths: &[&Path],
    context: &Context,
    visit: Visit<T>,
) -> Result<Gathered<T>> {
    let mut gathered = Gathered::default();
    let sources: Vec<_> = (paths.iter().map(|path| read_source(path)))
        .filter_map(|source| source.map_err(|error| gathered.failures.push(error)).ok())
        .collect();
    let listings: Vec<_> = (sources.iter().map(Listing::read))
        .filter_map(|listing| {
            listing
                .map_err(|error| gathered.failures.push(error.into()))
                .ok()
        })
        .collect();
    // What a file that could not be read defines would be missed in the others.
    let purpose = match gathered.failures.is_empty() {
        true => Purpose::Check,
        false => Purpose::CheckPart,
    };
    for (target, files) in assembly_programs(&listings, context)? {
        let path = &files[0].source.name;
        let read = || {
            let cause = "it has no `.amdgcn_target`; name its GPU with --target";
            let target = target.ok_or_else(|| Error::file(path, cause))?;
            let (program, _) = Assembly::new(files, Some(target))?.to_program(target)?;
            visit(Loaded {
                place: Place::file(path),
                analysis: &analyse_assembly(program, context, Policy::Keep)?,
                purpose,
                binary: None,
                manifest: None,
            })
        };
        gathered.push(read().map(Some));
    }
    Ok(gathered)
}

/// A callee that is there but has no resource symbols is no fault of the program: it is input that
/// cannot be read.
pub(crate) fn analyse_assembly<'a>(
    program: Program<'a>,
    context: &Context,
    others: Policy,
) -> Result<Analysis<'a>> {
    let analysis = context.analyse(program, others)?;
    for (kernel, plan) in analysis.kernels() {
        if plan.policy != Policy::Keep
            && let Some(callee) = analysis.solution.usage(kernel.function).unknown
            && let Some(unit) = analysis.program.unit_of(callee)
        {
            let cause = format!(
                "`{}` has no resource symbols, which clang writes from version 20; assemble the \
                 file and give kdlink the object, or describe the function in a manifest",
                names::readable(&analysis.program[callee].name)
            );
            return Err(Error::file(&unit.name, cause));
        }
    }
    Ok(analysis)
}

pub(crate) fn read_source(path: &Path) -> Result<Source> {
    let bytes = file::map(path)?;
    if container::identify(&bytes).is_some() || !is_assembly(&bytes) {
        let cause = "this is not AMD GPU assembly in UTF-8, as `clang -S` writes it";
        return Err(Error::file(path.display(), cause));
    }
    Ok(Source::new(path.display().to_string(), &bytes)?)
}

/// The files that belong together, without those that `--target` excludes. A file that names no
/// GPU goes with the first program; if none does, `--target` or the manifest may.
pub(crate) fn assembly_programs<'a>(
    listings: &'a [Listing<'a>],
    context: &Context,
) -> Result<Vec<(Option<Target>, Vec<&'a Listing<'a>>)>> {
    let given = match context.options.targets.as_slice() {
        [only] => Target::parse(only).ok(),
        _ => context.manifest.target,
    };
    let mut named = listings.iter().filter_map(|listing| listing.target);
    let default = named.find(|&target| context.wants_target(target)).or(given);
    let mut programs: Vec<(Option<Target>, Vec<_>)> = Vec::new();
    for listing in listings {
        let target = listing.target.or(default);
        if target.is_none() && !listing.descriptors.is_empty() {
            let cause = "it has kernels and no `.amdgcn_target`; name its GPU with --target";
            return Err(Error::file(&listing.source.name, cause));
        }
        if target.is_some_and(|target| !context.wants_target(target)) {
            continue;
        }
        let target = target.map(|target| Target {
            version: listing.version.unwrap_or(target.version),
            ..target
        });
        let joined = programs.iter_mut().find_map(|(so_far, files)| {
            let merged = match so_far.zip(target) {
                Some((so_far, target)) => Some(so_far.merge(target)?),
                None => (*so_far == target).then_some(None)?,
            };
            *so_far = merged;
            Some(files)
        });
        match joined {
            Some(files) => files.push(listing),
            None => programs.push((target, vec![listing])),
        }
    }
    Ok(programs)
}
