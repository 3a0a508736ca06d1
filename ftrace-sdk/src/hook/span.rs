//! Spans: async calls whose polls another library opens and closes, on any threads, in any order.
//!
//! No exit is known to be the last, so each one suspends the call, and one more poll ends it.
//! Unlike the other hooks, this one allocates.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::panicking;

use super::call::{Call, Extras};
use super::direct;
use super::frame::Token;
use super::plan;
use super::probe::ABSENT;
use crate::record::End;
use crate::site::{Path, Site};
use crate::thread::{self, Thread};
use crate::value::{ARGUMENT_TEXT, Encoder, Value, Values};

/// How many there are.
static SPANS: AtomicUsize = AtomicUsize::new(0);

/// Whether no span has a call or could get one, so that none need be looked up.
#[inline]
pub fn is_idle() -> bool {
    !plan::ANY_SITE_ON.load(Relaxed) && SPANS.load(Relaxed) == 0
}

pub struct Span {
    call: Call,
    /// Whether its first poll is yet to come.
    is_new: bool,
    has_panicked: bool,
    /// Encoded.
    args: Box<[u32]>,
    visits: Vec<Visit>,
}

/// A thread that is inside the span.
struct Visit {
    thread: &'static Thread,
    token: Token,
    /// Tells the poll's frame from a later one of the same site in its place.
    start: Option<u64>,
    /// Entries that were made inside this one. They are no polls of their own.
    nested: usize,
    was_panicking: bool,
}

fn start_of(thread: &Thread, token: Token) -> Option<u64> {
    let frame = thread.open_frames().get(token.level().height())?;
    (frame.state.load(Relaxed) == token.state().0).then(|| frame.start.load(Relaxed))
}

/// Whether anything would look at the arguments of a call of `site` here and now.
pub fn wants_args(site: &Site) -> bool {
    !site.info.args.is_empty() && site.state().is_some_and(direct::wants_values)
}

impl Span {
    /// Unless `is_new`, it was made while its site was off.
    pub fn new(site: &'static Site, is_new: bool) -> Self {
        SPANS.fetch_add(1, Relaxed);
        let call = Call::unopened(site);
        Self { call, is_new, has_panicked: false, args: Box::default(), visits: Vec::new() }
    }

    /// Sets the arguments that `new` has a value for. A condition at the call's end sees the last.
    pub fn set_args(&mut self, new: &[Option<Value<'_>>]) {
        let (mut old, mut args) = (Values::new(&self.args), Encoder::new(new.len(), ARGUMENT_TEXT));
        new.iter().for_each(|new| args.value(new.or(old.next()).unwrap_or(ABSENT)));
        self.args = args.encoded().into();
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
        // An outer call that was left first has ended this poll too.
        if start_of(visit.thread, visit.token) == visit.start {
            self.call.token = visit.token;
            self.call.close_poll(End::Pending);
        }
    }

    pub fn close(&mut self) {
        self.open_poll();
        if self.call.token != Token::NONE {
            if self.call.token.state().is(Path::Planned) {
                self.call.progress.extras = Extras::keeping(&self.args);
            }
            self.call.close_poll(if self.has_panicked { End::Panicked } else { End::Returned });
        }
    }

    fn visit_of(&self, thread: &Thread) -> Option<usize> {
        self.visits.iter().position(|visit| std::ptr::eq(visit.thread, thread))
    }

    fn open_poll(&mut self) {
        let is_first = std::mem::take(&mut self.is_new);
        let Some(state) = self.call.site.state() else { return };
        if is_first && !self.args.is_empty() {
            self.call =
                Call::begin_with(self.call.site, |args| args.restore(self.args.iter().copied()));
        } else {
            self.call.open_poll(state, is_first);
        }
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        SPANS.fetch_sub(1, Relaxed);
    }
}
