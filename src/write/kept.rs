//! Writes `.kdlink.info`, which keeps for later commands what `link` learned from the input objects.
//!
//! Machine code shows neither the type of an indirect call, nor the exact frame of a leaf, nor which functions were
//! compiled together. Without these, `check` would report as uncertain what `link` knew exactly.

use crate::elf::info::{
    ADDRESS_TAKEN, BAKED_LDS, DYNAMIC_STACK, InfoEntry, LDS_TRAP, UNTYPED_CALL, USES_FLAT_SCRATCH,
    USES_VCC,
};
use crate::elf::info::{KEPT_SECTION, KEPT_STRING_SECTION, KEPT_VERSION};
use crate::program::{Figure, Function, LdsTrap, Program, Source};

pub(super) fn sections(program: &Program) -> [(&'static str, Vec<u8>); 2] {
    let mut strings = Vec::new();
    let mut type_offsets = Vec::new();
    for name in &program.types {
        type_offsets.push(strings.len() as u32);
        strings.extend(name.bytes().chain([0]));
    }

    let mut info = Vec::new();
    InfoEntry::KeptVersion(KEPT_VERSION).write(&mut info);
    for function in &program.functions {
        let Some(address) = function.address else {
            continue;
        };
        let marks = flag(function.address_taken, ADDRESS_TAKEN)
            | flag(function.has_baked_lds, BAKED_LDS)
            | flag(function.lds_trap != LdsTrap::None, LDS_TRAP)
            | flag(function.indirect_calls.contains(&None), UNTYPED_CALL);
        let mut entries = vec![InfoEntry::Function(address), InfoEntry::Marks(marks)];
        entries.extend(function.compilation.map(|id| InfoEntry::Compilation(id.0)));
        entries.extend(
            function
                .types
                .iter()
                .map(|id| InfoEntry::TypeId(type_offsets[id.index()])),
        );
        entries.extend(measured(function, program, &type_offsets));
        entries.into_iter().for_each(|entry| entry.write(&mut info));
    }
    [(KEPT_SECTION, info), (KEPT_STRING_SECTION, strings)]
}

/// The entries for a function's exact register counts and frame size and, if any is exact, for its flags and calls.
fn measured(function: &Function, program: &Program, type_offsets: &[u32]) -> Vec<InfoEntry<u64>> {
    // The user may change the manifest later, so values that came from it are not stored in the file.
    let value = |figure: Figure| {
        (figure.exact && figure.source != Some(Source::Manifest)).then_some(figure.value)
    };
    let figures = [
        value(function.vgprs).map(InfoEntry::Vgprs),
        value(function.agprs).map(InfoEntry::Agprs),
        value(function.sgprs).map(InfoEntry::Sgprs),
        value(function.frame).map(InfoEntry::Frame),
    ];
    let mut entries: Vec<_> = figures.into_iter().flatten().collect();
    if entries.is_empty() {
        return entries;
    }
    entries.push(InfoEntry::Flags(
        flag(function.uses_vcc, USES_VCC)
            | flag(function.uses_flat_scratch, USES_FLAT_SCRATCH)
            | flag(function.dynamic_alloca, DYNAMIC_STACK),
    ));
    let callees = function
        .calls
        .iter()
        .filter(|id| function.added_calls.binary_search(id).is_err());
    entries.extend(
        callees
            .filter_map(|&id| program[id].address)
            .map(InfoEntry::Call),
    );
    let types = function.indirect_calls.iter().flatten();
    entries.extend(types.map(|id| InfoEntry::IndirectCall(type_offsets[id.index()])));
    entries
}

fn flag(is_set: bool, bit: u32) -> u32 {
    if is_set { bit } else { 0 }
}
