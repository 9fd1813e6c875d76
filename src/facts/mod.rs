//! One reader for each source of facts, all giving the same [`Program`].
//!
//! | Module | Reads |
//! | --- | --- |
//! | `image` | A linked file, or objects as a linker would join them, into one address space |
//! | `code` | The machine code of an image |
//! | `info` | `.amdgpu.info` |
//! | `binary` | All three, merged |
//! | `assembly` | Assembly files, by their resource symbols and call operands |
//! | `manifest` | The user's YAML, which amends a program or is one |
//! | `expression` | The expressions in those two |

pub(crate) mod assembly;
mod binary;
pub(crate) mod code;
pub(crate) mod expression;
pub(crate) mod image;
mod info;
mod kernel;
pub(crate) mod manifest;
mod program;
mod variables;

pub(crate) use binary::{read_linked, read_objects};
pub(crate) use info::{KEPT_SECTION, KEPT_STRING_SECTION};
pub(crate) use kernel::{Granted, Kernel, NoteSite, launch_of};
pub(crate) use program::{
    Definition, Figure, Function, FunctionId, Program, Remark, Source, Topic, TypeId, Unit, UnitId,
    Variable, VariableId, VariableKind,
};
pub(crate) use variables::Variables;
