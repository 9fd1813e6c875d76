//! Resolves the modules' symbols as lld will: the first strong definition wins, or else the first of any kind.
//!
//! A compiler cannot rely on the register usage of a function that another copy may replace, so a call to an inline
//! function costs as much as a call into another file. Each module's copy is therefore made static wherever the program
//! cannot observe that: the copies have the same instructions, nothing takes the address, and no copy uses a file-scope
//! static variable. Function-local statics are separate symbols, and stay shared.
//!
//! Among identical copies of a template kernel, the last is made to prevail. Libraries come last in a link, so a
//! library's module is then cached once for all programs, whichever of its kernels a program also instantiates.

use std::ops::Index;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::Reach;
use crate::program::FunctionId;
use crate::split::decisions::CopyRole;
use crate::split::summary::{Linkage, Summary, Symbol, SymbolKind};

/// Every defined function, alias and variable, and even declared-only LDS variables, indexed by call graph id.
pub(super) struct Definitions<'s> {
    all: Vec<Definition<'s>>,
    /// By module and symbol index: the symbol's own definition, and the definition that its name resolves to.
    own: Vec<Vec<Option<FunctionId>>>,
    meant: Vec<Vec<Option<FunctionId>>>,
}

/// The prevailing definition of each name, which every module uses unless it has a private copy.
type Winners<'s> = FxHashMap<&'s str, FunctionId>;

pub(super) struct Definition<'s> {
    pub module: usize,
    pub symbol: &'s Symbol,
    pub role: CopyRole,
    /// The definition that the name resolves to in this module: this one, unless another prevails.
    pub winner: FunctionId,
    /// For a prevailing definition, the other shared copies. A compiler may inline any of them in its place.
    pub copies: Vec<FunctionId>,
}

impl<'s> Definitions<'s> {
    pub fn new(modules: &'s [Summary]) -> Self {
        let mut definitions = Self::unresolved(modules);
        let mut winners = Winners::default();
        for (id, definition) in definitions.iter() {
            if definition.symbol.linkage != Linkage::Local {
                let winner = winners.entry(&definition.symbol.name).or_insert(id);
                if rank(definition.symbol) > rank(definitions[*winner].symbol) {
                    *winner = id;
                }
            }
        }
        let with_address = names_with_an_address(modules);
        let mut interchangeable = definitions.interchangeable(modules, &winners);
        definitions.choose_private(modules, &winners, &interchangeable, &with_address);
        // A function whose address may be compared is not interchangeable: LLVM would make a non-prevailing copy
        // private, with a different address, which breaks pointer comparisons.
        let is_compared = |symbol: &Symbol| {
            let facts = symbol.function().filter(|it| it.kernel.is_none());
            facts.is_some_and(|it| it.has_identity) && with_address.contains(&*symbol.name)
        };
        interchangeable.retain(|&id| !is_compared(definitions[id].symbol));
        definitions.choose_last_kernels(&mut winners, &interchangeable);
        for (summary, own) in modules.iter().zip(&definitions.own) {
            let meant = summary.symbols.iter().zip(own).map(|(symbol, &own)| {
                let is_own = |own: &FunctionId| {
                    symbol.linkage == Linkage::Local
                        || definitions.all[own.index()].role == CopyRole::Private
                };
                let meant = own.filter(is_own).or(winners.get(&*symbol.name).copied())?;
                if let Some(loser) = own.filter(|&own| own != meant) {
                    definitions.all[loser.index()].winner = meant;
                    let is_copy = matches!(symbol.linkage, Linkage::Inline | Linkage::Instantiated);
                    let differs = symbol.function().is_some() && !interchangeable.contains(&loser);
                    if is_copy && differs
                        || symbol.linkage == Linkage::ForInlining && is_compared(symbol)
                    {
                        definitions.all[loser.index()].role = CopyRole::Discarded;
                    } else if symbol.linkage != Linkage::Weak {
                        definitions.all[meant.index()].copies.push(loser);
                    }
                }
                Some(meant)
            });
            definitions.meant.push(meant.collect());
        }
        definitions
    }

    fn unresolved(modules: &'s [Summary]) -> Self {
        let (mut all, mut own) = (Vec::new(), Vec::new());
        for (module, summary) in modules.iter().enumerate() {
            own.push(Vec::from_iter(summary.symbols.iter().map(|symbol| {
                // An LDS variable that is only declared counts as a definition, since the compiler makes room for it.
                let is_lds = matches!(symbol.kind, SymbolKind::Lds { .. });
                (symbol.linkage != Linkage::Declared || is_lds).then(|| {
                    let id = FunctionId(all.len() as u32);
                    all.push(Definition {
                        module,
                        symbol,
                        role: CopyRole::Unchanged,
                        winner: id,
                        copies: Vec::new(),
                    });
                    id
                })
            })));
        }
        let meant = Vec::new();
        Self { all, own, meant }
    }

