//! The two points at which a caller that knows more than lld's command line takes part in a link.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Output;

use crate::error::Result;
use crate::lld::inputs::Inputs;
use crate::lld::runner::Lld;
use crate::lld::split_lds;
use crate::program::{Program, Topic};

/// One run of lld that a job is about to make.
pub(crate) struct LldRun<'r> {
    pub lld: &'r Lld,
    pub arguments: &'r [OsString],
    pub scratch: &'r Path,
    /// The files that the job reads afterwards. A job's first and second run differ in their number.
    #[cfg_attr(not(all(feature = "cli", unix)), expect(dead_code))]
    pub products: &'r [PathBuf],
}

impl LldRun<'_> {
    pub fn start(&self) -> Result<Output> {
        self.lld.run(self.arguments, self.scratch)
    }
}

pub(crate) trait Steering {
    /// Makes the run, or gives its result from a cache.
    fn run_lld(&self, run: &LldRun) -> Result<Output> {
        run.start()
    }

    /// Adds what lld's output does not show to the program that was read from it.
    fn amend(&self, inputs: &Inputs, program: &mut Program) {
        for message in split_lds::describe(inputs) {
            program.remark(Topic::SplitLds, message);
        }
    }
}

/// For a caller that knows only the command line.
pub(crate) struct Unsteered;

impl Steering for Unsteered {}
