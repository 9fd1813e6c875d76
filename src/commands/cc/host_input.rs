//! What a host object or static library brings to a device link.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use object::{Object, ObjectKind, ObjectSection, ObjectSymbol};
use rustc_hash::FxHashMap;

use crate::bitcode::Bitcode;
use crate::container::{self, Content, Kind};
use crate::driver::Step;
use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::input::{OpenFiles, Site, walk};
use crate::lld::command_line::CommandLine;
use crate::lld::response_file;
use crate::target::Target;

const FAT_BINARY: &str = "__hip_fatbin";
const OFFLOAD_ENTRY: &str = ".offloading.entry.";
/// Of an entry in clang 19, and from clang 20 on. `registration.c` knows these two.
const ENTRY_SIZES: [u64; 2] = [32, 56];

/// One source file's code for one GPU: bitcode, or a relocatable object.
#[derive(Clone)]
pub(super) struct DeviceModule {
    /// What messages call it.
    pub label: String,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub(super) struct HostInput {
    pub path: PathBuf,
    pub is_archive: bool,
    pub modules: Vec<(Target, DeviceModule)>,
    /// Whether it has device code that is not HIP's for an AMD GPU, or that kdlink cannot get at.
    pub has_other_code: bool,
    /// The old driver's objects register themselves, with a fat binary that each has its own name
    /// for. These are the ends of those names.
    pub fat_binary_ids: Vec<String>,
    /// The new driver's objects only list their kernels and variables.
    needs_registration: bool,
}

/// Each file is read once, however many steps name it. No step changes a file that an earlier one has read.
#[derive(Default)]
pub(super) struct HostInputs(RefCell<FxHashMap<PathBuf, Rc<HostInput>>>);

impl HostInputs {
    pub fn get(&self, path: &Path) -> Result<Rc<HostInput>> {
        if let Some(known) = self.0.borrow().get(path) {
            return Ok(known.clone());
        }
        let input = Rc::new(HostInput::read(path)?);
        self.0.borrow_mut().insert(path.to_owned(), input.clone());
        Ok(input)
    }

    /// The files that a host link reads, those of `-l` included.
    pub fn of_link(&self, link: &Step) -> Result<Vec<Rc<HostInput>>> {
        let mut line = CommandLine::default();
        line.extend(&response_file::expand(&link.arguments)?.words);
        let output = link.output();
        let paths = line.inputs().map(|(path, _)| path);
        paths
            .filter(|&path| path.is_file() && Some(path) != output.as_deref())
            .map(|path| self.get(path))
            .collect()
    }
}

impl HostInput {
    pub fn has_device_code(&self) -> bool {
        !self.modules.is_empty() || self.has_other_code
    }

    pub fn has_code_of_new_driver(&self) -> bool {
        self.needs_registration && !self.modules.is_empty()
    }

    /// Those that run on `gpu`: built for its modes, or for any.
    pub fn modules_for(&self, gpu: Target) -> impl Iterator<Item = &DeviceModule> {
        let fitting = self
            .modules
            .iter()
            .filter(move |(own, _)| own.merge(gpu) == Some(gpu));
        fitting.map(|(_, module)| module)
    }

    fn read(path: &Path) -> Result<Self> {
        let file = OpenFiles::default().open(path, &path.display().to_string())?;
        let mut input = Self {
            path: path.to_owned(),
            is_archive: container::identify(&file.bytes) == Some(Kind::Archive),
            ..Self::default()
        };
        for member in file.members()? {
            match container::identify(member.bytes) {
                Some(Kind::HostFile) => input.read_object(&member.label, member.bytes)?,
                Some(Kind::Bundle) => input.read_device_code(&member.label, member.bytes)?,
                Some(Kind::Bitcode) => input.read_bitcode(member.bytes),
                _ => {}
            }
        }
        Ok(input)
    }

    fn read_object(&mut self, label: &str, bytes: &[u8]) -> Result<()> {
        // What is damaged is for the host's linker to complain of, if it needs it.
        let Some(object) = object::File::parse(bytes)
            .ok()
            .filter(|file| file.kind() == ObjectKind::Relocatable)
        else {
            return Ok(());
        };
        let is_of_offloading = |name: &str| {
            name == ".hipFatBinSegment" || name.contains("offload") || name.contains("OFFLOAD")
        };
        if !object
            .sections()
            .any(|section| section.name().is_ok_and(is_of_offloading))
        {
            return Ok(());
        }
        for symbol in object.symbols() {
            let name = symbol.name().unwrap_or_default();
            if symbol.is_undefined() {
                self.fat_binary_ids
                    .extend(name.strip_prefix(FAT_BINARY).map(str::to_owned));
            } else if name.starts_with(OFFLOAD_ENTRY) {
                self.needs_registration = true;
                self.has_other_code |= !ENTRY_SIZES.contains(&symbol.size());
            }
        }
        self.read_device_code(label, bytes)
    }

    /// A host object under `-flto`. The new driver hides device code in one of its constants.
    fn read_bitcode(&mut self, bytes: &[u8]) {
        let bitcode = Bitcode::read(bytes).unwrap_or_default();
        for name in bitcode
            .variables()
            .filter(|name| !name.starts_with("__hip_fatbin_wrapper"))
        {
            self.fat_binary_ids
                .extend(name.strip_prefix(FAT_BINARY).map(str::to_owned));
            self.has_other_code |= name.starts_with("llvm.embedded.object");
        }
    }

    fn read_device_code(&mut self, label: &str, bytes: &[u8]) -> Result<()> {
        for part in walk::parts(label.as_ref(), bytes)? {
            let opened = part.open().map_err(|cause| Error::file(label, cause))?;
            for entry in opened.entries() {
                let site = Site::new(label.as_ref(), &entry.origin);
                let bytes = entry
                    .bytes
                    .clone()
                    .map_err(|cause| Error::file(&site, cause))?;
                let id = entry.origin.id.as_deref().unwrap_or_default();
                // A file that was compiled without `-fgpu-rdc` has its code finished and registered.
                let is_finished = id.starts_with("hipv4-")
                    || entry.content() == Content::CodeObject
                        && Elf::identify(bytes).is_ok_and(|(_, relocatable)| !relocatable);
                match container::target_id(id).filter(|_| id.starts_with("hip-amdgcn-")) {
                    _ if is_finished || bytes.is_empty() => {}
                    Some(gpu) => {
                        let target =
                            Target::parse(gpu).map_err(|cause| Error::file(&site, cause))?;
                        self.modules.push((
                            target,
                            DeviceModule {
                                label: label.to_owned(),
                                bytes: bytes.to_vec(),
                            },
                        ));
                    }
                    None if id.starts_with("hip-amdgcn-") => {
                        let cause = "its device code names no GPU\nhelp: compile it with the clang-offload-bundler of its own compiler";
                        return Err(Error::file(&site, cause));
                    }
                    None => self.has_other_code = true,
                }
            }
        }
        Ok(())
    }
}
