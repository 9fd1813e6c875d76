//! Merges what the readers give of machine code and its records into one `Program`.
//!
//! | File | Job |
//! | --- | --- |
//! | `read`, `merger` | Runs the steps below in order; the program that they add to |
//! | `functions` | Adds the functions, kernels and direct calls that code and descriptors show |
//! | `records` | Adds what `.amdgpu.info` says, or what `link` kept of it |
//! | `pointers` | Finds the functions whose address is taken, and the tables that hold them |
//! | `neighbours` | Infers modes from the order of the code, in a file that someone else linked |
//! | `variables` | Collects the LDS variables that a link must place, and their users |
//! | `undecoded` | Remarks on the code that could not be read |

mod functions;
mod merger;
mod neighbours;
mod pointers;
mod read;
mod records;
mod undecoded;
mod variables;

pub(crate) use read::{read_linked, read_objects};
pub(crate) use variables::Variables;
