//! The leaf path, the fastest way to record a call. It serves a site that only the top instance
//! traces, with no values, stamped by the processor's counter.
//!
//! With restartable sequences these are leaf functions: they call nothing. In any unusual case,
//! even a full page, they tail-call the top-only path.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::panicking;

use super::frame::{self, Caller, Token};
use super::general::{Closing, Opening};
use super::top_only;
use crate::hook::plan;
use crate::record::encode::{self, Head, Tag};
use crate::record::{End, Poll};
use crate::state::buffer;
use crate::state::site::{Path, State};
use crate::state::thread::{self, Thread};

/// Opens a plain call.
#[inline(never)]
pub fn open(state: State) -> Token {
    /// Not inlined, so that filtered-out sites skip the register saves.
    #[inline(never)]
    fn recording<const PORTABLE: bool>(state: State) -> Token {
        let token = thread::existing()
            .and_then(|thread| try_open::<PORTABLE>(thread, state, None, Caller::default));
        token.unwrap_or_else(|| hand_over(state))
    }
    #[inline(never)]
    fn hand_over(state: State) -> Token {
        top_only::open(state, Opening::default())
    }
    let _suppressed = thread::suppress_mcount();
    let as_parent = |thread| {
        let level = Thread::level(thread);
        Some(frame::push(thread, level, frame::free(thread, level)?, state, false))
    };
    thread::existing().filter(|_| state.is(Path::Parent)).and_then(as_parent).unwrap_or_else(|| {
        if state.has(State::PORTABLE) {
            recording::<true>(state)
        } else {
            recording::<false>(state)
        }
    })
}

#[inline(never)]
pub(in crate::hook) fn open_top_only(state: State, poll: Option<Poll>, caller: Caller) -> Token {
    top_only::open(state, Opening { poll, caller, ..Opening::default() })
}

/// As [`open`], for the whole-program hook, which has suppressed `mcount` and knows the caller.
#[cfg(feature = "mcount")]
#[allow(dead_code, reason = "only some platforms have the whole-program hook")]
#[inline(always)]
pub fn open_from(thread: &Thread, state: State, caller: impl Fn() -> Caller + Copy) -> Token {
    try_open::<false>(thread, state, None, caller)
        .unwrap_or_else(|| open_top_only(state, None, caller()))
}

/// Closes the plain call that `token` stands for.
#[inline(never)]
pub fn close(token: Token) {
    #[inline(never)]
    fn recording<const PORTABLE: bool>(token: Token, thread: &Thread) {
        close_on::<PORTABLE>(thread, token);
    }
    let _suppressed = thread::suppress_mcount();
    if let Some(thread) = thread::existing().filter(|thread| !try_leave(thread, token)) {
        if token.state().has(State::PORTABLE) {
            recording::<true>(token, thread)
        } else {
            recording::<false>(token, thread)
        }
    }
}

#[inline(never)]
fn close_top_only(token: Token) {
    top_only::close(token, Closing::plain(token));
}

/// As [`close`], for a thread on which `mcount` is already suppressed.
#[inline(always)]
pub fn close_on<const PORTABLE: bool>(thread: &Thread, token: Token) {
    if !try_leave(thread, token)
        && (panicking() || try_exit::<PORTABLE>(thread, token, End::Returned).is_none())
    {
        close_top_only(token);
    }
}

#[inline(always)]
pub(in crate::hook) fn try_open<const PORTABLE: bool>(
    thread: &Thread,
    state: State,
    poll: Option<Poll>,
    caller: impl Fn() -> Caller,
) -> Option<Token> {
    let level = thread.level();
    let frame = frame::free(thread, level)?;
    let tag = Tag::new(thread.tid());
    if state.is_without(Path::Graph, State::NOT_LEAF) && !panicking() {
        let token = frame::push(thread, level, frame, state, true);
        let entry = encode::entry(tag, state.id(), level.top_depth(), poll);
        let Some(start) = try_write::<PORTABLE>(|_| entry) else {
            frame::pop(thread, level);
            return None;
        };
        frame.start.store(start, Relaxed);
        return Some(token);
    }
    if state.is_without(Path::Function, State::NOT_LEAF) && poll.is_none_or(|poll| poll.is_first) {
        let record = encode::function(tag, state.id(), caller().site(thread, level));
        try_write::<PORTABLE>(|_| record)?;
        return Some(frame::push(thread, level, frame, state, false));
    }
    None
}

#[inline(always)]
fn try_write<const PORTABLE: bool>(head: impl Fn(u64) -> Head) -> Option<u64> {
    if PORTABLE {
        buffer::top().try_write_portably(head)
    } else {
        buffer::top().try_write_counted(head)
    }
}

/// Closes a call that has no exit to record.
#[inline(always)]
pub(in crate::hook) fn try_leave(thread: &Thread, token: Token) -> bool {
    let is_innermost = token.state().is_untimed() && thread.level() == token.level().deeper(false);
    if is_innermost {
        frame::pop(thread, token.level());
    }
    is_innermost
}

/// Closes a call or a poll in the top instance's graph, and returns the ticks at its start and its
/// end. After `None` nothing has changed, and the caller must use the top-only path.
#[inline(always)]
pub(in crate::hook) fn try_exit<const PORTABLE: bool>(
    thread: &Thread,
    token: Token,
    end: End,
) -> Option<(u64, u64)> {
    let (state, level) = (token.state(), token.level());
    let probed = if end == End::Pending { 0 } else { State::PROBED };
    let obstacles = State::NOT_LEAF | State::NOTICED | probed;
    if !state.is_without(Path::Graph, obstacles)
        || thread.level() != level.deeper(true)
        || !plan::allows_leaf_exit(level)
    {
        return None;
    }
    let (tag, start) =
        (Tag::new(thread.tid()), thread.frames.get(level.height())?.start.load(Relaxed));
    let exit =
        |now: u64| encode::exit(tag, state.id(), level.top_depth(), now.saturating_sub(start), end);
    let now = try_write::<PORTABLE>(exit)?;
    frame::pop(thread, level);
    Some((start, now))
}
