//! Finds the functions whose calls need not be worked out from their machine code.
//!
//! Following addresses through registers costs thirty times as much as counting registers. Where a
//! compiler recorded a function's frame and calls, and its relocations name no other function, that
//! work could only repeat the record. Its registers are counted from its code all the same.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::image::{Image, Placement};
use super::info::Record;

/// A call's relocations point at least this far past the start of its callee.
const LEAST_ADDEND: u64 = 4;

/// For each such function's address, whether its record has any call.
pub(super) fn find<'r>(
    image: &Image,
    placement: &Placement,
    records: impl Iterator<Item = &'r Record<'r>>,
) -> FxHashMap<u64, bool> {
    // `--wrap` sends a call to another function than the one that it names.
    if (placement.globals.keys()).any(|name| name.starts_with("__wrap_")) {
        return FxHashMap::default();
    }
    let recorded: BTreeMap<_, _> = records
        .filter_map(|record| Some((record.own.and(record.body)?, record)))
        .collect();
    // Only the code shows which table an indirect call reads, and what stack arguments it passes
    // to a callee that has no record.
    let mut described: FxHashMap<_, _> = (recorded.iter())
        .filter(|(_, record)| record.indirect_calls.is_empty())
        .filter(|(_, record)| record.calls.iter().all(|at| recorded.contains_key(at)))
        .map(|(&address, record)| (address, !record.calls.is_empty()))
        .collect();

    for placed in &placement.objects {
        let sections = placed.object.elf.sections.iter().zip(&placed.sections);
        for (index, (section, &address)) in sections.enumerate() {
            let Some(address) = address.filter(|_| section.is_code()) else {
                continue;
            };
            for (relocation, to) in placement.resolved(placed, index) {
                let site = address.wrapping_add(relocation.offset);
                let Some((user, record)) = recorded.range(..=site).next_back() else {
                    continue;
                };
                let is_data = image.code_at(to).is_none() && image.import_at(to).is_none();
                let after = (image.symbols)
                    .partition_point(|symbol| symbol.address <= to.saturating_sub(LEAST_ADDEND));
                let callee = image.symbols[..after]
                    .last()
                    .filter(|_| image.import_at(to).is_none());
                if !is_data && !callee.is_some_and(|callee| record.calls.contains(&callee.address))
                {
                    described.remove(user);
                }
            }
        }
    }
    described
}
