//! Whether the functions that decide a kernel's VGPRs really need them.
//!
//! Liveness costs far more than anything else in an explanation, so an overview spends a fixed
//! amount of it, on the kernels that have the most to gain.

use std::cmp::Reverse;

use super::Depth;
use super::nodes::Nodes;
use crate::image::Image;
use crate::pressure::{Profile, Profiler};
use crate::program::Program;
use crate::report::Kernel;
use crate::report::why::{Cut, Pressure, Resource, Why};

/// How many functions are profiled for each way of gaining a wave.
const PROFILED_CUTS: usize = 16;
/// An overview stops profiling a program after this many bytes of code. The first function is
/// profiled whatever its size.
const OVERVIEW_BYTES: u64 = 128 << 10;
/// The same, where fewer VGPRs would gain no wave.
const OVERVIEW_BYTES_OF_NO_GAIN: u64 = 32 << 10;
/// The points of a plot.
const STRETCHES: usize = 120;

/// Gives the deciding functions' nodes their pressure, and the kernels a sentence about it.
pub(super) fn add(
    kernels: &mut [Kernel],
    nodes: &mut Nodes,
    program: &Program,
    image: &Image,
    depth: Depth,
) {
    if kernels.is_empty() {
        return;
    }
    let Some(mut profiler) = Profiler::new(image) else {
        return;
    };
    let mut kernels = Vec::from_iter(kernels);
    kernels.sort_by_key(|kernel| {
        (
            kernel.occupancy,
            Reverse((kernel.allocated.scratch, kernel.required.vgprs)),
        )
    });
    let mut spent = 0u64;
    for why in kernels.into_iter().filter_map(|kernel| kernel.why.as_mut()) {
        let setter = why.vgprs_set_by();
        let cut = Vec::from_iter(vgpr_cuts(why).map(|cut| cut.node));
        let budget = match depth {
            Depth::Full => u64::MAX,
            Depth::Overview if cut.is_empty() => OVERVIEW_BYTES_OF_NO_GAIN,
            Depth::Overview => OVERVIEW_BYTES,
        };
        for node in setter.into_iter().chain(cut) {
            let Some(function) = nodes.functions[node].map(|id| &program[id]) else {
                continue;
            };
            if nodes.list[node].pressure.is_none() && spent < budget {
                spent = spent.saturating_add(function.code_size);
                nodes.list[node].pressure = profiler.profile(function).map(summarise);
            }
        }

        let sentence = |node: usize| nodes.list[node].pressure.as_ref().map(describe);
        let gain = match why.occupancy.steps.len() {
            1 => "gains a wave",
            _ => "gains a wave, with the other steps",
        };
        let mut unsaid = setter;
        for cut in vgpr_cuts(why) {
            cut.pressure = sentence(cut.node).map(|text| format!("{text}; {} {gain}", cut.to));
            unsaid = unsaid.filter(|&node| node != cut.node);
        }
        if let Some((node, text)) = unsaid.zip(unsaid.and_then(sentence)) {
            let name = if node == why.node {
                "the kernel".to_owned()
            } else {
                format!("`{}`", nodes.list[node].label())
            };
            why.figures[0].notes.insert(0, format!("{name} {text}"));
        }
    }
}

fn vgpr_cuts(why: &mut Why) -> impl Iterator<Item = &mut Cut> {
    why.occupancy
        .steps
        .iter_mut()
        .flat_map(|step| &mut step.ways)
        .flat_map(|way| {
            let cuts = way.items.iter_mut();
            cuts.filter(|cut| cut.resource == Resource::Vgprs)
                .take(PROFILED_CUTS)
        })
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
    Pressure {
        allocated: profile.allocated.vgprs,
        peak: profile.peak.vgprs,
        packed: profile.greedy.vgprs,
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
    format!("allocates {allocated}, at most {peak} live, would pack into {packed}{doubt}")
}
