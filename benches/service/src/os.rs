//! This process's threads and their CPU time, and a signal for a child.

#![allow(unsafe_code)]

use std::io;
use std::process::Child;

/// The name of the runtime's threads.
pub const SERVING: &str = "serving";

/// The threads of this process, apart from the main thread, which does the measuring.
#[derive(Default, PartialEq)]
pub struct Threads {
    serving: Vec<u32>,
    /// All others: those that a tracer has started.
    background: Vec<u32>,
}

impl Threads {
    pub fn list() -> io::Result<Self> {
        let mut threads = Self::default();
        for entry in std::fs::read_dir("/proc/self/task")? {
            let entry = entry?;
            let id = entry.file_name().to_string_lossy().parse().map_err(io::Error::other)?;
            if std::fs::read_to_string(entry.path().join("comm"))?.trim() == SERVING {
                threads.serving.push(id);
            } else if id != std::process::id() {
                threads.background.push(id);
            }
        }
        Ok(threads)
    }

    pub fn serving_nanos(&self) -> io::Result<u64> {
        self.serving.iter().copied().map(cpu_nanos).sum()
    }

    pub fn background_nanos(&self) -> io::Result<u64> {
        self.background.iter().copied().map(cpu_nanos).sum()
    }
}

/// A thread's CPU time, user and system. Its own clock is exact while it runs, whereas the
/// process's clock and the files in /proc can be a whole scheduler tick behind.
#[cfg(target_os = "linux")]
fn cpu_nanos(thread: u32) -> io::Result<u64> {
    /// The low bits of a clock's id that mean "the scheduler's clock, of one thread".
    const THREAD_CLOCK: libc::clockid_t = 6;
    let clock = !(thread as libc::clockid_t) << 3 | THREAD_CLOCK;
    // SAFETY: a `timespec` is plain integers.
    let mut time: libc::timespec = unsafe { std::mem::zeroed() };
    // SAFETY: `time` can be written.
    if unsafe { libc::clock_gettime(clock, &mut time) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// Does to `child` what Ctrl-C would. It must not have been waited for.
#[cfg(target_os = "linux")]
pub fn interrupt(child: &Child) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGINT) };
}

#[cfg(not(target_os = "linux"))]
fn cpu_nanos(_: u32) -> io::Result<u64> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(target_os = "linux"))]
pub fn interrupt(_: &Child) {}
