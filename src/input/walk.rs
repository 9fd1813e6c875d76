//! Walks files and folders down to their code objects, in parallel.
//!
//! Files are mapped and bundles are decompressed only while a thread works on them, so memory is
//! bounded by what is in flight. One damaged code object does not stop the rest.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use rayon::prelude::*;
use walkdir::WalkDir;

use super::{Gathered, Input, Progress, ProgressCallback, Selection, Site, kpack};
use crate::container::{self, Content, Kind, KpackReference, Opened, Part};
use crate::elf::Elf;
use crate::error::{Error, Result};

const NO_CODE: &str = "there is no AMD GPU code in it where kdlink looks: in bundles, in `.hip_fatbin` and \
    `.llvm.offloading`, and as plain code objects in sections of data";

/// A container entry or a bare file, which may or may not be a code object.
pub(crate) struct ContainerEntry<'h> {
    pub site: Site,
    /// The entry's number within its bundle or offload binary.
    pub index: usize,
    pub content: Content,
    pub bytes: &'h [u8],
}

pub(crate) struct Found<'f> {
    pub site: Site,
    pub elf: Elf<'f>,
    pub mention: Mention,
}

/// How the walk reached a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mention {
    /// The user named the file, so it should hold GPU code.
    Named,
    /// Found in a folder, so it need not hold GPU code.
    InFolder,
    /// Found in a wheel or a kpack archive, so it need not hold GPU code either.
    Packed,
    InThinArchive {
        /// Whether the user named the archive.
        is_named: bool,
    },
}

/// An input that is no folder.
enum Leaf<'l> {
    File(PathBuf, Mention),
    Bytes(Input<'l>),
}

struct Walk<'w, V> {
    selection: &'w Selection<'w>,
    visit: V,
    progress: Progress<'w>,
    leaves: &'w [Leaf<'w>],
    /// The canonical paths of `leaves`, computed on first use.
    files: OnceLock<HashSet<PathBuf>>,
    ledger: Mutex<kpack::Ledger>,
}

pub(crate) fn each_code_object<T: Send>(
    inputs: &[Input],
    selection: &Selection,
    progress: Option<&ProgressCallback>,
    visit: impl Fn(Found) -> Result<T> + Sync,
) -> Gathered<T> {
    let mut gathered = Gathered::default();
    let leaves = list_leaves(inputs, &mut gathered.failures);
    let progress = Progress::new(progress, leaves.iter().map(Leaf::size).sum());
    let walk = Walk {
        selection,
        visit,
        progress,
        leaves: &leaves,
        files: OnceLock::new(),
        ledger: Mutex::default(),
    };
    gathered.extend(gather(&leaves, |leaf| match leaf {
        Leaf::File(path, mention) => walk.input(Input::Path(path), *mention),
        Leaf::Bytes(input) => walk.input(*input, Mention::Named),
    }));
    gathered.failures.extend(
        walk.ledger
            .into_inner()
            .into_iter()
            .flat_map(kpack::Ledger::failures),
    );
    if gathered.is_empty() && selection.is_everything() && selection.places.is_none() {
        gathered
            .failures
            .extend(inputs.iter().map(|input| no_code(input.name())));
    }
    gathered
}

pub(crate) fn no_code(path: &Path) -> Error {
    Error::file(path.display(), NO_CODE)
}

pub(crate) fn parts<'b>(path: &Path, bytes: &'b [u8]) -> Result<Vec<Part<'b>>> {
    container::parts(bytes).map_err(Error::at(path))
}

/// Visits the entries of a part that `selection` does not rule out. The opened part comes back for
/// whoever wants to replace some.
pub(crate) fn each_entry<'p, T: Send>(
    path: &Path,
    part: &'p Part,
    selection: Option<&Selection>,
    visit: impl Fn(ContainerEntry) -> Gathered<T> + Sync + Send,
) -> Result<(Opened<'p>, Gathered<T>)> {
    let opened = part
        .open()
        .map_err(|cause| Error::file(Site::new(path, part.origin()), cause))?;
    let gathered = gather(&Vec::from_iter(opened.entries()), |entry| {
        let site = Site::new(path, &entry.origin);
        if selection.is_some_and(|selection| selection.passes_over(&site)) {
            return Gathered::default();
        }
        match entry.bytes.clone() {
            Ok(bytes) => visit(ContainerEntry {
                site,
                index: entry.index,
                content: entry.content(),
                bytes,
            }),
            Err(cause) => Err(Error::file(site, cause)).into(),
        }
    });
    Ok((opened, gathered))
}

/// Maps in parallel, but starts no threads for a single item.
pub(crate) fn gather<I: Sync, T: Send>(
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

fn list_leaves<'i>(inputs: &[Input<'i>], failures: &mut Vec<Error>) -> Vec<Leaf<'i>> {
    let mut leaves = Vec::new();
    for &input in inputs {
        let root = match input {
            Input::Path(root) => root,
            Input::Held(_) | Input::Piped(_) => {
                leaves.push(Leaf::Bytes(input));
                continue;
            }
        };
        // Links inside a folder are not followed: a library's versioned names would count it twice.
        for entry in WalkDir::new(root).sort_by_file_name() {
            match entry {
                Ok(entry) if entry.path().is_dir() => {}
                Ok(entry) if entry.depth() == 0 => {
                    leaves.push(Leaf::File(entry.into_path(), Mention::Named))
                }
                Ok(entry) if entry.file_type().is_file() => {
                    leaves.push(Leaf::File(entry.into_path(), Mention::InFolder))
                }
                Ok(_) => {}
                Err(error) => {
                    let cause = error
                        .io_error()
                        .map_or(error.to_string(), ToString::to_string);
                    failures.push(Error::file(error.path().unwrap_or(root).display(), cause));
                }
            }
        }
    }
    leaves
}

