//! For the benchmark of a service: stops all tracing for a moment, unknown to the background jobs.
//!
//! Writing 0 to `ftrace_enabled` would not do. It makes the governor unmute every function, and the
//! jobs would go on running.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use super::control;
use crate::error::Result;
use crate::state::worker::{Job, Next};
use crate::{mcount, sys};

/// The length of all past pauses, and the process's CPU time in them.
static WALL_NANOS: AtomicU64 = AtomicU64::new(0);
static CPU_NANOS: AtomicU64 = AtomicU64::new(0);

/// The time and the process's CPU time, as if both had stood still in every pause.
pub(super) fn without_pauses((now, cpu): (Instant, Option<u64>)) -> (Instant, Option<u64>) {
    let paused = Duration::from_nanos(WALL_NANOS.load(Relaxed));
    (
        now.checked_sub(paused).unwrap_or(now),
        cpu.map(|cpu| cpu.saturating_sub(CPU_NANOS.load(Relaxed))),
    )
}

/// While this exists, every site is off and the background worker runs no job.
pub struct Pause {
    /// The worker waits here twice: to say that it has stopped, and to be let go.
    meeting: Arc<Barrier>,
    _job: Job,
    began: Instant,
    cpu_at_start: u64,
}

impl Pause {
    /// Returns once the pause has begun. There must be no other, and no setting may be changed
    /// until it ends.
    ///
    /// # Errors
    /// If the worker cannot be started.
    pub fn begin() -> Result<Self> {
        let _suppressed = crate::state::thread::suppress_mcount();
        let meeting = Arc::new(Barrier::new(2));
        let for_worker = meeting.clone();
        // Jobs run one at a time, so this one holds up all others.
        let job = Job::start(move || {
            for_worker.wait();
            for_worker.wait();
            Next::default()
        })?;
        meeting.wait();
        switch_sites(false);
        Ok(Self { meeting, _job: job, began: Instant::now(), cpu_at_start: cpu_nanos() })
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        let _suppressed = crate::state::thread::suppress_mcount();
        switch_sites(true);
        WALL_NANOS.fetch_add(self.began.elapsed().as_nanos() as u64, Relaxed);
        CPU_NANOS.fetch_add(cpu_nanos().saturating_sub(self.cpu_at_start), Relaxed);
        self.meeting.wait();
    }
}

fn cpu_nanos() -> u64 {
    sys::process_cpu_nanos().unwrap_or(0)
}

/// Publishes the plan alone, so that the governor is not told.
fn switch_sites(on: bool) {
    let mut control = control();
    control.ftrace_enabled = on;
    control.compile().publish();
    mcount::patch();
}
