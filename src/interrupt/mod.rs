//! Delays a fatal signal until the temporary files are removed. The child processes are terminated, and their failure
//! unwinds the command, which removes its files. Then the process dies of the original signal, as make expects.
//!
//! Only the executable watches for signals. In the library, nothing here has any effect.

#[cfg(all(feature = "cli", unix))]
mod signals;

use std::ops::Deref;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use tempfile::TempDir;

#[cfg(all(feature = "cli", unix))]
pub(crate) use signals::{die_of, exit_if_signalled, watch};

/// The number of the signal that was received, or zero until one comes.
static RECEIVED: AtomicI32 = AtomicI32::new(0);
static DELAYS: Mutex<usize> = Mutex::new(0);
static DELAY_ENDED: Condvar = Condvar::new();

pub(crate) fn is_pending() -> bool {
    RECEIVED.load(SeqCst) != 0
}

/// A guard: while any `Delay` exists, a watched signal does not end the process.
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
    /// Declared last, so that the folder is removed before the signal can take effect.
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
