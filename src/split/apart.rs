//! The steps that make separately compiled code as small, and its descriptors as tight, as full LTO's.

use super::device_link::DeviceLink;
use crate::graph::CallGraph;
use crate::lld::command_line::CommandLine;
use crate::program::Program;

/// Drops the functions that were inlined everywhere, but no section that code walks from `__start_` to `__stop_`.
const DROP_UNREACHABLE: [&str; 3] = [
    "--gc-sections",
    "-znostart-stop-gc",
    "--no-dependent-libraries",
];

/// Makes lld drop unreachable functions and fold identical ones. Small functions, and those of headers and of the
/// device library, are copied into every module that calls them.
pub(super) fn drop_and_fold(command_line: &mut CommandLine) {
    command_line
        .arguments
        .splice(..0, CommandLine::from_options(DROP_UNREACHABLE).arguments);
    if !command_line.chooses_folding {
        command_line.extend(&["--icf=safe".into()]);
    }
}

/// Marks a kernel's stack size and hidden arguments as the compiler's guesses, which kdlink may tighten. Kernels that
/// reach an indirect call are skipped: full LTO guesses there too, as the callee may be in another code object.
pub(super) fn mark_guesses(link: &DeviceLink, program: &mut Program) {
    let with_pointers = program
        .iter()
        .filter(|(_, function)| !function.indirect_calls.is_empty());
    let calls_pointer = CallGraph::direct(program).callers(with_pointers.map(|(id, _)| id));
    let reserves_stack = link.has_option("amdgpu-assume-");
    for kernel in &program.kernels {
        let split = &mut program.functions[kernel.function.index()].split;
        split.guessed_hidden_arguments = !calls_pointer.contains(kernel.function.into());
        split.guessed_stack = split.guessed_hidden_arguments && !reserves_stack;
    }
}
