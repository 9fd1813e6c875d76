//! The figures that a correction changes, a finding counts and a comparison shows.

macro_rules! fields {
    ($($(#[$doc:meta])* $field:ident $name:literal $title:literal,)*) => {
        /// One of a kernel's figures.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Field { $($(#[$doc])* $field,)* }

        impl Field {
            /// Its name in JSON.
            pub fn name(self) -> &'static str {
                match self { $(Self::$field => $name,)* }
            }

            /// The name in a comparison, where it is the allocation that differs.
            pub(crate) fn allocated_name(self) -> &'static str {
                match self { $(Self::$field => concat!("allocated_", $name),)* }
            }

            pub(crate) fn title(self) -> &'static str {
                match self { $(Self::$field => $title,)* }
            }

            pub(super) fn named(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$field),)* _ => None }
            }
        }
    };
}

fields! {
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
    /// The VGPRs that a kernel itself spills.
SpilledVgprs "spilled_vgprs" "spilled VGPRs",
/// The SGPRs that a kernel itself spills.
SpilledSgprs "spilled_sgprs" "spilled SGPRs",
/// Both kinds together.
Spills "spills" "spills",
/// The largest work-group that it may be launched with.
MaxWorkgroupSize "max_workgroup_size" "launch bound",
/// Waves per SIMD.
    Occupancy "occupancy" "occupancy",
    /// Whether it calls a function about which nothing is known: 0 or 1.
    UndefinedCallee "undefined_callee" "undefined callee",
}

impl Field {
    /// Whether it is shown as on or off.
    pub(crate) fn is_switch(self) -> bool {
        matches!(self, Self::ScratchEnabled | Self::DynamicStack)
    }
}
