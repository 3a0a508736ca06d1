//! The worst case that an instance's latency tracer has seen.

use std::fmt;
use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::LatencyKind;
use crate::state::bounded_mutex::BoundedMutex;
use crate::state::site::{self, SiteId};

/// The function or source line that an interval belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CodeLocation {
    Function(SiteId),
    Line(&'static Location<'static>),
}

impl fmt::Display for CodeLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function(id) => f.write_str(site::get(*id).map_or("?", |listed| listed.name)),
            Self::Line(location) => write!(f, "{}:{}", location.file(), location.line()),
        }
    }
}

/// An interval that has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Case {
    pub kind: LatencyKind,
    pub location: CodeLocation,
    pub ticks: u64,
    /// The threads on which it began and ended.
    pub tids: [u32; 2],
    pub cpu: usize,
    /// The buffer's timestamps at its start and its end.
    pub stamps: [u64; 2],
    /// For a poll: the call in it with the most self time, and that time in ticks.
    pub slowest: Option<(SiteId, u64)>,
}

/// The worst case so far. Hooks write it, and the background worker reads it to copy its records.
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
    /// With a threshold, every interval that reaches it counts, and the latest is kept.
    #[inline]
    pub fn is_beaten_by(&self, ticks: u64, threshold: u64) -> bool {
        if threshold == 0 { ticks > self.max.load(Relaxed) } else { ticks >= threshold }
    }

    /// Makes `case` the worst, unless another thread has just found a worse one.
    pub fn offer(&self, case: Case, threshold: u64) {
        let held = self.case.lock_spinning();
        let is_worst = self.max.fetch_max(case.ticks, Relaxed) < case.ticks;
        if let Some(mut held) = held.filter(|_| is_worst || threshold != 0) {
            *held = Some(case);
        }
    }
}
