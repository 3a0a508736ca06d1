//! After Ctrl-C, aborts requests that the program does not answer, for example if it is stopped.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use ureq::Agent;

use crate::signals;

/// After a signal, how long the program may leave every request unanswered.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub struct Watchdog(Arc<Activity>);

#[derive(Default)]
struct Activity {
    /// How many threads are waiting for the program now.
    waiting: AtomicUsize,
    /// Set whenever one of those waits ends.
    has_progressed: AtomicBool,
    has_fired: AtomicBool,
}

impl Watchdog {
    /// Does nothing in a command that does not catch signals, since a signal simply kills it.
    pub fn start(agent: &Agent) -> io::Result<Self> {
        let watchdog = Self::default();
        if signals::are_caught() {
            let (watchdog, agent) = (watchdog.clone(), agent.clone());
            thread::Builder::new().spawn(move || {
                watchdog.0.wait_for_silence();
                watchdog.fire(agent);
            })?;
        }
        Ok(watchdog)
    }

    /// Closes all of `agent`'s connections.
    pub fn fire(&self, agent: Agent) {
        self.0.has_fired.store(true, Relaxed);
        agent.shutdown();
    }

    /// Runs `wait`, which blocks until the program sends something.
    pub fn watch<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.0.waiting.fetch_add(1, Relaxed);
        let result = wait();
        self.0.waiting.fetch_sub(1, Relaxed);
        self.0.has_progressed.store(true, Relaxed);
        result
    }

    pub fn watch_reads<R: Read>(&self, reader: R) -> Watched<R> {
        Watched { reader, watchdog: self.clone() }
    }

    /// Whether it has closed the connections. Every later request fails at once.
    pub fn has_fired(&self) -> bool {
        self.0.has_fired.load(Relaxed)
    }
}

impl Activity {
    /// Returns once a signal has been followed by [`GRACE`] without progress, or by another signal.
    fn wait_for_silence(&self) {
        let mut silent_since = Instant::now();
        loop {
            thread::sleep(signals::POLL);
            let is_silent =
                !self.has_progressed.swap(false, Relaxed) && self.waiting.load(Relaxed) > 0;
            match signals::received() {
                Some(received) if received.is_repeated => return,
                Some(_) if is_silent && silent_since.elapsed() > GRACE => return,
                Some(_) if is_silent => {}
                _ => silent_since = Instant::now(),
            }
        }
    }
}

pub struct Watched<R> {
    reader: R,
    watchdog: Watchdog,
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.watchdog.watch(|| self.reader.read(buffer))
    }
}
