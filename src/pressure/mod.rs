//! Where a function's registers go: how many are live at each instruction, and how few would do.
//!
//! | Module | Job |
//! | --- | --- |
//! | `code`, `calls` | What each instruction reads and writes, by name or by convention |
//! | `masks`, `lanes` | The control-flow graph of one lane, from what happens to EXEC |
//! | `liveness` | What is live at the ends of each stretch of code |
//! | `upward`, `downward` | The pressure within it, and the values that make it up |
//! | `intervals`, `greedy` | The estimate |
//! | `chains`, `hints` | Matrix chains, and the estimate with each in one place |
//! | `set`, `dataflow` | Sets of registers, and the fixed-point solver over them |
//! | `profile` | The result |

mod calls;
mod chains;
mod code;
mod dataflow;
mod downward;
mod greedy;
mod hints;
mod intervals;
mod lanes;
mod liveness;
mod masks;
mod profile;
mod set;
#[cfg(test)]
mod tests;
mod upward;

use std::fmt::Write;

use rustc_hash::FxHashMap;

pub use profile::{Chain, ChainState, Counts, Maximum, Point, Profile};

use crate::code::Flows;
use crate::image::Image;
use crate::isa::{File, Op};
use crate::program::{Figure, Function};
use calls::{CallEffect, Callees, Convention};
use code::Code;
use downward::Values;
use intervals::Intervals;
use lanes::Lanes;
use liveness::LiveEnds;
use set::{AGPRS, SGPRS, Set, VGPRS};

/// How far down the call graph callees are read. Deeper calls are assumed to follow the calling convention.
const CALL_DEPTH: u32 = 6;

/// Profiles the functions of one image. It caches what it reads of the image's code, so reuse it.
pub(crate) struct Profiler<'i> {
    image: &'i Image<'i>,
    pub flows: Flows<'i>,
    convention: Convention,
    /// Caches each callee's register effects by address and remaining call depth, so query order cannot affect results.
    effects: FxHashMap<(u64, u32), Option<CallEffect>>,
}

impl<'i> Profiler<'i> {
    /// A profiler for the functions of `image`. `None` if the target has no decoder.
    pub fn new(image: &'i Image<'i>) -> Option<Self> {
        image.target.processor.isa().map(|_| Self {
            image,
            flows: Flows::new(image),
            convention: Convention::of(image.target),
            effects: FxHashMap::default(),
        })
    }

    /// Measures the register pressure throughout `function`. `None` if the image has no code for it.
    pub fn profile(&mut self, function: &Function) -> Option<Profile> {
        let address = function.address?;
        let (code, ends) = self.solve(address)?;
        let mut track = upward::track(&code, &ends);
        let values = Values::new(&code, &ends, &track);
        let intervals = Intervals::new(&code, &values, self.image.target);
        let greedy = greedy::estimate(&intervals.all);

        let spare_vgprs = greedy::spare_vgprs(&code, &intervals, greedy);
        let (kept, dropped): (Vec<_>, Vec<_>) = chains::find(&code, &values)
            .into_iter()
            .partition(|(chain, _)| chain.state != ChainState::Incompatible);
        let (mfma_chains, members): (Vec<_>, Vec<_>) = kept.into_iter().unzip();
        let hinted = if members.is_empty() {
            greedy
        } else {
            greedy::estimate(&hints::merged(intervals, &values, &members))
        };
        let mut line = String::new();
        for (point, located) in track.points.iter_mut().zip(&code.flow.instructions) {
            line.clear();
            _ = write!(line, "{}", located.instruction);
            point.text.clone_from(&line);
        }
        let peak = track
            .points
            .iter()
            .map(|point| point.peak)
            .fold(Counts::default(), Counts::max);
        let mut profile = Profile {
            allocated: allocated(function, &code),
            peak,
            greedy,
            hinted,
            spare_vgprs,
            maxima: maxima(&code, &ends, &track.points, peak),
            mfma_chains,
            dropped_mfma_chains: dropped.into_iter().map(|(chain, _)| chain).collect(),
            caveats: caveats(&code, address),
            instructions: track.points,
        };
        if let Some(section) = self.image.input_at(address) {
            make_section_relative(section.range.start, &mut profile);
        }
        Some(profile)
    }

