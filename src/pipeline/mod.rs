//! The one way from input to findings and to corrected bytes. The commands and the fuzzer take it.
//!
//! [`analyse()`] reads, solves and plans each program of some inputs. [`correct()`] does the same to one
//! file, audits what it is about to write, and writes it. `link` enters both half-way, with lld's output,
//! and `flatten` enters the first with the assembly that it has read.

mod analyse;
mod context;
mod correct;
mod levels;
mod objects;
mod options;
mod replacement;

pub(crate) use analyse::{Loaded, MachineCode, analyse, analyse_assembly, analyse_machine_code};
pub(crate) use context::Context;
pub(crate) use correct::{Correction, correct, correct_code_object};
pub use options::{Budget, Options};
pub(crate) use replacement::Replacement;
