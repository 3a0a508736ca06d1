//! Async calls. Each poll is recorded as an entry and an exit on its thread, with its call's id.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Waker;

use ftrace_format::trace::SuspendedCall;

use super::guard::Verdict;
use crate::hook::measure::latency::wake::TimingWaker;
use crate::hook::path::frame::{Caller, Token};
use crate::hook::path::general::{Closing, Opening};
use crate::hook::path::{leaf, top_only};
use crate::hook::values;
use crate::record::{CallId, End, Poll, Totals, VALUE_BITS};
use crate::state::open_calls::OpenCallSlot;
use crate::state::site::{self, Site, SiteId, State};
use crate::state::thread::{self, Thread};
use crate::value::Encoder;

/// An async call of a traced function.
pub struct Call {
    pub(in crate::hook) site: &'static Site,
    /// The poll that is open.
    pub(in crate::hook) token: Token,
    pub(in crate::hook) progress: Progress,
}

/// The totals of a call's timed polls so far.
#[derive(Default)]
pub(in crate::hook) struct Progress {
    /// Zero until a poll is traced.
    id: CallId,
    start: u64,
    busy: u64,
    polls: u32,
    /// Whether the call ran before its first timed poll.
    is_resumed: bool,
    pub has_ended: bool,
    /// The call's entry in the table of open calls. An outermost call takes one when it is first
    /// suspended.
    pub listing: OpenCallSlot,
    pub extras: Extras,
}

/// State that only some tracers need for a call. It is boxed, to keep every other future small.
#[derive(Default)]
pub(in crate::hook) struct Extras(ManuallyDrop<Option<Box<BoxedExtras>>>);

#[derive(Default)]
struct BoxedExtras {
    /// The encoded arguments, for a trigger or a dynamic event at the call's end.
    args: Vec<u32>,
    timing_waker: Option<TimingWaker>,
}

impl Extras {
    /// Copies `args` to the heap. This hook may allocate, since an allocator or a signal handler is
    /// never an async function.
    pub fn keeping(args: &[u32]) -> Self {
        Self(ManuallyDrop::new(Some(Box::new(BoxedExtras {
            args: args.to_vec(),
            timing_waker: None,
        }))))
    }

    pub fn args(&self) -> &[u32] {
        self.0.as_ref().map_or(&[], |boxed| &boxed.args)
    }

    /// The waker to poll with while a wakeup tracer times this call.
    #[inline(never)]
    pub fn timing_waker(&mut self, site: SiteId, executor_waker: &Waker) -> &Waker {
        let _suppressed = thread::suppress_mcount();
        self.0
            .get_or_insert_default()
            .timing_waker
            .get_or_insert_with(|| TimingWaker::new(site))
            .for_poll(executor_waker)
    }

    fn end_poll(&mut self) {
        self.0.iter_mut().flat_map(|boxed| &mut boxed.timing_waker).for_each(TimingWaker::end_poll);
    }
}

/// Written by hand to suppress `mcount`, so that a whole-program trace does not show the drop.
impl Drop for Extras {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn free(boxed: Box<BoxedExtras>) {
            let _suppressed = thread::suppress_mcount();
            drop(boxed);
        }
        let _suppressed = thread::suppress_mcount_in_debug();
        if let Some(boxed) = self.0.take() {
            free(boxed);
        }
    }
}

impl Progress {
    pub fn id(&self) -> CallId {
        self.id
    }

    pub fn is_in_first_poll(&self) -> bool {
        !self.is_resumed
    }

    /// The sum of its timed polls, in ticks.
    #[cfg(feature = "tracing")]
    pub fn busy(&self) -> u64 {
        self.busy
    }

    /// Replaces the sums, for a call whose polls may overlap or be ended by an outer call.
    #[cfg(feature = "tracing")]
    pub fn set_sums(&mut self, start: u64, busy: u64, polls: u32) {
        (self.start, self.busy, self.polls) = (start, busy, polls);
    }

    /// Counts a poll. If it ends a call that had earlier polls, returns the totals for its exit
    /// record.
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
    pub fn totals_with(&self, start: u64, now: u64, end: End) -> Totals {
        let busy = self.busy.saturating_add(now.saturating_sub(start));
        let wall = now.saturating_sub(if self.polls == 0 { start } else { self.start });
        let polls = self.polls.saturating_add(u32::from(end != End::Cancelled));
        Totals { call: self.id, wall: wall.max(busy), busy, polls }
    }
}

/// Ids are taken from the process's counter in blocks, so threads seldom share its cache line.
#[inline(always)]
pub(in crate::hook) fn new_id(thread: &Thread) -> CallId {
    const BLOCK: u64 = 1024;
    static NEXT_BLOCK: AtomicU64 = AtomicU64::new(0);
    let mut id = thread.next_call.load(Relaxed);
    if id.is_multiple_of(BLOCK) {
        id = NEXT_BLOCK.fetch_add(BLOCK, Relaxed) % (1 << VALUE_BITS) + 1;
    }
    thread.next_call.store(id + 1, Relaxed);
    id
}

/// Opens a poll of the call `id`, and returns its token and the id. An `id` of zero gets a new one.
#[inline(always)]
fn open(state: State, id: CallId, is_first: bool) -> (Token, CallId) {
    let _suppressed = thread::suppress_mcount();
    let Some(thread) = thread::current() else {
        return (leaf::open_top_only(state, None, Caller::Innermost), id);
    };
    let call = if id == 0 { new_id(thread) } else { id };
    let poll = Some(Poll { call, is_first });
    let token = leaf::try_open::<false>(thread, state, poll, Caller::default);
    (token.unwrap_or_else(|| leaf::open_top_only(state, poll, Caller::Innermost)), call)
}

