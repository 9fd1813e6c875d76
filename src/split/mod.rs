//! The device link of `kdlink cc`. It takes the command line that the compiler has for lld, and makes the
//! code object that LTO would, compiling only the modules that changed.
//!
//! ```text
//! bitcode -> summaries -> decide -> rewrite each module -> lld, ThinLTO, cached -> correct the descriptors
//! ```
//!
//! A program that cannot be made right so is compiled as a whole, which is the compiler's own link.
//!
//! | File | Job |
//! | --- | --- |
//! | `ir`, `sizes` | Taking LLVM's textual IR apart; the sizes of its types |
//! | `summary`, `needs`, `fingerprint` | What is known of one module |
//! | `decide` | The decisions for all modules |
//! | `rewrite`, `modules` | Writing those into IR; running the compiler's printer and parser |
//! | `cache`, `compiled` | The store, and lld's part of it |
//! | `by_module`, `whole` | The two routes |
//! | `apart`, `frames` | Dropping and folding code, and taking back guesses; the frames of what is folded |
//! | `account` | What was done, and why |

mod account;
mod apart;
mod by_module;
mod cache;
mod compiled;
mod decide;
mod fingerprint;
mod frames;
mod ir;
mod modules;
mod needs;
mod rewrite;
mod sizes;
mod summary;
#[cfg(test)]
mod tests;
mod whole;

use std::cell::RefCell;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::rc::Rc;

use tempfile::TempDir;

pub(crate) use account::{Account, Phases};
pub(crate) use rewrite::for_object_linking;

use crate::bitcode::Bitcode;
use crate::container::{self, Kind};
use crate::error::{Error, Result};
use crate::input::{ObjectFile, ObjectMember, OpenFiles, file};
use crate::interrupt;
use crate::link::job::{Job, LinkOutput};
use crate::link::steering::Steering;
use crate::lld::command_line::{Argument, CommandLine, Product};
use crate::lld::runner::{self, Lld};
use crate::lld::{response_file, syntax};
use crate::pipeline::Context;
use crate::report::{CodeObject, Report, Severity};
use crate::target::Target;
use account::{Route, WhyUncorrected, WhyWhole};
use cache::{Cache, Key};

/// By measurement on real programs; `docs/performance.md` has the figures.
pub(crate) const DEFAULT_INLINE_BUDGET: u32 = 3000;

/// With these options of lld's, a name may mean another definition than the summaries show.
const REDIRECTING: [&str; 5] = ["wrap", "defsym", "T", "script", "remap-inputs"];
/// GlobalISel ignores the address of an LDS variable in a callee. The remark on resources would show a kernel's
/// figures before they are corrected.
const NEEDING_A_WHOLE_PROGRAM: [&str; 2] = ["global-isel", "kernel-resource-usage"];
/// An option that has one of these asks for something that only a module which is compiled gives.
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

pub(crate) enum Outcome {
    /// The code object is written. It has no description if kdlink left it to lld.
    Linked(Account, Option<Box<CodeObject>>),
    /// lld has said why, and this is its exit code.
    LldFailed(i32),
}

struct DeviceLink<'d> {
    settings: &'d Settings<'d>,
    lld: Lld,
    command_line: CommandLine,
    files: OpenFiles,
    cache: Cache,
    phases: RefCell<Phases>,
}

/// The files and archive members that hold code for an AMD GPU.
#[derive(Default)]
struct DeviceInputs<'f> {
    bitcode: Vec<ObjectMember<'f>>,
    objects: Vec<ObjectMember<'f>>,
    /// For each file, how many members it has and whether lld takes only those that are needed.
    arrangement: Vec<(usize, bool)>,
    lazy_archive: Option<&'f str>,
}

struct Made {
    route: Route,
    described: CodeObject,
    output: LinkOutput,
}

/// Does the job of `lld` with `arguments`.
pub(crate) fn link(lld: &Path, arguments: &[OsString], settings: &Settings) -> Result<Outcome> {
    let arguments = match arguments {
        [option, _flavor, rest @ ..] if option == "-flavor" => rest,
        all => all,
    };
    let mut command_line = CommandLine::default();
    command_line.extend(&response_file::expand(arguments)?.words);
    let is_overridden = std::env::var_os("KDLINK_LINKER").is_some_and(|name| !name.is_empty());
    let link = DeviceLink {
        settings,
        // The compiler's may be missing, or be a kdlink that stands in for lld.
        lld: Lld::find(Some(lld).filter(|_| !is_overridden), None)
            .or_else(|_| Lld::find(None, None))?,
        command_line,
        files: OpenFiles::default(),
        cache: Cache::open(settings.scratch),
        phases: RefCell::new(Phases::start()),
    };
    let (route, described) = match link.make()? {
        Ok(made) => {
            let (route, described) = link.deliver(made)?;
            (route, Some(described.into()))
        }
        Err(why) => {
            let folder =
                tempfile::tempdir_in(settings.scratch).map_err(Error::at(settings.scratch))?;
            match link
                .lld
                .hand_over(&runner::shortened(arguments, folder.path())?)?
            {
                0 => link.end_phase("lld"),
                code => return Ok(Outcome::LldFailed(code)),
            }
            (Route::Uncorrected(why), None)
        }
    };
    let gpu = link
        .command_line
        .processor
        .unwrap_or_else(|| "device".to_owned());
    let phases = link.phases.into_inner();
    Ok(Outcome::Linked(Account { gpu, route, phases }, described))
}

