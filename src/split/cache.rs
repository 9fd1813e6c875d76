//! The cache: one store for every output, folder and link of a user, keyed by content.
//!
//! A key names a folder, which holds one or more entries. An entry's file name ends in the checksum of
//! its bytes, and one that does not match is removed. Files appear by renaming, so links share the
//! store without a lock; a lock only keeps two of them from doing the same work. Nothing here fails a
//! link: at worst it goes without a cache.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use memmap2::Mmap;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::input::file;

/// The version of this layout is the name of the folder that holds the keys' folders.
const LAYOUT: &str = "v2";
const LAST_PRUNED: &str = "last-pruned";

const DEFAULT_MEGABYTES: u64 = 2048;
const LONGEST_UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);
const PRUNE_INTERVAL: Duration = Duration::from_secs(600);
/// A module is compiled anew for each set of imports and resolutions. So many results of one key are kept.
const MOST_ENTRIES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key(u128);

impl Key {
    pub fn of(content: impl Hash) -> Self {
        let mut hasher = Xxh3Default::new();
        content.hash(&mut hasher);
        Self(hasher.digest128())
    }

    /// Changes whenever the program is replaced.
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

/// The folder of one key.
pub(super) struct Shelf(PathBuf);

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

    pub fn shelf(&self, key: Key) -> Shelf {
        Shelf(self.0.join(key.to_string()))
    }

    /// Now and then, removes the folders that have been unused the longest, down to the limit.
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
                // The next pruning tries again.
                let _ = fs::remove_dir_all(&folder);
            }
        }
    }
}

impl Shelf {
    /// Waits until no other link holds it. `None` where it cannot be locked, which costs only time.
    pub fn lock(&self) -> Option<File> {
        fs::create_dir_all(&self.0).ok()?;
        let folder = File::open(&self.0).ok()?;
        folder.lock().ok().map(|()| folder)
    }

    pub fn is_empty(&self) -> bool {
        self.newest_first().is_empty()
    }

    /// Checks each entry, and counts as a use of the folder.
    pub fn entries(&self) -> Vec<Entry> {
        // Only the order of pruning depends on this.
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
                    // If it stays, it is passed over again.
                    let _ = fs::remove_file(&path);
                }
                entry
            });
        entries.collect()
    }

    pub fn put(&self, name: &str, bytes: &[u8]) {
        // Without the entry, the next link makes it again.
        let _ = fs::create_dir_all(&self.0);
        let _ = file::replace(
            &self.0.join(format!("{name}.{}", checksum(bytes))),
            [bytes],
            None,
        );
    }

    /// The only entry of a key that decides its content. `make` is called if there is none.
    pub fn get_or_make<E>(&self, make: impl FnOnce() -> Result<Vec<u8>, E>) -> Result<Vec<u8>, E> {
        let stored = || Some(self.entries().first()?.bytes.to_vec());
        if let Some(bytes) = stored() {
            return Ok(bytes);
        }
        let _lock = self.lock();
        stored().map_or_else(|| make().inspect(|bytes| self.put("entry", bytes)), Ok)
    }

    /// Without the files that are still being written.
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
