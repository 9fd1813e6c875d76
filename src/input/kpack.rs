//! Finds the kpack archives that a library refers to, where the runtime would look for them.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::Site;
use crate::container::KpackReference;
use crate::error::Error;
use crate::names::printable;

/// Tracks the libraries that refer to kpack archives, to report those whose entries are found in no archive.
#[derive(Default)]
pub(super) struct Ledger {
    expected: Vec<(Site, KpackReference)>,
    libraries_met: HashSet<String>,
}

impl Ledger {
    pub fn expect(&mut self, library: Site, reference: &KpackReference) {
        self.expected.push((library, reference.clone()));
    }

    pub fn expects_of(&self, file: &Path) -> bool {
        self.expected
            .iter()
            .any(|(site, _)| Path::new(&site.path) == file)
    }

    pub fn met(&mut self, key: &str) {
        self.libraries_met
            .insert(KpackReference::library_of(key).to_owned());
    }

    pub fn failures(mut self) -> Vec<Error> {
        self.expected
            .retain(|(_, reference)| !self.libraries_met.contains(&reference.library));
        self.expected.sort_by_key(|(site, _)| site.to_string());
        let failure = |(site, reference): (Site, KpackReference)| {
            let paths = reference.paths.join(" or ");
            Error::file(
                site,
                format!(
                    "its GPU code is in {}, and was not found there; name its kpack archives too",
                    printable(&paths)
                ),
            )
        };
        self.expected.into_iter().map(failure).collect()
    }
}

/// The archives that are installed, for any GPU, each by its canonical path.
pub(super) fn archives(library: &Path, reference: &KpackReference) -> Vec<PathBuf> {
    // The runtime resolves these paths from the library's real location, not from a symbolic link to it.
    let Ok(library) = fs::canonicalize(library) else {
        return Vec::new();
    };
    let patterns = reference.paths.iter();
    let candidates = patterns.flat_map(|pattern| matches(&library.with_file_name(pattern)));
    let files = candidates.filter(|path| path.is_file());
    let mut found = Vec::from_iter(files.filter_map(|path| fs::canonicalize(path).ok()));
    found.sort();
    found.dedup();
    found
}

/// The paths that `pattern` may stand for. The runtime replaces only its first placeholder.
fn matches(pattern: &Path) -> Vec<PathBuf> {
    let mut folder = PathBuf::new();
    let mut components = pattern.iter();
    while let Some(component) = components.next() {
        let text = component.to_string_lossy();
        let Some((before, after)) = text.split_once(KpackReference::ANY_GPU) else {
            folder.push(component);
            continue;
        };
        let fits = |name: &str| {
            let rest = name.strip_prefix(before);
            rest.is_some_and(|rest| rest.ends_with(after))
        };
        let listed = fs::read_dir(&folder).into_iter().flatten().flatten();
        let fitting = listed.filter(|entry| fits(&entry.file_name().to_string_lossy()));
        let completed = fitting.map(|entry| {
            let mut path = entry.path();
            path.extend(components.clone());
            path
        });
        return completed.collect();
    }
    vec![folder]
}
