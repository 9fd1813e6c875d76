//! Parses a manifest. Anything not understood is an error, since an ignored register count or frame size could leave a
//! kernel under-allocated.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::{
    BudgetEntry, Formula, FunctionEntry, Manifest, ManifestError, Name, NameId, Recursion,
    Unmatched, WaiverEntry, key_of,
};
use crate::expression::{self, Quantity, SymbolId, Term};
use crate::names::{self, Pattern, printable};
use crate::program::Budget;
use crate::target::{MAX_WORKGROUP_SIZE, Target};
use crate::text::decode;
use crate::yaml::{self, Node, Value};

const MAX_BYTES: usize = 64 << 20;
const VERSION: u32 = 1;

const TOP_KEYS: [&str; 6] = [
    "version",
    "target",
    "functions",
    "recursion",
    "budgets",
    "waivers",
];
const FUNCTION_KEYS: [&str; 15] = [
    "vgprs",
    "agprs",
    "sgprs",
    "frame",
    "calls",
    "indirect",
    "uses_vcc",
    "uses_flat_scratch",
    "dynamic_stack",
    "kernel",
    "lds",
    "wave_size",
    "workgroup_size",
    "dynamic_lds",
    "optional",
];
const OWN_FIGURES: [Quantity; 4] = [
    Quantity::Vgprs,
    Quantity::Agprs,
    Quantity::Sgprs,
    Quantity::Stack,
];
const RECURSION_KEYS: [&str; 3] = ["through", "depth", "optional"];
const BUDGET_KEYS: [&str; 3] = ["kernels", "target", "override"];

const WAIVER_KEYS: [&str; 4] = ["rule", "kernels", "reason", "target"];

type Result<T> = std::result::Result<T, ManifestError>;

/// Guesses whether a file is a manifest, from a top-level key such as `budgets:` at the start of a line or of a flow
/// mapping entry. A wrong guess is harmless, since the reader then rejects the file with an error.
pub(crate) fn is_manifest(bytes: &[u8]) -> bool {
    let text = decode(&bytes[..bytes.len().min(MAX_BYTES)]);
    let has_key = |text: &str, key| {
        let after = text.trim_start_matches(['"', '\'']).strip_prefix(key);
        after.is_some_and(|rest| rest.trim_start_matches(['"', '\'', ' ']).starts_with(':'))
    };
    let mentions = |key| {
        text.split(['\n', '\r', '{', ','])
            .any(|part| has_key(part.trim_start(), key))
    };
    // Rule out a saved report by its `code_objects` key, since it has `target` and `functions` keys too.
    TOP_KEYS[1..].iter().copied().any(mentions) && !mentions("code_objects")
}

impl Manifest {
    pub fn read(path: String, bytes: &[u8]) -> Result<Self> {
        if bytes.len() > MAX_BYTES {
            let message = format!("a manifest may have at most {} MiB", MAX_BYTES >> 20);
            return Err(ManifestError::new(1, message));
        }
        let text = decode(bytes);
        let text = yaml::normalised(&text);
        let root =
            yaml::parse(&text).map_err(|error| ManifestError::new(error.line, error.message))?;
        let mut manifest = Self {
            path,
            ..Self::default()
        };
        // Check the version first, since a later version may have keys that are unknown here.
        let pairs = pairs(&root, "a manifest")?;
        if let Some((_, node)) = pairs.iter().find(|(key, _)| key == "version")
            && text_of(node, "version")? != VERSION.to_string()
        {
            let message = format!("this kdlink reads only manifests of version {VERSION}");
            return Err(ManifestError::new(node.line, message));
        }
        let top = Fields::new(&root, "a manifest", &TOP_KEYS)?;
        manifest.target = top.get("target").map(read_target).transpose()?;
        if let Some(node) = top.get("functions") {
            for (name, node) in self::pairs(node, "`functions`")? {
                manifest.read_function(name, node)?;
            }
        }
        for node in top.items("recursion") {
            manifest.read_recursion(node)?;
        }
        for node in top.items("budgets") {
            manifest.read_budget(node)?;
        }
        for node in top.items("waivers") {
            manifest.read_waiver(node)?;
        }
        Ok(manifest)
    }

