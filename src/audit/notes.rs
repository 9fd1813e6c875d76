//! Metadata entries that contradict their descriptor or each other.

use super::{Case, Finding, Rule};
use crate::plan::Allocation;

pub(super) fn disagreement(case: Case, judged: &Allocation) -> Option<Finding> {
    let (target, wave) = (case.program.target, case.kernel.launch.wave);
    let (granted, note) = (&judged.granted, judged.notes.last()?);
    let mut details = Vec::new();
    let mut compare = |what, noted: u32, described: u32, agree: bool| {
        if !agree {
            details.push(format!(
                "{what}: {noted} in the note, {described} in the descriptor"
            ));
        }
    };
    // To hold occupancy down, a compiler pads the descriptor to the first block of an occupancy step
    // and leaves the note alone.
    let blocks = |total| target.vgpr_blocks(total, wave);
    let (noted, described) = (blocks(note.total_vgprs), blocks(granted.total_vgprs));
    let mut steps =
        (2..=target.max_waves()).filter_map(|waves| target.vgprs_for_waves(waves, wave));
    let agree =
        noted == described || noted < described && steps.any(|most| blocks(most + 1) == described);
    compare("VGPRs", note.total_vgprs, granted.total_vgprs, agree);
    if let Some(sgprs) = granted.sgprs {
        let (noted, described) = (target.sgpr_blocks(note.sgprs), target.sgpr_blocks(sgprs));
        let padded = noted < described && target.sgprs_for_waves(target.max_waves()) < Some(sgprs);
        compare("SGPRs", note.sgprs, sgprs, noted == described || padded);
    }
    compare(
        "scratch",
        note.scratch,
        granted.scratch,
        note.scratch == granted.scratch,
    );
    compare("LDS", note.lds, granted.lds, note.lds == granted.lds);
    if details.is_empty() {
        return None;
    }
    details.push(
        "the hardware takes registers from the descriptor; HIP takes sizes from the note".into(),
    );
    Some(case.finding(
        Rule::NoteMismatch,
        "has a note that disagrees with its descriptor",
        details,
    ))
}

pub(super) fn duplicates(case: Case) -> Option<Finding> {
    let notes = &case.kernel.notes;
    (notes.windows(2).any(|pair| pair[0].bytes != pair[1].bytes)).then(|| {
        let headline = format!("has {} metadata entries that differ", notes.len());
        let details = [
            "lld keeps the first definition's code, and HIP reads the last entry",
            "help: `kdlink link` keeps only the entry that belongs to the code",
        ];
        case.finding(Rule::DuplicateNote, &headline, details.map(str::to_owned))
    })
}

pub(super) fn not_exported(case: Case) -> Option<Finding> {
    (!case.kernel.is_exported).then(|| {
let details = [
"the runtime cannot find it, and HIP may refuse the whole code object for that",
"help: compile it with -fvisibility=protected, and keep its `.kd` symbol global in any version script",
];
case.finding(Rule::HiddenKernel, "has a descriptor that is not exported", details.map(str::to_owned))
})
}
