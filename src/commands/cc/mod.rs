//! `cc`: kdlink in front of a compiler. It asks the compiler for its plan, and runs that plan with
//! its own device link. Any command without relocatable AMD device code is left to the compiler.
//!
//! | File | Job |
//! | --- | --- |
//! | `compile` | The compiler's own steps, side by side where make has a slot free |
//! | `link` | The steps after those, for either offload driver |
//! | `host_input`, `sections` | Reading device code out of host files, and putting it into them |
//! | `fallback`, `device` | One GPU's link: ThinLTO, and more and more of it as a whole if that fails; one run of lld |
//! | `cache` | lld's compiled modules, checked and pruned |
//! | `fat_binary` | The host object that holds the result |
//! | `run`, `verify` | Running one step; the look at the finished binary |

mod cache;
mod compile;
mod device;
mod fallback;
mod fat_binary;
mod host_input;
mod link;
mod run;
mod sections;
mod verify;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::driver::{DriverPlan, Role, Step, WrapperLine};
use crate::error::Error;
use crate::lld::scratch_folder;
use crate::pipeline::{Context, Options};
use crate::report::Report;
use host_input::HostInputs;
pub(crate) use run::Stop;

/// Set where ccache may start kdlink. Every word of its prefix must be a program, so `cc` cannot be one.
pub(crate) const BEHIND_CCACHE: &str = "KDLINK_BEHIND_CCACHE";
/// With these the driver has a plan, and runs none of it.
const RUN_NOTHING: [&str; 2] = ["-###", "-fdriver-only"];
const OLDEST_CLANG: u32 = 19;
const OLDEST_FOR_OBJECTS: u32 = 23;

/// How device code is compiled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Mode {
    /// Inlined across files where small, and cached by module
    #[default]
    Thin,
    /// Compiled to the end, file by file; needs clang 23
    Object,
    /// Compiled as a whole at every link, then checked
    Lto,
}

pub(crate) enum Launched {
    /// The command is none of kdlink's business. Run this in its place.
    PassThrough(Command),
    Done(Built),
}

#[derive(Default)]
pub(crate) struct Built {
    /// Each GPU's kernels and warnings. Empty if nothing was linked.
    pub report: Report,
    /// Where kdlink did other than was asked, a line each.
    pub notes: Vec<String>,
}

/// What every part of one command needs.
struct Launch<'l> {
    mode: Mode,
    context: &'l Context<'l>,
    scratch: &'l Path,
}

pub(crate) fn cc(
    compiler: &Path,
    arguments: &[OsString],
    mode: Mode,
    options: &Options,
) -> Result<Launched, Stop> {
    let mut original = Command::new(compiler);
    original.args(arguments);
    if arguments
        .iter()
        .any(|word| RUN_NOTHING.iter().any(|flag| word == flag))
    {
        return Ok(Launched::PassThrough(original));
    }
    if let Some(settings) = ccache_settings(compiler, arguments, mode) {
        original.envs(settings);
        return Ok(Launched::PassThrough(original));
    }
    let scratch = scratch_folder()?;
    let plan = DriverPlan::ask(compiler, arguments, scratch.path())?;
    let inputs = HostInputs::default();
    let Some(version) = plan.version.filter(|_| !plan.steps.is_empty()) else {
        return Ok(Launched::PassThrough(original));
    };
    if !has_relocatable_code(&plan, &inputs)? {
        let Some(link) = plan
            .steps
            .last()
            .filter(|last| verify::may_lose_device_code(last, &inputs))
        else {
            return Ok(Launched::PassThrough(original));
        };
        run::require_success(compiler, original.status().map_err(Error::at(compiler))?)
            .and_then(|()| Ok(verify::refuse_unregistered(link)?))
            .inspect_err(|_| run::remove_output(link))?;
        return Ok(Launched::Done(Built::default()));
    }
    // As with any diagnostic, there is nobody to tell if this fails.
    let _ = std::io::stderr().write_all(&plan.diagnostics);
    run::require_success(compiler, plan.status)?;
    require_version(compiler, version, mode)?;
    if arguments
        .iter()
        .any(|word| word.as_encoded_bytes().starts_with(b"-MJ"))
    {
        // The driver itself writes this entry of a compilation database, and not under `-###`.
        original
            .args(["-fdriver-only", "-w"])
            .env("TMPDIR", scratch.path());
        run::require_success(compiler, original.status().map_err(Error::at(compiler))?)?;
    }

    // A compiler guesses high for a call that it cannot see, and here it often cannot.
    let options = Options {
        tighten: true,
        ..options.clone()
    };
    let launch = Launch {
        mode,
        context: &Context::new(&options)?,
        scratch: scratch.path(),
    };
    let later = compile::run(plan.steps, arguments, &launch)?;
    link::run(later, &plan.installed_in, &inputs, &launch).map(Launched::Done)
}

