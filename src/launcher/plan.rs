//! Turns a compiler's listing into what kdlink does. Nothing here runs a program or reads a file.

use std::fmt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::listing::{Listing, UNIT_ID};
use super::step::{Role, Step};
use crate::lld::response_file::os_string;

const OLDEST_CLANG: u32 = 18;
/// Before this LLVM version, `clang-linker-wrapper` does LTO by itself and gives lld a finished object.
const OLDEST_WRAPPER: u32 = 20;
const OLDEST_FOR_OBJECTS: u32 = 23;

pub(super) const EMBED: &str = "-fembed-offload-object=";
const DEPENDENCY_FILE: &str = "-dependency-file";
/// The compiler's other options that name a file to write, with the file as the next word or after the `=`.
const BY_PRODUCTS: [&str; 10] = [
    DEPENDENCY_FILE,
    "-dependency-dot",
    "-diagnostic-log-file",
    "-header-include-file",
    "-opt-record-file",
    "-serialize-diagnostic-file",
    "-split-dwarf-output",
    "-stack-usage-file",
    "-ftime-trace=",
    "-stats-file=",
];

/// How device code is compiled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Mode {
    /// File by file at the link, with LTO's decisions, and cached
    #[default]
    Thin,
    /// Compiled to the end, file by file; needs clang 23
    Object,
    /// Compiled as a whole, as the compiler would, then checked
    Lto,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Plan {
    PassThrough(WhyPassed),
    /// The command runs unchanged, and kdlink then checks the linked binary.
    CompilerLinks(Binary, WhyCompilerLinks),
    /// kdlink runs the steps. A command that only compiles has no binary.
    Run(Vec<Task>, Option<Binary>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WhyPassed {
    RunsNothing,
    NoTemporaryFolder,
    NotClang,
    Refused,
    NoRelocatableCode,
    BehindCache,
    NoFreeSlot,
    SeveralSources,
    UnknownUnitId,
    TooOldForObjects(u32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum WhyCompilerLinks {
    NoDeviceLink,
    TooOld(u32),
    WrapperDoesLto(u32),
    /// A wrapper such as `hipcc` made this file for the listing, and has removed it.
    InputVanished(PathBuf),
    UnknownEmbedding,
    /// The wrapper ran another linker, or kdlink could not take lld's place.
    NotStoodIn,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Binary {
    pub path: PathBuf,
    pub uses_new_driver: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Task {
    pub step: Step,
    pub action: Action,
    /// The earlier tasks that must have finished before this task starts.
    pub after: Vec<usize>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Action {
    Run,
    /// The new driver's host compile, which needs the output of task `package` only after parsing its source.
    RunAndFeed {
        package: usize,
    },
    /// A device compile of the mode `object`.
    CompileToObject,
    /// Unbundles an object, in process where the result is sure to match `clang-offload-bundler`'s.
    Unbundle,
    LinkDevice,
    /// Writes the assembly that the driver would have, and then runs the step that assembles it.
    Assemble(Vec<u8>),
    /// Runs `clang-linker-wrapper`, and intercepts its calls to lld.
    RunWrapper,
}

/// What the plan depends on besides the listing.
pub(super) struct Circumstances<'c> {
    pub mode: Mode,
    /// Whether the compiler is ccache or the like, which running the steps directly would bypass.
    pub is_behind_cache: bool,
    pub wants_bitcode: bool,
    pub scratch: &'c Path,
    pub exists: &'c dyn Fn(&Path) -> bool,
}

impl Plan {
    pub fn new(listing: &Listing, circumstances: &Circumstances) -> Self {
        let (steps, mode) = (&listing.steps, circumstances.mode);
        let (version, last) = match (listing.version, steps.last()) {
            (None, _) => return Self::PassThrough(WhyPassed::NotClang),
            _ if listing.has_failed => return Self::PassThrough(WhyPassed::Refused),
            (_, None) => return Self::PassThrough(WhyPassed::RunsNothing),
            (Some(version), Some(last)) => (version, last),
        };
        let has = |role| steps.iter().any(|step| step.role() == role);
        // Without `-fgpu-rdc`, each file's device code is linked as part of its compile.
        let is_finished = steps
            .iter()
            .any(|step| step.compiles_hip() && !step.has("-fgpu-rdc"));
        let links_device_code = !is_finished && (has(Role::DeviceLink) || has(Role::LinkerWrapper));
        let makes_objects =
            mode == Mode::Object && !circumstances.wants_bitcode && version >= OLDEST_FOR_OBJECTS;
        let binary = last.outputs().pop().map(|path| Binary {
            path,
            uses_new_driver: has(Role::LinkerWrapper),
        });
        let tasks = || tasks(listing, makes_objects, circumstances.scratch);
        match binary {
            Some(binary) if links_device_code => match obstacle(listing, version, circumstances) {
                Some(why) => Self::CompilerLinks(binary, why),
                None => Self::Run(tasks(), Some(binary)),
            },
            Some(binary) if last.role() == Role::Other => {
                Self::CompilerLinks(binary, WhyCompilerLinks::NoDeviceLink)
            }
            _ if is_finished || !steps.iter().any(compiles_to_bitcode) => {
                Self::PassThrough(WhyPassed::NoRelocatableCode)
            }
            _ if makes_objects => Self::Run(tasks(), None),
            _ if mode == Mode::Object && version < OLDEST_FOR_OBJECTS => {
                Self::PassThrough(WhyPassed::TooOldForObjects(version))
            }
            _ if circumstances.is_behind_cache => Self::PassThrough(WhyPassed::BehindCache),
            _ if has_several_sources(steps) => Self::PassThrough(WhyPassed::SeveralSources),
            _ => Self::Run(tasks(), None),
        }
    }
}

/// Why kdlink cannot make a link that has device code.
fn obstacle(
    listing: &Listing,
    version: u32,
    circumstances: &Circumstances,
) -> Option<WhyCompilerLinks> {
    if version < OLDEST_CLANG {
        return Some(WhyCompilerLinks::TooOld(version));
    }
    listing.steps.iter().find_map(|step| match step.role() {
        Role::LinkerWrapper if version < OLDEST_WRAPPER => {
            Some(WhyCompilerLinks::WrapperDoesLto(version))
        }
        Role::Unbundle => {
            let mut inputs = step.values_after("-input=").into_iter().map(PathBuf::from);
            inputs
                .find(|input| !(circumstances.exists)(input))
                .map(WhyCompilerLinks::InputVanished)
        }
        _ => (step.generated_assembly().is_some() && listing.embedding_assembly.is_empty())
            .then_some(WhyCompilerLinks::UnknownEmbedding),
    })
}

fn compiles_to_bitcode(step: &Step) -> bool {
    step.compiles_hip() && step.has("-emit-llvm-bc")
}

fn has_several_sources(steps: &[Step]) -> bool {
    let ids = Vec::from_iter(steps.iter().flat_map(|step| step.values_after(UNIT_ID)));
    ids.windows(2).any(|pair| pair[0] != pair[1])
}

fn tasks(listing: &Listing, makes_objects: bool, scratch: &Path) -> Vec<Task> {
    let mut steps = with_one_writer_of_each_dependency_file(&listing.steps, scratch);
    for step in &mut steps {
        let is_offload_tool = matches!(step.role(), Role::Package | Role::LinkerWrapper);
        if makes_objects && is_offload_tool && !step.program.starts_with(&listing.installed_in) {
            use_plain_triple(step);
        }
    }
    let written = Vec::from_iter(steps.iter().map(files_written));
    let roles = Vec::from_iter(steps.iter().map(Step::role));
    // kdlink unbundles in process only for a final link: unlike the bundler, it leaves the device sections in the host
    // object, and only a final link drops them.
    let is_final = steps.last().is_some_and(|last| {
        !last.is_named("llvm-ar")
            && !["-r", "-i", "-Ur", "--relocatable"]
                .iter()
                .any(|flag| last.has(flag))
    });
    let task = |(index, step): (usize, &Step)| {
        let mut after = Vec::from_iter((0..index).filter(|&earlier| match roles[index] {
            Role::Unbundle => false,
            Role::Compile | Role::Package => names_any(step, &written[earlier]),
            Role::DeviceLink => roles[earlier] != Role::DeviceLink,
            Role::Bundle | Role::LinkerWrapper | Role::Other => true,
        }));
        let package = after
            .iter()
            .position(|&earlier| roles[earlier] == Role::Package);
        // With `--save-temps` one compile feeds the next, and only the last makes the object.
        let is_last_compile = || {
            !steps[index + 1..]
                .iter()
                .any(|later| later.compiles_hip() && names_any(later, &step.outputs()))
        };
        let action = match (roles[index], package) {
            (Role::Compile, _)
                if makes_objects && compiles_to_bitcode(step) && is_last_compile() =>
            {
                Action::CompileToObject
            }
            (Role::Compile, Some(package))
                if step.values_after(EMBED).len() == 1 && !step.has("-") =>
            {
                Action::RunAndFeed {
                    package: after.remove(package),
                }
            }
            (Role::Unbundle, _)
                if is_final
                    && step.has("-type=o")
                    && written[index].iter().all(|it| it.starts_with(scratch)) =>
            {
                Action::Unbundle
            }
            (Role::DeviceLink, _) => Action::LinkDevice,
            (Role::LinkerWrapper, _) => Action::RunWrapper,
            (Role::Other, _) if step.generated_assembly().is_some() => {
                Action::Assemble(listing.embedding_assembly.clone())
            }
            _ => Action::Run,
        };
        Task {
            step: step.clone(),
            action,
            after,
        }
    };
    steps.iter().enumerate().map(task).collect()
}

/// Some clangs write the same dependency file from the host and the device compiles, and the last writer wins. The
/// earlier writers are redirected to the scratch folder, so that the compiles can run in parallel.
fn with_one_writer_of_each_dependency_file(listed: &[Step], scratch: &Path) -> Vec<Step> {
    let mut steps = listed.to_vec();
    for (index, step) in steps.iter_mut().enumerate() {
        if let Some(file) = step.value_of(DEPENDENCY_FILE).filter(|&file| file != "-")
            && listed[index + 1..]
                .iter()
                .any(|later| later.value_of(DEPENDENCY_FILE) == Some(file))
        {
            step.set_value(
                DEPENDENCY_FILE,
                scratch.join(format!("overwritten-{index}.d")),
            );
        }
    }
    steps
}

/// In the mode `object`, a compiler may use an older LLVM's offload tools, which do not know a triple such as
/// `amdgpu9.42-amd-amdhsa`. The plain triple loses nothing: for machine code, the GPU's name says the same.
fn use_plain_triple(tool: &mut Step) {
    for word in &mut tool.arguments {
        if let Some((before, rest)) = word.as_encoded_bytes().rsplit_once_str("=amdgpu")
            && let Some((_, after)) = rest.split_once_str("-amd-amdhsa")
        {
            *word = os_string(&[before, b"=amdgcn-amd-amdhsa", after].concat());
        }
    }
}

/// The files that a step writes. Includes `-` if it uses a standard stream, so that two such steps never run at once.
fn files_written(step: &Step) -> Vec<PathBuf> {
    let by_products = BY_PRODUCTS
        .iter()
        .filter_map(|option| match option.ends_with('=') {
            true => step.values_after(option).pop(),
            false => step.value_of(option).map(Into::into),
        });
    let stream = step.has("-").then(|| "-".into());
    let others = by_products.chain(stream).map(PathBuf::from);
    step.outputs().into_iter().chain(others).collect()
}

/// Whether an argument names one of `files`, either alone or as in `--image=file=PATH,arch=GPU`.
fn names_any(step: &Step, files: &[PathBuf]) -> bool {
    files.iter().any(|file| {
        let within = [b"=", file.as_os_str().as_encoded_bytes()].concat();
        let is_named = |word: &std::ffi::OsString| {
            word == file || file != Path::new("-") && word.as_encoded_bytes().contains_str(&within)
        };
        step.arguments.iter().any(is_named)
    })
}

impl fmt::Display for WhyPassed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::RunsNothing => "it runs no step",
            Self::NoTemporaryFolder => "kdlink cannot make a temporary folder",
            Self::NotClang => "the program is not clang",
            Self::Refused => "the compiler finds fault with it",
            Self::NoRelocatableCode => "it compiles no relocatable HIP code for an AMD GPU",
            Self::BehindCache => "a compiler cache is to see it",
            Self::NoFreeSlot => "no slot is free to run its halves side by side",
            Self::SeveralSources => "it compiles several files",
            Self::UnknownUnitId => "the compiler does not tell its -cuid",
            Self::TooOldForObjects(version) => {
                return write!(
                    f,
                    "the mode `object` needs clang {OLDEST_FOR_OBJECTS}, and this is {version}"
                );
            }
        })
    }
}

impl fmt::Display for WhyCompilerLinks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoDeviceLink => write!(f, "it links no relocatable device code"),
            Self::TooOld(version) => write!(
                f,
                "kdlink needs clang {OLDEST_CLANG}, and this is {version}"
            ),
            Self::WrapperDoesLto(version) => write!(
                f,
                "the new offload driver of clang {version} compiles without lld"
            ),
            Self::InputVanished(path) => write!(
                f,
                "the compiler's wrapper makes and removes {}",
                path.display()
            ),
            Self::UnknownEmbedding => write!(
                f,
                "kdlink does not know how this compiler embeds device code"
            ),
            Self::NotStoodIn => write!(f, "kdlink could not take the place of the device's lld"),
        }
    }
}

#[cfg(test)]
mod tests;
