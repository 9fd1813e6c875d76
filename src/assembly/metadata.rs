//! The `.amdgpu_metadata` block: the note's document, as YAML.

use std::borrow::Cow;

use super::error::{AssemblyError, Result};
use super::{Source, Span};
use crate::elf::hidden::HiddenSet;
use crate::elf::note::{LDS_ARGUMENT_KIND, NoteFigures, Spills, key};
use crate::yaml::{self, Node, Value};

/// What the `.amdgpu_metadata` block says of one kernel, and where in the file.
#[derive(Clone)]
pub(crate) struct MetadataEntry {
    /// The descriptor's symbol.
    pub symbol: String,
    pub noted: NoteFigures,
    pub hidden: HiddenSet,
    /// Where each key is, and its value if that is a single word.
    pub places: Vec<(Span, Span)>,
}

pub(super) struct MetadataBlock {
    pub kernels: Vec<MetadataEntry>,
    /// The format strings of the block's printf table, if it has one.
    pub printf: Option<Vec<String>>,
}

pub(super) fn read(source: &Source, block: &str) -> Result<MetadataBlock> {
    let error = |line: u32, cause: &str| {
        let place = format!("{}:{}", source.name, source.line(block) + line as usize - 1);
        AssemblyError::unreadable(place, format!("in the metadata: {cause}"))
    };
    let root = yaml::parse(block).map_err(|cause| error(cause.line, &cause.message))?;
    let formats = |table| {
        items(table)
            .iter()
            .filter_map(text)
            .map(Into::into)
            .collect()
    };
    let kernels = get(&root, key::KERNELS).map_or(&[][..], items);
    let entry = |kernel: &Node| {
        let number = |node: &Node| {
            text(node)
                .and_then(|text| text.parse::<u32>().ok())
                .ok_or_else(|| error(node.line, "expected a count"))
        };
        let count = |key| get(kernel, key).map(number).transpose();
        let workgroup_size = match get(kernel, key::WORKGROUP_SIZE).map(|node| &node.value) {
            Some(Value::List(sides)) => {
                let sides = sides.iter().map(number).collect::<Result<Vec<_>>>()?;
                Some(sides.into_iter().fold(1, u32::saturating_mul))
            }
            _ => None,
        };
        let symbol = get(kernel, key::SYMBOL).and_then(text);
        Ok(MetadataEntry {
            symbol: symbol
                .ok_or_else(|| error(kernel.line, "a kernel has no `.symbol`"))?
                .into(),
            noted: NoteFigures {
                total_vgprs: count(key::VGPRS)?.unwrap_or(0),
                agprs: count(key::AGPRS)?.unwrap_or(0),
                sgprs: count(key::SGPRS)?.unwrap_or(0),
                scratch: count(key::SCRATCH)?.unwrap_or(0),
                dynamic_stack: get(kernel, key::DYNAMIC_STACK).and_then(text) == Some("true"),
                lds: count(key::LDS)?.unwrap_or(0),
                max_workgroup_size: count(key::MAX_WORKGROUP_SIZE)?.filter(|&size| size > 0),
                workgroup_size: workgroup_size.filter(|&size| size > 0),
                spills: Spills::of(
                    count(key::SPILLED_VGPRS).ok().flatten(),
                    count(key::SPILLED_SGPRS).ok().flatten(),
                ),
                has_lds_argument: argument_kinds(kernel).any(|kind| kind == LDS_ARGUMENT_KIND),
                dynamic_lds: hidden_arguments(kernel).meets(HiddenSet::DYNAMIC_LDS_SIZE),
            },
            hidden: hidden_arguments(kernel),
            places: places(source, block, kernel)
                .ok_or_else(|| error(kernel.line, "a kernel's keys must be written plainly"))?,
        })
    };
    Ok(MetadataBlock {
        kernels: kernels.iter().map(entry).collect::<Result<_>>()?,
        printf: get(&root, key::PRINTF).map(formats),
    })
}

fn items<'n, 't>(node: &'n Node<'t>) -> &'n [Node<'t>] {
    match &node.value {
        Value::List(items) => items,
        _ => &[],
    }
}

fn pairs<'n, 't>(node: &'n Node<'t>) -> &'n [(Cow<'t, str>, Node<'t>)] {
    match &node.value {
        Value::Map(pairs) => pairs,
        _ => &[],
    }
}

fn get<'n, 't>(map: &'n Node<'t>, wanted: &[u8]) -> Option<&'n Node<'t>> {
    let found = pairs(map).iter().find(|(key, _)| key.as_bytes() == wanted);
    found.map(|(_, node)| node)
}

fn text<'n>(node: &'n Node) -> Option<&'n str> {
    match &node.value {
        Value::Text(text) => Some(text),
        _ => None,
    }
}

fn argument_kinds<'n>(kernel: &'n Node) -> impl Iterator<Item = &'n str> {
    let arguments = get(kernel, key::ARGUMENTS).map_or(&[][..], items);
    arguments
        .iter()
        .filter_map(|argument| get(argument, key::ARGUMENT_KIND).and_then(text))
}

fn hidden_arguments(kernel: &Node) -> HiddenSet {
    argument_kinds(kernel).fold(HiddenSet::NONE, |all, kind| {
        all | HiddenSet::named(kind.as_bytes())
    })
}

/// The spans of a kernel's keys and values. `None` if a key is not spelled literally, as when it has an escape.
fn places(source: &Source, block: &str, kernel: &Node) -> Option<Vec<(Span, Span)>> {
    let place = |(key, node): &(Cow<str>, Node)| {
        let written = block.get(node.offset..)?;
        let written = written.strip_prefix(['"', '\'']).unwrap_or(written);
        let key = source.span(written.get(..key.len()).filter(|written| written == key)?);
        let after = source.text[key.end..].trim_start_matches(['"', '\'', ' ']);
        let value = after.strip_prefix(':')?.trim_ascii_start();
        let value = value.trim_start_matches(['"', '\'']);
        let length = value.bytes().take_while(u8::is_ascii_alphanumeric).count();
        Some((key, source.span(&value[..length])))
    };
    pairs(kernel).iter().map(place).collect()
}
