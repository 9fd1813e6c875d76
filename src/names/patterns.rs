//! Many patterns at once, so that a symbol is demangled once and meets only those that could match it.

use std::cmp::Reverse;

use aho_corasick::AhoCorasick;
use rustc_hash::FxHashMap;

use super::{Pattern, spellings};

#[derive(Default)]
pub(crate) struct PatternSet {
    patterns: Vec<Pattern>,
    by_text: FxHashMap<String, Vec<usize>>,
    /// Finds the clues: for each glob, one piece of text that all its matches hold.
    clues: Option<AhoCorasick>,
    by_clue: Vec<Vec<usize>>,
    /// The globs that have no clue, and the patterns that may be shortened names.
    others: Vec<usize>,
}

impl PatternSet {
    pub fn new(patterns: impl IntoIterator<Item = Pattern>) -> Self {
        let patterns = Vec::from_iter(patterns);
        let mut counts = FxHashMap::<_, usize>::default();
        for piece in patterns
            .iter()
            .flat_map(|pattern| plain_pieces(&pattern.text))
        {
            *counts.entry(piece).or_default() += 1;
        }
        let mut set = Self::default();
        let mut by_clue = FxHashMap::<_, Vec<_>>::default();
        for (index, pattern) in patterns.iter().enumerate() {
            let text = &pattern.text;
            set.by_text.entry(text.clone()).or_default().push(index);
            let rarest =
                plain_pieces(text).min_by_key(|piece| (counts[piece], Reverse(piece.len())));
            match rarest {
                _ if text.contains('@') => set.others.push(index),
                _ if !pattern.is_glob() => {}
                Some(clue) => by_clue.entry(clue).or_default().push(index),
                None => set.others.push(index),
            }
        }
        let (clues, by_clue): (Vec<_>, Vec<_>) = by_clue.into_iter().unzip();
        match AhoCorasick::new(clues) {
            Ok(clues) => (set.clues, set.by_clue) = (Some(clues), by_clue),
            Err(_) => set.others.extend(by_clue.into_iter().flatten()),
        }
        Self { patterns, ..set }
    }

    /// The places of the patterns that match `symbol`, in order.
    pub fn matching(&self, symbol: &str) -> Vec<usize> {
        if self.patterns.is_empty() {
            return Vec::new();
        }
        let mut found = self.others.clone();
        found.retain(|&index| self.patterns[index].matches(symbol));
        for name in spellings(symbol) {
            found.extend(self.by_text.get(&*name).into_iter().flatten());
            let clues = self
                .clues
                .iter()
                .flat_map(|clues| clues.find_overlapping_iter(&*name));
            let mut clues = Vec::from_iter(clues.map(|clue| clue.pattern().as_usize()));
            clues.sort_unstable();
            clues.dedup();
            let globs = clues.iter().map(|&clue| &self.by_clue[clue]);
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

/// The text between a glob's wildcards, up to the first choice, class or escape.
fn plain_pieces(glob: &str) -> impl Iterator<Item = &str> {
    let plain = glob.split(['[', '{', '\\']).next().unwrap_or_default();
    plain.split(['*', '?']).filter(|piece| !piece.is_empty())
}

#[cfg(test)]
mod tests {
    use super::{Pattern, PatternSet};

    #[test]
    fn finds_what_each_pattern_would() {
        let texts = [
            "*", "f", "f(int*)", "ns::*", "*::g", "_Z1f*", "{f,k}", "é?", "!k*", "k", "k", "k\\?*",
            "[", "", "*s:*g*", "*[fg]", "*1?Pi",
        ];
        let patterns = texts.map(Pattern::new);
        let set = PatternSet::new(patterns.clone());
        for symbol in ["_Z1fPi", "_ZN2ns1gEv", "k", "k?", "!k", "éa", "€", "[", ""] {
            let expected = (0..texts.len()).filter(|&index| patterns[index].matches(symbol));
            assert_eq!(set.matching(symbol), Vec::from_iter(expected), "{symbol}");
        }
    }
}
