//! What an audit finds, as data. `report::wording` puts it in words.

use super::{Rule, Severity};
use crate::elf::hidden::HiddenSet;
use crate::elf::note::Spills;
use crate::graph::Callee;
use crate::program::{Excess, FunctionId, Modes, Remark, Resource, Topic, VariableId};
use crate::solve::Growth;
use crate::target::{Limiter, Wave};

pub(crate) struct Fault {
    pub severity: Severity,
    /// The faulty kernel's index in `Program::kernels`. `None` for a remark made while reading the input.
    pub kernel: Option<usize>,
    pub problem: Problem,
    /// The needed and available amounts, from which the message takes its numbers.
    pub figures: Vec<Excess>,
    /// The chains of calls to the functions that are responsible, the main one first.
    pub blames: Vec<Blame>,
}

/// What is wrong. A `FunctionId` is the function at the end of the fault's first chain.
pub(crate) enum Problem {
    /// The descriptor gives less than the kernel needs. Holds the hidden arguments that the kernel lacks, if any.
    UnderAllocated(HiddenSet),
    /// `--tighten` could not lower the descriptor. Holds a function with an inexact frame, if that is the reason.
    NotTightened(Option<FunctionId>),
    /// The kernel needs more than the GPU has. `own_lds` is the LDS that the kernel's compiler placed.
    OverLimit {
        counting: Counting,
        own_lds: u32,
        unlisted_variables: usize,
    },
    /// The largest work-group needs too many registers to launch. With `is_padded`, only the padding is to blame.
    LaunchBound {
        is_padded: bool,
        threads: u32,
        fitting_threads: u32,
    },
    /// A manifest launches the kernel with a work-group that the kernel does not allow.
    LaunchNotAllowed {
        is_size_fixed: bool,
    },
    UndefinedCallee(FunctionId),
    UnknownRegisters(FunctionId),
    UnknownFrame(FunctionId),
    Recursion {
        cycle: Members,
        is_bounded: bool,
        stack: u64,
    },
    /// The manifest bounds the recursion depth of `declared`, but some cycle avoids that function.
    PartialDepth {
        cycle: Members,
        declared: FunctionId,
    },
    StackLimit(RuntimeStack),
    /// The stack overflows as soon as `function` makes it grow. If `covered` is set, the overflow is only possible,
    /// because the frame of `covered` is a lower bound.
    NoRoomToGrow {
        growth: Growth,
        function: FunctionId,
        covered: Option<FunctionId>,
    },
    StackCapped,
    AssumedStack,
    ForeignLds(FunctionId),
    LdsOfUnknownOrigin(FunctionId),
    LdsMissed(FunctionId),
    PossibleLdsTrap(FunctionId),
    DynamicLdsInTheWay {
        unlisted_variables: usize,
    },
    WaveMismatch(FunctionId, Wave),
    LacksMode(FunctionId, Modes),
    HiddenArgument(FunctionId, HiddenTrouble),
    NoteMismatch(Vec<Disagreement>),
    DuplicateNotes(usize),
    NotExported,
    /// The kernel breaks a user's budget. `origin` says where the budget was given.
    OverBudget {
        origin: String,
        breach: Breach,
    },
    /// Replaces a fault of `rule` that the manifest waives. `origin` says where the waiver was given.
    Waived {
        rule: Rule,
        reason: String,
        origin: String,
    },
    Remark(Remark),
}

/// A chain of calls from a kernel, and what the function at its end contributes to a fault.
pub(crate) struct Blame {
    /// The resource whose amount this chain explains, if any.
    pub resource: Option<Resource>,
    pub part: Part,
    pub chain: CallChain,
}

pub(crate) enum Part {
    /// The function contributes no amount; it matters only that the kernel reaches it.
    Reached,
    Amount(u64, Counting),
    /// The function uses this link-time variable, which lies at this address.
    Variable(VariableId, u64),
}

/// How an amount of a resource is counted, where that is not the usual way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Counting {
    Plain,
    /// VGPRs with the AGPRs that share their file.
    WithAgprs,
    /// The most VGPRs that indexed accesses may reach.
    Indexed,
    /// SGPRs without VCC and the like.
    Numbered,
    /// The SGPRs that the hardware fills at launch.
    Preloaded,
    BesideDynamicStack,
}

/// The calls from a kernel to some function.
pub(crate) enum CallChain {
    Whole(Vec<Callee>),
    /// Only the two ends of a chain, shown once the searches for chains have reached their work limit.
    Ends {
        kernel: FunctionId,
        last: Option<FunctionId>,
    },
}

pub(super) struct Culprit {
    pub function: FunctionId,
    pub chain: CallChain,
}

pub(crate) struct Members {
    pub listed: Vec<FunctionId>,
    pub has_more: bool,
}

/// What the runtime gives a kernel that has the dynamic-stack flag.
pub(crate) enum RuntimeStack {
    LargerOf { fixed: u32, limit: u32 },
    Clamped,
}

