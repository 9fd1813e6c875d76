//! Joins the symbols of all files into one system of equations.
//!
//! Each assignment is a symbol of its own, since a name may be assigned again. A use of a name means the latest
//! assignment before that use in the same file, or else the file's last one. If the file has none, the name means the
//! largest value that the other files give it, unless it starts with `.L`.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Assembly;
use super::error::{AssemblyError, Result};
use super::listing::{Assignment, AssignmentKind, Listing};
use super::name_scope::NameScope;
use crate::expression::{
    self, NoValue, Operator, Quantity, Solved, SymbolId, System, Term, split_name,
};
use crate::names::{self, printable};
use crate::program::{Remark, Topic};
use crate::target::Target;

/// How many undefined symbols an error lists, and how many members of a cycle a warning does.
const LISTED: usize = 10;

pub(super) fn join<'a>(
    files: Vec<&'a Listing<'a>>,
    target: Option<Target>,
) -> Result<Assembly<'a>> {
    let mut resolver = NameResolver::new(&files)?;
    let mut system = System::default();
    for (file, listing) in files.iter().enumerate() {
        for assignments in listing
            .assignments
            .chunks(resolver.scopes[file].batch_size())
        {
            resolver.define(file, assignments, &mut system)?;
        }
    }
    resolver.require_defined()?;
    drop((resolver.scopes, resolver.shared));
    for (quantity, terms) in resolver.helpers {
        system.define(quantity, terms);
    }
    let mut assembly = Assembly {
        starts: resolver.starts,
        files,
        target,
        system,
        written: Solved::default(),
    };
    assembly.written = assembly.solve(&FxHashMap::default())?;
    Ok(assembly)
}

impl Assignment<'_> {
    pub fn quantity(&self) -> Option<Quantity> {
        Quantity::of_symbol(self.name).map(|(quantity, _)| quantity)
    }

    /// The symbol that this is an alias of, if its expression is just one name.
    pub fn alias_of(&self) -> Option<&str> {
        split_name(self.expression).and_then(|(name, rest)| rest.is_empty().then_some(name))
    }
}

impl Assembly<'_> {
    /// Every symbol's value. A resource symbol or a directive must have one; any other symbol may
    /// be left for the assembler to work out.
    pub(super) fn solve(&self, fixed: &FxHashMap<SymbolId, i64>) -> Result<Solved> {
        let descriptors = self.files.iter().flat_map(|file| &file.descriptors);
        let kernels: FxHashSet<_> = descriptors.map(|descriptor| descriptor.kernel).collect();
        let of_kernel = |symbol| {
            let name = self.assignment(symbol).map(|(_, it)| it.name);
            let stem = name.and_then(|name| Quantity::of_symbol(name)?.1);
            stem.is_some_and(|stem| kernels.contains(stem.trim_start_matches(".L")))
        };
        let solved = self.system.solve(self.target, of_kernel, fixed);
        let problem = |symbol: SymbolId| {
            let value = solved.values[symbol.index()];
            if value.is_ok_and(|value| u32::try_from(value).is_ok()) {
                return None;
            }
            let (source, assignment) = self.assignment(symbol)?;
            let needed =
                assignment.role == AssignmentKind::Directive || assignment.quantity().is_some();
            let why = match value {
                Ok(_) | Err(NoValue::Opaque) if !needed => return None,
                // Accept a stack size beyond 32 bits here. It is reported later, for the kernel that needs it.
                Ok(0..) if assignment.quantity() == Some(Quantity::Stack) => return None,
                Ok(value) => format!("is {value}, and must be from 0 to {}", u32::MAX),
                Err(fault) => fault.to_string(),
            };
            Some(source.error(assignment.name, format!("`{}` {why}", assignment.name)))
        };
        // A fault spreads to every symbol that uses the faulty one, so prefer to report a symbol where a fault starts.
        let is_cause = |&symbol: &SymbolId| {
            let mut used = expression::symbols(self.system.terms(symbol));
            solved.cyclic[symbol.index()] || used.all(|used| solved.values[used.index()].is_ok())
        };
        if self.system.symbols().find_map(problem).is_some() {
            let causes = self.system.symbols().filter(is_cause);
            if let Some(error) = causes.chain(self.system.symbols()).find_map(problem) {
                return Err(error);
            }
        }
        Ok(solved)
    }
}