    fn solve(&mut self, address: u64) -> Option<(Code, Vec<LiveEnds>)> {
        let mut code = Code::new(self.flows.at(address)?);
        let callees = self.callees(&code, CALL_DEPTH);
        let definition = self.image.definition_at(address);
        let kernel = definition.and_then(|id| self.image.kernels_of(id).first());
        let preloaded = kernel.map(|kernel| {
            let granted = kernel.granted;
            // One more SGPR, for the scratch wave offset that may follow the preloaded ones.
            let sgprs = SGPRS.take(granted.preloaded_sgprs as usize + 1);
            Set::from_iter(VGPRS.take(granted.preloaded_vgprs as usize).chain(sgprs))
        });
        self.convention
            .apply(&mut code, &callees, preloaded.unwrap_or(Set::EMPTY));
        let ends = liveness::ends(&code, &Lanes::new(&code), preloaded.unwrap_or(Set::ALL));
        Some((code, ends))
    }

    fn callees(&mut self, code: &Code, depth: u32) -> Callees {
        let calls = code.flow.instructions.iter().enumerate();
        let known = calls.filter_map(|(step, call)| {
            let effects = call.callees.iter().map(|&at| self.effect(at, depth));
            Some((step, effects.reduce(|a, b| Some(a?.or(b?)))??))
        });
        known.collect()
    }

    fn effect(&mut self, address: u64, depth: u32) -> Option<CallEffect> {
        let below = depth.checked_sub(1)?;
        if let Some(&effect) = self.effects.get(&(address, depth)) {
            return effect;
        }
        let flow = self.flows.at(address);
        let flow = flow.filter(|flow| flow.unknown_encoding.is_none());
        let effect = flow.map(Code::new).map(|code| {
            let callees = self.callees(&code, below);
            self.convention.effect_of(code, &callees)
        });
        self.effects.insert((address, depth), effect);
        effect
    }
}

/// The registers that the function takes without its callees. An inexact count is raised to the highest register that
/// `code` names, because it may have been counted at a different wave size from the one used to decode `code`.
fn allocated(function: &Function, code: &Code) -> Counts {
    let named = code.named.extent();
    let count = |figure: Figure, named: u32| {
        if figure.exact {
            figure.value
        } else {
            figure.value.max(named)
        }
    };
    Counts {
        vgprs: count(function.vgprs, named.vgprs),
        agprs: count(function.agprs, named.agprs),
        sgprs: count(function.sgprs, named.sgprs),
    }
}

fn maxima(code: &Code, ends: &[LiveEnds], points: &[Point], mut peak: Counts) -> Vec<Maximum> {
    let files = [
        ("vgprs", File::Vgpr, VGPRS),
        ("agprs", File::Agpr, AGPRS),
        ("sgprs", File::Sgpr, SGPRS),
    ];
    let maxima = files.into_iter().filter_map(|(name, file, all)| {
        let count = Some(*peak.of(file)).filter(|&count| count > 0)?;
        let is_peak = |mut counts: Counts| *counts.of(file) == count;
        let step = points.iter().position(|point| is_peak(point.peak))?;
        let moments = upward::around(code, ends, step)?.during;
        let live = moments.into_iter().find(|live| is_peak(live.counts()))?;
        Some(Maximum {
            file: name,
            address: points[step].address,
            count,
            live: (live & all.collect()).spelled(),
        })
    });
    maxima.collect()
}

fn caveats(code: &Code, start: u64) -> Vec<String> {
    let instructions = || code.flow.instructions.iter().map(|at| &at.instruction);
    let mut caveats = Vec::from_iter(code.flow.unknown_encoding.map(|address| {
        let offset = address.wrapping_sub(start);
        format!(
            "the instruction at offset {offset:#x} is unknown, and what follows it is not counted"
        )
    }));
    if instructions().any(|at| matches!(at.op(), Op::RelativeVgpr | Op::RelativeSgpr)) {
        caveats.push("it indexes registers at run time, and only the base is seen".to_owned());
    }
    if instructions().any(|at| at.has_open_ended_address()) {
        caveats.push("its image instructions do not show all their address registers".to_owned());
    }
    caveats
}

/// Turns the addresses that an image gave to a relocatable section back into offsets.
fn make_section_relative(section: u64, profile: &mut Profile) {
    let chains = profile
        .mfma_chains
        .iter_mut()
        .chain(&mut profile.dropped_mfma_chains);
    profile
        .instructions
        .iter_mut()
        .map(|point| &mut point.address)
        .chain(profile.maxima.iter_mut().map(|most| &mut most.address))
        .chain(chains.flat_map(|chain| &mut chain.instructions))
        .for_each(|address| *address = address.wrapping_sub(section));
}
