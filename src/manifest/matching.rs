//! Which functions each name of a manifest means.
//!
//! An input may hold many programs, and a name need match in only one. So [`Matches`] collects over
//! all of them, and the names that matched nothing are reported at the end.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::FxHashMap;

use super::{Manifest, NameId, Unmatched};
use crate::names::{self, PatternSet, printable};
use crate::program::{FunctionId, Program, Remark, Topic};

/// The functions of one program, for each of `Manifest::names`.
pub(super) struct SelectedFunctions {
    /// For each manifest name, the index of its list of functions. Names with the same text share a list.
    list_of: Vec<usize>,
    lists: Vec<Vec<FunctionId>>,
}

impl SelectedFunctions {
    pub fn new(manifest: &Manifest, program: &Program) -> Self {
        let mut by_text = FxHashMap::default();
        let mut globs = Vec::new();
        let list_of = manifest
            .names
            .iter()
            .map(|name| &name.pattern)
            .map(|pattern| {
                let next = by_text.len();
                *by_text.entry(&*pattern.text).or_insert_with(|| {
                    globs.extend(is_glob(&pattern.text).then_some((next, pattern)));
                    next
                })
            })
            .collect();
        let patterns = PatternSet::new(globs.iter().map(|&(_, glob)| glob.clone()));
        let mut lists = vec![Vec::new(); by_text.len()];
        let mut globbed_lists = lists.clone();
        let add =
            |list: &mut Vec<FunctionId>, id| list.extend((list.last() != Some(&id)).then_some(id));
        // With no names, nothing need be demangled.
        for (id, function) in program.iter().filter(|_| !by_text.is_empty()) {
            for symbol in std::iter::once(&function.name).chain(&function.aliases) {
                for &list in names::spellings(symbol).filter_map(|name| by_text.get(&*name)) {
                    add(&mut lists[list], id);
                }
                for glob in patterns.matching(symbol) {
                    add(&mut globbed_lists[globs[glob].0], id);
                }
            }
        }
        // A name is treated as a glob only if no function has exactly that name.
        for (named, globbed) in lists.iter_mut().zip(globbed_lists) {
            if named.is_empty() {
                *named = globbed;
            }
        }
        Self { list_of, lists }
    }

    pub fn of(&self, name: NameId) -> &[FunctionId] {
        &self.lists[self.list_of[name]]
    }

    pub fn all(&self, names: &[NameId]) -> Vec<FunctionId> {
        let mut all: Vec<_> = names
            .iter()
            .flat_map(|&name| self.of(name))
            .copied()
            .collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    pub fn add(&mut self, name: NameId, function: FunctionId) {
        self.lists[self.list_of[name]].push(function);
    }
}

/// `f(int*)` is a signature and `operator*` an operator, and neither is taken for a glob.
pub(super) fn is_glob(name: &str) -> bool {
    let name = match name.rsplit_once("operator") {
        Some((scope, "*" | "*=" | "->*" | "[]" | " new[]" | " delete[]")) => scope,
        _ => name,
    };
    name.contains(['*', '?', '[', '{']) && (!name.contains('(') || name.ends_with('*'))
}

/// Which names of a manifest have matched so far.
pub(crate) struct Matches {
    matched: Vec<AtomicBool>,
    /// The symbols seen while some name was still unmatched, from which its warning suggests the nearest.
    candidates: Mutex<BTreeSet<String>>,
}

impl Matches {
    pub fn new(manifest: &Manifest) -> Self {
        let expected = |name: &super::Name| name.if_unmatched == Unmatched::Expected;
        Self {
            matched: manifest
                .names
                .iter()
                .map(|name| expected(name).into())
                .collect(),
            candidates: Mutex::default(),
        }
    }

    pub(super) fn record(&self, selection: &SelectedFunctions, program: &Program) {
        let mut missing = false;
        for (name, matched) in self.matched.iter().enumerate() {
            match selection.of(name) {
                [] => missing |= !matched.load(Relaxed),
                _ => matched.store(true, Relaxed),
            }
        }
        if missing && let Ok(mut candidates) = self.candidates.lock() {
            candidates.extend(program.functions.iter().map(|f| f.name.to_string()));
        }
    }

    pub fn unmatched(&self, manifest: &Manifest) -> Vec<Remark> {
        let candidates = self.candidates.lock().ok();
        let symbols = candidates.iter().flat_map(|all| all.iter());
        let spellings: Vec<Cow<str>> = symbols.flat_map(|name| names::spellings(name)).collect();
        let missing = manifest
            .names
            .iter()
            .zip(&self.matched)
            .filter(|(_, matched)| !matched.load(Relaxed));
        let remark = |(index, (name, _)): (usize, (&super::Name, _))| {
            let candidates = if index < names::MOST_SUGGESTIONS {
                &*spellings
            } else {
                &[]
            };
            let message = match manifest.target.filter(|_| spellings.is_empty()) {
                Some(target) => format!(
                    "the manifest is for {target}, so nothing matches `{}`",
                    printable(&name.pattern.text)
                ),
                None => no_match(&name.pattern.text, candidates),
            };
            Remark {
                topic: Topic::Manifest,
                message: manifest.at(name.line, message),
            }
        };
        missing.enumerate().map(remark).collect()
    }

    /// Whether an unmatched name gave a count, a size or a call, without which a kernel may be under-allocated.
    pub fn lost_facts(&self, manifest: &Manifest) -> bool {
        manifest
            .names
            .iter()
            .zip(&self.matched)
            .any(|(name, matched)| {
                name.if_unmatched == Unmatched::Unsound && !matched.load(Relaxed)
            })
    }
}

pub(super) fn no_match<S: AsRef<str>>(
    name: &str,
    candidates: impl IntoIterator<Item = S>,
) -> String {
    let hint = names::nearest(name, candidates)
        .map(|nearest| format!("; the nearest is `{}`", nearest.as_ref()));
    let message = format!("no function matches `{name}`{}", hint.unwrap_or_default());
    printable(&message).into_owned()
}
