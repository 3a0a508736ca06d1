//! Async calls. Each poll is an entry and an exit on its thread, and bears its call's id.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::frame::{Caller, Token};
use super::planned::{self, Closing, Opening};
use super::wake::Relay;
use super::{short, values};
use crate::open_calls::{Seat, Waiting};
use crate::record::{CallId, End, Poll, Totals, VALUE_BITS, encode};
use crate::site::{self, Site, State};
use crate::thread::{self, Thread};
use crate::value::Encoder;

/// An async call of a traced function.
pub struct Call {
    pub(super) site: &'static Site,
    /// The poll that is open.
    pub(super) token: Token,
    pub(super) progress: Progress,
    pub(super) relay: Option<Box<Relay>>,
}

/// What a call's timed polls add up to.
#[derive(Default)]
pub(super) struct Progress {
    /// Zero until a poll is traced.
    id: CallId,
    start: u64,
    busy: u64,
    polls: u32,
    /// Whether the call ran before its first timed poll.
    is_resumed: bool,
    pub has_ended: bool,
    /// Taken by an outermost call when it is first suspended.
    pub seat: Seat,
    /// Encoded, and kept only while a probe waits for the call's end.
    pub args: Kept,
}

/// Dropped by hand, so that a whole-program trace does not show it as the program's work.
#[derive(Default)]
pub(super) struct Kept(pub ManuallyDrop<Box<[u32]>>);

impl Drop for Kept {
    #[inline(always)]
    fn drop(&mut self) {
        let _busy = thread::busy_unless_optimized();
        drop(std::mem::take(&mut *self.0));
    }
}

impl Progress {
    /// Counts a poll. If that ends the call, gives any totals that its exit would not tell.
    #[inline(always)]
    pub fn add_poll(&mut self, start: u64, now: u64, end: End) -> Option<Totals> {
        let totals = self.totals_with(start, now, end);
        if self.polls == 0 {
            self.start = start;
        }
        self.busy = self.busy.saturating_add(now.saturating_sub(start));
        self.polls = self.polls.saturating_add(1);
        (end != End::Pending && self.is_resumed).then_some(totals)
    }

    #[inline(always)]
    fn totals_with(&self, start: u64, now: u64, end: End) -> Totals {
        let busy = self.busy.saturating_add(now.saturating_sub(start));
        let wall = now.saturating_sub(if self.polls == 0 { start } else { self.start });
        let polls = self.polls.saturating_add(u32::from(end != End::Cancelled));
        Totals { call: self.id, wall: wall.max(busy), busy, polls }
    }
}

/// Ids are taken from the process's counter in blocks, so threads seldom share its cache line.
#[inline(always)]
pub(super) fn new_id(thread: &Thread) -> CallId {
    const BLOCK: u64 = 1024;
    static NEXT_BLOCK: AtomicU64 = AtomicU64::new(0);
    let mut id = thread.next_call.load(Relaxed);
    if id.is_multiple_of(BLOCK) {
        id = NEXT_BLOCK.fetch_add(BLOCK, Relaxed) % (1 << VALUE_BITS) + 1;
    }
    thread.next_call.store(id + 1, Relaxed);
    id
}

impl Call {
    /// Begins the call and its first poll, in which the `async fn`'s body is running.
    #[inline(always)]
    pub fn begin(site: &'static Site) -> Self {
        let _busy = thread::busy_unless_optimized();
        let mut call = Self::unopened(site);
        if let Some(state) = site.state() {
            call.open_poll(state, true);
        }
        call
    }

    /// As [`Self::begin`], for a site that captures arguments.
    #[inline(always)]
    pub fn begin_with(site: &'static Site, args: impl Fn(&mut Encoder)) -> Self {
        let _busy = thread::busy_unless_optimized();
        let mut call = Self::unopened(site);
        if let Some(state) = site.state() {
            call.open_with_args(state, &args);
        }
        call
    }

    #[inline(always)]
    pub(super) fn unopened(site: &'static Site) -> Self {
        Self { site, token: Token::NONE, progress: Progress::default(), relay: None }
    }

    /// Linked work, whose first poll is yet to come.
    pub(super) fn spawned(id: CallId, seat: Seat) -> Self {
        let progress = Progress { id, seat, ..Progress::default() };
        Self { site: site::SPAWNED.site, token: Token::NONE, progress, relay: None }
    }

