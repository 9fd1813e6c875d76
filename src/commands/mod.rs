//! The commands: each runs the pipeline over its inputs, and is all that the binary calls.

pub(crate) mod context;
mod diff;
mod extract;
mod flatten;
mod inspect;
pub(crate) mod load;
mod options;
mod patch;
mod pressure;
mod progress;
mod why;

pub use diff::diff;
pub use extract::extract;
pub use flatten::{Destination, flatten};
pub use inspect::{check, report};
pub use options::{Budget, Options};
pub use patch::patch;
pub use pressure::pressure;
pub use why::{explain, why};
