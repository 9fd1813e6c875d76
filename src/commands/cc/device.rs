//! One run of lld on one GPU's modules: its options, its inputs and its cache.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use super::Launch;
use super::cache::Cache;
use super::host_input::DeviceModule;
use crate::bitcode::{Bitcode, LdsUsers, Lto, major_version};
use crate::commands::link::job::{Job, LinkOutput, OUTPUT_FOLDER};
use crate::container::{self, Kind};
use crate::driver::Step;
use crate::error::{Error, Result};
use crate::input::OpenFiles;
use crate::lld::command_line::{Argument, CommandLine};
use crate::lld::response_file;
use crate::lld::runner::Lld;
use crate::report::CodeObject;

/// With these, clang's own ThinLTO copies all that a kernel reaches into its module.
const IMPORT_EVERYTHING: [&str; 2] = [
    "-plugin-opt=-force-import-all",
    "-plugin-opt=-avail-extern-",
];
/// These are right only where one module holds the whole program.
const WHOLE_PROGRAM: [&str; 2] = [
    "-plugin-opt=-amdgpu-internalize-symbols",
    "--lto-partitions=",
];
/// Any call that remains costs a kernel the SGPRs of the calling convention, and often a wave. The inliner
/// takes far larger functions for a GPU than ThinLTO imports by default: 100 instructions, and fewer at each level.
const IMPORT_LIMITS: [&str; 2] = [
    "-plugin-opt=-import-instr-limit=300",
    "-plugin-opt=-import-instr-evolution-factor=1",
];

/// A run of lld from the compiler's plan, with the device code that goes into it.
pub(super) struct DeviceLink {
    lld: PathBuf,
    /// The words before the modules, and those after them.
    words: [Vec<OsString>; 2],
    modules: Vec<DeviceModule>,
    has_met_modules: bool,
    /// Where the plan expects the code object.
    pub output: Option<PathBuf>,
    /// The program or library that it is for.
    binary: PathBuf,
}

/// A module with what its bitcode says. `None` for machine code.
pub(super) struct ReadModule<'m> {
    module: &'m DeviceModule,
    pub bitcode: Option<Bitcode>,
}

/// What the runs for one GPU share.
pub(super) struct Attempts<'a> {
    link: &'a DeviceLink,
    launch: &'a Launch<'a>,
    lld: Lld,
    modules: &'a [ReadModule<'a>],
    lds_users: LdsUsers<'a>,
    /// Whether no function needs AGPRs for inline assembly, so that all may be told so.
    spares_agprs: bool,
}

impl DeviceLink {
    pub fn new(step: &Step, binary: PathBuf) -> Self {
        Self {
            lld: step.program.clone(),
            words: Default::default(),
            modules: Vec::new(),
            has_met_modules: false,
            output: step.output(),
            binary,
        }
    }

    pub fn add_word(&mut self, word: &OsString) {
        self.words[usize::from(self.has_met_modules)].push(word.clone());
    }

    pub fn add_modules(&mut self, modules: impl IntoIterator<Item = DeviceModule>) {
        self.modules.extend(modules);
        self.has_met_modules = true;
    }

    pub fn read_modules(&self) -> Result<Vec<ReadModule<'_>>> {
        // A library that is named twice would otherwise define everything twice.
        let mut seen = FxHashSet::default();
        let distinct = self
            .modules
            .iter()
            .filter(|module| seen.insert(&module.bytes[..]));
        let modules = distinct.map(|module| {
            let is_bitcode = container::identify(&module.bytes) == Some(Kind::Bitcode);
            let read = || {
                Bitcode::read(&module.bytes)
                    .ok_or_else(|| Error::file(&module.label, "its device bitcode is damaged"))
            };
            Ok(ReadModule {
                module,
                bitcode: is_bitcode.then(read).transpose()?,
            })
        });
        modules.collect()
    }

    /// Whether it has no input: no module, and no file among its words.
    pub fn is_empty(&self) -> bool {
        self.modules.is_empty()
            && !self
                .words
                .iter()
                .flatten()
                .map(Path::new)
                .any(|path| path.is_file() && Some(path) != self.output.as_deref())
    }
}

impl<'a> Attempts<'a> {
    pub fn new(
        link: &'a DeviceLink,
        modules: &'a [ReadModule],
        launch: &'a Launch,
    ) -> Result<Self> {
        let bitcodes = Vec::from_iter(modules.iter().filter_map(|read| read.bitcode.as_ref()));
        let is_overridden = std::env::var_os("KDLINK_LINKER").is_some_and(|name| !name.is_empty());
        let planned = Some(&*link.lld).filter(|_| !is_overridden);
        Ok(Self {
            link,
            launch,
            // The plan's may be missing, or be a kdlink that stands in for lld.
            lld: Lld::find(planned, None).or_else(|_| Lld::find(None, None))?,
            spares_agprs: !bitcodes.iter().any(|bitcode| bitcode.names_agprs),
            lds_users: LdsUsers::among(&bitcodes),
            modules,
        })
    }

    pub fn is_whole(&self, thin: &[bool]) -> bool {
        !thin.contains(&true) && self.modules.iter().all(|read| read.bitcode.is_some())
    }

