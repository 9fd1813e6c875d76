//! Merges what the readers give of machine code and its records into one `Program`.
//!
//! | File | Job |
//! | --- | --- |
//! | `binary` | Joins machine code, `.amdgpu.info` and descriptors, function by function |
//! | `info` | Reads `.amdgpu.info`, and the facts that `link` kept |
//! | `pointers` | Finds the functions whose address is taken, and the tables that hold them |
//! | `variables` | Collects the LDS variables that a link must place |

mod binary;
pub(crate) mod info;
mod pointers;
mod variables;

pub(crate) use binary::{read_linked, read_objects};
pub(crate) use variables::Variables;
