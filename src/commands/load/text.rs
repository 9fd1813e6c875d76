//! Programs that are text: assembly, and manifests.

use std::path::Path;

use super::entries::Place;
use super::{Loaded, Visit};
use crate::audit::Purpose;
use crate::commands::context::Context;
use crate::error::Result;
use crate::facts::manifest::Manifest;
use crate::file;
use crate::plan::Policy;

pub(crate) fn read_manifest(path: &Path) -> Result<Manifest> {
    let name = path.display().to_string();
    Manifest::read(name.clone(), &file::map(path)?).map_err(|error| error.in_file(&name))
}

/// Visits a manifest as the program that it describes, unless `--target` excludes it.
pub(super) fn read_whole_program<T>(
    path: &Path,
    context: &Context,
    visit: Visit<T>,
) -> Result<Option<T>> {
    let manifest = read_manifest(path)?;
    let program = (manifest.to_program()).map_err(|error| error.in_file(&manifest.path))?;
    if !context.wants_target(program.target) {
        return Ok(None);
    }
    let loaded = Loaded {
        place: Place::file(&manifest.path),
        analysis: &context.analyse(program, Policy::Keep)?,
        purpose: Purpose::Check,
        binary: None,
    };
    visit(loaded).map(Some)
}
