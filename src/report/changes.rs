//! What a correction changed, value by value.

use super::{Change, Field};
use crate::elf::note::NoteFigures;
use crate::plan::{Allocation, Plan};
use crate::target::{Launch, Target};

pub(super) fn between(plan: &Plan, target: Target, launch: Launch) -> Vec<Change> {
    let both = |value: &dyn Fn(&Allocation) -> u32| (value(&plan.before), value(&plan.after));
    // The note has the count itself, where the descriptor has it rounded up to a block.
    let count = |noted: fn(&NoteFigures) -> u32, described: &dyn Fn(&Allocation) -> u32| {
        let notes = plan.before.notes.iter().zip(&plan.after.notes);
        notes
            .map(|(before, after)| (noted(before), noted(after)))
            .find(|(before, after)| before != after)
            .unwrap_or(both(described))
    };
    [
        (
            Field::Vgprs,
            count(|note| note.total_vgprs, &|a| a.granted.total_vgprs),
        ),
        (
            Field::AccumOffset,
            both(&|a| a.granted.accum_offset.unwrap_or(0)),
        ),
        (Field::Agprs, count(|note| note.agprs, &|_| 0)),
        (Field::Sgprs, count(|note| note.sgprs, &|a| a.sgprs(target))),
        (
            Field::Scratch,
            count(|note| note.scratch, &|a| a.granted.scratch),
        ),
        (
            Field::ScratchEnabled,
            both(&|a| a.granted.scratch_enabled.into()),
        ),
        (
            Field::DynamicStack,
            count(|note| note.dynamic_stack.into(), &|a| {
                a.granted.dynamic_stack.into()
            }),
        ),
        (Field::Lds, count(|note| note.lds, &|a| a.granted.lds)),
        (Field::NamedBarriers, both(&|a| a.granted.named_barriers)),
        (Field::HiddenArguments, both(&|a| a.hidden.len())),
        (
            Field::Occupancy,
            both(&|a| a.occupancy(target, launch).waves),
        ),
    ]
    .into_iter()
    .filter(|(_, (from, to))| from != to)
    .map(|(field, (from, to))| Change { field, from, to })
    .collect()
}
