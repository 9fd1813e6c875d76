//! What it takes to fit one more wave.
//!
//! Occupancy is the least of what VGPRs, SGPRs and LDS each allow, so every resource that allows no extra wave must
//! shrink. A kernel's register count is the maximum over its functions, so every function that exceeds the limit must
//! shrink. And a descriptor that holds more than the code needs must be tightened, since it is never lowered unasked.

use std::cmp::Reverse;

use super::Subject;
use super::figures::own;
use crate::plan::{Plan, Policy};
use crate::program::Resource;
use crate::report::why::{Cut, Listed, Occupancy, Step};
use crate::target::{Demand, Launch, Limiter, Target};

pub(super) fn advise(subject: &Subject) -> Occupancy {
    let (target, launch) = (subject.program.target, subject.kernel.real_launch());
    let demand = subject.plan.after.demand();
    let now = subject.plan.occupancy(target, launch);
    let waves_with = |demand| target.occupancy(demand, launch).waves;

    // Try every higher wave count: work-groups must fit whole, which may rule out one count but allow the next.
    let next =
        (now.waves + 1..=target.max_waves()).find_map(|waves| next_demand(subject, demand, waves));
    // If LDS limits occupancy, ignore the compiler's register padding, since that shrinks along with the LDS.
    let need = &subject.plan.need;
    let follow_lds = now.limiter == Limiter::Lds;
    let (vgprs, sgprs) = if follow_lds {
        (target.total_vgprs(need.vgprs, need.agprs), need.sgprs)
    } else {
        (u32::MAX, u32::MAX)
    };
    let steps_to = |next: Demand| -> Vec<Step> {
        let steps = [
            (next.total_vgprs < demand.total_vgprs.min(vgprs))
                .then(|| vector_step(subject, next.total_vgprs)),
            (next.total_sgprs < demand.total_sgprs.min(sgprs))
                .then(|| scalar_step(subject, next.total_sgprs)),
            (next.lds < demand.lds).then(|| lds_step(demand, next, vgprs)),
        ];
        steps.into_iter().flatten().collect()
    };
    let mut steps = next.map_or(Vec::new(), steps_to);
    // Work out the tightened descriptor: it drops to the real need, and so may gain several waves at once.
    let tightened = if steps.iter().any(|step: &Step| step.tighten) {
        let Subject {
            program,
            solution,
            kernel,
            share,
            ..
        } = subject;
        Plan::new(program, solution, solution, kernel, share, Policy::Tighten)
            .after
            .demand()
    } else {
        demand
    };
    let next_waves = next.map(|next| {
        waves_with(Demand {
            total_vgprs: next.total_vgprs.min(tightened.total_vgprs),
            total_sgprs: next.total_sgprs.min(tightened.total_sgprs),
            ..next
        })
    });
    // If tightening gains several waves, the steps must give the limits for that many.
    let further = next_waves.and_then(|waves| next_demand(subject, demand, waves));
    if let Some(further) = further.filter(|_| steps.iter().any(|step| step.tighten)) {
        steps = steps_to(further);
    }
    let message = headline(next_waves, now.limiter, &steps, launch);
    Occupancy {
        max_waves: target.max_waves(),
        registers: demand.total_vgprs,
        stairs: stairs(target, launch),
        otherwise: waves_with(Demand {
            total_vgprs: 0,
            ..demand
        }),
        next_waves,
        message,
        steps,
        verdict: None,
    }
}

/// Each VGPR count at which occupancy steps, with the most waves that it allows.
fn stairs(target: Target, launch: Launch) -> Vec<(u32, u32)> {
    let mut stairs = Vec::from_iter(
        (1..=target.max_waves())
            .rev()
            .filter(|&waves| target.in_whole_groups(waves, launch) == waves)
            .filter_map(|waves| Some((target.vgprs_for_waves(waves, launch.wave)?, waves))),
    );
    stairs.dedup_by_key(|&mut (registers, _)| registers);
    stairs
}

fn headline(next_waves: Option<u32>, limiter: Limiter, steps: &[Step], launch: Launch) -> String {
    match (next_waves, limiter) {
        (Some(waves), _) => {
            let limiters = Vec::from_iter(steps.iter().map(|step| step.resource.title()));
            let all = if steps.len() > 1 { " all of this" } else { "" };
            format!(
                "limited by {}; for {waves} waves it takes{all}:",
                limiters.join(" and ")
            )
        }
        (None, Limiter::Hardware) => "every wave slot is in use".to_owned(),
        (None, Limiter::WorkgroupSize) => format!(
            "limited by work-group size: groups of {} threads leave slots over, whatever shrinks",
            launch.max_workgroup_size
        ),
        (None, Limiter::Lds) => format!(
            "limited by the {} bytes of LDS that the launch adds",
            launch.dynamic_lds
        ),
        (None, _) => "limited by the SGPRs that this GPU makes every kernel ask for".to_owned(),
    }
}

