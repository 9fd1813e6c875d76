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
    /// In the order of the inputs.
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
    /// Why it was not read.
    pub message: String,
}

/// One program for one GPU.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CodeObject {
    /// The file. Of several files that make one program, the first.
    pub path: String,
    /// Where in that file: the archive member, the bundle and its entry.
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
    /// What the kernels reach. Empty unless they were explained.
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub(crate) graph: Vec<why::Node>,
}

/// A kernel, with what it has and what it needs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Kernel {
    /// The raw symbol.
    pub name: String,
    /// Waves per SIMD, once the descriptor gives what is required.
    pub occupancy: u32,
    pub(crate) limited_by: Limiter,
    /// 32 or 64.
    pub wave_size: u32,
    /// The largest work-group that it may be launched with.
    pub max_workgroup_size: u32,
    /// The threads in a work-group that the occupancy is for, where the kernel or the user fixes that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workgroup_size: Option<u32>,
    /// Whether it shows signs of LDS that is sized at launch, on top of the fixed LDS.
    #[serde(default)]
    pub uses_dynamic_lds: bool,
    /// The bytes of such LDS that the occupancy is for, where the user gave them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dynamic_lds: Option<u32>,
    /// `None` where its metadata does not say.
    #[serde(default)]
    pub spills: Option<Spills>,
    /// `None` where no callee spills, or where that was not worked out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub callee_spills: Option<CalleeSpills>,
    /// The optional hidden arguments that it declares, such as `hidden_hostcall_buffer`. Listed with the functions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hidden_arguments: Option<Vec<String>>,
    /// What the descriptor gives. From `link` and `patch`, what the written one gives.
    pub allocated: Resources,
    /// What the kernel and all that it reaches need.
    pub required: Resources,
    /// Which required figures are exact. The others are lower bounds.
    pub exact: PerFigure<bool>,
    /// The function that sets each required figure; for scratch, the largest frame on the way.
    pub set_by: PerFigure<Option<String>>,
    /// The function that leaves its stack without a known bound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unbounded_by: Option<String>,
    /// Whether it may reach a cycle of calls.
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

/// The figures of a kernel.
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
    /// Whether the stack may grow beyond that.
    pub dynamic_stack: bool,
    /// Bytes of fixed LDS per work-group.
    pub lds: u64,
}

/// One value for each resource that propagates through the call graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PerFigure<T> {
    /// About the VGPRs.
    pub vgprs: T,
    /// About the AGPRs.
    pub agprs: T,
    /// About the SGPRs.
    pub sgprs: T,
    /// About the stack; for a function's own figures, its frame.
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
    /// The raw symbol.
    pub name: String,
    /// The function's figures without its callees.
    pub own: Own,
    /// Which of those figures are exact.
    pub exact: PerFigure<bool>,
    /// Where each of them comes from.
    pub source: PerFigure<Option<String>>,
    /// Bytes of stack with its callees, counted as for a kernel.
    pub stack: u64,
    /// The symbols of its direct and tail callees.
    pub calls: Vec<String>,
    /// Whether it calls through a pointer.
    pub calls_indirectly: bool,
    /// Whether a pointer to it exists.
    pub address_taken: bool,
    /// Whether it is a kernel.
    pub kernel: bool,
    /// Bytes of machine code.
    pub code_size: u64,
    /// The object or assembly file that defines it, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
}

/// A function's own figures.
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

/// Rules are added without a new schema, so a saved report may hold some that are unknown here.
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

    /// Its own spills, and those of its worst callee.
    pub(crate) fn spilled(&self) -> u64 {
        let below = self.callee_spills.as_ref();
        self.spills.map_or(0, Spills::total)
            + below.map_or(0, |it| u64::from(it.vgprs) + u64::from(it.sgprs))
    }
}

impl Change {
    /// The figure that changed. VGPRs are counted with the AGPRs that share their file.
    pub fn kind(&self) -> Option<Field> {
        Some(self.field)
    }
}

impl CodeObject {
    /// Its target as a type. `None` for symbols that name no GPU, or for one that is unknown here.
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
