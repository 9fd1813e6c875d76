//! One reader for each source of facts, all giving the same [`Program`].
//!
//! | Module | Reads |
//! | --- | --- |
//! | `image` | A linked file, or objects as a linker would join them, into one address space |
//! | `code` | The machine code of an image |
//! | `info` | `.amdgpu.info` |
//! | `binary` | All three, merged, with `pointers` for what data says of calls and `notes` for the metadata |
//! | `assembly` | Assembly files, by their resource symbols and call operands |
//! | `manifest` | The user's YAML, which amends a program or is one |
//! | `expression` | The expressions in those two |

pub(crate) mod assembly;
mod binary;
pub(crate) mod code;

pub(crate) mod expression;
mod flat_lds;
pub(crate) mod image;
mod info;
mod kernel;
pub(crate) mod manifest;
mod modes;
mod notes;
mod pointers;
mod program;
mod variables;
mod yaml;

pub(crate) use binary::{read_linked, read_objects};
pub(crate) use info::{KEPT_SECTION, KEPT_STRING_SECTION, KEPT_VERSION};
pub(crate) use kernel::{Granted, Kernel, NoteSite, launch_of};
pub(crate) use modes::Modes;
pub(crate) use program::{
    CompilationId, Definition, Figure, Function, FunctionId, HiddenReads, LdsTrap, Program, Remark,
    Source, Topic, TypeId, Unit, UnitId, Variable, VariableId, VariableKind,
};
pub(crate) use variables::{BARRIER_SIZE, Variables};

/// `text` with a few pieces replaced by other pieces of it, or by what parsers trip over.
#[cfg(test)]
fn mutate(text: &[u8], rng: &mut fastrand::Rng) -> Vec<u8> {
    let awkward = [
        "\"",
        "(",
        "-",
        "/0",
        "\n",
        "é",
        "/*",
        "4294967295",
        "<<62",
        "*",
    ];
    let mut mutant = text.to_vec();
    for _ in 0..rng.u8(1..4) {
        let [from, to] = [text.len(), mutant.len()].map(|length| {
            let start = rng.usize(..length);
            start..length.min(start + rng.usize(..12))
        });
        let piece = match rng.bool() {
            true => &text[from],
            false => awkward[rng.usize(..awkward.len())].as_bytes(),
        };
        mutant.splice(to, piece.iter().copied());
    }
    mutant
}
