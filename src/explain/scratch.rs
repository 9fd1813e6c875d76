//! What the frames of a kernel and its callees hold: saved registers, spills, or arrays and objects.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::lines;
use crate::code::Flows;
use crate::frames;
use crate::graph::Reach;
use crate::image::Binary;
use crate::program::{FrameUse, Function, Resource};
use crate::report::why::{FrameParts, Listed, Node};
use crate::report::{CodeObject, Location};

/// How many frames are put in words for one kernel, and how many source lines for one frame.
const DESCRIBED_FRAMES: usize = 6;
const LISTED_LINES: usize = 4;

/// Sets `frame_parts` on the nodes that the chosen kernels reach, and describes each kernel's largest frames.
/// `functions` is indexed by node, with `None` for a set of pointer targets.
pub(super) fn add(
    object: &mut CodeObject,
    chosen: &[usize],
    functions: &[Option<&Function>],
    binary: Binary,
    flows: &mut Flows,
) {
    let nodes = &mut object.graph;
    let (mut examined, mut described) = (FxHashMap::default(), Vec::new());
    for &index in chosen {
        let kernel = &object.kernels[index];
        let Some(why) = &kernel.why else { continue };
        let mut reached = Reach::new([why.node], |node| nodes[node].calls.iter().copied()).nodes;
        reached.retain(|&node| {
            let examine = || {
                let function = functions[node].filter(|it| frames::has_room_for_spills(it))?;
                match &function.frame_use {
                    None if node == why.node => {
                        let flow = flows.at(function.address?)?;
                        Some(frames::examine(
                            &flow,
                            function,
                            frames::Evidence::Note(kernel.spills.unwrap_or_default()),
                            binary.image.target,
                        ))
                    }
                    known => known.as_deref().cloned(),
                }
            };
            let frame_use = examined.entry(node).or_insert_with(examine).as_ref();
            frame_use.is_some_and(|it| nodes[node].own.frame > 0 || it.agpr_copies > 0)
        });
        described.push((index, reached));
    }

    let examined = Vec::from_iter(
        examined
            .into_iter()
            .filter_map(|(node, it)| Some((node, it?))),
    );
    let sites = examined.iter().flat_map(|(_, frame_use)| &frame_use.sites);
    let addresses = Vec::from_iter(sites.map(|site| site.address));
    let mut locations = lines::of_addresses(binary, &addresses).into_iter();
    for (node, frame_use) in &examined {
        let locations = locations.by_ref().take(frame_use.sites.len());
        nodes[*node].frame_parts = Some(parts(frame_use, nodes[*node].own.frame, locations));
    }

    for (index, mut reached) in described {
        let Some(why) = &mut object.kernels[index].why else {
            continue;
        };
        let spilled = |node: &Node| node.frame_parts.as_ref().map(|parts| parts.spills);
        reached.sort_by_key(|&node| {
            (
                node != why.node,
                Reverse((spilled(&nodes[node]), nodes[node].own.frame)),
            )
        });
        let listed = Listed::of(reached, DESCRIBED_FRAMES, |node| {
            sentences(&nodes[node], node == why.node)
        });
        let rest = (listed.left_out > 0).then(|| {
            format!(
                "{} more frames are split in `--format json`",
                listed.left_out
            )
        });
        if let Some(scratch) = why
            .figures
            .iter_mut()
            .find(|it| it.resource == Resource::Scratch)
        {
            scratch
                .notes
                .splice(..0, listed.items.into_iter().flatten().chain(rest));
        }
    }
}

/// Divides a frame into saved registers, spills and the rest. `locations` has each spill site's source line.
fn parts(
    frame_use: &FrameUse,
    frame: u32,
    locations: impl Iterator<Item = Option<Location>>,
) -> FrameParts {
    let in_loops = frame_use
        .sites
        .iter()
        .filter(|site| site.is_in_loop)
        .count();
    let mut counts = FxHashMap::<_, usize>::default();
    for (location, site) in locations.zip(&frame_use.sites) {
        if let Some(Location { file, line }) = location.filter(|_| site.is_in_loop || in_loops == 0)
        {
            *counts.entry((file, line)).or_default() += 1;
        }
    }
    let mut counts = Vec::from_iter(
        counts
            .into_iter()
            .map(|(line, count)| (Reverse(count), line)),
    );
    counts.sort_unstable();
    FrameParts {
        saved: frame_use.saved_bytes,
        spills: frame_use.spill_bytes,
        other: frame.saturating_sub(frame_use.saved_bytes + frame_use.spill_bytes),
        estimate: frame_use.is_estimate,
        agpr_copies: frame_use.agpr_copies,
        spill_instructions: frame_use.sites.len(),
        spill_instructions_in_loops: in_loops,
        spill_lines: Listed::of(counts, LISTED_LINES, |(_, (file, line))| Location {
            file,
            line,
        }),
    }
}

fn sentences(node: &Node, is_kernel: bool) -> Vec<String> {
    let Some(parts) = &node.frame_parts else {
        return Vec::new();
    };
    let name = if is_kernel {
        "the kernel".to_owned()
    } else {
        format!("`{}`", node.label())
    };
    let about = if parts.estimate { "an estimated " } else { "" };
    let at_least = if node.exact.scratch { "" } else { "at least " };
    let amounts = [
        ("", parts.saved, "saved registers"),
        (about, parts.spills, "spills"),
        (at_least, parts.other, "arrays, objects and padding"),
    ];
    let amounts = amounts.into_iter().filter(|&(_, bytes, _)| bytes > 0);
    let amounts = Vec::from_iter(
        amounts.map(|(doubt, bytes, what)| format!("{doubt}{bytes} bytes of {what}")),
    );
    let split = (!amounts.is_empty()).then(|| format!("{name} has {}", amounts.join("; ")));

    let mut lines = Vec::from_iter(
        parts
            .spill_lines
            .items
            .iter()
            .map(|it| crate::names::printable(&it.to_string()).into_owned()),
    );
    lines.extend(parts.spill_lines.rest());
    let place = if lines.is_empty() {
        String::new()
    } else {
        format!(", at {}", lines.join(", "))
    };
    let loops = (parts.spill_instructions > 0).then(|| match parts.spill_instructions_in_loops {
        0 => format!(
            "its {} spill stores and reloads are outside loops{place}",
            parts.spill_instructions
        ),
        count => format!(
            "{count} of its {} spill stores and reloads are in a loop{place}",
            parts.spill_instructions
        ),
    });
    let copies = (parts.agpr_copies > 0).then(|| {
        format!(
            "{name} copies VGPRs to {} AGPRs, which takes no scratch",
            parts.agpr_copies
        )
    });
    [split, loops, copies].into_iter().flatten().collect()
}
