//! Runs tasks in parallel, each once its dependencies have succeeded. The output looks like that of a serial run: it
//! appears in task order, and nothing is shown of the tasks after the first failure.

use std::io::Write;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::plan::Task;
use super::process::Failure;
use super::slots::Slot;

pub(super) struct Schedule<'s> {
    tasks: &'s [Task],
    progress: Mutex<Progress>,
    has_changed: Condvar,
}

struct Progress {
    states: Vec<State>,
    /// How many tasks have had their output shown.
    shown: usize,
}

enum State {
    Waiting,
    Running,
    Finished(Vec<u8>, Result<(), Failure>),
}

impl Progress {
    fn has_succeeded(&self, task: usize) -> bool {
        matches!(self.states[task], State::Finished(_, Ok(())))
    }

    fn has_failed(&self) -> bool {
        self.states
            .iter()
            .any(|state| matches!(state, State::Finished(_, Err(_))))
    }
}

impl<'s> Schedule<'s> {
    pub fn new(tasks: &'s [Task]) -> Self {
        let states = tasks.iter().map(|_| State::Waiting).collect();
        Self {
            tasks,
            progress: Mutex::new(Progress { states, shown: 0 }),
            has_changed: Condvar::new(),
        }
    }

    /// Works on this thread, and on one more for each slot. `perform` puts what a task prints into its buffer.
    pub fn run(
        &self,
        slots: Vec<Slot>,
        perform: impl Fn(&Task, &mut Vec<u8>) -> Result<(), Failure> + Sync,
    ) -> Result<(), Failure> {
        let work = || {
            while let Some(index) = self.take_next() {
                let mut printed = Vec::new();
                let result = perform(&self.tasks[index], &mut printed);
                self.finish(index, State::Finished(printed, result));
            }
        };
        std::thread::scope(|scope| {
            for slot in slots {
                // If the thread cannot be started, the other threads take its tasks.
                let _ = std::thread::Builder::new().spawn_scoped(scope, || {
                    work();
                    drop(slot);
                });
            }
            work();
        });
        let Progress { states, shown } = &mut *self.lock();
        for state in states.drain(*shown..) {
            if let State::Finished(printed, result) = state {
                show(&printed);
                result?;
            }
        }
        Ok(())
    }

    /// Waits for an earlier task, and tells whether it succeeded.
    pub fn wait_for(&self, task: usize) -> bool {
        let is_open =
            |progress: &mut Progress| !progress.has_succeeded(task) && !progress.has_failed();
        let progress = self.has_changed.wait_while(self.lock(), is_open);
        progress
            .unwrap_or_else(PoisonError::into_inner)
            .has_succeeded(task)
    }

    /// Takes the first ready task. Starting tasks in order avoids deadlock: a task that blocks in `wait_for` never
    /// occupies the thread that the earlier task needs.
    fn take_next(&self) -> Option<usize> {
        let mut progress = self.lock();
        loop {
            let is_waiting = |index: &usize| matches!(progress.states[*index], State::Waiting);
            let mut waiting = (progress.shown..self.tasks.len())
                .filter(is_waiting)
                .peekable();
            waiting.peek().filter(|_| !progress.has_failed())?;
            match waiting.find(|&index| {
                self.tasks[index]
                    .after
                    .iter()
                    .all(|&earlier| progress.has_succeeded(earlier))
            }) {
                Some(index) => {
                    progress.states[index] = State::Running;
                    return Some(index);
                }
                None => {
                    progress = self
                        .has_changed
                        .wait(progress)
                        .unwrap_or_else(PoisonError::into_inner)
                }
            }
        }
    }

    fn finish(&self, index: usize, state: State) {
        let progress = &mut *self.lock();
        progress.states[index] = state;
        while let Some(State::Finished(printed, Ok(()))) = progress.states.get(progress.shown) {
            show(printed);
            progress.shown += 1;
        }
        self.has_changed.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn show(diagnostics: &[u8]) {
    // As with any diagnostic, there is nobody to tell if this fails.
    let _ = std::io::stderr().write_all(diagnostics);
}
