//! Whether one more wave is worth asking a compiler for, and the line of source that asks.
//!
//! `amdgpu_waves_per_eu(N)` caps a kernel's VGPRs and SGPRs at what N waves leave, so it gains the
//! wave at any price. The repacking estimate tells whether the price is a spill.

use super::diagnostics::WithoutDiagnostics;
use super::spills::{Spiller, attribute};
use crate::elf::hidden::HiddenSet;
use crate::plan::{Analysis, Plan, Policy};
use crate::pressure::Counts;
use crate::program::Kernel;
use crate::program::Resource;
use crate::report::CodeObject;
use crate::report::why::{Node, Occupancy, Pressure, Step, Verdict, VerdictKind};
use crate::target::Demand;

/// A kernel at most this many VGPRs above a wave's limit is assumed to have been aimed at that limit already, so the
/// verdict is only "may fit". Among generated kernels that repacked with room to spare, four in ten such near misses
/// spilled under the attribute, and hardly any others did.
const NEAR_MISS: u32 = 3;

/// Whether the code is likely to fit one lower register limit, or several. With several, the worst outlook decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outlook {
    Packs,
    /// The values fit, but without the spare registers that a compiler needs, or the kernel is a `NEAR_MISS`.
    Barely,
    /// The live values are within the register limit, but the repacking estimate is over it.
    Tight,
    Unknown,
    Spills,
    /// An overview has left out some function or its estimate, so the outlook could be any of the others.
    NotWorkedOut,
}

struct VerdictInputs<'c> {
    analysis: &'c Analysis<'c>,
    nodes: &'c [Node],
    /// The kernel's own index in `nodes`.
    own: usize,
    /// Whether the steps may leave out functions that must shrink too.
    is_brief: bool,
    /// Whether this is for a report on all kernels, which lacks some register estimates that `why` would make.
    is_overview: bool,
    kernel: &'c Kernel<'c>,
    plan: &'c Plan,
}

/// Gives each chosen kernel a verdict from the register pressure of its nodes. With `is_overview`, some machine code
/// was not profiled, so a verdict either equals that of `why` or says that it was not worked out.
pub(super) fn add(
    object: &mut CodeObject,
    chosen: &[usize],
    analysis: &Analysis,
    is_overview: bool,
) {
    let without_diagnostics = WithoutDiagnostics::new(analysis);
    let selected = Vec::from_iter(
        analysis
            .kernels()
            .filter(|(_, plan)| plan.policy != Policy::Keep),
    );
    for &index in chosen {
        let (Some(why), Some(&(kernel, plan))) =
            (&mut object.kernels[index].why, selected.get(index))
        else {
            continue;
        };
        let spiller = Spiller {
            target: analysis.program.target,
            kernel,
            function: &analysis.program[kernel.function],
            callee: (analysis
                .solution
                .usage(kernel.function)
                .peak(Resource::SpilledVgprs)
                .set_by)
                .map(|id| &analysis.program[id]),
            live_vgprs: object.graph[why.node].pressure.as_ref().map(|it| it.peak),
            plan,
        };
        let case = VerdictInputs {
            analysis,
            nodes: &object.graph,
            own: why.node,
            is_brief: why.brief,
            is_overview,
            kernel,
            plan,
        };
        let occupancy = &mut why.occupancy;
        let is_provisional = is_overview
            && spiller.live_vgprs.is_none()
            && kernel.spills().is_some_and(|it| it.vgprs > 0);
        let against_spills = is_provisional
            .then(|| not_worked_out(spiller.waves_now()))
            .or_else(|| spiller.verdict());
        if against_spills.is_some() {
            withdraw_cuts(occupancy);
        }
        occupancy.verdict = (without_diagnostics.verdict(kernel, plan))
            .or(against_spills)
            .or_else(|| case.verdict(occupancy));
        if let Some(verdict) = &mut occupancy.verdict
            && matches!(
                verdict.kind,
                VerdictKind::MayFit | VerdictKind::WillProbablySpill
            )
            && case.may_print_inline()
        {
            let note = "it declares the hostcall buffer, so an inlined printf, assert or malloc may be what takes the registers";
            verdict.notes.insert(0, note.to_owned());
        }
    }
}

fn not_worked_out(waves: u32) -> Verdict {
    Verdict::new(
        VerdictKind::NotWorkedOut,
        waves,
        "not worked out here".to_owned(),
    )
}

