//! What every link of separately compiled code needs, to come out as small as a whole compile.

use std::cell::Cell;
use std::process::Output;

use tempfile::TempDir;

use super::DeviceLink;
use crate::error::Result;
use crate::graph::CallGraph;
use crate::link::job::LinkOutput;
use crate::link::steering::{LldRun, Steering};
use crate::lld::command_line::CommandLine;
use crate::lld::inputs::Inputs;
use crate::program::Program;
use crate::report::CodeObject;

/// Drops the functions that were inlined everywhere, but no section that code walks from `__start_` to `__stop_`.
const DROP_UNREACHABLE: [&str; 3] = [
    "--gc-sections",
    "-znostart-stop-gc",
    "--no-dependent-libraries",
];

/// Notes whether the program has a frame that is not exact.
struct WatchingFrames<'w> {
    inner: &'w dyn Steering,
    has_open_frame: Cell<bool>,
}

/// Functions of headers and of the device library are copied into every module that calls them, and lld
/// folds the copies. It drops a folded function's frame size, and equal code does not prove equal frames.
/// If that leaves a frame in doubt, the link is repeated without folding.
pub(super) fn link(
    link: &DeviceLink,
    mut command_line: CommandLine,
    steering: &dyn Steering,
    scratch: &TempDir,
) -> Result<(CodeObject, LinkOutput)> {
    command_line
        .arguments
        .splice(..0, CommandLine::from_options(DROP_UNREACHABLE).arguments);
    if !command_line.chooses_folding {
        let mut folding = command_line.clone();
        folding.extend(&["--icf=safe".into()]);
        let watching = WatchingFrames {
            inner: steering,
            has_open_frame: Cell::new(false),
        };
        let made = link.run(&folding, &watching, scratch)?;
        if !watching.has_open_frame.get() {
            return Ok(made);
        }
    }
    link.run(&command_line, steering, scratch)
}

/// Marks the stack and the hidden arguments as guesses, in the kernels that make only direct calls. A whole
/// compile guesses too for a call through a pointer, which may lead to another code object.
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

impl Steering for WatchingFrames<'_> {
    fn run_lld(&self, run: &LldRun) -> Result<Output> {
        self.inner.run_lld(run)
    }

    fn amend(&self, inputs: &Inputs, program: &mut Program) {
        let mut functions = program.functions.iter();
        self.has_open_frame
            .set(functions.any(|it| it.address.is_some() && !it.frame.exact));
        self.inner.amend(inputs, program);
    }
}
