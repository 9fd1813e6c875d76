//! lld's link map, which says where each input section went.
//!
//! ```text
//!              VMA              LMA     Size Align Out     In      Symbol
//!             2180             2180      e80    64         libb.a(blur.o):(.text)
//! ```

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::elf::{Elf, SymbolHome};
use crate::image::UnreadInput;

/// What follows the four numbers on the line of an input section.
const INPUT_INDENT: &str = "         ";

/// How `--print-icf-sections` names a section that was kept, and each that was folded into it.
const SELECTED: &str = "selected section ";
const REMOVED: &str = "  removing identical section ";

pub(crate) struct LinkMap<'m> {
    /// Addresses by file, section name and size.
    sections: FxHashMap<(&'m str, &'m str, u64), Vec<u64>>,
    /// Each file that lld loaded, and whether `take` has matched it to an object.
    files: FxHashMap<&'m str, bool>,
}

impl<'m> LinkMap<'m> {
    /// Parses the link map `text`. `folds` is what `--print-icf-sections` printed.
    pub fn parse(text: &'m str, folds: &'m str) -> Self {
        let mut map = Self {
            sections: FxHashMap::default(),
            files: FxHashMap::default(),
        };
        for (file, section, size, address) in text.lines().filter_map(input_section) {
            map.files.insert(file, false);
            map.sections
                .entry((file, section, size))
                .or_default()
                .push(address);
        }
        map.add_folded(folds);
        map
    }

    /// The map omits a section that ICF folded. Its address is that of the section that was kept.
    fn add_folded(&mut self, folds: &'m str) {
        let mut twins = FxHashMap::<_, Vec<_>>::default();
        let mut selected = None;
        for line in folds.lines() {
            let named = |prefix| {
                line.strip_prefix(prefix)?
                    .strip_suffix(')')?
                    .rsplit_once(":(")
            };
            selected = named(SELECTED).or(selected);
            if let Some((kept, removed)) = selected.zip(named(REMOVED)) {
                twins.entry(kept).or_default().push(removed);
            }
        }
        let mut folded = Vec::new();
        for (&(file, section, size), addresses) in &self.sections {
            for &(file, section) in twins.get(&(file, section)).into_iter().flatten() {
                folded.extend(
                    addresses
                        .iter()
                        .map(|&address| ((file, section, size), address)),
                );
            }
        }
        folded.sort_unstable();
        for (key, address) in folded {
            self.files.insert(key.0, false);
            self.sections.entry(key).or_default().push(address);
        }
    }

    /// The files with code that `take` did not match to an object, sorted by name.
    pub fn unread(&self, linked: &Elf) -> Vec<UnreadInput> {
        let loaded = Vec::from_iter(linked.sections.iter().filter(|section| section.is_loaded()));
        let section_at = |address: u64| {
            loaded.iter().find(|section| {
                (section.address..section.address.saturating_add(section.size)).contains(&address)
            })
        };
        let mut inputs = BTreeMap::new();
        for (&(file, section, size), addresses) in
            self.sections.iter().filter(|(key, _)| !self.files[key.0])
        {
            let input = inputs.entry(file).or_insert_with(|| {
                let (name, origin) = super::lto::describe_unit(file);
                UnreadInput {
                    name,
                    origin,
                    code: Vec::new(),
                    data: Vec::new(),
                    notes: 0,
                }
            });
            if section == ".note" {
                input.notes += addresses.len();
            } else if size > 0 {
                for &address in addresses {
                    let range = address..address.saturating_add(size);
                    match section_at(address) {
                        Some(output) if output.is_code() => input.code.push(range),
                        // Skip debug sections: the map gives their offsets, which may look like loaded addresses.
                        Some(_) if !section.starts_with(".debug") && section != ".stack_sizes" => {
                            input.data.push(range)
                        }
                        _ => {}
                    }
                }
            }
        }
        inputs
            .into_values()
            .filter(|input| !input.code.is_empty())
            .collect()
    }

    /// The section addresses of the object that lld knew as `file`. `None` if lld did not load that file. Each address
    /// is given out once, so an object that was named twice is placed twice.
    pub fn take(
        &mut self,
        file: &'m str,
        object: &'m Elf,
        linked: &Elf,
    ) -> Option<Vec<Option<u64>>> {
        *self.files.get_mut(file)? = true;
        let key = |index: usize| {
            (
                file,
                &*object.sections[index].name,
                object.sections[index].size,
            )
        };
        let mut namesakes = FxHashMap::<_, usize>::default();
        for index in 0..object.sections.len() {
            *namesakes.entry(key(index)).or_default() += 1;
        }
        let mut witnesses = None;
        let addresses = (0..object.sections.len()).map(|index| {
            let candidates = self.sections.get_mut(&key(index))?;
            let mut choice = 0;
            let has_namesakes = namesakes[&key(index)] > 1;
            if has_namesakes || candidates.len() > 1 {
                // Without unique section names, two sections can share a name and a size. A symbol keeps its offset in
                // its section, so with `f` at offset 8, choose the candidate at the linked address of `f` minus 8.
                let (own, theirs) = witnesses.get_or_insert_with(|| symbols_of(object, linked));
                if let Some(&(name, offset)) = own.get(&index) {
                    let holds =
                        |address: &u64| theirs.contains(&(name, address.wrapping_add(offset)));
                    choice = candidates
                        .iter()
                        .position(holds)
                        .or((!has_namesakes).then_some(0))?;
                } else if has_namesakes && object.sections[index].size == 0 {
                    // An empty section without symbols gets no address, lest it take that of a namesake with a symbol.
                    return None;
                }
            }
            (object.sections[index].is_loaded() && choice < candidates.len())
                .then(|| candidates.remove(choice))
        });
        Some(addresses.collect())
    }
}

/// What lld printed, without the lines of `--print-icf-sections`.
pub(crate) fn without_folds(printed: &[u8]) -> Vec<u8> {
    let is_fold = |line: &[u8]| {
        [SELECTED, REMOVED]
            .iter()
            .any(|prefix| line.starts_with(prefix.as_bytes()))
    };
    printed
        .split_inclusive(|&byte| byte == b'\n')
        .filter(|line| !is_fold(line))
        .flatten()
        .copied()
        .collect()
}

type Named<'e> = (&'e str, u64);

/// A symbol and its offset for each section of `object`, and all symbols of `linked`.
fn symbols_of<'e>(
    object: &'e Elf,
    linked: &'e Elf,
) -> (FxHashMap<usize, Named<'e>>, FxHashSet<Named<'e>>) {
    let own = object
        .symbols
        .iter()
        .filter_map(|symbol| match symbol.place {
            SymbolHome::Section(index) if !symbol.name.is_empty() => {
                Some((index, (&*symbol.name, symbol.value)))
            }
            _ => None,
        });
    let theirs = linked
        .linked_symbols()
        .map(|symbol| (&*symbol.name, symbol.value));
    (own.collect(), theirs.collect())
}

fn input_section(line: &str) -> Option<(&str, &str, u64, u64)> {
    let mut rest = line.strip_suffix(')')?;
    let mut numbers = [0; 4];
    for number in &mut numbers {
        let field = rest.trim_start();
        let digits;
        (digits, rest) = field.split_at(field.find(' ')?);
        *number = u64::from_str_radix(digits, 16).ok()?;
    }
    let [address, _, size, _] = numbers;
    let (file, section) = rest.strip_prefix(INPUT_INDENT)?.rsplit_once(":(")?;
    Some((file, section, size, address))
}
