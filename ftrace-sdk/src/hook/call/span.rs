//! Spans: async calls whose polls another library opens and closes, on any threads, in any order.
//!
//! No exit is known to be the last, so each one suspends the call, and an extra poll at the span's
//! close ends it. This hook may allocate.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::panicking;

use super::Call;
use super::progress::Extras;
use crate::hook::path::frame::{self, Token};
use crate::hook::path::top_only;
use crate::hook::plan;
use crate::record::End;
use crate::state::clock;
use crate::state::site::{Path, Site, UNLINKED};
use crate::state::thread::{self, Thread};

/// Whether a span that has no call could need one.
#[inline]
pub fn is_any_site_on() -> bool {
    plan::ANY_SITE_ON.load(Relaxed)
}

/// The call of one span at a time. It keeps its memory for the next, which then allocates nothing.
pub struct SpanCall {
    call: Call,
    /// Whether its first poll is yet to come.
    is_new: bool,
    has_panicked: bool,
    /// The encoded arguments.
    args: Vec<u32>,
    visits: Vec<Visit>,
    times: Times,
}

/// A span's times, in ticks. The sum of its polls would be wrong: threads can be inside it at once,
/// and a guard can outlive the call that it was made in, whose exit ends the poll early.
#[derive(Default)]
struct Times {
    /// The first entry.
    start: u64,
    entries: u32,
    /// How many threads are inside, and since when any has been.
    inside: u32,
    since: u64,
    /// The time for which at least one thread was inside, up to `since`.
    busy: u64,
}

impl Times {
    fn enter(&mut self, now: u64) {
        if self.entries == 0 {
            self.start = now;
        }
        if self.inside == 0 {
            self.since = now;
        }
        self.entries = self.entries.saturating_add(1);
        self.inside += 1;
    }

    fn exit(&mut self, now: u64) {
        self.inside -= 1;
        self.busy = self.busy.saturating_add(frame::duration(self.since, now));
        self.since = self.since.max(now);
    }
}

/// A thread that is inside the span.
struct Visit {
    thread: &'static Thread,
    token: Token,
    /// The poll's start. It tells the poll's frame from a later frame of the same site and depth.
    start: Option<u64>,
    /// How often the thread has entered the span again while inside. These are not separate polls.
    nested: usize,
    was_panicking: bool,
}

fn start_of(thread: &Thread, token: Token) -> Option<u64> {
    let frame = thread.open_frames().get(token.level().height())?;
    (frame.state.load(Relaxed) == token.state().0).then(|| frame.start.load(Relaxed))
}

/// Whether anything would look at the arguments of a call of `site` here and now.
pub fn wants_args(site: &Site) -> bool {
    !site.info.args.is_empty() && site.state().is_some_and(top_only::wants_values)
}

impl Default for SpanCall {
    fn default() -> Self {
        let (is_new, has_panicked, args, visits, times) = Default::default();
        Self { call: Call::unopened(&UNLINKED), is_new, has_panicked, args, visits, times }
    }
}

impl SpanCall {
    /// Makes this the call of another span. `is_new` is false for one that was created while its
    /// site was off. `args` are encoded.
    #[inline]
    pub fn start(&mut self, site: &'static Site, is_new: bool, args: &[u32]) {
        self.call = Call::unopened(site);
        (self.is_new, self.has_panicked, self.times) = (is_new, false, Times::default());
        self.visits.clear();
        self.set_args(args);
    }

    pub fn site(&self) -> &'static Site {
        self.call.site
    }

    pub fn args(&self) -> &[u32] {
        &self.args
    }

    /// A condition at the call's end sees the last that were set.
    #[inline]
    pub fn set_args(&mut self, args: &[u32]) {
        self.args.clear();
        self.args.extend_from_slice(args);
    }

    pub fn enter(&mut self) {
        let Some(thread) = thread::current() else { return };
        if let Some(index) = self.visit_of(thread) {
            self.visits[index].nested += 1;
            return;
        }
        self.open_poll();
        let token = std::mem::take(&mut self.call.token);
        if token != Token::NONE {
            let (start, was_panicking) = (start_of(thread, token), panicking());
            if !token.state().is_untimed() {
                self.times.enter(start.unwrap_or_else(clock::ticks));
            }
            self.visits.push(Visit { thread, token, start, nested: 0, was_panicking });
        }
    }

    pub fn exit(&mut self) {
        let Some(index) = thread::existing().and_then(|thread| self.visit_of(thread)) else {
            return;
        };
        if let Some(nested) = self.visits[index].nested.checked_sub(1) {
            self.visits[index].nested = nested;
            return;
        }
        let visit = self.visits.swap_remove(index);
        self.has_panicked |= panicking() && !visit.was_panicking;
        let busy = self.call.progress.busy();
        // An outer call that was left first has ended this poll already.
        if start_of(visit.thread, visit.token) == visit.start {
            self.call.token = visit.token;
            self.call.close_poll(End::Pending);
        }
        if !visit.token.state().is_untimed() {
            // A poll that was closed just now gives the time, which saves reading the clock.
            let duration = self.call.progress.busy() - busy;
            let end =
                visit.start.filter(|_| duration != 0).map(|start| start.saturating_add(duration));
            self.times.exit(end.unwrap_or_else(clock::ticks));
        }
    }

    pub fn close(&mut self) {
        self.open_poll();
        if self.call.token != Token::NONE {
            if self.call.token.state().is(Path::General) {
                self.call.progress.extras = Extras::keeping(&self.args);
            }
            self.call.progress.set_sums(self.times.start, self.times.busy, self.times.entries);
            self.call.close_poll(if self.has_panicked { End::Panicked } else { End::Returned });
        }
        // Takes the call off the list of open calls.
        self.call = Call::unopened(self.call.site);
    }

    fn visit_of(&self, thread: &Thread) -> Option<usize> {
        self.visits.iter().position(|visit| std::ptr::eq(visit.thread, thread))
    }

    fn open_poll(&mut self) {
        let is_first = std::mem::take(&mut self.is_new);
        let state = if is_first { self.call.site.state() } else { self.call.state_to_resume() };
        let Some(state) = state else { return };
        if is_first && !self.args.is_empty() {
            self.call =
                Call::begin_with(self.call.site, |args| args.restore(self.args.iter().copied()));
        } else {
            self.call.open_poll(state, is_first);
        }
    }
}
