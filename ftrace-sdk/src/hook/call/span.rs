//! Spans: async calls whose polls another library opens and closes, on any threads, in any order.
//!
//! No exit is known to be the last, so each one suspends the call, and an extra poll at the span's
//! close ends it. This hook may allocate.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::panicking;

use super::Call;
use super::progress::{Extras, new_id};
use crate::hook::path::frame::{self, Token};
use crate::hook::path::general::Opening;
use crate::hook::path::{leaf, top_only};
use crate::hook::plan;
use crate::record::{End, Poll, encode};
use crate::state::buffer::{self, Rseq};
use crate::state::clock;
use crate::state::open_calls::OpenCallSlot;
use crate::state::site::{Path, Site, State, UNLINKED};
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
    /// Whether a poll has been the outermost call while the top instance took those for requests.
    is_request: bool,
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

#[inline(always)]
fn start_of(thread: &Thread, token: Token) -> Option<u64> {
    let frame = thread.open_frames().get(token.level().height())?;
    (frame.state.load(Relaxed) == token.state().0).then(|| frame.start.load(Relaxed))
}

/// Whether anything would look at the arguments of a call of `site` here and now.
#[inline(always)]
pub fn wants_args(site: &Site) -> bool {
    site.arg_count != 0 && site.state().and_then(top_only::thread_wanting_values).is_some()
}

impl Default for SpanCall {
    fn default() -> Self {
        let (is_new, has_panicked, is_request, args, visits, times) = Default::default();
        Self {
            call: Call::unopened(&UNLINKED),
            is_new,
            has_panicked,
            is_request,
            args,
            visits,
            times,
        }
    }
}

impl SpanCall {
    /// Makes this the call of another span. `is_new` is false for one that was created while its
    /// site was off. `args` are encoded.
    #[inline(always)]
    pub fn start(&mut self, site: &'static Site, is_new: bool, args: &[u32]) {
        self.call = Call::unopened(site);
        (self.is_new, self.has_panicked, self.is_request) = (is_new, false, false);
        self.times = Times::default();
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
        let token = self.open_poll(thread);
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
        if let Some(thread) = thread::current() {
            self.call.token = self.open_poll(thread);
            if self.call.token != Token::NONE {
                self.call.progress.set_sums(self.times.start, self.times.busy, self.times.entries);
                if !self.try_end_at_once(thread) {
                    self.end();
                }
            }
        }
        self.call.progress.listing = OpenCallSlot::default();
    }

    /// Ends the call at the time at which its last poll began, which saves reading the clock. False
    /// if its end needs more than a record in the top instance.
    #[inline(always)]
    fn try_end_at_once(&mut self, thread: &Thread) -> bool {
        let Call { token, progress, .. } = &self.call;
        let (state, level) = (token.state(), token.level());
        let is_plain = state.is_without(Path::Graph, leaf::EXIT_WORK)
            && buffer::top().allows_leaf_exit(level.top_depth())
            && progress.is_resumed
            && !self.has_panicked;
        if is_plain {
            let now = thread.frame_at(level).start.load(Relaxed);
            let totals = progress.totals_with(now, 0, End::Returned);
            let (tag, depth) = (thread.tag(), level.top_depth());
            let exit = encode::last_exit(tag, state.id(), depth, 0, End::Returned, totals);
            buffer::top().writer().at(now).write_with(exit, &[]);
            frame::pop(thread, level);
        }
        is_plain
    }

    #[inline(never)]
    fn end(&mut self) {
        if self.call.token.state().is(Path::General) {
            self.call.progress.extras = Extras::keeping(&self.args);
        }
        self.call.close_poll(if self.has_panicked { End::Panicked } else { End::Returned });
    }

    #[inline(always)]
    fn visit_of(&self, thread: &Thread) -> Option<usize> {
        self.visits.iter().position(|visit| std::ptr::eq(visit.thread, thread))
    }

    #[inline(always)]
    fn open_poll(&mut self, thread: &Thread) -> Token {
        let is_first = std::mem::take(&mut self.is_new);
        let state = if is_first { self.call.site.state() } else { self.call.state_to_resume() };
        let Some(mut state) = state else { return Token::NONE };
        // A request's later polls and its close can come inside other calls, and are still its own.
        if plan::outermost_are_roots() && !state.is_untimed() {
            self.is_request |= thread.level().top_depth() == 0;
            state.0 |= if self.is_request { State::NOTICED } else { 0 };
        }
        let progress = &mut self.call.progress;
        if progress.id == 0 {
            progress.id = new_id(thread);
        }
        progress.is_resumed = !is_first;
        let poll = Some(Poll { call: progress.id, is_first });
        let args = if is_first { &self.args[..] } else { &[] };
        let token = match args {
            [] if !panicking() => leaf::try_enter(Rseq, thread, state, poll),
            _ => leaf::try_enter_with(thread, state, poll, args),
        };
        // The span keeps its arguments itself, whether or not a probe at its end needs them.
        token.unwrap_or_else(|| {
            top_only::open(
                state,
                Opening { poll, args, keep: Some(&mut false), ..Opening::default() },
            )
        })
    }
}
