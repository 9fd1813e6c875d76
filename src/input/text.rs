//! Inputs that are text: assembly, and manifests.

use super::{Input, Selection, by_target};
use crate::assembly::{Listing, Source, is_assembly};
use crate::container;
use crate::error::{Error, Result};
use crate::manifest::Manifest;
use crate::target::Target;

/// The files of one program, and their GPU if anything names it.
pub(crate) type AssemblyGroup<'a> = (Option<Target>, Vec<&'a Listing<'a>>);

pub(crate) fn read_manifest(input: Input) -> Result<Manifest> {
    let name = input.name().display().to_string();
    Manifest::read(name.clone(), &input.read()?).map_err(Error::in_manifest(&name))
}

pub(crate) fn read_source(input: Input) -> Result<Source> {
    let (name, bytes) = (input.name().display(), input.read()?);
    if container::identify(&bytes).is_some() || !is_assembly(&bytes) {
        return Err(Error::file(
            name,
            "this is not AMD GPU assembly in UTF-8, as `clang -S` writes it",
        ));
    }
    Ok(Source::new(name.to_string(), &bytes)?)
}

/// Groups the files by target, without those that `selection` excludes. A file that names no GPU takes the first
/// selected target that another file names, or else that of `--target` or the manifest.
pub(crate) fn group_assembly<'a>(
    listings: &'a [Listing<'a>],
    selection: &Selection,
    manifest: &Manifest,
) -> Result<Vec<AssemblyGroup<'a>>> {
    let given = match selection.filters {
        [only] => Target::parse(only).ok(),
        _ => manifest.target,
    };
    let mut named = listings.iter().filter_map(|listing| listing.target);
    let default = named.find(|&target| selection.wants(target)).or(given);

    let mut wanted = Vec::new();
    for listing in listings {
        let target = listing.target.or(default);
        if target.is_none() && !listing.descriptors.is_empty() {
            let cause = "it has kernels and no `.amdgcn_target`; name its GPU with --target";
            return Err(Error::file(&listing.source.name, cause));
        }
        if target.is_none_or(|target| selection.wants(target)) {
            let versioned = |target: Target| Target {
                version: listing.version.unwrap_or(target.version),
                ..target
            };
            wanted.push((target.map(versioned), listing));
        }
    }
    Ok(by_target(wanted, |so_far, target| match (so_far, target) {
        (Some(so_far), Some(target)) => so_far.merge(target).map(Some),
        (None, None) => Some(None),
        _ => None,
    }))
}
