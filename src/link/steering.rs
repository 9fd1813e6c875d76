//! Hooks for a caller that knows more than lld's command line: one runs lld, and one amends the analysed program.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Output;

use crate::error::Result;
use crate::lld::inputs::Inputs;
use crate::lld::runner::Lld;
use crate::lld::split_lds;
use crate::program::{Program, Topic};

pub(crate) struct LldRun<'r> {
    pub lld: &'r Lld,
    pub arguments: &'r [OsString],
    pub scratch: &'r Path,
    /// The files that lld writes and kdlink then reads. A cache tells lld's first run from its second by the count.
    #[cfg_attr(not(all(feature = "cli", unix)), expect(dead_code))]
    pub products: &'r [PathBuf],
}

impl LldRun<'_> {
    pub fn start(&self) -> Result<Output> {
        self.lld.run(self.arguments, self.scratch)
    }
}

pub(crate) trait Steering {
    /// Runs lld, or replays its result from a cache.
    fn run_lld(&self, run: &LldRun) -> Result<Output> {
        run.start()
    }

    /// Adds to `program`, which was read from lld's output, whatever the caller knows that the output does not show.
    fn amend(&self, inputs: &Inputs, program: &mut Program) {
        for message in split_lds::describe(inputs) {
            program.remark(Topic::SplitLds, message);
        }
    }
}

pub(crate) struct Unsteered;

impl Steering for Unsteered {}
