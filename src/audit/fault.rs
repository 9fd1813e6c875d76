//! What an audit finds, as data. `report::wording` puts it in words.

use super::{Rule, Severity};
use crate::elf::hidden::HiddenSet;
use crate::elf::note::Spills;
use crate::graph::Callee;
use crate::plan::{Resource, Shortfall};
use crate::program::{FunctionId, Modes, Remark, Topic, VariableId};
use crate::solve::Growth;
use crate::target::{Occupancy, Wave};

pub(crate) struct Fault {
    pub severity: Severity,
    /// An index into `Program::kernels`. `None` for a reader's remark.
    pub kernel: Option<usize>,
    pub problem: Problem,
}

pub(crate) enum Problem {
    UnderAllocated(Vec<Lack>),
    /// With a function whose frame is a lower bound, if that is the reason.
    NotTightened(Option<Culprit>),
    OverLimit(Overrun),
    LaunchBound(LaunchBound),
    /// `caller` is the function that makes the last call.
    UndefinedCallee {
        callee: Culprit,
        caller: Option<FunctionId>,
    },
    UnknownRegisters(Culprit),
    UnknownFrame(Culprit),
    Recursion {
        member: Culprit,
        cycle: Members,
        is_bounded: bool,
        stack: u64,
    },
    /// `declared` has a depth, and some cycle avoids it.
    PartialDepth {
        cycle: Members,
        declared: FunctionId,
    },
    StackLimit {
        path: Blame,
        given: RuntimeStack,
    },
    /// `path` takes more than is `given` as soon as `function` makes the stack grow. With `covered`, it only may:
    /// that function's frame is a lower bound.
    NoRoomToGrow {
        path: Blame,
        given: u32,
        growth: Growth,
        function: FunctionId,
        covered: Option<FunctionId>,
    },
    StackCapped {
        cap: u64,
        deepest: Blame,
    },
    AssumedStack,
    ForeignLds(Culprit),
    LdsOfUnknownOrigin(Culprit),
    LdsMissed(Culprit),
    PossibleLdsTrap(Culprit),
    DynamicLdsInTheWay(PlacedVariables),
    WaveMismatch {
        kernel_wave: Wave,
        callee: Culprit,
    },
    LacksMode {
        mode: Modes,
        callee: Culprit,
    },
    HiddenArgument {
        trouble: HiddenTrouble,
        callee: Culprit,
    },
    NoteMismatch(Vec<Disagreement>),
    DuplicateNotes(usize),
    NotExported,
    /// `origin` says where the budget was given.
    OverBudget {
        origin: String,
        breach: Breach,
        chains: Vec<CallChain>,
    },
    Remark(Remark),
}

/// The calls from a kernel to some function.
pub(crate) enum CallChain {
    Whole(Vec<Callee>),
    /// What is shown once the searches for chains have used up their effort.
    Ends {
        kernel: FunctionId,
        last: Option<FunctionId>,
    },
}

/// The function that a fault is about.
pub(crate) struct Culprit {
    pub function: FunctionId,
    pub chain: CallChain,
}

/// A figure, and the chain to the function that sets it.
pub(crate) struct Blame {
    pub amount: u64,
    pub of: Counted,
    pub chain: CallChain,
}

#[derive(Clone, Copy)]
pub(crate) enum Counted {
    Vgprs,
    /// The ceiling of a count that indexing leaves open.
    IndexedVgprs,
    Agprs,
    Sgprs,
    NumberedSgprs,
    PreloadedSgprs,
    StackBytes,
}

pub(crate) struct Lack {
    pub shortfall: Shortfall,
    /// For `Resource::HiddenArguments`, which ones.
    pub hidden: HiddenSet,
    pub cause: Option<Cause>,
}

pub(crate) enum Cause {
    Figure(Blame),
    Calls(CallChain),
}

pub(crate) struct Overrun {
    pub limit: Limit,
    pub needed: u64,
    pub available: u32,
    pub blames: Vec<Blame>,
    /// The LDS that the kernel's compiler placed.
    pub own_lds: u32,
    pub variables: PlacedVariables,
}

/// What a GPU has only so much of.
#[derive(Clone, Copy)]
pub(crate) enum Limit {
    Vgprs,
    Agprs,
    VectorRegisters,
    NumberedSgprs,
    Sgprs,
    Scratch,
    ScratchBesideDynamicStack,
    Lds,
    NamedBarriers,
}

/// Every figure but `threads` and `fitting_threads` counts registers per lane.
pub(crate) struct LaunchBound {
    pub needed: u32,
    pub allocated: u32,
    pub available: u32,
    pub threads: u32,
    pub fitting_threads: u32,
    pub blames: Vec<Blame>,
}

/// The largest of a kernel's link-time variables, each with its address and the chain to a user.
#[derive(Default)]
pub(crate) struct PlacedVariables {
    pub listed: Vec<(VariableId, u64, CallChain)>,
    pub unlisted: usize,
}

/// The first few functions of a cycle.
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
    Over {
        resource: Resource,
        taken: u64,
        budget: u32,
    },
    DynamicStack {
        budget: u32,
    },
    Spills {
        spills: Spills,
        budget: u32,
    },
    TooFewWaves {
        occupancy: Occupancy,
        budget: u32,
    },
}

impl Fault {
    pub(super) fn new(kernel: Option<usize>, problem: Problem) -> Self {
        Self {
            severity: problem.rule().severity(),
            kernel,
            problem,
        }
    }

    /// The same where it is possible, and not proven.
    pub(super) fn doubted(self) -> Self {
        Self {
            severity: Severity::Warning,
            ..self
        }
    }
}

impl Problem {
    pub fn rule(&self) -> Rule {
        match self {
            Self::UnderAllocated(_) => Rule::UnderAllocated,
            Self::NotTightened(_) => Rule::NotTightened,
            Self::OverLimit(_) => Rule::OverLimit,
            Self::LaunchBound(_) => Rule::LaunchBound,
            Self::UndefinedCallee { .. } => Rule::UndefinedCallee,
            Self::UnknownRegisters(_) => Rule::UnknownRegisters,
            Self::UnknownFrame(_) => Rule::UnknownFrame,
            Self::Recursion { .. } => Rule::Recursion,
            Self::PartialDepth { .. } => Rule::Manifest,
            Self::StackLimit { .. } | Self::NoRoomToGrow { .. } => Rule::StackLimit,
            Self::StackCapped { .. } => Rule::StackCapped,
            Self::AssumedStack => Rule::AssumedStack,
            Self::ForeignLds(_)
            | Self::LdsOfUnknownOrigin(_)
            | Self::LdsMissed(_)
            | Self::PossibleLdsTrap(_)
            | Self::DynamicLdsInTheWay(_) => Rule::LdsConflict,
            Self::WaveMismatch { .. } => Rule::WaveMismatch,
            Self::LacksMode { mode, .. } if mode.meets(Modes::SCRATCH_ACCESS) => {
                Rule::ScratchAccess
            }
            Self::LacksMode { .. } => Rule::ModeMismatch,
            Self::HiddenArgument { .. } => Rule::HiddenArgument,
            Self::NoteMismatch(_) => Rule::NoteMismatch,
            Self::DuplicateNotes(_) => Rule::DuplicateNote,
            Self::NotExported => Rule::HiddenKernel,
            Self::OverBudget { .. } => Rule::OverBudget,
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
