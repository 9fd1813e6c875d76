//! The limits that a team may put on kernels. Flags, manifests and Python all take their keys from here.

#[cfg_attr(not(feature = "cli"), expect(dead_code))]
pub(crate) struct BudgetKey {
    /// The budget's key, as a manifest spells it.
    pub name: &'static str,
    pub flag: &'static str,
    pub value_name: &'static str,
    pub help: &'static str,
    pub limit_in: fn(&mut Budget) -> &mut Option<u32>,
}

macro_rules! budget {
    ($($key:ident $flag:literal $value_name:literal $help:literal,)*) => {
        /// Limits on a kernel's resources and occupancy. Start from `Budget::default()`, which has none.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Budget { $(#[doc = $help] pub $key: Option<u32>,)* }

        impl Budget {
            pub(crate) const KEYS: &[BudgetKey] = &[$(BudgetKey {
                name: stringify!($key),
                flag: $flag,
                value_name: $value_name,
                help: $help,
                limit_in: |budget| &mut budget.$key,
            }),*];
        }
    };
}

budget! {
    max_vgprs "max-vgprs" "N" "The most architectural VGPRs that a kernel may require",
    max_sgprs "max-sgprs" "N" "The most SGPRs that a kernel may require",
    max_scratch "max-scratch" "BYTES" "The most scratch per lane that a kernel may have",
    max_lds "max-lds" "BYTES" "The most LDS that a kernel may have, with what its launch adds",
    max_spills "max-spills" "N" "The most registers of both kinds that a kernel or any one callee may spill",
    max_vgpr_spills "max-vgpr-spills" "N" "The most VGPRs that a kernel or any one callee may spill",
    max_sgpr_spills "max-sgpr-spills" "N" "The most SGPRs that a kernel or any one callee may spill",
    min_occupancy "min-occupancy" "WAVES" "The fewest waves per SIMD that a kernel may reach",
}

impl Budget {
    pub(crate) fn limits_spills(&self) -> bool {
        (self.max_spills.or(self.max_vgpr_spills))
            .or(self.max_sgpr_spills)
            .is_some()
    }
}
