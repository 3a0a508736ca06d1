//! Async calls. Each poll is recorded as an entry and an exit on its thread, with its call's id.
//! This file opens polls, and [`super::poll_end`] closes them.

use super::progress::{Extras, Progress, new_id};
use crate::hook::path::frame::{Caller, Token};
use crate::hook::path::general::Opening;
use crate::hook::path::{leaf, top_only};
use crate::hook::values;
use crate::record::{CallId, Poll};
use crate::state::buffer::{self, Rseq};
use crate::state::open_calls::OpenCallSlot;
use crate::state::site::{self, Site, State};
use crate::state::thread;
use crate::value::Encoder;

/// An async call of a traced function.
pub struct Call {
    pub(in crate::hook) site: &'static Site,
    /// The poll that is open.
    pub(in crate::hook) token: Token,
    pub(in crate::hook) progress: Progress,
}

/// Opens a poll of the call `id`, and returns its token and the id. An `id` of zero gets a new one.
#[inline(never)]
fn open(state: State, id: CallId, is_first: bool) -> (Token, CallId) {
    let _suppressed = thread::suppress_mcount();
    let Some(thread) = thread::current() else {
        buffer::top().ring.count_dropped();
        return (Token::NONE, id);
    };
    let call = if id == 0 { new_id(thread) } else { id };
    let poll = Some(Poll { call, is_first });
    let token = leaf::calm_thread()
        .and_then(|thread| leaf::try_open(Rseq, thread, state, poll, Caller::default));
    (token.unwrap_or_else(|| leaf::open_top_only(state, poll, Caller::Innermost)), call)
}

/// As [`open`] for a new call, but quicker where the leaf path serves.
#[inline(never)]
fn open_first(state: State) -> (Token, CallId) {
    let _suppressed = thread::suppress_mcount();
    let quickly = leaf::calm_thread().and_then(|thread| {
        let call = new_id(thread);
        Some((leaf::try_enter(Rseq, thread, state, Some(Poll { call, is_first: true }))?, call))
    });
    quickly.unwrap_or_else(|| open(state, 0, true))
}

#[inline(never)]
fn open_with_args(
    site: &Site,
    state: State,
    args: &dyn Fn(&mut Encoder),
) -> (Token, CallId, Extras) {
    let _suppressed = thread::suppress_mcount();
    let Some(thread) = top_only::thread_wanting_values(state) else {
        let (token, call) = open_first(state);
        return (token, call, Extras::default());
    };
    values::of_call(thread, site.arg_count.into(), args, |args| {
        let (call, mut keep) = (new_id(thread), false);
        let poll = Some(Poll { call, is_first: true });
        let token = leaf::try_enter_with(thread, state, poll, args).unwrap_or_else(|| {
            let keep = Some(&mut keep);
            top_only::open(state, Opening { poll, args, keep, ..Opening::default() })
        });
        (token, call, if keep { Extras::keeping(args) } else { Extras::default() })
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

    /// As [`Self::open_poll`] for any poll but the first, but quicker where the leaf path serves.
    #[inline(never)]
    pub(in crate::hook) fn open_later_poll(&mut self, state: State) {
        let _suppressed = thread::suppress_mcount();
        let poll = Poll { call: self.progress.id, is_first: false };
        self.progress.is_resumed = true;
        let thread = leaf::calm_thread().filter(|_| poll.call != 0);
        match thread.and_then(|thread| leaf::try_enter(Rseq, thread, state, Some(poll))) {
            Some(token) => self.token = token,
            None => self.open_poll(state, false),
        }
    }
}
