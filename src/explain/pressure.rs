//! Whether the functions that decide a kernel's VGPRs really need them.

use crate::pressure::{Profile, Profiler};
use crate::program::Function;
use crate::program::Resource;
use crate::report::CodeObject;
use crate::report::why::{Cut, Pressure, Why};

/// How many functions are profiled for each way of gaining a wave.
const PROFILED_CUTS: usize = 16;
/// The number of points in a pressure plot.
const STRETCHES: usize = 120;

/// Profiles the functions that decide the chosen kernels' VGPRs, and adds a sentence about each. `functions` is indexed
/// by node, with `None` for a set of pointer targets.
pub(super) fn add(
    object: &mut CodeObject,
    chosen: &[usize],
    functions: &[Option<&Function>],
    profiler: &mut Profiler,
) {
    let nodes = &mut object.graph;
    for &index in chosen {
        let spills = object.kernels[index].spills.unwrap_or_default();
        let Some(why) = &mut object.kernels[index].why else {
            continue;
        };
        let (setter, spiller) = (why.vgprs_set_by(), (spills.vgprs > 0).then_some(why.node));
        for node in setter
            .into_iter()
            .chain(spiller)
            .chain(cuts(why).map(|cut| cut.node))
        {
            if let (Some(Some(function)), None) = (functions.get(node), &nodes[node].pressure) {
                nodes[node].pressure = profiler.profile(function).map(summarise);
            }
        }

        let sentence = |node: usize| nodes[node].pressure.as_ref().map(describe);
        let gain = match why.occupancy.steps.len() {
            1 => "gains a wave",
            _ => "gains a wave, with the other steps",
        };
        let mut unsaid = setter;
        for cut in cuts(why).filter(|cut| cut.resource == Resource::Vgprs) {
            cut.pressure = sentence(cut.node).map(|text| format!("{text}; {} {gain}", cut.to));
            unsaid = unsaid.filter(|&node| node != cut.node);
        }
        if let Some((node, text)) = unsaid.zip(unsaid.and_then(sentence)) {
            let name = if node == why.node {
                "the kernel".to_owned()
            } else {
                format!("`{}`", nodes[node].label())
            };
            why.figures[0].notes.insert(0, format!("{name} {text}"));
        }
    }
}

fn cuts(why: &mut Why) -> impl Iterator<Item = &mut Cut> {
    why.occupancy
        .steps
        .iter_mut()
        .flat_map(|step| &mut step.ways)
        .flat_map(|way| way.items.iter_mut().take(PROFILED_CUTS))
}

fn summarise(profile: Profile) -> Pressure {
    let points = &profile.instructions;
    let stretches = points.len().min(STRETCHES);
    let peak_of = |stretch: usize| {
        let [start, end] = [stretch, stretch + 1].map(|edge| edge * points.len() / stretches);
        points[start..end]
            .iter()
            .fold(0, |most, point| most.max(point.peak.vgprs))
    };
    let packed = profile.greedy.min(profile.allocated);
    Pressure {
        allocated: profile.allocated.vgprs,
        peak: profile.peak.vgprs,
        packed: packed.vgprs,
        peak_of_each: profile.peak,
        packed_of_each: packed,
        spare_vgprs: profile.spare_vgprs,
        instructions: points.len(),
        profile: (0..stretches).map(peak_of).collect(),
        approximate: !profile.caveats.is_empty(),
    }
}

fn describe(pressure: &Pressure) -> String {
    let Pressure {
        allocated,
        peak,
        packed,
        ..
    } = pressure;
    let doubt = if pressure.approximate {
        " (as far as its code shows)"
    } else {
        ""
    };
    let packing = if packed < allocated {
        format!("would pack into {packed}")
    } else {
        "would pack no tighter".to_owned()
    };
    format!("allocates {allocated}, at most {peak} live, {packing}{doubt}")
}
