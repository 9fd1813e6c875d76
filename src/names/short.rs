//! Names that fit a column and still tell their symbols apart.
//!
//! Instances of a template share most of their text, and may differ only a thousand characters in. So
//! a name is split into words, and all names are sorted. The words at which a name parts from the others
//! are kept first, and each run of dropped words becomes `…`. What is cut depends on the other names
//! and on the width, so a cut name ends in a tag made from its symbol alone, by which it is found again.

use std::ops::Range;
use std::sync::OnceLock;

use cpp_demangle::DemangleOptions;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::functor::{ANONYMOUS, Functor};
use super::{bare, demangle, digest, printable, readable};

const GAP: char = '…';
/// With this many digits, about one library in 200 with 100,000 symbols has a tag collision.
const TAG_DIGITS: usize = 10;
/// A user may shorten a tag to this many digits. It then matches every symbol whose tag starts with them.
const FEWEST_TAG_DIGITS: usize = 6;
/// A template instantiated with this many classes is assumed to be a launcher. Fewer are more likely data types.
const FEWEST_FUNCTOR_CLASSES: usize = 8;
/// A space, `@` and the digits.
const TAG_WIDTH: usize = TAG_DIGITS + 2;

/// The names of symbols that are shown together.
pub(crate) struct ShortNames<'s> {
    index_of: FxHashMap<&'s str, usize>,
    /// Sorted by `text`.
    names: Vec<Name<'s>>,
}

struct Name<'s> {
    symbol: &'s str,
    /// Demangled, printable, and without a return type or the casts of numbers.
    text: String,
    /// The lengths of the prefixes that `text` shares with the other names, ascending and without repeats.
    forks: Vec<usize>,
    whole: OnceLock<String>,
    functor: Option<Functor>,
}

impl<'s> ShortNames<'s> {
    pub fn new(symbols: impl IntoIterator<Item = &'s str>) -> Self {
        let mut index_of: FxHashMap<_, _> = symbols.into_iter().map(|symbol| (symbol, 0)).collect();
        let distinct = Vec::from_iter(index_of.keys().copied());
        let mut names: Vec<_> = distinct.into_par_iter().map(Name::new).collect();
        names.sort_unstable_by(|a, b| (&a.text, a.symbol).cmp(&(&b.text, b.symbol)));
        find_forks(&mut names);
        drop_types_of_data(&mut names);
        index_of.extend(names.iter().map(|name| name.symbol).zip(0..));
        Self { index_of, names }
    }

    /// The demangled, printable name. A symbol that is not among these stays as it is.
    pub fn whole<'a>(&'a self, symbol: &'a str) -> &'a str {
        self.get(symbol).map_or(symbol, Name::whole)
    }

    /// What the instances of one template have in common: the name up to its arguments. For those of a launcher, it is
    /// the name of the functor.
    pub fn template<'a>(&'a self, symbol: &'a str) -> &'a str {
        self.get(symbol)
            .map_or(symbol, |name| &name.text[name.subject()])
    }

    /// A printable name of at most `width` characters, if that is room for more than a tag.
    pub fn short(&self, symbol: &str, width: usize) -> String {
        match self.get(symbol) {
            Some(name) => name.short(width),
            None => Name::new(symbol).short(width),
        }
    }

    /// The tag that ends a shortened name. The tag alone also selects the symbol.
    pub fn tag(symbol: &str) -> String {
        format!("@{}", tag(symbol))
    }

    fn get(&self, symbol: &str) -> Option<&Name<'s>> {
        self.index_of.get(symbol).map(|&index| &self.names[index])
    }
}

/// Whether `text` is a cut name of `symbol`, or only its tag.
pub(super) fn stands_for(text: &str, symbol: &str) -> bool {
    let Some((kept, digits)) = text.rsplit_once('@') else {
        return false;
    };
    if !(FEWEST_TAG_DIGITS..=TAG_DIGITS).contains(&digits.len()) || !tag(symbol).starts_with(digits)
    {
        return false;
    }
    let name = Name::new(symbol).text;
    let mut pieces = kept.trim_end().split(GAP);
    let after_last = pieces.try_fold(&*name, |rest, piece| Some(rest.split_once(piece)?.1));
    after_last.is_some()
}

fn tag(symbol: &str) -> String {
    digest(symbol)[..TAG_DIGITS].to_owned()
}

/// Fills in `forks`. In sorted order, the common prefix of two names is the shortest common prefix of any neighbours
/// between them. So a stack of running minima, swept from each end, gives all of a name's forks.
fn find_forks(names: &mut [Name]) {
    let shared = |pair: &[Name]| {
        let bytes = pair[0].text.bytes().zip(pair[1].text.bytes());
        bytes.take_while(|(a, b)| a == b).count()
    };
    let shared: Vec<_> = names.windows(2).map(shared).collect();
    let mut sweep = |steps: &mut dyn Iterator<Item = (usize, usize)>| {
        let mut minima = Vec::new();
        for (index, length) in steps {
            minima.truncate(minima.partition_point(|&least| least < length));
            minima.push(length);
            names[index].forks.extend(&minima);
        }
    };
    sweep(&mut (1..).zip(shared.iter().copied()));
    sweep(&mut shared.iter().copied().enumerate().rev());
    for name in names {
        name.forks.sort_unstable();
        name.forks.dedup();
    }
}

