//! Walks files and folders down to their code objects, in parallel.
//!
//! Files are mapped and bundles are decompressed only while a thread works on them, so memory is
//! bounded by what is in flight. One damaged code object does not stop the rest.

use std::fmt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use walkdir::WalkDir;

use crate::commands::context::Context;
use crate::commands::progress::Progress;
use crate::container::{self, Content, Entry, Kind, Origin, Part};
use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::file;
use crate::report::{CodeObject, Report, Unread};

/// Where a code object is.
#[derive(Clone)]
pub(crate) struct Place {
    pub path: String,
    pub origin: Origin,
}

pub(crate) struct Found<'f> {
    pub place: Place,
    pub elf: Elf<'f>,
}

/// The results of a walk, and what it could not or did not read.
pub(crate) struct Gathered<T> {
    pub results: Vec<T>,
    pub failures: Vec<Error>,
    pub skipped: Vec<Unread>,
}

/// A file to read. One that was only met in a folder may be anything.
struct Input {
    path: PathBuf,
    named: bool,
    size: u64,
}

struct Walk<'w, V> {
    context: &'w Context<'w>,
    visit: V,
    progress: Progress<'w>,
}

pub(crate) fn each_code_object<T: Send>(
    paths: &[impl AsRef<Path>],
    context: &Context,
    visit: impl Fn(Found) -> Result<T> + Sync,
) -> Gathered<T> {
    let mut gathered = Gathered::default();
    let mut inputs = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        // Links inside a folder are not followed: a library's versioned names would count it twice.
        for entry in WalkDir::new(path).sort_by_file_name() {
            match entry {
                Ok(entry) if entry.path().is_dir() => {}
                Ok(entry) if entry.depth() > 0 && !entry.file_type().is_file() => {}
                Ok(entry) => inputs.push(Input {
                    named: entry.depth() == 0,
                    size: entry.path().metadata().map_or(0, |found| found.len()),
                    path: entry.into_path(),
                }),
                Err(error) => {
                    let place = error.path().unwrap_or(path).display().to_string();
                    let cause = error
                        .io_error()
                        .map_or(error.to_string(), ToString::to_string);
                    gathered.failures.push(Error::file(place, cause));
                }
            }
        }
    }
    let walk = Walk {
        context,
        visit,
        progress: Progress::new(context.options, inputs.iter().map(|input| input.size).sum()),
    };
    gathered.extend(gather(&inputs, |input| {
        walk.file(&input.path, input.named, true)
    }));
    if gathered.is_empty() && context.options.targets.is_empty() {
        let empty = |path: &_| Error::file(Path::display(path), "there is no AMD GPU code in it");
        gathered
            .failures
            .extend(paths.iter().map(|path| empty(path.as_ref())));
    }
    gathered
}

/// Maps in parallel, but starts no threads for a single item.
fn gather<I: Sync, T: Send>(
    items: &[I],
    work: impl Fn(&I) -> Gathered<T> + Sync + Send,
) -> Gathered<T> {
    if let [only] = items {
        return work(only);
    }
    let mut all = Gathered::default();
    for some in items.par_iter().map(work).collect::<Vec<_>>() {
        all.extend(some);
    }
    all
}

impl<T: Send, V: Fn(Found) -> Result<T> + Sync> Walk<'_, V> {
    fn file(&self, path: &Path, named: bool, follow_thin: bool) -> Gathered<T> {
        let bytes = match file::map(path) {
            Ok(bytes) => bytes,
            Err(error) => return Gathered::from(Err(error)),
        };
        let parts = match (container::identify(&bytes), container::parts(&bytes)) {
            (None | Some(Kind::Bitcode), _) if !named => Vec::new(),
            (_, Ok(parts)) => parts,
            (_, Err(cause)) => return Gathered::from(Err(Error::file(path.display(), cause))),
        };
        let in_parts: usize = parts.iter().map(Part::size).sum();
        self.progress.advance(bytes.len().saturating_sub(in_parts));
        if parts.is_empty() && named {
            let cause = "there is no AMD GPU code in it";
            return Gathered::from(Err(Error::file(path.display(), cause)));
        }
        gather(&parts, |part| {
            let gathered = match part.thin_path() {
                Some(member) if follow_thin => {
                    self.file(&path.with_file_name("").join(member), false, false)
                }
                _ => self.part(path, part),
            };
            self.progress.advance(part.size());
            gathered
        })
    }

    fn part(&self, path: &Path, part: &Part) -> Gathered<T> {
        let opened = match part.open() {
            Ok(opened) => opened,
            Err(cause) => {
                return Gathered::from(Err(Error::file(Place::new(path, part.origin()), cause)));
            }
        };
        gather(&Vec::from_iter(opened.entries()), |entry| {
            let mut gathered = Gathered::default();
            let result = open_entry(path, entry, self.context, &mut gathered.skipped);
            gathered.push(result.and_then(|found| found.map(&self.visit).transpose()));
            gathered
        })
    }
}

