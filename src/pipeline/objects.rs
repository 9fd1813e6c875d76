//! The relocatable objects that a user has named, bare or in bundles, as one program for each target.

use rustc_hash::FxHashMap;

use super::loaded::Visit;
use super::{Context, MachineCode, analyse_machine_code};
use crate::audit::Purpose;
use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::image::Object;
use crate::input::walk::{Found, Mention};
use crate::input::{Gathered, Input, ObjectFile, Site, by_target};
use crate::target::Target;

/// An object from a container. Its bytes are copied, since the walk frees what it has unpacked.
pub(super) struct Bundled {
    site: Site,
    bytes: Vec<u8>,
    in_archive: bool,
}

pub(super) struct Named<'n> {
    pub inputs: &'n [Input<'n>],
    pub files: &'n [ObjectFile<'n>],
    pub bundled: &'n [Bundled],
    /// Whether nothing that may belong to the program was left unread, such as bitcode.
    pub is_whole: bool,
}

struct Member<'m> {
    site: Site,
    object: Object<'m>,
}

impl Bundled {
    /// `None` for a code object that is analysed alone: a linked file, or a file that the user did not name.
    pub fn of(found: &Found) -> Option<Self> {
        let in_archive = match found.mention {
            Mention::Named => !found.site.origin.members.is_empty(),
            Mention::InThinArchive { is_named: true } => true,
            _ => return None,
        };
        found.elf.relocatable.then(|| Self {
            site: found.site.clone(),
            bytes: found.elf.bytes.to_vec(),
            in_archive,
        })
    }
}

impl<'n> Named<'n> {
    pub fn analyse<T>(&self, context: &Context, visit: Visit<T>) -> Result<Gathered<T>> {
        let members = self.members()?.into_iter();
        let members = members.map(|member| (member.object.elf.target, member));
        let wanted = members.filter(|&(target, _)| context.targets.wants(target));
        let mut gathered = Gathered::default();
        for (target, members) in by_target(wanted, Target::merge) {
            let pairs = members.into_iter().map(|it| (it.site, it.object));
            let (sites, mut objects): (Vec<_>, Vec<_>) = pairs.unzip();
            let read = |site: &Site, objects: &[Object], purpose| {
                let code = MachineCode::Objects(objects, target);
                analyse_machine_code(site.clone(), code, purpose, context, visit).map(Some)
            };
            // If all the objects are archive members, nothing would extract them, so analyse the whole library.
            let is_library = objects.iter().all(|object| object.lazy);
            for object in &mut objects {
                object.lazy &= !is_library;
            }
            let is_one_entry = matches!(&sites[..], [only] if !only.origin.is_whole_file());
            let purpose = if is_library || is_one_entry || !self.is_whole {
                Purpose::CheckPart
            } else {
                Purpose::Check
            };
            match read(&sites[0], &objects, purpose) {
                // Duplicate symbols mean that the objects are variants, not parts of one program. Check each alone.
                Err(Error::DoesNotLink(_)) if objects.len() > 1 => {
                    for (site, object) in sites.iter().zip(objects) {
                        let lazy = false;
                        gathered.push(read(site, &[Object { lazy, ..object }], Purpose::CheckPart));
                    }
                }
                result => gathered.push(result),
            }
        }
        Ok(gathered)
    }

    /// The objects in input order, which decides between weak definitions.
    fn members(&self) -> Result<Vec<Member<'n>>> {
        let names = self.inputs.iter().map(|it| it.name().display().to_string());
        let positions: FxHashMap<_, _> = names.zip(0..self.inputs.len()).rev().collect();
        let mut members = Vec::new();
        for file in self.files {
            for member in file.members()? {
                let (site, object) = (Site::file(&member.label), member.parse()?);
                members.push((positions.get(&file.label), Member { site, object }));
            }
        }
        for Bundled {
            site,
            bytes,
            in_archive,
        } in self.bundled
        {
            let object = Object {
                name: site.to_string(),
                elf: Elf::parse(bytes).map_err(|cause| Error::file(site, cause))?,
                lazy: *in_archive,
            };
            let site = site.clone();
            members.push((positions.get(&site.path), Member { site, object }));
        }
        members.sort_by_key(|&(position, _)| position.copied().unwrap_or(usize::MAX));
        Ok(members.into_iter().map(|(_, member)| member).collect())
    }
}