impl Leaf<'_> {
    fn size(&self) -> u64 {
        match self {
            Self::File(path, _) => path.metadata().map_or(0, |found| found.len()),
            Self::Bytes(input) => input.read().map_or(0, |bytes| bytes.len() as u64),
        }
    }
}

impl<T: Send, V: Fn(Found) -> Result<T> + Sync> Walk<'_, V> {
    fn input(&self, input: Input, mention: Mention) -> Gathered<T> {
        self.try_input(input, mention)
            .unwrap_or_else(|error| Err(error).into())
    }

    fn try_input(&self, input: Input, mention: Mention) -> Result<Gathered<T>> {
        let (path, bytes) = (input.name(), input.read()?);
        let parts = match container::identify(&bytes) {
            None | Some(Kind::Bitcode) if mention != Mention::Named => Vec::new(),
            _ => parts(path, &bytes)?,
        };
        let in_parts: usize = parts.iter().map(Part::size).sum();
        self.progress.advance(bytes.len().saturating_sub(in_parts));
        if parts.is_empty() && mention == Mention::Named {
            return Err(no_code(path));
        }
        let found = gather(&parts, |part| {
            let gathered = self.part(input, part, mention);
            self.progress.advance(part.size());
            if parts.len() > 1 {
                bytes.release(part.range());
            }
            gathered
        });
        // A wheel has parts even with no GPU code, so `parts.is_empty()` missed that case. Test what was found.
        let is_unfiltered = self.selection.is_everything() && self.selection.places.is_none();
        let is_wheel = container::identify(&bytes) == Some(Kind::Zip);
        let refers = || {
            self.ledger
                .lock()
                .is_ok_and(|ledger| ledger.expects_of(path))
        };
        if is_wheel && found.is_empty() && is_unfiltered && mention == Mention::Named && !refers() {
            return Err(no_code(path));
        }
        Ok(found)
    }

    fn part(&self, input: Input, part: &Part, mention: Mention) -> Gathered<T> {
        let path = input.name();
        let has_neighbours = matches!(input, Input::Path(_))
            && matches!(mention, Mention::Named | Mention::InFolder);
        if let Some(member) = part.thin_path().filter(|_| has_neighbours) {
            let member = path.with_file_name("").join(member);
            let is_named = mention == Mention::Named;
            return self.input(Input::Path(&member), Mention::InThinArchive { is_named });
        }
        let site = Site::new(path, part.origin());
        if let Some(reference) = part.reference() {
            return self.referred_to(site, has_neighbours.then_some(path), reference);
        }
        if let Some(key) = part.kpack_key()
            && let Ok(mut ledger) = self.ledger.lock()
        {
            ledger.met(key);
        }
        if self.selection.passes_over(&site) {
            return Gathered::default();
        }
        match part.unpack() {
            Some(Err(cause)) => return Err(Error::file(site, cause)).into(),
            Some(Ok(member)) if member.is_empty() => return Gathered::default(),
            Some(Ok(member)) => {
                let parts = container::parts_within(&member, part.origin());
                return gather(&parts, |part| self.part(input, part, Mention::Packed));
            }
            None => {}
        }
        let visit = |held: ContainerEntry| {
            held.as_code_object(self.selection, |found| {
                (self.visit)(Found { mention, ..found }).map(Some).into()
            })
        };
        each_entry(path, part, Some(self.selection), visit)
            .map_or_else(|error| Err(error).into(), |(_, gathered)| gathered)
    }

    /// Reads a library's own entries in the kpack archives that it names.
    fn referred_to(
        &self,
        site: Site,
        library: Option<&Path>,
        reference: &KpackReference,
    ) -> Gathered<T> {
        let mut archives = library.map_or(Vec::new(), |path| kpack::archives(path, reference));
        if let Ok(mut ledger) = self.ledger.lock() {
            ledger.expect(site, reference);
        }
        // Skip the archives that are inputs themselves: the walk reads those whole, and must not read them twice.
        let files = self.files.get_or_init(|| {
            let paths = self.leaves.iter().filter_map(|leaf| match leaf {
                Leaf::File(path, _) => path.canonicalize().ok(),
                Leaf::Bytes(_) => None,
            });
            paths.collect()
        });
        archives.retain(|archive| !files.contains(archive));
        let mut gathered = Gathered::default();
        for archive in &archives {
            let input = Input::Path(archive);
            let read = input.read().and_then(|bytes| {
                let mut parts = parts(archive, &bytes)?;
                parts.retain(|part| {
                    part.origin()
                        .members
                        .first()
                        .is_none_or(|key| reference.owns(key))
                });
                Ok(gather(&parts, |part| {
                    self.part(input, part, Mention::Packed)
                }))
            });
            gathered.extend(read.unwrap_or_else(|error| Err(error).into()));
        }
        gathered
    }
}

impl ContainerEntry<'_> {
    /// Calls `visit` if this is a code object for a selected GPU. What is not a code object is recorded as skipped.
    pub fn as_code_object<T>(
        &self,
        selection: &Selection,
        visit: impl FnOnce(Found) -> Gathered<T>,
    ) -> Gathered<T> {
        let why = match self.content {
            Content::Bitcode => "LLVM bitcode, which has no registers or descriptors yet",
            Content::Other => "not an AMD GPU code object",
            Content::CodeObject => {
                return match Elf::parse(self.bytes) {
                    Ok(elf) if selection.wants(elf.target) => visit(Found {
                        site: self.site.clone(),
                        elf,
                        mention: Mention::Named,
                    }),
                    Ok(_) => Gathered::default(),
                    Err(cause) => Err(Error::file(&self.site, cause)).into(),
                };
            }
        };
        Gathered::skipping(self.site.unread(why))
    }
}
