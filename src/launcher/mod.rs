//! `kdlink cc`, the compiler launcher. It runs the compiler's own steps, but makes the device link itself.
//!
//! | File | Job |
//! | --- | --- |
//! | `listing`, `step` | Asking the compiler what it would run; one command of its answer |
//! | `plan` | From that answer to a typed plan |
//! | `execute`, `schedule`, `slots`, `process` | Running the plan, side by side where a slot is free |
//! | `unbundle` | The old driver's unbundling, in process |
//! | `stand_in` | Taking lld's place under the new driver's wrapper |
//! | `verify` | The look at the finished binary |

mod execute;
mod listing;
mod plan;
mod process;
mod schedule;
mod slots;
pub(crate) mod stand_in;
mod step;
mod unbundle;
mod verify;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::Path;
use std::process::Command;

pub(crate) use plan::{Mode, WhyPassed};
pub(crate) use process::Failure;
pub(crate) use slots::Jobserver;

use crate::error::Error;
use crate::interrupt;
use crate::lld::scratch_folder;
use crate::pipeline::{Context, Options};
use crate::report::Report;
use crate::split::{Phases, Settings};
use execute::Linked;
use listing::{Listing, UNIT_ID};
use plan::{Action, Binary, Circumstances, Plan, Task, WhyCompilerLinks};
use slots::Slot;
use step::Role;
use verify::Traces;

/// With these flags the driver lists steps but runs none.
const RUN_NOTHING: [&str; 2] = ["-###", "-fdriver-only"];
/// Compiler caches and distributors, which kdlink would bypass by running the steps itself.
const CACHES: [&str; 5] = ["ccache", "sccache", "buildcache", "distcc", "icecc"];

pub(crate) struct Request<'r> {
    pub compiler: &'r Path,
    pub arguments: &'r [OsString],
    pub mode: Mode,
    pub inline_budget: u32,
    pub options: &'r Options,
    pub jobserver: Jobserver,
}

pub(crate) enum Launched {
    /// The caller must `exec` the compiler with the original arguments.
    PassThrough(WhyPassed),
    Done(Built),
}

#[derive(Default)]
pub(crate) struct Built {
    /// Each GPU's kernels and warnings. Empty if kdlink linked nothing.
    pub report: Report,
    /// One line for each case in which kdlink departed from what the user asked for.
    pub notes: Vec<String>,
    /// The lines of `--verbose`: what was done, why, and how long it took. They cover everything in `notes`.
    pub details: Vec<String>,
    /// The GPUs whose link was left to lld, and whose code objects need not be readable.
    uncorrected: Vec<String>,
}

