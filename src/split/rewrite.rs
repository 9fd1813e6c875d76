//! Writes a module's decisions into its IR, where the compiler's parser checks them and ThinLTO's hash covers them.

use std::collections::BTreeSet;

use md5::{Digest, Md5};
use rustc_hash::{FxHashMap, FxHashSet};

use super::decisions::{CopyRole, Decisions, FunctionDecisions, KernelLds, LdsPlace};
use super::ir::{self, Item, ItemKind};
use super::needs::{self, WITHOUT_AGPRS};
use super::read::linkage_named;
use super::summary::Bounds;

/// The prefix of the marker that identifies a compiled object's module. lld drops the marker's section.
pub(super) const MODULE_MARK: &str = "kdlink module ";

/// Plain lld would link an object of the mode `object` and leave its descriptors too small. So the object depends on
/// this nonexistent library, whose name says what to do. `kdlink cc` tells lld to ignore the dependency.
pub(super) const MISSING_LIBRARY: &str = "link-this-object-with-kdlink-cc";

/// The module flags of a module compiled for full LTO, and their ThinLTO replacements.
const THIN_FLAGS: [(&str, &str); 2] = [
    ("!\"ThinLTO\", i32 0}", "!\"ThinLTO\", i32 1}"),
    (
        "!\"EnableSplitLTOUnit\", i32 1}",
        "!\"EnableSplitLTOUnit\", i32 0}",
    ),
];

/// Says that this module never compares a symbol's address. kdlink removes the attribute, since an import would carry
/// it into a module where it is false, and ICF would then fold two symbols whose addresses are compared. Each module's
/// optimiser infers the attribute again where it holds.
const ADDRESS_UNUSED_HERE: &str = "local_unnamed_addr";

const FOR_INLINING: &str = "define available_externally ";

/// The module as it is written, with the definitions that go at its end.
struct Writer<'t> {
    text: String,
    attribute_groups: FxHashMap<&'t str, Vec<&'t str>>,
    /// The attributes of each new group, and its number.
    new_groups: FxHashMap<String, usize>,
    next_metadata: usize,
    appendix: String,
    lds_declared: BTreeSet<String>,
}

/// Returns the IR with `decisions` applied. `mark` is embedded in the compiled object, after [`MODULE_MARK`].
pub(super) fn with_decisions(module: &str, decisions: &Decisions, mark: &str) -> String {
    let mut writer = Writer::new(module);
    for item in ir::items(module) {
        match item.kind() {
            ItemKind::Summary => {}
            ItemKind::Function if let Some(own) = decisions.get(item.name()) => {
                if own.copy == CopyRole::Discarded && item.line.starts_with(FOR_INLINING) {
                    writer.declare(&item, own);
                } else {
                    writer.header(&item, own);
                    writer.body(&item, decisions);
                }
            }
            // Make a template's LDS variable internal, so its module does not depend on other copies. This is safe:
            // LDS lasts one launch, and a kernel reaches it within one module or at an address that kdlink assigned.
            ItemKind::Global
                if item.line.contains(" = linkonce_odr hidden ")
                    && item.line.contains(" addrspace(3) global ") =>
            {
                let line = item.line.replace(" = linkonce_odr hidden ", " = internal ");
                writer.line(&line.replace(", comdat,", ","));
            }
            ItemKind::Global => {
                let words = ir::words(item.line).filter(|&word| word != ADDRESS_UNUSED_HERE);
                writer.line(&Vec::from_iter(words).join(" "));
            }
            ItemKind::Metadata => match THIN_FLAGS
                .iter()
                .find(|(full, _)| item.line.ends_with(full))
            {
                Some((full, thin)) => writer.line(&item.line.replace(full, thin)),
                None => writer.copy(&item),
            },
            _ => writer.copy(&item),
        }
    }
    writer.retain_used(module);
    writer.section(
        ".kdlink.module",
        "e",
        &[format!(".ascii \\22{MODULE_MARK}{mark}\\22")],
    );
    writer.text + &writer.appendix
}

/// Rewrites a module's IR for the mode `object`, in which nothing is known of the other modules.
pub(crate) fn for_object_linking(module: &str) -> String {
    let mut writer = Writer::new(module);
    let names_agprs =
        ir::items(module).any(|item| item.instructions().any(needs::constrains_to_agpr));
    let decisions = FunctionDecisions {
        spares_agprs: !names_agprs,
        ..FunctionDecisions::default()
    };
    for item in ir::items(module) {
        match item.kind() {
            ItemKind::Function if !item.name().starts_with("@llvm.") => {
                writer.header(&item, &decisions);
                writer.text += item.body;
            }
            _ => writer.copy(&item),
        }
    }
    writer.retain_used(module);
    let library = writer.metadata(&format!("!\"{MISSING_LIBRARY}\""));
    writer.line(&format!("!llvm.dependent-libraries = !{{{library}}}"));
    writer.text + &writer.appendix
}

