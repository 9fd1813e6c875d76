//! A changed file as a list of differences, so that a large one is never copied to the heap.

use std::ops::Range;

/// Replaces a range of the original file with bytes of any length.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Edit {
    pub(crate) range: Range<usize>,
    pub(crate) bytes: Vec<u8>,
}

/// Old and new bytes are compared in blocks of this size, and equal blocks are left out of the edits.
const BLOCK: usize = 256;

impl Edit {
    pub(super) fn growth(&self) -> isize {
        self.bytes.len() as isize - self.range.len() as isize
    }
}

/// The edits that turn `old`, which lies at `start` in the file, into `new`.
pub(super) fn difference(start: usize, old: &[u8], new: &[u8]) -> Vec<Edit> {
    let mut edits: Vec<Edit> = Vec::new();
    let mut add = |range: Range<usize>, bytes: &[u8]| match edits.last_mut() {
        Some(last) if last.range.end == range.start => {
            last.range.end = range.end;
            last.bytes.extend_from_slice(bytes);
        }
        _ => edits.push(Edit {
            range,
            bytes: bytes.to_vec(),
        }),
    };
    let common = old.len().min(new.len());
    for from in (0..common).step_by(BLOCK) {
        let to = common.min(from + BLOCK);
        if old[from..to] != new[from..to] {
            add(start + from..start + to, &new[from..to]);
        }
    }
    if old.len() != new.len() {
        add(start + common..start + old.len(), &new[common..]);
    }
    edits
}

/// The new file, piece by piece. `edits` is what [`finish`](super::finish) gave for `file`.
pub(crate) fn pieces<'a>(file: &'a [u8], edits: &'a [Edit]) -> impl Iterator<Item = &'a [u8]> {
    let tail = edits.last().map_or(0, |edit| edit.range.end);
    let mut position = 0;
    let edited = edits.iter().flat_map(move |edit| {
        let kept = &file[position..edit.range.start];
        position = edit.range.end;
        [kept, &edit.bytes]
    });
    edited.chain([&file[tail..]])
}