impl Request<'_> {
    pub fn original(&self) -> Command {
        let mut command = Command::new(self.compiler);
        command.args(self.arguments);
        command
    }

    pub fn launch(&self) -> Result<Launched, Failure> {
        if RUN_NOTHING.iter().any(|flag| self.has(flag)) {
            return Ok(Launched::PassThrough(WhyPassed::RunsNothing));
        }
        let Ok(scratch) = scratch_folder() else {
            return Ok(Launched::PassThrough(WhyPassed::NoTemporaryFolder));
        };
        let (scratch, mut phases) = (scratch.path(), Phases::start());
        let listing = Listing::ask(self.compiler, self.arguments, scratch)?;
        let circumstances = Circumstances {
            mode: self.mode,
            is_behind_cache: self.is_behind_cache(),
            wants_bitcode: self.has("-emit-llvm"),
            scratch,
            exists: &Path::exists,
        };
        let plan = Plan::new(&listing, &circumstances);
        phases.end("planning");
        let (binary, linked, why) = match plan {
            Plan::PassThrough(why) => return Ok(Launched::PassThrough(why)),
            Plan::Run(tasks, None) => return self.compile(tasks, &listing, scratch),
            Plan::Run(tasks, Some(binary)) => {
                let linked = self.link(tasks, &binary, &listing, scratch)?;
                (binary, linked, WhyCompilerLinks::NotStoodIn)
            }
            Plan::CompilerLinks(binary, why) => {
                let result = process::run(&mut self.original(), None, drop);
                result.inspect_err(|_| {
                    if interrupt::is_pending() {
                        process::remove(&binary.path)
                    }
                })?;
                (binary, Built::default(), why)
            }
        };
        phases.end("steps");
        let mut built = self
            .verify(&binary, linked, why)
            .inspect_err(|_| process::remove(&binary.path))?;
        phases.end("checking");
        built
            .details
            .push(format!("{}: {phases}", binary.path.display()));
        Ok(Launched::Done(built))
    }

    /// Runs the host and device compiles in parallel, or passes the command through if that would gain nothing.
    fn compile(
        &self,
        mut tasks: Vec<Task>,
        listing: &Listing,
        scratch: &Path,
    ) -> Result<Launched, Failure> {
        let slots = self.slots_for(&tasks);
        if tasks
            .iter()
            .any(|task| task.action == Action::CompileToObject)
        {
            self.write_compilation_database(scratch)?;
        } else if slots.is_empty() {
            return Ok(Launched::PassThrough(WhyPassed::NoFreeSlot));
        } else {
            // `real_unit_id` runs the real driver, which also writes any `-MJ` compilation database.
            let id = listing::real_unit_id(self.compiler, self.arguments, scratch);
            for task in tasks
                .iter_mut()
                .filter(|task| !task.step.values_after(UNIT_ID).is_empty())
            {
                let Some(id) = &id else {
                    return Ok(Launched::PassThrough(WhyPassed::UnknownUnitId));
                };
                task.step.set_values_after(UNIT_ID, id);
            }
        }
        self.execute(tasks, slots, listing, scratch, None)?;
        Ok(Launched::Done(Built::default()))
    }

    fn link(
        &self,
        tasks: Vec<Task>,
        binary: &Binary,
        listing: &Listing,
        scratch: &Path,
    ) -> Result<Built, Failure> {
        let context = Context::new(self.options)?;
        if let Some(last) = tasks.last().filter(|last| last.step.role() == Role::Other) {
            unbundle::require_all_unbundled(&last.step, scratch)?;
        }
        let settings = Settings {
            is_whole: self.mode == Mode::Lto,
            inline_budget: self.inline_budget,
            clang: &listing.clang(),
            version: listing.version.unwrap_or(0),
            binary: &binary.path,
            context: &context,
            scratch,
        };
        self.write_compilation_database(scratch)?;
        let slots = self.slots_for(&tasks);
        let linked = self.execute(tasks, slots, listing, scratch, Some(&settings))?;
        Built::of(linked, &context)
            .inspect_err(|_| process::remove(&binary.path))
            .map_err(Failure::Error)
    }

    fn execute(
        &self,
        mut tasks: Vec<Task>,
        slots: Vec<Slot>,
        listing: &Listing,
        scratch: &Path,
        settings: Option<&Settings>,
    ) -> Result<Linked, Failure> {
        schedule::show(&listing.diagnostics);
        for task in tasks
            .iter_mut()
            .filter(|task| task.step.has("-cc1") && self.wants_colour())
        {
            task.step.arguments.insert(1, "-fcolor-diagnostics".into());
        }
        execute::run(&tasks, slots, scratch, settings)
    }

    /// Checks the linked binary. `why` is the reason to give if the binary has device code, and kdlink linked none.
    fn verify(
        &self,
        binary: &Binary,
        mut built: Built,
        why: WhyCompilerLinks,
    ) -> Result<Built, Failure> {
        let traces = Traces::of(&binary.path);
        traces.require_device_code(binary)?;
        let is_ours = !built.report.code_objects.is_empty();
        let has_device_code = if binary.uses_new_driver {
            traces.has_entries
        } else {
            !matches!(
                why,
                WhyCompilerLinks::NoDeviceLink | WhyCompilerLinks::NotStoodIn
            )
        };
        if built.details.is_empty() {
            let why = if has_device_code {
                why
            } else {
                WhyCompilerLinks::NoDeviceLink
            };
            built.say(
                format!("the compiler made this link, since {why}"),
                has_device_code,
            );
        }
        if is_ours || has_device_code {
            for note in verify::kernels(&binary.path, self.options, &built.uncorrected)? {
                built.say(note, true);
            }
        }
        if interrupt::is_pending() {
            return Err(Failure::Interrupted);
        }
        Ok(built)
    }

    /// Slots for running `tasks` in parallel. Device links take no jobserver tokens, just as lld's threads take none.
    fn slots_for(&self, tasks: &[Task]) -> Vec<Slot> {
        let more_than_one = |role| {
            tasks
                .iter()
                .filter(|task| task.step.role() == role)
                .count()
                .saturating_sub(1)
        };
        match more_than_one(Role::Compile) {
            0 => Vec::from_iter((0..more_than_one(Role::DeviceLink)).map(|_| Slot(None))),
            compiles => self.jobserver.slots(compiles, self.arguments),
        }
    }

    /// `-MJ` entries are written by the driver, not by a step, and not under `-###`. So the driver is run once more.
    fn write_compilation_database(&self, scratch: &Path) -> Result<(), Failure> {
        if !self
            .arguments
            .iter()
            .any(|word| word.as_encoded_bytes().starts_with(b"-MJ"))
        {
            return Ok(());
        }
        process::run(
            self.original()
                .args(["-fdriver-only", "-w"])
                .env("TMPDIR", scratch),
            None,
            drop,
        )
    }

    fn is_behind_cache(&self) -> bool {
        let real = which::which(self.compiler)
            .ok()
            .and_then(|path| path.canonicalize().ok());
        real.is_some_and(|path| CACHES.iter().any(|name| path.ends_with(name)))
    }

    /// Whether the driver would choose colour. The listing cannot tell: the driver's stderr was a file, not a terminal.
    fn wants_colour(&self) -> bool {
        let off = [
            "-fno-color-diagnostics",
            "-fno-diagnostics-color",
            "-fdiagnostics-color=never",
        ];
        std::io::stderr().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            && std::env::var_os("TERM").is_some_and(|terminal| terminal != "dumb")
            && !off.iter().any(|flag| self.has(flag))
    }

    fn has(&self, flag: &str) -> bool {
        self.arguments.iter().any(|word| word == flag)
    }
}

