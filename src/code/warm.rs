//! Builds the decoder's tables on another core, while this thread does the work that precedes reading code.
//!
//! Otherwise a decoder parses each opcode's table entry on first use. In all, that takes as long as scanning a
//! megabyte, and threads that meet the same new opcode wait for each other.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::survey::PARALLEL_BYTES;
use crate::elf::{Elf, SymbolHome};
use crate::isa::Decoder;
use crate::target::Wave;

/// A sample of this size, from the starts of a few functions, contains most of a program's opcodes.
const SAMPLED_BYTES: usize = 8 << 10;
const SAMPLED_FUNCTIONS: usize = 8;

/// Runs `work`, and builds the tables meanwhile if this is the process's first call with much code. Later calls only
/// run `work`, since by then the tables exist or the cores are busy with other code objects.
pub(crate) fn while_warming_up<'e, T>(
    files: impl Iterator<Item = &'e Elf<'e>> + Clone + Send,
    work: impl FnOnce() -> T,
) -> T {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    let sections = files.clone().flat_map(|elf| &elf.sections);
    let sizes = sections
        .filter(|section| section.is_code())
        .map(|section| section.data.len() as u64);
    if sizes.sum::<u64>() < PARALLEL_BYTES || HAS_STARTED.swap(true, Relaxed) {
        return work();
    }
    rayon::in_place_scope(|scope| {
        scope.spawn(|_| scan_a_sample(files));
        work()
    })
}

fn scan_a_sample<'e>(files: impl Iterator<Item = &'e Elf<'e>>) {
    let functions: Vec<_> = files.flat_map(functions_of).collect();
    let spacing = functions.len().div_ceil(SAMPLED_FUNCTIONS).max(1);
    for &(elf, code) in functions.iter().step_by(spacing) {
        if let Some(isa) = elf.target.processor.isa() {
            let decoder = Decoder::new(isa, elf.target.default_wave() == Wave::W64);
            decoder.scan(&code[..code.len().min(SAMPLED_BYTES)]);
        }
    }
}

fn functions_of<'e>(elf: &'e Elf<'e>) -> impl Iterator<Item = (&'e Elf<'e>, &'e [u8])> {
    let symbols = elf.linked_symbols().filter(|symbol| symbol.is_function);
    symbols.filter_map(move |symbol| {
        let SymbolHome::Section(index) = symbol.place else {
            return None;
        };
        let section = &elf.sections[index];
        let start = usize::try_from(symbol.value.checked_sub(section.address)?).ok()?;
        Some((
            elf,
            section
                .data
                .get(start..)?
                .get(..usize::try_from(symbol.size).ok()?)?,
        ))
    })
}
