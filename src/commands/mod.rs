//! The commands: each runs the pipeline over its inputs, and is all that the program calls.

#[cfg(feature = "cli")]
pub(crate) mod baseline;
pub mod bytes;
#[cfg(all(feature = "cli", unix))]
pub(crate) mod cc;
mod diff;
mod extract;
mod flatten;
mod inspect;
mod link;
mod patch;
mod pressure;
mod why;

pub use diff::diff;
pub use extract::extract;
pub use flatten::{Destination, flatten};
#[cfg(feature = "cli")]
pub(crate) use inspect::call_graphs;
pub use inspect::{check, report};
pub use link::{DropIn, LinkOptions, ld, link};
pub use patch::patch;
#[cfg(feature = "cli")]
pub(crate) use patch::patch_replacing;
pub use pressure::pressure;
pub use why::{explain, why};
