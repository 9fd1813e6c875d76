//! The result model. Every output format is rendered from it, and JSON is its direct image.

mod build;
mod chain;
mod changes;
mod diff;
pub(crate) mod extraction;
mod finding;
pub(crate) mod flattened;
mod gpu;
pub(crate) mod hops;
pub(crate) mod pressure;
pub(crate) mod why;
mod wording;

use serde::{Deserialize, Deserializer, Serialize};

pub use crate::audit::{Rule, Severity};
pub use crate::elf::note::Spills;
pub use crate::program::{Excess, Resource as Field};
pub use crate::target::Limiter;
pub(crate) use chain::{describe_chain, describe_set};
pub use finding::{Finding, Location};
pub use gpu::{Gpu, UnknownGpu};

pub use diff::{Diff, Difference, KernelDiff, Presence};

/// The version of the JSON format. Keys are added without changing it.
pub(crate) const SCHEMA: u32 = 1;

/// What a command found.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of the JSON format.
    pub schema: u32,
    /// The results for each code object, in the order of the inputs.
    pub code_objects: Vec<CodeObject>,
    /// Inputs that could not be read. The others were read all the same.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Unread>,
    /// Parts of the inputs that are not AMD GPU machine code, such as bitcode.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Unread>,
}

/// An input, or a part of one, that is not in the report.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unread {
    /// The file, and the archive member or bundle entry within it, if any.
    pub path: String,
    /// Why the input was not read.
    pub message: String,
}

/// One program for one GPU.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CodeObject {
    /// The input file. If several files make one program, the first of them.
    pub path: String,
    /// Where the code object lies in that file: the archive member, the bundle and its entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// The processor, such as `gfx90a`.
    pub target: String,
    /// The processor with its features, such as `gfx90a:xnack+`.
    pub target_id: String,
    /// Whether [`Kernel::callee_spills`] was worked out. `check` does that only for a budget of spills.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub counts_callee_spills: bool,
    /// The kernels that were selected.
    pub kernels: Vec<Kernel>,
    /// Every function, kernels included. Empty unless asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub functions: Vec<Function>,
    /// The members of each cycle of calls.
    pub cycles: Vec<Vec<String>>,
    /// The findings, errors first.
    #[serde(default, deserialize_with = "known_findings")]
    pub findings: Vec<Finding>,
    /// The call graph of the explained kernels. Empty unless the command explains kernels.
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub(crate) graph: Vec<why::Node>,
}

/// A kernel, with what it has and what it needs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Kernel {
    /// The kernel's symbol, not demangled.
    pub name: String,
    /// Waves per SIMD, once the descriptor gives what is required.
    pub occupancy: u32,
    pub(crate) limited_by: Limiter,
    /// The lanes in a wave: 32 or 64.
    pub wave_size: u32,
    /// The largest work-group that the kernel may be launched with.
    pub max_workgroup_size: u32,
    /// The work-group size that `occupancy` assumes, where the kernel or the user fixes a size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workgroup_size: Option<u32>,
    /// Whether the kernel shows signs of LDS that is sized at launch, on top of the fixed LDS.
    #[serde(default)]
    pub uses_dynamic_lds: bool,
    /// The bytes of launch-sized LDS that `occupancy` assumes, where the user gave them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dynamic_lds: Option<u32>,
    /// The registers that the kernel itself spills. `None` where its metadata does not say.
    #[serde(default)]
    pub spills: Option<Spills>,
    /// The most that any one callee spills. `None` where no callee spills, or where that was not worked out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub callee_spills: Option<CalleeSpills>,
    /// The kernel's optional hidden arguments, such as `hidden_hostcall_buffer`. Set only if functions are listed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hidden_arguments: Option<Vec<String>>,
    /// The resources that the descriptor allocates. After `link` or `patch`, that is the corrected descriptor.
    pub allocated: Resources,
    /// The resources that the kernel needs, together with every function that it may call, directly or not.
    pub required: Resources,
    /// Which values in `required` are exact. The others are lower bounds.
    pub exact: PerFigure<bool>,
    /// The function that sets each value in `required`; for scratch, the largest frame on the deepest call path.
    pub set_by: PerFigure<Option<String>>,
    /// A function that leaves the kernel's stack without a known bound, if any does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unbounded_by: Option<String>,
    /// Whether the kernel may reach a cycle of calls.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recurses: bool,
    /// What `link` or `patch` changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub(crate) why: Option<Box<why::Why>>,
}

/// The most that any one of a kernel's callees spills, as its machine code shows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CalleeSpills {
    /// VGPRs spilled to scratch.
    pub vgprs: u32,
    /// SGPRs spilled to the lanes of VGPRs.
    pub sgprs: u32,
    /// The symbol of the callee that spills the most VGPRs, or else the most SGPRs.
    pub function: String,
}

/// A kernel's register counts, stack size and LDS size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Resources {
    /// Architectural VGPRs alone.
    pub vgprs: u32,
    /// Accumulation registers.
    pub agprs: u32,
    /// SGPRs, including VCC, flat scratch and the XNACK mask.
    pub sgprs: u32,
    /// Bytes of fixed stack per lane.
    pub scratch: u64,
    /// Whether the stack may grow beyond `scratch`.
    pub dynamic_stack: bool,
    /// Bytes of fixed LDS per work-group.
    pub lds: u64,
}

