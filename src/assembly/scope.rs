//! The functions that the files define, and which of them a name means, as a linker would decide.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Assembly;
use super::error::{AssemblyError, Result};
use super::listing::{Listing, Statement};
use crate::expression::{Quantity, SymbolId};
use crate::names::{printable, readable};
use crate::program::FunctionId;

/// A longer chain of aliases is assumed to be a cycle.
const MAX_ALIASES: usize = 64;

/// A function of one file: a label in its code, or only a name that has resource symbols.
pub(super) struct Defined {
    pub file: usize,
    /// The range of the function's statements in its file's `Listing::items`. Empty if it has no code.
    pub items: Range<usize>,
    pub symbols: [Option<SymbolId>; Quantity::ALL.len()],
    /// How many callees the assembly shows. Any more were added by a manifest.
    pub calls: usize,
}

pub(super) struct Scope<'a> {
    files: Vec<Names<'a>>,
    pub functions: Vec<Defined>,
    pub names: Vec<&'a str>,
    /// The files whose definition of a global name may be the one that the linker keeps.
    globals: FxHashMap<&'a str, Vec<usize>>,
    /// Functions that have symbols and no code: descriptions of something defined elsewhere.
    described: FxHashMap<&'a str, Vec<FunctionId>>,
}

struct Names<'a> {
    listing: &'a Listing<'a>,
    functions: FxHashMap<&'a str, FunctionId>,
    /// The functions that have code, with the index of their label, in order.
    starts: Vec<(usize, FunctionId)>,
    aliases: FxHashMap<&'a str, &'a str>,
}

#[derive(Clone, Copy)]
pub(super) enum Meaning<'a> {
    Function(FunctionId),
    /// A label within a function.
    Inside(FunctionId),
    /// Data: the index of its file, and that file's statements from its label on.
    Data(usize, &'a [Statement<'a>]),
}

impl<'a> Scope<'a> {
    pub fn new(assembly: &Assembly<'a>) -> Result<Self> {
        let mut scope = Self {
            files: Vec::new(),
            functions: Vec::new(),
            names: Vec::new(),
            globals: FxHashMap::default(),
            described: FxHashMap::default(),
        };
        for file in 0..assembly.files.len() {
            scope.add_functions(assembly, file);
            scope.add_globals(file)?;
        }
        Ok(scope)
    }

    fn add_functions(&mut self, assembly: &Assembly<'a>, file: usize) {
        let listing = assembly.files[file];
        self.files.push(Names {
            listing,
            functions: FxHashMap::default(),
            starts: Vec::new(),
            aliases: FxHashMap::default(),
        });
        let mut with_symbols = Vec::new();
        for (index, assignment) in listing.assignments.iter().enumerate() {
            if let Some((quantity, Some(stem))) = Quantity::of_symbol(assignment.name) {
                with_symbols.push((listing.function_name(stem), quantity, index));
            } else if let Some(other) = assignment.alias_of() {
                self.files[file].aliases.insert(assignment.name, other);
            }
        }
        let kernels = listing.descriptors.iter().map(|it| it.kernel);
        let named: FxHashSet<_> = with_symbols
            .iter()
            .map(|it| it.0)
            .chain(kernels.clone())
            .filter(|name| listing.labels.contains_key(name))
            .collect();
        for (index, item) in listing.items.iter().enumerate() {
            let Statement::Label(name) = *item else {
                continue;
            };
            let attributes = listing.attributes(name);
            let before_code = matches!(
                listing.items.get(index + 1),
                Some(Statement::Instruction(_))
            );
            let is_function =
                attributes.function || named.contains(name) || attributes.global && before_code;
            if is_function && listing.labels[name] == index {
                if let Some(&(_, before)) = self.files[file].starts.last() {
                    self.functions[before.index()].items.end = index;
                }
                let id = self.define(file, name);
                self.functions[id.index()].items = index..listing.items.len();
                self.files[file].starts.push((index, id));
            }
        }
        for (name, quantity, index) in with_symbols {
            let id = self.define(file, name);
            let symbol = assembly.symbol(file, index);
            self.functions[id.index()].symbols[quantity as usize] = Some(symbol);
        }
        for kernel in kernels {
            self.define(file, kernel);
        }
    }

