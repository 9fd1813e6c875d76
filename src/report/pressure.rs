//! The result model of `pressure`.

use serde::Serialize;

use super::{Report, Unread};
use crate::pressure::Profile;

/// The registers of one function.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Pressure {
    /// The version of the JSON format.
    pub schema: u32,
    /// Its symbol.
    pub function: String,
    /// The file, and the way to the code object in it.
    pub path: String,
    /// The processor, such as `gfx90a`.
    pub target: String,
    /// The VGPRs of [`Profile::greedy`].
    pub greedy_vgprs: u32,
    /// The figures.
    #[serde(flatten)]
    pub profile: Profile,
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

fn has_no_findings(report: &Report) -> bool {
    report.findings().next().is_none()
}
