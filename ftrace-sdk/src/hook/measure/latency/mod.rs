//! The hooks of the latency tracers, which time intervals and keep the longest.
//!
//! These tracers record function entries all the time. A hook that finds a new worst case only
//! notes it and wakes the background worker, which copies its records out of the ring. Swapping
//! buffers, as the kernel does, would cut short every longer interval that was under way.

pub mod events;
pub mod wake;
pub mod worst;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use self::events::LatencyEvent;
use self::worst::{Case, CodeLocation, Worst};
use crate::hook::plan::Plan;
use crate::record::encode::{self, Tag};
use crate::state::buffer::{self, RecordWriter};
use crate::state::clock;
use crate::state::site::SiteId;
use crate::state::thread::{Frame, Meter, Thread};
use crate::sys::{self, Policy};
use crate::value::{ARGUMENT_TEXT, Encoder, Value};

/// A kind of interval that a latency tracer measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LatencyKind {
    /// From waking an outermost async call to its next poll.
    Wakeup,
    /// One poll of an outermost async call.
    Poll,
    /// The life of a [`Critical`](crate::Critical).
    Section,
}

/// Where hooks report the worst cases of one instance's latency tracer.
pub struct LatencyTarget {
    /// Ticks when the tracer was enabled. Intervals that started earlier are ignored.
    pub since: u64,
    pub worst: Arc<Worst>,
    pub keeper: crate::state::worker::Waker,
}

/// An interval that has started and not yet ended.
#[derive(Clone, Copy)]
pub struct Interval {
    pub kind: LatencyKind,
    pub location: CodeLocation,
    pub ticks: u64,
    pub tid: u32,
}

impl Interval {
    fn record(&self, writer: RecordWriter, tid: u32, latency: Option<u64>) -> Option<u64> {
        let events = match self.kind {
            LatencyKind::Wakeup => [LatencyEvent::Waking, LatencyEvent::Wakeup],
            LatencyKind::Poll => [LatencyEvent::PollBegin, LatencyEvent::PollEnd],
            LatencyKind::Section => [LatencyEvent::SectionBegin, LatencyEvent::SectionEnd],
        };
        let id = events[usize::from(latency.is_some())].id()?;
        let mut values = Encoder::new(2, ARGUMENT_TEXT);
        values.display(&self.location);
        if let Some(ticks) = latency {
            values.value(Value::Unsigned(clock::nanos_in(ticks)));
        }
        writer.try_write_with(encode::event(Tag::new(tid), id), values.encoded()).ok()
    }

    /// Records the interval's start in the instances of `mask`.
    #[inline(never)]
    pub fn record_start(&self, mask: u32) {
        buffer::each(mask).for_each(|(_, buffer)| {
            _ = self.record(buffer.writer().at(self.ticks), self.tid, None)
        });
    }

    /// Ends the interval at `now`, for those instances of `mask` that measure its kind.
    #[inline(never)]
    pub fn end(
        &self,
        plan: &Plan,
        thread: &Thread,
        mask: u32,
        now: u64,
        slowest: Option<(SiteId, u64)>,
    ) {
        let (ticks, tid) = (now.saturating_sub(self.ticks), thread.tid());
        for (slot, buffer) in buffer::each(mask & plan.measuring(self.kind)) {
            let instance = &plan.instances[slot];
            let Some(LatencyTarget { since, worst, keeper }) = &instance.latency_target else {
                continue;
            };
            let is_case = worst.is_beaten_by(ticks, instance.threshold)
                && self.ticks >= *since
                && instance.threads.admits(tid)
                && buffer.ring.is_on()
                && (instance.tracer.policy == Policy::Normal
                    || sys::scheduler::policy() >= instance.tracer.policy);
            if !is_case {
                continue;
            }
            let (writer, clock) = (buffer.writer().at(now), buffer.clock());
            let mut end = self.record(writer, tid, Some(ticks)).unwrap_or_else(|| clock.now());
            if self.kind == LatencyKind::Section {
                // The stack shows who held the section. The thread records nothing else meanwhile.
                writer.write_stack(Tag::new(tid));
                end = clock.now();
            }
            let stamps = [clock.stamp_at(self.ticks), end];
            let (kind, location, cpu) = (self.kind, self.location, ftrace_ring::current_cpu());
            let case = Case { kind, location, ticks, tids: [self.tid, tid], cpu, stamps, slowest };
            sys::keeping_errno(|| {
                worst.offer(case, instance.threshold);
                keeper.wake();
            });
        }
    }
}

/// Called at the start of a poll that is the outermost for the instances of `mask`.
#[inline(never)]
pub(in crate::hook) fn poll_begins(thread: &Thread, site: SiteId, mask: u32, now: u64) {
    if thread.polling.load(Relaxed) == mask {
        thread.slowest.iter().for_each(|word| word.store(0, Relaxed));
    }
    Interval {
        kind: LatencyKind::Poll,
        location: CodeLocation::Function(site),
        ticks: now,
        tid: thread.tid(),
    }
    .record_start(mask);
}

/// Called at the end of the innermost call, if that is a timed poll or lies inside one.
#[inline(never)]
pub(in crate::hook) fn call_ends(
    plan: &Plan,
    thread: &Thread,
    frame: &Frame,
    site: SiteId,
    now: u64,
) {
    let (start, [slowest_site, slowest_ticks]) = (frame.start.load(Relaxed), &thread.slowest);
    let own = thread.self_time(frame, Meter::Latency, now.saturating_sub(start));
    if own > slowest_ticks.load(Relaxed) {
        slowest_ticks.store(own, Relaxed);
        slowest_site.store(site.0.into(), Relaxed);
    }
    let outermost_for = thread.polling_since(frame);
    if outermost_for != 0 {
        let slowest =
            Some((SiteId(slowest_site.load(Relaxed) as u32), slowest_ticks.load(Relaxed)));
        let poll = Interval {
            kind: LatencyKind::Poll,
            location: CodeLocation::Function(site),
            ticks: start,
            tid: thread.tid(),
        };
        // Wakeup tracers record every poll's end, to show what ran while a call waited. The poll
        // may have interval before the wait did.
        for (_, buffer) in buffer::each(outermost_for & plan.measuring(LatencyKind::Wakeup)) {
            poll.record(buffer.writer().at(now), poll.tid, Some(now.saturating_sub(start)));
        }
        poll.end(plan, thread, outermost_for, now, slowest);
    }
}
