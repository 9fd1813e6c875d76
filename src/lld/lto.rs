//! The modules that lld compiles from bitcode. kdlink sees them only in the link map and in lld's warnings.

use rustc_hash::FxHashSet;

use crate::program::{LdsTrap, Program, Unit, UnitId};

const TRAP_WARNING: &str = "local memory global used by non-kernel function";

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

/// The compiler only warns when it makes a trap of an LDS access, as `... in function NAME TYPE: ...`.
/// Machine code shows most such traps too, which matters since a cached module warns no more.
/// `uses_lds` adds what a caller knows from the bitcode.
pub(crate) fn mark_lds(warnings: &str, uses_lds: &dyn Fn(&str) -> bool, program: &mut Program) {
    let lines = warnings.lines().filter(|line| line.ends_with(TRAP_WARNING));
    let trapping: FxHashSet<_> = lines
        .filter_map(|line| line.split_once(" in function ")?.1.split(' ').next())
        .collect();
    for function in &mut program.functions {
        if !function
            .unit
            .is_some_and(|unit| program.units[unit.index()].is_unread)
        {
            continue;
        }
        let mut names = std::iter::once(&function.name).chain(&function.aliases);
        function.has_baked_lds |= !function.is_kernel && names.clone().any(|name| uses_lds(name));
        if function.traps && names.any(|name| trapping.contains(&**name)) {
            (function.lds_trap, function.has_baked_lds) = (LdsTrap::Evident, true);
        }
    }
}

#[cfg(all(feature = "cli", unix))]
pub(crate) fn without_trap_warnings(warnings: &str) -> String {
    let others = warnings
        .lines()
        .filter(|line| !line.is_empty() && !line.ends_with(TRAP_WARNING));
    Vec::from_iter(others).join("\n")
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
