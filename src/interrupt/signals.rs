//! The thread that waits for a signal.

use std::fs;
use std::sync::atomic::Ordering::SeqCst;

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::{DELAY_ENDED, RECEIVED, delays, is_pending};

pub(crate) fn watch() -> std::io::Result<()> {
    let ignored = ignored_signals().unwrap_or(0);
    let wanted = [SIGHUP, SIGINT, SIGTERM]
        .into_iter()
        .filter(|signal| ignored >> (signal - 1) & 1 == 0);
    let mut signals = Signals::new(wanted)?;
    std::thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            RECEIVED.store(signal, SeqCst);
            stop_children();
            // Wait until no `Delay` is left, then hold the lock until death, so that no new temporary file can be made.
            let _lock = DELAY_ENDED.wait_while(delays(), |delays| *delays > 0);
            die_of(signal);
        }
    })?;
    Ok(())
}

pub(crate) fn exit_if_signalled() {
    if is_pending() {
        die_of(RECEIVED.load(SeqCst));
    }
}

/// Takes the default action of `signal`. Returns only if that action does not end the process.
pub(crate) fn die_of(signal: i32) {
    let _ = signal_hook::low_level::emulate_default_handler(signal);
}

/// A mask of the signals that the parent process set to be ignored, as `nohup` does.
fn ignored_signals() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

/// A terminal signals the whole process group, but make signals only its direct children, so kdlink must stop its own.
/// Without `/proc` they cannot be found, and the command stops after the current step.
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
            // The child may have exited already.
            let _ = kill_process(child, Signal::TERM);
        }
    }
}
