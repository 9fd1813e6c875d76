//! The path from input to findings and corrected bytes, which all commands and the fuzzer share.
//!
//! [`analyse()`] reads, solves and plans each program of some inputs. [`correct()`] does that for one file, audits what
//! it is about to write, and writes it. Two commands enter half-way: `link` passes lld's output to the later steps of
//! both, and `flatten` passes the assembly that it has read to the later steps of `analyse`.

mod analyse;
mod context;
mod correct;
mod levels;
mod loaded;
mod machine_code;
mod objects;
mod options;
mod replacement;

pub(crate) use analyse::{analyse, analyse_assembly};
pub(crate) use context::Context;
pub(crate) use correct::{Correction, correct, correct_code_object};
pub(crate) use loaded::Loaded;
pub(crate) use machine_code::{MachineCode, analyse_machine_code};
pub use options::{Budget, Options};
pub(crate) use replacement::Replacement;
