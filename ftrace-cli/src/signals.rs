//! Ctrl-C and the other signals that ask a process to end.
//!
//! A command that has something to save or restore catches them, and must then not block forever:
//! it writes its output through [`interruptible`], and its requests are watched by
//! `endpoint::watchdog`.

use std::io::{self, ErrorKind, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use signal_hook::consts::signal;

#[cfg(unix)]
const ENDING: &[i32] = &[signal::SIGINT, signal::SIGTERM, signal::SIGHUP, signal::SIGQUIT];
#[cfg(not(unix))]
const ENDING: &[i32] = &[signal::SIGINT, signal::SIGTERM];

/// How often a waiting thread checks for a signal.
pub const POLL: Duration = Duration::from_millis(20);
/// After a signal, how long one write may block.
const OUTPUT_GRACE: Duration = Duration::from_secs(2);
/// Signals this soon after the first count as the same request. `timeout` sends its signal twice.
const SAME_REQUEST: Duration = Duration::from_millis(500);

/// The handlers store the signal's number here. Unset until [`catch`].
static PENDING: OnceLock<Arc<AtomicUsize>> = OnceLock::new();
static RECEIVED: Mutex<Option<Received>> = Mutex::new(None);

/// The signals so far.
#[derive(Clone, Copy)]
pub struct Received {
    /// The number of the latest.
    pub signal: i32,
    pub count: usize,
    /// Whether the user has asked again, and so wants no more waiting.
    pub is_repeated: bool,
    first: Instant,
}

/// From now on these signals do not end the process, and [`received`] reports them.
pub fn catch() -> Result<()> {
    let pending = PENDING.get_or_init(Arc::default);
    for &signal in ENDING.iter().filter(|&&signal| !is_ignored_hangup(signal)) {
        signal_hook::flag::register_usize(signal, Arc::clone(pending), signal as usize)
            .context("cannot catch Ctrl-C")?;
    }
    // With a handler, a write past `ulimit -f` fails like one to a full disk, and does not kill.
    #[cfg(unix)]
    signal_hook::flag::register(signal::SIGXFSZ, Arc::default())?;
    Ok(())
}

pub fn are_caught() -> bool {
    PENDING.get().is_some()
}

pub fn received() -> Option<Received> {
    let mut received = RECEIVED.lock().unwrap_or_else(PoisonError::into_inner);
    let signal = PENDING.get()?.swap(0, Ordering::Relaxed) as i32;
    if signal != 0 {
        let (first, count) = received.map_or((Instant::now(), 1), |r| (r.first, r.count + 1));
        let is_repeated = count > 1 && first.elapsed() > SAME_REQUEST;
        *received = Some(Received { signal, count, is_repeated, first });
    }
    *received
}

/// Runs a command that a signal should abort. It gets to clean up, and the process then dies of the
/// signal, so that a calling script stops too.
pub fn abort_after_cleanup(command: impl FnOnce() -> Result<()>) -> Result<()> {
    catch()?;
    let outcome = command();
    if let Some(Received { signal, .. }) = received() {
        signal_hook::low_level::emulate_default_handler(signal)?;
    }
    outcome
}

/// A writer that fails once a new signal has arrived.
pub struct UntilSignal<W> {
    out: W,
    /// How many signals do not count, because they have been acted on already.
    earlier: usize,
}

impl<W> UntilSignal<W> {
    /// Any signal counts.
    pub fn any(out: W) -> Self {
        Self { out, earlier: 0 }
    }

    /// Only a signal that arrives from now on counts.
    pub fn next(out: W) -> Self {
        Self { out, earlier: received().map_or(0, |received| received.count) }
    }
}

impl<W: Write> Write for UntilSignal<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let is_new = |r: Received| r.count > self.earlier && (self.earlier == 0 || r.is_repeated);
        if received().is_some_and(is_new) {
            return Err(io::Error::other("interrupted"));
        }
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Runs an operation that may block forever, such as a write to a pipe that nobody reads. If it
/// stays blocked after a signal, this returns an error and abandons it on its thread.
pub fn interruptible<T: Send + 'static>(
    operation: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    if !are_caught() {
        return operation();
    }
    let (sender, result) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(operation()))?;
    let start = Instant::now();
    loop {
        match result.recv_timeout(POLL) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) if !received().is_some_and(|r| r.ends_wait(start)) => {}
            Err(_) => return Err(io::Error::new(ErrorKind::TimedOut, "nothing is reading it")),
        }
    }
}

impl Received {
    fn ends_wait(self, start: Instant) -> bool {
        let grace = if self.is_repeated { OUTPUT_GRACE / 10 } else { OUTPUT_GRACE };
        self.first.max(start).elapsed() > grace
    }
}

/// Whether `signal` is SIGHUP and is being ignored, as under `nohup`. Catching it would undo that,
/// both here and in a command that `record` starts.
#[cfg(unix)]
#[allow(unsafe_code)]
fn is_ignored_hangup(signal: i32) -> bool {
    use nix::libc::{SIG_IGN, sigaction};

    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only reads.
    let is_ignored = unsafe {
        let mut old: sigaction = std::mem::zeroed();
        sigaction(signal, std::ptr::null(), &raw mut old) == 0 && old.sa_sigaction == SIG_IGN
    };
    is_ignored && signal == signal::SIGHUP
}

#[cfg(not(unix))]
fn is_ignored_hangup(_signal: i32) -> bool {
    false
}
