//! The part of the result model that `why` adds: the call graph, and each kernel's reasons.
//!
//! The sentences are part of the model, so that the terminal, JSON and the page say the same.

use serde::Serialize;

use super::hops::HopChain;
use super::{Location, Own, PerFigure};
use crate::pressure::Counts;
use crate::program::Resource;

/// A function, or the set of functions that a pointer may lead to.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Node {
    /// The function's symbol, or a description of the set of pointer targets.
    pub name: String,
    pub kind: NodeKind,
    pub own: Own,
    pub exact: PerFigure<bool>,
    /// The node indices of the callees.
    pub calls: Vec<usize>,
    /// A number that the members of one cycle share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cycle: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pressure: Option<Pressure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame_parts: Option<FrameParts>,
}

/// What a function's frame holds. The first three are bytes, and add up to the frame.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct FrameParts {
    /// The caller's registers that the function saves.
    pub saved: u32,
    pub spills: u32,
    /// Arrays, objects, arguments and padding.
    pub other: u32,
    /// Whether accesses to an array may have been mistaken for spills.
    pub estimate: bool,
    /// The AGPRs that only hold copies of VGPRs.
    pub agpr_copies: u32,
    /// The number of instructions that store or reload a spilled VGPR.
    pub spill_instructions: usize,
    pub spill_instructions_in_loops: usize,
    /// The source lines with the most spill instructions. If any are in loops, only those count.
    pub spill_lines: Listed<Location>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum NodeKind {
    Kernel,
    Function,
    Undefined,
    Pointer,
}

/// How many of a function's VGPRs hold a value.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Pressure {
    pub allocated: u32,
    pub peak: u32,
    /// The VGPRs needed after repacking. Never above `allocated`, which the compiler has shown to be enough.
    pub packed: u32,
    /// `peak` and `packed`, for every register file.
    #[serde(skip)]
    pub peak_of_each: Counts,
    #[serde(skip)]
    pub packed_of_each: Counts,
    /// The VGPRs beyond `packed` that a compiler is likely to need.
    #[serde(skip)]
    pub spare_vgprs: u32,
    pub instructions: usize,
    /// The most live VGPRs in each of several equal stretches of the code, for plotting.
    pub profile: Vec<u32>,
    /// Whether some of the code hides the registers that it uses.
    pub approximate: bool,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Why {
    pub node: usize,
    /// The reason for each of the kernel's register counts and sizes, VGPRs first.
    pub figures: Vec<Reason>,
    pub cycles: Listed<Cycle>,
    pub indirect_calls: Listed<IndirectCall>,
    pub occupancy: Occupancy,
    /// Whether only the functions that set the kernel's registers and stack were examined, so lists may lack others.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub brief: bool,
}

/// The first items of a list that may be long.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Listed<T> {
    pub items: Vec<T>,
    pub left_out: usize,
}

/// Why a kernel needs the amount that it does of one resource.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Reason {
    pub resource: Resource,
    pub required: u64,
    pub allocated: u64,
    pub exact: bool,
    /// The calls from the kernel to the function that sets `required`; for scratch, the deepest path.
    pub chain: HopChain,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Cycle {
    pub members: Listed<String>,
    pub declared_depth: Option<u32>,
    /// The stack of the cycle's own frames: one trip, or the declared depth.
    pub stack: u64,
    /// The registers and stack that the cycle, with the functions that only it calls, adds to the kernel's needs.
    pub adds: PerFigure<u64>,
    pub message: String,
    pub notes: Vec<String>,
}

/// The calls that go through one set of targets.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct IndirectCall {
    pub node: usize,
    pub callers: Listed<String>,
    pub targets: Listed<String>,
    /// Whether a wide set was assumed because no manifest list or function type narrows the targets.
    pub fallback: bool,
    pub message: String,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Occupancy {
    pub max_waves: u32,
    /// The VGPR and AGPR total in the descriptor, once that is raised to what the kernel needs.
    pub registers: u32,
    /// Pairs of a register count and the waves that it allows, at each occupancy step, by rising count.
    pub stairs: Vec<(u32, u32)>,
    /// The waves per SIMD that the kernel would get if VGPRs and AGPRs were no limit.
    pub otherwise: u32,
    /// The waves per SIMD after all of `steps` are taken. `None` if nothing gains a wave.
    pub next_waves: Option<u32>,
    pub message: String,
    /// The reductions that together gain a wave, one for each resource that is in the way.
    pub steps: Vec<Step>,
    /// The advice for the user. `None` if nothing gains a wave and no VGPR spills.
    pub verdict: Option<Verdict>,
}

