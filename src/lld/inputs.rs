//! The inputs of one link, and the patched copies that lld gets of those it cannot take. The originals never change.

use std::borrow::Cow;
use std::ffi::OsString;
use std::hash::BuildHasher;
use std::path::Path;
use std::rc::Rc;

use object::LittleEndian as LE;
use object::elf::{self, Rela64, Sym64};
use object::pod::slice_from_all_bytes_mut;
use object::read::elf::SectionHeader;
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::bitcode::Bitcode;
use crate::container::{self, Kind};
use crate::elf::relocation;
use crate::elf::{Binding, Elf, Symbol, SymbolHome};
use crate::error::{Error, Result};
use crate::image::Object;
use crate::input::ObjectFile;
use crate::target::Target;

pub(crate) struct Inputs<'a> {
    /// The relocatable AMDGPU objects among all files and members.
    pub objects: Vec<Object<'a>>,
    /// What lld calls each of `objects`.
    pub linker_names: Vec<String>,
    /// What lld is given for each file.
    pub paths: Vec<OsString>,
    /// The label and bytes of each file or member of bitcode.
    pub bitcode: Vec<(String, &'a [u8])>,
    /// Names that some object gives to an LDS variable.
    lds_names: FxHashSet<String>,
    /// The global symbols that are made undefined in the copies, so that lld takes no object's definition.
    withheld: FxHashSet<String>,
    copies: Vec<CopiedFile<'a>>,
    /// For each file or member that lld knows under another name, such as a copy: lld's name and the user's.
    renamed: Vec<(String, String)>,
}

struct CopiedFile<'a> {
    file: usize,
    is_archive: bool,
    /// Each member's bytes, and its index in `objects` if it is one.
    members: Vec<(&'a [u8], Option<usize>)>,
}

impl<'a> Inputs<'a> {
    pub fn read(
        files: &'a [Rc<ObjectFile>],
        scratch: &Path,
        withheld: FxHashSet<String>,
    ) -> Result<Self> {
        let mut inputs = Self {
            objects: Vec::new(),
            linker_names: Vec::new(),
            paths: Vec::new(),
            bitcode: Vec::new(),
            lds_names: FxHashSet::default(),
            withheld,
            copies: Vec::new(),
            renamed: Vec::new(),
        };
        let mut contents = Vec::new();
        for file in files {
            let mut members = Vec::new();
            for member in file.members()? {
                let kind = container::identify(member.bytes);
                if kind == Some(Kind::Bitcode) {
                    inputs.bitcode.push((member.label.clone(), member.bytes));
                }
                let object = (kind == Some(Kind::CodeObject))
                    .then(|| member.parse())
                    .transpose()?;
                let index = object
                    .filter(|object| object.elf.relocatable)
                    .map(|object| {
                        let variables = object
                            .elf
                            .symbols
                            .iter()
                            .filter(|symbol| symbol.place == SymbolHome::Lds);
                        inputs
                            .lds_names
                            .extend(variables.map(|symbol| symbol.name.to_string()));
                        inputs.objects.push(object);
                        inputs.objects.len() - 1
                    });
                members.push((member, index));
            }
            contents.push(members);
        }

        for (index, (file, members)) in files.iter().zip(contents).enumerate() {
            let names: FxHashSet<_> = members.iter().map(|(member, _)| &member.name).collect();
            let mut objects = members
                .iter()
                .filter_map(|(_, object)| Some(&inputs.objects[(*object)?]));
            // Copy a file if symbols need patching, or if it is a thin archive or repeats a member name: the link map
            // knows a member only by its name, so names must be plain and distinct.
            let copied = file.is_thin()
                || names.len() < members.len()
                || objects.any(|object| {
                    object
                        .elf
                        .symbols
                        .iter()
                        .any(|symbol| inputs.is_lds(symbol) || inputs.is_withheld(symbol))
                });
            let path = if copied {
                scratch.join(format!("input-{index}.copy"))
            } else {
                file.path.clone()
            };
            for (position, (member, object)) in members.iter().enumerate() {
                let linker_name = match (&member.name, copied) {
                    (None, _) => path.display().to_string(),
                    (Some(_), true) => format!("{}({})", path.display(), member_name(position)),
                    (Some(name), false) => format!("{}({name})", path.display()),
                };
                if linker_name != member.label {
                    inputs
                        .renamed
                        .push((linker_name.clone(), member.label.clone()));
                }
                inputs.linker_names.extend(object.map(|_| linker_name));
            }
            if copied {
                inputs.copies.push(CopiedFile {
                    file: index,
                    is_archive: members.iter().any(|(member, _)| member.name.is_some()),
                    members: members
                        .iter()
                        .map(|(member, object)| (member.bytes, *object))
                        .collect(),
                });
            }
            inputs.paths.push(path.into());
        }
        Ok(inputs)
    }