/// Keeps a class as a functor only where the template has many. The names must be sorted.
fn drop_types_of_data(names: &mut [Name]) {
    let is_same_template =
        |a: &Name, b: &Name| a.text[..own_name_end(&a.text)] == b.text[..own_name_end(&b.text)];
    for instances in names.chunk_by_mut(is_same_template) {
        let with_functors = instances.iter().filter(|name| name.functor.is_some());
        let functors = FxHashSet::from_iter(with_functors.map(|name| &name.text[name.subject()]));
        if functors.len() < FEWEST_FUNCTOR_CLASSES {
            for name in instances {
                name.functor.take_if(|it| matches!(it, Functor::Class(_)));
            }
        }
    }
}

/// Where the template arguments or the parameters begin.
fn own_name_end(text: &str) -> usize {
    let starts_arguments = |&at: &usize| !text[at..].starts_with(ANONYMOUS);
    text.match_indices(['<', '('])
        .map(|(at, _)| at)
        .find(starts_arguments)
        .unwrap_or(text.len())
}

/// `f<(unsigned int)8, (Kind)3>` as `f<8, 3>`.
fn without_casts(mut rest: &str) -> String {
    let mut kept = String::with_capacity(rest.len());
    while let Some((before, after)) = rest.split_once('(') {
        kept += before;
        let starts_argument = kept.ends_with('<') || kept.ends_with(", ");
        let type_end = after.find(['(', ')']).filter(|_| starts_argument);
        let value = type_end.and_then(|end| after[end..].strip_prefix(')'));
        rest = match value
            .filter(|value| value.starts_with(|c: char| c.is_ascii_digit() || c == '-'))
        {
            Some(value) => value,
            None => {
                kept.push('(');
                after
            }
        };
    }
    kept + rest
}

fn width_of(text: &str) -> usize {
    text.chars().count()
}

impl<'s> Name<'s> {
    fn new(symbol: &'s str) -> Self {
        let text = demangle(symbol, &DemangleOptions::new().no_return_type());
        let text = without_casts(&printable(&text));
        Self {
            symbol,
            functor: Functor::within(&text, own_name_end(&text)),
            text,
            forks: Vec::new(),
            whole: OnceLock::new(),
        }
    }

    /// Where `text` has the qualified name that a person knows the kernel by.
    fn subject(&self) -> Range<usize> {
        match &self.functor {
            Some(Functor::AroundLambda(range) | Functor::Class(range)) => range.clone(),
            None => 0..own_name_end(&self.text),
        }
    }

    fn whole(&self) -> &str {
        self.whole.get_or_init(|| readable(self.symbol))
    }

    /// Whether the first `length + 1` bytes of this name tell it apart from every other name.
    fn is_told_by(&self, length: usize) -> bool {
        self.forks.last().is_none_or(|&last| last <= length)
    }

    fn short(&self, width: usize) -> String {
        // Two static kernels may have the same text and differ only in their symbols. Such a twin always gets a tag.
        let has_twin = self.forks.last() == Some(&self.text.len());
        if !has_twin && width_of(&self.text) <= width && width_of(self.whole()) <= width {
            return self.whole().to_owned();
        }
        let parameters = self.text.match_indices('(').map(|(at, _)| at);
        let mut ends = parameters.take_while(|&at| at <= width);
        if !has_twin && ends.any(|at| self.is_told_by(at)) {
            let bare = bare(self.symbol);
            if self.text.starts_with(&*bare) && self.is_told_by(bare.len()) && bare.len() <= width {
                return bare.into_owned();
            }
        }
        let kept = self.cut(width.saturating_sub(TAG_WIDTH).max(1));
        format!("{kept} {}", ShortNames::tag(self.symbol))
    }

    fn cut(&self, room: usize) -> String {
        let words = self.words(room);
        let mut by_worth = Vec::from_iter(0..words.len());
        by_worth.sort_by_key(|&index| words[index].worth);
        let mut kept = vec![false; words.len()];
        // With nothing kept, the text is one gap.
        let mut used = 1;
        let mut is_filling = true;
        for index in by_worth {
            let Word { text, worth } = words[index];
            let neighbours = [index.checked_sub(1), Some(index + 1)];
            let gaps = neighbours
                .into_iter()
                .filter(|&other| other.and_then(|other| kept.get(other)) == Some(&false))
                .count();
            let wanted = used + width_of(text) + gaps - 1;
            // Filling stops at the first word that does not fit. Short ones from further on would be noise.
            let is_filler = worth > Worth::Fork;
            if wanted <= room && (is_filling || !is_filler) {
                (kept[index], used) = (true, wanted);
            } else if is_filler {
                is_filling = false;
            }
        }
        let mut cut = String::new();
        for (word, is_kept) in words.iter().zip(kept) {
            if is_kept {
                cut += word.text;
            } else if !cut.ends_with(GAP) {
                cut.push(GAP);
            }
        }
        cut
    }

