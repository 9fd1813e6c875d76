//! The one list of what is counted about a kernel. Plans, findings, explanations and comparisons all use it.

use serde::{Deserialize, Serialize};

macro_rules! resources {
    ($($(#[$doc:meta])* $resource:ident $name:literal $title:literal,)*) => {
        /// A count, size or flag that kdlink tracks for a kernel.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Resource { $($(#[$doc])* #[serde(rename = $name)] $resource,)* }

        impl Resource {
            /// Its name in JSON.
            pub fn name(self) -> &'static str {
                match self { $(Self::$resource => $name,)* }
            }

            /// The name in a comparison, where it is the allocation that differs.
            pub(crate) fn allocated_name(self) -> &'static str {
                match self { $(Self::$resource => concat!("allocated_", $name),)* }
            }

            pub(crate) fn title(self) -> &'static str {
                match self { $(Self::$resource => $title,)* }
            }
        }
    };
}

resources! {
    /// Vector registers.
    Vgprs "vgprs" "VGPRs",
    /// Where AGPRs start, in a file that they share with VGPRs.
    AccumOffset "accum_offset" "accum_offset",
    /// Accumulation registers.
    Agprs "agprs" "AGPRs",
    /// Scalar registers.
    Sgprs "sgprs" "SGPRs",
    /// Bytes of fixed stack per lane.
    Scratch "scratch" "scratch",
    /// Whether the hardware sets up scratch: 0 or 1.
    ScratchEnabled "scratch_enabled" "scratch",
    /// Whether the stack may outgrow its fixed size: 0 or 1.
    DynamicStack "dynamic_stack" "dynamic stack",
    /// Bytes of fixed LDS per work-group.
    Lds "lds" "LDS",
    /// Named barriers.
    NamedBarriers "named_barriers" "named barriers",
    /// How many hidden arguments are declared.
    HiddenArguments "hidden_arguments" "hidden arguments",
    /// The VGPRs that a kernel or one of its callees spills.
    SpilledVgprs "spilled_vgprs" "spilled VGPRs",
    /// The SGPRs that a kernel or one of its callees spills.
    SpilledSgprs "spilled_sgprs" "spilled SGPRs",
    /// Spilled VGPRs and SGPRs together.
    Spills "spills" "spills",
    /// The largest work-group that the kernel may be launched with.
    MaxWorkgroupSize "max_workgroup_size" "launch bound",
    /// Waves per SIMD.
    Occupancy "occupancy" "occupancy",
    /// Whether the kernel calls a function about which nothing is known: 0 or 1.
    UndefinedCallee "undefined_callee" "undefined callee",
    /// In a comparison, the most VGPRs that one callee spills.
    CalleeSpilledVgprs "callee_spilled_vgprs" "VGPRs spilled by a callee",
    /// In a comparison, the most SGPRs that one callee spills.
    CalleeSpilledSgprs "callee_spilled_sgprs" "SGPRs spilled by a callee",
    /// Bytes of the kernel's own machine code.
    CodeSize "code_size" "code size",
}

impl Resource {
    /// Whether this resource is a flag, shown as on or off.
    pub(crate) fn is_switch(self) -> bool {
        matches!(self, Self::ScratchEnabled | Self::DynamicStack)
    }

    /// The unit that follows an amount of this resource in a sentence.
    pub(crate) fn units(self) -> &'static str {
        match self {
            Self::Scratch => "bytes of scratch",
            Self::Lds => "bytes of LDS",
            counted => counted.title(),
        }
    }
}

/// A resource of which a kernel needs more than it has, or than its GPU, its launch or its budget allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Excess {
    /// What is counted.
    pub field: Resource,
    /// The amount needed. For occupancy, the waves that the budget asks for.
    pub needed: u64,
    /// The amount that is allocated or allowed. For occupancy, the waves that the kernel reaches.
    pub available: u64,
}

impl Excess {
    pub(crate) fn new(field: Resource, needed: impl Into<u64>, available: impl Into<u64>) -> Self {
        Self {
            field,
            needed: needed.into(),
            available: available.into(),
        }
    }
}
