//! Metadata entries that contradict their descriptor or each other.

use super::{Case, Finding, Rule};

pub(super) fn disagreement(case: Case) -> Option<Finding> {
    let (target, wave) = (case.program.target, case.kernel.launch.wave);
    let (granted, note) = (&case.plan.before.granted, case.plan.before.notes.last()?);
    let mut details = Vec::new();
    let mut compare = |what, noted: u32, described: u32, agree: bool| {
        if !agree {
            details.push(format!(
                "{what}: {noted} in the note, {described} in the descriptor"
            ));
        }
    };
    // A compiler pads the descriptor on purpose to hold occupancy down, and leaves the note alone.
    // So a smaller count is wrong only where the code uses more.
    let need = &case.plan.need;
    let noted_vgprs = target.vgprs_in_blocks(target.vgpr_blocks(note.total_vgprs, wave), wave);
    let understated = noted_vgprs
        < target
            .total_vgprs(need.vgprs, need.agprs)
            .min(granted.total_vgprs);
    let agree = noted_vgprs <= granted.total_vgprs && !understated;
    compare("VGPRs", note.total_vgprs, granted.total_vgprs, agree);
    let noted_sgprs =
        (target.sgpr_blocks(note.sgprs)).and_then(|field| target.sgprs_in_blocks(field));
    if let (Some(noted), Some(described)) = (noted_sgprs, granted.sgprs) {
        let understated = noted < need.numbered_sgprs.min(described);
        compare(
            "SGPRs",
            note.sgprs,
            described,
            noted <= described && !understated,
        );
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
