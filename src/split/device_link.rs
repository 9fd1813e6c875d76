//! One GPU's link as the compiler asked for it, with the state that the file-by-file and full LTO routes share.

use std::cell::RefCell;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::rc::Rc;

use tempfile::TempDir;

use super::account::{Phases, Route};
use super::cache::{Cache, Key};
use crate::container::{self, Kind};
use crate::error::{Error, Result};
use crate::input::{ObjectFile, ObjectMember, OpenFiles, file};
use crate::link::job::{Job, LinkOutput};
use crate::link::steering::Steering;
use crate::lld::command_line::{Argument, CommandLine};
use crate::lld::runner::Lld;
use crate::lld::{response_file, syntax};
use crate::pipeline::Context;
use crate::report::{CodeObject, Report, Severity};

/// An option that contains one of these, such as `--save-temps`, is assumed to ask for output that a cache hit would
/// not produce. A false match only disables the cache.
const ASKING_FOR_BY_PRODUCTS: [&str; 7] = [
    "save-temps",
    "dwo_dir",
    "remarks",
    "time-trace",
    "print-",
    "obj-path",
    "stats",
];

/// What is the same for every GPU of a command.
pub(crate) struct Settings<'s> {
    pub is_whole: bool,
    pub inline_budget: u32,
    /// The compiler that prints and parses bitcode.
    pub clang: &'s Path,
    pub version: u32,
    /// The program or library that the code is for.
    pub binary: &'s Path,
    pub context: &'s Context<'s>,
    pub scratch: &'s Path,
}

pub(super) struct DeviceLink<'d> {
    pub settings: &'d Settings<'d>,
    pub lld: Lld,
    pub command_line: CommandLine,
    pub files: OpenFiles,
    pub cache: Cache,
    pub phases: RefCell<Phases>,
}

/// The files and archive members that hold code for an AMD GPU.
#[derive(Default)]
pub(super) struct DeviceInputs<'f> {
    pub bitcode: Vec<ObjectMember<'f>>,
    pub objects: Vec<ObjectMember<'f>>,
    /// For each file, how many members it has and whether lld takes only those that are needed.
    pub arrangement: Vec<(usize, bool)>,
    pub lazy_archive: Option<&'f str>,
}

pub(super) struct LinkResult {
    pub route: Route,
    pub described: CodeObject,
    pub output: LinkOutput,
}

impl<'d> DeviceLink<'d> {
    pub fn new(lld: &Path, arguments: &[OsString], settings: &'d Settings) -> Result<Self> {
        let mut command_line = CommandLine::default();
        command_line.extend(&response_file::expand(arguments)?.words);
        let is_overridden = std::env::var_os("KDLINK_LINKER").is_some_and(|name| !name.is_empty());
        Ok(Self {
            settings,
            // Fall back to a search, since the lld that the compiler names may be missing, or be kdlink itself.
            lld: Lld::find(Some(lld).filter(|_| !is_overridden), None)
                .or_else(|_| Lld::find(None, None))?,
            command_line,
            files: OpenFiles::default(),
            cache: Cache::open(settings.scratch),
            phases: RefCell::new(Phases::start()),
        })
    }

    pub fn run(
        &self,
        command_line: &CommandLine,
        steering: &dyn Steering,
        scratch: &TempDir,
    ) -> Result<(CodeObject, LinkOutput)> {
        let made = Job {
            lld: &self.lld,
            command_line,
            files: &self.files,
            output: self.output(),
            keep_facts: false,
            steering,
            context: self.settings.context,
            scratch,
        }
        .run();
        self.end_phase("correcting");
        made
    }

    pub fn deliver(
        &self,
        LinkResult {
            route,
            mut described,
            output,
        }: LinkResult,
    ) -> Result<(Route, CodeObject)> {
        // Report the code object as `BINARY.TARGET`, since the compiler's name for it is that of a temporary file.
        described.path = format!("{}.{}", self.settings.binary.display(), described.target_id);
        if described
            .findings
            .iter()
            .any(|finding| finding.severity == Severity::Error)
        {
            let code_objects = vec![described];
            return Err(Error::Rejected(
                Report {
                    code_objects,
                    ..Report::default()
                }
                .into(),
            ));
        }
        output.by_products.deliver(false)?;
        file::replace(self.output(), [&output.bytes[..]], None)?;
        Ok((route, described))
    }

    pub fn output(&self) -> &Path {
        self.command_line
            .output
            .as_deref()
            .unwrap_or("a.out".as_ref())
    }

    /// Whether the name or value of any option but `-L` contains `part`. This covers options passed on to LLVM.
    pub fn has_option(&self, part: &str) -> bool {
        let options = options_of(&self.command_line);
        let mut items = syntax::items(&options).filter(|item| item.name != "L");
        items.any(|item| item.name.contains(part) || item.text().contains(part))
    }

    /// A hash of lld, its options and the files that they name. `None` if the link must not be cached.
    pub fn key_of_options(&self, line: &CommandLine) -> Result<Option<Key>> {
        if line.map.is_some()
            || line.dependency_file.is_some()
            || ASKING_FOR_BY_PRODUCTS
                .iter()
                .any(|part| self.has_option(part))
        {
            return Ok(None);
        }
        let options = options_of(line);
        // `-L` is left out: the folders differ between programs, and the libraries are hashed as inputs.
        let items = syntax::items(&options).filter(|item| item.name != "L");
        let read = |word: &OsStr| {
            Some(Key::of(
                &file::map(word.to_str()?.rsplit('=').next()?.as_ref()).ok()?[..],
            ))
        };
        let words = Vec::from_iter(
            items
                .flat_map(|item| item.words)
                .map(|word| (word, read(word))),
        );
        Ok(Some(Key::of((Key::of_program(&self.lld.path()?), words))))
    }

    /// Makes a new folder for one attempt at a link, since the links for several GPUs run in parallel.
    pub fn scratch_folder(&self) -> Result<TempDir> {
        tempfile::tempdir_in(self.settings.scratch).map_err(Error::at(self.settings.scratch))
    }

    pub fn end_phase(&self, name: &'static str) {
        self.phases.borrow_mut().end(name);
    }
}

impl<'f> DeviceInputs<'f> {
    pub fn sort(files: &'f [Rc<ObjectFile>], command_line: &CommandLine) -> Result<Self> {
        let mut inputs = Self::default();
        for file in files {
            let members = file.members()?;
            let is_archive = members.iter().any(|member| member.name.is_some());
            let is_lazy = command_line
                .lazy
                .get(&file.label)
                .copied()
                .unwrap_or(is_archive);
            inputs.arrangement.push((members.len(), is_lazy));
            inputs.lazy_archive = inputs.lazy_archive.or(is_lazy.then_some(&file.label));
            for member in members {
                match container::identify(member.bytes) {
                    Some(Kind::Bitcode) => inputs.bitcode.push(member),
                    Some(Kind::CodeObject) => inputs.objects.push(member),
                    _ => {}
                }
            }
        }
        Ok(inputs)
    }
}

pub(super) fn options_of(command_line: &CommandLine) -> Vec<OsString> {
    let options = command_line
        .arguments
        .iter()
        .filter_map(|argument| match argument {
            Argument::Option(word) | Argument::FinalOnly(word) => Some(word.clone()),
            Argument::Input { .. } => None,
        });
    options.collect()
}
