//! Source files and lines, from DWARF.
//!
//! Debug information is optional: where it is missing or damaged, a function has no location and
//! nothing else changes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use addr2line::gimli::{self, EndianSlice, LittleEndian};
use object::LittleEndian as LE;
use object::read::elf::{CompressionHeader, SectionHeader};

use crate::elf::relocation::{Kind, Relocation};
use crate::elf::{Elf, Section, SymbolHome};
use crate::image::{Binary, Files, Placed};
use crate::report::Location;

/// A compressed debug section is read no further than this.
const LARGEST_SECTION: u64 = 1 << 30;
/// How many words from a function's start are tried, since the first may belong to no line.
const PROBED_WORDS: u64 = 16;
/// The address given to code that the link discarded for another object's copy. It is far from
/// every real address, so no lookup finds it.
const DISCARDED: u64 = 1 << 62;

type Dwarf<'d> = addr2line::Context<EndianSlice<'d, LittleEndian>>;

/// The location of the function at each address.
pub(crate) fn locate(binary: Option<Binary>, addresses: &[Option<u64>]) -> Vec<Option<Location>> {
    let mut locations = vec![None; addresses.len()];
    let Some(Binary { image, files }) = binary else {
        return locations;
    };
    let mut by_object = BTreeMap::<_, Vec<_>>::new();
    for (index, address) in addresses.iter().enumerate() {
        if let Some(address) = *address {
            let object = image.input_at(address).map(|input| input.unit.index());
            by_object.entry(object).or_default().push((index, address));
        }
    }
    for (object, wanted) in by_object {
        match (files, object) {
            (Files::Linked(elf), _) => look_up(elf, None, &wanted, &mut locations),
            (Files::Objects(placement), Some(object)) => {
                let placed = &placement.objects[object];
                look_up(&placed.object.elf, Some(placed), &wanted, &mut locations)
            }
            (Files::Objects(_), None) => None,
        };
    }
    locations
}

fn look_up(
    elf: &Elf,
    placed: Option<&Placed>,
    wanted: &[(usize, u64)],
    locations: &mut [Option<Location>],
) -> Option<()> {
    elf.section_named(".debug_line")?;
    let relocations = match placed {
        Some(_) => elf.relocations_with_debug().ok()?,
        None => Vec::new(),
    };
    let sections = gimli::DwarfSections::load(|id| {
        let Some((index, section)) = elf.section_named(id.name()) else {
            return Ok(Cow::default());
        };
        let mut bytes = contents(elf, section).ok_or(())?;
        if let Some(placed) = placed {
            for relocation in &relocations[index] {
                relocate(bytes.to_mut(), relocation, placed);
            }
        }
        Ok::<_, ()>(bytes)
    });
    let sections = sections.ok()?;
    let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
    let dwarf = Dwarf::from_dwarf(dwarf).ok()?;
    let here = std::env::current_dir().unwrap_or_default();
    for &(index, address) in wanted {
        locations[index] = (0..PROBED_WORDS)
            .find_map(|word| line_at(&dwarf, address.checked_add(4 * word)?, &here));
    }
    Some(())
}

fn contents<'a>(elf: &Elf<'a>, section: &Section<'a>) -> Option<Cow<'a, [u8]>> {
    let Some((header, ..)) = section.header.compression(LE, elf.bytes).ok()? else {
        return Some(section.data.into());
    };
    let packed = section.data.get(size_of_val(header)..)?;
    let reader: Box<dyn Read> = match header.ch_type(LE) {
        object::elf::ELFCOMPRESS_ZLIB => Box::new(flate2::read::ZlibDecoder::new(packed)),
        object::elf::ELFCOMPRESS_ZSTD => Box::new(zstd::Decoder::new(packed).ok()?),
        _ => return None,
    };
    let mut bytes = Vec::new();
    let size = header.ch_size(LE).min(LARGEST_SECTION);
    reader.take(size).read_to_end(&mut bytes).ok()?;
    Some(bytes.into())
}

fn relocate(section: &mut [u8], relocation: &Relocation, placed: &Placed) -> Option<()> {
    let symbol = placed.symbol(relocation);
    let base = match symbol.place {
        SymbolHome::Section(index) if placed.object.elf.sections[index].is_code() => {
            placed.own_address(symbol).unwrap_or(DISCARDED)
        }
        // An offset into another debug section.
        _ => symbol.value,
    };
    let width = match relocation.kind {
        Kind::ABS64 => 8,
        Kind::ABS32 => 4,
        _ => return None,
    };
    let value = base.wrapping_add_signed(relocation.addend).to_le_bytes();
    let field = section.get_mut(usize::try_from(relocation.offset).ok()?..)?;
    field.get_mut(..width)?.copy_from_slice(&value[..width]);
    Some(())
}

/// The line in the function itself, not in what was inlined there. A file below `here` is named
/// from there.
fn line_at(dwarf: &Dwarf, address: u64, here: &Path) -> Option<Location> {
    let mut frames = dwarf.find_frames(address).skip_all_loads().ok()?;
    let outermost = std::iter::from_fn(|| frames.next().ok()?)
        .last()?
        .location?;
    let file = Path::new(outermost.file?);
    Some(Location {
        file: file
            .strip_prefix(here)
            .unwrap_or(file)
            .display()
            .to_string(),
        line: outermost.line.filter(|&line| line > 0)?,
    })
}