#[inline(never)]
fn open_first(state: State) -> (Token, CallId) {
    open(state, 0, true)
}

#[inline(never)]
fn open_with_args(
    site: &Site,
    state: State,
    args: &dyn Fn(&mut Encoder),
) -> (Token, CallId, Extras) {
    let _suppressed = thread::suppress_mcount();
    let Some(thread) = thread::current().filter(|_| top_only::wants_values(state)) else {
        let (token, call) = open_first(state);
        return (token, call, Extras::default());
    };
    values::of_call(site.info.args.len(), args, |args| {
        let (call, mut keep) = (new_id(thread), false);
        let poll = Some(Poll { call, is_first: true });
        let token = top_only::open(
            state,
            Opening { poll, args: Some(args), keep: Some(&mut keep), ..Opening::default() },
        );
        (token, call, if keep { Extras::keeping(args.encoded()) } else { Extras::default() })
    })
}

impl Call {
    /// Begins the call and its first poll, in which the `async fn`'s body is running.
    #[inline(always)]
    pub fn begin(site: &'static Site) -> Self {
        let _suppressed = thread::suppress_mcount_in_debug();
        // The token and the id come back in registers, so the call is built in place in its future.
        let (token, id) = site.state().map_or((Token::NONE, 0), open_first);
        Self { site, token, progress: Progress { id, ..Progress::default() } }
    }

    /// As [`Self::begin`], for a site that captures arguments.
    #[inline(always)]
    pub fn begin_with(site: &'static Site, args: impl Fn(&mut Encoder)) -> Self {
        let _suppressed = thread::suppress_mcount_in_debug();
        let (token, id, extras) =
            site.state().map(|state| open_with_args(site, state, &args)).unwrap_or_default();
        Self { site, token, progress: Progress { id, extras, ..Progress::default() } }
    }

    #[inline(always)]
    pub(in crate::hook) fn unopened(site: &'static Site) -> Self {
        Self { site, token: Token::NONE, progress: Progress::default() }
    }

    /// A call for work that was spawned through `linked`, before its first poll.
    pub(in crate::hook) fn spawned(id: CallId, listing: OpenCallSlot) -> Self {
        let progress = Progress { id, listing, ..Progress::default() };
        Self { site: site::SPAWNED.site, token: Token::NONE, progress }
    }

    /// The state for a poll after the first. Use it and not the site's own, so that the governor
    /// never cuts a call in two.
    #[inline(always)]
    pub(in crate::hook) fn state_to_resume(&self) -> Option<State> {
        self.site.state_to_resume(self.progress.id != 0)
    }

    #[inline(never)]
    pub(in crate::hook) fn open_poll(&mut self, state: State, is_first: bool) {
        self.progress.is_resumed = !is_first;
        (self.token, self.progress.id) = open(state, self.progress.id, is_first);
    }

    /// Closes the poll that is open.
    #[inline(never)]
    pub(in crate::hook) fn close_poll(&mut self, end: End) {
        let _suppressed = thread::suppress_mcount();
        let token = std::mem::take(&mut self.token);
        let Some(thread) = thread::existing() else { return };
        if leaf::try_leave(thread, token) {
            return;
        }
        let may_be_listed = self.progress.polls == 0 || token.state().has(State::NOTICED);
        if end == End::Pending && may_be_listed && !self.progress.listing.is_taken() {
            self.list_if_outermost(thread, token);
        }
        let is_long = end != End::Pending && self.progress.is_resumed || end == End::Failed;
        match if is_long { None } else { leaf::try_exit::<false>(thread, token, end) } {
            Some((start, now)) => _ = self.progress.add_poll(start, now, end),
            None => self.close_top_only(token, end),
        }
    }

    #[inline(never)]
    fn close_top_only(&mut self, token: Token, end: End) {
        top_only::close(token, Closing { end, retval: None, call: Some(&mut self.progress) });
        if token.state().has(State::WAKES) {
            self.progress.extras.end_poll();
        }
    }

    /// Lists the call as open in each instance whose graph has no async call around it. A request
    /// is listed wherever it is called.
    #[inline(never)]
    fn list_if_outermost(&mut self, thread: &Thread, token: Token) {
        let frames = thread.open_frames().get(..=token.level().height());
        let Some((frame, outer)) = frames.and_then(<[_]>::split_last) else { return };
        let mut graphs = frame.graphs();
        for outer in outer.iter().rev().filter(|_| !token.state().has(State::NOTICED)) {
            if site::get(outer.state().id()).is_some_and(|listed| listed.site.info.is_async) {
                graphs &= !outer.graphs();
            }
            if graphs == 0 {
                break;
            }
        }
        if graphs != 0 {
            let (call, site) = (self.progress.id, token.state().id());
            let start = if self.progress.polls == 0 {
                frame.start.load(Relaxed)
            } else {
                self.progress.start
            };
            self.progress.listing =
                OpenCallSlot::take(SuspendedCall { call, site, tid: thread.tid(), start }, graphs);
        }
    }

    /// Closes the last poll, of a site that looks at its result.
    #[inline(never)]
    pub(in crate::hook) fn close_with_result(
        &mut self,
        inspect: &dyn Fn(Option<&mut Encoder>) -> Verdict,
    ) {
        let _suppressed = thread::suppress_mcount();
        let verdict = inspect(None);
        let end = if verdict.has_failed { End::Failed } else { End::Returned };
        if !verdict.is_captured || !top_only::wants_result(self.token) {
            return self.close_poll(end);
        }
        let (token, call) = (std::mem::take(&mut self.token), Some(&mut self.progress));
        values::of_call(1, &|encoder| _ = inspect(Some(encoder)), |retval| {
            top_only::close(token, Closing { end, retval: Some(retval), call })
        });
    }
}