impl DeviceLink<'_> {
    /// The inner error says why the link is left to lld.
    fn make(&self) -> Result<Result<Made, WhyUncorrected>> {
        if self.command_line.product != Product::Executable {
            return Ok(Err(WhyUncorrected::NoCodeObject));
        }
        let files = self
            .command_line
            .inputs()
            .map(|(path, label)| self.files.open(path, label));
        let files = files.collect::<Result<Vec<_>>>()?;
        let inputs = DeviceInputs::sort(&files, &self.command_line)?;
        let triple = inputs
            .bitcode
            .first()
            .and_then(|first| Some(Bitcode::read(first.bytes)?.triple));
        // OpenMP can offload to the host's own processor, and may link that code with lld too.
        let is_for_other_device = triple.as_ref().is_some_and(|it| !it.starts_with("amd"));
        if inputs.bitcode.is_empty() && inputs.objects.is_empty() || is_for_other_device {
            return Ok(Err(WhyUncorrected::NoDeviceCode));
        }
        let target = match self.command_line.processor.as_deref().map(Target::parse) {
            Some(Err(unknown)) => return Ok(Err(WhyUncorrected::Unreadable(unknown.to_string()))),
            Some(Ok(target)) => Some(target),
            // From clang 24 on, the triple may be all that names the GPU.
            None => triple.and_then(|triple| Target::parse(&(triple + "--")).ok()),
        };
        let why = match self
            .require_splittable(&inputs)
            .and(target.ok_or(WhyWhole::UnknownGpu))
        {
            Ok(target) => match by_module::link(self, &inputs.bitcode, target)? {
                Ok(made) => return Ok(Ok(made)),
                Err(why) => why,
            },
            Err(why) => why,
        };
        if interrupt::is_pending() {
            return Err(Error::Linker("interrupted".to_owned()));
        }
        match whole::link(self, &inputs, why) {
            Err(Error::File { cause, .. }) => Ok(Err(WhyUncorrected::Unreadable(cause))),
            made => made.map(Ok),
        }
    }

    /// The summaries must show all that lld links.
    fn require_splittable(&self, inputs: &DeviceInputs) -> Result<(), WhyWhole> {
        let options = options_of(&self.command_line);
        if self.settings.is_whole {
            Err(WhyWhole::Asked)
        } else if let Some(object) = inputs.objects.first() {
            Err(WhyWhole::MachineCode(object.label.clone()))
        } else if let Some(archive) = inputs.lazy_archive {
            Err(WhyWhole::LazyArchive(archive.to_owned()))
        } else if let Some(option) =
            syntax::items(&options).find(|it| REDIRECTING.contains(&&*it.name))
        {
            Err(WhyWhole::LldOption(format!("--{}", option.name)))
        } else if let Some(part) = NEEDING_A_WHOLE_PROGRAM
            .iter()
            .find(|part| self.has_option(part))
        {
            Err(WhyWhole::LldOption((*part).to_owned()))
        } else {
            Ok(())
        }
    }

    fn run(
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

    fn deliver(
        &self,
        Made {
            route,
            mut described,
            output,
        }: Made,
    ) -> Result<(Route, CodeObject)> {
        // The compiler's name for the code object is that of a temporary file.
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

    fn output(&self) -> &Path {
        self.command_line
            .output
            .as_deref()
            .unwrap_or("a.out".as_ref())
    }

    /// Whether some option of lld's, or one that it passes on to LLVM, has this in it.
    fn has_option(&self, part: &str) -> bool {
        let options = options_of(&self.command_line);
        let mut items = syntax::items(&options).filter(|item| item.name != "L");
        items.any(|item| item.name.contains(part) || item.text().contains(part))
    }

    /// It stands for lld, its options and the files that those name. `None` if the link must not be cached.
    fn key_of_options(&self, line: &CommandLine) -> Result<Option<Key>> {
        if line.map.is_some()
            || line.dependency_file.is_some()
            || ASKING_FOR_BY_PRODUCTS
                .iter()
                .any(|part| self.has_option(part))
        {
            return Ok(None);
        }
        let options = options_of(line);
        // The folders of libraries differ between programs, and the libraries themselves are inputs.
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

    fn end_phase(&self, name: &'static str) {
        self.phases.borrow_mut().end(name);
    }
}

impl<'f> DeviceInputs<'f> {
    fn sort(files: &'f [Rc<ObjectFile>], command_line: &CommandLine) -> Result<Self> {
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

fn options_of(command_line: &CommandLine) -> Vec<OsString> {
    let options = command_line
        .arguments
        .iter()
        .filter_map(|argument| match argument {
            Argument::Option(word) | Argument::FinalOnly(word) => Some(word.clone()),
            Argument::Input { .. } => None,
        });
    options.collect()
}
