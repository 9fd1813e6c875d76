//! Metadata entries that contradict their descriptor or each other.

use super::fault::{Disagreement, Problem};
use super::{Fault, KernelCase};
use crate::plan::Allocation;
use crate::program::Resource;

pub(super) fn disagreement(case: KernelCase, judged: &Allocation) -> Option<Fault> {
    let (target, wave) = (case.program.target, case.kernel.launch.wave);
    let (granted, note) = (&judged.granted, judged.notes.last()?);
    let mut disagreements = Vec::new();
    let mut compare = |resource, in_note: u32, in_descriptor: u32, agree: bool| {
        disagreements.extend((!agree).then_some(Disagreement {
            resource,
            in_note,
            in_descriptor,
        }));
    };

    // Accept a descriptor with more VGPRs than the note if its count is the smallest for some occupancy. A compiler
    // pads the descriptor that way to hold occupancy down, and does not pad the note.
    let blocks = |total| target.vgpr_blocks(total, wave);
    let (noted, described) = (blocks(note.total_vgprs), blocks(granted.total_vgprs));
    let mut steps =
        (2..=target.max_waves()).filter_map(|waves| target.vgprs_for_waves(waves, wave));
    let agree =
        noted == described || noted < described && steps.any(|most| blocks(most + 1) == described);
    compare(
        Resource::Vgprs,
        note.total_vgprs,
        granted.total_vgprs,
        agree,
    );
    if let Some(sgprs) = granted.sgprs {
        let (noted, described) = (target.sgpr_blocks(note.sgprs), target.sgpr_blocks(sgprs));
        let padded = noted < described && target.sgprs_for_waves(target.max_waves()) < Some(sgprs);
        compare(
            Resource::Sgprs,
            note.sgprs,
            sgprs,
            noted == described || padded,
        );
    }
    compare(
        Resource::Scratch,
        note.scratch,
        granted.scratch,
        note.scratch == granted.scratch,
    );
    compare(
        Resource::Lds,
        note.lds,
        granted.lds,
        note.lds == granted.lds,
    );
    (!disagreements.is_empty()).then(|| case.fault(Problem::NoteMismatch(disagreements)))
}

pub(super) fn duplicates(case: KernelCase) -> Option<Fault> {
    let notes = &case.kernel.notes;
    let differ = notes.windows(2).any(|pair| pair[0].bytes != pair[1].bytes);
    differ.then(|| case.fault(Problem::DuplicateNotes(notes.len())))
}

pub(super) fn not_exported(case: KernelCase) -> Option<Fault> {
    (!case.kernel.is_exported).then(|| case.fault(Problem::NotExported))
}
