//! Reading and replacing files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use memmap2::Mmap;

use crate::error::{Error, Result};
use crate::interrupt::Delay;

/// Maps a file, so that only the pages that are looked at are ever read.
pub(crate) fn map(path: &Path) -> Result<Mmap> {
    let kind = fs::metadata(path).map_err(Error::at(path))?.file_type();
    if !kind.is_file() {
        let what = if kind.is_dir() {
            "a folder"
        } else {
            "a pipe or device"
        };
        return Err(Error::file(
            path.display(),
            format!("this is {what}, not a file"),
        ));
    }
    let file = File::open(path).map_err(Error::at(path))?;
    #[expect(unsafe_code)]
    // SAFETY: the mapping is read-only, and kdlink replaces files by renaming, never by writing to
    // them. As with any linker, another program must not change an input while it is being read.
    unsafe { Mmap::map(&file) }.map_err(Error::at(path))
}

/// Releases the mapped pages of `range`. They are read from the file again if they are needed later.
#[cfg(unix)]
pub(super) fn release(map: &Mmap, range: std::ops::Range<usize>) {
    const WORTH_A_CALL: usize = 64 << 10;
    if range.len() >= WORTH_A_CALL && range.end <= map.len() {
        let advice = memmap2::UncheckedAdvice::DontNeed;
        // It is only advice, so a failure does no harm.
        #[expect(unsafe_code)]
        // SAFETY: the range lies in a shared, read-only mapping of a file, so its bytes stay as they are.
        let _ = unsafe { map.unchecked_advise_range(advice, range.start, range.len()) };
    }
}

#[cfg(not(unix))]
pub(super) fn release(_: &Mmap, _: std::ops::Range<usize>) {}

/// Writes `pieces` to `path` completely or not at all. An existing file keeps its permissions, and
/// a new one gets those of `like`, if given.
pub(crate) fn replace<'a>(
    path: &Path,
    pieces: impl IntoIterator<Item = &'a [u8]>,
    like: Option<&Path>,
) -> Result<()> {
    let write = |file: &mut File| {
        pieces
            .into_iter()
            .try_for_each(|piece| file.write_all(piece))
    };
    let attempt = || -> io::Result<()> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|found| !found.is_file()) {
            // Write directly to what is not a regular file: renaming over /dev/null would replace the device.
            return write(&mut File::create(path)?);
        }
        // If `path` is a symbolic link, replace its target and not the link.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        let _delay = Delay::start();
        // Use `File::create_new` to get the usual permissions; by default, only its owner can read a temporary file.
        let mut temporary = tempfile::Builder::new()
            .prefix(".kdlink-")
            .make_in(folder, |name| File::create_new(name))?;
        write(temporary.as_file_mut())?;
        if let Some(model) = existing.or_else(|| fs::metadata(like?).ok()) {
            temporary.as_file().set_permissions(model.permissions())?;
        }
        if like.is_some_and(|original| is_same(original, &path)) {
            // The rename will replace the original, so the new file must reach the disk first.
            temporary.as_file().sync_all()?;
        }
        temporary.persist(&path)?;
        Ok(())
    };
    attempt().map_err(|cause| Error::file(path.display(), format!("cannot write it: {cause}")))
}

pub(crate) fn is_same(a: &Path, b: &Path) -> bool {
    matches!((fs::canonicalize(a), fs::canonicalize(b)), (Ok(a), Ok(b)) if a == b)
}

/// Refuses an `output` that is one of `inputs`.
pub(crate) fn protect<'p>(inputs: impl IntoIterator<Item = &'p Path>, output: &Path) -> Result<()> {
    if output.is_file() && inputs.into_iter().any(|input| is_same(input, output)) {
        return Err(Error::file(
            output.display(),
            "the output would overwrite an input",
        ));
    }
    Ok(())
}