    fn define(&mut self, file: usize, name: &'a str) -> FunctionId {
        let names = &mut self.files[file];
        *names.functions.entry(name).or_insert_with(|| {
            let id = FunctionId(self.functions.len() as u32);
            if !names.listing.labels.contains_key(name) && !name.starts_with(".L") {
                self.described.entry(name).or_default().push(id);
            }
            self.names.push(name);
            self.functions.push(Defined {
                file,
                items: 0..0,
                symbols: [None; _],
                calls: 0,
            });
            id
        })
    }

    /// Records the global names that `file` defines. A strong definition replaces weak ones. Which
    /// of several weak copies wins depends on the order of the link, so all of them are kept.
    fn add_globals(&mut self, file: usize) -> Result<()> {
        let names = &self.files[file];
        let mut defined: Vec<_> = names
            .listing
            .attributes
            .iter()
            .filter(|&(name, attributes)| attributes.global && names.defines(name))
            .collect();
        defined.sort_by_key(|&(name, _)| name);
        for (&name, attributes) in defined {
            let known = self.globals.entry(name).or_default();
            let earlier = known.first().map(|&other| self.files[other].listing);
            match earlier.filter(|other| !other.attributes(name).weak) {
                None if attributes.weak => known.push(file),
                None => *known = vec![file],
                Some(other) if !attributes.weak && names.functions.contains_key(name) => {
                    return Err(AssemblyError::DoesNotLink(format!(
                        "`{}` is defined in both {} and {}",
                        readable(name),
                        printable(&other.source.name),
                        printable(&names.listing.source.name),
                    )));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    pub fn function(&self, file: usize, name: &str) -> Option<FunctionId> {
        self.files[file].functions.get(name).copied()
    }

    /// Each name that a file gives to one of its functions besides its own.
    pub fn aliases(&self) -> Vec<(FunctionId, &'a str)> {
        let mut all = Vec::new();
        for (file, names) in self.files.iter().enumerate() {
            for &alias in names.aliases.keys() {
                if let Some(Meaning::Function(id)) = self.in_file(file, alias) {
                    all.push((id, alias));
                }
            }
        }
        all.sort_unstable();
        all
    }

    /// Every definition that `name` may resolve to in `file`. Empty if it is undefined.
    pub fn resolve(&self, file: usize, name: &'a str) -> Vec<Meaning<'a>> {
        let names = &self.files[file];
        let name = if names.listing.attributes(name).global {
            name
        } else {
            names.unaliased(name)
        };
        let is_local = names.defines(name) && !names.listing.attributes(name).global;
        let files = if is_local {
            std::slice::from_ref(&file)
        } else {
            self.globals.get(name).map_or(&[][..], Vec::as_slice)
        };
        let mut found: Vec<_> = files
            .iter()
            .filter_map(|&it| self.in_file(it, name))
            .collect();
        if found.is_empty() {
            let described = self.described.get(name).into_iter().flatten();
            found.extend(described.copied().map(Meaning::Function));
        }
        found
    }

    fn in_file(&self, file: usize, name: &'a str) -> Option<Meaning<'a>> {
        let names = &self.files[file];
        let name = names.unaliased(name);
        let &index = names.listing.labels.get(name)?;
        if let Some(&id) = names.functions.get(name) {
            return Some(Meaning::Function(id));
        }
        let items = &names.listing.items[index..];
        let content = items
            .iter()
            .find(|item| !matches!(item, Statement::Label(_)));
        let owner = names.starts[..names.starts.partition_point(|&(at, _)| at <= index)].last();
        match (content, owner) {
            (Some(Statement::Instruction(_)), owner) => owner.map(|&(_, id)| Meaning::Inside(id)),
            _ => Some(Meaning::Data(file, items)),
        }
    }
}

impl<'a> Names<'a> {
    fn defines(&self, name: &str) -> bool {
        self.listing.labels.contains_key(name) || self.aliases.contains_key(name)
    }

    fn unaliased(&self, name: &'a str) -> &'a str {
        let chain = std::iter::successors(Some(name), |name| self.aliases.get(name).copied());
        chain.take(MAX_ALIASES).last().unwrap_or(name)
    }
}
