//! What a correction changed, value by value.

use super::Change;
use crate::elf::note::NoteFigures;
use crate::plan::{Allocation, Plan};
use crate::target::{Launch, Target};

pub(super) fn between(plan: &Plan, target: Target, launch: Launch) -> Vec<Change> {
    let both = |value: &dyn Fn(&Allocation) -> u32| (value(&plan.before), value(&plan.after));
    // The note has the count itself, where the descriptor has it rounded up to a block.
    let count = |noted: fn(&NoteFigures) -> u32, described: &dyn Fn(&Allocation) -> u32| {
        let notes = plan.before.notes.iter().zip(&plan.after.notes);
        (notes.map(|(before, after)| (noted(before), noted(after))))
            .find(|(before, after)| before != after)
            .unwrap_or(both(described))
    };
    [
        (
            "vgprs",
            count(|note| note.total_vgprs, &|a| a.granted.total_vgprs),
        ),
        (
            "accum_offset",
            both(&|a| a.granted.accum_offset.unwrap_or(0)),
        ),
        ("agprs", count(|note| note.agprs, &|_| 0)),
        ("sgprs", count(|note| note.sgprs, &|a| a.sgprs(target))),
        (
            "scratch",
            count(|note| note.scratch, &|a| a.granted.scratch),
        ),
        (
            "scratch_enabled",
            both(&|a| a.granted.scratch_enabled.into()),
        ),
        (
            "dynamic_stack",
            count(|note| note.dynamic_stack.into(), &|a| {
                a.granted.dynamic_stack.into()
            }),
        ),
        ("lds", count(|note| note.lds, &|a| a.granted.lds)),
        ("named_barriers", both(&|a| a.granted.named_barriers)),
        ("hidden_arguments", both(&|a| a.hidden.len())),
        ("occupancy", both(&|a| a.occupancy(target, launch).waves)),
    ]
    .into_iter()
    .filter(|(_, (from, to))| from != to)
    .map(|(field, (from, to))| Change {
        field: field.to_owned(),
        from,
        to,
    })
    .collect()
}
