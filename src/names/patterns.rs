//! Many patterns at once, so that a symbol is demangled once and meets only those that could match it.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{Pattern, spellings};

#[derive(Default)]
pub(crate) struct PatternSet {
    patterns: Vec<Pattern>,
    by_text: FxHashMap<String, Vec<usize>>,
    /// The globs, by what stands before their first wildcard.
    by_prefix: FxHashMap<String, Vec<usize>>,
    prefix_lengths: BTreeSet<usize>,
    /// Those that may be shortened names.
    tagged: Vec<usize>,
}

impl PatternSet {
    pub fn new(patterns: impl IntoIterator<Item = Pattern>) -> Self {
        let mut set = Self::default();
        for (index, pattern) in patterns.into_iter().enumerate() {
            let text = &pattern.text;
            set.by_text.entry(text.clone()).or_default().push(index);
            if let Some(length) = text.find(['*', '?', '[', '{', '\\']) {
                set.by_prefix
                    .entry(text[..length].to_owned())
                    .or_default()
                    .push(index);
                set.prefix_lengths.insert(length);
            }
            set.tagged.extend(text.contains('@').then_some(index));
            set.patterns.push(pattern);
        }
        set
    }

    /// The places of the patterns that match `symbol`, in order.
    pub fn matching(&self, symbol: &str) -> Vec<usize> {
        if self.patterns.is_empty() {
            return Vec::new();
        }
        let mut found = self.tagged.clone();
        found.retain(|&index| self.patterns[index].matches(symbol));
        for name in spellings(symbol) {
            found.extend(self.by_text.get(&*name).into_iter().flatten());
            let prefixes = self.prefix_lengths.range(..=name.len());
            let globs = prefixes.filter_map(|&length| self.by_prefix.get(name.get(..length)?));
            found.extend(
                globs
                    .flatten()
                    .filter(|&&index| self.patterns[index].globs(&name)),
            );
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

#[cfg(test)]
mod tests {
    use super::{Pattern, PatternSet};

    #[test]
    fn finds_what_each_pattern_would() {
        let texts = [
            "*", "f", "f(int*)", "ns::*", "*::g", "_Z1f*", "{f,k}", "é?", "!k*", "k", "k", "k\\?*",
            "[", "",
        ];
        let patterns = texts.map(Pattern::new);
        let set = PatternSet::new(patterns.clone());
        for symbol in ["_Z1fPi", "_ZN2ns1gEv", "k", "k?", "!k", "éa", "€", "[", ""] {
            let expected = (0..texts.len()).filter(|&index| patterns[index].matches(symbol));
            assert_eq!(set.matching(symbol), Vec::from_iter(expected), "{symbol}");
        }
    }
}