impl Built {
    fn of(mut linked: Linked, context: &Context) -> Result<Self, Error> {
        // Parallel links finish in any order, so sort for stable output.
        linked
            .accounts
            .sort_by(|one, other| one.gpu.cmp(&other.gpu));
        linked
            .code_objects
            .sort_by(|one, other| one.target_id.cmp(&other.target_id));
        linked.left_out.sort();
        linked.left_out.dedup();
        let mut built = Self::default();
        for account in &linked.accounts {
            built.notes.extend(account.note());
            built.details.extend(account.details());
            built
                .uncorrected
                .extend(account.is_uncorrected().then(|| account.gpu.clone()));
        }
        // Report objects that were left out: the old driver silently drops code for GPUs that the link does not name.
        for (object, gpu) in linked.left_out {
            let message = format!(
                "{} has device code for {gpu}, and none for the GPUs of this link",
                object.display()
            );
            if linked.code_objects.is_empty() && built.notes.is_empty() {
                return Err(Error::DoesNotLink(
                    message + "\nhelp: link with the --offload-arch that it was compiled with",
                ));
            }
            built.say(message, true);
        }
        built.report = context.approve(Report {
            code_objects: linked.code_objects,
            ..Report::default()
        })?;
        Ok(built)
    }

    fn say(&mut self, line: String, is_note: bool) {
        self.notes.extend(is_note.then(|| line.clone()));
        self.details.push(line);
    }
}