    /// Each bitcode module, with its label. Damaged modules are skipped, and left for lld to report.
    pub fn read_bitcode(&self) -> impl Iterator<Item = (&String, Bitcode)> {
        self.bitcode
            .iter()
            .filter_map(|(label, bytes)| Some((label, Bitcode::read(bytes)?)))
    }

    /// The target of the objects that are certain to be linked, if there are any.
    pub fn target(&self) -> Result<Option<Target>> {
        let mut agreed: Option<(Target, &str)> = None;
        for object in self.objects.iter().filter(|object| !object.lazy) {
            let own = object.elf.target;
            let (so_far, first) = agreed.unwrap_or((own, &object.name));
            let merged = so_far.merge(own).ok_or_else(|| {
                let describe = |target| name_apart(target, so_far.version != own.version);
Error::DoesNotLink(format!(
                    "{} is for {}, but {first} is for {}\n\
                     help: compile them alike; or link one GPU with --target, or each with --bundle",
                    object.name,
                    describe(own),
                    describe(so_far)
                ))
            })?;
            agreed = Some((merged, first));
        }
        Ok(agreed.map(|(target, _)| target))
    }

    /// Writes the copies. `address` gives an LDS variable's address from its object's index and its symbol.
    pub fn write_copies(&self, address: impl Fn(usize, &Symbol) -> u64) -> Result<()> {
        for copy in &self.copies {
            let members: Vec<(_, Cow<[u8]>)> = copy
                .members
                .iter()
                .enumerate()
                .map(|(position, &(bytes, object))| {
                    let prepared = object
                        .map(|index| self.copy_for_lld(index, |symbol| address(index, symbol)));
                    (
                        member_name(position),
                        prepared.map_or(bytes.into(), Cow::from),
                    )
                })
                .collect();
            let path = Path::new(&self.paths[copy.file]);
            match &members[..] {
                [(_, only)] if !copy.is_archive => std::fs::write(path, only),
                _ => std::fs::write(path, container::write_archive(&members)),
            }
            .map_err(Error::at(path))?;
        }
        Ok(())
    }

    /// Puts the user's file names back into a message of lld's.
    pub fn restore_names(&self, message: &[u8]) -> String {
        let message = String::from_utf8_lossy(message).trim_end().to_owned();
        self.renamed
            .iter()
            .fold(message, |message, (theirs, ours)| {
                message.replace(theirs, ours)
            })
    }

    fn is_withheld(&self, symbol: &Symbol) -> bool {
        !self.withheld.is_empty()
            && symbol.binding != Binding::Local
            && self.withheld.contains(&*symbol.name)
    }

    fn is_lds(&self, symbol: &Symbol) -> bool {
        symbol.place == SymbolHome::Lds
            || symbol.place == SymbolHome::Undefined && self.lds_names.contains(&*symbol.name)
    }