    /// The copies of inline functions and templates that behave exactly like the prevailing definition.
    fn interchangeable(&self, modules: &[Summary], winners: &Winners) -> FxHashSet<FunctionId> {
        let mut found = FxHashSet::default();
        for (summary, own) in modules.iter().zip(&self.own) {
            let uses_statics = users_of_static_variables(summary);
            for (index, (symbol, own)) in summary.symbols.iter().zip(own).enumerate() {
                let winner = winners
                    .get(&*symbol.name)
                    .and_then(|&winner| self[winner].symbol.function());
                let is_same = symbol.function().zip(winner).is_some_and(|(own, winner)| {
                    !own.shares_comdat
                        && (own.fingerprint, own.kernel) == (winner.fingerprint, winner.kernel)
                });
                let is_copy = matches!(symbol.linkage, Linkage::Inline | Linkage::Instantiated);
                found.extend(own.filter(|_| is_copy && is_same && !uses_statics.contains(index)));
            }
        }
        found
    }

    fn choose_private(
        &mut self,
        modules: &[Summary],
        winners: &Winners,
        interchangeable: &FxHashSet<FunctionId>,
        with_address: &FxHashSet<&str>,
    ) {
        // The winners whose symbol some module still needs.
        let mut still_shared = Vec::<FunctionId>::new();
        for (summary, own) in modules.iter().zip(&self.own) {
            for (symbol, own) in summary.symbols.iter().zip(own) {
                let may_be_private = symbol.linkage == Linkage::Inline
                    && !symbol.is_kept
                    && !symbol.is_kernel()
                    && !with_address.contains(&*symbol.name);
                match own.filter(|own| may_be_private && interchangeable.contains(own)) {
                    Some(own) => self.all[own.index()].role = CopyRole::Private,
                    None if symbol.linkage == Linkage::Local => {}
                    None => still_shared.extend(winners.get(&*symbol.name)),
                }
            }
        }
        for winner in still_shared {
            self.all[winner.index()].role = CopyRole::Unchanged;
        }
    }

    fn choose_last_kernels(
        &mut self,
        winners: &mut Winners<'s>,
        interchangeable: &FxHashSet<FunctionId>,
    ) {
        let mut copies = FxHashMap::<&str, Vec<FunctionId>>::default();
        for (id, Definition { symbol, .. }) in self.iter() {
            if symbol.is_kernel() && symbol.linkage != Linkage::Local {
                copies.entry(&symbol.name).or_default().push(id);
            }
        }
        for (name, copies) in copies {
            if let [earlier @ .., last] = &copies[..]
                && copies.iter().all(|copy| interchangeable.contains(copy))
            {
                earlier
                    .iter()
                    .for_each(|copy| self.all[copy.index()].role = CopyRole::Yielding);
                winners.insert(name, *last);
            }
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (FunctionId, &Definition<'s>)> + Clone {
        (0..self.all.len() as u32).map(FunctionId).zip(&self.all)
    }

    pub fn own(&self, module: usize, symbol: usize) -> Option<FunctionId> {
        self.own[module][symbol]
    }

    /// The definition that a module's symbol resolves to. `None` for a symbol that no module defines.
    pub fn definition_of(&self, module: usize, symbol: usize) -> Option<FunctionId> {
        self.meant[module][symbol]
    }

    /// The callee of each direct call, except callees that no module defines.
    pub fn callees(&self, id: FunctionId) -> impl Iterator<Item = FunctionId> {
        let Definition { module, symbol, .. } = self[id];
        symbol
            .calls
            .iter()
            .filter_map(move |&index| self.definition_of(module, index))
    }

    /// The definitions that `id` refers to other than by calling them.
    pub fn references(&self, id: FunctionId) -> impl Iterator<Item = FunctionId> {
        let Definition { module, symbol, .. } = self[id];
        symbol
            .references
            .iter()
            .filter_map(move |&index| self.definition_of(module, index))
    }
}

impl<'s> Index<FunctionId> for Definitions<'s> {
    type Output = Definition<'s>;

    fn index(&self, id: FunctionId) -> &Self::Output {
        &self.all[id.index()]
    }
}

fn rank(symbol: &Symbol) -> u8 {
    match symbol.linkage {
        Linkage::Declared | Linkage::ForInlining | Linkage::Local => 0,
        Linkage::Weak | Linkage::Inline | Linkage::Instantiated => 1,
        Linkage::Strong => 2,
    }
}

fn names_with_an_address(modules: &[Summary]) -> FxHashSet<&str> {
    let mut names = FxHashSet::default();
    for summary in modules {
        for symbol in &summary.symbols {
            let aliased = symbol.calls.iter().filter(|_| symbol.function().is_none());
            let named = symbol.references.iter().chain(aliased);
            names.extend(named.map(|&index| &*summary.symbols[index].name));
        }
    }
    names
}

/// The symbols that use a mutable static variable of their file, by themselves or through static functions.
fn users_of_static_variables(summary: &Summary) -> Reach<usize> {
    let mut users = vec![Vec::new(); summary.symbols.len()];
    for (user, symbol) in summary.symbols.iter().enumerate() {
        for &used in symbol.calls.iter().chain(&symbol.references) {
            if summary.symbols[used].linkage == Linkage::Local {
                users[used].push(user);
            }
        }
    }
    let is_mutable = |&index: &usize| {
        let kind = summary.symbols[index].kind;
        matches!(
            kind,
            SymbolKind::Variable { is_constant: false } | SymbolKind::Lds { .. }
        )
    };
    Reach::new((0..users.len()).filter(is_mutable), |used| {
        users[used].iter().copied()
    })
}