/// One value for each resource that propagates through the call graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PerFigure<T> {
    /// The value for VGPRs.
    pub vgprs: T,
    /// The value for AGPRs.
    pub agprs: T,
    /// The value for SGPRs.
    pub sgprs: T,
    /// The value for the stack or, where a function is described without its callees, for its frame.
    pub scratch: T,
}

/// One value that was corrected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    pub(crate) field: Field,
    /// The old value. A flag is 0 or 1.
    pub from: u32,
    /// The new value.
    pub to: u32,
}

/// A function, with what it needs by itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Function {
    /// The function's symbol, not demangled.
    pub name: String,
    /// The function's register counts and frame size, without its callees'.
    pub own: Own,
    /// Which values in `own` are exact. The others are lower bounds.
    pub exact: PerFigure<bool>,
    /// Where each value in `own` was read from, such as `machine code` or `.stack_sizes`.
    pub source: PerFigure<Option<String>>,
    /// The bytes of stack that the function needs with its callees, counted as for a kernel.
    pub stack: u64,
    /// The symbols of the function's direct and tail callees.
    pub calls: Vec<String>,
    /// Whether the function calls through a pointer.
    pub calls_indirectly: bool,
    /// Whether the function's address is taken.
    pub address_taken: bool,
    /// Whether the function is a kernel.
    pub kernel: bool,
    /// Bytes of machine code.
    pub code_size: u64,
    /// The object or assembly file that defines the function, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
}

/// A function's register counts and frame size, without its callees'.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Own {
    /// Architectural VGPRs.
    pub vgprs: u32,
    /// Accumulation registers.
    pub agprs: u32,
    /// Numbered SGPRs.
    pub sgprs: u32,
    /// Bytes of stack per lane.
    pub frame: u32,
}

impl Default for Report {
    fn default() -> Self {
        Self {
            schema: SCHEMA,
            code_objects: Vec::new(),
            failures: Vec::new(),
            skipped: Vec::new(),
        }
    }
}

impl Report {
    /// Every finding, with its code object.
    pub fn findings(&self) -> impl Iterator<Item = (&CodeObject, &Finding)> {
        self.code_objects
            .iter()
            .flat_map(|object| object.findings.iter().map(move |finding| (object, finding)))
    }

    pub(crate) fn kernels(&self) -> impl Iterator<Item = (&CodeObject, &Kernel)> {
        self.code_objects
            .iter()
            .flat_map(|object| object.kernels.iter().map(move |kernel| (object, kernel)))
    }

    /// Whether any finding is an error.
    pub fn has_errors(&self) -> bool {
        self.findings()
            .any(|(_, finding)| finding.severity == Severity::Error)
    }

    /// Whether any finding is one that `deny` or the `budget` of the options forbids.
    pub fn has_denied(&self) -> bool {
        self.findings().any(|(_, finding)| finding.denied)
    }
}

impl<T> PerFigure<T> {
    pub(crate) fn map<U>(self, mut convert: impl FnMut(T) -> U) -> PerFigure<U> {
        PerFigure {
            vgprs: convert(self.vgprs),
            agprs: convert(self.agprs),
            sgprs: convert(self.sgprs),
            scratch: convert(self.scratch),
        }
    }

    pub(crate) fn zip<U>(self, other: PerFigure<U>) -> PerFigure<(T, U)> {
        PerFigure {
            vgprs: (self.vgprs, other.vgprs),
            agprs: (self.agprs, other.agprs),
            sgprs: (self.sgprs, other.sgprs),
            scratch: (self.scratch, other.scratch),
        }
    }
}

/// Reads findings, skipping those of unknown rules: a later version may add rules without a new schema.
fn known_findings<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Finding>, D::Error> {
    let all = Vec::<serde_json::Value>::deserialize(input)?.into_iter();
    Ok(all
        .filter_map(|finding| serde_json::from_value(finding).ok())
        .collect())
}

impl Kernel {
    /// What keeps the occupancy from being higher.
    pub fn limiter(&self) -> Option<Limiter> {
        Some(self.limited_by)
    }

    /// The scratch to compare and sort by. The need may be only a lower bound, so the allocation counts too.
    pub(crate) fn scratch(&self) -> u64 {
        self.required.scratch.max(self.allocated.scratch)
    }

    /// The number of registers that the kernel spills, plus those of the callee that spills the most.
    pub(crate) fn spilled(&self) -> u64 {
        let below = self.callee_spills.as_ref();
        self.spills.map_or(0, Spills::total)
            + below.map_or(0, |it| u64::from(it.vgprs) + u64::from(it.sgprs))
    }
}

impl Change {
    /// The resource that changed. VGPRs are counted with the AGPRs that share their register file.
    pub fn kind(&self) -> Option<Field> {
        Some(self.field)
    }
}

impl CodeObject {
    /// The code object's GPU, parsed. `None` if the input names no GPU, or one that this version does not know.
    pub fn gpu(&self) -> Option<Gpu> {
        self.target_id.parse().ok()
    }

    /// [`CodeObject::location`], or the very file that a finding is about.
    pub(crate) fn place_of(&self, finding: &Finding) -> String {
        match &finding.object {
            Some(file) => {
                crate::names::printable(&format!("{file} ({})", self.target_id)).into_owned()
            }
            None => self.location(),
        }
    }

    /// The file, origin and target, for a message.
    pub(crate) fn location(&self) -> String {
        let place = match &self.origin {
            Some(origin) => format!("{}, {origin}", self.path),
            None => format!("{} ({})", self.path, self.target_id),
        };
        crate::names::printable(&place).into_owned()
    }
}
