//! The short paths, for a site that only the top instance wants and on no conditions.
//!
//! They call nothing, so they save no registers. Whatever is out of the ordinary, down to a full
//! page, makes them jump to the planned path, which can do all that they do.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::panicking;

use super::frame::{self, Caller, Token};
use super::plan;
use super::planned::{self, Closing, Opening};
use crate::buffer;
use crate::record::encode::{self, Tag};
use crate::record::{End, Poll};
use crate::site::{Path, State};
use crate::thread::{self, Thread};

/// Opens a plain call.
#[inline(never)]
pub fn open(state: State) -> Token {
    #[cold]
    #[inline(never)]
    fn by_plan(state: State) -> Token {
        planned::open(state, Opening::default())
    }
    let _busy = thread::busy();
    thread::existing()
        .and_then(|thread| try_open(thread, state, None, Caller::default))
        .unwrap_or_else(|| by_plan(state))
}

/// As [`open`], on a thread that is busy, for a call that can tell where it comes from.
#[cfg(all(feature = "mcount", target_os = "linux", target_arch = "x86_64"))]
#[inline(always)]
pub fn open_from(thread: &Thread, state: State, caller: impl Fn() -> Caller + Copy) -> Token {
    #[cold]
    #[inline(never)]
    fn by_plan(state: State, caller: Caller) -> Token {
        planned::open(state, Opening { caller, ..Opening::default() })
    }
    try_open(thread, state, None, caller).unwrap_or_else(|| by_plan(state, caller()))
}

/// Closes the plain call that `token` stands for.
#[inline(never)]
pub fn close(token: Token) {
    let _busy = thread::busy();
    if let Some(thread) = thread::existing() {
        close_on(thread, token);
    }
}

/// As [`close`], on a thread that is busy.
#[inline(always)]
pub fn close_on(thread: &Thread, token: Token) {
    #[cold]
    #[inline(never)]
    fn by_plan(token: Token) {
        planned::close(token, Closing::plain(token));
    }
    let closed = try_leave(thread, token)
        || !panicking()
            && try_exit(thread, token, |tag, start, now| {
                encode::exit(
                    tag,
                    token.state().id(),
                    token.level().top_depth(),
                    now.saturating_sub(start),
                    End::Returned,
                )
            })
            .is_some();
    if !closed {
        by_plan(token);
    }
}

#[inline(always)]
pub(super) fn try_open(
    thread: &Thread,
    state: State,
    poll: Option<Poll>,
    caller: impl Fn() -> Caller,
) -> Option<Token> {
    let level = thread.level();
    let frame = frame::free(thread, level)?;
    let tag = Tag::new(thread.tid());
    if state.is(Path::Graph) && !panicking() {
        let token = frame::push(thread, level, frame, state, true);
        let entry = encode::entry(tag, state.id(), level.top_depth(), poll);
        let Some(start) = buffer::top().try_write_counted(|_| entry) else {
            frame::pop(thread, level);
            return None;
        };
        frame.start.store(start, Relaxed);
        return Some(token);
    }
    if state.is(Path::Function) && poll.is_none_or(|poll| poll.is_first) {
        let record = encode::function(tag, state.id(), caller().site(thread, level));
        buffer::top().try_write_counted(|_| record)?;
    } else if !state.is_untimed() {
        return None;
    }
    Some(frame::push(thread, level, frame, state, false))
}

/// Closes a call that has no exit to record.
#[inline(always)]
pub(super) fn try_leave(thread: &Thread, token: Token) -> bool {
    let is_innermost = token.state().is_untimed() && thread.level() == token.level().deeper(false);
    if is_innermost {
        frame::pop(thread, token.level());
    }
    is_innermost
}

/// Closes a call in the top instance's graph with what `record` makes of its start and its end.
#[inline(always)]
pub(super) fn try_exit<const N: usize>(
    thread: &Thread,
    token: Token,
    record: impl Fn(Tag, u64, u64) -> [u32; N],
) -> Option<(u64, u64)> {
    let level = token.level();
    if !token.state().is(Path::Graph)
        || thread.level() != level.deeper(true)
        || !plan::allows_short_exits()
    {
        return None;
    }
    let (tag, start) =
        (Tag::new(thread.tid()), thread.frames.get(level.height())?.start.load(Relaxed));
    let now = buffer::top().try_write_counted(|now| record(tag, start, now))?;
    frame::pop(thread, level);
    Some((start, now))
}
