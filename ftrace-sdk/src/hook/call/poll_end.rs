//! Closing a poll of an async call.
//!
//! The two usual ends, a suspension and a return, each have a function for the leaf path. Those
//! hand what they cannot do to the next function down, so that they call nothing themselves.

use std::sync::atomic::Ordering::Relaxed;

use ftrace_format::trace::SuspendedCall;

use super::Call;
use super::guard::Verdict;
use crate::hook::notice::{self, PollEnded};
use crate::hook::path::frame::{self, Token};
use crate::hook::path::general::Closing;
use crate::hook::path::{leaf, top_only};
use crate::hook::values;
use crate::record::{End, encode};
use crate::state::buffer::{self, Rseq};
use crate::state::open_calls::OpenCallSlot;
use crate::state::site::{Path, State};
use crate::state::thread::{self, Thread};
use crate::value::Encoder;

impl Call {
    /// Closes the poll that is open.
    #[inline(always)]
    pub(in crate::hook) fn close_poll(&mut self, end: End) {
        match end {
            End::Pending => self.suspend(),
            End::Returned => self.finish(),
            _ => self.close_top_only(end),
        }
    }

    /// Closes the last poll of a body that has run to its end or has panicked.
    #[inline(never)]
    pub(in crate::hook) fn finish(&mut self) {
        let _suppressed = thread::suppress_mcount();
        if self.token.state().has(State::NOTICED) {
            self.finish_request();
        } else if !self.try_finish(false) {
            self.finish_top_only();
        }
    }

    #[inline(never)]
    fn finish_request(&mut self) {
        if !self.try_finish(true) {
            self.finish_top_only();
        }
    }

    /// Ends a call that returned, if the leaf path serves.
    #[inline(always)]
    pub(in crate::hook) fn try_finish(&mut self, is_request: bool) -> bool {
        let Some(thread) = leaf::calm_thread() else { return false };
        self.try_close(thread, End::Returned, is_request)
    }

    #[inline(never)]
    fn finish_top_only(&mut self) {
        self.close_top_only(Closing::plain(self.token).end);
    }

    #[inline(never)]
    fn suspend(&mut self) {
        let _suppressed = thread::suppress_mcount();
        let Some(thread) = thread::existing() else { return self.close_top_only(End::Pending) };
        if self.token.state().has(State::NOTICED) {
            self.suspend_request(thread);
        } else if self.progress.polls != 0 || is_in_async_call(thread, self.token) {
            self.record_suspension(thread);
        } else {
            self.list_and_suspend(thread);
        }
    }

    #[inline(never)]
    fn suspend_request(&mut self, thread: &Thread) {
        self.list_if_outermost(thread);
        if !self.try_close(thread, End::Pending, true) {
            self.close_top_only(End::Pending);
        }
    }

    #[inline(never)]
    fn list_and_suspend(&mut self, thread: &Thread) {
        self.list_if_outermost(thread);
        self.record_suspension(thread);
    }

    #[inline(never)]
    fn record_suspension(&mut self, thread: &Thread) {
        if !self.try_close(thread, End::Pending, false) {
            self.close_top_only(End::Pending);
        }
    }

    /// Closes the poll by the leaf path, as returned or pending. `is_request` says that the
    /// background worker wants a notice of it. After false nothing has changed.
    #[inline(always)]
    fn try_close(&mut self, thread: &Thread, end: End, is_request: bool) -> bool {
        let (token, progress) = (self.token, &mut self.progress);
        let obstacles = if is_request { 0 } else { State::NOTICED }
            | if end == End::Pending { 0 } else { State::PROBED };
        let timed = if end != End::Pending && progress.is_resumed {
            leaf::try_exit(
                Rseq,
                thread,
                token,
                obstacles,
                #[inline(always)]
                |(tag, site, depth), start, duration| {
                    let totals = progress.totals_with(start, duration, end);
                    encode::last_exit(tag, site, depth, duration, end, totals)
                },
            )
        } else {
            leaf::try_exit(
                Rseq,
                thread,
                token,
                obstacles,
                #[inline(always)]
                |(tag, site, depth), _, duration| encode::exit(tag, site, depth, duration, end),
            )
        };
        let Some((start, duration)) = timed else { return false };
        if is_request {
            let place = (token.state().id(), token.level().top_depth());
            let (totals, now) =
                (progress.add_poll(start, duration, end), start.wrapping_add(duration));
            let poll = PollEnded::new(place, start..now, end, totals, Some(progress));
            notice::poll_ended(buffer::top(), thread.tid(), poll);
        } else if end == End::Pending {
            progress.add_poll(start, duration, end);
        }
        frame::pop(thread, token.level());
        self.token = Token::NONE;
        true
    }

    #[inline(never)]
    fn close_top_only(&mut self, end: End) {
        let _suppressed = thread::suppress_mcount();
        let token = std::mem::take(&mut self.token);
        if thread::existing().is_none_or(|thread| leaf::try_leave(thread, token)) {
            return;
        }
        top_only::close(token, Closing { end, retval: &[], call: Some(&mut self.progress) });
        if token.state().has(State::WAKES) {
            self.progress.extras.end_poll();
        }
    }

    /// Lists the call as open in each instance whose graph has no async call around it. A request
    /// is listed wherever it is called.
    #[inline(always)]
    fn list_if_outermost(&mut self, thread: &Thread) {
        if self.progress.listing.is_taken() || self.token.state().is_untimed() {
            return;
        }
        let frames = thread.open_frames().get(..=self.token.level().height());
        let Some((frame, outer)) = frames.and_then(<[_]>::split_last) else { return };
        let mut graphs = frame.graphs();
        for outer in outer.iter().rev().filter(|_| !self.token.state().has(State::NOTICED)) {
            if outer.state().has(State::ASYNC) {
                graphs &= !outer.graphs();
            }
            if graphs == 0 {
                return;
            }
        }
        if graphs != 0 {
            let (call, site) = (self.progress.id, self.token.state().id());
            let is_first = self.progress.polls == 0;
            let start = if is_first { frame.start.load(Relaxed) } else { self.progress.start };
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
        let wanting = verdict.is_captured.then(|| top_only::thread_wanting_result(self.token));
        let Some(thread) = wanting.flatten() else { return self.close_poll(end) };
        let (token, call) = (std::mem::take(&mut self.token), Some(&mut self.progress));
        values::of_call(thread, 1, &|encoder| _ = inspect(Some(encoder)), |retval| {
            top_only::close(token, Closing { end, retval, call })
        });
    }
}

/// Whether only the top instance has the poll in its graph, directly inside another async call.
#[inline(always)]
fn is_in_async_call(thread: &Thread, token: Token) -> bool {
    token.state().is(Path::Graph)
        && frame::innermost(thread, token.level())
            .is_some_and(|outer| outer.is(Path::Graph) && outer.has(State::ASYNC))
}
