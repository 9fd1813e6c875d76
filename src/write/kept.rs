//! The facts that `link` leaves in its output, so that later commands see what it saw.
//!
//! Machine code shows neither the type of an indirect call nor the exact frame of a leaf. Without
//! these, `check` would doubt a descriptor that `link` sized by type.

use crate::elf::info::{DYNAMIC_STACK, Entry, USES_FLAT_SCRATCH, USES_VCC};
use crate::facts::{KEPT_SECTION, KEPT_STRING_SECTION, Program, Source};

pub(super) fn sections(program: &Program) -> [(&'static str, Vec<u8>); 2] {
    let mut strings = Vec::new();
    let mut type_offsets = Vec::new();
    for name in &program.types {
        type_offsets.push(strings.len() as u32);
        strings.extend(name.bytes().chain([0]));
    }
    let mut info = Vec::new();
    for function in &program.functions {
        let Some(address) = function.address else {
            continue;
        };
        let mut entries = vec![Entry::Function(address)];
        entries.extend(
            function
                .types
                .iter()
                .map(|id| Entry::TypeId(type_offsets[id.index()])),
        );
        let figures = [
            function.vgprs,
            function.agprs,
            function.sgprs,
            function.frame,
        ];
        // A manifest stays the user's to change, so its claims are not frozen into the file.
        let measured =
            (figures.iter()).all(|figure| figure.exact && figure.source != Some(Source::Manifest));
        if measured && function.indirect_calls.iter().all(Option::is_some) {
            let flag = |set, bit| if set { bit } else { 0 };
            entries.extend([
                Entry::Flags(
                    flag(function.uses_vcc, USES_VCC)
                        | flag(function.uses_flat_scratch, USES_FLAT_SCRATCH)
                        | flag(function.dynamic_alloca, DYNAMIC_STACK),
                ),
                Entry::Vgprs(function.vgprs.value),
                Entry::Agprs(function.agprs.value),
                Entry::Sgprs(function.sgprs.value),
                Entry::Frame(function.frame.value),
            ]);
            let callees = function.calls.iter().filter_map(|&id| program[id].address);
            entries.extend(callees.map(Entry::Call));
            let types = function.indirect_calls.iter().flatten();
            entries.extend(types.map(|id| Entry::IndirectCall(type_offsets[id.index()])));
        }
        entries.into_iter().for_each(|entry| entry.write(&mut info));
    }
    [(KEPT_SECTION, info), (KEPT_STRING_SECTION, strings)]
}
