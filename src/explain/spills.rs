//! What caps the registers of a kernel that spills, and what lifting the cap costs.
//!
//! The compiler caps a kernel's VGPRs so that its largest work-group can launch, or lower if `amdgpu_waves_per_eu` asks
//! for that. The attribute is not recorded, so this module assumes that a spilling kernel used all it was allowed: one
//! that spills at 64 VGPRs under a launch cap of 128 probably has the attribute. A wrong guess affects only advice.

use crate::frames::UNUSED_AT_A_CAP;
use crate::names::readable;
use crate::plan::Plan;
use crate::program::{Function, Kernel};
use crate::report::why::{Verdict, VerdictKind};
use crate::target::{Demand, Launch, Target};

pub(super) struct Spiller<'s> {
    pub target: Target,
    pub kernel: &'s Kernel<'s>,
    pub function: &'s Function<'s>,
    pub plan: &'s Plan,
    /// The callee that spills the most VGPRs, if any does.
    pub callee: Option<&'s Function<'s>>,
    /// The most VGPRs that are live in the kernel itself, where that is known.
    pub live_vgprs: Option<u32>,
}

impl Spiller<'_> {
    /// Advice for a kernel that spills at a register cap. `None` for other spills, such as those around a call.
    pub fn verdict(&self) -> Option<Verdict> {
        self.of_callee().or_else(|| self.of_kernel())
    }

    fn of_callee(&self) -> Option<Verdict> {
        let (target, launch, callee) = (self.target, self.kernel.launch, self.callee?);
        let (cap, frame_use) = (target.vgprs_for_launch(launch), callee.frame_use.as_ref()?);
        if !self.is_at(cap, callee.vgprs.value, callee.agprs.value, true)
            || cap == target.addressable_total_vgprs(launch.wave)
        {
            return None;
        }
        let cause = format!(
            "its callee `{}` spills {} VGPRs",
            readable(&callee.name),
            frame_use.spills.vgprs
        );
        // If the callee has only half of the cap, ask for double: clang 19 would halve a larger cap too.
        let values =
            (callee.vgprs.value + frame_use.agpr_copies).saturating_add(frame_use.spill_bytes / 4);
        let is_halved = target.unified_register_file() && callee.vgprs.value <= cap / 2;
        let wanted = if is_halved {
            values.saturating_mul(2)
        } else {
            cap.saturating_add(frame_use.spill_bytes / 4)
        };
        let mut verdict = self.lower_bound(&cause, cap, wanted);
        verdict.notes.push("it reaches a callee only if that is static or linked by LTO, and all its kernels have the line".to_owned());
        Some(verdict)
    }

    fn of_kernel(&self) -> Option<Verdict> {
        let spilled = Some(self.kernel.spills()?.vgprs).filter(|&count| count > 0)?;
        let (target, launch) = (self.target, self.kernel.launch);
        let most = target.addressable_total_vgprs(launch.wave);
        let bound = target.vgprs_for_launch(launch);
        let mut caps = (1..=target.max_waves())
            .filter_map(|waves| target.vgprs_for_waves(waves, launch.wave))
            .filter(|&cap| cap <= bound);
        let (vgprs, agprs) = (self.function.vgprs.value, self.function.agprs.value);
        // Blame a cap only if 3/4 of the VGPRs are live, since unoptimised code spills with most registers free.
        let is_pressed = self.live_vgprs.is_none_or(|live| 4 * live >= 3 * vgprs);
        let cap = caps.find(|&cap| is_pressed && self.is_at(cap, vgprs, agprs, cap == bound))?;
        let wanted = cap.saturating_add(self.spilled_at_once(spilled));
        Some(if cap == most {
            let message = format!(
                "it spills {spilled} VGPRs with all {most} registers that a wave can have; no \
                 attribute helps, so it must keep fewer values live"
            );
            Verdict::new(VerdictKind::OutOfRegisters, self.waves_now(), message)
        } else if cap == bound {
            self.lower_bound(&format!("it spills {spilled} VGPRs"), cap, wanted)
        } else {
            self.lower_waves(spilled, cap, wanted)
        })
    }

    /// Whether the counts fill `cap`. On a shared register file, VGPRs that fill half of `cap` also count, but only if
    /// AGPRs are in use, or if the cap `is_known` to exist and the kernel makes calls; alone, they are too weak a sign.
    fn is_at(&self, cap: u32, vgprs: u32, agprs: u32, is_known: bool) -> bool {
        let fills =
            |count: u32, cap: u32| (cap.saturating_sub(UNUSED_AT_A_CAP)..=cap).contains(&count);
        // Where AGPRs may be needed, a compiler sets half of a shared file aside for them.
        let may_be_halved =
            self.target.unified_register_file() && (agprs > 0 || is_known && self.plan.need.calls);
        fills(self.target.total_vgprs(vgprs, agprs), cap)
            || (may_be_halved && fills(vgprs, cap / 2))
    }

    /// Estimates the VGPRs spilled at one time. The note's count, `spilled`, includes every store to a reused slot, so
    /// it is limited to what the frame and the AGPRs can hold.
    fn spilled_at_once(&self, spilled: u32) -> u32 {
        let Function { frame, agprs, .. } = self.function;
        if frame.exact {
            spilled.min((frame.value / 4).saturating_add(agprs.value))
        } else {
            spilled
        }
    }

    fn lower_bound(&self, spills: &str, cap: u32, wanted: u32) -> Verdict {
        let (target, launch) = (self.target, self.kernel.launch);
        let most = target.addressable_total_vgprs(launch.wave);
        let threads = target.largest_workgroup(wanted.min(most), launch);
        let bounded = |launch: Launch| Launch {
            max_workgroup_size: threads.min(launch.max_workgroup_size),
            ..launch
        };
        let lifted = target.vgprs_for_launch(bounded(launch));
        let source = format!("__launch_bounds__({threads})");
        let cause = format!(
            "{spills} at the {cap} that groups of {} threads leave it",
            launch.max_workgroup_size
        );
        let real = self.kernel.real_launch();
        let mut verdict = Verdict {
            workgroup_size: Some(threads),
            ..self.lift(
                VerdictKind::LowerLaunchBound,
                &cause,
                source,
                (wanted, lifted),
                bounded(real),
            )
        };
        verdict.notes.push(format!(
            "outside HIP, write `__attribute__((amdgpu_flat_work_group_size(1, {threads})))`"
        ));
        verdict.notes.push("an amdgpu_waves_per_eu or a second argument of __launch_bounds__ keeps the cap, and must go too".to_owned());
        if launch.fixed_size {
            verdict.notes.push(format!(
                "its reqd_work_group_size must come down to {threads} threads too"
            ));
        } else if real.max_workgroup_size > threads {
            verdict.notes.push(format!(
                "no launch may then have more than {threads} threads in a group"
            ));
        }
        verdict
    }

    fn lower_waves(&self, spilled: u32, cap: u32, wanted: u32) -> Verdict {
        let (target, launch) = (self.target, self.kernel.launch);
        // Aim for at most the VGPRs that the launch bound allows, since a compiler ignores a request for fewer waves.
        let bound = target.vgprs_for_launch(launch);
        let (waves, lifted) = (1..=target.max_waves())
            .filter_map(|waves| Some((waves, target.vgprs_for_waves(waves, launch.wave)?)))
            .rfind(|&(_, vgprs)| vgprs >= wanted.min(bound))
            .unwrap_or((1, bound));
        let cause =
            format!("it spills {spilled} VGPRs at a cap of {cap} that its source seems to ask for");
        let real = self.kernel.real_launch();
        let mut verdict = self.lift(
            VerdictKind::LowerWaves,
            &cause,
            attribute(waves),
            (wanted, lifted),
            real,
        );
        verdict.notes.push(
            "it replaces the kernel's amdgpu_waves_per_eu, amdgpu_num_vgpr or second argument of \
             __launch_bounds__"
                .to_owned(),
        );
        verdict
    }

    /// The verdict for a line of `source` that lets the kernel have `lifted` VGPRs.
    fn lift(
        &self,
        kind: VerdictKind,
        cause: &str,
        source: String,
        (wanted, lifted): (u32, u32),
        launch: Launch,
    ) -> Verdict {
        let demand = Demand {
            total_vgprs: lifted,
            ..self.plan.after.demand()
        };
        let (now, waves) = (
            self.waves_now(),
            self.target.occupancy(demand, launch).waves,
        );
        let cost = if waves < now {
            format!("may cost {} of its {now} waves", now - waves)
        } else {
            "costs no wave".to_owned()
        };
        let ends_spills = wanted <= lifted;
        let outlook = if ends_spills {
            "that should end the spills"
        } else {
            "some spills may remain"
        };
        Verdict {
            ends_spills: Some(ends_spills),
            notes: vec![format!(
                "it allows {lifted} registers and {cost}; {outlook}"
            )],
            source: Some(source.clone()),
            ..Verdict::new(kind, waves, format!("{cause}: `{source}`"))
        }
    }

    pub fn waves_now(&self) -> u32 {
        self.plan
            .occupancy(self.target, self.kernel.real_launch())
            .waves
    }
}

pub(super) fn attribute(waves: u32) -> String {
    format!("__attribute__((amdgpu_waves_per_eu({waves})))")
}
