//! Choices made once for the process: which writer to use, and how many CPUs there can be.

use std::fmt;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::rseq::Area;
use crate::{os, pool};

/// How records are appended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// By restartable sequences, with no atomic instruction: Linux with glibc 2.35 or later, on
    /// x86-64 and aarch64.
    Rseq,
    /// By compare-and-swap: everywhere else.
    Atomic,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Rseq => "rseq",
            Self::Atomic => "atomic",
        })
    }
}

/// The writer that this process uses. The first call decides, and registers the fork handlers.
pub fn mode() -> Mode {
    static DECIDED: Once = Once::new();
    DECIDED.call_once(|| {
        Area::register();
        os::tune_current_cpu();
        os::around_fork(pool::before_fork, pool::in_parent, pool::in_child);
    });
    Area::get().map_or(Mode::Atomic, |_| Mode::Rseq)
}

/// One more than the highest id that a CPU of this machine can have.
#[inline]
pub fn cpus() -> usize {
    // Not a `OnceLock`: a signal handler may interrupt the first call.
    static CPUS: AtomicUsize = AtomicUsize::new(0);
    #[cold]
    fn find() -> usize {
        let found = os::possible_cpus().max(1);
        CPUS.compare_exchange(0, found, Relaxed, Relaxed).map_or_else(|first| first, |_| found)
    }
    match CPUS.load(Relaxed) {
        0 => find(),
        known => known,
    }
}

/// The CPU that this thread was just running on, always below [`cpus`]. Safe in a signal handler.
#[inline]
pub fn current_cpu() -> usize {
    let cpus = cpus();
    match Area::get().map(|area| area.cpu() as usize) {
        Some(cpu) if cpu < cpus => cpu,
        _ => match os::current_cpu() {
            cpu if cpu < cpus => cpu,
            beyond => beyond % cpus,
        },
    }
}