impl<'t> Writer<'t> {
    fn new(module: &'t str) -> Self {
        let (mut attribute_groups, mut next_metadata) = (FxHashMap::default(), 0);
        for item in ir::items(module) {
            attribute_groups.extend(item.attribute_group());
            let number = item
                .line
                .strip_prefix('!')
                .and_then(|rest| rest.split_once(' ')?.0.parse().ok());
            next_metadata =
                number.map_or(next_metadata, |number: usize| next_metadata.max(number + 1));
        }
        Self {
            text: String::with_capacity(module.len()),
            attribute_groups,
            new_groups: FxHashMap::default(),
            next_metadata,
            appendix: String::new(),
            lds_declared: BTreeSet::new(),
        }
    }

    fn line(&mut self, line: &str) {
        self.text.extend([line, "\n"]);
    }

    fn copy(&mut self, item: &Item) {
        self.text.extend([item.line, "\n", item.body]);
    }

    /// Defines a tuple of metadata, and gives its name.
    fn metadata(&mut self, operands: &str) -> String {
        let name = format!("!{}", self.next_metadata);
        self.next_metadata += 1;
        self.appendix += &format!("{name} = !{{{operands}}}\n");
        name
    }

    fn section(&mut self, name: &str, flags: &str, directives: &[String]) {
        let open = format!(".pushsection {name},\\22{flags}\\22");
        for directive in [&open]
            .into_iter()
            .chain(directives)
            .chain([&".popsection".to_owned()])
        {
            self.line(&format!("module asm \"{directive}\""));
        }
    }

    /// Keeps `used` symbols alive under `--gc-sections`, which kdlink adds and the compiler's own link lacks. A
    /// retained, non-allocated section refers to each such symbol that is not exported anyway.
    fn retain_used(&mut self, module: &str) {
        let lists = ir::items(module).filter(|item| {
            item.line.starts_with("@llvm.used =") || item.line.starts_with("@llvm.compiler.used =")
        });
        let used = FxHashSet::from_iter(
            lists.flat_map(|list| ir::globals(list.line).map(move |name| &list.line[name])),
        );
        let is_droppable = |item: &Item| {
            let mut words = ir::words(item.line);
            words
                .clone()
                .any(|word| word == "internal" || word == "hidden")
                && !words
                    .any(|word| word == "addrspace(3)" || word == "external" || word == "declare")
        };
        let symbols = ir::items(module)
            .filter(|item| matches!(item.kind(), ItemKind::Function | ItemKind::Global));
        let retained = symbols.filter(|item| used.contains(item.name()) && is_droppable(item));
        let references = Vec::from_iter(
            retained.map(|item| format!(".quad \\22{}\\22", ir::symbol_of(item.name()))),
        );
        if !references.is_empty() {
            self.section(".kdlink.used", "R", &references);
        }
    }

    fn header(&mut self, function: &Item, decisions: &FunctionDecisions) {
        let mut header = Vec::new();
        for word in ir::words(function.line) {
            header.push(match (word, decisions.copy) {
                ("linkonce_odr", CopyRole::Private) => "internal".to_owned(),
                ("linkonce_odr" | "weak_odr", CopyRole::Yielding) => {
                    "available_externally".to_owned()
                }
                ("linkonce_odr" | "weak_odr", CopyRole::Discarded) => word.replace("_odr", ""),
                (ADDRESS_UNUSED_HERE, _) => continue,
                ("hidden" | "protected" | "dso_local", CopyRole::Private) => continue,
                ("hidden" | "protected" | "dso_local", _) if decisions.is_hidden => continue,
                ("comdat", CopyRole::Private | CopyRole::Yielding | CopyRole::Discarded) => {
                    continue;
                }
                _ if word.starts_with('#') => self.attribute_group(word, decisions),
                _ => word.to_owned(),
            });
        }
        if decisions.is_hidden && decisions.copy != CopyRole::Private {
            let has_linkage = header
                .get(1)
                .is_some_and(|word| linkage_named(word).is_some());
            header.insert(1 + usize::from(has_linkage), "hidden".to_owned());
        }
        if !decisions.imports.is_empty() && !header.iter().any(|word| word == "!prof") {
            // ThinLTO imports the GUIDs listed in `function_entry_count`. The count -1 means that there is no profile.
            let guids = String::from_iter(
                decisions
                    .imports
                    .iter()
                    .map(|name| format!(", i64 {}", guid(name))),
            );
            let profile = self.metadata(&format!("!\"function_entry_count\", i64 -1{guids}"));
            header.insert(header.len() - 1, format!("!prof {profile}"));
        }
        self.line(&header.join(" "));
    }

    /// Writes an `available_externally` definition as a declaration, dropping everything after its attributes.
    fn declare(&mut self, function: &Item, decisions: &FunctionDecisions) {
        let mut words = ir::words(function.line).skip(2).peekable();
        let signature = Vec::from_iter(std::iter::from_fn(|| {
            words.next_if(|it| !it.starts_with('#'))
        }));
        let attributes = self.attribute_group(words.next().unwrap_or_default(), decisions);
        self.line(&format!("declare {} {attributes}", signature.join(" ")));
    }

