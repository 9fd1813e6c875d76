//! lld's link map, which says where each input section went.
//!
//! ```text
//!              VMA              LMA     Size Align Out     In      Symbol
//!             2180             2180      e80    64         libb.a(blur.o):(.text)
//! ```

use rustc_hash::{FxHashMap, FxHashSet};

use crate::elf::{Elf, Place};

/// What follows the four numbers on the line of an input section.
const INPUT_INDENT: &str = "         ";

pub(super) struct LinkMap<'m> {
    /// Addresses by file, section name and size.
    sections: FxHashMap<(&'m str, &'m str, u64), Vec<u64>>,
    files: FxHashSet<&'m str>,
}

impl<'m> LinkMap<'m> {
    pub fn parse(text: &'m str) -> Self {
        let mut map = Self {
            sections: FxHashMap::default(),
            files: FxHashSet::default(),
        };
        for (file, section, size, address) in text.lines().filter_map(input_section) {
            map.files.insert(file);
            map.sections
                .entry((file, section, size))
                .or_default()
                .push(address);
        }
        map
    }

    /// The addresses of the sections of the object that lld knew as `file`. `None` if lld did not
    /// load it. Each address is given out once, so an object that was named twice is placed twice.
    pub fn take(
        &mut self,
        file: &'m str,
        object: &'m Elf,
        linked: &Elf,
    ) -> Option<Vec<Option<u64>>> {
        if !self.files.contains(file) {
            return None;
        }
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
            if namesakes[&key(index)] > 1 {
                // Without unique section names, only a symbol tells such sections apart.
                let (own, theirs) = witnesses.get_or_insert_with(|| symbols_of(object, linked));
                if let Some(&(name, offset)) = own.get(&index) {
                    let holds =
                        |address: &u64| theirs.contains(&(name, address.wrapping_add(offset)));
                    choice = candidates.iter().position(holds)?;
                }
            }
            (object.sections[index].is_loaded() && choice < candidates.len())
                .then(|| candidates.remove(choice))
        });
        Some(addresses.collect())
    }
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
            Place::Section(index) if !symbol.name.is_empty() => {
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
