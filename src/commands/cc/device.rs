//! One GPU's link.
//!
//! Each module is first compiled by itself, which an edit repeats only for that module. Some programs
//! cannot be made right so: a compiler gives LDS addresses, and fits callees to a launch bound, only
//! within a module. Then the modules that the failing kernels reach are merged, and if that is not
//! enough, all of them are. That last try is the link that the compiler would have made.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use super::cache::Cache;
use super::host_input::DeviceModule;
use super::run::Stop;
use super::{Launch, Mode};
use crate::bitcode::{Bitcode, LdsUsers, Lto, major_version, stem};
use crate::commands::link::job::{Job, LinkOutput, OUTPUT_FOLDER};
use crate::container::{self, Kind};
use crate::driver::{Step, interrupt};
use crate::error::{Error, Result};
use crate::graph::Reach;
use crate::input::OpenFiles;
use crate::lld::command_line::{Argument, CommandLine};
use crate::lld::runner::Lld;
use crate::lld::{lto, response_file};
use crate::report::{CodeObject, Finding, Rule, Severity};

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
/// How often the part that is merged may grow before all is.
const PARTIAL_TRIES: usize = 2;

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

pub(super) struct LinkedGpu {
    pub described: CodeObject,
    pub output: LinkOutput,
    /// Why some modules were merged.
    pub note: Option<String>,
}

/// A module with what its bitcode says. `None` for machine code.
struct ReadModule<'m> {
    module: &'m DeviceModule,
    bitcode: Option<Bitcode>,
}

struct Attempts<'a> {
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

    fn read_modules(&self) -> Result<Vec<ReadModule<'_>>> {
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

pub(super) fn link(link: &DeviceLink, launch: &Launch) -> Result<LinkedGpu, Stop> {
    let modules = link.read_modules()?;
    let attempts = Attempts::new(link, &modules, launch)?;
    let is_thin = |read: &ReadModule| {
        launch.mode != Mode::Lto && read.bitcode.as_ref().is_some_and(Bitcode::can_be_thin)
    };
    let mut thin: Vec<bool> = attempts.modules.iter().map(is_thin).collect();
    let (mut reason, mut tries) = (None, 0);
    loop {
        let result = attempts.run(&thin);
        if interrupt::is_pending() {
            return Err(Stop::Interrupted);
        }
        if result.is_err() {
            attempts.require_recent_lld()?;
        }
        let obstacles = result
            .as_ref()
            .map_or(Vec::new(), |(described, _)| obstacles(described));
        let may_be_cured = !obstacles.is_empty()
            || matches!(result, Err(Error::DoesNotLink(_) | Error::Linker(_)));
        if !may_be_cured || !thin.contains(&true) {
            let (mut described, output) = result?;
            drop_harmless_warnings(&mut described);
            let note = reason.map(|reason: String| attempts.note(&described, &thin, &reason));
            return Ok(LinkedGpu {
                described,
                output,
                note,
            });
        }
        reason = reason.or_else(|| {
            let message = obstacles.first().map(|finding| finding.message.clone());
            let message = message.or(result.as_ref().err().map(Error::to_string))?;
            let errors = message.lines().find(|line| line.contains("error"));
            Some(
                errors
                    .filter(|_| obstacles.is_empty())
                    .or(message.lines().next())?
                    .to_owned(),
            )
        });
        let concerned = attempts.modules_concerned(&obstacles);
        tries += 1;
        if tries <= PARTIAL_TRIES && concerned.iter().any(|&index| thin[index]) {
            concerned.into_iter().for_each(|index| thin[index] = false);
        } else {
            thin.fill(false);
        }
    }
}

/// lld warns of a trap for LDS in a copy of a function that was inlined everywhere, and that no kernel
/// reaches. Where a kernel does reach one, there is a finding of kdlink's own.
fn drop_harmless_warnings(described: &mut CodeObject) {
    described.findings.retain_mut(|finding| {
        if finding.rule == Rule::Linker {
            finding.message = lto::without_trap_warnings(&finding.message);
        }
        !finding.message.is_empty()
    });
}

/// The findings that compiling modules together may remove. A doubt about LDS is one too.
fn obstacles(described: &CodeObject) -> Vec<&Finding> {
    let is_obstacle = |finding: &&Finding| match finding.rule {
        Rule::LdsConflict => true,
        Rule::OverBudget => false,
        rule => rule.severity() == Severity::Error && finding.severity == Severity::Error,
    };
    described.findings.iter().filter(is_obstacle).collect()
}

impl<'a> Attempts<'a> {
    fn new(link: &'a DeviceLink, modules: &'a [ReadModule], launch: &'a Launch) -> Result<Self> {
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

    /// `thin` says for each module whether it is compiled by itself.
    ///
    /// Functions of the device library are copied into every module that calls them, and lld folds the
    /// copies. It then drops their frame sizes, which equal code does not prove equal. Where that leaves
    /// a doubt, the copies are kept.
    fn run(&self, thin: &[bool]) -> Result<(CodeObject, LinkOutput)> {
        if self.is_whole(thin) {
            return self.run_lld(thin, &[]);
        }
        let (described, output) = self.run_lld(thin, &["--icf=safe".into()])?;
        let is_doubt =
            |finding: &Finding| matches!(finding.rule, Rule::UnknownFrame | Rule::NotTightened);
        if described.findings.iter().any(is_doubt) && obstacles(&described).is_empty() {
            return self.run_lld(thin, &[]);
        }
        Ok((described, output))
    }

    fn is_whole(&self, thin: &[bool]) -> bool {
        !thin.contains(&true) && self.modules.iter().all(|read| read.bitcode.is_some())
    }

    /// `folding` are options that change no module's code.
    fn run_lld(&self, thin: &[bool], folding: &[OsString]) -> Result<(CodeObject, LinkOutput)> {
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
        command_line.extend(folding);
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

    /// The modules that define a function of these findings, and all that those modules name in turn.
    fn modules_concerned(&self, obstacles: &[&Finding]) -> Vec<usize> {
        let mut definers: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
        for (index, read) in self.modules.iter().enumerate() {
            for name in read.bitcode.iter().flat_map(Bitcode::defined_functions) {
                definers.entry(stem(name)).or_default().push(index);
            }
        }
        let modules_with = |name: &str| definers.get(stem(name)).into_iter().flatten().copied();
        let named = obstacles
            .iter()
            .flat_map(|finding| finding.kernel.iter().chain(&finding.chain))
            .map(String::as_str);
        Reach::new(named.flat_map(modules_with), |index: usize| {
            let declared = self.modules[index]
                .bitcode
                .iter()
                .flat_map(Bitcode::declared_functions);
            declared.flat_map(modules_with)
        })
        .nodes
    }

    fn note(&self, described: &CodeObject, thin: &[bool], reason: &str) -> String {
        let merged = self
            .modules
            .iter()
            .zip(thin)
            .filter(|(read, is_thin)| read.bitcode.is_some() && !**is_thin);
        format!(
            "{}: compiled {} of {} files as a whole; file by file, {reason}",
            described.target_id,
            merged.count(),
            thin.len()
        )
    }

    /// An lld that is too old fails in many ways, of which few say so.
    fn require_recent_lld(&self) -> Result<()> {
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
