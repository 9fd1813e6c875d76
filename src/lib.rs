//! Link-time propagation of resource usage into AMD GPU kernel descriptors.
//!
//! A GPU gives a kernel exactly the registers, stack and LDS that its descriptor asks for, and a
//! compiler can only guess at callees in other files. kdlink works out what every kernel needs from
//! the whole call graph, and writes that back.
//!
//! | To | Call |
//! | --- | --- |
//! | Link objects into a code object that is right | [`link()`], or [`ld`] with lld's command line |
//! | Correct a file that is already linked | [`patch`] |
//! | Audit or describe files | [`check`], [`report()`] |
//! | Do either to bytes in memory, with no file and no process | [`bytes`] |
//! | Explain one kernel, or all of them | [`why`], [`explain()`] |
//! | Compare two builds | [`diff`] |
//! | See where a function's registers go | [`pressure()`] |
//! | Turn resource symbols in assembly into constants | [`flatten`] |
//! | Get code objects out of bundles and host files | [`extract`] |
//!
//! Each takes [`Options`], and most give a [`report::Report`], which [`render`] formats.
//!
//! ```
//! let objects = ["samples/objects/kernels.o", "samples/objects/filters.o", "samples/objects/tree.o"];
//! let report = kdlink::check(&objects, &kdlink::Options::default())?;
//! // As the compiler left them, the kernels have less than their callees need.
//! assert!(report.has_errors());
//! # Ok::<(), kdlink::Error>(())
//! ```

mod assembly;
mod audit;
#[cfg_attr(
    not(all(feature = "cli", unix)),
    allow(dead_code, reason = "some is for `kdlink cc`")
)]
mod bitcode;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod code;
mod commands;
mod container;
mod effects;
mod elf;
mod error;
mod explain;
mod expression;
mod facts;
mod frames;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod graph;
mod image;
mod input;
mod interrupt;
mod isa;
#[cfg(all(feature = "cli", unix))]
mod launcher;
mod link;
mod lld;
mod manifest;
#[cfg(test)]
mod mutation;
mod names;
mod parallel;
mod pipeline;
mod plan;
mod pressure;
mod program;
pub mod render;
pub mod report;
mod solve;
#[cfg(all(feature = "cli", unix))]
mod split;
mod target;
mod text;
mod write;
mod yaml;

pub use commands::*;
pub use error::Error;
pub use pipeline::{Budget, Options};
pub use pressure::{Chain, ChainState, Counts, Maximum, Point, Profile};
pub use report::extraction::{Extracted, Extraction};
pub use report::flattened::Flattened;
pub use report::pressure::Pressure;

#[cfg(test)]
#[path = "../tests/support/tools.rs"]
mod tools;