/// `demand`, with each resource that does not allow `waves` lowered to the most that does.
fn next_demand(subject: &Subject, demand: Demand, waves: u32) -> Option<Demand> {
    let (target, launch) = (subject.program.target, subject.kernel.real_launch());
    // Keep the present LDS size if it allows `waves`. It may do so even if it exceeds `lds_for_waves`, because
    // occupancy does not always fall as LDS grows.
    let lds_alone = Demand {
        lds: demand.lds,
        ..Demand::default()
    };
    let lds = if target.occupancy(lds_alone, launch).waves >= waves {
        demand.lds
    } else {
        target.lds_for_waves(waves, launch)?
    };
    let mut next = Demand {
        total_vgprs: demand
            .total_vgprs
            .min(target.vgprs_for_waves(waves, launch.wave)?),
        lds,
        ..demand
    };
    if target.occupancy(next, launch).waves < waves {
        next.total_sgprs = target.sgprs_for_waves(waves)?;
    }
    (target.occupancy(next, launch).waves >= waves).then_some(next)
}

fn vector_step(subject: &Subject, limit: u32) -> Step {
    let (target, plan) = (subject.program.target, subject.plan);
    let (vgprs, agprs) = (plan.need.vgprs, plan.need.agprs);
    let required = target.total_vgprs(vgprs, agprs);
    let shared = target.unified_register_file() && agprs > 0;
    let mut ceilings = match (required > limit, shared) {
        (false, _) => Vec::new(),
        (true, false) => vec![(limit, limit)],
        (true, true) => splits(subject, limit),
    };
    ceilings.sort_by_key(|&(v, a)| {
        vgprs
            .saturating_sub(v)
            .saturating_add(agprs.saturating_sub(a))
    });
    let ways = ceilings
        .into_iter()
        .map(|(v, a)| cuts(subject, &[(Resource::Vgprs, v), (Resource::Agprs, a)]))
        .collect();

    let wave = plan.need.wave;
    let rounded = |total| target.vgprs_in_blocks(target.vgpr_blocks(total, wave), wave);
    let kernel = &subject.program[subject.kernel.function];
    let counts = RoundedCounts {
        before: plan.before.granted.total_vgprs,
        after: plan.after.granted.total_vgprs,
        needed: rounded(required),
        kernel: rounded(target.total_vgprs(kernel.vgprs.value, kernel.agprs.value)),
    };
    let what = if shared {
        "VGPRs and AGPRs together"
    } else {
        "VGPRs"
    };
    let mut step = register_step(subject, (Resource::Vgprs, what), counts, required, limit);
    step.ways = ways;
    if shared && required > limit {
        let note =
            format!("they share one file: {vgprs} VGPRs, rounded up to 4, and {agprs} AGPRs");
        step.notes.insert(0, note);
    }
    step
}

/// The most VGPRs and AGPRs that fit `limit` in a shared file, cutting one kind alone if possible.
fn splits(subject: &Subject, limit: u32) -> Vec<(u32, u32)> {
    let (target, need) = (subject.program.target, &subject.plan.need);
    // Even a kernel with no VGPRs has its AGPRs after a first block.
    let fits = |vgprs: u32, agprs| target.total_vgprs(vgprs.max(1), agprs) <= limit;
    let fewer_vgprs = (1..=limit)
        .rfind(|&v| fits(v, need.agprs))
        .map(|v| (v, need.agprs));
    let fewer_agprs = (0..=limit)
        .rfind(|&a| fits(need.vgprs, a))
        .map(|a| (need.vgprs, a));
    let mut splits = Vec::from_iter(fewer_vgprs.into_iter().chain(fewer_agprs));
    if splits.is_empty() {
        let vgprs = (1..=limit).rfind(|&v| fits(v, limit / 2)).unwrap_or(0);
        splits.push((vgprs, limit / 2));
    }
    splits
}

