//! The commands: each runs the pipeline over its inputs, and is all that the binary calls.

pub(crate) mod context;
mod extract;
mod inspect;
pub(crate) mod load;
mod options;
mod patch;

pub use extract::{Extracted, Extraction, extract};
pub use inspect::{check, report};
pub use options::Options;
pub use patch::patch;
