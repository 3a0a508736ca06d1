//! The hooks inside an async body: a guard for the whole call, and a future for each `.await`.
//!
//! A poll is open whenever the body runs. An await that is pending closes it, and opens the next
//! one when it is polled again or dropped. The awaited future is only borrowed, never moved.

#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::Call;
use super::future::{CaptureResult, Retval};
use super::guard::Verdict;
use super::progress::Extras;
use crate::hook::path::frame::Token;
use crate::hook::path::top_only;
use crate::hook::values;
use crate::record::End;
use crate::state::open_calls::OpenCallSlot;
use crate::state::site::Site;
use crate::state::thread;
use crate::value::Encoder;

/// An async call, which ends when this is dropped.
#[must_use]
pub struct AsyncGuard {
    /// Freed by hand, so that the code that is inlined into each traced body has one test.
    call: ManuallyDrop<Call>,
    /// Whether the last poll was pending. If so when this is dropped, the call was cancelled.
    is_suspended: bool,
}

impl AsyncGuard {
    /// Begins the call and its first poll.
    #[inline(always)]
    pub fn begin(site: &'static Site) -> Self {
        Self { call: ManuallyDrop::new(Call::begin(site)), is_suspended: false }
    }

    /// As [`Self::begin`], for a site that captures arguments.
    #[inline(always)]
    pub fn begin_with(site: &'static Site, args: impl Fn(&mut Encoder)) -> Self {
        Self { call: ManuallyDrop::new(Call::begin_with(site, args)), is_suspended: false }
    }

    /// A future that polls `future` as a part of this call.
    ///
    /// # Safety
    ///
    /// This pins `future`: it must not be moved again before it is dropped.
    #[inline(always)]
    pub unsafe fn awaiting<'a, F>(&'a mut self, future: &'a mut F) -> Awaiting<'a, F, ()> {
        let _suppressed = thread::suppress_mcount_in_debug();
        // SAFETY: the caller's promise.
        let future = unsafe { Pin::new_unchecked(future) };
        Awaiting { guard: Resumer(self), future, retval: () }
    }

    /// Closes the open poll as pending, and returns the call so that another future can continue
    /// it.
    #[inline(always)]
    pub fn suspend(mut self) -> Call {
        let _suppressed = thread::suppress_mcount_in_debug();
        if self.call.token != Token::NONE {
            self.call.close_poll(End::Pending);
        }
        let unopened = Call::unopened(self.call.site);
        std::mem::replace(&mut *self.call, unopened)
    }

    #[inline(always)]
    pub(in crate::hook) fn is_on(&self) -> bool {
        self.call.state_to_resume().is_some()
    }

    /// Polls `future` as a part of this call, and suspends the call if that is pending.
    #[inline(always)]
    pub(super) fn poll<F: Future>(
        &mut self,
        future: Pin<&mut F>,
        context: &mut Context<'_>,
        retval: &impl Retval<F::Output>,
    ) -> Poll<F::Output> {
        {
            let _suppressed = thread::suppress_mcount_in_debug();
            self.resume();
            self.is_suspended = false;
        }
        let poll = self.call.poll(future, context, retval);
        let _suppressed = thread::suppress_mcount_in_debug();
        if poll.is_pending() {
            self.is_suspended = true;
            if self.call.token != Token::NONE {
                self.call.close_poll(End::Pending);
            }
        }
        poll
    }

    /// Opens a poll if the call is suspended.
    #[inline(always)]
    pub(super) fn resume(&mut self) {
        if self.is_suspended
            && let Some(state) = self.call.state_to_resume()
        {
            self.call.open_later_poll(state);
        }
    }

    #[inline(never)]
    fn end(&mut self) {
        let _suppressed = thread::suppress_mcount();
        // A call that the leaf path ends in its first poll holds nothing that needs freeing.
        if self.call.progress.is_resumed || !self.call.try_finish(false) {
            self.end_and_free();
        }
    }

    #[inline(never)]
    fn end_and_free(&mut self) {
        let call = &mut *self.call;
        if call.token != Token::NONE && self.is_suspended {
            let has_panicked = std::thread::panicking() && !call.token.began_unwinding();
            call.close_poll(if has_panicked { End::Panicked } else { End::Cancelled });
        } else if call.token != Token::NONE {
            call.finish();
        }
        call.progress.listing = OpenCallSlot::default();
        call.progress.extras = Extras::default();
    }
}

impl Drop for AsyncGuard {
    #[inline(always)]
    fn drop(&mut self) {
        let _suppressed = thread::suppress_mcount_in_debug();
        // A call that no poll has given an id holds nothing.
        if self.call.progress.id != 0 {
            self.end();
        }
    }
}

/// One `.await` of a traced body.
#[must_use]
pub struct Awaiting<'a, F, R> {
    guard: Resumer<'a>,
    future: Pin<&'a mut F>,
    retval: R,
}

/// Opens a last poll if it is dropped while the call is suspended. An await is dropped before the
/// rest of its body, so the destructors of a cancelled body run inside its call.
struct Resumer<'a>(&'a mut AsyncGuard);

impl Drop for Resumer<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let _suppressed = thread::suppress_mcount_in_debug();
        self.0.resume();
    }
}

impl<'a, F: Future> Awaiting<'a, F, ()> {
    /// Makes the future's result the call's, and records it with `retval`.
    #[inline(always)]
    pub fn capturing(
        self,
        retval: fn(&F::Output, Option<&mut Encoder>) -> Verdict,
    ) -> Awaiting<'a, F, CaptureResult<F::Output>> {
        Awaiting { guard: self.guard, future: self.future, retval: Some(retval) }
    }
}

impl<F: Future, R: Retval<F::Output> + Unpin> Future for Awaiting<'_, F, R> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let Self { guard: Resumer(guard), future, retval } = self.get_mut();
        let future = {
            let _suppressed = thread::suppress_mcount_in_debug();
            future.as_mut()
        };
        guard.poll(future, context, retval)
    }
}

/// The arguments of a function that returns an async block, kept until that block's first poll.
pub struct SavedArgs {
    site: &'static Site,
    /// `None` if nothing wanted them when the function ran.
    encoded: Option<Box<[u32]>>,
}

impl SavedArgs {
    /// Captures the arguments, if they are wanted. This allocates, which is safe here because no
    /// allocator or signal handler returns a future.
    #[inline(always)]
    pub fn new(site: &'static Site, args: impl Fn(&mut Encoder)) -> Self {
        #[inline(never)]
        fn encode(site: &Site, args: &dyn Fn(&mut Encoder)) -> Option<Box<[u32]>> {
            let _suppressed = thread::suppress_mcount();
            let thread = top_only::thread_wanting_values(site.state()?)?;
            Some(values::of_call(thread, site.arg_count.into(), args, |args| args.into()))
        }
        let _suppressed = thread::suppress_mcount_in_debug();
        Self { site, encoded: if site.is_on() { encode(site, &args) } else { None } }
    }

    /// Begins the call and its first poll.
    #[inline(always)]
    pub fn begin(self) -> AsyncGuard {
        #[inline(never)]
        fn begin_with(site: &'static Site, encoded: Box<[u32]>) -> AsyncGuard {
            let _suppressed = thread::suppress_mcount();
            AsyncGuard::begin_with(site, move |args| args.restore(encoded.iter().copied()))
        }
        match self.encoded {
            Some(encoded) => begin_with(self.site, encoded),
            None => AsyncGuard::begin(self.site),
        }
    }
}
