//! What both services know of a request: its random choices, and its fault if it has one.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use tokio::sync::watch;

use crate::fault::{Fault, Kind, Place};

pub type Reply = Result<(), &'static str>;

/// The range of a backend's usual time to answer, in microseconds.
const USUAL_MICROS: std::ops::Range<u64> = 100..400;
/// A time limit that no request meets by chance.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Request {
    pub id: usize,
    /// The value by which the root is split, so that trials can run at the same time.
    pub label: usize,
    pub fault: Option<Fault>,
    pub random: Mutex<Rng>,
    /// Dropped when the request and its tasks have ended, or when it hangs.
    pub unsettled: Mutex<Option<std::sync::mpsc::Sender<()>>>,
    /// It is closed when the results have been read, which ends the hangs.
    pub trial: watch::Receiver<()>,
    /// Notified when the request has reached a backend that does not answer.
    pub is_stuck: tokio::sync::Notify,
}

pub type Shared = Arc<Request>;

impl Request {
    /// The kind and size of the fault that this request has at `place`.
    pub fn fault_at(&self, place: Place) -> Option<(Kind, Duration)> {
        self.fault.filter(|fault| fault.place == place).map(|fault| (fault.kind, fault.size))
    }

    pub fn pick(&self, range: std::ops::Range<u64>) -> u64 {
        self.random.lock().unwrap().u64(range)
    }

    pub fn usual_latency(&self) -> Duration {
        Duration::from_micros(self.pick(USUAL_MICROS))
    }

    /// How many times to make the call at `place`, which is usually once.
    pub fn rows(&self, place: Place) -> u64 {
        match self.fault_at(place) {
            Some((Kind::ManyQueries, size)) => size.as_micros() as u64 / USUAL_MICROS.end,
            _ => 1,
        }
    }

    /// The pauses between the tries at `place`. All tries but the last fail.
    pub fn backoffs(&self, place: Place) -> Vec<Duration> {
        let Some((Kind::Retries, size)) = self.fault_at(place) else { return Vec::new() };
        let failures = self.pick(1..5) as u32;
        (0..failures).map(|nth| size * (1 << nth) / ((1 << failures) - 1)).collect()
    }

    /// Computes for a few microseconds, and has the faults that any function can have.
    pub fn compute(&self, place: Place) -> Reply {
        (0..self.pick(100..1000)).for_each(|it| _ = std::hint::black_box(it));
        match self.fault_at(place) {
            Some((Kind::Blocking, size)) => std::thread::sleep(size),
            Some((Kind::Error, _)) => return Err("invalid data"),
            // Unlike `panic!`, this prints nothing.
            Some((Kind::Panic, _)) => std::panic::resume_unwind(Box::new("planted")),
            _ => {}
        }
        Ok(())
    }

    /// Waits until the trial is over, and does not keep it from reading its results.
    pub async fn hang(&self) {
        self.unsettled.lock().unwrap().take();
        _ = self.trial.clone().changed().await;
    }
}

/// One try of a call to a backend.
#[derive(Clone, Copy)]
pub struct Attempt {
    pub place: Place,
    pub is_refused: bool,
}
