//! Merges what the readers give of machine code and its records into one `Program`.
//!
//! | File | Job |
//! | --- | --- |
//! | `binary` | Runs the steps below in order, and finds functions by address |
//! | `functions` | Adds the functions, kernels and direct calls that code and descriptors show |
//! | `records` | Adds what `.amdgpu.info` says, or what `link` kept of it |
//! | `pointers` | Finds the functions whose address is taken, and the tables that hold them |
//! | `neighbours` | Infers modes from the order of the code, in a file that someone else linked |
//! | `variables` | Collects the LDS variables that a link must place, and their users |
//! | `undecoded` | Remarks on the code that could not be read |

mod binary;
mod functions;
mod neighbours;
mod pointers;
mod records;
mod undecoded;
mod variables;

pub(crate) use binary::{read_linked, read_objects};
pub(crate) use variables::Variables;
