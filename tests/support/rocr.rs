//! Loads a code object with ROCr, the runtime under HIP, OpenCL and OpenMP, on a mock GPU.
//!
//! The runtime is the real one. `rocr/load.c` asks it about each kernel. Nothing executes.

use crate::sandbox::Sandbox;
use crate::{mock_gpu, tools};

/// What ROCr tells its caller to allocate for a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    pub scratch: u32,
    pub lds: u32,
    pub dynamic_stack: bool,
}

/// The sizes of each of `kernels`, or `None` for one that ROCr does not find in `file`.
/// A file that ROCr refuses fails the test.
#[track_caller]
pub fn load<const N: usize>(
    sandbox: &Sandbox,
    gpu: &str,
    file: &str,
    kernels: [&str; N],
) -> [Option<Sizes>; N] {
    if !sandbox.path("rocr/load").exists() {
        build(sandbox);
    }
    let printed = tools::run(
        mock_gpu::command(sandbox, gpu, "rocr/load")
            .arg(file)
            .args(kernels.map(|kernel| format!("{kernel}.kd"))),
    );
    let sizes: Vec<_> = printed.lines().map(parse_sizes).collect();
    sizes.try_into().expect("a line for each kernel")
}

fn parse_sizes(line: &str) -> Option<Sizes> {
    let (scratch, lds, dynamic_stack) = serde_json::from_str::<Option<_>>(line).unwrap()?;
    Some(Sizes {
        scratch,
        lds,
        dynamic_stack,
    })
}

fn build(sandbox: &Sandbox) {
    sandbox.write("rocr/load.c", include_str!("rocr/load.c"));
    tools::run(
        mock_gpu::gcc(sandbox)
            .args(["rocr/load.c", "-o", "rocr/load"])
            .args(mock_gpu::link_options(&tools::locate(tools::groups::ROCR))),
    );
}