fn scalar_step(subject: &Subject, limit: u32) -> Step {
    let (target, plan) = (subject.program.target, subject.plan);
    let required = plan.need.sgprs;
    let extra = subject.extra_sgprs();
    let rounded = |total| {
        target
            .sgpr_blocks(total)
            .and_then(|field| target.sgprs_in_blocks(field))
    };
    let kernel = subject.program[subject.kernel.function].sgprs.value;
    let counts = RoundedCounts {
        before: plan.before.demand().total_sgprs,
        after: plan.after.demand().total_sgprs,
        needed: rounded(required).unwrap_or(required),
        kernel: rounded(kernel.saturating_add(extra)).unwrap_or(kernel),
    };
    let mut step = register_step(subject, (Resource::Sgprs, "SGPRs"), counts, required, limit);
    if required > limit {
        let numbered = limit.saturating_sub(extra);
        step.ways
            .push(cuts(subject, &[(Resource::Sgprs, numbered)]));
        let note = format!("VCC and the like take {extra}, which leaves {numbered} numbered ones");
        step.notes.insert(0, note);
    }
    step
}

/// Counts of one kind of register, rounded up to the descriptor's granule.
struct RoundedCounts {
    before: u32,
    after: u32,
    needed: u32,
    /// What the kernel would need without its callees.
    kernel: u32,
}

fn register_step(
    subject: &Subject,
    (resource, what): (Resource, &str),
    counts: RoundedCounts,
    required: u32,
    limit: u32,
) -> Step {
    let padded = counts.after > counts.needed;
    // With an indirect call, advise tightening even if the descriptor equals today's need: the compiler writes the
    // module's maximum register count there, which may stay the same when the callees shrink.
    let graph = &subject.solution.graph;
    let mut reached = subject.reach.nodes.iter();
    let pointers = reached.any(|&node| graph.function(node).is_none())
        || subject.is_brief && graph.has_indirect_calls();
    let held = pointers && counts.before > limit.max(counts.kernel);
    let tighten = subject.plan.need.calls && (padded || held);

    let allocated = counts.after;
    let mut notes = Vec::new();
    if tighten {
        notes.push(if required > limit {
            format!(
                "link or patch with --tighten as well, or the descriptor may keep its {allocated}"
            )
        } else {
            "link or patch with --tighten, which lowers the descriptor".to_owned()
        });
        notes.extend((!subject.usage().is_exact()).then(|| {
            "--tighten needs every figure below the kernel to be exact; supply those that are lower bounds first"
                .to_owned()
        }));
    } else if padded {
        notes.push(format!(
            "its compiler or author asked for {allocated}, and --tighten leaves a kernel that calls \
             nothing as written; LDS, a launch bound or amdgpu_waves_per_eu make a compiler pad"
        ));
    }
    let message = if required > limit {
        format!("at most {limit} {what}; it needs {required}")
    } else {
        format!(
            "at most {limit} {what}; the code needs only {required}, but the descriptor holds {allocated}"
        )
    };
    Step {
        resource,
        allocated,
        required,
        limit,
        tighten,
        message,
        ways: Vec::new(),
        notes,
    }
}

fn lds_step(demand: Demand, next: Demand, unpadded_vgprs: u32) -> Step {
    let (lds, limit) = (demand.lds, next.lds);
    let is_padded = (unpadded_vgprs..demand.total_vgprs).contains(&next.total_vgprs);
    let padding = is_padded.then(|| {
        format!(
            "the descriptor's {} VGPRs are padding, which goes with the LDS unless \
             amdgpu_waves_per_eu asks for it",
            demand.total_vgprs
        )
    });
    Step {
        resource: Resource::Lds,
        allocated: lds,
        required: lds,
        limit,
        tighten: false,
        message: format!(
            "at most {limit} bytes of LDS, {} fewer than its {lds}",
            lds - limit
        ),
        ways: Vec::new(),
        notes: Vec::from_iter(padding),
    }
}

/// Every function that uses more registers than one of the limits in `ceilings`, largest first.
fn cuts(subject: &Subject, ceilings: &[(Resource, u32)]) -> Listed<Cut> {
    let mut above = Vec::new();
    for id in subject.functions() {
        for &(resource, to) in ceilings {
            let from = own(&subject.program[id], resource);
            above.extend((from.value > to).then_some((id, resource, from, to)));
        }
    }
    above.sort_by_key(|&(id, _, from, to)| (Reverse(from.value - to), &subject.program[id].name));
    Listed::of(above, subject.most(), |(id, resource, from, to)| Cut {
        node: subject.nodes.index(id),
        function: subject.program[id].name.to_string(),
        resource,
        from: from.value,
        to,
        pressure: None,
        message: format!(
            "shrink {} by {}{} {}, from {} to {to}",
            subject.name(id),
            if from.exact { "" } else { "at least " },
            from.value - to,
            resource.title(),
            from.value
        ),
    })
}
