//! What readers remember about the process from one read to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use ftrace_format::Program;
use ftrace_format::time::{self, WallReading};

use crate::state::clock::Clock;

/// A new reading of the wall clock is kept if the older ones miss it by this many nanoseconds.
const MAX_DRIFT: u64 = 500_000;
/// At this many readings of one clock, every other one of the older half is dropped.
const MAX_READINGS: usize = 256;
/// Callers beyond this many have no name in raw pages that were streamed.
const MAX_CALLERS: usize = 1 << 16;

pub struct Remembered {
    /// Found once, as the executable may be replaced while it runs.
    program: Option<Program>,
    /// By the clock's number.
    wall_readings: BTreeMap<u8, Vec<WallReading>>,
    streamed_callers: BTreeSet<String>,
}

fn lock() -> MutexGuard<'static, Remembered> {
    static REMEMBERED: Mutex<Remembered> = Mutex::new(Remembered {
        program: None,
        wall_readings: BTreeMap::new(),
        streamed_callers: BTreeSet::new(),
    });
    REMEMBERED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Holds this module's lock across a fork, so that the child can read traces.
pub struct ForkGuard {
    _remembered: MutexGuard<'static, Remembered>,
}

impl ForkGuard {
    pub fn take() -> Self {
        Self { _remembered: lock() }
    }
}

pub fn program() -> Program {
    let mut program = lock().program.get_or_insert_with(describe_program).clone();
    program.pid = std::process::id();
    program
}

fn describe_program() -> Program {
    let (mut program, path) = (Program::default(), std::env::current_exe().unwrap_or_default());
    program.name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    program.build_id.extend(crate::sys::stack::build_id().unwrap_or_default());
    program.cpus = ftrace_ring::cpus();
    program.sdk_version = env!("CARGO_PKG_VERSION").to_owned();
    program
}

/// Readings of `clock` beside the wall clock, up to now. They change only when the two have
/// drifted apart, so a record usually shows the same UTC every time that it is read.
pub fn wall_readings(clock: Clock) -> Vec<WallReading> {
    let timebase = clock.timebase();
    if !timebase.tells_time() {
        return Vec::new();
    }
    // The closest pair of a few tries, as the thread may be preempted during one.
    let read = |_| {
        let before = clock.now();
        let utc =
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        (clock.now().wrapping_sub(before), WallReading { time: timebase.time(before), utc })
    };
    let mut remembered = lock();
    let readings = remembered.wall_readings.entry(clock as u8).or_default();
    if let Some((_, now)) = (0..3).map(read).min()
        && time::utc(readings, now.time).is_none_or(|utc| utc.0.abs_diff(now.utc) > MAX_DRIFT)
    {
        if readings.len() >= MAX_READINGS {
            let mut indexes = 0..;
            readings
                .retain(|_| indexes.next().is_some_and(|at| at % 2 == 0 || at > MAX_READINGS / 2));
        }
        readings.push(now);
        readings.sort_unstable();
    }
    readings.clone()
}

/// Remembers functions in stack traces that went out as raw pages, for the header of `trace.dat`.
pub fn note_streamed_callers(callers: BTreeSet<String>) {
    let all = &mut lock().streamed_callers;
    all.extend(callers.into_iter().take(MAX_CALLERS.saturating_sub(all.len())));
}

pub fn streamed_callers() -> Vec<String> {
    lock().streamed_callers.iter().cloned().collect()
}
