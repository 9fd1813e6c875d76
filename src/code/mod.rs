//! Analyses machine code: where the functions of an [`Image`] are, and what each needs.
//!
//! | Module | Job |
//! | --- | --- |
//! | `survey` | Reads every function, and finds more from what they call |
//! | `layout` | Cuts the code into one extent for each function |
//! | `function` | Reads one function, by the cheapest means that will do |
//! | `skim` | Finds the branches without decoding the rest |
//! | `spills` | The frame of a kernel whose stack accesses need no values |
//! | `walk` | Decodes what control flow can reach |
//! | `trace` | Follows values over the walk, to learn where jumps go |
//! | `machine`, `state`, `value`, `stack_event` | What one instruction does to those values |
//! | `frame`, `registers`, `ceiling` | Frame size and register counts, and the most that an inexact count can be |
//! | `requirements`, `barriers` | What else a function needs of its kernel: LDS, modes, hidden arguments |
//! | `wave` | The wave size that a stack shift or a lane mask shows |
//! | `warm` | Builds the decoder's tables ahead, on a core that would be idle |
//! | `distances` | Finds the function pointers that data holds as distances |
//! | `graph`, `flows` | A function's blocks and edges, for other analyses |

mod barriers;
mod ceiling;
mod distances;
mod flows;
mod frame;
mod function;
mod graph;
mod layout;
mod machine;
mod registers;
mod requirements;
mod skim;
mod spills;
mod stack_event;
mod state;
mod survey;
#[cfg(test)]
mod tests;
mod trace;
mod value;
mod walk;
mod warm;
mod wave;

pub(crate) use flows::Flows;
pub(crate) use graph::{CallRole, ControlFlow, FlowInstruction};
pub(crate) use survey::Survey;
pub(crate) use warm::while_warming_up;

pub(crate) use barriers::BarrierUse;
pub(crate) use requirements::Requirements;

use crate::image::{DefinitionId, Image, Pointer};
use crate::program::Figure;
use crate::target::Wave;

/// A function as its instructions describe it. Other functions are named by address.
#[derive(Debug, Default)]
pub(crate) struct CodeFunction {
    /// The function's entry in the image's definitions. `None` if only a call or a pointer reveals the function.
    pub definition: Option<DefinitionId>,
    pub address: u64,
    pub size: u64,
    /// Whether the target has a decoder. If not, only `address` and `size` are known.
    pub decoded: bool,
    /// Why some of the function's code may not have been analysed.
    pub obstacle: Option<Obstacle>,
    /// The function's wave size, set only where its code proves it.
    pub wave: Option<Wave>,
    pub vgprs: Figure,
    pub agprs: Figure,
    pub sgprs: Figure,
    /// The bytes of stack that the function itself takes, from its code and from `.stack_sizes`.
    pub frame: Figure,
    /// The most bytes of arguments that the function stores above its frame for a call through a pointer.
    pub pointer_arguments: u32,
    pub uses_vcc: bool,
    pub uses_flat_scratch: bool,
    pub dynamic_alloca: bool,
    pub addresses_lds: bool,
    pub requirements: Requirements,
    /// Direct, GOT and tail calls: each another function's address, an import or `image::ABSENT`.
    pub calls: Vec<u64>,
    /// The `calls` made by an instruction with several possible targets. The compiler saw these as indirect calls.
    pub chosen_calls: Vec<u64>,
    /// Whether some call or tail call has a target that could not be worked out.
    pub calls_indirectly: bool,
    /// The functions whose address this function computes or loads, and uses for more than a call.
    pub takes_addresses: Vec<u64>,
    /// The addresses outside the code that the function computes or loads from the GOT.
    pub data_references: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    /// The address of the function's first instruction that the decoder does not know.
    UnknownEncoding(u64),
    /// The trace did not reach a fixed point within the work limit for one function.
    Unsettled,
    /// Some instruction is reached under two settings of `s_set_vgpr_msb`.
    VgprBankConflict,
}

pub(crate) struct CodeFacts {
    /// The functions, sorted by address. One starts at each kernel's entry point.
    pub functions: Vec<CodeFunction>,
    /// The function pointers that data holds as offsets from some base, as a relative vtable does.
    pub relative_pointers: Vec<Pointer>,
}

pub(crate) fn read(image: &Image) -> CodeFacts {
    let unread = || CodeFacts {
        functions: undecoded(image),
        relative_pointers: distances::without_code(image),
    };
    let survey = (!image.is_from_gcc).then(|| Survey::of(image));
    survey.flatten().map_or_else(unread, Survey::into_code)
}

/// What the symbols and descriptors alone say, for code that cannot be read.
fn undecoded(image: &Image) -> Vec<CodeFunction> {
    let functions = image.definitions().filter_map(|(id, definition)| {
        let is_wanted = !image.is_from_gcc || !image.kernels_of(id).is_empty();
        let body = definition
            .body
            .filter(|body| body.is_function && is_wanted)?;
        Some(CodeFunction {
            definition: Some(id),
            address: body.address,
            size: body.size,
            ..CodeFunction::default()
        })
    });
    functions.collect()
}

/// Reads `image`, and asserts that decoding every instruction gives the same result.
#[cfg(any(test, fuzzing))]
fn read_both_ways(image: &Image) -> CodeFacts {
    let quick = read(image);
    let full = Survey::in_detail(image, walk::Detail::Every).map(Survey::into_code);
    // Compare only if the full reading gave up on no function, since the two readings count their work differently.
    let is_settled = |function: &CodeFunction| function.obstacle != Some(Obstacle::Unsettled);
    if let Some(full) = full.filter(|full| full.functions.iter().all(is_settled)) {
        assert_eq!(
            format!("{:#?}", quick.functions),
            format!("{:#?}", full.functions)
        );
    }
    quick
}

/// Reads a linked file's code and every function's graph, which must not panic.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(bytes: &[u8]) {
    let Ok(elf) = crate::elf::Elf::parse(bytes) else {
        return;
    };
    let Ok(image) = Image::of_linked(&elf, &[]) else {
        return;
    };
    if let Some(survey) = Survey::of(&image) {
        for function in read_both_ways(&image).functions {
            survey.control_flow(function.address);
        }
    }
}
