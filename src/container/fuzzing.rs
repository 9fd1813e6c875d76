//! The fuzz target for containers: a round trip that must hold for any input.

use super::{ContainerError, archive_members, finish, parts, parts_within, pieces};

/// Reads `file`, grows its replaceable code objects, and checks that the rewritten file yields the grown bytes.
pub(crate) fn fuzz(file: &[u8]) {
    let _ = archive_members(file);
    let Ok(found) = parts(file) else { return };
    let mut edits = Vec::new();
    let mut expected = Vec::new();
    let mut sound = true;
    // Larger bundles only slow the fuzzer down.
    if found.iter().any(|part| part.heap_size() > 1 << 20) {
        return;
    }
    for part in &found {
        if let Some(Ok(member)) = part.unpack() {
            parts_within(&member, part.origin());
        }
        let Ok(opened) = part.open() else {
            sound = false;
            continue;
        };
        let mut old = Vec::new();
        let mut grown = Vec::new();
        for entry in opened.entries() {
            let name = entry.origin.file_name();
            assert!(!name.contains(['/', '\\']) && !name.starts_with('.') && name.len() < 200);
            sound &= entry.bytes.is_ok();
            let bytes = entry.bytes.clone().unwrap_or_default();
            old.push(bytes.to_vec());
            // Only code objects are grown, since appending to other bytes could turn them into a container.
            let is_code = entry.content() == super::Content::CodeObject && bytes.len() > 20;
            let tail = vec![1; if is_code { file.len() % 5000 } else { 0 }];
            grown.push((entry.index, [bytes, &tail].concat()));
        }
        match opened.replace(&grown) {
            Ok(part_edits) => {
                edits.extend(part_edits);
                expected.extend(grown.into_iter().map(|(_, bytes)| bytes));
            }
            Err(error) => {
                sound &= matches!(error, ContainerError::NoRoom { .. });
                expected.extend(old);
            }
        }
    }
    let Ok(edits) = finish(file, edits) else {
        return;
    };
    let new = pieces(file, &edits).collect::<Vec<_>>().concat();
    if sound {
        assert!(
            contents(&new) == Some(expected),
            "a rewritten file reads back differently"
        );
    }
}

/// The bytes of every entry, unless there is damage.
pub(super) fn contents(file: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut all = Vec::new();
    for part in parts(file).ok()? {
        for entry in part.open().ok()?.entries() {
            all.push(entry.bytes.ok()?.to_vec());
        }
    }
    Some(all)
}
