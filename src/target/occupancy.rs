//! How many waves a SIMD can hold at once, and whether a work-group fits at all.
//!
//! Registers belong to a SIMD and are divided among its waves. LDS and barriers belong to a CU (a pair of CUs in WGP
//! mode) and are divided among its work-groups, each of which must be resident as a whole. Occupancy is the least of
//! what these allow. LLVM 23 reports the same, but also counts the waves of a fixed-size group that only partly fits.

use std::fmt;

use super::id::Target;
use super::processor::Wave;
use super::registers::{round_down, round_up};

pub(crate) const MAX_WORKGROUP_SIZE: u32 = 1024;
const BARRIERS_PER_CU: u32 = 16;
const SGPRS_PER_SIMD: u32 = 800;
const SGPR_GRANULE: u32 = 16;
/// The SGPRs that every wave gives up to the trap handler that the HSA runtime installs.
const TRAP_HANDLER_SGPRS: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Launch {
    pub(crate) wave: Wave,
    /// Whether the kernel runs in WGP mode, from [`Target::runs_in_wgp_mode`]. Ignored on a target without that mode.
    pub(crate) wgp_mode: bool,
    pub(crate) max_workgroup_size: u32,
    /// Whether work-groups have exactly `max_workgroup_size` threads (`.reqd_workgroup_size`), not any number up to it.
    pub(crate) fixed_size: bool,
    /// The bytes of LDS that the launch adds for each work-group.
    pub(crate) dynamic_lds: u32,
}

impl Launch {
    /// The waves in the largest work-group. A size outside the hardware's range is clamped to that range.
    fn waves_per_group(self) -> u32 {
        self.max_workgroup_size
            .clamp(1, MAX_WORKGROUP_SIZE)
            .div_ceil(self.wave.lanes())
    }
}

/// What a kernel takes: registers for each wave, and bytes of LDS for each work-group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Demand {
    pub(crate) total_vgprs: u32,
    pub(crate) total_sgprs: u32,
    pub(crate) lds: u32,
}

/// What keeps occupancy from being higher.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Default, serde::Serialize, serde::Deserialize,
)]
#[non_exhaustive]
pub enum Limiter {
    /// Every wave slot is in use.
    #[default]
    #[serde(rename = "hardware")]
    Hardware,
    /// Vector registers.
    #[serde(rename = "VGPRs")]
    Vgprs,
    /// Scalar registers.
    #[serde(rename = "SGPRs")]
    Sgprs,
    /// Shared memory.
    #[serde(rename = "LDS")]
    Lds,
    /// Whole work-groups leave slots over, or use up the barriers.
    #[serde(rename = "work-group size")]
    WorkgroupSize,
}

impl Limiter {
    /// Its name in JSON and in messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hardware => "hardware",
            Self::Vgprs => "VGPRs",
            Self::Sgprs => "SGPRs",
            Self::Lds => "LDS",
            Self::WorkgroupSize => "work-group size",
        }
    }
}

impl fmt::Display for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Occupancy {
    /// Waves on a SIMD; at least 1, even for a demand that does not fit.
    pub(crate) waves: u32,
    pub(crate) limiter: Limiter,
}

/// The hardware that the waves of one work-group share: a CU, or two in WGP mode.
struct WorkgroupHardware {
    simds: u32,
    slots: u32,
    barriers: u32,
    lds: u32,
}

impl WorkgroupHardware {
    /// How many work-groups of so many waves fit, LDS aside.
    fn groups(&self, waves_per_group: u32) -> u32 {
        match waves_per_group {
            // A lone wave needs no barrier.
            1 => self.slots,
            waves => (self.slots / waves).min(self.barriers),
        }
    }

    /// The waves on the fullest SIMD, when LDS leaves room for `lds_groups` work-groups.
    ///
    /// If the work-group size is not fixed, this is LLVM's estimate of the best case, which looks at both ends of the
    /// range of sizes and not at every size between them.
    fn waves(&self, launch: Launch, lds_groups: u32) -> u32 {
        let groups = |waves_per_group| self.groups(waves_per_group).min(lds_groups);
        let largest = launch.waves_per_group();
        let smallest = if launch.fixed_size { largest } else { 1 };
        let resident = if largest * groups(largest) >= smallest * groups(smallest) {
            largest * groups(largest)
        } else {
            // As many groups as at the smallest size, each grown into the slots left over.
            groups(smallest) * (self.slots / groups(smallest)).min(largest)
        };
        resident.div_ceil(self.simds).max(1)
    }
}

impl Target {
    /// The wave slots of a SIMD.
    pub(crate) fn max_waves(&self) -> u32 {
        self.processor.family.max_waves
    }

    /// The occupancy, and its limiter: of several that allow equally few waves, the first of
    /// hardware, work-group size, VGPRs, SGPRs and LDS.
    pub(crate) fn occupancy(&self, demand: Demand, launch: Launch) -> Occupancy {
        self.least(demand, launch, |waves| self.in_whole_groups(waves, launch))
    }

