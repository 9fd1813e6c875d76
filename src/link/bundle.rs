//! Sorts the inputs of `link` by target, unpacking those that lld cannot open.

use std::path::Path;

use rustc_hash::FxHashMap;

use crate::container::{self, Content, Kind};
use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::input::walk::{self, ContainerEntry};
use crate::input::{Gathered, OpenFiles, Selection, Site, by_target};
use crate::lld::command_line::Argument;
use crate::names::printable;
use crate::report::Unread;
use crate::target::Target;

pub(crate) struct Group {
    pub target: Target,
    pub inputs: Vec<Argument>,
}

/// A bundle entry that is neither an AMD GPU object nor bitcode, such as HIP's SPIR-V for other GPUs.
pub(crate) struct Foreign {
    pub id: String,
    pub bytes: Vec<u8>,
    site: Site,
}

/// An object or a piece of bitcode, somewhere in an input.
struct Piece {
    /// The GPU that the piece is for. `None` for bitcode outside a bundle, which goes with every target.
    target: Option<Target>,
    label: String,
    /// The piece's bytes, if they had to be unpacked. `None` if lld can take the piece from the input as it is.
    unpacked: Option<Vec<u8>>,
}

struct SortedFile<'p> {
    path: &'p Path,
    is_archive: bool,
    pieces: Vec<Piece>,
    foreign: Vec<Foreign>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Split {
    ByTarget,
    /// All objects go into one link, which reports an error if they are for different GPUs.
    Never,
}

/// The inputs of each run of lld, and the bundle entries that go into none.
pub(crate) fn sort(
    paths: &[&Path],
    split: Split,
    files: &OpenFiles,
    selection: &Selection,
    scratch: &Path,
) -> Result<(Vec<Group>, Vec<Foreign>)> {
    let inputs = paths
        .iter()
        .map(|path| read(path, files))
        .collect::<Result<Vec<_>>>()?;
    let targets = wanted_targets(&inputs, selection)?;
    if split == Split::Never && selection.is_everything() {
        inputs
            .iter()
            .try_for_each(|input| input.require_one_of(&targets))?;
    }

    let mut groups = Vec::new();
    for together in targets.chunks(if split == Split::ByTarget {
        1
    } else {
        targets.len()
    }) {
        let mut group = Group {
            target: together[0],
            inputs: Vec::new(),
        };
        for input in &inputs {
            let unpacked =
                scratch.join(format!("unpacked-{}-{}", groups.len(), group.inputs.len()));
            group.inputs.extend(input.select(together, &unpacked)?);
        }
        groups.push(group);
    }
    let foreign = inputs.into_iter().flat_map(|input| input.foreign);
    Ok((
        groups,
        foreign.filter(|_| selection.is_everything()).collect(),
    ))
}

/// The targets to link for. The list is never empty.
fn wanted_targets(inputs: &[SortedFile], selection: &Selection) -> Result<Vec<Target>> {
    // An archive may hold code for many GPUs, so it chooses targets only if all inputs are archives.
    let only_archives = inputs.iter().all(|input| input.is_archive);
    let deciding = inputs
        .iter()
        .filter(|input| only_archives || !input.is_archive);
    let named = deciding
        .flat_map(|input| &input.pieces)
        .filter_map(|piece| piece.target);
    let wanted = named
        .filter(|&target| selection.wants(target))
        .map(|target| (target, ()));
    let mut targets: Vec<_> = by_target(wanted, fits)
        .into_iter()
        .map(|(target, _)| target)
        .collect();

    let has_bare_bitcode = inputs
        .iter()
        .flat_map(|input| &input.pieces)
        .any(|piece| piece.target.is_none());
    if targets.is_empty() && has_bare_bitcode {
        let given = selection
            .filters
            .iter()
            .filter_map(|id| Target::parse(id).ok());
        targets.extend(given.filter(|&target| selection.wants(target)));
    }
    if targets.is_empty() {
        selection.require_a_match()?;
        return Err(Error::Usage(
            "the inputs name no GPU; for bitcode, give it with --target".to_owned(),
        ));
    }
    Ok(targets)
}

/// Rejects two foreign entries with one id. Such entries are copied unchanged, and kdlink cannot link them.
pub(crate) fn require_one_of_each(entries: &[Foreign]) -> Result<()> {
    let mut first_with = FxHashMap::default();
    for entry in entries {
        if let Some(first) = first_with.insert(&entry.id, &entry.site) {
            return Err(Error::file(
                &entry.site,
                format!(
                    "kdlink cannot link this entry with {}, and a fat binary holds only one of its kind\n\
help: link those with their own tool, or name the GPUs to keep with --target",
                    printable(&first.to_string())
                ),
            ));
        }
    }
    Ok(())
}

impl Foreign {
    pub fn left_out(&self) -> Unread {
        self.site
            .unread("not an AMD GPU object; --bundle would carry it over")
    }
}

/// Like `Target::merge`, but it leaves a clash of code object versions for the link to report.
fn fits(a: Target, b: Target) -> Option<Target> {
    a.merge(Target {
        version: a.version,
        ..b
    })
}

