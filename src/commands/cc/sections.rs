//! Adds sections that a link leaves out to an ELF object. Device code travels in such.

use std::path::Path;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::pod::{bytes_of, bytes_of_slice};
use object::read::elf::{FileHeader, SectionHeader};

use crate::container;
use crate::driver::Step;
use crate::error::{Error, Result};
use crate::input::file;

const SHT_LLVM_OFFLOADING: u32 = 0x6fff_4c0b;
const SHT_LLVM_DEPENDENT_LIBRARIES: u32 = 0x6fff_4c04;
const ALIGNMENT: usize = 8;

struct NewSection<'s> {
    name: String,
    kind: elf::SectionType,
    bytes: &'s [u8],
}

/// What `-fembed-offload-object` does.
pub(super) fn embed(host: &Path, device: &Path, output: &Path) -> Result<()> {
    let section = NewSection {
        name: ".llvm.offloading".to_owned(),
        kind: elf::SectionType(SHT_LLVM_OFFLOADING),
        bytes: &file::map(device)?,
    };
    add(section, host, output)
}

/// lld alone would link a device object and leave its kernels short. This makes it ask for a library
/// instead, whose name says what to do. `kdlink cc` tells lld to ignore such requests.
pub(super) fn require_launcher(device: &Path) -> Result<()> {
    let section = NewSection {
        name: ".deplibs".to_owned(),
        kind: elf::SectionType(SHT_LLVM_DEPENDENT_LIBRARIES),
        bytes: b"link-this-object-with-kdlink-cc\0",
    };
    add(section, device, device)
}

fn add(section: NewSection, input: &Path, output: &Path) -> Result<()> {
    let object = with_sections(&file::map(input)?, &[section]).ok_or_else(|| {
        Error::file(
            output.display(),
            "the compiler made no 64-bit little-endian ELF object",
        )
    })?;
    file::replace(output, [&object[..]], None)
}

/// What this step of the bundler's does, if it puts AMD device code into an ELF object. That saves
/// two processes for each source file. Any other step is left to be run, and gives `false`.
pub(super) fn bundle(step: &Step) -> Result<bool> {
    let (ids, inputs) = (step.bundle_ids(), step.values_after("-input="));
    let Some(output) = step
        .output()
        .filter(|path| path != Path::new("-") && step.has("-type=o"))
    else {
        return Ok(false);
    };
    let (mut host, mut entries) = (None, Vec::new());
    for (id, input) in ids.iter().zip(&inputs) {
        match container::target_id(id) {
            _ if id.starts_with("host-") && Path::new(input).is_file() => {
                host = Some((id, file::map(input.as_ref())?))
            }
            Some(gpu) if id.starts_with("hip-amdgcn-") => {
                entries.push((gpu, file::map(input.as_ref())?))
            }
            _ => return Ok(false),
        }
    }
    let Some((host_id, host)) = host else {
        return Ok(false);
    };
    let section = |id: String, bytes| NewSection {
        name: format!("__CLANG_OFFLOAD_BUNDLE__{id}"),
        kind: elf::SHT_PROGBITS,
        bytes,
    };
    let devices = entries
        .iter()
        .map(|(gpu, bytes)| section(format!("hip-amdgcn-amd-amdhsa--{gpu}"), &bytes[..]));
    // The host's entry is the object itself, and its section only says so.
    let sections = Vec::from_iter(devices.chain([section(format!("{host_id}-"), &[0])]));
    with_sections(&host, &sections).map_or(Ok(false), |object| {
        file::replace(&output, [&object[..]], None).map(|()| true)
    })
}

/// The new contents, section names and section table go at the end, so that nothing moves.
fn with_sections(old: &[u8], sections: &[NewSection]) -> Option<Vec<u8>> {
    let mut header = *FileHeader64::<LE>::parse(old)
        .ok()
        .filter(|header| header.is_little_endian())?;
    let mut table = header.section_headers(LE, old).ok()?.to_vec();
    let names_index = header.shstrndx(LE, old).ok()? as usize;
    let mut names = table.get(names_index)?.data(LE, old).ok()?.to_vec();

    let mut new = old.to_vec();
    let mut append = |bytes: &[u8]| {
        let offset = new.len().next_multiple_of(ALIGNMENT);
        new.resize(offset, 0);
        new.extend(bytes);
        offset as u64
    };
    for section in sections {
        let mut row: SectionHeader64<LE> = table[0];
        row.sh_name.set(LE, names.len().try_into().ok()?);
        row.sh_type.set(LE, section.kind);
        row.sh_flags.set(LE, elf::SHF_EXCLUDE);
        row.sh_offset.set(LE, append(section.bytes));
        row.sh_size.set(LE, section.bytes.len() as u64);
        row.sh_link.set(LE, 0);
        row.sh_addralign.set(LE, ALIGNMENT as u64);
        table.push(row);
        names.extend(section.name.bytes().chain([0]));
    }
    table[names_index].sh_offset.set(LE, append(&names));
    table[names_index].sh_size.set(LE, names.len() as u64);
    // A count that does not fit the file's header goes into the first section's.
    let count = table.len();
    let short_count = u16::try_from(count).ok().filter(|&count| count < 0xff00);
    header.e_shnum.set(LE, short_count.unwrap_or(0));
    table[0].sh_size.set(
        LE,
        if short_count.is_some() {
            0
        } else {
            count as u64
        },
    );
    header.e_shoff.set(LE, append(bytes_of_slice(&table)));
    new[..size_of_val(&header)].copy_from_slice(bytes_of(&header));
    Some(new)
}
