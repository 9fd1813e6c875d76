//! Relocatable objects, on their own or in static archives.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use memmap2::Mmap;
use rustc_hash::FxHashMap;

use super::{Contents, Input, file};
use crate::container::{self, Kind};
use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::image::Object;

/// The files that a link has opened, so that each of its steps need not open them again.
#[derive(Default)]
pub(crate) struct OpenFiles(RefCell<FxHashMap<PathBuf, Rc<ObjectFile<'static>>>>);

pub(crate) struct ObjectFile<'i> {
    pub path: PathBuf,
    /// The file's name in messages. It differs from `path` for a file that kdlink itself unpacked.
    pub label: String,
    pub bytes: Contents<'i>,
    /// The files that a thin archive names.
    pub thin_paths: Vec<PathBuf>,
    thin_members: Vec<Mmap>,
}

pub(crate) struct ObjectMember<'a> {
    /// The object's name as lld spells it: the file's label, or `archive(member)`.
    pub label: String,
    /// The name within its archive. `None` for a file that is no archive.
    pub name: Option<String>,
    pub bytes: &'a [u8],
}

impl OpenFiles {
    pub fn open(&self, path: &Path, label: &str) -> Result<Rc<ObjectFile<'static>>> {
        if let Some(known) = self
            .0
            .borrow()
            .get(path)
            .filter(|known| known.label == label)
        {
            return Ok(known.clone());
        }
        let opened = Rc::new(ObjectFile::new(
            path,
            label.to_owned(),
            Contents::Mapped(file::map(path)?),
        )?);
        self.0.borrow_mut().insert(path.to_owned(), opened.clone());
        Ok(opened)
    }
}

impl<'i> ObjectFile<'i> {
    /// Opens the input as objects. `None` unless it is a relocatable code object, or an archive of nothing else.
    pub fn if_only_objects(input: Input, bytes: Contents<'i>) -> Option<Self> {
        let is_object = |member: &ObjectMember| {
            Elf::identify(member.bytes).is_ok_and(|(_, relocatable)| relocatable)
        };
        let file = Self::new(input.name(), input.name().display().to_string(), bytes).ok()?;
        let members = file.members().ok()?;
        (!members.is_empty() && members.iter().all(is_object)).then_some(file)
    }

    fn new(path: &Path, label: String, bytes: Contents<'i>) -> Result<Self> {
        let mut thin_paths = Vec::new();
        if container::identify(&bytes) == Some(Kind::Archive) {
            for member in container::archive_members(&bytes).map_err(Error::at(path))? {
                if member.data.is_none() {
                    thin_paths.push(path.with_file_name("").join(&*member.name));
                }
            }
        }
        if matches!(bytes, Contents::Held(_)) && !thin_paths.is_empty() {
            return Err(Error::file(
                label,
                "a thin archive has its members in other files",
            ));
        }
        Ok(Self {
            path: path.to_owned(),
            label,
            bytes,
            thin_members: thin_paths
                .iter()
                .map(|path| file::map(path))
                .collect::<Result<_>>()?,
            thin_paths,
        })
    }

    pub fn is_thin(&self) -> bool {
        !self.thin_members.is_empty()
    }

    /// An archive's members, or else the file itself.
    pub fn members(&self) -> Result<Vec<ObjectMember<'_>>> {
        if container::identify(&self.bytes) != Some(Kind::Archive) {
            return Ok(vec![ObjectMember {
                label: self.label.clone(),
                name: None,
                bytes: &self.bytes,
            }]);
        }
        let mut thin = self.thin_members.iter().map(|bytes| &bytes[..]);
        let members = container::archive_members(&self.bytes)
            .map_err(|cause| Error::file(&self.label, cause))?;
        let members = members.into_iter().map(|member| ObjectMember {
            label: format!("{}({})", self.label, member.name),
            bytes: member.data.or_else(|| thin.next()).unwrap_or_default(),
            name: Some(member.name.into_owned()),
        });
        Ok(members.collect())
    }
}

impl<'a> ObjectMember<'a> {
    pub fn parse(&self) -> Result<Object<'a>> {
        Ok(Object {
            name: self.label.clone(),
            elf: Elf::parse(self.bytes).map_err(|cause| Error::file(&self.label, cause))?,
            lazy: self.name.is_some(),
        })
    }
}