    /// Rewrites LDS symbols as absolute symbols, and their `R_AMDGPU_ABS32_LO` relocations as `R_AMDGPU_ABS32`. lld
    /// knows neither `SHN_AMDGPU_LDS` nor `ABS32_LO`, and both relocations give the same result below 4 GB.
    fn copy_for_lld(&self, object: usize, address: impl Fn(&Symbol) -> u64) -> Vec<u8> {
        let elf = &self.objects[object].elf;
        let mut copy = elf.bytes.to_vec();
        let mut sites = Vec::new();
        for section in &elf.sections {
            let data = copy
                .get_mut(section.offset..)
                .and_then(|rest| rest.get_mut(..section.data.len()));
            let data = data.unwrap_or_default();
            if section.header.sh_type(LE) == elf::SHT_SYMTAB {
                let table = slice_from_all_bytes_mut::<Sym64<LE>>(data).unwrap_or_default();
                for (raw, symbol) in table.iter_mut().zip(&elf.symbols) {
                    if self.is_withheld(symbol) {
                        raw.st_shndx.set(LE, elf::SHN_UNDEF);
                    } else if symbol.place == SymbolHome::Lds {
                        raw.st_shndx.set(LE, elf::SHN_ABS);
                        // lld would merge distinct unhashed variables of one name, so the addends get their address.
                        let value = if symbol.is_unhashed_lds() {
                            0
                        } else {
                            address(symbol)
                        };
                        raw.st_value.set(LE, value);
                        // Weak, since every user defines it; hidden, so that nothing can preempt it.
                        raw.st_other = elf::SymbolOther(elf::STV_HIDDEN.0);
                        if symbol.binding != Binding::Local {
                            raw.set_st_info(elf::STB_WEAK, elf::STT_OBJECT);
                        }
                    }
                }
            } else if section.header.sh_type(LE) == elf::SHT_RELA {
                for raw in slice_from_all_bytes_mut::<Rela64<LE>>(data).unwrap_or_default() {
                    let index = raw.r_sym(LE, false);
                    if let Some(own) = elf
                        .symbols
                        .get(index as usize)
                        .filter(|it| it.is_unhashed_lds())
                    {
                        raw.r_addend
                            .set(LE, raw.r_addend.get(LE).wrapping_add_unsigned(address(own)));
                    }
                    let symbol = elf.symbols.get(index as usize);
                    if raw.r_type(LE, false).0 == relocation::Kind::ABS32_LO.0
                        && let Some(symbol) = symbol.filter(|symbol| self.is_lds(symbol))
                    {
                        raw.set_r_info(
                            LE,
                            false,
                            index,
                            elf::RelocationType(relocation::Kind::ABS32.0),
                        );
                        sites.push((section.header.sh_info(LE), raw.r_offset.get(LE), symbol));
                    }
                }
            }
        }
        // `--icf` folds code whose relocations resolve to equal addresses, but LDS addresses differ between lld's two
        // runs. Hashing the variable's identity into the bytes to be relocated makes both runs fold the same code.
        for (section, offset, symbol) in sites {
            if let Some(site) = word_at(elf, &mut copy, section, offset) {
                let identity = (&*symbol.name, symbol.is_own_lds().then_some(object));
                *site = (FxBuildHasher.hash_one(identity) as u32).to_le_bytes();
            }
        }
        copy
    }
}

fn word_at<'c>(
    elf: &Elf,
    copy: &'c mut [u8],
    section: u32,
    offset: u64,
) -> Option<&'c mut [u8; 4]> {
    let section = elf.sections.get(section as usize)?;
    let data = copy
        .get_mut(section.offset..)?
        .get_mut(..section.data.len())?;
    data.get_mut(usize::try_from(offset).ok()?..)?
        .first_chunk_mut()
}

fn member_name(position: usize) -> String {
    format!("{position}.o")
}

fn name_apart(target: Target, versions_differ: bool) -> String {
    if versions_differ {
        format!("{target}, code object v{}", target.version.number())
    } else {
        target.to_string()
    }
}
