//! Plain code objects that a host file keeps among its data, as Mojo's and GCC's do.

use std::ops::Range;

use object::elf::{EM_AMDGPU, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, pod};

/// How a 64-bit ELF file for the HSA runtime starts.
const MAGIC: &[u8] = b"\x7fELF\x02\x01\x01\x40";
/// The ABI version of code object v4. Older ones are skipped: runtimes keep them for GPUs that kdlink does not read.
const OLDEST_ABI: u8 = 2;

/// Finds the code objects in `data` by their ELF magic. A match counts only if its section table and all its sections
/// fit in `data`, which rules out lookalikes such as the template of an ELF header inside a compiler.
pub(super) fn code_objects(data: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::<Range<usize>>::new();
    for start in memchr::memmem::find_iter(data, MAGIC) {
        if found.last().is_none_or(|last| last.end <= start) {
            found.extend(size_of_code_object(&data[start..]).map(|size| start..start + size));
        }
    }
    found
}

/// An ELF file does not state its size, so take the furthest end of its section header table and its sections.
fn size_of_code_object(bytes: &[u8]) -> Option<usize> {
    /// Every section header is read, so this limit bounds the work on data that is full of false matches.
    const MOST_SECTIONS: u16 = 1024;
    let (header, _) = pod::from_bytes::<FileHeader64<LE>>(bytes).ok()?;
    let is_wanted = header.e_machine(LE) == EM_AMDGPU && header.e_ident.abi_version >= OLDEST_ABI;
    (is_wanted && (1..=MOST_SECTIONS).contains(&header.e_shnum.get(LE))).then_some(())?;
    let sections = header
        .section_headers(LE, bytes)
        .ok()
        .filter(|it| !it.is_empty())?;
    let ranges = sections.iter().filter_map(|section| section.file_range(LE));
    let table = (header.e_shoff(LE), size_of_val(sections) as u64);
    let end = ranges
        .chain([table])
        .map(|(offset, size)| offset.saturating_add(size))
        .max()?;
    usize::try_from(end).ok().filter(|&end| end <= bytes.len())
}
