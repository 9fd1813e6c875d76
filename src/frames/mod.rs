//! Splits a function's frame into saved registers, spills, and the rest, from its machine code.
//!
//! A code object records spills only for kernels, and only as a count. So this is a heuristic, and it never sizes a
//! descriptor. It assumes LLVM's layout: arrays and objects lie low in a frame, and spill slots above them. A spill slot
//! is stored to and loaded at constant offsets, and nothing else reaches it. So the spills are the run of such slots at
//! the top of the frame. For example, a frame of 96 bytes with an indexed array below 64 and eight such slots from there
//! on has 32 bytes of spills.
//!
//! Elements of an array, or an object that a callee fills in, can look the same. Where there may be such a thing, the
//! run counts only if the function has used up its VGPRs, and the result is marked as an estimate.
//!
//! | File | Job |
//! | --- | --- |
//! | `traffic` | What the instructions store and load, and whose values those are |

mod traffic;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use crate::code::{ControlFlow, Survey};
use crate::elf::note::Spills;
use crate::graph::{Components, Edges};
use crate::image::Image;
use crate::parallel;
use crate::program::{FrameUse, Function, Program, SpillSite};
use crate::target::{Launch, MAX_WORKGROUP_SIZE, Target};
use traffic::{SLOT, Traffic};

/// The bytes that alignment and a compiler's emergency slot may leave unused between two parts of a frame.
const PADDING: u32 = 16;
/// A function that spills may still end this many VGPRs below its limit, through alignment and reserved registers.
pub(crate) const UNUSED_AT_A_CAP: u32 = 3;
/// The smallest VGPR limit that any occupancy imposes.
const LOWEST_CAP: u32 = 24;
/// Code often names the last few elements of an array by constants, and seldom more than so many.
const ARRAY_TAIL: usize = 4;

/// Whether a function has a frame or AGPRs, and so a place to spill VGPRs to.
pub(crate) fn has_room_for_spills(function: &Function) -> bool {
    function.frame.value > 0 || function.agprs.value > 0
}

/// Gives each callee that has a frame or AGPRs its [`FrameUse`].
pub(crate) fn examine_callees(program: &mut Program, image: &Image) {
    let may_spill = |function: &Function| !function.is_kernel && has_room_for_spills(function);
    let is_needed = program.functions.iter().any(may_spill);
    let Some(survey) = is_needed.then(|| Survey::of(image)).flatten() else {
        return;
    };
    // A callee is compiled for the launch bound of its kernels, or for the default one where its compiler cannot see them.
    let launches = program.kernels.iter().flat_map(|kernel| {
        [
            kernel.launch,
            Launch {
                max_workgroup_size: MAX_WORKGROUP_SIZE,
                ..kernel.launch
            },
        ]
    });
    let caps = BTreeSet::from_iter(launches.map(|launch| program.target.vgprs_for_launch(launch)));
    let uses = parallel::map(program.functions.len(), |index| {
        let function = Some(&program.functions[index]).filter(|it| may_spill(it))?;
        let flow = survey.control_flow(function.address?)?;
        Some(Box::new(examine(
            &flow,
            function,
            Evidence::LaunchCaps(&caps),
            program.target,
        )))
    });
    for (function, frame_use) in program.functions.iter_mut().zip(uses) {
        function.frame_use = frame_use;
    }
}

/// What tells whether a function had a reason to spill.
#[derive(Clone, Copy)]
pub(crate) enum Evidence<'e> {
    /// The counts in a kernel's note.
    Note(Spills),
    /// The VGPR limits, one of which a callee was compiled under, that the program's work-group size bounds impose.
    LaunchCaps(&'e BTreeSet<u32>),
}