    fn read_function(&mut self, name: &str, node: &Node) -> Result<()> {
        let what = format!("function `{}`", printable(name));
        let fields = Fields::new(node, &what, &FUNCTION_KEYS)?;
        let if_unmatched = fields.unless_optional(Unmatched::Unsound)?;
        let mut entry = FunctionEntry {
            name: self.mention(name, node.line, if_unmatched),
            uses_vcc: fields.flag("uses_vcc")?,
            uses_flat_scratch: fields.flag("uses_flat_scratch")?,
            dynamic_stack: fields.flag("dynamic_stack")?,
            kernel: fields.flag("kernel")? == Some(true),
            lds: fields.number("lds", 0, u32::MAX)?,
            wave_size: fields.number("wave_size", 32, 64)?,
            workgroup_size: fields.number("workgroup_size", 1, MAX_WORKGROUP_SIZE)?,
            dynamic_lds: fields.number("dynamic_lds", 0, u32::MAX)?,
            ..FunctionEntry::default()
        };
        for quantity in OWN_FIGURES {
            if let Some(node) = fields.get(key_of(quantity)) {
                entry.figures.push(self.read_formula(quantity, node)?);
            }
        }
        let mut list = |key| -> Result<Vec<_>> {
            fields
                .items(key)
                .iter()
                .map(|item| Ok(self.mention(text_of(item, key)?, item.line, if_unmatched)))
                .collect()
        };
        entry.calls = list("calls")?;
        entry.indirect = fields.get("indirect").and(Some(list("indirect")?));
        self.functions.push(entry);
        Ok(())
    }

    fn read_formula(&mut self, quantity: Quantity, node: &Node) -> Result<Formula> {
        let (key, line) = (key_of(quantity), node.line);
        let text = text_of(node, key)?;
        let (mut terms, mut symbols) = (Vec::new(), Vec::new());
        match text.parse() {
            // Try plain decimal first, since the expression parser would read a leading zero as octal.
            Ok(number) => terms.push(Term::number(number)),
            Err(_) => expression::parse(text, &mut terms, |name| {
                symbols.push(name);
                SymbolId(symbols.len() as u32 - 1)
            })
            .map_err(|cause| ManifestError::new(line, format!("`{key}`: {cause}")))?,
        }
        let operands = symbols.into_iter().map(|symbol| {
            let (quantity, function) =
                Quantity::of_symbol(symbol).ok_or_else(|| not_a_resource(symbol, key, line))?;
            let name = function.map(|name| self.mention(name, line, Unmatched::Expected));
            Ok((quantity, name))
        });
        Ok(Formula {
            line,
            quantity,
            operands: operands.collect::<Result<_>>()?,
            terms,
        })
    }

    fn read_recursion(&mut self, node: &Node) -> Result<()> {
        let fields = Fields::new(node, "an entry of `recursion`", &RECURSION_KEYS)?;
        let through = fields.require("through", fields.get("through"))?;
        let if_unmatched = fields.unless_optional(Unmatched::Wasteful)?;
        let recursion = Recursion {
            through: self.mention(text_of(through, "through")?, through.line, if_unmatched),
            depth: fields.require("depth", fields.number("depth", 1, u32::MAX)?)?,
        };
        self.recursion.push(recursion);
        Ok(())
    }

    fn read_budget(&mut self, node: &Node) -> Result<()> {
        let keys = Vec::from_iter(Budget::KEYS.iter().map(|key| key.name).chain(BUDGET_KEYS));
        let fields = Fields::new(node, "an entry of `budgets`", &keys)?;
        let kernels = fields.get("kernels").map(|node| text_of(node, "kernels"));
        let mut budget = Budget::default();
        for key in Budget::KEYS {
            *(key.limit_in)(&mut budget) = fields.number(key.name, 0, u32::MAX)?;
        }
        self.budgets.push(BudgetEntry {
            line: node.line,
            kernels: Pattern::new(kernels.transpose()?.unwrap_or("*")),
            budget,
            target: fields.get("target").map(read_target).transpose()?,
            overrides: fields.flag("override")? == Some(true),
        });
        Ok(())
    }

    fn read_waiver(&mut self, node: &Node) -> Result<()> {
        let fields = Fields::new(node, "an entry of `waivers`", &WAIVER_KEYS)?;
        let text = |key| {
            let text = fields.get(key).map(|node| text_of(node, key)).transpose()?;
            fields.require(key, text.filter(|text| !text.is_empty()))
        };
        let (rule, reason) = (text("rule")?, text("reason")?);
        let target = fields.get("target").map(read_target).transpose()?;
        let kernels = Some(fields.items("kernels")).filter(|items| !items.is_empty());
        for kernel in fields.require("kernels", kernels)? {
            self.waivers.push(WaiverEntry {
                line: node.line,
                rule: rule.to_owned(),
                kernels: Pattern::new(text_of(kernel, "kernels")?),
                reason: Vec::from_iter(reason.split_whitespace()).join(" "),
                target,
            });
        }
        Ok(())
    }

    fn mention(&mut self, name: &str, line: u32, if_unmatched: Unmatched) -> NameId {
        self.names.push(Name {
            pattern: Pattern::new(name),
            line,
            if_unmatched,
        });
        self.names.len() - 1
    }
}

