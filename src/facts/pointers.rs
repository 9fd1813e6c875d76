//! Finds the functions whose address is taken, and the tables of function pointers that each indirect caller refers to.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::merger::Merger;
use crate::image::{Pointer, may_name_a_function};
use crate::program::FunctionId;

/// Adds function pointers to the program. `relative` lists those that data stores as offsets, not as addresses.
pub(super) fn add(merger: &mut Merger, relative: Vec<Pointer>) {
    let mut stored = [&merger.image.pointers[..], &relative].concat();
    stored.sort_by_key(|pointer| pointer.at);
    mark_taken(merger, &stored);
    add_tables(merger, &stored);
    add_linker_arrays(merger, &stored);
}

fn pointers_in<'p>(data: &Range<u64>, stored: &'p [Pointer]) -> &'p [Pointer] {
    let position = |end| stored.partition_point(|pointer| pointer.at < end);
    &stored[position(data.start)..position(data.end)]
}

/// The function at `address`. An undefined symbol that may be a function is added as one, whose needs are unknown.
fn target_of(merger: &mut Merger, address: u64) -> Option<FunctionId> {
    match merger.image.import_at(address) {
        Some(import) if may_name_a_function(import.name) => merger.callee_at(address),
        _ => merger.function_at(address),
    }
}

fn mark_taken(merger: &mut Merger, stored: &[Pointer]) {
    let image = merger.image;
    let stored = stored
        .iter()
        .map(|pointer| (pointer.to, image.unit_of_data(pointer.at)));
    let takers = merger.code.iter().zip(&merger.program.functions);
    let computed = takers.flat_map(|(code, taker)| {
        code.takes_addresses
            .iter()
            .map(|&address| (address, taker.unit))
    });
    let taken: Vec<_> = stored.chain(computed).collect();
    let calls_pointers = merger
        .program
        .functions
        .iter()
        .any(|function| !function.indirect_calls.is_empty());
    for (address, unit) in taken {
        // An undefined symbol is added as a function only if some code calls through a pointer.
        // Otherwise nothing can reach it by its address.
        let target = if calls_pointers {
            target_of(merger, address)
        } else {
            merger.function_at(address)
        };
        if let Some(id) = target {
            merger.program[id].take_address(unit);
        }
    }
}

fn add_tables(merger: &mut Merger, stored: &[Pointer]) {
    let image = merger.image;
    let table_at = |address: &u64| {
        let after = image.tables.partition_point(|it| it.start <= *address);
        let table = image.tables[..after]
            .last()
            .filter(|it| it.contains(address))?;
        Some(pointers_in(table, stored))
    };
    let mut known = FxHashMap::default();
    for index in 0..merger.code.len() {
        let code = &merger.code[index];
        let references = code
            .data_references
            .iter()
            .filter(|_| code.calls_indirectly);
        for table in Vec::from_iter(references.filter_map(table_at)) {
            let Some(first) = table.first() else { continue };
            let id = *known.entry((first.at, table.len())).or_insert_with(|| {
                let targets = table
                    .iter()
                    .filter_map(|pointer| target_of(merger, pointer.to));
                let targets = targets.collect();
                merger.program.add_table(targets)
            });
            merger.program.functions[index].tables.push(id);
        }
    }
}

/// Adds the calls through arrays such as `.init_array`, whose entries are called as `void ()` whatever their type.
///
/// A function that refers to the array's start and makes an indirect call, such as a constructor loop, is assumed to
/// call every entry. If there is no such function, or the array's address escapes, the entries' types are cleared, so
/// that any indirect call is assumed to reach them.
fn add_linker_arrays(merger: &mut Merger, stored: &[Pointer]) {
    let image = merger.image;
    for array in &image.linker_arrays {
        let pointers = pointers_in(array, stored).iter();
        let entries: Vec<_> = pointers
            .filter_map(|pointer| target_of(merger, pointer.to))
            .collect();
        if entries.is_empty() {
            continue;
        }
        let is_bound = |address: &u64| (array.start..=array.end).contains(address);
        let walkers: Vec<_> = (0..merger.code.len())
            .filter(|&index| merger.code[index].data_references.iter().any(is_bound))
            .collect();
        let walks_it = |&index: &usize| {
            merger.code[index].calls_indirectly
                && merger.code[index].data_references.contains(&array.start)
        };
        let evident: Vec<_> = walkers.iter().copied().filter(walks_it).collect();
        let is_stored = stored.iter().any(|pointer| pointer.to == array.start);
        let is_passed_on = walkers
            .iter()
            .any(|&index| !merger.code[index].calls_indirectly);
        if evident.is_empty() || is_stored || is_passed_on {
            entries
                .iter()
                .for_each(|&entry| merger.program[entry].types.clear());
        }
        for index in evident {
            merger.program.functions[index].add_calls(&entries);
        }
    }
}
