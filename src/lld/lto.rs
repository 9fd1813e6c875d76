//! The modules that lld compiles from bitcode. kdlink sees them only in the link map and in lld's warnings.

use rustc_hash::FxHashSet;

use super::diagnostics::{self, DiagnosticKind};
use crate::elf::descriptor::SYMBOL_SUFFIX;
use crate::elf::{Binding, Elf};
use crate::image::Placement;
use crate::program::{LdsTrap, Origin, Program, UnitId};

/// A display name and an origin for a file in the link map that is not an input. This assumes lld's naming:
/// `OUTPUT.lto.o` for full LTO, `OUTPUT.lto.1.o` and so on for further partitions, and `OUTPUT.lto.INPUT` for ThinLTO.
/// The only other way into the link is a linker script, so any other name is attributed to one.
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

/// The descriptor symbols that lld took from an object although the kernel's code came from LTO. Bitcode has no `.kd`
/// symbol, so when its copy of a template kernel prevails, an object's weak descriptor is still the one kept.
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

/// Marks the functions in which, by the compiler's warning, an LDS access became a trap. Most such traps are also
/// recognised in the machine code, which matters because a cached module does not repeat its warnings.
pub(crate) fn mark_lds_traps(warnings: &str, program: &mut Program) {
    let warnings = diagnostics::parse(warnings);
    let trapping = FxHashSet::from_iter(warnings.iter().filter_map(|warning| match warning.kind {
        DiagnosticKind::LdsTrap(symbol) => Some(symbol),
        _ => None,
    }));
    for function in &mut program.functions {
        if function
            .unit
            .is_none_or(|unit| program.units[unit.index()].origin == Origin::Read)
        {
            continue;
        }
        let mut names = std::iter::once(&function.name).chain(&function.aliases);
        if function.traps && names.any(|name| trapping.contains(&**name)) {
            (function.lds_trap, function.has_baked_lds) = (LdsTrap::Evident, true);
        }
    }
}

/// `--lto-partitions` splits one module after its LDS addresses are assigned. So if the partitions are the whole
/// program, they count as one unit.
pub(crate) fn join_partitions(program: &mut Program) {
    if program.units.iter().all(|it| it.origin == Origin::FullLto) {
        for function in &mut program.functions {
            function.unit = function.unit.and(Some(UnitId(0)));
            function.taken_at_home = function.address_taken;
        }
    }
}
