//! Which functions may have the address of an LDS variable in their code. Machine code does not always
//! show that: an address is just a number, and on gfx8 a flat access to LDS looks like any other.

use rustc_hash::{FxHashMap, FxHashSet};

use super::stream::Record;
use super::{Bitcode, SymbolKind};
use crate::graph::Reach;

// The records of a summary, from LLVM's `LLVMBitCodes.h`.
const FUNCTION: u64 = 1;
const FUNCTION_WITH_PROFILE: u64 = 2;
const VARIABLE: u64 = 3;
const ALIAS: u64 = 7;
const FUNCTION_WITH_FREQUENCIES: u64 = 19;
const VIRTUAL_TABLE: u64 = 23;

/// The symbols that name an LDS variable, or lead to one that does and so may have inlined it.
/// Static functions of one name count as one, which can only add to them.
#[derive(Default)]
pub(crate) struct LdsUsers<'b>(FxHashSet<&'b str>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node<'b> {
    Symbol(&'b str),
    /// All that a module without a summary names.
    Module(usize),
}

impl<'b> LdsUsers<'b> {
    pub fn among(modules: &[&'b Bitcode]) -> Self {
        let variables = modules.iter().flat_map(|module| module.lds_variables());
        let variables = Vec::from_iter(variables.map(|(name, _)| Node::Symbol(stem(name))));
        if variables.is_empty() {
            return Self::default();
        }
        let mut users = FxHashMap::<Node, Vec<Node>>::default();
        let mut add = |user, used| users.entry(used).or_default().push(user);
        for (index, module) in modules.iter().enumerate() {
            let node = |number: usize| Some(Node::Symbol(stem(&module.symbols.get(number)?.name)));
            for (user, used) in module.references.iter().flatten() {
                used.iter()
                    .filter_map(|&used| node(*user).zip(node(used)))
                    .for_each(|(user, used)| add(user, used));
            }
            for symbol in module
                .symbols
                .iter()
                .filter(|_| module.references.is_none())
            {
                let node = Node::Symbol(stem(&symbol.name));
                add(Node::Module(index), node);
                if symbol.kind != SymbolKind::DeclaredFunction {
                    add(node, Node::Module(index));
                }
            }
        }
        let reach = Reach::new(variables, |used| {
            users.get(&used).into_iter().flatten().copied()
        });
        Self(
            reach
                .nodes
                .into_iter()
                .filter_map(|node| match node {
                    Node::Symbol(name) => Some(name),
                    Node::Module(_) => None,
                })
                .collect(),
        )
    }

    /// `symbol` is that of compiled code.
    pub fn contains(&self, symbol: &str) -> bool {
        self.0.contains(stem(symbol))
    }
}

/// Each LDS variable that one of `modules` declares without a size and another gives one, with the indices of
/// the two. A compiler that sees only the first takes it for dynamic LDS, and makes no room for it.
pub(crate) fn sized_elsewhere<'b>(
    modules: impl Iterator<Item = (usize, &'b Bitcode)>,
) -> Vec<(&'b str, [usize; 2])> {
    let named = modules.flat_map(|(index, module)| {
        module
            .lds_variables()
            .map(move |variable| (index, variable))
    });
    let (sized, without_size): (Vec<_>, Vec<_>) = named.partition(|&(_, (_, has_size))| has_size);
    let mut sizers = FxHashMap::<_, Vec<_>>::default();
    for (index, (name, _)) in sized {
        sizers.entry(name).or_default().push(index);
    }
    let mut pairs = Vec::new();
    for (declarer, (name, _)) in without_size {
        let sizers = sizers.get(name).into_iter().flatten();
        pairs.extend(sizers.map(|&sizer| (name, [declarer, sizer])));
    }
    pairs
}

/// Without what LLVM appends to a function that it renames or clones, such as `.llvm.123`.
pub(crate) fn stem(symbol: &str) -> &str {
    symbol
        .split('.')
        .next()
        .filter(|stem| !stem.is_empty())
        .unwrap_or(symbol)
}

/// The number of the symbol that a record of the summary is about, and of those that it calls or names.
pub(super) fn references(record: &Record) -> Option<(usize, Vec<usize>)> {
    let fields = Vec::from_iter(record.fields.iter().map(|&field| field as usize));
    let used = match (record.code, &fields[..]) {
        // Flags and counts come first, then so many references, and then the calls.
        (
            FUNCTION | FUNCTION_WITH_PROFILE | FUNCTION_WITH_FREQUENCIES,
            [_, _, _, _, count, _, _, rest @ ..],
        ) => {
            let (named, calls) = rest.split_at_checked(*count)?;
            let fields_per_call = if record.code == FUNCTION { 1 } else { 2 };
            named
                .iter()
                .chain(calls.iter().step_by(fields_per_call))
                .copied()
                .collect()
        }
        (VARIABLE, [_, _, _, named @ ..]) | (ALIAS, [_, _, named @ ..]) => named.to_vec(),
        (VIRTUAL_TABLE, [_, _, _, count, rest @ ..]) => rest.get(..*count)?.to_vec(),
        _ => return None,
    };
    Some((fields[0], used))
}
