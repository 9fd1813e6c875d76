//! Matches many patterns at once, so that a symbol is demangled once and tested only against likely patterns.

use std::cmp::Reverse;

use aho_corasick::AhoCorasick;
use rustc_hash::FxHashMap;

use super::{Pattern, spellings};

#[derive(Default)]
pub(crate) struct PatternSet {
    patterns: Vec<Pattern>,
    by_text: FxHashMap<String, Vec<usize>>,
    /// Finds the pieces of each glob's rarest [`Clue`].
    clues: Option<AhoCorasick>,
    by_clue: Vec<Vec<usize>>,
    /// The globs that have no clue, and the patterns that may be shortened names.
    others: Vec<usize>,
}

impl PatternSet {
    pub fn new(patterns: impl IntoIterator<Item = Pattern>) -> Self {
        let patterns = Vec::from_iter(patterns);
        let clues = Vec::from_iter(patterns.iter().map(|pattern| clues_of(&pattern.text)));
        let mut counts = FxHashMap::<_, usize>::default();
        for &piece in clues.iter().flatten().flatten() {
            *counts.entry(piece).or_default() += 1;
        }
        let commonness = |clue: &&Clue| {
            let sharers: usize = clue.iter().map(|piece| counts[piece]).sum();
            (sharers, Reverse(clue.iter().map(|piece| piece.len()).min()))
        };
        let mut set = Self::default();
        let mut by_clue = FxHashMap::<_, Vec<_>>::default();
        for (index, pattern) in patterns.iter().enumerate() {
            let text = &pattern.text;
            set.by_text.entry(text.clone()).or_default().push(index);
            let rarest = clues[index].iter().min_by_key(commonness);
            match rarest {
                _ if text.contains('@') => set.others.push(index),
                _ if !pattern.is_glob() => {}
                Some(clue) => clue
                    .iter()
                    .for_each(|&piece| by_clue.entry(piece).or_default().push(index)),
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

/// Literal strings, at least one of which occurs in every name that a glob matches.
type Clue<'g> = Vec<&'g str>;

/// A glob's clues: each run of literal text, and each `{a,b}` choice, up to the first escape or nested bracket.
fn clues_of(mut glob: &str) -> Vec<Clue<'_>> {
    const OPENERS: [char; 3] = ['[', '{', '\\'];
    fn pieces(text: &str) -> impl Iterator<Item = &str> {
        text.split(['*', '?']).filter(|piece| !piece.is_empty())
    }
    let mut clues = Vec::new();
    loop {
        let (plain, rest) = glob.split_at(glob.find(OPENERS).unwrap_or(glob.len()));
        clues.extend(pieces(plain).map(|piece| vec![piece]));
        let enclosed = |open, close| {
            let (inside, after) = rest.strip_prefix(open)?.split_once(close)?;
            // At the start of a class, a `]` is a member.
            (!inside.contains(OPENERS) && !matches!(inside, "" | "!" | "^"))
                .then_some((inside, after))
        };
        glob = if let Some((choices, after)) = enclosed('{', '}') {
            let longest = |choice| pieces(choice).max_by_key(|piece| piece.len());
            clues.extend(choices.split(',').map(longest).collect::<Option<Clue>>());
            after
        } else if let Some((_, after)) = enclosed('[', ']') {
            after
        } else {
            return clues;
        };
    }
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

    #[test]
    fn no_clue_hides_a_match() {
        let mut chance = fastrand::Rng::with_seed(15);
        let mut text = |parts: &[&str], most| -> String {
            (0..chance.usize(..=most))
                .map(|_| parts[chance.usize(..parts.len())])
                .collect()
        };
        let parts = [
            "a", "b", "*", "*", "?", "[", "]", "{", "}", ",", "!", "^", "-", "\\", "[ab]",
            "{a,bb}", "{ab,}",
        ];
        let patterns = Vec::from_iter((0..2000).map(|_| Pattern::new(&text(&parts, 6))));
        let set = PatternSet::new(patterns.clone());
        for _ in 0..200 {
            let symbol = text(&["a", "a", "b", "b", "]", "}", ",", "!", "-"], 5);
            let expected = (0..patterns.len()).filter(|&index| patterns[index].matches(&symbol));
            assert_eq!(set.matching(&symbol), Vec::from_iter(expected), "{symbol}");
        }
    }

    #[test]
    fn a_glob_that_starts_with_a_choice_or_a_class_is_not_tried_on_every_symbol() {
        let set = PatternSet::new(["{one,two}", "[jk]12_*", "{a,}[bc]"].map(Pattern::new));
        assert_eq!(set.others, [2]);
    }
}