/// The code object in an entry. `None` if `--target` excludes it, or it is noted in `skipped`.
pub(crate) fn open_entry<'e>(
    path: &Path,
    entry: &Entry<'e>,
    context: &Context,
    skipped: &mut Vec<Unread>,
) -> Result<Option<Found<'e>>> {
    if entry
        .origin
        .processor()
        .is_some_and(|name| context.rules_out(name))
    {
        return Ok(None);
    }
    let place = Place::new(path, &entry.origin);
    let bytes = entry
        .bytes
        .clone()
        .map_err(|cause| Error::file(&place, cause))?;
    let why = match entry.content() {
        Content::CodeObject => {
            let elf = Elf::parse(bytes).map_err(|cause| Error::file(&place, cause))?;
            return Ok(context
                .wants_target(elf.target)
                .then_some(Found { place, elf }));
        }
        Content::Bitcode => "LLVM bitcode, which has no registers or descriptors yet",
        Content::Other => "not an AMD GPU code object",
    };
    skipped.push(place.unread(why));
    Ok(None)
}

impl Place {
    pub fn new(path: &Path, origin: &Origin) -> Self {
        Self {
            path: path.display().to_string(),
            origin: origin.clone(),
        }
    }

    pub fn file(path: &str) -> Self {
        Self::new(Path::new(path), &Origin::default())
    }

    pub fn origin_text(&self) -> Option<String> {
        (!self.origin.is_whole_file()).then(|| self.origin.to_string())
    }

    pub fn unread(&self, why: &str) -> Unread {
        Unread {
            path: crate::names::printable(&self.to_string()).into_owned(),
            message: why.to_owned(),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.origin_text() {
            Some(origin) => write!(f, "{}, {origin}", self.path),
            None => f.write_str(&self.path),
        }
    }
}

impl<T> Default for Gathered<T> {
    fn default() -> Self {
        Self {
            results: Vec::new(),
            failures: Vec::new(),
            skipped: Vec::new(),
        }
    }
}

impl<T> From<Result<Option<T>>> for Gathered<T> {
    fn from(result: Result<Option<T>>) -> Self {
        let mut gathered = Self::default();
        gathered.push(result);
        gathered
    }
}

impl<T> Gathered<T> {
    pub fn push(&mut self, result: Result<Option<T>>) {
        match result {
            Ok(found) => self.results.extend(found),
            Err(error) => self.failures.push(error),
        }
    }

    pub fn extend(&mut self, other: Self) {
        self.results.extend(other.results);
        self.failures.extend(other.failures);
        self.skipped.extend(other.skipped);
    }

    fn is_empty(&self) -> bool {
        self.results.is_empty() && self.failures.is_empty() && self.skipped.is_empty()
    }

    /// Fails if there is nothing to report but one failure, or only what was skipped.
    pub fn into_result(mut self) -> Result<Self> {
        match (
            self.results.len(),
            self.failures.len(),
            self.skipped.first(),
        ) {
            (0, 1, _) => Err(self.failures.remove(0)),
            (0, 0, Some(only)) => Err(Error::file(&only.path, format!("this is {}", only.message))),
            _ => Ok(self),
        }
    }

    pub fn unread_failures(&self) -> Vec<Unread> {
        let unread = |error: &Error| match error {
            Error::File { path, cause } => Unread {
                path: path.clone(),
                message: cause.clone(),
            },
            other => Unread {
                path: String::new(),
                message: other.to_string(),
            },
        };
        self.failures.iter().map(unread).collect()
    }
}

impl From<Gathered<CodeObject>> for Report {
    fn from(gathered: Gathered<CodeObject>) -> Self {
        Self {
            failures: gathered.unread_failures(),
            code_objects: gathered.results,
            skipped: gathered.skipped,
            ..Self::default()
        }
    }
}
