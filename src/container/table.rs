//! What bundles and offload binaries have in common: a header that gives each entry's offset
//! and size as two 64-bit fields, and then the entries' bytes.

use std::ops::Range;

use super::fields::set_u64;
use super::{ContainerError, Result};

#[derive(Clone, Debug)]
pub(super) struct EntryRow {
    pub(super) id: Option<String>,
    /// Where the entry's bytes lie in the container. An error here does not affect the other entries.
    pub(super) range: Result<Range<usize>>,
    /// The position in the header of the entry's offset and size fields.
    pub(super) fields: usize,
}

impl EntryRow {
    pub(super) fn bytes<'a>(&self, container: &'a [u8]) -> Result<&'a [u8]> {
        // A range past the container's end gives no bytes: only an empty entry can lie there, in the padding.
        Ok(container.get(self.range.clone()?).unwrap_or_default())
    }
}

#[derive(Clone, Debug)]
pub(super) struct EntryTable {
    pub(super) rows: Vec<EntryRow>,
    /// Where the header and its strings end.
    pub(super) header_size: usize,
}

/// Marks as damaged each range that starts before `floor` or runs into a later one, so that no byte is worked on twice.
pub(super) fn reject_overlaps<'a>(
    ranges: impl Iterator<Item = &'a mut Result<Range<usize>>>,
    floor: usize,
    what: &'static str,
) {
    let mut filled: Vec<_> = ranges
        .filter_map(|slot| Some((slot.clone().ok().filter(|range| !range.is_empty())?, slot)))
        .collect();
    filled.sort_by_key(|(range, _)| range.start);
    let mut next_start = usize::MAX;
    for (range, slot) in filled.into_iter().rev() {
        if range.start < floor || range.end > next_start {
            *slot = Err(ContainerError::Overlap(what));
        } else {
            next_start = range.start;
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct TableLayout {
    pub(super) alignment: usize,
    /// Whether an entry may move back into the padding before it. It may always move to a higher offset.
    pub(super) packed: bool,
}

impl EntryTable {
    pub(super) fn new(mut rows: Vec<EntryRow>, header_size: usize) -> Self {
        let ranges = rows.iter_mut().map(|row| &mut row.range);
        reject_overlaps(ranges, header_size, "the entry");
        Self { rows, header_size }
    }

    /// The table of a part that is nothing but its one entry.
    pub(super) fn single(id: Option<String>, size: usize) -> Self {
        Self::new(
            vec![EntryRow {
                id,
                range: Ok(0..size),
                fields: 0,
            }],
            0,
        )
    }

    /// The ranges of the entries that are neither damaged nor empty.
    pub(super) fn filled(&self) -> impl Iterator<Item = &Range<usize>> {
        let sound = self.rows.iter().filter_map(|row| row.range.as_ref().ok());
        sound.filter(|range| !range.is_empty())
    }

    pub(super) fn is_damaged(&self) -> bool {
        self.rows.iter().any(|row| row.range.is_err())
    }

    pub(super) fn end(&self) -> usize {
        self.filled()
            .map(|range| range.end)
            .fold(self.header_size, usize::max)
    }

    /// Rebuilds `old` with `contents[i]` as row `i`. Entries keep their order in the file, and the header is updated.
    pub(super) fn rebuild(
        &self,
        old: &[u8],
        contents: &[&[u8]],
        layout: TableLayout,
    ) -> Result<Vec<u8>> {
        let mut entries = Vec::new();
        for (row, &content) in self.rows.iter().zip(contents) {
            entries.push((row.range.clone()?.start, row.fields, content));
        }
        entries.sort_by_key(|&(start, _, content)| (content.is_empty(), start));

        let mut new = old[..self.header_size].to_vec();
        for (old_start, fields, content) in entries {
            let lowest = new.len().next_multiple_of(layout.alignment);
            let start = if content.is_empty() {
                // Keep an empty entry's offset inside the container, since readers check even that offset.
                old_start.min(new.len())
            } else if layout.packed {
                lowest
            } else {
                lowest.max(old_start)
            };
            new.resize(new.len().max(start), 0);
            new.extend_from_slice(content);
            set_u64(&mut new, fields, start);
            set_u64(&mut new, fields + 8, content.len());
        }
        Ok(new)
    }
}