/// Removes the advice to use fewer VGPRs, for a kernel that already spills for lack of them.
fn withdraw_cuts(occupancy: &mut Occupancy) {
    for step in &mut occupancy.steps {
        if step.resource == Resource::Vgprs && step.required > step.limit {
            step.ways.clear();
            step.notes = vec!["it spills already, and would spill more with fewer".to_owned()];
        }
    }
}

impl VerdictInputs<'_> {
    /// Whether the kernel declares the hostcall buffer but makes no calls. Optimised code does so only if it uses it.
    fn may_print_inline(&self) -> bool {
        let note = self.kernel.notes.last().filter(|_| !self.plan.need.calls);
        let block = note.and_then(|it| {
            it.arguments
                .hidden_block(self.analysis.program.target.version)
                .ok()
        });
        block.is_some_and(|block| block.declared.meets(HiddenSet::HOSTCALL))
    }

    fn verdict(&self, occupancy: &Occupancy) -> Option<Verdict> {
        let waves = occupancy.next_waves?;
        let (lds, registers): (Vec<_>, Vec<_>) = occupancy
            .steps
            .iter()
            .partition(|step| step.resource == Resource::Lds);
        let bytes = lds
            .first()
            .map_or(self.plan.after.demand().lds, |step| step.limit);
        let for_registers =
            (!registers.is_empty()).then(|| self.for_registers(&registers, bytes, waves));
        let Some(lds) = lds.first() else {
            return for_registers;
        };
        let message = format!(
            "no attribute gains a wave until its LDS is cut to {} bytes",
            lds.limit
        );
        let mut verdict = Verdict::new(VerdictKind::ShrinkLds, waves, message);
        if let Some(then) = for_registers {
            verdict.notes.push(format!("after that, {}", then.message));
            verdict.notes.extend(then.notes);
            (verdict.source, verdict.callee_flags) = (then.source, then.callee_flags);
        }
        Some(verdict)
    }

    /// The verdict on the register steps, for a kernel that has, or will have, `lds` bytes of LDS.
    fn for_registers(&self, steps: &[&Step], lds: u32, waves: u32) -> Verdict {
        if steps
            .iter()
            .all(|step| step.tighten && step.required <= step.limit)
        {
            let message = "no source need change: link or patch with `--tighten`".to_owned();
            return Verdict::new(VerdictKind::Tighten, waves, message);
        }
        let outlook = steps.iter().map(|step| self.outlook(step)).max();
        let doubts = self.doubts(lds, waves);
        let (kind, headline, reason) = match outlook.unwrap_or(Outlook::Unknown) {
            Outlook::NotWorkedOut => return not_worked_out(waves),
            Outlook::Packs if doubts.is_empty() => (VerdictKind::Fits, "fits:", None),
            Outlook::Packs => (VerdictKind::MayFit, "may fit:", None),
            Outlook::Barely => (
                VerdictKind::MayFit,
                "may fit:",
                Some("it packs, but so near the limit a compiler often spills a little"),
            ),
            Outlook::Tight => (
                VerdictKind::WillProbablySpill,
                "will probably spill with",
                Some("the live values are few enough, but repacking alone does not get there"),
            ),
            Outlook::Spills => (
                VerdictKind::WillProbablySpill,
                "will probably spill with",
                Some(
                    "more values are live at once than there would be registers; change the code first",
                ),
            ),
            Outlook::Unknown => (
                VerdictKind::Unknown,
                "nothing tells whether it would spill with",
                None,
            ),
        };
        let source = attribute(waves);
        let mut verdict = Verdict::new(kind, waves, format!("{headline} `{source}`"));
        verdict.source = Some(source);
        verdict.notes.extend(reason.map(str::to_owned));
        if kind == VerdictKind::MayFit {
            verdict.notes.extend(doubts.into_iter().map(str::to_owned));
        }
        if matches!(kind, VerdictKind::Fits | VerdictKind::MayFit) {
            verdict.notes.push(
                "it must replace any amdgpu_waves_per_eu or second argument of __launch_bounds__"
                    .to_owned(),
            );
        }
        self.reach_callees(steps, &mut verdict);
        verdict
    }

    fn outlook(&self, step: &Step) -> Outlook {
        let spills = self.kernel.spills().unwrap_or_default();
        let spilled = match step.resource {
            Resource::Sgprs => spills.sgprs,
            _ => spills.vgprs,
        };
        let missing = if self.is_overview {
            Outlook::NotWorkedOut
        } else {
            Outlook::Unknown
        };
        let of_cuts = cut_nodes(step).map(|node| match &self.nodes[node].pressure {
            _ if node == self.own && spilled > 0 => Outlook::Spills,
            Some(pressure) => self.outlook_of(pressure, step),
            None => missing,
        });
        // An earlier pass of the overview, made without pressure data, may have called `withdraw_cuts`.
        let is_withdrawn = step.ways.is_empty() && step.required > step.limit;
        let left_out =
            is_withdrawn || self.is_brief || step.ways.iter().any(|way| way.left_out > 0);
        of_cuts
            .chain(left_out.then_some(missing))
            .max()
            .unwrap_or(Outlook::Packs)
    }

    fn outlook_of(&self, pressure: &Pressure, step: &Step) -> Outlook {
        let target = self.analysis.program.target;
        let fits = |counts: Counts| {
            let total = match step.resource {
                // Always count VCC and the like: a compiler reserves them before it knows whether they are used.
                Resource::Sgprs => counts.sgprs.saturating_add(target.extra_sgprs(true, true)),
                _ => target.total_vgprs(counts.vgprs, counts.agprs),
            };
            total <= step.limit
        };
        let mut with_spare = pressure.packed_of_each;
        with_spare.vgprs += pressure.spare_vgprs;
        if with_spare.agprs > 0 {
            with_spare.agprs += pressure.spare_vgprs;
        }
        let is_near_miss =
            step.resource == Resource::Vgprs && step.required <= step.limit + NEAR_MISS;
        if !fits(pressure.peak_of_each) {
            Outlook::Spills
        } else if !fits(pressure.packed_of_each) {
            Outlook::Tight
        } else if pressure.approximate {
            Outlook::Unknown
        } else if !fits(with_spare) || is_near_miss {
            Outlook::Barely
        } else {
            Outlook::Packs
        }
    }

    /// The reasons why the wave may not be gained even though the registers would fit.
    fn doubts(&self, lds: u32, waves: u32) -> Vec<&'static str> {
        let target = self.analysis.program.target;
        let lds_alone = Demand {
            lds,
            ..Demand::default()
        };
        let doubts = [
            (
                self.plan.need.calls,
                "the estimate leaves out that calls tie values to certain registers, and that clang 19 gives code with calls only half of a file shared with AGPRs",
            ),
            (
                self.plan.need.dynamic_lds && self.kernel.expected.dynamic_lds.is_none(),
                "the LDS that its launch adds may allow fewer waves; give it with --dynamic-lds",
            ),
            (
                self.kernel.spills().is_none(),
                "its note has no spill counts, so it may not come from a compiler",
            ),
            (
                target.occupancy(lds_alone, self.kernel.launch).waves < waves,
                "a compiler ignores the request while the kernel's LDS and launch bound seem to allow fewer waves",
            ),
        ];
        Vec::from_iter(
            doubts
                .into_iter()
                .filter_map(|(holds, doubt)| holds.then_some(doubt)),
        )
    }

    /// Adds advice for callees. Only kernels take the attribute; LLVM propagates it to a callee if it sees every call.
    fn reach_callees(&self, steps: &[&Step], verdict: &mut Verdict) {
        let mut cut = steps.iter().flat_map(|step| cut_nodes(step));
        if cut.all(|node| node == self.own) {
            return;
        }
        let flags = format!(
            "-Xclang -default-function-attr -Xclang amdgpu-waves-per-eu={}",
            verdict.waves
        );
        verdict.notes.extend([
            "it reaches a callee only if that is static or linked by LTO, is never called through a \
             pointer, and all its kernels have the line"
                .to_owned(),
            format!("otherwise compile the callee's file with `{flags}`, which caps every function in it"),
        ]);
        verdict.callee_flags = Some(flags);
    }
}

/// The functions that exceed a step's register limit, in any of the step's alternative `ways`.
fn cut_nodes(step: &Step) -> impl Iterator<Item = usize> {
    step.ways
        .iter()
        .flat_map(|way| &way.items)
        .map(|cut| cut.node)
}
