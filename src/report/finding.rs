//! A finding, as users and programs get it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Excess, wording};
use crate::audit::fault::rule_of;
use crate::audit::{Fault, Rule, Severity};
use crate::program::{Program, Remark};

/// Something wrong with a program, or worth knowing about it.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What kind of finding this is.
    pub rule: Rule,
    /// How bad the finding is. An error fails the command.
    pub severity: Severity,
    /// The symbol of the kernel that the finding concerns, if any.
    pub kernel: Option<String>,
    /// A headline, and perhaps further lines with the call chains and the way out.
    pub message: String,
    /// Where the kernel is defined, if there is debug information.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// The file that defines the kernel, where several make one program and it is not the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    /// Whether `--deny` or a budget flag forbids the finding.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub denied: bool,
    /// The symbols on the way from the kernel to the function that is responsible, as in the first chain
    /// of the message. It is not in JSON.
    #[serde(skip)]
    pub chain: Vec<String>,
    /// The needed and available amounts that the message compares. They are not in JSON.
    #[serde(skip)]
    pub figures: Vec<Excess>,
    /// Whether this is a warning that became an error only because a file is to be written, so `--allow` can drop it.
    #[serde(skip)]
    pub(crate) is_refused_doubt: bool,
}

/// A line of source code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Location {
    /// The source file's path, relative to the working directory if it lies within that.
    pub file: String,
    /// The line number, counted from 1.
    pub line: u32,
}

impl Finding {
    pub(crate) fn new(rule: Rule, kernel: Option<&str>, message: String) -> Self {
        Self {
            rule,
            severity: rule.severity(),
            kernel: kernel.map(str::to_owned),
            message,
            location: None,
            object: None,
            denied: false,
            chain: Vec::new(),
            figures: Vec::new(),
            is_refused_doubt: false,
        }
    }

    pub(crate) fn of(fault: Fault, program: &Program) -> Self {
        let kernel = fault.kernel.map(|index| &*program.kernels[index].name);
        let message = wording::message(&fault, program);
        let chain = fault.blames.first().map(|blame| blame.chain.functions());
        let chain = chain.into_iter().flatten();
        Self {
            severity: fault.severity,
            chain: chain.map(|id| program[id].name.to_string()).collect(),
            figures: fault.figures,
            ..Self::new(fault.problem.rule(), kernel, message)
        }
    }

    /// Turns a warning into an error if its rule means that a kernel may be under-allocated.
    pub(crate) fn refuse_doubt(&mut self) {
        if self.severity == Severity::Warning && self.rule.may_leave_short() {
            (self.severity, self.is_refused_doubt) = (Severity::Error, true);
            self.message += &wording::way_past(self.rule);
        }
    }

    /// Undoes [`Self::refuse_doubt`], where nothing is written after all.
    pub(crate) fn tolerate_doubt(&mut self) {
        if std::mem::take(&mut self.is_refused_doubt) {
            self.severity = Severity::Warning;
            self.message
                .truncate(self.message.len() - wording::way_past(self.rule).len());
        }
    }

    /// A sort key, greatest for the worst: by severity, then other rules above budgets, then by needed over available.
    pub(crate) fn gravity(&self) -> impl Ord + use<> {
        let times_over =
            |excess: &Excess| u128::from(excess.needed) * 1000 / (u128::from(excess.available) + 1);
        (
            self.severity,
            self.rule != Rule::OverBudget,
            self.figures.iter().map(times_over).max(),
        )
    }

    pub(crate) fn unloaded_note() -> Self {
        Self::new(Rule::NotePlacement, None, wording::UNLOADED_NOTE.to_owned())
    }
}

/// `chain` and `figures` only repeat the message, and a finding that is read back from JSON lacks them.
impl PartialEq for Finding {
    fn eq(&self, other: &Self) -> bool {
        (self.rule, self.severity, self.denied) == (other.rule, other.severity, other.denied)
            && (&self.kernel, &self.message, &self.location, &self.object)
                == (
                    &other.kernel,
                    &other.message,
                    &other.location,
                    &other.object,
                )
    }
}

impl From<&Remark> for Finding {
    fn from(remark: &Remark) -> Self {
        Self::new(rule_of(remark.topic), None, remark.message.clone())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