fn read<'p>(path: &'p Path, files: &OpenFiles) -> Result<SortedFile<'p>> {
    let file = files.open(path, &path.display().to_string())?;
    let is_archive = container::identify(&file.bytes) == Some(Kind::Archive);
    let (mut pieces, mut foreign) = (Vec::new(), Vec::new());
    for member in file.members()? {
        let piece = |target| Piece {
            target,
            label: member.label.clone(),
            unpacked: None,
        };
        let found = match container::identify(member.bytes) {
            Some(Kind::CodeObject) => vec![piece(Some(target_of(member.bytes, &member.label)?))],
            Some(Kind::Bitcode) => vec![piece(None)],
            Some(_) => unpack(member.bytes, &member.label, &mut foreign)?,
            None => Vec::new(),
        };
        if found.is_empty() && !is_archive {
            let cause = "this is no AMD GPU object, and no archive or bundle of such objects";
            return Err(Error::file(&member.label, cause));
        }
        pieces.extend(found.into_iter().map(|piece| (piece, member.bytes)));
    }
    if pieces.is_empty() && !file.members()?.is_empty() {
        return Err(Error::file(
            &file.label,
            "there is no AMD GPU object in this archive",
        ));
    }
    // An archive goes to lld whole, or else is rebuilt from the members that are wanted.
    let first = pieces.iter().find_map(|(piece, _)| piece.target);
    let uniform = pieces.iter().all(|(piece, _)| {
        piece.unpacked.is_none()
            && piece
                .target
                .zip(first)
                .is_none_or(|(a, b)| fits(a, b).is_some())
    });
    let pieces = pieces.into_iter().map(|(piece, bytes)| Piece {
        unpacked: piece
            .unpacked
            .or_else(|| (!uniform).then(|| bytes.to_vec())),
        ..piece
    });
    Ok(SortedFile {
        path,
        is_archive,
        pieces: pieces.collect(),
        foreign,
    })
}

fn target_of(bytes: &[u8], label: &str) -> Result<Target> {
    match Elf::identify(bytes).map_err(|cause| Error::file(label, cause))? {
        (target, true) => Ok(target),
        (_, false) => Err(Error::file(
            label,
            "this is already linked; `kdlink patch` corrects it",
        )),
    }
}

fn unpack(bytes: &[u8], label: &str, foreign: &mut Vec<Foreign>) -> Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    for part in walk::parts(label.as_ref(), bytes)? {
        let (_, entries) = walk::each_entry(label.as_ref(), &part, None, |held| {
            Gathered::from(unpack_entry(held))
        })?;
        for entry in entries.all_or_first_failure()?.results {
            match entry {
                Unpacked::Piece(piece) => pieces.push(piece),
                Unpacked::Foreign(entry) => foreign.push(entry),
            }
        }
    }
    Ok(pieces)
}

enum Unpacked {
    Piece(Piece),
    Foreign(Foreign),
}

fn unpack_entry(
    ContainerEntry {
        site,
        content,
        bytes,
        ..
    }: ContainerEntry,
) -> Result<Option<Unpacked>> {
    let label = site.to_string();
    let target = match (content, site.origin.target_id()) {
        (Content::CodeObject, _) => target_of(bytes, &label)?,
        (Content::Bitcode, Some(id)) => {
            Target::parse(id).map_err(|cause| Error::file(&label, cause))?
        }
        _ if bytes.is_empty() => return Ok(None),
        _ => {
            let (id, bytes) = (site.origin.id.clone().unwrap_or_default(), bytes.to_vec());
            return Ok(Some(Unpacked::Foreign(Foreign { id, bytes, site })));
        }
    };
    Ok(Some(Unpacked::Piece(Piece {
        target: Some(target),
        label,
        unpacked: Some(bytes.to_vec()),
    })))
}

impl Piece {
    fn suits(&self, targets: &[Target]) -> bool {
        self.target
            .is_none_or(|own| targets.iter().any(|&target| fits(target, own).is_some()))
    }
}

impl SortedFile<'_> {
    /// Rejects an archive with no code for `targets`. Skipping it silently would show only as undefined symbols.
    fn require_one_of(&self, targets: &[Target]) -> Result<()> {
        match (
            self.pieces.first().and_then(|piece| piece.target),
            targets.first(),
        ) {
            (Some(own), Some(wanted)) if !self.pieces.iter().any(|piece| piece.suits(targets)) => {
                Err(Error::DoesNotLink(format!(
                    "{} is for {own}, but the objects are for {wanted}",
                    self.path.display()
                )))
            }
            _ => Ok(()),
        }
    }

    /// The arguments that give lld this input's pieces for `targets`. New files are named after the path `stem`.
    fn select(&self, targets: &[Target], stem: &Path) -> Result<Vec<Argument>> {
        let pieces: Vec<_> = self
            .pieces
            .iter()
            .filter(|piece| piece.suits(targets))
            .collect();
        let unpacked: Vec<_> = pieces
            .iter()
            .filter_map(|piece| Some((piece.label.as_str(), piece.unpacked.as_deref()?)))
            .collect();
        let label = self.path.display().to_string();
        let write = |index: usize, label: &str, bytes: &[u8]| {
            let path = stem.with_extension(format!("{index}.in"));
            std::fs::write(&path, bytes).map_err(Error::at(&path))?;
            let label = label.to_owned();
            Ok(Argument::Input { path, label })
        };
        if unpacked.is_empty() {
            let path = self.path.to_owned();
            Ok(Vec::from_iter(
                (!pieces.is_empty()).then_some(Argument::Input { path, label }),
            ))
        } else if self.is_archive {
            let members = unpacked.iter().map(|&(member, bytes)| {
                let name = member.strip_prefix(&label).unwrap_or(member);
                (
                    name.replace(['(', ')'], "").replace(['/', '\n'], "_"),
                    bytes,
                )
            });
            Ok(vec![write(
                0,
                &label,
                &container::write_archive(&Vec::from_iter(members)),
            )?])
        } else {
            unpacked
                .iter()
                .enumerate()
                .map(|(index, (label, bytes))| write(index, label, bytes))
                .collect()
        }
    }
}