    /// `thin` says for each module whether it is compiled by itself. `folding` are options that change no module's code,
    /// and give way to the user's own `--icf`.
    pub fn run_lld(&self, thin: &[bool], folding: &[OsString]) -> Result<(CodeObject, LinkOutput)> {
        let scratch =
            tempfile::tempdir_in(self.launch.scratch).map_err(Error::at(self.launch.scratch))?;
        let is_whole = self.is_whole(thin);
        let [before, after] = self.words(is_whole)?;
        // lld saves a module's temporaries beside it, and those of the output's folder are delivered.
        let saves_temporaries = before
            .iter()
            .chain(&after)
            .any(|word| word.to_string_lossy().contains("save-temps"));
        let folder = scratch.path().join(if saves_temporaries {
            OUTPUT_FOLDER
        } else {
            "modules"
        });
        std::fs::create_dir(&folder).map_err(Error::at(&folder))?;
        let mut command_line = CommandLine::default();
        command_line.extend(&["--gc-sections".into(), "--no-dependent-libraries".into()]);
        command_line.extend(&IMPORT_LIMITS.map(OsString::from));
        command_line.extend(&before);
        command_line
            .arguments
            .extend(self.write_modules(thin, &folder)?);
        command_line.extend(&after);
        let gpu = command_line.processor.clone().unwrap_or_default();
        let name = OsString::from_iter([self.link.binary.as_os_str(), ".".as_ref(), gpu.as_ref()]);

        let cache = thin
            .contains(&true)
            .then(|| self.cache(&command_line))
            .flatten();
        if let Some(cache) = &cache {
            command_line.extend(&cache.lld_options(thin.len()));
        }
        if !command_line.chooses_folding {
            command_line.extend(folding);
        }
        let result = Job {
            lld: &self.lld,
            command_line: &command_line,
            files: &OpenFiles::default(),
            output: name.as_ref(),
            keep_facts: false,
            uses_lds: &|symbol| !is_whole && self.lds_users.contains(symbol),
            context: self.launch.context,
            scratch: &scratch,
        }
        .run();
        if let Some(cache) = cache.filter(|_| result.is_ok()) {
            cache.seal();
        }
        result
    }

    fn words(&self, is_whole: bool) -> Result<[Vec<OsString>; 2]> {
        let is_wanted = |word: &OsString| {
            let starts = |prefix: &&str| word.as_encoded_bytes().starts_with(prefix.as_bytes());
            !IMPORT_EVERYTHING.iter().any(starts) && (is_whole || !WHOLE_PROGRAM.iter().any(starts))
        };
        let [before, after] = &self.link.words;
        let before = match &before[..] {
            [option, _flavor, rest @ ..] if option == "-flavor" => rest,
            all => all,
        };
        let wanted = |words| {
            Ok::<_, Error>(
                response_file::expand(words)?
                    .words
                    .into_iter()
                    .filter(is_wanted)
                    .collect(),
            )
        };
        Ok([wanted(before)?, wanted(after)?])
    }

    fn write_modules(&self, thin: &[bool], folder: &Path) -> Result<Vec<Argument>> {
        let write = |(index, (read, &is_thin)): (usize, (&ReadModule, &bool))| {
            let mut bytes = read.module.bytes.clone();
            if let Some(bitcode) = &read.bitcode {
                bitcode.choose(if is_thin { Lto::Thin } else { Lto::Full }, &mut bytes);
                if self.spares_agprs {
                    bitcode.wake_attributes(&mut bytes);
                }
            }
            // lld names what it compiles after this file, and findings show that name.
            let label = read.module.label.clone();
            let name = label
                .trim_end_matches(')')
                .rsplit(['/', '('])
                .next()
                .unwrap_or_default();
            let path = folder.join(format!(
                "{index}-{}",
                String::from_iter(name.chars().take(50))
            ));
            std::fs::write(&path, bytes).map_err(Error::at(&path))?;
            Ok(Argument::Input { path, label })
        };
        self.modules
            .iter()
            .zip(thin)
            .enumerate()
            .map(write)
            .collect()
    }

    /// lld's own key for a module has its hash, its imports and the symbols' resolutions. It misses
    /// some options, a rebuilt lld, and the waking of attributes, which does not change the hash.
    fn cache(&self, command_line: &CommandLine) -> Option<Cache> {
        let options = command_line
            .arguments
            .iter()
            .filter_map(|argument| match argument {
                Argument::Option(word) | Argument::FinalOnly(word) => Some(&**word),
                Argument::Input { .. } => None,
            });
        // A module that is not compiled leaves none of the files that these ask for.
        let wants_files = |word: &str| {
            ["save-temps", "dwo_dir", "remarks"]
                .iter()
                .any(|part| word.contains(part))
        };
        if options
            .clone()
            .any(|word| wants_files(&word.to_string_lossy()))
        {
            return None;
        }
        let lld = self.lld.path().ok()?.canonicalize().ok()?;
        let built = lld.metadata().ok()?;
        let state = format!(
            "{} {:?} {}",
            built.len(),
            built.modified().ok()?,
            self.spares_agprs
        );
        let binary = std::path::absolute(&self.link.binary).ok()?;
        Cache::open(options.chain([lld.as_os_str(), state.as_ref(), binary.as_os_str()]))
    }

    /// An lld that is too old fails in many ways, of which few say so.
    pub fn require_recent_lld(&self) -> Result<()> {
        let producers = self
            .modules
            .iter()
            .filter_map(|read| Some((read.bitcode.as_ref()?.producer?, &read.module.label)));
        let answer = self.lld.run(&["--version".into()], self.launch.scratch)?;
        let version = String::from_utf8_lossy(&answer.stdout)
            .split_once("LLD ")
            .and_then(|(_, rest)| major_version(rest));
        match (producers.max_by_key(|&(producer, _)| producer), version) {
            (Some((producer, label)), Some(version)) if version < producer => {
                Err(Error::Linker(format!(
                    "{label} has bitcode of LLVM {producer}, and {} is lld {version}\n\
                 help: install lld {producer} beside the compiler, or name one in KDLINK_LINKER; \
                 with clang 23, the mode `object` needs no such lld",
                    self.lld.path()?.display()
                )))
            }
            _ => Ok(()),
        }
    }
}
