//! Tells whether two modules' copies of an inline function or a template would compile to the same code.
//!
//! They often would not: files differ in their macros and flags, such as `-g` or `-munsafe-fp-atomics`. So a
//! fingerprint covers the instructions, attributes, metadata kinds, types, and every static function and constant that
//! the copy reaches. It omits only each module's own numbering, such as `!12` or the suffix of `@.str.3`.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3Default;

use super::ir::{self, Item};
use super::sizes::Types;
use super::summary::{Linkage, Symbol, SymbolKind};
use crate::graph::Reach;

/// Fills in the fingerprints of `symbols`, each of which was read from one of `items`.
pub(super) fn fill_in<'t>(
    symbols: &mut [Symbol],
    items: &[Item<'t>],
    attribute_groups: &FxHashMap<&str, Vec<&str>>,
    types: &mut Types<'t>,
) {
    let mut of_text = vec![None; symbols.len()];
    for index in 0..symbols.len() {
        if !matches!(
            symbols[index].linkage,
            Linkage::Inline | Linkage::Instantiated
        ) || symbols[index].function().is_none()
        {
            continue;
        }
        let statics = Reach::new([index], |user: usize| {
            let used = symbols[user].calls.iter().chain(&symbols[user].references);
            used.copied()
                .filter(|&used| symbols[used].linkage == Linkage::Local)
        });
        let mut hash = Xxh3Default::new();
        for index in statics.nodes {
            hash.write_u64(
                *of_text[index]
                    .get_or_insert_with(|| hash_of(&items[index], attribute_groups, types)),
            );
        }
        if let SymbolKind::Function(facts) = &mut symbols[index].kind {
            facts.fingerprint = hash.digest();
        }
    }
}

fn hash_of<'t>(
    item: &Item<'t>,
    attribute_groups: &FxHashMap<&str, Vec<&str>>,
    types: &mut Types<'t>,
) -> u64 {
    let mut hash = Xxh3Default::new();
    // An explicit instantiation has the same code as an implicit one.
    let header = ["define linkonce_odr ", "define weak_odr "]
        .iter()
        .find_map(|start| item.line.strip_prefix(start));
    for line in [header.unwrap_or(item.line)]
        .into_iter()
        .chain(item.instructions())
    {
        let mut done = 0;
        for range in ir::names(line) {
            hash.update(&line.as_bytes()[done..range.start]);
            done = range.end;
            let name = &line[range];
            let stem = name
                .trim_end_matches('"')
                .trim_end_matches(|letter: char| letter.is_ascii_digit());
            match stem {
                "!" => {}
                "#" => attribute_groups.get(name).hash(&mut hash),
                _ => stem
                    .strip_suffix('.')
                    .unwrap_or(name.trim_end_matches('"'))
                    .hash(&mut hash),
            }
            if name.starts_with('%') && stem != "%" {
                types.extent(name).hash(&mut hash);
            }
        }
        hash.update(&line.as_bytes()[done..]);
    }
    hash.digest()
}
