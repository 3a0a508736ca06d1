//! Emptying pipes again and again until it is time to stop.
//!
//! Each read ends once the pipe is empty. Unlike hanging up on an endless answer, that leaves no
//! record on the way when recording stops, and a few connections serve any number of CPUs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::progress::Progress;
use crate::endpoint::Endpoint;
use crate::signals;
use crate::sink::Sink;

const CONNECTIONS: usize = 4;
/// A pipe that gave this much is read again at once.
const BUSY: u64 = 128 << 10;
const SHORT_PAUSE: Duration = Duration::from_millis(10);
const LONG_PAUSE: Duration = Duration::from_millis(50);
/// With many idle CPUs the pause grows, which bounds the requests that the program has to answer.
const PAUSE_PER_PIPE: Duration = Duration::from_millis(1);

/// When to stop, besides on a signal or an error.
pub struct Until<'a> {
    /// Where the recording goes. It stops if this is a pipe and its reader leaves.
    pub sink: &'a Sink,
    pub duration: Option<Duration>,
    /// Whether to turn recording off before the last read, so that nothing is left behind.
    pub stops_recording: bool,
}

/// Calls each of `pipes`, which moves what a pipe holds and tells how many bytes that were, until
/// the end and then once more. Meanwhile it calls `each_second`.
pub fn run<P: FnMut() -> Result<u64> + Send>(
    endpoint: &Endpoint,
    mut pipes: Vec<P>,
    until: &Until,
    progress: &mut Progress,
    mut each_second: impl FnMut(),
) -> Result<()> {
    let ending = &AtomicBool::new(false);
    let bytes = progress.bytes();
    let idle_pause = LONG_PAUSE.max(PAUSE_PER_PIPE * pipes.len() as u32);
    let share = pipes.len().div_ceil(CONNECTIONS).max(1);
    let drained = thread::scope(|scope| {
        let count = |len| _ = bytes.fetch_add(len, Ordering::Relaxed);
        let readers: Vec<_> = pipes
            .chunks_mut(share)
            .map(|pipes| scope.spawn(move || poll(pipes, idle_pause, ending, count)))
            .collect();

        let start = Instant::now();
        let mut reported = start;
        let mut outcome = Ok(());
        while outcome.is_ok()
            && signals::received().is_none()
            && until.duration.is_none_or(|duration| start.elapsed() < duration)
            && !readers.iter().any(|reader| reader.is_finished())
        {
            thread::sleep(SHORT_PAUSE);
            outcome = until.sink.check_reader().map_err(Into::into);
            if outcome.is_ok() && reported.elapsed() >= Duration::from_secs(1) {
                outcome = progress.update().map(|()| each_second());
                reported = Instant::now();
            }
        }
        if until.stops_recording {
            outcome = outcome.and_then(|()| Ok(endpoint.write("tracing_on", "0")?));
        }
        ending.store(true, Ordering::Release);
        for reader in readers {
            outcome =
                reader.join().unwrap_or_else(|_| Err(anyhow!("a reader failed"))).and(outcome);
        }
        outcome
    });
    drained.and(progress.finish())
}

fn poll(
    pipes: &mut [impl FnMut() -> Result<u64>],
    idle_pause: Duration,
    ending: &AtomicBool,
    count: impl Fn(u64),
) -> Result<()> {
    let mut due = vec![Instant::now(); pipes.len()];
    loop {
        let last = ending.load(Ordering::Acquire);
        for (pipe, due) in pipes.iter_mut().zip(&mut due) {
            if last || *due <= Instant::now() {
                let len = pipe()?;
                count(len);
                *due = Instant::now()
                    + match len {
                        0 => idle_pause,
                        1..BUSY => SHORT_PAUSE,
                        BUSY.. => Duration::ZERO,
                    };
            }
        }
        match due.iter().min() {
            Some(next) if !last => thread::sleep(next.saturating_duration_since(Instant::now())),
            _ => return Ok(()),
        }
    }
}
