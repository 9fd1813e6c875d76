//! Exact frames for functions that lld folds.
//!
//! ICF drops a folded function's `.stack_sizes` entry, and identical code does not prove identical frames. If that
//! leaves a frame inexact, a link without ICF measures every frame, and the folded link is then repeated with those
//! sizes. The extra links take their modules from the cache.

use std::cell::{Cell, RefCell};
use std::process::Output;

use rustc_hash::FxHashMap;
use tempfile::TempDir;

use super::device_link::DeviceLink;
use crate::error::Result;
use crate::link::job::LinkOutput;
use crate::link::steering::{LldRun, Steering};
use crate::lld::command_line::CommandLine;
use crate::lld::inputs::Inputs;
use crate::program::{Figure, Program};
use crate::report::CodeObject;

/// The last argument of the link that measures the frames.
pub(super) const NO_FOLDING: &str = "--icf=none";

struct Frames<'f> {
    inner: &'f dyn Steering,
    is_unfolded: Cell<bool>,
    /// Frame sizes by symbol, from the link without ICF. Static functions that share a name get the largest.
    unfolded: RefCell<FxHashMap<String, Figure>>,
    has_doubt: Cell<bool>,
}

pub(super) fn link(
    link: &DeviceLink,
    command_line: &CommandLine,
    steering: &dyn Steering,
    scratch: &TempDir,
) -> Result<(CodeObject, LinkOutput)> {
    let frames = Frames {
        inner: steering,
        is_unfolded: Cell::new(false),
        unfolded: RefCell::default(),
        has_doubt: Cell::new(false),
    };
    let made = link.run(command_line, &frames, scratch)?;
    if !command_line.folds || !frames.has_doubt.get() {
        return Ok(made);
    }
    let mut unfolded = command_line.clone();
    unfolded.extend(&[NO_FOLDING.into()]);
    frames.is_unfolded.set(true);
    link.run(&unfolded, &frames, scratch)?;
    frames.is_unfolded.set(false);
    link.run(command_line, &frames, scratch)
}

impl Steering for Frames<'_> {
    fn run_lld(&self, run: &LldRun) -> Result<Output> {
        self.inner.run_lld(run)
    }

    fn amend(&self, inputs: &Inputs, program: &mut Program) {
        let mut unfolded = self.unfolded.borrow_mut();
        let larger = |one: Figure, other: Figure| Figure {
            exact: one.exact && other.exact,
            ..if one.value >= other.value { one } else { other }
        };
        for function in program
            .functions
            .iter_mut()
            .filter(|it| it.address.is_some())
        {
            let names = std::iter::once(&function.name).chain(&function.aliases);
            if self.is_unfolded.get() {
                for name in names {
                    let known = unfolded.entry(name.to_string()).or_insert(function.frame);
                    *known = larger(*known, function.frame);
                }
            } else if !function.frame.exact {
                let frames: Option<Vec<_>> =
                    names.map(|name| unfolded.get(&**name).copied()).collect();
                frames
                    .into_iter()
                    .flatten()
                    .reduce(larger)
                    .into_iter()
                    .for_each(|frame| function.frame.merge(frame));
                self.has_doubt.set(true);
            }
        }
        self.inner.amend(inputs, program);
    }
}