pub(super) fn remarks(assembly: &Assembly) -> Vec<Remark> {
    let remark = |cycle: &Vec<SymbolId>| {
        let mut members = cycle.iter().filter_map(|&id| assembly.assignment(id));
        let (source, first) = members.clone().next()?;
        let mut names: Vec<_> = members
            .by_ref()
            .take(LISTED)
            .map(|(_, member)| format!("`{}`", member.name))
            .collect();
        let hidden = members.count();
        names.extend((hidden > 0).then(|| format!("and {hidden} more")));
        let value = assembly.written.values[cycle[0].index()].ok()?;
        let outcome = match cycle.iter().find_map(|&id| assembly.system.quantity(id))? {
            Quantity::Stack => format!("one trip is taken to need {value} bytes"),
            flag if flag.is_flag() => "the flag is set".to_owned(),
            _ => format!("the module maximum is used, {value}"),
        };
        let message = format!(
            "{}: the cycle of {} goes through an operator other than `max` or `or`, so {outcome}",
            source.place(first.name),
            names.join(", "),
        );
        Some(Remark {
            topic: Topic::Expression,
            message: printable(&message).into_owned(),
        })
    };
    let marked = assembly
        .system
        .symbols()
        .filter(|&symbol| assembly.is_marked_at_least(symbol));
    let marked = marked.filter_map(|symbol| {
        let (source, assignment) = assembly.assignment(symbol)?;
        let message = format!(
            "{}: `{}` was flattened from a figure that had no bound, so it is only a lower bound",
            source.place(assignment.name),
            assignment.name
        );
        Some(Remark {
            topic: Topic::Expression,
            message: printable(&message).into_owned(),
        })
    });
    assembly
        .written
        .inexact
        .iter()
        .filter_map(remark)
        .chain(marked)
        .collect()
}

struct NameUse<'a> {
    name: &'a str,
    may_be_undefined: bool,
}

struct NameResolver<'r, 'a> {
    files: &'r [&'a Listing<'a>],
    starts: Vec<u32>,
    /// For each file, the assignment that each name means at this point.
    scopes: Vec<NameScope<'a>>,
    /// Each file's last assignment to each name that other files see. Filled when first needed.
    shared: Option<FxHashMap<&'a str, Vec<SymbolId>>>,
    imported: FxHashMap<&'a str, SymbolId>,
    /// Synthetic symbols, which no file assigns. The first stands for any value that only the assembler knows.
    helpers: Vec<(Option<Quantity>, Vec<Term>)>,
    first_helper: u32,
    /// The first use of each name that nothing defines, and its file.
    undefined: Vec<(usize, &'a str)>,
}

impl<'r, 'a> NameResolver<'r, 'a> {
    fn new(files: &'r [&'a Listing<'a>]) -> Result<Self> {
        let (mut starts, mut scopes, mut next) = (Vec::new(), Vec::new(), 0u32);
        for file in files {
            starts.push(next);
            scopes.push(NameScope::new(&file.assignments));
            next = next
                .checked_add(file.assignments.len() as u32)
                .filter(|&total| total < u32::MAX / 2)
                .ok_or_else(|| {
                    AssemblyError::unreadable(&file.source.name, "there are too many symbols")
                })?;
        }
        Ok(Self {
            files,
            starts,
            scopes,
            shared: None,
            imported: FxHashMap::default(),
            helpers: vec![(None, Vec::new())],
            first_helper: next,
            undefined: Vec::new(),
        })
    }

