//! Reads a module's summary from its textual IR.

use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::fingerprint;
use super::ir::{self, Item, ItemKind};
use super::needs::Needs;
use super::sizes::Types;
use super::summary::{Bounds, FunctionFacts, Linkage, Summary, Symbol, SymbolKind, Unsplittable};
use crate::bitcode::includes_files;

#[derive(Default)]
struct Reader<'t> {
    numbers: FxHashMap<&'t str, usize>,
    attribute_groups: FxHashMap<&'t str, Vec<&'t str>>,
    types: Types<'t>,
    /// The names, without `$`, of the comdats that have a member of a different name.
    shared_comdats: FxHashSet<&'t str>,
    summary: Summary,
}

pub(super) fn summarise(text: &str) -> Summary {
    let (mut reader, mut symbols) = (Reader::default(), Vec::new());
    for item in ir::items(text) {
        match item.kind() {
            ItemKind::Function if item.name().starts_with("@llvm.") => {
                if item.name().contains(".type.test") || item.name().contains(".type.checked") {
                    reader.give_up(Unsplittable::WholeProgramVtables);
                }
            }
            ItemKind::Function | ItemKind::Global => {
                reader.numbers.insert(item.name(), symbols.len());
                reader
                    .shared_comdats
                    .extend(ir::words(item.line).find_map(|word| {
                        word.trim_end_matches(',')
                            .strip_prefix("comdat($")?
                            .strip_suffix(')')
                    }));
                symbols.push(item);
            }
            _ => reader.take_in(item),
        }
    }
    let (items, mut symbols) = (
        &symbols,
        Vec::from_iter(symbols.iter().map(|item| reader.symbol(item))),
    );
    fingerprint::fill_in(
        &mut symbols,
        items,
        &reader.attribute_groups,
        &mut reader.types,
    );
    Summary {
        symbols,
        ..reader.summary
    }
}

impl<'t> Reader<'t> {
    fn take_in(&mut self, item: Item<'t>) {
        let string_after =
            |start| Some(item.line.strip_prefix(start)?.trim_matches('"').to_owned());
        match item.kind() {
            ItemKind::Type => self.types.define(item.line),
            ItemKind::AttributeGroup => self.attribute_groups.extend(item.attribute_group()),
            ItemKind::ModuleAssembly => self.give_up(Unsplittable::FileScopeAssembly),
            ItemKind::Metadata if item.line.contains("!{i32 7, !\"openmp-device\"") => {
                self.give_up(Unsplittable::OpenMp);
            }
            _ => {
                if let Some(triple) = string_after("target triple = ") {
                    self.summary.triple = triple;
                } else if let Some(file) = string_after("source_filename = ") {
                    self.summary.source_file = file;
                }
            }
        }
    }

    fn give_up(&mut self, why: Unsplittable) {
        self.summary.unsplittable = Some(why);
    }

    fn symbol(&mut self, item: &Item<'t>) -> Symbol {
        let words = Vec::from_iter(ir::words(item.line));
        let linkage = match words.iter().find_map(|word| linkage_named(word)) {
            _ if words[0] == "declare" => Linkage::Declared,
            named => named.unwrap_or(Linkage::Strong),
        };
        let is_exported = linkage != Linkage::Local && !words.contains(&"hidden");
        let mut symbol = Symbol {
            name: item.name().to_owned(),
            linkage,
            is_kept: linkage != Linkage::Declared && (is_exported || words.contains(&"section")),
            is_made_hidden: false,
            kind: SymbolKind::Alias,
            calls: Vec::new(),
            specialisable_calls: Vec::new(),
            references: Vec::from_iter(
                ir::globals(item.line)
                    .skip(1)
                    .filter_map(|name| self.number(&item.line[name])),
            ),
        };
        if item.kind() == ItemKind::Function {
            symbol.kind = SymbolKind::Function(self.function(item, &words, &mut symbol));
        } else if words.contains(&"alias") {
            symbol.calls = std::mem::take(&mut symbol.references);
        } else {
            symbol.kind = self.variable(item, &words);
        }
        symbol.references.sort_unstable();
        symbol.references.dedup();
        symbol
    }

    fn number(&self, name: &str) -> Option<usize> {
        self.numbers.get(name).copied()
    }

