//! The wakeup tracers' waker, which notes the time and passes the wake on.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use super::Begun;
use crate::hook::measure::latency::worst::Place;
use crate::hook::plan::{self, Plan};
use crate::state::site::SiteId;
use crate::state::tracer::LatencyKind;
use crate::state::{clock, thread};

/// What an outermost async call keeps while its wakes are watched.
pub(in crate::hook) struct TimingWaker {
    wait: Arc<Wait>,
    /// Weak between polls. Some executors drop a task when its last waker goes, and a task that
    /// held its own would never be dropped.
    noting: Weak<Noting>,
    /// `noting`, for the poll that is open.
    waker: Option<Waker>,
}

/// A call's wait for its next poll.
struct Wait {
    site: SiteId,
    /// Ticks at the first wake since the last poll began, or zero.
    woken_at: AtomicU64,
    woken_by: AtomicU32,
}

struct Noting {
    executors: Waker,
    wait: Arc<Wait>,
}

impl Wait {
    fn begun(&self, ticks: u64, tid: u32) -> Begun {
        Begun { stretch: LatencyKind::Wakeup, place: Place::Function(self.site), ticks, tid }
    }

    fn watchers(&self, plan: &Plan) -> u32 {
        plan.site(self.site).map_or(0, |site| site.polls) & plan.seeking(LatencyKind::Wakeup)
    }

    fn begin(&self) {
        let _suppressed = thread::suppress_mcount();
        if let Some(plan) = plan::current().filter(|_| self.woken_at.load(Relaxed) == 0) {
            let (now, tid) = (clock::ticks().max(1), plan.thread().tid());
            self.woken_by.store(tid, Relaxed);
            if self.woken_at.compare_exchange(0, now, AcqRel, Relaxed).is_ok() {
                self.begun(now, tid).announce(self.watchers(&plan));
            }
        }
    }

    fn end(&self) {
        if let (woken_at @ 1.., Some(plan)) = (self.woken_at.swap(0, Acquire), plan::current()) {
            let wait = self.begun(woken_at, self.woken_by.load(Relaxed));
            wait.end(&plan, plan.thread(), self.watchers(&plan), clock::ticks(), None);
        }
    }
}

impl Wake for Noting {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.wait.begin();
        self.executors.wake_by_ref();
    }
}

impl TimingWaker {
    pub fn new(site: SiteId) -> Self {
        let wait = Wait { site, woken_at: AtomicU64::new(0), woken_by: AtomicU32::new(0) };
        Self { wait: Arc::new(wait), noting: Weak::new(), waker: None }
    }

    /// Gives the waker to poll with. A poll may ask several times, once for each of its awaits;
    /// the first ends the wait since the wake.
    pub fn polled(&mut self, executors: &Waker) -> &Waker {
        if self.waker.is_none() {
            self.wait.end();
        }
        let known = self.noting.upgrade().filter(|noting| noting.executors.will_wake(executors));
        let noting = known.unwrap_or_else(|| {
            Arc::new(Noting { executors: executors.clone(), wait: self.wait.clone() })
        });
        self.noting = Arc::downgrade(&noting);
        self.waker.insert(noting.into())
    }

    pub fn poll_is_over(&mut self) {
        self.waker = None;
    }
}