pub(crate) enum HiddenTrouble {
    ContestedSlot,
    Reads(HiddenSet),
    MayRead(HiddenSet),
    NoneDeclared,
}

pub(crate) struct Disagreement {
    pub resource: Resource,
    pub in_note: u32,
    pub in_descriptor: u32,
}

pub(crate) enum Breach {
    Over,
    DynamicStack {
        budget: u32,
    },
    /// Too many registers are spilled. `callee` spills the most, or is `None` if the kernel itself does.
    Spills {
        spills: Spills,
        callee: Option<FunctionId>,
    },
    TooFewWaves(Limiter),
}

impl Fault {
    pub(super) fn new(kernel: Option<usize>, problem: Problem) -> Self {
        Self {
            severity: problem.rule().severity(),
            kernel,
            problem,
            figures: Vec::new(),
            blames: Vec::new(),
        }
    }

    pub(super) fn measured(mut self, figures: impl IntoIterator<Item = Excess>) -> Self {
        self.figures.extend(figures);
        self
    }

    pub(super) fn blaming(mut self, blames: impl IntoIterator<Item = Blame>) -> Self {
        self.blames.extend(blames);
        self
    }

    /// Downgrades the fault to a warning, because it is possible but not proven.
    pub(super) fn doubted(self) -> Self {
        Self {
            severity: Severity::Warning,
            ..self
        }
    }
}

impl From<CallChain> for Blame {
    fn from(chain: CallChain) -> Self {
        Self {
            resource: None,
            part: Part::Reached,
            chain,
        }
    }
}

impl Blame {
    pub(super) fn amount(
        resource: Resource,
        amount: impl Into<u64>,
        counting: Counting,
        chain: CallChain,
    ) -> Self {
        Self {
            resource: Some(resource),
            part: Part::Amount(amount.into(), counting),
            chain,
        }
    }
}

impl CallChain {
    /// The functions on the chain, without the sets of a pointer's targets.
    pub fn functions(&self) -> Vec<FunctionId> {
        match self {
            Self::Ends { kernel, last } => std::iter::once(*kernel).chain(*last).collect(),
            Self::Whole(links) => Vec::from_iter(links.iter().filter_map(|link| match *link {
                Callee::Function(id) => Some(id),
                Callee::Set(_) => None,
            })),
        }
    }
}

impl Problem {
    pub fn rule(&self) -> Rule {
        match self {
            Self::UnderAllocated(_) => Rule::UnderAllocated,
            Self::NotTightened(_) => Rule::NotTightened,
            Self::OverLimit { .. } => Rule::OverLimit,
            Self::LaunchBound { .. } | Self::LaunchNotAllowed { .. } => Rule::LaunchBound,
            Self::UndefinedCallee(_) => Rule::UndefinedCallee,
            Self::UnknownRegisters(_) => Rule::UnknownRegisters,
            Self::UnknownFrame(_) => Rule::UnknownFrame,
            Self::Recursion { .. } => Rule::Recursion,
            Self::PartialDepth { .. } => Rule::Manifest,
            Self::StackLimit(_) | Self::NoRoomToGrow { .. } => Rule::StackLimit,
            Self::StackCapped => Rule::StackCapped,
            Self::AssumedStack => Rule::AssumedStack,
            Self::ForeignLds(_)
            | Self::LdsOfUnknownOrigin(_)
            | Self::LdsMissed(_)
            | Self::PossibleLdsTrap(_)
            | Self::DynamicLdsInTheWay { .. } => Rule::LdsConflict,
            Self::WaveMismatch(..) => Rule::WaveMismatch,
            Self::LacksMode(_, mode) if mode.meets(Modes::SCRATCH_ACCESS) => Rule::ScratchAccess,
            Self::LacksMode(..) => Rule::ModeMismatch,
            Self::HiddenArgument(..) => Rule::HiddenArgument,
            Self::NoteMismatch(_) => Rule::NoteMismatch,
            Self::DuplicateNotes(_) => Rule::DuplicateNote,
            Self::NotExported => Rule::HiddenKernel,
            Self::OverBudget { .. } => Rule::OverBudget,
            Self::Waived { .. } => Rule::Waived,
            Self::Remark(remark) => rule_of(remark.topic),
        }
    }
}

pub(crate) fn rule_of(topic: Topic) -> Rule {
    match topic {
        Topic::Undecoded => Rule::Undecoded,
        Topic::OtherConvention => Rule::OtherConvention,
        Topic::SourcesDisagree => Rule::SourcesDisagree,
        Topic::NoteConflict | Topic::UnmergedNotes | Topic::NotesToMerge => Rule::NoteConflict,
        Topic::MissingKernel => Rule::HiddenKernel,
        Topic::UnknownEncoding => Rule::BarrierEncoding,
        Topic::SplitLds => Rule::LdsConflict,
        Topic::Manifest => Rule::Manifest,
        Topic::Expression => Rule::Expression,
    }
}
