//! Finds LDS variables that a link would duplicate. Code compiled by LTO assigns its own LDS addresses and leaves no
//! symbol through which to share a variable, so the problem has to be detected in the inputs.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::inputs::Inputs;
use crate::bitcode::Bitcode;
use crate::elf::SymbolHome;
use crate::names::readable;

/// The mangling prefix of a function-local variable. Duplicating one is harmless where its function is duplicated too.
const LOCAL_PREFIX: &str = "_ZZ";

pub(crate) fn describe(inputs: &Inputs) -> Vec<String> {
    let (labels, modules): (Vec<_>, Vec<_>) = inputs.read_bitcode().unzip();
    if modules.is_empty() {
        return Vec::new();
    }
    let mut split = BTreeMap::new();
    for (name, pair) in sized_elsewhere(&modules) {
        if pair.iter().any(|&index| modules[index].is_thin) {
            split.entry(name).or_insert(pair.map(|index| labels[index]));
        }
    }
    let mut in_objects = FxHashMap::default();
    for object in &inputs.objects {
        for symbol in object
            .elf
            .symbols
            .iter()
            .filter(|symbol| symbol.place == SymbolHome::Lds)
        {
            let known = in_objects
                .entry(&*symbol.name)
                .or_insert((&object.name, false));
            if symbol.size > 0 {
                *known = (&object.name, true);
            }
        }
    }
    for (module, &label) in modules.iter().zip(&labels) {
        for variable in &module.lds_variables {
            let name = &*variable.name;
            if let Some(&(object, has_size_there)) = in_objects.get(name)
                && (variable.has_size || has_size_there)
                && !name.starts_with(LOCAL_PREFIX)
            {
                split.entry(name).or_insert([label, object]);
            }
        }
    }
    let describe = |(name, [one, other]): (_, [&String; 2])| {
        format!(
            "{one} and {other} share the LDS variable `{}`, but are compiled apart, so each has its own, and \
             one that does not know its size makes no room for it\n\
             help: compile both for object linking, or both for full LTO",
            readable(name)
        )
    };
    split.into_iter().map(describe).collect()
}

/// Each LDS variable that one module declares without a size and another with one, and the indices of both modules. A
/// compiler that sees only the first takes the variable for dynamic LDS, and allocates no space for it.
fn sized_elsewhere(modules: &[Bitcode]) -> Vec<(&str, [usize; 2])> {
    let named = modules.iter().enumerate().flat_map(|(index, module)| {
        let variables = module.lds_variables.iter();
        variables.map(move |variable| (index, variable))
    });
    let (sized, without_size): (Vec<_>, Vec<_>) = named.partition(|(_, it)| it.has_size);
    let mut sizers = FxHashMap::<_, Vec<_>>::default();
    for (index, variable) in sized {
        sizers.entry(&variable.name).or_default().push(index);
    }
    let mut pairs = Vec::new();
    for (declarer, variable) in without_size {
        let sizers = sizers.get(&variable.name).into_iter().flatten();
        pairs.extend(sizers.map(|&sizer| (&*variable.name, [declarer, sizer])));
    }
    pairs
}
