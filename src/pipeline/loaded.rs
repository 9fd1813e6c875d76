//! What a command is handed for each program of its input.

use crate::audit::Purpose;
use crate::elf::note::Metadata;
use crate::error::Result;
use crate::image::Binary;
use crate::input::Site;
use crate::manifest::Manifest;
use crate::plan::Analysis;

/// One program of the input, solved.
pub(crate) struct Loaded<'l> {
    pub site: Site,
    pub analysis: &'l Analysis<'l>,
    pub purpose: Purpose,
    /// The program's machine code. `None` if it has none, as with assembly or a manifest.
    pub binary: Option<Binary<'l>>,
    /// The notes of a linked file.
    pub notes: &'l [Metadata<'l>],
    /// The manifest, if the program was built from a manifest alone.
    pub manifest: Option<&'l Manifest>,
}

impl<'l> Loaded<'l> {
    pub(super) fn new(site: Site, analysis: &'l Analysis<'l>, purpose: Purpose) -> Self {
        Self {
            site,
            analysis,
            purpose,
            binary: None,
            notes: &[],
            manifest: None,
        }
    }
}

pub(super) type Visit<'v, T> = &'v (dyn Fn(Loaded) -> Result<T> + Sync);
