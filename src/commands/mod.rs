//! The commands: each runs the pipeline over its inputs, and is all that the program calls.

#[cfg(feature = "cli")]
pub(crate) mod baseline;
pub mod bytes;
mod diff;
mod extract;
mod flatten;
mod inspect;
mod ld;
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
pub use ld::{DropIn, ld};
pub use link::{LinkOptions, link};
pub use patch::patch;
#[cfg(feature = "cli")]
pub(crate) use patch::patch_replacing;
pub use pressure::pressure;
pub use why::{explain, why};
