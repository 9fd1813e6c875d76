//! The modules that lld compiles from bitcode. kdlink sees them only in the link map and in lld's warnings.

use rustc_hash::FxHashSet;

use crate::program::{LdsTrap, Program};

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
pub(crate) fn mark_trapped_lds(warnings: &str, program: &mut Program) {
    let names: FxHashSet<_> = functions_with_trapped_lds(warnings).collect();
    for function in &mut program.functions {
        let is_compiled_here = function
            .unit
            .is_some_and(|unit| program.units[unit.index()].is_unread);
        if is_compiled_here && function.traps && names.contains(&*function.name) {
            (function.lds_trap, function.has_baked_lds) = (LdsTrap::Evident, true);
        }
    }
}

pub(crate) fn functions_with_trapped_lds(warnings: &str) -> impl Iterator<Item = &str> {
    let lines = warnings.lines().filter(|line| line.ends_with(TRAP_WARNING));
    lines.filter_map(|line| line.split_once(" in function ")?.1.split(' ').next())
}
