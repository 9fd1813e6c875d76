//! From paths, folders and bytes to the code objects, objects and text in them.
//!
//! | File | Job |
//! | --- | --- |
//! | `walk` | The one walk of folders and containers |
//! | `objects`, `text` | Relocatable objects and their archives; assembly and manifests |
//! | `kpack` | The archives that a library has its code in |
//! | `selection` | Which GPUs are wanted, and the one grouping by target |
//! | `gathered`, `site`, `progress` | What a walk has found, where, and how far it is |
//! | `file` | Mapping and replacing files |

pub(crate) mod file;
mod gathered;
mod kpack;
mod objects;
mod progress;
mod selection;
mod site;
pub(crate) mod text;
pub(crate) mod walk;

use std::ops::Deref;
use std::path::Path;

use memmap2::Mmap;

pub(crate) use gathered::Gathered;
#[cfg(all(feature = "cli", unix))]
pub(crate) use objects::ObjectMember;
pub(crate) use objects::{ObjectFile, OpenFiles};
pub(crate) use progress::{Progress, ProgressCallback};
pub(crate) use selection::{Declined, Selection, by_target};
pub(crate) use site::Site;

use crate::error::Result;

#[derive(Clone, Copy)]
pub(crate) enum Input<'i> {
    Path(&'i Path),
    Held(&'i [u8]),
    Piped(&'i [u8]),
}

pub(crate) enum Contents<'i> {
    Mapped(Mmap),
    Held(&'i [u8]),
}

impl<'i> Input<'i> {
    /// The input's name in reports and messages.
    pub fn name(self) -> &'i Path {
        match self {
            Self::Path(path) => path,
            Self::Held(_) => Path::new("<bytes>"),
            Self::Piped(_) => Path::new("<stdin>"),
        }
    }

    pub fn read(self) -> Result<Contents<'i>> {
        Ok(match self {
            Self::Path(path) => Contents::Mapped(file::map(path)?),
            Self::Held(bytes) | Self::Piped(bytes) => Contents::Held(bytes),
        })
    }
}

impl Contents<'_> {
    /// Says that `range` has been read, so that a large file is never all in this process's memory.
    fn release(&self, range: std::ops::Range<usize>) {
        if let Self::Mapped(map) = self {
            file::release(map, range);
        }
    }
}

impl Deref for Contents<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Held(bytes) => bytes,
        }
    }
}