fn read_target(node: &Node) -> Result<Target> {
    Target::parse(text_of(node, "target")?)
        .map_err(|cause| ManifestError::new(node.line, printable(&cause.to_string())))
}

fn not_a_resource(symbol: &str, key: &str, line: u32) -> ManifestError {
    let (function, suffix) = symbol.rsplit_once('.').unwrap_or((symbol, key));
    // Map a manifest key to its symbol first: `f.vgprs` is a likely slip, but is spelled nothing like `f.num_vgpr`.
    let by_key = OWN_FIGURES.into_iter().find(|&it| key_of(it) == suffix);
    let suffix = (by_key.map(Quantity::suffix))
        .or_else(|| names::nearest(suffix, Quantity::ALL.map(Quantity::suffix)))
        .unwrap_or_default();
    let message = format!(
        "`{key}`: `{symbol}` is not a number or a resource symbol; the nearest is `{function}.{suffix}`"
    );
    ManifestError::new(line, printable(&message))
}

/// A mapping whose keys are all known.
struct Fields<'n> {
    line: u32,
    what: &'n str,
    pairs: &'n [(Cow<'n, str>, Node<'n>)],
}

impl<'n> Fields<'n> {
    fn new(node: &'n Node, what: &'n str, known: &[&str]) -> Result<Self> {
        let (line, pairs) = (node.line, pairs(node, what)?);
        if let Some((key, node)) = pairs.iter().find(|(key, _)| !known.contains(&&**key)) {
            let nearest = names::nearest(&key.to_lowercase(), known).unwrap_or(&"");
            let message = format!("unknown key `{key}` in {what}; the nearest is `{nearest}`");
            return Err(ManifestError::new(node.line, printable(&message)));
        }
        Ok(Self { line, what, pairs })
    }

    fn get(&self, key: &str) -> Option<&'n Node<'n>> {
        let found = self.pairs.iter().find(|(name, _)| name == key);
        found.map(|(_, node)| node)
    }

    fn require<T>(&self, key: &str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| ManifestError::new(self.line, format!("{} needs `{key}`", self.what)))
    }

    /// A list. One item may stand without brackets.
    fn items(&self, key: &str) -> &'n [Node<'n>] {
        self.get(key).map_or(&[], |node| match &node.value {
            Value::Null => &[],
            Value::List(items) => items,
            _ => std::slice::from_ref(node),
        })
    }

    fn scalar<T>(
        &self,
        key: &str,
        expected: impl Fn() -> String,
        convert: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let read = |node| {
            let text = text_of(node, key)?;
            convert(text).ok_or_else(|| {
                let message = format!("`{key}` must be {}, not `{}`", expected(), printable(text));
                ManifestError::new(node.line, message)
            })
        };
        self.get(key).map(read).transpose()
    }

    fn number(&self, key: &str, least: u32, most: u32) -> Result<Option<u32>> {
        self.scalar(
            key,
            || format!("a whole number from {least} to {most}"),
            |text| text.parse().ok().filter(|n| (least..=most).contains(n)),
        )
    }

    fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.scalar(
            key,
            || "true or false".to_owned(),
            |text| match &*text.to_ascii_lowercase() {
                "true" | "yes" | "on" | "1" => Some(true),
                "false" | "no" | "off" | "0" => Some(false),
                _ => None,
            },
        )
    }

    fn unless_optional(&self, otherwise: Unmatched) -> Result<Unmatched> {
        Ok(match self.flag("optional")? {
            Some(true) => Unmatched::Expected,
            _ => otherwise,
        })
    }
}

fn pairs<'n>(node: &'n Node, what: &str) -> Result<&'n [(Cow<'n, str>, Node<'n>)]> {
    let pairs = match &node.value {
        Value::Null => return Ok(&[]),
        Value::Map(pairs) => &**pairs,
        _ => {
            let message = format!("{what} must be a mapping, with entries like `key: value`");
            return Err(ManifestError::new(node.line, message));
        }
    };
    let mut seen = FxHashMap::default();
    for (key, node) in pairs {
        if let Some(first) = seen.insert(key, node.line) {
            let message = format!("`{key}` is given twice in {what}, first on line {first}");
            return Err(ManifestError::new(node.line, printable(&message)));
        }
    }
    Ok(pairs)
}

fn text_of<'n>(node: &'n Node, key: &str) -> Result<&'n str> {
    let problem = match &node.value {
        Value::Text(text) => return Ok(text.trim()),
        Value::Null => "has no value",
        _ => "must be a single value, not a list or a mapping",
    };
    Err(ManifestError::new(node.line, format!("`{key}` {problem}")))
}
