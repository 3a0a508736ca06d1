//! The worst case that an instance's latency tracer has seen.

use std::fmt;
use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::state::bounded_mutex::BoundedMutex;
use crate::state::site::{self, SiteId};
use crate::state::tracer::LatencyKind;

/// Where in the program a stretch is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Function(SiteId),
    Source(&'static Location<'static>),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function(id) => f.write_str(site::get(*id).map_or("?", |listed| listed.name)),
            Self::Source(location) => write!(f, "{}:{}", location.file(), location.line()),
        }
    }
}

/// One stretch that has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Case {
    pub stretch: LatencyKind,
    pub place: Place,
    pub ticks: u64,
    /// The threads on which it began and ended.
    pub tids: [u32; 2],
    pub cpu: usize,
    /// The buffer's stamps at its beginning and its end.
    pub stamps: [u64; 2],
    /// In a poll, the call with the most time of its own, and that time in ticks.
    pub slowest: Option<(SiteId, u64)>,
}

/// Shared by the hooks that find cases and the thread that keeps their records.
pub struct Worst {
    /// `tracing_max_latency`, in ticks.
    pub max: AtomicU64,
    pub case: BoundedMutex<Option<Case>>,
}

impl Default for Worst {
    fn default() -> Self {
        Self { max: AtomicU64::new(0), case: BoundedMutex::new(None) }
    }
}

impl Worst {
    /// With a threshold, every stretch that reaches it counts, and the latest is kept.
    #[inline]
    pub fn is_beaten_by(&self, ticks: u64, threshold: u64) -> bool {
        if threshold == 0 { ticks > self.max.load(Relaxed) } else { ticks >= threshold }
    }

    /// Makes `case` the worst, unless another thread has just found a worse one.
    pub fn offer(&self, case: Case, threshold: u64) {
        let held = self.case.lock_now();
        let is_worst = self.max.fetch_max(case.ticks, Relaxed) < case.ticks;
        if let Some(mut held) = held.filter(|_| is_worst || threshold != 0) {
            *held = Some(case);
        }
    }
}