pub(crate) fn examine(
    flow: &ControlFlow,
    function: &Function,
    evidence: Evidence,
    target: Target,
) -> FrameUse {
    let frame = function.frame.value;
    let traffic = Traffic::of(flow, function.is_kernel, frame);
    // A callee's array shows as an escape of its stack pointer. A kernel's may be addressed by any plain number.
    let is_all_seen = !function.is_kernel && !flow.stack_escapes && flow.unknown_encoding.is_none();
    // A realigned frame has its padding on top.
    let highest = traffic
        .slots
        .last_key_value()
        .filter(|_| traffic.is_realigned);
    let top = highest.map_or(frame, |(offset, _)| offset + SLOT);
    let (mut run, bottom) =
        run_at_the_top(&traffic, top, if is_all_seen { frame } else { PADDING });
    let is_estimate = !is_all_seen && (!function.is_kernel || bottom > PADDING);
    let (most_slots, noted) = match evidence {
        Evidence::Note(noted) => (noted.vgprs as usize, Some(noted)),
        Evidence::LaunchCaps(_) if function.vgprs.value + UNUSED_AT_A_CAP < LOWEST_CAP => (0, None),
        Evidence::LaunchCaps(_) if is_estimate && run.len() <= ARRAY_TAIL => (0, None),
        Evidence::LaunchCaps(caps) => {
            // Many counts are near the limit of some occupancy by chance. Such a limit, as `amdgpu_waves_per_eu` sets,
            // counts only if no callee can fill in an object, and the run is apart from the array.
            let is_plain = !function.calls_anything() && bottom > PADDING;
            let by_waves = (1..=target.max_waves())
                .filter_map(|waves| target.vgprs_for_waves(waves, flow.wave));
            let mut limits = (caps.iter().map(|&cap| (cap, UNUSED_AT_A_CAP)))
                .chain(by_waves.filter(|_| is_plain).map(|cap| (cap, 1)));
            let has_spills = is_all_seen
                || limits
                    .any(|(cap, unused)| is_at(function, target, cap.saturating_sub(unused)..=cap));
            (if has_spills { usize::MAX } else { 0 }, None)
        }
    };
    run.truncate(most_slots);

    let slots = || run.iter().map(|offset| &traffic.slots[offset]);
    let steps = BTreeSet::from_iter(slots().flat_map(|slot| slot.stores.iter().chain(&slot.loads)));
    let in_loops = steps_in_loops(flow);
    let site = |&step: &usize| SpillSite {
        address: flow.instructions[step].address,
        is_in_loop: in_loops[step],
    };
    let saved = traffic.slots.values().filter(|slot| slot.is_saved);
    FrameUse {
        saved_bytes: SLOT * saved.count() as u32,
        spill_bytes: SLOT * run.len() as u32,
        spills: noted.unwrap_or(Spills {
            vgprs: slots().map(|slot| slot.stores.len() as u32).sum(),
            sgprs: traffic.sgprs_to_lanes,
        }),
        agpr_copies: traffic.agpr_copies,
        sites: steps.into_iter().map(site).collect(),
        is_estimate: is_estimate && !run.is_empty(),
    }
}

/// The offsets of the likely spill slots, from the top down, and the lowest offset of those and the saved registers.
fn run_at_the_top(traffic: &Traffic, top: u32, widest_gap: u32) -> (Vec<u32>, u32) {
    let (mut run, mut bottom) = (Vec::new(), top);
    let slots = traffic.slots.iter().rev();
    for (&offset, slot) in slots.filter(|(_, slot)| slot.is_saved || slot.may_be_spill()) {
        if bottom - offset > widest_gap.saturating_add(SLOT) {
            break;
        }
        bottom = offset;
        run.extend((!slot.is_saved).then_some(offset));
    }
    (run, bottom)
}

/// Whether a function's register count lies in `limit`. A compiler spills to AGPRs before it spills to scratch, so if the
/// function has AGPRs, they must be used up too.
fn is_at(function: &Function, target: Target, limit: RangeInclusive<u32>) -> bool {
    let (vgprs, agprs) = (function.vgprs.value, function.agprs.value);
    if target.unified_register_file() || agprs == 0 {
        limit.contains(&target.total_vgprs(vgprs, agprs))
    } else {
        limit.contains(&vgprs.min(agprs))
    }
}

/// For each instruction, whether it lies on a cycle of the control flow.
fn steps_in_loops(flow: &ControlFlow) -> Vec<bool> {
    let edges = (0..)
        .zip(&flow.blocks)
        .flat_map(|(from, block)| block.successors.iter().map(move |&to| (from, to as u32)));
    let graph = Edges::from_edges(edges);
    let components = Components::new(&graph);
    let mut in_loops = vec![false; flow.instructions.len()];
    for component in components.callees_first() {
        if components.is_cycle(&graph, component) {
            for block in components.members(component) {
                in_loops[flow.blocks[block.index()].instructions.clone()].fill(true);
            }
        }
    }
    in_loops
}
