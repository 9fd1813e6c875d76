//! Source files and lines, from DWARF.
//!
//! Debug information is optional: where it is missing or damaged, a function has no location and nothing else changes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use addr2line::gimli::{self, EndianSlice, LittleEndian};
use object::LittleEndian as LE;
use object::read::elf::{CompressionHeader, SectionHeader};

use super::inlined;
use crate::elf::relocation::{Kind, Relocation};
use crate::elf::{Elf, Section, SymbolHome};
use crate::image::{Binary, Files, Placed};
use crate::pressure::Point;
use crate::report::Location;
use crate::report::pressure::SourceLine;

/// A compressed debug section is read no further than this.
const LARGEST_SECTION: u64 = 1 << 30;
/// How many words from a function's start are tried, since the first may belong to no line.
const PROBED_WORDS: usize = 16;
/// The address given to code that the link discarded for another object's copy. It is far from
/// every real address, so no lookup finds it.
const DISCARDED: u64 = 1 << 62;

type Bytes<'d> = EndianSlice<'d, LittleEndian>;

struct Dwarf<'d> {
    entries: Arc<gimli::Dwarf<Bytes<'d>>>,
    index: addr2line::Context<Bytes<'d>>,
}

/// A file and a line in it. Code that the compiler made up has none.
type Line<'d> = Option<(&'d str, u32)>;

pub(crate) fn locate(binary: Option<Binary>, addresses: &[Option<u64>]) -> Vec<Option<Location>> {
    let mut locations = vec![None; addresses.len()];
    let Some(binary) = binary else {
        return locations;
    };
    let here = std::env::current_dir().unwrap_or_default();
    for (object, wanted) in by_object(binary, addresses.iter().copied()) {
        with_dwarf(binary, object, |dwarf| {
            let firsts =
                Vec::from_iter(wanted.iter().map(|&(_, start)| FirstLine::at(dwarf, start)));
            let inlined = inlined::among(
                &dwarf.entries,
                firsts.iter().flat_map(FirstLine::words).collect(),
            );
            for ((index, start), first) in wanted.into_iter().zip(firsts) {
                let line = if first.words().any(|word| inlined.contains(&word)) {
                    probed_words(start).find_map(|word| lines_at(dwarf, word)?.1)
                } else {
                    first.line
                };
                locations[index] = location(line, &here);
            }
        });
    }
    locations
}

/// The line that the instruction at each address was written on.
pub(crate) fn of_addresses(binary: Binary, addresses: &[u64]) -> Vec<Option<Location>> {
    let mut locations = vec![None; addresses.len()];
    let here = std::env::current_dir().unwrap_or_default();
    for (object, wanted) in by_object(binary, addresses.iter().copied().map(Some)) {
        with_dwarf(binary, object, |dwarf| {
            for (index, address) in wanted {
                locations[index] =
                    lines_at(dwarf, address).and_then(|(line, _)| location(line, &here));
            }
        });
    }
    locations
}

/// The addresses, each with its index, by the object that has their debug information.
fn by_object(
    binary: Binary,
    addresses: impl Iterator<Item = Option<u64>>,
) -> BTreeMap<Option<usize>, Vec<(usize, u64)>> {
    let mut by_object = BTreeMap::<_, Vec<_>>::new();
    for (index, address) in addresses.enumerate() {
        if let Some(address) = address {
            let object = object_at(binary, address);
            by_object.entry(object).or_default().push((index, address));
        }
    }
    by_object
}

fn probed_words(start: u64) -> impl Iterator<Item = u64> {
    (start..=u64::MAX).step_by(4).take(PROBED_WORDS)
}

/// The first source line in a function's code. If that code was inlined, the line belongs to another function.
struct FirstLine<'d> {
    start: u64,
    /// The number of words probed, including the word that has the line.
    word_count: usize,
    line: Line<'d>,
}

impl<'d> FirstLine<'d> {
    fn at(dwarf: &'d Dwarf, start: u64) -> Self {
        let found = (1..).zip(probed_words(start)).find_map(|(count, word)| {
            Some((count, line_of(dwarf.index.find_location(word).ok()??)?))
        });
        Self {
            start,
            word_count: found.map_or(PROBED_WORDS, |(count, _)| count),
            line: found.map(|(_, line)| line),
        }
    }

    fn words(&self) -> impl Iterator<Item = u64> + use<> {
        probed_words(self.start).take(self.word_count)
    }
}

/// Where the source line changes among `points`, the instructions of the function at `start`.
pub(crate) fn of_instructions(binary: Binary, start: u64, points: &[Point]) -> Vec<SourceLine> {
    // In a relocatable object, a point's address is an offset into its section.
    let section = binary.image.input_at(start);
    let base = section.map_or(0, |section| section.range.start);
    let here = std::env::current_dir().unwrap_or_default();
    let mut lines = Vec::new();
    with_dwarf(binary, object_at(binary, start), |dwarf| {
        let mut last = (None, None);
        for point in points {
            let found = lines_at(dwarf, point.address.wrapping_add(base)).unwrap_or_default();
            if std::mem::replace(&mut last, found) != found {
                let (innermost, outermost) = found;
                lines.push(SourceLine {
                    address: point.address,
                    location: location(innermost, &here),
                    inlined_at: location(outermost, &here).filter(|_| outermost != innermost),
                });
            }
        }
    });
    lines
}

fn object_at(binary: Binary, address: u64) -> Option<usize> {
    Some(binary.image.input_at(address)?.unit.index())
}

/// Calls `read` with the debug information of the linked file or of `object`, if it has any.
fn with_dwarf(binary: Binary, object: Option<usize>, read: impl FnOnce(&Dwarf)) -> Option<()> {
    let (elf, placed) = match binary.files {
        Files::Linked(elf) => (elf, None),
        Files::Objects(placement) => {
            let placed = &placement.objects[object?];
            (&placed.object.elf, Some(placed))
        }
    };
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
    let entries = Arc::new(sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian)));
    let index = addr2line::Context::from_arc_dwarf(entries.clone()).ok()?;
    read(&Dwarf { entries, index });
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

/// The line that the code at `address` was written on, and the line of the function itself that it
/// was inlined into. Where nothing was inlined they are the same.
fn lines_at<'d>(dwarf: &'d Dwarf, address: u64) -> Option<(Line<'d>, Line<'d>)> {
    let mut frames = dwarf.index.find_frames(address).skip_all_loads().ok()?;
    let mut lines =
        std::iter::from_fn(|| frames.next().ok()?).map(|frame| line_of(frame.location?));
    let innermost = lines.next()?;
    Some((innermost, lines.last().unwrap_or(innermost)))
}

fn line_of(location: addr2line::Location<'_>) -> Line<'_> {
    Some((location.file?, location.line.filter(|&line| line > 0)?))
}

/// The path of a file under `here` is made relative to `here`.
fn location(line: Line, here: &Path) -> Option<Location> {
    let (file, line) = line?;
    let file = Path::new(file);
    let file = file.strip_prefix(here).unwrap_or(file);
    Some(Location {
        file: file.display().to_string(),
        line,
    })
}
