//! A signal does not end the process while it has temporary files. It is passed on to the running programs, whose
//! failure unwinds the command and removes its files. Then the process dies of that signal, as make expects.
//!
//! Only the program watches for signals. In the library, nothing here has any effect.

#[cfg(all(feature = "cli", unix))]
mod signals;

use std::ops::Deref;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use tempfile::TempDir;

#[cfg(all(feature = "cli", unix))]
pub(crate) use signals::{die_of, obey, watch};

/// Zero until a signal comes.
static RECEIVED: AtomicI32 = AtomicI32::new(0);
static DELAYS: Mutex<usize> = Mutex::new(0);
static DELAY_ENDED: Condvar = Condvar::new();

pub(crate) fn is_pending() -> bool {
    RECEIVED.load(SeqCst) != 0
}

/// No signal ends the process while one of these lives.
pub(crate) struct Delay(());

impl Delay {
    pub fn start() -> Self {
        *delays() += 1;
        Self(())
    }
}

impl Drop for Delay {
    fn drop(&mut self) {
        *delays() -= 1;
        DELAY_ENDED.notify_all();
    }
}

fn delays() -> MutexGuard<'static, usize> {
    DELAYS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A temporary folder that is removed even if a signal comes.
pub(crate) struct ScratchFolder {
    folder: TempDir,
    /// It comes last, and so is dropped last.
    _delay: Delay,
}

impl ScratchFolder {
    pub fn within(parent: &std::path::Path) -> std::io::Result<Self> {
        let _delay = Delay::start();
        let folder = tempfile::tempdir_in(parent)?;
        Ok(Self { folder, _delay })
    }
}

impl Deref for ScratchFolder {
    type Target = TempDir;

    fn deref(&self) -> &TempDir {
        &self.folder
    }
}
