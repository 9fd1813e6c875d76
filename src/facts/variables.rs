//! LDS variables and named barriers that objects leave for the linker to place.
//!
//! Every object that uses such a variable defines it, so equal names are one variable, with the
//! largest size and alignment that any object gives it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::merger::{Merger, distinct};
use crate::code::BarrierUse;
use crate::elf::{Symbol, SymbolHome};
use crate::image::{Placed, Placement};
use crate::names::readable;
use crate::program::{BARRIER_SIZE, Topic, UnitId, Variable, VariableId, VariableKind};

const NAMED_BARRIER_PREFIX: &str = "__amdgpu_named_barrier";
/// A variable's identity: its name and, if it is local, its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct VariableKey<'a> {
    name: &'a str,
    local_to: Option<UnitId>,
}

impl<'a> VariableKey<'a> {
    fn of(symbol: &'a Symbol, unit: UnitId) -> Self {
        Self {
            name: &symbol.name,
            local_to: symbol.is_own_lds().then_some(unit),
        }
    }
}

#[derive(Default)]
pub(crate) struct Variables<'a> {
    pub list: Vec<Variable<'a>>,
    ids: FxHashMap<VariableKey<'a>, VariableId>,
}

impl<'a> Variables<'a> {
    pub fn collect(placement: &Placement<'a>) -> Self {
        let mut variables = Self::default();
        for (unit, placed) in (0..).map(UnitId).zip(&placement.objects) {
            for symbol in &placed.object.elf.symbols {
                if symbol.place == SymbolHome::Lds {
                    variables.define(symbol, unit);
                }
            }
        }
        variables
    }

    pub fn find(&self, symbol: &Symbol, unit: UnitId) -> Option<VariableId> {
        let ids: &FxHashMap<VariableKey, _> = &self.ids;
        ids.get(&VariableKey::of(symbol, unit)).copied()
    }

    /// The address of each relocation in an object that refers to a variable, with that variable.
    pub fn references(&self, placed: &Placed<'a>, unit: UnitId) -> Vec<(u64, VariableId)> {
        let mut references = Vec::new();
        for (relocations, &address) in placed.relocations.iter().zip(&placed.sections) {
            references.extend(relocations.iter().filter_map(|relocation| {
                let site = address?.wrapping_add(relocation.offset);
                Some((site, self.find(placed.symbol(relocation), unit)?))
            }));
        }
        references
    }

    fn define(&mut self, symbol: &'a Symbol, unit: UnitId) {
        let next = VariableId(self.list.len() as u32);
        let id = *self
            .ids
            .entry(VariableKey::of(symbol, unit))
            .or_insert(next);
        if id == next {
            self.list.push(Variable {
                name: (*symbol.name).into(),
                kind: VariableKind::Dynamic,
                size: 0,
                align: 1,
            });
        }
        let variable = &mut self.list[id.index()];
        variable.size = u32::try_from(symbol.size)
            .unwrap_or(u32::MAX)
            .max(variable.size);
        variable.align = (symbol.value.min(1 << 31).next_power_of_two() as u32).max(variable.align);
        if symbol.name.starts_with(NAMED_BARRIER_PREFIX) {
            variable.kind = VariableKind::NamedBarrier;
        } else if variable.size > 0 {
            variable.kind = VariableKind::Fixed;
        }
    }
}

/// Why `variable` cannot be placed, if it seems to be a named barrier in an encoding that kdlink does not know. `user`
/// is what a function that refers to it does with barriers; `is_listed` says that `.amdgpu.info` lists this use.
///
/// The encoding is inferred from the user's instructions: LLVM 23's code shifts a barrier's address to get its id. An
/// unknown encoding is refused, since a value in the wrong encoding would select the wrong barrier.
fn unknown_encoding(variable: &Variable, user: BarrierUse, is_listed: bool) -> Option<String> {
    let name = readable(&variable.name);
    let is_whole = variable.size.is_multiple_of(BARRIER_SIZE);
    match variable.kind {
        // LLVM 23 shifts a barrier's address to get its id. Later versions use the symbol's value as the id, with no shift.
        VariableKind::NamedBarrier if !is_whole || user.computes_id && !user.shifts_address => {
            Some(format!(
                "the named barrier `{name}` is not in LLVM 23's encoding, `0x802000 | id << 4`, which is the one that kdlink knows\n\
help: compile it with clang 23, or use LTO"
            ))
        }
        // clang 23 emits an array of barriers as ordinary LDS if its first element is never used.
        VariableKind::Fixed
            if is_whole && !is_listed && user.computes_id && user.converts_pointer =>
        {
            Some(format!(
                "`{name}` seems to be an array of named barriers, but its compiler left it as ordinary LDS\n\
help: use its first element too, or declare each barrier by itself"
            ))
        }
        _ => None,
    }
}

impl<'a> Merger<'_, 'a> {
    /// Records which functions use each variable, from the relocations of their code.
    pub(super) fn add_variable_references(
        &mut self,
        placement: &Placement<'a>,
        variables: &Variables<'a>,
    ) {
        let mut references = Vec::new();
        for (unit, placed) in (0..).map(UnitId).zip(&placement.objects) {
            let sites = variables.references(placed, unit).into_iter();
            references.extend(
                sites.filter_map(|(site, variable)| Some((self.function_around(site)?, variable))),
            );
        }
        distinct(&mut references);
        self.program
            .functions
            .iter_mut()
            .for_each(|function| distinct(&mut function.variables));
        let mut refused = FxHashSet::default();
        for &(user, variable) in &references {
            let is_listed = self.program[user]
                .variables
                .binary_search(&variable)
                .is_ok();
            let barriers = self.code[user.index()].requirements.barriers;
            if let Some(message) =
                unknown_encoding(&variables.list[variable.index()], barriers, is_listed)
                && refused.insert(variable)
            {
                self.program.remark(Topic::UnknownEncoding, message);
            }
        }
        for (user, variable) in references {
            self.program[user].variables.push(variable);
        }
    }
}
