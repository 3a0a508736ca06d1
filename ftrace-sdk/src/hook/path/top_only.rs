//! The top-only path, for a site whose every call is recorded by the top instance and by no other.
//!
//! It does not read the plan. Unlike the leaf path it handles values and every clock. All other
//! cases go on to the general path.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::panicking;

use super::frame::{self, Token};
use super::general::{self, Closing, Opening};
use crate::hook::{notice, plan};
use crate::record::End;
use crate::record::encode::{self, Tag};
use crate::state::site::{Path, State};
use crate::state::thread::{self, Thread};
use crate::state::{buffer, clock};

/// Whether a call's arguments or result would be used right now, and so are worth capturing.
#[inline(always)]
pub fn wants_values(state: State) -> bool {
    if state.is(Path::General) || state.has(State::PROBED) {
        return general::wants_values(state);
    }
    let is_traceable = |thread: &Thread| frame::free(thread, thread.level()).is_some();
    !state.is(Path::Parent)
        && buffer::top().ring.is_on()
        && thread::current().is_some_and(is_traceable)
}

#[inline(always)]
pub fn wants_result(token: Token) -> bool {
    !token.state().is_untimed() && wants_values(token.state())
}

#[inline(always)]
pub fn open(state: State, mut opening: Opening<'_>) -> Token {
    try_open(state, &mut opening).unwrap_or_else(|| general::open(state, opening))
}

#[inline(always)]
pub fn close(token: Token, mut closing: Closing<'_>) {
    if try_close(token, &mut closing).is_none() {
        general::close(token, closing);
    }
}

#[inline(always)]
fn try_open(state: State, opening: &mut Opening<'_>) -> Option<Token> {
    let thread = thread::existing().filter(|_| !state.is(Path::General) && !panicking())?;
    let (level, tag, is_graph) = (thread.level(), Tag::new(thread.tid()), state.is(Path::Graph));
    let frame = frame::free(thread, level)?;
    let token = frame::push(thread, level, frame, state, is_graph);
    let head = if is_graph {
        encode::entry(tag, state.id(), level.top_depth(), opening.poll)
    } else if state.is(Path::Function) && opening.poll.is_none_or(|poll| poll.is_first) {
        encode::function(tag, state.id(), opening.caller.site(thread, level))
    } else {
        return Some(token);
    };
    let now = clock::ticks();
    frame.start.store(now, Relaxed);
    buffer::top().writer().at(now).write_with(head, opening.args.as_deref_mut());
    if let Some(args) = opening.args.as_deref().filter(|_| state.has(State::NOTICED)) {
        notice::root_began(buffer::top(), thread.tid(), state.id(), now, args.encoded());
    }
    notice::wake_keeper(buffer::top());
    Some(token)
}

#[inline(always)]
fn try_close(token: Token, Closing { end, retval, call }: &mut Closing<'_>) -> Option<()> {
    let (state, level, end) = (token.state(), token.level(), *end);
    let thread = thread::existing()
        .filter(|thread| state.is(Path::Graph) && thread.level() == level.deeper(true))?;
    let unprobed_below = plan::top_only_exits()?;
    let (start, now) = (thread.frames.get(level.height())?.start.load(Relaxed), clock::ticks());
    let duration = frame::duration(start, now);
    if state.has(State::PROBED) && end != End::Pending {
        let wall = call
            .as_deref()
            .map_or(duration, |call| call.totals_with(now - duration, now, end).wall);
        (end == End::Returned && wall < unprobed_below).then_some(())?;
    }

    let (writer, tag) = (buffer::top().writer().at(now), Tag::new(thread.tid()));
    let (site, depth, retval) = (state.id(), level.top_depth(), retval.as_deref_mut());
    let totals = call.as_deref_mut().and_then(|call| call.add_poll(now - duration, now, end));
    writer.write_exit((tag, site, depth), duration, end, totals, retval);
    if plan::top_wants_notice(state, level) {
        let poll = notice::PollEnded::new((site, depth), start..now, end, totals, call.as_deref());
        notice::poll_ended(buffer::top(), thread.tid(), poll);
    }
    frame::pop(thread, level);
    Some(())
}
