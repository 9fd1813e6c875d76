//! Tests of the `kdlink` program, against real compilers, linkers and readers.

mod assembly;
mod bad_input;
mod build_step;
mod containers;
mod differential;
mod explain;
mod hip_runtime;
mod interrupt;
mod launcher;
mod lds;
mod link;
mod machine_code;
mod manifest;
#[path = "../support/mock_gpu.rs"]
mod mock_gpu;
mod packages;
mod pressure;
mod random_programs;
#[path = "../support/readback.rs"]
mod readback;
#[path = "../support/rocr.rs"]
mod rocr;
mod runtime;
#[path = "../support/sandbox.rs"]
mod sandbox;
#[path = "../support/tools.rs"]
mod tools;
mod triples;