    /// Splits the name into words, each with the punctuation after it. The function's own name stays one word if it
    /// fits in 3/4 of `room`. A longer one is split at underscores, since hand-written kernels put arguments there.
    fn words(&self, room: usize) -> Vec<Word<'_>> {
        let longest = room * 3 / 4;
        let text = &*self.text;
        let Range {
            start,
            end: own_end,
        } = self.subject();
        let own_start = start + text[start..own_end].rfind("::").map_or(0, |at| at + 2);
        let own = own_start..own_end;
        let mut starts = vec![0];
        let mut previous = 'a';
        for (at, c) in text.char_indices().skip(1) {
            let length = at - starts[starts.len() - 1];
            let splits_own = own.len() > longest && own.contains(&at);
            let follows_punctuation =
                !previous.is_alphanumeric() && (previous != '_' || splits_own);
            let is_long = length >= if splits_own { longest / 2 } else { longest };
            if (c.is_alphanumeric() || c == '_') && (follows_punctuation || is_long) {
                starts.push(at);
            }
            previous = c;
        }
        let ends = starts.iter().skip(1).copied().chain([text.len()]);
        let word = |(&start, end): (&usize, usize)| {
            let next_fork = self
                .forks
                .get(self.forks.partition_point(|&fork| fork < start));
            let is_own = start < own_end && end > own_start;
            let worth = if is_own && start <= own_start {
                Worth::Head
            } else if start >= own_start && next_fork.is_some_and(|&fork| fork < end) {
                Worth::Fork
            } else if is_own {
                Worth::Own
            } else if start < own_start {
                Worth::Scope
            } else {
                Worth::Argument
            };
            let text = &text[start..end];
            Word { text, worth }
        };
        starts.iter().zip(ends).map(word).collect()
    }
}

#[derive(Clone, Copy)]
struct Word<'t> {
    text: &'t str,
    worth: Worth,
}

/// The order in which words are kept.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    /// The start of the function's own name.
    Head,
    /// Some other name is the same up to this word.
    Fork,
    /// The rest of the function's own name.
    Own,
    Argument,
    /// Its namespaces and classes, and a launcher before its functor.
    Scope,
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The symbol of `void ns::kernel<ARGUMENTS...>(float*)`.
    fn instance(arguments: &[u32]) -> String {
        let mangled: String = arguments.iter().map(|n| format!("Li{n}E")).collect();
        format!("_ZN2ns6kernelI{mangled}EEvPf")
    }

    #[test]
    fn a_name_loses_only_what_it_must() {
        let symbols = [instance(&[1, 2]), instance(&[1, 3])];
        let names = ShortNames::new(symbols.iter().map(String::as_str));
        assert_eq!(
            names.short(&symbols[0], 40),
            "void ns::kernel<1, 2>(float*)"
        );
        assert_eq!(names.short(&symbols[0], 20), "ns::kernel<1, 2>");
        assert_eq!(names.template(&symbols[1]), "ns::kernel");
    }

    #[test]
    fn casts_go_before_the_numbers_do() {
        assert_eq!(
            without_casts(
                "f<(unsigned int)8, (ns::Kind)-3, void (*)(int)>(int, (anonymous namespace)::A)"
            ),
            "f<8, -3, void (*)(int)>(int, (anonymous namespace)::A)"
        );
    }

    #[test]
    fn overloads_and_static_twins_stay_apart() {
        let symbols = [
            "_Z4blurPfS_S_S_i",
            "_Z4blurPfS_S_S_d",
            "_ZL1kv.intern.1a",
            "_ZL1kv.intern.2b",
        ];
        let names = ShortNames::new(symbols);
        let short = symbols.map(|symbol| names.short(symbol, 32));
        assert!(
            short[0].contains("int)") && short[1].contains("double)"),
            "{short:?}"
        );
        assert!(
            short[2].starts_with("k() @") && short[2] != short[3],
            "{short:?}"
        );
    }

    #[test]
    fn cut_names_fit_differ_and_lead_back() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..20 {
            let varied = [(); 3].map(|()| random.usize(..200));
            let member = |digits: u32| {
                let mut arguments = [7; 200];
                for (place, &index) in varied.iter().enumerate() {
                    arguments[index] = digits / 3_u32.pow(place as u32) % 3;
                }
                instance(&arguments)
            };
            let symbols = BTreeSet::from_iter((0..27).map(member));
            let names = ShortNames::new(symbols.iter().map(String::as_str));
            let width = random.usize(40..90);
            let mut texts = BTreeSet::new();
            for symbol in &symbols {
                let short = names.short(symbol, width);
                assert!(
                    width_of(&short) <= width && short.contains("kernel<"),
                    "{short}"
                );
                let meant = symbols.iter().filter(|other| stands_for(&short, other));
                assert_eq!(Vec::from_iter(meant), [symbol]);
                assert!(
                    texts.insert(short.split_once('@').unwrap().0.to_owned()),
                    "{short}"
                );
            }
        }
    }
}
