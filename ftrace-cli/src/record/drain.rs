//! Moves records from a program's pipe to a file, until it is time to stop.
//!
//! The connection is never simply closed, since records on their way would be lost. Text is read
//! in repeated requests, each of which ends when the pipe is empty. A capture is one long response,
//! which the program finishes when it is asked to.

use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use super::progress::Progress;
use crate::endpoint::Endpoint;
use crate::signals;
use crate::sink::Sink;

pub const CAPTURE_PIPE: &str = "trace_pipe.ftrace";

/// After a request that gave this many bytes of text, the next one follows at once.
const BUSY: u64 = 128 << 10;
const SHORT_PAUSE: Duration = Duration::from_millis(10);
const LONG_PAUSE: Duration = Duration::from_millis(50);
/// How long the reader may go on after the request to finish has failed.
const READER_GRACE: Duration = Duration::from_secs(1);

/// One recording. It stops on a signal, on an error, or after `duration`.
pub struct Drain<'a> {
    pub endpoint: &'a Endpoint,
    /// The recording also stops if this is a pipe and its reader leaves.
    pub sink: &'a Sink,
    pub duration: Option<Duration>,
    /// Whether to turn recording off before the last read, so that no record is left behind.
    pub stops_recording: bool,
}

impl Drain<'_> {
    pub fn text(&self, progress: &mut Progress) -> Result<()> {
        let read = |is_ending: &AtomicBool| loop {
            let is_last = is_ending.load(Ordering::Acquire);
            match self.endpoint.copy("trace_pipe", &mut { self.sink })? {
                _ if is_last => return Ok(()),
                0 => thread::sleep(LONG_PAUSE),
                1..BUSY => thread::sleep(SHORT_PAUSE),
                BUSY.. => {}
            }
        };
        self.run(read, None, progress)
    }

    /// `body` is the open [`CAPTURE_PIPE`].
    pub fn capture(&self, body: impl Read + Send, progress: &mut Progress) -> Result<()> {
        let read = |is_ending: &AtomicBool| {
            self.endpoint.copy_body(body, &mut { self.sink })?;
            ensure!(
                is_ending.load(Ordering::Acquire),
                "the program ended the stream: it was reset, its trace_clock was changed, or \
                 another client wrote to {CAPTURE_PIPE}"
            );
            Ok(())
        };
        self.run(read, Some(CAPTURE_PIPE), progress)
    }

    /// Runs `read` on a thread. To end it, this sets its flag and writes to `file_to_finish`.
    fn run(
        &self,
        read: impl FnOnce(&AtomicBool) -> Result<()> + Send,
        file_to_finish: Option<&str>,
        progress: &mut Progress,
    ) -> Result<()> {
        let is_ending = &AtomicBool::new(false);
        let drained = thread::scope(|scope| {
            let reader = thread::Builder::new().spawn_scoped(scope, move || read(is_ending))?;
            let mut outcome = self.wait_for_end(&reader, progress);
            if self.stops_recording {
                outcome = outcome.and_then(|()| Ok(self.endpoint.write("tracing_on", "0")?));
            }
            is_ending.store(true, Ordering::Release);
            if let Some(file) = file_to_finish.filter(|_| !reader.is_finished())
                && let Err(error) = self.endpoint.write(file, "finish")
            {
                self.abandon(&reader);
                outcome = outcome.and(Err(error.into()));
            }
            reader.join().unwrap_or_else(|_| Err(anyhow!("the reader panicked"))).and(outcome)
        });
        drained.and(progress.finish())
    }

    fn wait_for_end<T>(&self, reader: &ScopedJoinHandle<T>, progress: &mut Progress) -> Result<()> {
        let start = Instant::now();
        let mut reported = start;
        while signals::received().is_none()
            && self.duration.is_none_or(|duration| start.elapsed() < duration)
            && !reader.is_finished()
        {
            thread::sleep(SHORT_PAUSE);
            self.sink.check_reader()?;
            if reported.elapsed() >= Duration::from_secs(1) {
                progress.update(self.sink.written())?;
                reported = Instant::now();
            }
        }
        Ok(())
    }

    /// Lets the reader save what has already arrived, and then disconnects it.
    fn abandon<T>(&self, reader: &ScopedJoinHandle<T>) {
        let start = Instant::now();
        while !reader.is_finished() && start.elapsed() < READER_GRACE {
            thread::sleep(SHORT_PAUSE);
        }
        if !reader.is_finished() {
            self.endpoint.disconnect();
        }
    }
}
