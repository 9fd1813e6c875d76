//! The result model of `pressure`.

use serde::Serialize;

use super::{Location, Report, Unread};
use crate::pressure::Profile;

/// The registers of one function.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Pressure {
    /// The version of the JSON format.
    pub schema: u32,
    /// The function's symbol.
    pub function: String,
    /// The file, and the way to the code object in it.
    pub path: String,
    /// The processor, such as `gfx90a`.
    pub target: String,
    /// The VGPRs of [`Profile::greedy`].
    pub greedy_vgprs: u32,
    /// The function's live register counts.
    #[serde(flatten)]
    pub profile: Profile,
    /// Where the source line changes, by address. Empty without DWARF.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) lines: Vec<SourceLine>,
    /// The warnings and errors about this function, its program as a whole, and the manifest.
    #[serde(
        rename = "findings",
        serialize_with = "super::diff::with_paths",
        skip_serializing_if = "has_no_findings"
    )]
    pub doubts: Report,
    /// Other parts of the input, which could not be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Unread>,
}

/// The source of the instructions from `address` up to the next such entry.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct SourceLine {
    pub address: u64,
    /// `None` for code that belongs to no line.
    pub location: Option<Location>,
    /// For inlined code, the line of the outermost call site.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inlined_at: Option<Location>,
}

impl Pressure {
    pub(crate) fn line_at(&self, address: u64) -> Option<&SourceLine> {
        let after = self.lines.partition_point(|line| line.address <= address);
        self.lines[..after].last()
    }

    /// Leaves out the instructions, and the source lines of all but the peaks.
    #[cfg(feature = "cli")]
    pub(crate) fn summarise(&mut self) {
        let peaks = self.profile.maxima.iter();
        let kept =
            Vec::from_iter(peaks.filter_map(|peak| Some(self.line_at(peak.address)?.address)));
        self.lines.retain(|line| kept.contains(&line.address));
        self.profile.instructions.clear();
    }
}

fn has_no_findings(report: &Report) -> bool {
    report.findings().next().is_none()
}
