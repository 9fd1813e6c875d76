//! The cache of compiled modules.
//!
//! lld names each entry after a hash of its module and all that it imports, but trusts whatever file
//! has that name. So each link has a folder of its own, named after everything else that shapes the
//! code, with a checksum for each entry. An entry without the right one is removed before lld looks.
//! Nothing here fails a link: at worst it goes without a cache.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::input::file;
use crate::names::digest;

/// The version of this layout is the name of the folder that holds the links' folders.
const LAYOUT: &str = "v1";
const CHECKSUMS: &str = "checksums.json";
/// A link holds this file locked. The time that it was last changed is the folder's last use.
const LOCK: &str = "lock";
const LAST_PRUNED: &str = "last-pruned";
const ENTRY_PREFIX: &str = "llvmcache-";

const DEFAULT_MEGABYTES: u64 = 2048;
const LONGEST_UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);
const PRUNE_INTERVAL: Duration = Duration::from_secs(600);
/// So many versions of each module are kept, on average.
const GENERATIONS: usize = 4;

/// By entry: its size and CRC-32.
type Checksums = BTreeMap<String, (u64, u32)>;

/// One link's folder. Every entry in it has been checked.
pub(super) struct Cache {
    folder: PathBuf,
    sound: Checksums,
    _lock: File,
}

impl Cache {
    /// `None` if there is no place for it, or if another link with the same `key` is running.
    pub fn open<'k>(key: impl IntoIterator<Item = &'k OsStr>) -> Option<Self> {
        let mut words = Vec::new();
        for word in key {
            words.extend(word.len().to_le_bytes());
            words.extend(word.as_encoded_bytes());
        }
        let root = root()?.join(LAYOUT);
        let folder = root.join(digest(words));
        fs::create_dir_all(&folder).ok()?;
        let lock = lock(&folder)?;
        lock.set_modified(SystemTime::now()).ok()?;
        prune(&root);

        let recorded = fs::read(folder.join(CHECKSUMS)).unwrap_or_default();
        let recorded: Checksums = serde_json::from_slice(&recorded).unwrap_or_default();
        let mut sound = Checksums::new();
        for name in entries(&folder) {
            let path = folder.join(&name);
            match read_unnoticed(&path).map(|bytes| checksum(&bytes)) {
                Some(found) if recorded.get(&name) == Some(&found) => {
                    sound.insert(name, found);
                }
                _ => fs::remove_file(&path).ok()?,
            }
        }
        Some(Self {
            folder,
            sound,
            _lock: lock,
        })
    }

    pub fn lld_options(&self, modules: usize) -> [OsString; 2] {
        let files = GENERATIONS * modules;
        [
            OsString::from_iter(["--thinlto-cache-dir=".as_ref(), self.folder.as_os_str()]),
            format!(
                "--thinlto-cache-policy=prune_interval=0s:prune_after=720h:cache_size_files={files}"
            )
            .into(),
        ]
    }

    /// Vouches for the entries that lld has added. Only a link that succeeded may: lld also stores a module
    /// in which it has reported an error, and would not report that again.
    pub fn seal(self) {
        let checksums: Checksums = entries(&self.folder)
            .into_iter()
            .filter_map(|name| {
                let known = self.sound.get(&name).copied();
                let found =
                    known.or_else(|| Some(checksum(&fs::read(self.folder.join(&name)).ok()?)))?;
                Some((name, found))
            })
            .collect();
        if checksums != self.sound
            && let Ok(text) = serde_json::to_vec(&checksums)
        {
            // Without it, the next link compiles these modules again.
            let _ = file::replace(&self.folder.join(CHECKSUMS), [&text[..]], None);
        }
    }
}

fn root() -> Option<PathBuf> {
    let folder = |variable| {
        std::env::var_os(variable)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let of_user = || folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
    folder("KDLINK_CACHE_DIR").or_else(|| Some(of_user()?.join("kdlink")))
}

fn lock(folder: &Path) -> Option<File> {
    let lock = File::options()
        .append(true)
        .create(true)
        .open(folder.join(LOCK))
        .ok()?;
    lock.try_lock().ok().map(|()| lock)
}

fn entries(folder: &Path) -> Vec<String> {
    let names = folder.read_dir().into_iter().flatten().flatten();
    let names = names.filter_map(|entry| entry.file_name().into_string().ok());
    names
        .filter(|name| name.starts_with(ENTRY_PREFIX))
        .collect()
}

/// lld prunes by the time of the last access, which a check must not change.
fn read_unnoticed(path: &Path) -> Option<Vec<u8>> {
    let file = File::open(path).ok()?;
    let accessed = file.metadata().ok()?.accessed().ok()?;
    let bytes = fs::read(path).ok()?;
    // Only the order of pruning depends on it.
    let _ = file.set_times(fs::FileTimes::new().set_accessed(accessed));
    Some(bytes)
}

fn checksum(bytes: &[u8]) -> (u64, u32) {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    (bytes.len() as u64, crc.sum())
}

/// Now and then, removes the folders that have been unused the longest, down to the limit.
fn prune(root: &Path) {
    let age = |path: PathBuf| path.metadata().ok()?.modified().ok()?.elapsed().ok();
    if age(root.join(LAST_PRUNED)).is_some_and(|age| age < PRUNE_INTERVAL)
        || fs::write(root.join(LAST_PRUNED), "").is_err()
    {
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
    let folders = root
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let mut folders: Vec<_> = folders
        .filter_map(|folder| Some((age(folder.join(LOCK))?, folder)))
        .collect();
    folders.sort();
    for (unused, folder) in folders {
        let files = folder.read_dir().into_iter().flatten().flatten();
        let size: u64 = files
            .filter_map(|entry| Some(entry.metadata().ok()?.len()))
            .sum();
        room = room.and_then(|room| room.checked_sub(size));
        if (room.is_none() || unused > LONGEST_UNUSED)
            && let Some(_held) = lock(&folder)
        {
            // The next pruning tries again.
            let _ = fs::remove_dir_all(&folder);
        }
    }
}
