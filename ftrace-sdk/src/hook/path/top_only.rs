//! The top-only path, for a site whose every call is recorded by the top instance and by no other.
//!
//! It does not read the plan. Unlike the leaf path it handles every clock and every end. All other
//! cases go on to the general path.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::panicking;

use super::frame::{self, Token};
use super::general::{self, Closing, Opening};
use crate::hook::{governor, notice, plan};
use crate::record::End;
use crate::record::encode;
use crate::state::site::{Path, State};
use crate::state::thread::{self, Thread};
use crate::state::{buffer, clock};

/// This thread's state, if a call's arguments or result are worth capturing right now.
#[inline(always)]
pub fn thread_wanting_values(state: State) -> Option<&'static Thread> {
    if state.is(Path::General) || state.has(State::PROBED) {
        return thread::current().filter(|_| general::wants_values(state));
    }
    if state.is(Path::Parent) || !buffer::top().ring.is_on() {
        return None;
    }
    thread::current().filter(|thread| frame::free(thread, thread.level()).is_some())
}

#[inline(always)]
pub fn thread_wanting_result(token: Token) -> Option<&'static Thread> {
    (!token.state().is_untimed()).then(|| thread_wanting_values(token.state()))?
}

#[inline(never)]
pub fn open(state: State, opening: Opening<'_>) -> Token {
    try_open(state, &opening).unwrap_or_else(|| general::open(state, opening))
}

#[inline(never)]
pub fn close(token: Token, mut closing: Closing<'_>) {
    if try_close(token, &mut closing).is_none() {
        general::close(token, closing);
    }
}

#[inline(always)]
fn try_open(state: State, opening: &Opening<'_>) -> Option<Token> {
    let thread = thread::existing().filter(|_| !state.is(Path::General) && !panicking())?;
    let (level, tag, is_graph) = (thread.level(), thread.tag(), state.is(Path::Graph));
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
    buffer::top().writer().at(now).write_with(head, opening.args);
    if state.has(State::SPLIT) && !opening.args.is_empty() {
        notice::root_began(buffer::top(), thread.tid(), state.id(), now, opening.args);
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
    let (start, now) = (thread.frame_at(level).start.load(Relaxed), clock::ticks());
    let duration = frame::duration(start, now);
    if state.has(State::PROBED) && end != End::Pending {
        let wall = call
            .as_deref()
            .map_or(duration, |call| call.totals_with(now - duration, duration, end).wall);
        (end == End::Returned && wall < unprobed_below).then_some(())?;
    }

    let (writer, tag) = (buffer::top().writer().at(now), thread.tag());
    let (site, depth, retval) = (state.id(), level.top_depth(), *retval);
    let totals = call.as_deref_mut().and_then(|call| call.add_poll(now - duration, duration, end));
    writer.write_exit((tag, site, depth), duration, end, totals, retval);
    if plan::top_wants_notice(state, level) {
        let poll = notice::PollEnded::new((site, depth), start..now, end, totals, call.as_deref());
        notice::poll_ended(buffer::top(), thread.tid(), poll);
    }
    frame::pop(thread, level);
    governor::wake();
    Some(())
}