    #[inline(always)]
    fn poll_on(&mut self, thread: &Thread, is_first: bool) -> Option<Poll> {
        if self.progress.id == 0 {
            self.progress.id = new_id(thread);
        }
        self.progress.is_resumed = !is_first;
        Some(Poll { call: self.progress.id, is_first })
    }

    #[inline(never)]
    pub(super) fn open_poll(&mut self, state: State, is_first: bool) {
        let _busy = thread::busy();
        let thread = thread::current();
        let poll = thread.and_then(|thread| self.poll_on(thread, is_first));
        let token = thread.and_then(|thread| short::try_open(thread, state, poll, Caller::default));
        self.token =
            token.unwrap_or_else(|| planned::open(state, Opening { poll, ..Opening::default() }));
    }

    #[inline(never)]
    pub(super) fn open_with_args(&mut self, state: State, args: &dyn Fn(&mut Encoder)) {
        let _busy = thread::busy();
        let Some(thread) = thread::current().filter(|_| planned::wants_values(state)) else {
            return self.open_poll(state, true);
        };
        let poll = self.poll_on(thread, true);
        values::of_call(self.site.info.args.len(), args, |args| {
            let mut keep = false;
            self.token = planned::open(
                state,
                Opening { poll, args: Some(args), keep: Some(&mut keep), ..Opening::default() },
            );
            // The one allocation in any hook. No allocator or signal handler is an async function.
            let mut kept = Vec::new();
            if keep && kept.try_reserve_exact(args.encoded().len()).is_ok() {
                kept.extend_from_slice(args.encoded());
                *self.progress.args.0 = kept.into();
            }
        });
    }

    /// Closes the poll that is open.
    #[inline(never)]
    pub(super) fn close_poll(&mut self, end: End) {
        let _busy = thread::busy();
        let token = std::mem::take(&mut self.token);
        let Some(thread) = thread::existing() else { return };
        if short::try_leave(thread, token) {
            return;
        }
        if end == End::Pending && self.progress.polls == 0 && !self.progress.seat.is_taken() {
            self.sit_if_outermost(thread, token);
        }
        let (site, depth, progress) =
            (token.state().id(), token.level().top_depth(), &mut self.progress);
        let times = if end != End::Pending && progress.is_resumed {
            short::try_exit(thread, token, |tag, start, now| {
                encode::last_exit(
                    tag,
                    site,
                    depth,
                    now.saturating_sub(start),
                    end,
                    progress.totals_with(start, now, end),
                )
            })
        } else {
            short::try_exit(thread, token, |tag, start, now| {
                encode::exit(tag, site, depth, now.saturating_sub(start), end)
            })
        };
        match times {
            Some((start, now)) => drop(progress.add_poll(start, now, end)),
            None => {
                planned::close(token, Closing { end, retval: None, call: Some(progress) });
                self.relay.iter_mut().for_each(|relay| relay.poll_is_over());
            }
        }
    }

    /// Lists the call as open, for the graphs in which no async call is around it.
    #[inline(never)]
    fn sit_if_outermost(&mut self, thread: &Thread, token: Token) {
        let frames = thread.open_frames().get(..=token.level().height());
        let Some((frame, outer)) = frames.and_then(<[_]>::split_last) else { return };
        let mut graphs = frame.graphs();
        for outer in outer.iter().rev() {
            if site::get(outer.state().id()).is_some_and(|listed| listed.site.info.is_async) {
                graphs &= !outer.graphs();
            }
            if graphs == 0 {
                break;
            }
        }
        if graphs != 0 {
            let (call, site, start) =
                (self.progress.id, token.state().id(), frame.start.load(Relaxed));
            self.progress.seat =
                Seat::take(Waiting { call, site, tid: thread.tid(), start }, graphs);
        }
    }

    /// Closes the last poll, of a site that captures its result.
    #[inline(never)]
    pub(super) fn close_with_result(&mut self, retval: &dyn Fn(&mut Encoder)) {
        let _busy = thread::busy();
        if !planned::wants_values(self.token.state()) {
            return self.close_poll(End::Returned);
        }
        let (token, call) = (std::mem::take(&mut self.token), Some(&mut self.progress));
        values::of_call(1, retval, |retval| {
            planned::close(token, Closing { end: End::Returned, retval: Some(retval), call })
        });
    }
}
