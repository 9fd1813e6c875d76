//! The YAML manifest: what the user knows and no tool can. `docs/manifest.md` has the format.
//!
//! | File | Job |
//! | --- | --- |
//! | `read` | YAML to a [`Manifest`], or an error |
//! | `matching` | Which functions each name means, and the names that mean none |
//! | `apply` | Amends a program, or makes one from the manifest alone |
//! | `figures` | Figures that are expressions over other functions |

mod apply;
mod figures;
mod matching;
mod read;
#[cfg(any(test, fuzzing))]
mod tests;

use std::fmt::Display;

pub(crate) use matching::Matches;
pub(crate) use read::is_manifest;
#[cfg(fuzzing)]
pub(crate) use tests::fuzz;

use crate::expression::{Quantity, Term};
use crate::names::{self, Pattern};
use crate::program::Budget;
use crate::target::Target;

#[derive(Debug, Default)]
pub(crate) struct Manifest {
    /// The file, for messages.
    pub path: String,
    /// The only GPU that the manifest applies to. `None` means every GPU.
    pub target: Option<Target>,
    pub budgets: Vec<BudgetEntry>,
    pub waivers: Vec<WaiverEntry>,
    functions: Vec<FunctionEntry>,
    recursion: Vec<Recursion>,
    /// Every mention of a function, in the order of the file.
    names: Vec<Name>,
}

#[derive(Clone, Debug)]
pub(crate) struct BudgetEntry {
    pub line: u32,
    pub kernels: Pattern,
    pub budget: Budget,
    /// The only GPU that the budget applies to. `None` means every GPU.
    pub target: Option<Target>,
    /// Whether the matched kernels are exempt from every budget that does not set `override`.
    pub overrides: bool,
}

/// Allows the kernels that a pattern selects to break one rule.
#[derive(Clone, Debug)]
pub(crate) struct WaiverEntry {
    pub line: u32,
    /// A rule's name, as it was typed.
    pub rule: String,
    pub kernels: Pattern,
    pub reason: String,
    /// The only GPU that the waiver applies to. `None` means every GPU.
    pub target: Option<Target>,
}

/// An index into `Manifest::names`.
type NameId = usize;

#[derive(Debug)]
struct Name {
    pattern: Pattern,
    line: u32,
    if_unmatched: Unmatched,
}

/// What follows when a name matches nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unmatched {
    /// The entry says `optional: true`.
    Expected,
    /// Kernels may be allocated more than they need.
    Wasteful,
    /// Kernels may get less than they need.
    Unsound,
}

#[derive(Debug, Default)]
struct FunctionEntry {
    name: NameId,
    figures: Vec<Formula>,
    calls: Vec<NameId>,
    indirect: Option<Vec<NameId>>,
    uses_vcc: Option<bool>,
    uses_flat_scratch: Option<bool>,
    dynamic_stack: Option<bool>,
    workgroup_size: Option<u32>,
    dynamic_lds: Option<u32>,
    /// Whether the function is a kernel. This and the next fields apply only if the manifest is the whole program.
    kernel: bool,
    lds: Option<u32>,
    wave_size: Option<u32>,
}

/// A register count or frame size that the manifest gives, as a number or an expression.
#[derive(Debug)]
struct Formula {
    line: u32,
    /// What the formula gives a value to. `Stack` stands for the function's own frame.
    quantity: Quantity,
    /// The parsed expression. Its symbols are indices into `operands`.
    terms: Vec<Term>,
    /// What each symbol means: a quantity of the named functions or, with no name, its maximum over the module.
    operands: Vec<(Quantity, Option<NameId>)>,
}

#[derive(Debug)]
struct Recursion {
    through: NameId,
    depth: u32,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ManifestError {
    pub line: u32,
    pub message: String,
}

impl ManifestError {
    pub fn new(line: u32, message: impl Display) -> Self {
        let message = message.to_string();
        Self { line, message }
    }
}

impl Manifest {
    pub fn at(&self, line: u32, message: impl Display) -> String {
        format!("{}:{line}: {message}", names::printable(&self.path))
    }
}

/// The manifest key that gives this quantity for a function without its callees.
fn key_of(quantity: Quantity) -> &'static str {
    match quantity {
        Quantity::Vgprs => "vgprs",
        Quantity::Agprs => "agprs",
        Quantity::Sgprs => "sgprs",
        _ => "frame",
    }
}