    fn variable(&mut self, item: &Item<'t>, words: &[&'t str]) -> SymbolKind {
        let is_list_of_constructors =
            ["@llvm.global_ctors", "@llvm.global_dtors"].contains(&item.name());
        if is_list_of_constructors && ir::globals(item.line).nth(1).is_some() {
            self.give_up(Unsplittable::Constructors);
        }
        let Some(keyword) = words
            .iter()
            .position(|word| ["global", "constant"].contains(word))
        else {
            self.give_up(Unsplittable::UnusualIr);
            return SymbolKind::Alias;
        };
        if !words[..keyword].contains(&"addrspace(3)") {
            let is_constant = words[keyword] == "constant";
            return SymbolKind::Variable { is_constant };
        }
        let after_name = &item.line[item.name().len()..];
        let extent = after_name
            .split_once(" global ")
            .and_then(|(_, rest)| self.types.extent(rest));
        let stated = words.windows(2).find(|pair| pair[0] == "align");
        let stated = stated.and_then(|pair| pair[1].trim_end_matches(',').parse().ok());
        SymbolKind::Lds {
            size: extent.map(|extent| extent.size),
            align: stated.or(extent.map(|extent| extent.align)).unwrap_or(1),
        }
    }

    fn function(&mut self, item: &Item<'t>, words: &[&str], symbol: &mut Symbol) -> FunctionFacts {
        if item.body.is_empty() {
            return FunctionFacts::default();
        }
        let group = words
            .iter()
            .find_map(|word| self.attribute_groups.get(word));
        let Some(attributes) = group else {
            self.give_up(Unsplittable::UnusualIr);
            return FunctionFacts::default();
        };
        let mut facts = FunctionFacts {
            kernel: words
                .contains(&"amdgpu_kernel")
                .then(|| Bounds::of_kernel(attributes)),
            is_noinline: attributes.contains(&"noinline"),
            is_optimised: !attributes.contains(&"optnone"),
            has_identity: !words.contains(&"unnamed_addr"),
            mode: mode_of(attributes),
            shares_comdat: words.iter().any(|word| word.starts_with("comdat("))
                || self.shared_comdats.contains(&item.name()[1..]),
            needs: Needs::of_definition(item, attributes),
            ..FunctionFacts::default()
        };
        // The values that point into the function's own stack frame.
        let mut locals = FxHashSet::default();
        for instruction in item.instructions() {
            facts.instructions = facts.instructions.saturating_add(1);
            let (result, operation) = ir::result_and_operation(instruction);
            let names_local = |locals: &FxHashSet<&str>| {
                !locals.is_empty()
                    && ir::names(operation).any(|name| locals.contains(&operation[name]))
            };
            let derives_pointer =
                operation.starts_with("addrspacecast ") || operation.starts_with("getelementptr ");
            if operation.starts_with("alloca ") || derives_pointer && names_local(&locals) {
                locals.extend(result);
            }
            let mut has_callee = false;
            for name in ir::globals(operation) {
                // In printed IR, only a callee is directly followed by `(`.
                let is_callee = operation[name.end..].starts_with('(');
                has_callee |= is_callee;
                facts.asks_lds_size |= &operation[name.clone()] == "@llvm.amdgcn.groupstaticsize";
                let list = if is_callee {
                    &mut symbol.calls
                } else {
                    &mut symbol.references
                };
                let number = self.number(&operation[name.clone()]);
                list.extend(number);
                if is_callee
                    && number.is_some()
                    && (has_constant_argument(&operation[name.end..]) || names_local(&locals))
                {
                    symbol.specialisable_calls.extend(number);
                }
            }
            if !has_callee
                && ["call ", "invoke ", "callbr "]
                    .iter()
                    .any(|opcode| operation.starts_with(opcode))
            {
                let is_assembly = ir::words(operation).any(|word| word == "asm");
                facts.calls_pointer |= !is_assembly;
                self.summary.includes_files |= is_assembly && includes_files(operation);
            }
        }
        facts.has_frame = !locals.is_empty();
        facts
    }
}

fn mode_of(attributes: &[&str]) -> u64 {
    let parts = [
        "denormal",
        "amdgpu-ieee",
        "amdgpu-dx10-clamp",
        "strictfp",
        "target-features",
    ];
    let sets_mode = |attribute: &&str| parts.iter().any(|part| attribute.contains(part));
    xxh3_64(String::from_iter(attributes.iter().copied().filter(sets_mode)).as_bytes())
}

/// Whether a call passes a constant. `call` starts with the bracket before the arguments.
fn has_constant_argument(call: &str) -> bool {
    let arguments = ir::words(call).next().unwrap_or_default();
    let mut values = arguments
        .trim_end_matches([',', ')'])
        .split(", ")
        .filter_map(|argument| argument.rsplit(' ').next());
    values.any(|value| value == "true" || value == "false" || value.parse::<i64>().is_ok())
}

pub(super) fn linkage_named(word: &str) -> Option<Linkage> {
    Some(match word {
        "external" | "extern_weak" => Linkage::Declared,
        "private" | "internal" | "appending" => Linkage::Local,
        "weak" | "linkonce" | "common" => Linkage::Weak,
        "linkonce_odr" => Linkage::Inline,
        "weak_odr" => Linkage::Instantiated,
        "available_externally" => Linkage::ForInlining,
        _ => return None,
    })
}
