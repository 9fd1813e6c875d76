//! Runs the tasks of a plan.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::plan::{Action, EMBED, Task};
use super::process::{self, Failure};
use super::schedule::Schedule;
use super::slots::Slot;
use super::stand_in::StandIn;
use super::step::{Role, Step};
use super::unbundle::{self, Unbundled};
use crate::error::Error;
use crate::input::file;
use crate::report::CodeObject;
use crate::split::{self, Account, Outcome, Settings};

#[derive(Default)]
pub(super) struct Linked {
    pub accounts: Vec<Account>,
    pub code_objects: Vec<CodeObject>,
    /// Each object whose device code is for none of the link's GPUs, with one GPU that it does have code for.
    pub left_out: Vec<(PathBuf, String)>,
}

struct Executor<'e> {
    tasks: &'e [Task],
    schedule: Schedule<'e>,
    scratch: &'e Path,
    /// The settings for the device links. `None` for a command that links nothing.
    settings: Option<&'e Settings<'e>>,
    linked: Mutex<Linked>,
}

pub(super) fn run(
    tasks: &[Task],
    slots: Vec<Slot>,
    scratch: &Path,
    settings: Option<&Settings>,
) -> Result<Linked, Failure> {
    let executor = Executor {
        tasks,
        schedule: Schedule::new(tasks),
        scratch,
        settings,
        linked: Mutex::default(),
    };
    executor.schedule.run(slots, |task, printed| {
        let outputs = task.step.outputs();
        // Recreate the folders for temporary outputs: the driver made them, but removed them when its `-###` run ended.
        for folder in outputs
            .iter()
            .filter_map(|it| it.parent())
            .filter(|it| it.starts_with(scratch))
        {
            std::fs::create_dir_all(folder).map_err(Error::at(folder))?;
        }
        let result = executor.perform(task, printed);
        result.inspect_err(|_| outputs.iter().for_each(|output| process::remove(output)))
    })?;
    Ok(std::mem::take(&mut executor.linked()))
}

impl Executor<'_> {
    fn perform(
        &self,
        Task { step, action, .. }: &Task,
        printed: &mut Vec<u8>,
    ) -> Result<(), Failure> {
        match action {
            Action::Run => self.run(step, printed),
            Action::RunAndFeed { package } => self.run_and_feed(step, *package, printed),
            Action::CompileToObject => self.compile_to_object(step, printed),
            Action::Unbundle => match unbundle::in_process(step)? {
                Unbundled::Done => Ok(()),
                Unbundled::LeftOut(object, gpu) => {
                    self.linked().left_out.push((object, gpu));
                    Ok(())
                }
                Unbundled::InDoubt => self.run(step, printed),
            },
            Action::LinkDevice => self.link_device(&step.program, &step.arguments),
            Action::Assemble(assembly) => {
                let source = step.generated_assembly().unwrap_or(self.scratch);
                file::replace(source, [&assembly[..]], None)?;
                self.run(step, printed)
            }
            Action::RunWrapper => self.run_wrapper(step),
        }
    }

    fn run(&self, step: &Step, printed: &mut Vec<u8>) -> Result<(), Failure> {
        // Only these roles need their stderr buffered. Other steps inherit it, as they may want a terminal.
        let is_held = matches!(step.role(), Role::Compile | Role::Package | Role::Unbundle);
        process::run(
            &mut process::command(step, self.scratch)?,
            is_held.then_some(printed),
            drop,
        )
    }

    /// Pipes the offload package to the host compile, which can thus parse its source while the device compiles run.
    fn run_and_feed(
        &self,
        step: &Step,
        package: usize,
        printed: &mut Vec<u8>,
    ) -> Result<(), Failure> {
        let mut step = step.clone();
        step.set_values_after(EMBED, "/dev/stdin".as_ref());
        let mut fed = Err(Failure::Interrupted);
        let feed = |pipe: Option<ChildStdin>| {
            if let Some(path) = self.tasks[package]
                .step
                .outputs()
                .pop()
                .filter(|_| self.schedule.wait_for(package))
            {
                // A write error is ignored: a compiler that stops reading prints its own diagnostic.
                fed = file::map(&path)
                    .map(|bytes| drop(pipe.map(|mut pipe| pipe.write_all(&bytes))))
                    .map_err(Failure::Error);
            }
        };
        process::run(
            process::command(&step, self.scratch)?.stdin(Stdio::piped()),
            Some(printed),
            feed,
        )?;
        fed
    }

    /// Runs the front end alone, marks the IR as needing no AGPRs if its assembly uses none, then runs the back end.
    fn compile_to_object(&self, step: &Step, printed: &mut Vec<u8>) -> Result<(), Failure> {
        let halfway =
            tempfile::NamedTempFile::new_in(self.scratch).map_err(Error::at(self.scratch))?;
        let mut common = step.clone();
        common.remove_starting(&["-flto", "-emit-llvm"]);
        common.push(["-mllvm", "-amdgpu-enable-object-linking"]);
        let (mut front, mut back) = (common.clone(), common);

        front.set_value("-o", halfway.path());
        front.push(["-emit-llvm", "-disable-llvm-passes"]);
        self.run(&front, printed)?;
        let text = std::fs::read(&halfway).map_err(Error::at(halfway.path()))?;
        let text = split::for_object_linking(&String::from_utf8_lossy(&text));
        std::fs::write(&halfway, text).map_err(Error::at(halfway.path()))?;

        if let Some(language) = back.arguments.iter().rposition(|word| word == "-x") {
            let input = language..(language + 3).min(back.arguments.len());
            back.arguments
                .splice(input, ["-x".into(), "ir".into(), halfway.path().into()]);
        }
        // Drop these options: they took effect in the front end, and the compiler would warn that IR ignores them.
        let only_for_hip = ["--gpu-max-threads-per-block=", "-fgpu-allow-device-init"];
        back.remove_starting(&only_for_hip);
        // `--gc-sections` and `--icf` work on whole sections, so each function needs its own.
        back.push(["-emit-obj", "-ffunction-sections"]);
        self.run(&back, printed)
    }

    fn link_device(&self, lld: &Path, arguments: &[OsString]) -> Result<(), Failure> {
        let settings = self.settings.ok_or(Failure::Interrupted)?;
        match split::link(lld, arguments, settings)? {
            Outcome::LldFailed(code) => return Err(Failure::Exited(code)),
            Outcome::Linked(account, described) => {
                let mut linked = self.linked();
                linked.accounts.push(account);
                linked
                    .code_objects
                    .extend(described.map(|described| *described));
            }
        }
        Ok(())
    }

    fn run_wrapper(&self, step: &Step) -> Result<(), Failure> {
        let mut command = process::command(step, self.scratch)?;
        command.env("TMPDIR", self.scratch);
        let Some(stand_in) = StandIn::new(self.scratch) else {
            return process::run(&mut command, None, drop);
        };
        // The wrapper's clang would use the lld that is installed beside it.
        let lld = step
            .program
            .canonicalize()
            .unwrap_or_default()
            .with_file_name("ld.lld");
        let first_failure = std::sync::OnceLock::new();
        let link = |arguments: &[OsString]| match self.link_device(&lld, arguments) {
            Ok(()) => 0,
            Err(failure) => {
                first_failure.get_or_init(|| failure);
                1
            }
        };
        command.env("COMPILER_PATH", stand_in.search_path());
        let result = stand_in.serve(link, || process::run(&mut command, None, drop));
        first_failure.into_inner().map_or(result, Err)
    }

    fn linked(&self) -> MutexGuard<'_, Linked> {
        self.linked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
