//! The content-addressed cache, shared by all of a user's links.
//!
//! A key names a folder, which holds one or more entries. An entry's file name ends in the checksum of its bytes, and
//! an entry that does not match is removed. Files appear by atomic rename, so sharing needs no lock; locks only keep
//! two links from doing the same work. A cache failure never fails a link.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use memmap2::Mmap;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::input::file;

/// The subfolder that holds all keys. Its name is the version of the cache layout.
const LAYOUT: &str = "v2";
const LAST_PRUNED: &str = "last-pruned";

const DEFAULT_MEGABYTES: u64 = 2048;
const LONGEST_UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);
const PRUNE_INTERVAL: Duration = Duration::from_secs(600);
/// The most entries kept for one key. A module has one for each set of imports and symbol resolutions.
const MOST_ENTRIES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key(u128);

impl Key {
    pub fn of(content: impl Hash) -> Self {
        let mut hasher = Xxh3Default::new();
        content.hash(&mut hasher);
        Self(hasher.digest128())
    }

    /// A key for the executable at `path`, which changes whenever that file is replaced.
    pub fn of_program(path: &Path) -> Self {
        let built = path
            .metadata()
            .ok()
            .map(|file| (file.len(), file.modified().ok()));
        Self::of((path.canonicalize().ok(), built))
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

pub(super) struct Cache(PathBuf);

pub(super) struct KeyFolder(PathBuf);

/// An entry whose checksum is right.
pub(super) struct Entry {
    pub name: String,
    pub path: PathBuf,
    pub bytes: Mmap,
}

impl Cache {
    /// The user's cache, or one in `scratch` if the user has no place for it.
    pub fn open(scratch: &Path) -> Self {
        let folder = |variable| {
            std::env::var_os(variable)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        let of_user = || folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
        let root = folder("KDLINK_CACHE_DIR").or_else(|| Some(of_user()?.join("kdlink")));
        let root = root.and_then(|root| std::path::absolute(root).ok());
        let cache = Self(root.as_deref().unwrap_or(scratch).join(LAYOUT));
        cache.prune();
        cache
    }

    pub fn shelf(&self, key: Key) -> KeyFolder {
        KeyFolder(self.0.join(key.to_string()))
    }

    /// Now and then, removes expired folders, and the least recently used ones until the cache fits its size limit.
    fn prune(&self) {
        let age = |path: &Path| path.metadata().ok()?.modified().ok()?.elapsed().ok();
        let stamp = self.0.join(LAST_PRUNED);
        if age(&stamp).is_some_and(|age| age < PRUNE_INTERVAL) || fs::write(stamp, "").is_err() {
            return;
        }
        let megabytes = std::env::var("KDLINK_CACHE_MEGABYTES")
            .ok()
            .and_then(|text| text.trim().parse().ok());
        let mut room = Some(
            megabytes
                .unwrap_or(DEFAULT_MEGABYTES)
                .saturating_mul(1 << 20),
        );
        let folders = paths_in(&self.0).filter(|path| path.is_dir());
        let mut folders =
            Vec::from_iter(folders.map(|folder| (age(&folder).unwrap_or_default(), folder)));
        folders.sort();
        for (unused, folder) in folders {
            let size = paths_in(&folder)
                .filter_map(|path| Some(path.metadata().ok()?.len()))
                .sum();
            room = room.and_then(|room| room.checked_sub(size));
            if room.is_none() || unused > LONGEST_UNUSED {
                // If the removal fails, the next pruning tries again.
                let _ = fs::remove_dir_all(&folder);
            }
        }
    }
}

impl KeyFolder {
    /// Blocks until this key's lock is free. `None` if locking fails, which at worst duplicates work.
    pub fn lock(&self) -> Option<File> {
        fs::create_dir_all(&self.0).ok()?;
        let folder = File::open(&self.0).ok()?;
        folder.lock().ok().map(|()| folder)
    }

    pub fn is_empty(&self) -> bool {
        self.newest_first().is_empty()
    }

    /// Returns the entries with a valid checksum, removes the others, and marks the folder as recently used.
    pub fn entries(&self) -> Vec<Entry> {
        // An error is ignored: the folder's timestamp only decides when the folder is pruned.
        let _ = File::open(&self.0).and_then(|folder| folder.set_modified(SystemTime::now()));
        let checked = |path: &Path| {
            let (name, bytes) = (path.file_stem()?.to_str()?, file::map(path).ok()?);
            (*path.extension()? == *checksum(&bytes)).then(|| Entry {
                name: name.to_owned(),
                path: path.to_owned(),
                bytes,
            })
        };
        let entries = self
            .newest_first()
            .into_iter()
            .enumerate()
            .filter_map(|(age, path)| {
                let entry = Some(&*path)
                    .filter(|_| age < MOST_ENTRIES)
                    .and_then(checked);
                if entry.is_none() {
                    // If the removal fails, the next read skips the entry again.
                    let _ = fs::remove_file(&path);
                }
                entry
            });
        entries.collect()
    }

    pub fn put(&self, name: &str, bytes: &[u8]) {
        // Errors are ignored: without the entry, the next link just redoes the work.
        let _ = fs::create_dir_all(&self.0);
        let _ = file::replace(
            &self.0.join(format!("{name}.{}", checksum(bytes))),
            [bytes],
            None,
        );
    }

    /// For a key that fully determines its content: returns the entry, or calls `make` and stores the result.
    pub fn get_or_make<E>(&self, make: impl FnOnce() -> Result<Vec<u8>, E>) -> Result<Vec<u8>, E> {
        let stored = || Some(self.entries().first()?.bytes.to_vec());
        if let Some(bytes) = stored() {
            return Ok(bytes);
        }
        let _lock = self.lock();
        stored().map_or_else(|| make().inspect(|bytes| self.put("entry", bytes)), Ok)
    }

    /// Skips temporary files that are still being written, which have no extension.
    fn newest_first(&self) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(paths_in(&self.0).filter(|path| path.extension().is_some()));
        paths.sort_by_cached_key(|path| {
            Reverse(path.metadata().and_then(|file| file.modified()).ok())
        });
        paths
    }
}

pub(super) fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

fn checksum(bytes: &[u8]) -> String {
    format!("{:016x}", xxh3_64(bytes))
}
