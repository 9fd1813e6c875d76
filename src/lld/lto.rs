//! The modules that lld compiles from bitcode. kdlink sees them only in the link map and in lld's warnings.

use rustc_hash::FxHashSet;

use super::diagnostics::{self, DiagnosticKind};
use crate::elf::descriptor::SYMBOL_SUFFIX;
use crate::elf::{Binding, Elf};
use crate::image::Placement;
use crate::program::{LdsTrap, Program, Unit, UnitId};

/// What to call a file of the link map, if it is such a module. lld names the module of full LTO
/// `OUTPUT.lto.o`, and each of ThinLTO's `OUTPUT.lto.INPUT`.
pub(crate) fn unit_name(file: &str) -> Option<String> {
    let (_, input) = file
        .rsplit_once(".lto.")
        .or(file.ends_with("lto.tmp").then_some(("", "o")))?;
    Some(match input {
        "o" => "link-time compiled code".to_owned(),
        _ => format!("link-time compiled code of {input}"),
    })
}

/// The symbols of the descriptors that lld took from an object, for code that it compiled. Bitcode has a symbol for
/// a kernel and none for its descriptor. So where its copy of a template wins, an object's descriptor still does.
pub(crate) fn stale_descriptors(placement: &Placement, linked: &Elf) -> FxHashSet<String> {
    let empty = linked.linked_symbols().filter(|symbol| symbol.size == 0);
    let empty = FxHashSet::from_iter(empty.map(|symbol| &*symbol.name));
    let mut compiled = Vec::from_iter(placement.unread.iter().flat_map(|input| &input.code));
    compiled.sort_by_key(|range| range.start);
    let is_compiled = |address: &u64| {
        let after = compiled.partition_point(|range| range.start <= *address);
        compiled[..after]
            .last()
            .is_some_and(|range| range.contains(address))
    };
    let mut stale = FxHashSet::default();
    for placed in &placement.objects {
        let symbols = &placed.object.elf.symbols;
        // Its own kernel with no instruction may have won, and have the address at which compiled code starts.
        let own_empty = symbols
            .iter()
            .filter(|it| it.size == 0 && empty.contains(&*it.name));
        let own_empty = FxHashSet::from_iter(own_empty.map(|symbol| &*symbol.name));
        for symbol in symbols {
            if let Some(kernel) = symbol.name.strip_suffix(SYMBOL_SUFFIX)
                && symbol.binding == Binding::Weak
                && let Some(own) = placed.own_address(symbol)
                && placement.globals.get(&*symbol.name) == Some(&own)
                && !own_empty.contains(kernel)
                && placement.globals.get(kernel).is_some_and(is_compiled)
            {
                stale.insert(symbol.name.to_string());
            }
        }
    }
    stale
}

/// The compiler only warns when it makes a trap of an LDS access. Machine code shows most such traps
/// too, which matters since a cached module warns no more.
pub(crate) fn mark_lds_traps(warnings: &str, program: &mut Program) {
    let warnings = diagnostics::parse(warnings);
    let trapping = FxHashSet::from_iter(warnings.iter().filter_map(|warning| match warning.kind {
        DiagnosticKind::LdsTrap(symbol) => Some(symbol),
        _ => None,
    }));
    for function in &mut program.functions {
        if !function
            .unit
            .is_some_and(|unit| program.units[unit.index()].is_unread)
        {
            continue;
        }
        let mut names = std::iter::once(&function.name).chain(&function.aliases);
        if function.traps && names.any(|name| trapping.contains(&**name)) {
            (function.lds_trap, function.has_baked_lds) = (LdsTrap::Evident, true);
        }
    }
}

/// With `--lto-partitions`, lld compiles one module in several pieces, after LDS has its addresses. If
/// those are the whole program, they count as one unit.
pub(crate) fn join_partitions(program: &mut Program) {
    let is_partition = |unit: &Unit| {
        unit.is_unread
            && unit.name.rsplit(' ').next().is_some_and(|last| {
                last == "code" || last.trim_end_matches(".o").parse::<u32>().is_ok()
            })
    };
    if program.units.iter().all(is_partition) {
        for function in &mut program.functions {
            function.unit = function.unit.and(Some(UnitId(0)));
            function.taken_at_home = function.address_taken;
        }
    }
}
