//! The result model of `diff`.

use serde::{Serialize, Serializer};

use super::{Field, Finding, Report, Unread};

/// What changed between two builds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// The version of the JSON format.
    pub schema: u32,
    /// The kernels that differ, worst first.
    pub kernels: Vec<KernelDiff>,
    /// How many kernels are the same in both.
    pub unchanged: usize,
    /// Whether some kernel has spill counts in both builds.
    #[serde(skip)]
    pub has_spill_counts: bool,
    /// The findings of either build that make the comparison unreliable, as a report that lists no kernels.
    #[serde(rename = "findings", serialize_with = "with_paths")]
    pub doubts: Report,
    /// Inputs of either side that could not be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Unread>,
    /// Parts of either side that are not AMD GPU machine code.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Unread>,
}

/// A kernel that differs between two builds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KernelDiff {
    /// The kernel's symbol, not demangled.
    pub name: String,
    /// The kernel's symbol in the old build, if a change of parameters has changed the symbol.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<String>,
    /// The processor, with its features where they are known.
    pub target: String,
    /// Which of the two builds have the kernel.
    pub status: Presence,
    /// Whether the kernel lost occupancy, or has more scratch, a new dynamic stack or a newly undefined callee.
    pub regression: bool,
    /// Whether the kernel and its worst callee together spill more VGPRs, or more VGPRs and SGPRs in total.
    pub spills_more: bool,
    /// The counts and sizes that differ. A build that lacks the kernel counts as all zeros.
    pub changes: Vec<Difference>,
}

/// Which of two builds have a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Presence {
    /// Both builds have the kernel.
    Changed,
    /// Only the new build has the kernel.
    Added,
    /// Only the old build has the kernel.
    Removed,
}

/// One count, size or flag of a kernel that differs between two builds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// `occupancy`, `undefined_callee`, `spilled_vgprs`, `spilled_sgprs`, `callee_` and either of those,
    /// `max_workgroup_size`, `code_size`, `hidden_arguments`, a key of `required`, or `allocated_` and such a key.
    pub field: &'static str,
    /// The old value. A flag is 0 or 1.
    pub from: u64,
    /// The new value.
    pub to: u64,
    /// Whether the old value is only a lower bound.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub from_is_lower_bound: bool,
    /// Whether the new value is only a lower bound.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub to_is_lower_bound: bool,
    /// The symbol of the function that is responsible, where the inputs tell.
    pub function: Option<String>,
    /// For `hidden_arguments`, the arguments that only the new build declares.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gained: Vec<String>,
    /// For `hidden_arguments`, the arguments that only the old build declares.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<String>,
    /// The resource that [`Difference::field`] names.
    #[serde(skip)]
    pub kind: Field,
    /// Whether the values are what the descriptor allocates, rather than what the kernel needs.
    #[serde(skip)]
    pub is_allocated: bool,
}

impl Difference {
    pub(crate) fn required(kind: Field, (from, to): (u64, u64)) -> Self {
        Self {
            field: kind.name(),
            from,
            to,
            from_is_lower_bound: false,
            to_is_lower_bound: false,
            function: None,
            gained: Vec::new(),
            lost: Vec::new(),
            kind,
            is_allocated: false,
        }
    }

    pub(crate) fn allocated(kind: Field, values: (u64, u64)) -> Self {
        Self {
            field: kind.allocated_name(),
            is_allocated: true,
            ..Self::required(kind, values)
        }
    }
}

pub(super) fn with_paths<S: Serializer>(report: &Report, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Placed<'r> {
        path: &'r str,
        #[serde(flatten)]
        finding: &'r Finding,
    }
    serializer.collect_seq(report.findings().map(|(object, finding)| Placed {
        path: &object.path,
        finding,
    }))
}

impl Diff {
    /// How many kernels both builds have.
    pub fn paired(&self) -> usize {
        self.unchanged
            + self
                .kernels
                .iter()
                .filter(|kernel| kernel.status == Presence::Changed)
                .count()
    }

    /// Whether any kernel regressed.
    pub fn has_regressions(&self) -> bool {
        self.kernels.iter().any(|kernel| kernel.regression)
    }
}
