//! The only code that changes a code object.
//!
//! It sets descriptor fields and note values where a plan differs from what was read, and leaves
//! every other byte where it is.

pub(crate) mod assembly;
mod kept;
mod metadata;
mod sections;

use rustc_hash::FxHashMap;

use crate::audit::Cleared;
use crate::elf::descriptor::{self, Descriptor, Field, FieldOverflow};
use crate::elf::note::Metadata;
use crate::elf::{Elf, ElfError};
use crate::program::{Granted, Topic};
use crate::target::{Target, Wave};
use metadata::{EntryChange, HiddenChange};
pub(crate) use sections::Growth;

#[derive(Debug, thiserror::Error)]
pub(crate) enum WriteError {
    #[error(transparent)]
    Elf(#[from] ElfError),
    #[error(transparent)]
    Field(#[from] FieldOverflow),
}

/// What to write besides the corrected descriptors and note values.
#[derive(Default)]
pub(crate) struct Extras {
    /// The file offsets of note entries that belong to definitions which the linker dropped.
    pub dropped_entries: Vec<usize>,
    /// Whether to keep what machine code cannot show: function types and exact frames.
    pub keep_facts: bool,
    /// Whether to make one note of several even if nothing else changes.
    pub merge_notes: bool,
    pub growth: Growth,
}

pub(crate) struct Corrected {
    pub bytes: Vec<u8>,
    /// Whether the note grew and had to move out of the loaded segments.
    pub note_is_unloaded: bool,
}

/// The corrected file, or `None` if it would be the same.
pub(crate) fn correct(
    elf: &Elf,
    notes: &[Metadata],
    cleared: Cleared,
    extras: &Extras,
) -> Result<Option<Corrected>, WriteError> {
    let analysis = cleared.analysis();
    let mut changed = analysis
        .kernels()
        .filter(|(_, plan)| plan.after != plan.before)
        .peekable();
    let must_merge = extras.merge_notes && notes.len() > 1
        || analysis
            .program
            .remarks
            .iter()
            .any(|remark| remark.topic == Topic::UnmergedNotes);
    if changed.peek().is_none()
        && extras.dropped_entries.is_empty()
        && !extras.keep_facts
        && !must_merge
    {
        return Ok(None);
    }

    let mut file = elf.bytes.to_vec();
    let dropped = extras
        .dropped_entries
        .iter()
        .map(|&offset| (offset, EntryChange::Drop));
    let mut entries: FxHashMap<_, _> = dropped.collect();
    for (kernel, plan) in changed {
        let offset = kernel.descriptor_offset;
        let mut descriptor = Descriptor::read(&file, offset)
            .ok_or(ElfError::Damaged("a descriptor lies outside the file"))?;
        let (before, after) = (&plan.before.granted, &plan.after.granted);
        encode(
            &mut descriptor,
            before,
            after,
            elf.target,
            kernel.launch.wave,
        )?;
        file[offset..][..descriptor::SIZE].copy_from_slice(&descriptor.0);
        let declare = plan.after.hidden.without(plan.before.hidden);
        let withdraw = plan.before.hidden.without(plan.after.hidden);
        let hidden = HiddenChange { declare, withdraw };
        for (site, &noted) in kernel.notes.iter().zip(&plan.after.notes) {
            if noted != site.noted || !hidden.is_empty() {
                entries.insert(site.offset, EntryChange::Set { noted, hidden });
            }
        }
    }
    let rewritten = metadata::rewrite(elf, notes, &entries)?;
    let is_loaded = sections::replace_notes(&mut file, elf, &rewritten, extras.growth)?;
    if extras.keep_facts {
        sections::append(&mut file, elf, &kept::sections(&analysis.program))?;
    }
    Ok(Some(Corrected {
        bytes: file,
        note_is_unloaded: !is_loaded,
    }))
}

fn encode(
    descriptor: &mut Descriptor,
    before: &Granted,
    after: &Granted,
    target: Target,
    wave: Wave,
) -> Result<(), FieldOverflow> {
    let fields = |granted: &Granted| {
        [
            (
                Field::VGPR_BLOCKS,
                Some(target.vgpr_blocks(granted.total_vgprs, wave)),
            ),
            (
                Field::ACCUM_OFFSET,
                granted
                    .accum_offset
                    .and_then(|split| target.accum_offset_blocks(split)),
            ),
            (
                Field::SGPR_BLOCKS,
                granted.sgprs.and_then(|sgprs| target.sgpr_blocks(sgprs)),
            ),
            (Field::PRIVATE_SEGMENT_SIZE, Some(granted.scratch)),
            (
                Field::ENABLE_PRIVATE_SEGMENT,
                Some(granted.scratch_enabled.into()),
            ),
            (
                Field::USES_DYNAMIC_STACK,
                Some(granted.dynamic_stack.into()),
            ),
            (Field::GROUP_SEGMENT_SIZE, Some(granted.lds)),
            (
                Field::NAMED_BARRIER_BLOCKS,
                Some(target.named_barrier_blocks(granted.named_barriers)),
            ),
        ]
    };
    // Write only the fields that changed, since on some GPUs the bits of the others mean something else.
    for ((field, old), (_, new)) in fields(before).into_iter().zip(fields(after)) {
        if let Some(value) = new.filter(|_| new != old) {
            descriptor.set(field, value)?;
        }
    }
    Ok(())
}
