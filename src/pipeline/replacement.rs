//! Finds which entry of a file an extracted and edited code object should replace.

use std::collections::BTreeSet;
use std::path::Path;

use super::Context;
use crate::container::Origin;
use crate::elf::{Elf, SymbolHome};
use crate::error::{Error, Result};
use crate::input::walk::{Found, each_code_object};
use crate::input::{Contents, Input};
use crate::names::readable;

pub(crate) struct Replacement<'r> {
    pub origin: Origin,
    pub bytes: Contents<'r>,
}

/// An entry of the same GPU as the new code object.
struct Candidate {
    origin: Origin,
    /// Whether the new file has the name that `extract` gives this entry.
    is_named: bool,
    kernels: usize,
    /// A kernel or variable that the host may look up, and that the new code object does not have.
    lost: Option<String>,
}

impl<'r> Replacement<'r> {
    /// Finds a different entry of `file` for each of `paths`.
    pub fn place(paths: &[&'r Path], file: Input, context: &Context) -> Result<Vec<Self>> {
        let mut placed: Vec<Self> = Vec::new();
        for &path in paths {
            let bytes = Input::Path(path).read()?;
            let new = Elf::parse(&bytes).map_err(Error::at(path))?;
            let origin = choose(candidates(path, &new, file, context)?).map_err(|problem| {
                let (file, gpu) = (file.name().display(), new.target);
                Error::file(
                    path.display(),
                    format!("cannot put this {gpu} code into {file}: {problem}"),
                )
            })?;
            if placed.iter().any(|other| other.origin == origin) {
                return Err(Error::file(
                    path.display(),
                    format!("another file replaces {origin} too"),
                ));
            }
            placed.push(Self { origin, bytes });
        }
        Ok(placed)
    }
}

fn candidates(path: &Path, new: &Elf, file: Input, context: &Context) -> Result<Vec<Candidate>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let exported = BTreeSet::from_iter(exports(new));
    let judge = |Found { site, elf, .. }: Found| {
        let is_alike =
            elf.target.to_string() == new.target.to_string() && elf.relocatable == new.relocatable;
        Ok(is_alike.then(|| Candidate {
            is_named: name.contains(&format!(".{}.", site.origin.file_name())),
            kernels: elf.kernel_names().count(),
            lost: exports(&elf)
                .find(|old| !exported.contains(old))
                .map(readable),
            origin: site.origin,
        }))
    };
    let found = each_code_object(&[file], &context.targets, None, judge).all_or_first_failure()?;
    Ok(found.results.into_iter().flatten().collect())
}

/// The kernels and variables that host code may register by name. `__hip_cuid_*` is left out because it changes with
/// every edit, and so are the device library's `__oclc_*` constants.
fn exports<'e>(elf: &'e Elf) -> impl Iterator<Item = &'e str> {
    let data = elf.linked_symbols().filter(|symbol| {
        !symbol.is_function
            && symbol.is_exported()
            && matches!(symbol.place, SymbolHome::Section(_))
            && symbol.size > 0
    });
    let variables = data.map(|symbol| &*symbol.name);
    let variables =
        variables.filter(|name| !name.starts_with("__hip_cuid_") && !name.starts_with("__oclc_"));
    elf.kernel_names().chain(variables)
}

fn choose(mut candidates: Vec<Candidate>) -> Result<Origin, String> {
    if candidates.iter().any(|it| it.is_named) {
        candidates.retain(|it| it.is_named);
    } else if candidates.len() > 1 {
        candidates.retain(|it| it.lost.is_none() && it.kernels > 0);
    }
    match &candidates[..] {
        [] => Err(
            "no code object there has its target and only kernels and variables that it has too"
                .to_owned(),
        ),
        [
            Candidate {
                lost: Some(name), ..
            },
        ] => Err(format!("it lacks `{name}`, which the old one has")),
        [only] => Ok(only.origin.clone()),
        several => Err(format!(
            "it could replace any of {}; give it the name that `kdlink extract` gave it",
            several.len()
        )),
    }
}
