//! The latency tracers' stretches begin and end.
//!
//! These tracers record function entries all the time. A hook that finds a new worst case only
//! notes it and wakes the background worker, which copies its records out of the ring. Swapping
//! buffers, as the kernel does, would cut short every longer stretch that was under way.

pub mod wake;
pub mod worst;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::hook::measure::latency::worst::{Case, Place, Worst};
use crate::hook::plan::Plan;
use crate::record::encode::{self, Tag};
use crate::state::buffer::{self, RecordWriter};
use crate::state::clock;
use crate::state::event::builtin::Own;
use crate::state::site::SiteId;
use crate::state::thread::{Frame, Meter, Thread};
use crate::state::tracer::LatencyKind;
use crate::sys::{self, Policy};
use crate::value::{ARGUMENT_TEXT, Encoder, Value};

/// Where one instance's cases go.
pub struct LatencyTarget {
    /// Ticks when the tracer was chosen. Of what began earlier, the end may have gone unseen.
    pub since: u64,
    pub worst: Arc<Worst>,
    pub keeper: crate::state::worker::Waker,
}

/// A stretch that has begun.
#[derive(Clone, Copy)]
pub struct Begun {
    pub stretch: LatencyKind,
    pub place: Place,
    pub ticks: u64,
    pub tid: u32,
}

impl Begun {
    fn record(&self, writer: RecordWriter, tid: u32, latency: Option<u64>) -> Option<u64> {
        let events = match self.stretch {
            LatencyKind::Wakeup => [Own::Waking, Own::Wakeup],
            LatencyKind::Poll => [Own::PollBegin, Own::PollEnd],
            LatencyKind::Section => [Own::SectionBegin, Own::SectionEnd],
        };
        let id = events[usize::from(latency.is_some())].id()?;
        let mut values = Encoder::new(2, ARGUMENT_TEXT);
        values.display(&self.place);
        if let Some(ticks) = latency {
            values.value(Value::Unsigned(clock::nanos_in(ticks)));
        }
        writer.try_write(values.behind(encode::event(Tag::new(tid), id))).ok()
    }

    /// Records the beginning in the instances of `mask`.
    #[inline(never)]
    pub fn announce(&self, mask: u32) {
        buffer::each(mask).for_each(|(_, buffer)| {
            _ = self.record(buffer.writer().at(self.ticks), self.tid, None)
        });
    }

    /// Ends the stretch at `now` for those instances of `mask` that seek its kind.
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
        for (slot, buffer) in buffer::each(mask & plan.seeking(self.stretch)) {
            let channel = &plan.channels[slot];
            let Some(LatencyTarget { since, worst, keeper }) = &channel.seeker else { continue };
            let is_case = worst.is_beaten_by(ticks, channel.threshold)
                && self.ticks >= *since
                && channel.threads.admits(tid)
                && buffer.ring.is_on()
                && (channel.tracer.policy == Policy::Normal
                    || sys::scheduler::policy() >= channel.tracer.policy);
            if !is_case {
                continue;
            }
            let (writer, clock) = (buffer.writer().at(now), buffer.clock());
            let mut end = self.record(writer, tid, Some(ticks)).unwrap_or_else(|| clock.now());
            if self.stretch == LatencyKind::Section {
                // Tells who held it. The thread records nothing else meanwhile.
                writer.write_stack(Tag::new(tid));
                end = clock.now();
            }
            let stamps = [clock.stamp_at(self.ticks), end];
            let (stretch, place, cpu) = (self.stretch, self.place, ftrace_ring::current_cpu());
            let case = Case { stretch, place, ticks, tids: [self.tid, tid], cpu, stamps, slowest };
            sys::keeping_errno(|| {
                worst.offer(case, channel.threshold);
                keeper.wake();
            });
        }
    }
}

/// A poll begins that is the outermost for the instances of `mask`.
#[inline(never)]
pub(in crate::hook) fn poll_begins(thread: &Thread, site: SiteId, mask: u32, now: u64) {
    if thread.polling.load(Relaxed) == mask {
        thread.slowest.iter().for_each(|word| word.store(0, Relaxed));
    }
    Begun {
        stretch: LatencyKind::Poll,
        place: Place::Function(site),
        ticks: now,
        tid: thread.tid(),
    }
    .announce(mask);
}

/// The innermost call ends, which is a poll or lies inside one.
#[inline(never)]
pub(in crate::hook) fn call_ends(
    plan: &Plan,
    thread: &Thread,
    frame: &Frame,
    site: SiteId,
    now: u64,
) {
    let (start, [slowest_site, slowest_ticks]) = (frame.start.load(Relaxed), &thread.slowest);
    let own = thread.own_time(frame, Meter::Latency, now.saturating_sub(start));
    if own > slowest_ticks.load(Relaxed) {
        slowest_ticks.store(own, Relaxed);
        slowest_site.store(site.0.into(), Relaxed);
    }
    let outermost_for = thread.polling_since(frame);
    if outermost_for != 0 {
        let slowest =
            Some((SiteId(slowest_site.load(Relaxed) as u32), slowest_ticks.load(Relaxed)));
        let poll = Begun {
            stretch: LatencyKind::Poll,
            place: Place::Function(site),
            ticks: start,
            tid: thread.tid(),
        };
        // A wait is explained by the polls that end during it, even those that began before it.
        for (_, buffer) in buffer::each(outermost_for & plan.seeking(LatencyKind::Wakeup)) {
            poll.record(buffer.writer().at(now), poll.tid, Some(now.saturating_sub(start)));
        }
        poll.end(plan, thread, outermost_for, now, slowest);
    }
}
