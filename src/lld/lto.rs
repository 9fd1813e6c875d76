//! The modules that lld compiles from bitcode. kdlink sees them only in the link map and in lld's warnings.

use rustc_hash::FxHashSet;

use super::diagnostics::{self, DiagnosticKind};
use crate::elf::descriptor::SYMBOL_SUFFIX;
use crate::elf::{Binding, Elf};
use crate::image::Placement;
use crate::program::{LdsTrap, Origin, Program, UnitId};

/// What to call a file of the link map that is none of the inputs, and where it came from. lld names the module
/// of full LTO `OUTPUT.lto.o`, its further partitions `OUTPUT.lto.1.o` and so on, and each of ThinLTO's
/// `OUTPUT.lto.INPUT`.
pub(super) fn describe_unit(file: &str) -> (String, Origin) {
    let input = match file.rsplit_once(".lto.") {
        Some((_, input)) if input != "o" => input,
        None if !file.ends_with("lto.tmp") => return (file.to_owned(), Origin::Script),
        _ => return ("link-time compiled code".to_owned(), Origin::FullLto),
    };
    let origin = match input.trim_end_matches(".o").parse::<u32>() {
        Ok(_) => Origin::FullLto,
        Err(_) => Origin::ThinLto,
    };
    (format!("link-time compiled code of {input}"), origin)
}

/// The symbols of the descriptors that lld took from an object, for code that it compiled. Bitcode has a symbol for
/// a kernel and none for its descriptor. So where its copy of a template wins, an object's descriptor still does.
pub(crate) fn stale_descriptors(placement: &Placement, linked: &Elf) -> FxHashSet<String> {
    let objects = placement.objects.iter();
    let symbols = objects.flat_map(|placed| {
        let symbols = placed.object.elf.symbols.iter();
        symbols.filter_map(|symbol| Some((symbol, placed.own_address(symbol)?)))
    });
    let from_objects = symbols.clone().map(|(it, at)| (&it.name, at, it.size));
    let from_objects = FxHashSet::from_iter(from_objects);
    let compiled = linked.linked_symbols().filter(|it| {
        it.is_function
            && placement.globals.get(&*it.name) == Some(&it.value)
            && !from_objects.contains(&(&it.name, it.value, it.size))
    });
    let compiled = FxHashSet::from_iter(compiled.map(|symbol| &*symbol.name));
    let stale = symbols.filter(|(symbol, address)| {
        let kernel = symbol.name.strip_suffix(SYMBOL_SUFFIX);
        symbol.binding == Binding::Weak
            && placement.globals.get(&*symbol.name) == Some(address)
            && kernel.is_some_and(|kernel| compiled.contains(kernel))
    });
    stale.map(|(symbol, _)| symbol.name.to_string()).collect()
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
            .is_some_and(|unit| program.units[unit.index()].origin != Origin::Read)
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
    if program.units.iter().all(|it| it.origin == Origin::FullLto) {
        for function in &mut program.functions {
            function.unit = function.unit.and(Some(UnitId(0)));
            function.taken_at_home = function.address_taken;
        }
    }
}
