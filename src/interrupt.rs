//! A signal does not end the process at once. It is passed on to the running steps, whose failure
//! unwinds the command and removes its files. Then the process dies of that signal, as make expects.

use std::fs;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Zero until a signal comes.
static RECEIVED: AtomicI32 = AtomicI32::new(0);

pub(crate) fn watch() -> std::io::Result<()> {
    let ignored = ignored_signals().unwrap_or(0);
    let wanted = [SIGHUP, SIGINT, SIGTERM]
        .into_iter()
        .filter(|signal| ignored >> (signal - 1) & 1 == 0);
    let mut signals = Signals::new(wanted)?;
    std::thread::Builder::new().spawn(move || {
        for signal in signals.forever() {
            RECEIVED.store(signal, SeqCst);
            stop_children();
        }
    })?;
    Ok(())
}

pub(crate) fn is_pending() -> bool {
    RECEIVED.load(SeqCst) != 0
}

/// Ends the process if a signal has come.
pub(crate) fn obey() {
    if is_pending() {
        die_of(RECEIVED.load(SeqCst));
    }
}

/// Returns only for a signal that does not end a process.
pub(crate) fn die_of(signal: i32) {
    let _ = signal_hook::low_level::emulate_default_handler(signal);
}

/// One bit for each signal that the caller has turned off, as `nohup` does.
fn ignored_signals() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

/// A terminal signals the children too, but make signals only its own. Without `/proc`, the
/// command stops after the current step.
fn stop_children() {
    for thread in fs::read_dir("/proc/self/task")
        .into_iter()
        .flatten()
        .flatten()
    {
        let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        for child in children
            .split(' ')
            .filter_map(|id| Pid::from_raw(id.parse().ok()?))
        {
            // It may have ended since.
            let _ = kill_process(child, Signal::TERM);
        }
    }
}