    #[cfg(test)]
    pub(crate) fn compilers_occupancy(&self, demand: Demand, launch: Launch) -> Occupancy {
        self.least(demand, launch, |waves| waves)
    }

    /// Of the `waves` that each SIMD has room for, those that complete work-groups fill.
    pub(crate) fn in_whole_groups(&self, waves: u32, launch: Launch) -> u32 {
        if !launch.fixed_size {
            return waves;
        }
        let simds = self.unit(launch).simds;
        round_down(waves * simds, launch.waves_per_group()).div_ceil(simds)
    }

    /// The occupancy that the scarcest resource allows. `usable` rounds down the waves that registers have room for.
    fn least(&self, demand: Demand, launch: Launch, usable: impl Fn(u32) -> u32) -> Occupancy {
        let hardware = Occupancy {
            waves: self.max_waves(),
            limiter: Limiter::Hardware,
        };
        [
            (
                self.unit(launch).waves(launch, u32::MAX),
                Limiter::WorkgroupSize,
            ),
            (
                usable(self.waves_by_vgprs(demand.total_vgprs, launch.wave)).max(1),
                Limiter::Vgprs,
            ),
            (
                usable(self.waves_by_sgprs(demand.total_sgprs)).max(1),
                Limiter::Sgprs,
            ),
            (self.waves_by_lds(demand.lds, launch), Limiter::Lds),
        ]
        .into_iter()
        .fold(hardware, |least, (waves, limiter)| {
            if waves < least.waves {
                Occupancy { waves, limiter }
            } else {
                least
            }
        })
    }

    /// The most total VGPRs that allow so many waves; `None` if no count does.
    pub(crate) fn vgprs_for_waves(&self, waves: u32, wave: Wave) -> Option<u32> {
        (waves <= self.max_waves()).then(|| self.vgpr_share(waves, wave))
    }

    /// The most total SGPRs that allow so many waves; `None` if no count does.
    pub(crate) fn sgprs_for_waves(&self, waves: u32) -> Option<u32> {
        (0..=self.addressable_total_sgprs()).rfind(|&sgprs| self.waves_by_sgprs(sgprs) >= waves)
    }

    /// The largest LDS size up to which every size allows `waves` waves; `None` if no size does.
    pub(crate) fn lds_for_waves(&self, waves: u32, launch: Launch) -> Option<u32> {
        (0..=self.max_lds())
            .step_by(self.processor.family.lds_granule as usize)
            .take_while(|&lds| self.waves_by_lds(lds, launch) >= waves)
            .last()
    }

    /// The most total VGPRs with which a work-group of the largest size can launch.
    ///
    /// SGPRs never prevent a launch: where waves share an SGPR file, the largest work-group puts 4 waves on a SIMD, and
    /// the file holds 6 waves even at the highest SGPR count.
    pub(crate) fn vgprs_for_launch(&self, launch: Launch) -> u32 {
        let waves = launch.waves_per_group().div_ceil(self.unit(launch).simds);
        self.vgpr_share(waves, launch.wave)
    }

    /// The most work-items that a work-group can have with this total; 0 if not one wave fits.
    /// The launch's own size plays no part.
    pub(crate) fn largest_workgroup(&self, total_vgprs: u32, launch: Launch) -> u32 {
        let waves = self.waves_by_vgprs(total_vgprs, launch.wave) * self.unit(launch).simds;
        (waves * launch.wave.lanes()).min(MAX_WORKGROUP_SIZE)
    }

    fn unit(&self, launch: Launch) -> WorkgroupHardware {
        let family = self.processor.family;
        let cus = if launch.wgp_mode && self.has_wgp_mode() {
            2
        } else {
            1
        };
        WorkgroupHardware {
            simds: cus * family.simds_per_cu,
            slots: cus * family.simds_per_cu * family.max_waves,
            barriers: cus * BARRIERS_PER_CU,
            lds: cus * family.lds,
        }
    }

    fn vgpr_share(&self, waves: u32, wave: Wave) -> u32 {
        let file = self.processor.vgpr_file(wave);
        round_down(file.size / waves.max(1), file.granule).min(self.addressable_total_vgprs(wave))
    }

    fn waves_by_vgprs(&self, total: u32, wave: Wave) -> u32 {
        let file = self.processor.vgpr_file(wave);
        (file.size / round_up(total.max(1), file.granule)).min(self.max_waves())
    }

    fn waves_by_sgprs(&self, total: u32) -> u32 {
        if !self.requests_sgprs() {
            return self.max_waves();
        }
        let taken =
            round_up(self.declared_sgprs(total), SGPR_GRANULE).saturating_add(TRAP_HANDLER_SGPRS);
        (SGPRS_PER_SIMD / taken).min(self.max_waves())
    }

    fn waves_by_lds(&self, lds: u32, launch: Launch) -> u32 {
        let unit = self.unit(launch);
        let taken = round_up(
            lds.saturating_add(launch.dynamic_lds),
            self.processor.family.lds_granule,
        );
        unit.waves(launch, unit.lds / taken.max(1))
    }
}
