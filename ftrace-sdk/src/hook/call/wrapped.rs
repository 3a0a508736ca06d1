//! The future of an async body whose awaits the attribute cannot hook one by one.
//!
//! A second async block around the body could do the same. But the compiler counts four nested types
//! for each such block against its recursion limit, and only one for this enum. So the body must stay
//! a direct field of it.

#![allow(unsafe_code)]

use std::pin::Pin;
use std::task::{Context, Poll};

use super::awaits::AsyncGuard;
use super::future::{CaptureResult, Retval};
use super::guard::Verdict;
use crate::state::thread;
use crate::value::Encoder;

/// An async call and its body.
#[must_use]
pub enum Wrapped<S, F, R> {
    /// After the first poll.
    Started {
        /// Pinned. It is declared before `guard`, so that a cancelled body's destructors run inside
        /// its call.
        body: F,
        /// `None` once the call has ended.
        guard: Option<AsyncGuard>,
        /// Looks at the result.
        retval: R,
    },
    /// Before the first poll.
    Unstarted {
        /// Holds the arguments. It begins the call, which may capture them, and moves them into the
        /// body.
        start: Option<S>,
        /// Looks at the result.
        retval: R,
    },
}

impl<S: FnOnce(&mut Option<AsyncGuard>) -> F, F: Future> Wrapped<S, F, ()> {
    /// The first poll calls `start`, which sets the guard and returns the body.
    #[inline(always)]
    pub fn new(start: S) -> Self {
        Self::Unstarted { start: Some(start), retval: () }
    }

    /// As [`Self::new`], for a site that looks at its result.
    #[inline(always)]
    pub fn capturing(
        start: S,
        retval: fn(&F::Output, Option<&mut Encoder>) -> Verdict,
    ) -> Wrapped<S, F, CaptureResult<F::Output>> {
        Wrapped::Unstarted { start: Some(start), retval: Some(retval) }
    }
}

impl<S: FnOnce(&mut Option<AsyncGuard>) -> F, F, R: Copy> Wrapped<S, F, R> {
    /// A function of its own, so that a debug build's copies of the body are off the stack before
    /// the body is polled.
    #[inline]
    fn start(&mut self) {
        let _suppressed = thread::suppress_mcount_in_debug();
        if let Self::Unstarted { start, retval } = self
            && let Some(start) = start.take()
        {
            let (mut guard, retval) = (None, *retval);
            // SAFETY: `self` is valid for writes, and has no body yet that could be pinned. It has
            // nothing left to drop, and an assignment would keep the body from being built in place.
            unsafe {
                std::ptr::write(self, Self::Started { body: start(&mut guard), guard, retval });
            }
        }
    }
}

/// Ends the call when dropped, as it is if the poll unwinds.
struct Ending<'a>(&'a mut Option<AsyncGuard>);

impl Drop for Ending<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let _suppressed = thread::suppress_mcount_in_debug();
        *self.0 = None;
    }
}

impl<S, F, R> Future for Wrapped<S, F, R>
where
    S: FnOnce(&mut Option<AsyncGuard>) -> F,
    F: Future,
    R: Retval<F::Output> + Copy,
{
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        const FINISHED: &str = "`async fn` resumed after completion";
        // SAFETY: only the body is ever pinned, and it is never moved.
        let this = unsafe { self.get_unchecked_mut() };
        this.start();
        let Self::Started { body, guard, retval } = this else { panic!("{FINISHED}") };
        let ending = Ending(guard);
        let Some(guard) = ending.0 else { panic!("{FINISHED}") };
        // SAFETY: `body` is pinned with `self`, which is `Unpin` only if it is, and is dropped in place.
        let poll = guard.poll(unsafe { Pin::new_unchecked(body) }, context, retval);
        let _suppressed = thread::suppress_mcount_in_debug();
        if poll.is_pending() {
            std::mem::forget(ending);
        }
        poll
    }
}

impl<S, F, R> Drop for Wrapped<S, F, R> {
    /// Opens a last poll, in which the body is dropped.
    #[inline]
    fn drop(&mut self) {
        let _suppressed = thread::suppress_mcount_in_debug();
        if let Self::Started { guard: Some(guard), .. } = self {
            guard.resume();
        }
    }
}