    fn body(&mut self, function: &Item, decisions: &Decisions) {
        let addresses = &decisions[function.name()].lds_addresses;
        for line in function.body.split_inclusive('\n') {
            // `done`: how much of the line is written. `end_of_call`: where to insert `noinline`, if anywhere.
            let (mut done, mut end_of_call) = (0, None);
            for range in ir::globals(line) {
                let name = &line[range.clone()];
                if let Some(&place) = addresses.get(name) {
                    let placed = self.placed_variable(place);
                    self.text.extend([&line[done..range.start], &placed]);
                    done = range.end;
                } else if line[range.end..].starts_with('(')
                    && decisions
                        .get(name)
                        .is_some_and(|it| it.is_noinline_at_calls)
                {
                    let arguments = ir::words(&line[range.end..]).next();
                    end_of_call =
                        arguments.map(|it| range.end + it.trim_end_matches([',', '\n']).len());
                }
            }
            match end_of_call.filter(|&end| end >= done) {
                Some(end) => self
                    .text
                    .extend([&line[done..end], " noinline", &line[end..]]),
                None => self.text += &line[done..],
            }
        }
    }

    /// Declares an LDS variable at a fixed address, and returns its name. A declaration is opaque to the optimiser,
    /// which sees only some of the uses. Size 0 needs `extern_weak`: LLVM takes an `external` zero-length array for
    /// dynamic LDS and ignores its address.
    fn placed_variable(
        &mut self,
        LdsPlace {
            address,
            size,
            align,
        }: LdsPlace,
    ) -> String {
        let name = format!("@kdlink.lds.{address}.{size}.{align}");
        if self.lds_declared.insert(name.clone()) {
            let linkage = if size == 0 { "extern_weak" } else { "external" };
            let range = self.metadata(&format!("i32 {address}, i32 {}", address + 1));
            self.appendix += &format!(
                "{name} = {linkage} hidden addrspace(3) global [{size} x i8], align {align}, !absolute_symbol {range}\n"
            );
        }
        name
    }

    /// Returns the attribute group that replaces `old`, with the decisions applied.
    fn attribute_group(&mut self, old: &str, decisions: &FunctionDecisions) -> String {
        let added = attributes(decisions);
        let key = |attribute: &str| attribute.split("\"=").next().map(str::to_owned);
        let is_replaced = |attribute: &&str| {
            decisions.bounds.is_some() && ir::attribute(&[attribute], Bounds::WAVES).is_some()
                || decisions.is_noinline_at_calls && *attribute == "noinline"
                || decisions.stays_in_its_module && *attribute == "alwaysinline"
                || added.iter().any(|new| key(new) == key(attribute))
        };
        let kept = self
            .attribute_groups
            .get(old)
            .into_iter()
            .flatten()
            .copied()
            .filter(|it| !is_replaced(it));
        let list = Vec::from_iter(kept.chain(added.iter().map(String::as_str))).join(" ");
        // LLVM's printer numbers attribute groups from 0 without gaps, so their count is the next free number.
        let next = self.attribute_groups.len() + self.new_groups.len();
        let number = self.new_groups.entry(list).or_insert_with_key(|list| {
            self.appendix += &format!("attributes #{next} = {{ {list} }}\n");
            next
        });
        format!("#{number}")
    }
}

fn attributes(decisions: &FunctionDecisions) -> Vec<String> {
    let pair = |key: &str, value: String| format!("\"{key}\"=\"{value}\"");
    let mut attributes = Vec::from_iter(
        decisions
            .needs
            .into_iter()
            .flat_map(needs::Needs::attributes),
    );
    if decisions.spares_agprs {
        attributes.extend(WITHOUT_AGPRS.map(str::to_owned));
    }
    if decisions.is_inlined {
        attributes.push("alwaysinline".to_owned());
    }
    if decisions.stays_in_its_module {
        attributes.push("noinline".to_owned());
    }
    if let Some(bounds) = decisions.bounds {
        attributes.push(pair(
            Bounds::THREADS,
            format!("{},{}", bounds.fewest_threads, bounds.most_threads),
        ));
        attributes.extend(match (bounds.fewest_waves, bounds.most_waves) {
            (0, _) => None,
            (fewest, u32::MAX) => Some(pair(Bounds::WAVES, fewest.to_string())),
            (fewest, most) => Some(pair(Bounds::WAVES, format!("{fewest},{most}"))),
        });
    }
    if let Some(KernelLds { size, has_dynamic }) = decisions.lds {
        // The value is `MIN[,MAX]`. Dynamic LDS starts at `size`, so set MAX too: the compiler must add no LDS there.
        let value = if has_dynamic {
            format!("{size},{size}")
        } else {
            size.to_string()
        };
        attributes.push(pair("amdgpu-lds-size", value));
    }
    attributes
}

/// ThinLTO's GUID for a non-static symbol: the low 64 bits of the MD5 of its name.
fn guid(symbol: &str) -> i64 {
    u128::from_le_bytes(Md5::digest(symbol).into()) as i64
}