/// Advice on how to gain a wave or stop spills, and its likely result.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Verdict {
    pub kind: VerdictKind,
    /// The source text, such as an attribute, to put on the kernel.
    pub source: Option<String>,
    /// The waves per SIMD after following the advice. If it gives up waves, the fewest that may be left.
    pub waves: u32,
    /// The smaller work-group size that `source` declares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workgroup_size: Option<u32>,
    /// Where waves are given up, whether the registers gained should hold all that spills.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends_spills: Option<bool>,
    /// Compiler flags for the files of callees that `source` does not reach.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callee_flags: Option<String>,
    pub message: String,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum VerdictKind {
    /// `source` alone gains the wave, most likely with no spill.
    Fits,
    /// The live values would fit the lower register limit, but the wave is not certain.
    MayFit,
    WillProbablySpill,
    /// There is no estimate of register pressure to judge by.
    Unknown,
    /// A report on all kernels skipped the estimate of register pressure that `why` would judge by.
    NotWorkedOut,
    /// Only an assert, abort or printf routine is in the way.
    RemoveDiagnostics,
    /// The code already fits one more wave, and only the descriptor asks for too much.
    Tighten,
    ShrinkLds,
    /// The kernel spills at the register cap that its launch bound sets.
    LowerLaunchBound,
    /// The kernel spills at a lower cap, which its source asks for.
    LowerWaves,
    /// The kernel spills even with every register that a wave can have.
    OutOfRegisters,
}

impl Verdict {
    pub fn new(kind: VerdictKind, waves: u32, message: String) -> Self {
        Self {
            kind,
            source: None,
            waves,
            workgroup_size: None,
            ends_spills: None,
            callee_flags: None,
            message,
            notes: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Step {
    /// The resource to reduce. `Vgprs` stands for VGPRs and AGPRs as the descriptor counts them.
    pub resource: Resource,
    pub allocated: u32,
    pub required: u32,
    pub limit: u32,
    /// The descriptor asks for more than the code needs, and `--tighten` is what lowers it.
    pub tighten: bool,
    pub message: String,
    /// Alternative sets of cuts, any one of which is enough. The set that cuts the fewest registers is first.
    pub ways: Vec<Listed<Cut>>,
    pub notes: Vec<String>,
}

/// A function that must use fewer registers.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Cut {
    pub node: usize,
    pub function: String,
    pub resource: Resource,
    pub from: u32,
    pub to: u32,
    pub message: String,
    /// A sentence on how many of the function's VGPRs hold a live value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pressure: Option<String>,
}

impl Why {
    pub fn cuts_vgprs(&self) -> bool {
        let ways = self.occupancy.steps.iter().flat_map(|step| &step.ways);
        ways.flat_map(|way| &way.items)
            .any(|cut| cut.resource == Resource::Vgprs)
    }

    pub fn vgprs_set_by(&self) -> Option<usize> {
        Some(self.figures.first()?.chain.first()?.last)
    }
}

impl<T> Default for Listed<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            left_out: 0,
        }
    }
}

impl<T> Listed<T> {
    pub fn of<I>(all: Vec<I>, most: usize, describe: impl FnMut(I) -> T) -> Self {
        Self {
            left_out: all.len().saturating_sub(most),
            items: all.into_iter().take(most).map(describe).collect(),
        }
    }

    pub fn rest(&self) -> Option<String> {
        (self.left_out > 0).then(|| format!("and {} more", self.left_out))
    }
}

impl Node {
    pub fn label(&self) -> String {
        match self.kind {
            NodeKind::Pointer => format!("[{}]", self.name),
            _ => crate::names::readable(&self.name),
        }
    }

    /// The source line and the object, as far as they are known.
    pub fn place(&self) -> String {
        let line = self.location.as_ref().map(Location::to_string);
        let parts = Vec::from_iter(line.into_iter().chain(self.object.clone()));
        crate::names::printable(&parts.join(", ")).into_owned()
    }
}
