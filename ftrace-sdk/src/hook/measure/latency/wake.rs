//! The wakeup tracers' waker, which notes the time and passes the wake on.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use super::worst::CodeLocation;
use super::{Interval, LatencyKind};
use crate::hook::plan::{self, Plan};
use crate::state::site::SiteId;
use crate::state::{clock, thread};

/// Wraps the executor's waker for an outermost async call, while a wakeup tracer times it.
pub(in crate::hook) struct TimingWaker {
    wait: Arc<Wait>,
    /// Weak between polls. Some executor_waker drop a task when its last waker goes, and a task that
    /// held its own would never be dropped.
    wrapper: Weak<Wrapper>,
    /// `wrapper` as a `Waker`, while a poll is open.
    waker: Option<Waker>,
}

/// A call's wait for its next poll.
struct Wait {
    site: SiteId,
    /// Ticks at the first wake since the last poll began, or zero.
    woken_at: AtomicU64,
    woken_by: AtomicU32,
}

struct Wrapper {
    executor_waker: Waker,
    wait: Arc<Wait>,
}

impl Wait {
    fn interval(&self, ticks: u64, tid: u32) -> Interval {
        Interval {
            kind: LatencyKind::Wakeup,
            location: CodeLocation::Function(self.site),
            ticks,
            tid,
        }
    }

    fn watchers(&self, plan: &Plan) -> u32 {
        plan.site(self.site).map_or(0, |site| site.polls) & plan.measuring(LatencyKind::Wakeup)
    }

    fn begin(&self) {
        let _suppressed = thread::suppress_mcount();
        if let Some(plan) = plan::current().filter(|_| self.woken_at.load(Relaxed) == 0) {
            let (now, tid) = (clock::ticks().max(1), plan.thread().tid());
            self.woken_by.store(tid, Relaxed);
            if self.woken_at.compare_exchange(0, now, AcqRel, Relaxed).is_ok() {
                self.interval(now, tid).record_start(self.watchers(&plan));
            }
        }
    }

    fn end(&self) {
        if let (woken_at @ 1.., Some(plan)) = (self.woken_at.swap(0, Acquire), plan::current()) {
            let wait = self.interval(woken_at, self.woken_by.load(Relaxed));
            wait.end(&plan, plan.thread(), self.watchers(&plan), clock::ticks(), None);
        }
    }
}

impl Wake for Wrapper {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.wait.begin();
        self.executor_waker.wake_by_ref();
    }
}

impl TimingWaker {
    pub fn new(site: SiteId) -> Self {
        let wait = Wait { site, woken_at: AtomicU64::new(0), woken_by: AtomicU32::new(0) };
        Self { wait: Arc::new(wait), wrapper: Weak::new(), waker: None }
    }

    /// Returns the waker to poll with. A poll may call this once for each of its awaits; the first
    /// call ends the wait that the wake started.
    pub fn for_poll(&mut self, executor_waker: &Waker) -> &Waker {
        if self.waker.is_none() {
            self.wait.end();
        }
        let known = self
            .wrapper
            .upgrade()
            .filter(|wrapper| wrapper.executor_waker.will_wake(executor_waker));
        let wrapper = known.unwrap_or_else(|| {
            Arc::new(Wrapper { executor_waker: executor_waker.clone(), wait: self.wait.clone() })
        });
        self.wrapper = Arc::downgrade(&wrapper);
        self.waker.insert(wrapper.into())
    }

    pub fn end_poll(&mut self) {
        self.waker = None;
    }
}
