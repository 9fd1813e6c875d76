//! lld's ThinLTO cache, filled from kdlink's before a link and emptied into it afterwards.
//!
//! lld names each object after a hash of its module, its imports and its symbol resolutions. But the hash misses some
//! options, and lld trusts any file of the right name and stores an object even after a compile error. So each link
//! gives lld a private cache folder, with symlinks to the verified objects of its modules.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::cache::{Cache, Key, KeyFolder, paths_in};
use super::modules::Rewritten;
use super::rewrite::MODULE_MARK;
use crate::error::{Error, Result};
use crate::input::file;

/// A link locks only its largest missing modules, since each lock is an open file.
const MOST_LOCKS: usize = 64;

pub(super) struct CompiledModules {
    folder: PathBuf,
    /// Maps the text of a module's key to the module's index and its folder in the cache.
    modules: FxHashMap<String, (usize, KeyFolder)>,
    /// These locks make a concurrent link wait for a module that this link is about to compile.
    locks: Vec<File>,
}

impl CompiledModules {
    /// Fills lld's cache folder with the modules' cached objects. `options` is the hash of lld and its options.
    pub fn lend(
        cache: &Cache,
        options: Key,
        modules: &[Rewritten],
        scratch: &Path,
    ) -> Result<Self> {
        let folder = scratch.join("compiled");
        std::fs::create_dir(&folder).map_err(Error::at(&folder))?;
        let shelf = |module: &Rewritten| cache.shelf(Key::of(("compiled", options, module.key)));

        // Every link takes its locks in the same order, which prevents deadlock.
        let mut order = Vec::from_iter(modules);
        order.sort_by_key(|module| std::cmp::Reverse((module.bitcode.len(), module.key)));
        order.dedup_by_key(|module| module.key);
        let missing = order
            .iter()
            .map(|module| shelf(module))
            .filter(KeyFolder::is_empty);
        let locks = missing.filter_map(|shelf| shelf.lock().filter(|_| shelf.is_empty()));
        let locks = locks.take(MOST_LOCKS).collect();

        for entry in order.iter().flat_map(|module| shelf(module).entries()) {
            // If the symlink cannot be made, lld just compiles the module again.
            let _ = std::os::unix::fs::symlink(&entry.path, folder.join(&entry.name));
        }
        let numbered = modules.iter().enumerate();
        let modules =
            numbered.map(|(index, module)| (module.key.to_string(), (index, shelf(module))));
        Ok(Self {
            folder,
            modules: modules.collect(),
            locks,
        })
    }

    /// The options that give lld this cache folder, and stop it from pruning before the new objects are taken back.
    pub fn lld_options(&self) -> [OsString; 2] {
        [
            OsString::from_iter(["--thinlto-cache-dir=".as_ref(), self.folder.as_os_str()]),
            "--thinlto-cache-policy=prune_after=0s:cache_size=0%:cache_size_files=0".into(),
        ]
    }

    /// The indices of the modules that lld compiled since `lend`. Their objects are cached only if `are_sound`.
    pub fn take_back(&mut self, are_sound: bool) -> Vec<usize> {
        let store = |path: PathBuf| {
            let object = file::map(&path).ok()?;
            let mark = memchr::memmem::rfind(&object, MODULE_MARK.as_bytes())? + MODULE_MARK.len();
            let key = object
                .get(mark..)?
                .get(..self.modules.keys().next()?.len())?;
            let (index, shelf) = self.modules.get(str::from_utf8(key).ok()?)?;
            if are_sound {
                shelf.put(path.file_name()?.to_str()?, &object);
            }
            Some(*index)
        };
        let new = paths_in(&self.folder).filter(|path| !path.is_symlink());
        let mut compiled = Vec::from_iter(new.filter_map(store));
        self.locks.clear();
        compiled.sort_unstable();
        compiled
    }
}
