//! The result model of `extract`.

use std::path::PathBuf;

use serde::Serialize;

use super::Unread;

/// What [`extract`](crate::extract) found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Extraction {
    /// The version of the JSON format.
    pub schema: u32,
    /// The code objects found, in the order of the inputs.
    pub code_objects: Vec<Extracted>,
    /// Inputs that could not be read. If there are any, nothing was written.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Unread>,
    /// Parts of the inputs that are not AMD GPU machine code.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Unread>,
}

/// One code object.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Extracted {
    /// The input file that holds the code object.
    pub path: String,
    /// Where the code object lies in that file, such as an archive member or a bundle entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// The processor.
    pub target: String,
    /// The processor with its features.
    pub target_id: String,
    /// The code object's size in bytes.
    pub size: usize,
    /// How many kernels the code object has.
    pub kernel_count: usize,
    /// The file that the code object was written to, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<PathBuf>,
}
