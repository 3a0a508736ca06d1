//! Ctrl-C and its kin, turned into a flag so that a command can tidy up before it ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use signal_hook::consts::signal;

#[cfg(unix)]
const ENDING: &[i32] = &[signal::SIGINT, signal::SIGTERM, signal::SIGHUP, signal::SIGQUIT];
#[cfg(not(unix))]
const ENDING: &[i32] = &[signal::SIGINT, signal::SIGTERM];

pub struct Signals(Arc<AtomicUsize>);

impl Signals {
    /// From now on, the signals that ask a process to end no longer end this one.
    pub fn catch() -> Result<Self> {
        let caught = Arc::new(AtomicUsize::new(0));
        for &signal in ENDING.iter().filter(|&&signal| !is_shielded(signal)) {
            signal_hook::flag::register_usize(signal, Arc::clone(&caught), signal as usize)
                .context("cannot catch Ctrl-C")?;
        }
        Ok(Self(caught))
    }

    /// The latest signal since the last call.
    pub fn take(&self) -> Option<i32> {
        Some(self.0.swap(0, Ordering::Relaxed) as i32).filter(|&signal| signal != 0)
    }
}

/// Whether this is the hangup, and `nohup` has had it ignored. Catching it would undo that, here
/// and in a command that is started from here.
#[cfg(unix)]
#[allow(unsafe_code)]
fn is_shielded(signal: i32) -> bool {
    use nix::libc::{SIG_IGN, sigaction};

    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only reads.
    let is_ignored = unsafe {
        let mut old: sigaction = std::mem::zeroed();
        sigaction(signal, std::ptr::null(), &raw mut old) == 0 && old.sa_sigaction == SIG_IGN
    };
    is_ignored && signal == signal::SIGHUP
}

#[cfg(not(unix))]
fn is_shielded(_signal: i32) -> bool {
    false
}
