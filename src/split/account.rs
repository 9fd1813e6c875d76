//! The record of how one GPU's link was made and why, for notes and `--verbose`.

use std::fmt;
use std::time::{Duration, Instant};

use super::summary::Unsplittable;
use crate::names::readable;

/// How many lines `--verbose` shows of the lld error that caused a fallback to full LTO.
const LINES_OF_LLD: usize = 5;

pub(crate) struct Account {
    pub gpu: String,
    pub route: Route,
    pub phases: Phases,
}

pub(crate) enum Route {
    /// Each module was compiled by itself, or came from the cache.
    ByModule {
        modules: usize,
        compiled: Vec<(String, WhyCompiled)>,
    },
    Whole {
        modules: usize,
        is_cached: bool,
        why: WhyWhole,
    },
    /// There was no bitcode to compile.
    Objects(usize),
    /// lld made the link as the compiler asked, and kdlink did not correct it.
    Uncorrected(WhyUncorrected),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WhyCompiled {
    New,
    Decisions,
    Surroundings,
    Uncacheable,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum WhyWhole {
    Asked,
    UnknownGpu,
    MachineCode(String),
    LazyArchive(String),
    LldOption(String),
    Unsplittable(String, Unsplittable),
    /// The compiler could not print this module, or parse it again.
    NotRewritten(String),
    LdsUnplaceable(String),
    LdsWithHoles(String),
    LdsOverLimit {
        kernel: String,
        limit: u32,
        variables: Vec<(String, u32)>,
    },
    /// The compiler added LDS of its own to this kernel, at the address that kdlink chose for dynamic LDS.
    LdsMoved(String),
    /// lld failed in the file-by-file link. Holds what lld printed.
    LldFailed(String),
    /// The file-by-file link produced a finding that full LTO might avoid. Holds the finding's first line.
    Finding(String),
}

pub(crate) enum WhyUncorrected {
    NoDeviceCode,
    NoCodeObject,
    Unreadable(String),
}

/// The wall time of each phase, in their order.
pub(crate) struct Phases {
    times: Vec<(&'static str, Duration)>,
    last_end: Instant,
}

impl Phases {
    pub fn start() -> Self {
        Self {
            times: Vec::new(),
            last_end: Instant::now(),
        }
    }

    /// Adds the time since the last phase ended to the phase `name`.
    pub fn end(&mut self, name: &'static str) {
        let time = std::mem::replace(&mut self.last_end, Instant::now()).elapsed();
        match self.times.iter_mut().find(|(known, _)| *known == name) {
            Some((_, total)) => *total += time,
            None => self.times.push((name, time)),
        }
    }
}

impl Account {
    /// The one line for a link that was not made as the user asked.
    pub fn note(&self) -> Option<String> {
        let is_unexpected = match &self.route {
            Route::Whole { why, .. } => *why != WhyWhole::Asked,
            Route::Uncorrected(why) => matches!(why, WhyUncorrected::Unreadable(_)),
            Route::ByModule { .. } | Route::Objects(_) => false,
        };
        is_unexpected.then(|| format!("{}: {}", self.gpu, self.route))
    }

    pub fn is_uncorrected(&self) -> bool {
        matches!(self.route, Route::Uncorrected(_))
    }

    /// The lines of `--verbose`.
    pub fn details(&self) -> Vec<String> {
        let mut lines = vec![self.route.to_string()];
        if let Route::ByModule { compiled, .. } = &self.route {
            lines.extend(
                compiled
                    .iter()
                    .map(|(file, why)| format!("compiled {file}: {why}")),
            );
        }
        if let Route::Whole {
            why: WhyWhole::LldFailed(message),
            ..
        } = &self.route
        {
            lines.extend(
                message
                    .lines()
                    .take(LINES_OF_LLD)
                    .map(|line| format!("file by file: {line}")),
            );
        }
        lines.push(self.phases.to_string());
        lines
            .iter()
            .map(|line| format!("{}: {line}", self.gpu))
            .collect()
    }
}

impl fmt::Display for Phases {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let times = self
            .times
            .iter()
            .map(|(name, time)| format!("{name} {:.2} s", time.as_secs_f64()));
        f.write_str(&Vec::from_iter(times).join(", "))
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ByModule { modules, compiled } => {
                let (compiled, cached) = (compiled.len(), modules.saturating_sub(compiled.len()));
                write!(
                    f,
                    "linked {modules} modules file by file: {compiled} compiled, {cached} from the cache"
                )
            }
            Self::Whole {
                modules,
                is_cached,
                why,
            } => {
                let source = if *is_cached {
                    "from the cache"
                } else {
                    "compiled"
                };
                write!(
                    f,
                    "linked {modules} modules as a whole ({source}), since {why}"
                )
            }
            Self::Objects(count) => write!(f, "linked {count} compiled objects"),
            Self::Uncorrected(why) => write!(f, "left the link to lld, since {why}"),
        }
    }
}

impl fmt::Display for WhyCompiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::New => "it is new to the cache",
            Self::Decisions => {
                "its launch bounds, LDS addresses, inlining or callees' needs changed"
            }
            Self::Surroundings => {
                "what it imports, the use of its symbols or the link's options changed"
            }
            Self::Uncacheable => "its assembly includes a file, or the link asks for by-products",
        })
    }
}

impl fmt::Display for WhyWhole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Asked => write!(f, "the mode is lto"),
            Self::UnknownGpu => write!(f, "the link names no GPU that kdlink knows"),
            Self::MachineCode(file) => write!(f, "{file} is machine code"),
            Self::LazyArchive(file) => {
                write!(f, "only lld knows which members of {file} are needed")
            }
            Self::LldOption(option) => write!(f, "lld is given {option}"),
            Self::Unsplittable(file, what) => {
                let what = match what {
                    Unsplittable::Constructors => "device constructors",
                    Unsplittable::FileScopeAssembly => "assembly at file scope",
                    Unsplittable::OpenMp => "OpenMP code",
                    Unsplittable::WholeProgramVtables => "-fwhole-program-vtables",
                    Unsplittable::UnusualIr => "IR that kdlink does not know",
                };
                write!(f, "{file} has {what}")
            }
            Self::NotRewritten(file) => write!(f, "the compiler could not rewrite {file}"),
            Self::LdsUnplaceable(name) => {
                write!(f, "kdlink cannot place the LDS variable `{}`", short(name))
            }
            Self::LdsWithHoles(kernel) => {
                write!(f, "`{}` would get more LDS than it uses", short(kernel))
            }
            Self::LdsOverLimit { kernel, .. } => {
                write!(f, "`{}` names more LDS than the GPU has", short(kernel))
            }
            Self::LdsMoved(kernel) => write!(
                f,
                "the compiler moved the dynamic LDS of `{}`",
                short(kernel)
            ),
            Self::LldFailed(_) => write!(f, "they do not link file by file"),
            Self::Finding(line) => write!(f, "file by file, {line}"),
        }
    }
}

impl fmt::Display for WhyUncorrected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoDeviceCode => write!(f, "no input has AMD GPU code for it"),
            Self::NoCodeObject => write!(f, "it makes no finished code object"),
            Self::Unreadable(cause) => write!(f, "kdlink cannot read its result: {cause}"),
        }
    }
}

/// A readable name, truncated so that a note fits on one line.
fn short(symbol: &str) -> String {
    const LONGEST: usize = 60;
    let name = readable(symbol);
    match name.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}...", &name[..end]),
        None => name,
    }
}