fn has_relocatable_code(plan: &DriverPlan, inputs: &HostInputs) -> Result<bool, Error> {
    let is_relocatable = |step: &Step| {
        ["-fcuda-is-device", "-fgpu-rdc"]
            .iter()
            .all(|flag| step.has(flag))
    };
    let links_device_code = plan
        .steps
        .iter()
        .any(|step| matches!(step.role(), Role::DeviceLink | Role::LinkerWrapper));
    for step in &plan.steps {
        let has_code = match step.role() {
            Role::DeviceCompile => true,
            _ if !links_device_code => false,
            // A file that is missing is the run's to report.
            Role::Unbundle => step.values_after("-input=").iter().any(|path| {
                inputs
                    .get(path.as_ref())
                    .ok()
                    .is_none_or(|input| input.has_device_code())
            }),
            Role::LinkerWrapper => {
                let host_link = WrapperLine::read(step, &plan.installed_in)?.host_link;
                inputs
                    .of_link(&host_link)?
                    .iter()
                    .any(|input| input.has_device_code())
            }
            _ => is_relocatable(step),
        };
        if has_code {
            return Ok(true);
        }
    }
    Ok(false)
}

fn require_version(compiler: &Path, version: u32, mode: Mode) -> Result<(), Error> {
    let (oldest, what, way_out) = match mode {
        Mode::Object => (
            OLDEST_FOR_OBJECTS,
            "the mode `object`",
            "use the mode `thin`",
        ),
        Mode::Thin | Mode::Lto => (
            OLDEST_CLANG,
            "`kdlink cc`",
            "build without it, and run `kdlink check` on the result",
        ),
    };
    if version >= oldest {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "{} is clang {version}, and {what} needs {oldest} or later\nhelp: {way_out}",
        compiler.display()
    )))
}

/// Running the steps of a plan would pass ccache by. So for a compile the two change places: ccache
/// runs first, and on a miss starts kdlink with the real compiler.
fn ccache_settings(
    compiler: &Path,
    arguments: &[OsString],
    mode: Mode,
) -> Option<[(&'static str, OsString); 4]> {
    let real: PathBuf = which::which(compiler).ok()?.canonicalize().ok()?;
    if real.file_name()? != "ccache" || !arguments.iter().any(|word| word == "-c") {
        return None;
    }
    // ccache splits the prefix at spaces. Under Python, this process is not the `kdlink` program.
    let own = std::env::current_exe()
        .ok()
        .filter(|path| path.ends_with("kdlink"));
    let own = own.or_else(|| which::which("kdlink").ok())?;
    let own = own.to_str().filter(|path| !path.contains(' '))?;
    let kind = if mode == Mode::Object {
        "object"
    } else {
        "thin"
    };
    let outer = std::env::var("CCACHE_NAMESPACE").unwrap_or_default();
    Some([
        ("CCACHE_PREFIX", own.into()),
        (BEHIND_CCACHE, "1".into()),
        ("KDLINK_MODE", kind.into()),
        // This is part of ccache's key, which the prefix is not.
        (
            "CCACHE_NAMESPACE",
            format!("{outer}kdlink-{}-{kind}", env!("CARGO_PKG_VERSION")).into(),
        ),
    ])
}