    fn define(
        &mut self,
        file: usize,
        assignments: &'a [Assignment<'a>],
        system: &mut System,
    ) -> Result<()> {
        let (mut terms, mut uses, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        for assignment in assignments {
            let before = terms.len();
            self.parse(file, assignment, &mut terms, &mut uses)?;
            lengths.push(terms.len() - before);
        }
        let own = self.scopes[file].get_each(uses.iter().map(|used| used.name));
        let meant: Vec<_> = uses
            .iter()
            .zip(own)
            .map(|(used, own)| self.resolve(file, used, own))
            .collect();
        let mut terms = terms.into_iter().map(|term| match term {
            Term::Symbol(used) => Term::Symbol(meant[used.index()]),
            other => other,
        });
        for (assignment, length) in assignments.iter().zip(lengths) {
            let symbol = system.define(assignment.quantity(), terms.by_ref().take(length));
            if self.scopes[file].changes() {
                self.scopes[file].assign(symbol.0 - self.starts[file]);
            }
        }
        Ok(())
    }

    /// Parses an assignment into `terms`, whose symbols index `uses`. Adds nothing if only the assembler knows its
    /// value.
    fn parse(
        &self,
        file: usize,
        assignment: &'a Assignment<'a>,
        terms: &mut Vec<Term>,
        uses: &mut Vec<NameUse<'a>>,
    ) -> Result<()> {
        let Assignment {
            name,
            expression,
            role,
        } = *assignment;
        let is_resource = |name| Quantity::of_symbol(name).is_some();
        // An ordinary symbol may be set to a relocatable address, or be an alias of a symbol that the linker resolves.
        let may_be_address = role == AssignmentKind::Symbol && !is_resource(name);
        let is_alias = may_be_address && assignment.alias_of().is_some_and(|it| !is_resource(it));
        if role == AssignmentKind::Conditional || may_be_address && expression.contains('@') {
            return Ok(());
        }
        let note = |name| {
            uses.push(NameUse {
                name,
                may_be_undefined: is_alias,
            });
            SymbolId(uses.len() as u32 - 1)
        };
        expression::parse(expression, terms, note).map_err(|cause| {
            self.files[file]
                .source
                .error(name, format!("`{name}`: {cause}"))
        })
    }

    /// The symbol that a use of a name refers to. `own` is the assignment that the name means in `file`, if any.
    fn resolve(&mut self, file: usize, used: &NameUse<'a>, own: Option<u32>) -> SymbolId {
        let NameUse {
            name,
            may_be_undefined,
        } = *used;
        let opaque = SymbolId(self.first_helper);
        let built_in = [".amdgcn.", ".option.", ".kernel."];
        if name == "." || built_in.iter().any(|prefix| name.starts_with(prefix)) {
            return opaque;
        }
        if let Some(index) = own {
            return SymbolId(self.starts[file] + index);
        }
        if self.files[file].labels.contains_key(name) {
            return opaque;
        }
        self.import(name)
            .or_else(|| self.module_maximum(name))
            .unwrap_or_else(|| {
                self.undefined
                    .extend((!may_be_undefined).then_some((file, name)));
                opaque
            })
    }

    fn import(&mut self, name: &'a str) -> Option<SymbolId> {
        if let Some(&symbol) = self.imported.get(name) {
            return Some(symbol);
        }
        let shared = self.shared.get_or_insert_with(|| {
            let mut shared: FxHashMap<_, Vec<_>> = FxHashMap::default();
            for (file, &start) in self.files.iter().zip(&self.starts) {
                for (assignment, symbol) in file.assignments.iter().zip(start..) {
                    if assignment.role != AssignmentKind::Directive
                        && !assignment.name.starts_with(".L")
                    {
                        let known = shared.entry(assignment.name).or_default();
                        known.pop_if(|earlier: &mut SymbolId| earlier.0 >= start);
                        known.push(SymbolId(symbol));
                    }
                }
            }
            shared
        });
        let symbol = match shared.get(name)?.as_slice() {
            &[only] => only,
            several => {
                let largest = Term::Apply(Operator::Max, several.len() as u32);
                let terms = several.iter().copied().map(Term::Symbol).chain([largest]);
                let quantity = Quantity::of_symbol(name).map(|(quantity, _)| quantity);
                self.helpers.push((quantity, terms.collect()));
                SymbolId(self.first_helper + self.helpers.len() as u32 - 1)
            }
        };
        self.imported.insert(name, symbol);
        Some(symbol)
    }

    /// Defines a module maximum that no file assigns, as the largest such count among the non-kernel functions.
    fn module_maximum(&mut self, name: &'a str) -> Option<SymbolId> {
        let (quantity, None) = Quantity::of_symbol(name)? else {
            return None;
        };
        let mut terms = vec![Term::number(0)];
        for (file, &start) in self.files.iter().zip(&self.starts) {
            let kernels: FxHashSet<_> = file
                .descriptors
                .iter()
                .map(|descriptor| descriptor.kernel)
                .collect();
            for (assignment, symbol) in file.assignments.iter().zip(start..) {
                if let Some((own, Some(stem))) = Quantity::of_symbol(assignment.name)
                    && own == quantity
                    && !kernels.contains(file.function_name(stem))
                {
                    terms.push(Term::Symbol(SymbolId(symbol)));
                }
            }
        }
        terms.push(Term::Apply(Operator::Max, terms.len() as u32));
        self.helpers.push((Some(quantity), terms));
        let symbol = SymbolId(self.first_helper + self.helpers.len() as u32 - 1);
        self.imported.insert(name, symbol);
        Some(symbol)
    }

    fn require_defined(&mut self) -> Result<()> {
        let mut seen = FxHashSet::default();
        self.undefined.retain(|&(_, name)| seen.insert(name));
        let describe = |&(file, name): &(usize, &str)| {
            let listing = self.files[file];
            let private = self.scopes.iter().any(|scope| scope.get(name).is_some());
            let known = listing
                .assignments
                .iter()
                .map(|it| it.name)
                .chain(self.shared.iter().flat_map(|all| all.keys().copied()));
            let hint = if private {
                Some("; a name that starts with `.L` is private to its file".to_owned())
            } else {
                names::nearest(name, known).map(|it| format!("; the nearest is `{it}`"))
            };
            let (place, hint) = (listing.source.place(name), hint.unwrap_or_default());
            printable(&format!("{place}: `{name}` is not defined{hint}")).into_owned()
        };
        let mut lines: Vec<_> = self.undefined.iter().take(LISTED).map(describe).collect();
        let hidden = self.undefined.len() - lines.len();
        lines.extend((hidden > 0).then(|| format!("and {hidden} more")));
        if lines.is_empty() {
            Ok(())
        } else {
            Err(AssemblyError::DoesNotLink(lines.join("\n  ")))
        }
    }
}
