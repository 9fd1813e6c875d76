//! The `.amdhsa_*` directives that kdlink reads.

use crate::target::Target;

macro_rules! directives {
    ($($directive:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Directive { $($directive,)* }

        impl Directive {
            pub fn name(self) -> &'static str {
                match self { $(Self::$directive => concat!(".amdhsa_", $name),)* }
            }

            pub(super) fn named(name: &str) -> Option<Self> {
                match name.strip_prefix(".amdhsa_")? { $($name => Some(Self::$directive),)* _ => None }
            }
        }
    };
}

directives! {
    Lds "group_segment_fixed_size",
    Scratch "private_segment_fixed_size",
    Vgprs "next_free_vgpr",
    Sgprs "next_free_sgpr",
    AccumOffset "accum_offset",
    SharedVgprs "shared_vgpr_count",
    ReserveVcc "reserve_vcc",
    ReserveFlatScratch "reserve_flat_scratch",
    DynamicStack "uses_dynamic_stack",
    EnableScratch "enable_private_segment",
    ScratchOffset "system_sgpr_private_segment_wavefront_offset",
    Wave32 "wavefront_size32",
    WgpMode "workgroup_processor_mode",
    UserSgprs "user_sgpr_count",
    PreloadedArguments "user_sgpr_kernarg_preload_length",
    WorkgroupX "system_sgpr_workgroup_id_x",
    WorkgroupY "system_sgpr_workgroup_id_y",
    WorkgroupZ "system_sgpr_workgroup_id_z",
    WorkgroupInfo "system_sgpr_workgroup_info",
    WorkItemIds "system_vgpr_workitem_id",
    ScratchBuffer "user_sgpr_private_segment_buffer",
    SplitWorkgroups "tg_split",
    Denormals32 "float_denorm_mode_32",
    Denormals16And64 "float_denorm_mode_16_64",
    IeeeMode "ieee_mode",
    Dx10Clamp "dx10_clamp",
}

impl Directive {
    /// The directive that sets the descriptor's scratch enable bit. Its name depends on the target.
    pub fn enabling_scratch(target: Target) -> Self {
        if target.architected_flat_scratch() {
            Self::EnableScratch
        } else {
            Self::ScratchOffset
        }
    }
}
