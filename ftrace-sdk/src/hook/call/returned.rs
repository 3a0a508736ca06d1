//! Calls that continue in the future that their function returns.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Deref;
use std::pin::Pin;

use super::awaits::AsyncGuard;
use super::future::{CaptureResult, TracedFuture};
use crate::state::thread;

impl AsyncGuard {
    /// Suspends the call, and makes the polls of `future` the rest of it. Keeping the future's type
    /// takes a second box, so nothing is done while the site is off.
    #[inline(always)]
    pub fn continue_in_box<F: BoxedFuture>(self, future: F, retval: CaptureResult<F::Output>) -> F {
        if self.is_on() { F::boxed(self.suspend().run_with(future, retval)) } else { future }
    }
}

/// A boxed `dyn Future`.
#[diagnostic::on_unimplemented(
    message = "`#[traced(future)]` cannot trace the polls of a `{Self}` without changing its type",
    note = "return `impl Future` or a `Pin<Box<dyn Future>>`, or make the function `async`"
)]
pub trait BoxedFuture: Future + Sized {
    /// Gives `traced` the type of the future inside it.
    fn boxed(traced: TracedFuture<Self, CaptureResult<Self::Output>>) -> Self;
}

macro_rules! boxed_futures {
    ($([$($auto:ident)*])*) => {$(
        boxed_futures!(Box::pin => Pin<Box<dyn Future<Output = T> $(+ $auto)* + '_>>);
        boxed_futures!(Box::new => Box<dyn Future<Output = T> $(+ $auto)* + Unpin + '_>);
    )*};
    ($new:path => $ty:ty) => {
        impl<T> BoxedFuture for $ty {
            #[inline(never)]
            fn boxed(traced: TracedFuture<Self, CaptureResult<T>>) -> Self {
                let _suppressed = thread::suppress_mcount();
                let boxed: $ty = $new(traced);
                // SAFETY: only the lifetime of the trait object changes. The new box holds a `Self`
                // and borrows nothing else, so it is valid wherever a `Self` is. A coercion would
                // demand that `T` outlives that lifetime, which the user's function need not.
                unsafe { std::mem::transmute::<$ty, Self>(boxed) }
            }
        }
    };
}
boxed_futures!([] [Send] [Sync] [Send Sync]);

/// Continues a call in a result of type `F` if that is a boxed future. For other types, method
/// lookup goes on to `NotBoxed`.
pub struct IfBoxed<F>(PhantomData<F>);

impl<F> IfBoxed<F> {
    /// For the type of `result`.
    #[inline(always)]
    pub fn of(_result: &F) -> Self {
        Self(PhantomData)
    }
}

impl<F: BoxedFuture> IfBoxed<F> {
    /// See [`AsyncGuard::continue_in_box`].
    #[inline(always)]
    pub fn continue_in(&self, guard: AsyncGuard, future: F) -> F {
        guard.continue_in_box(future, None)
    }
}

impl<F> Deref for IfBoxed<F> {
    type Target = NotBoxed;

    #[inline(always)]
    fn deref(&self) -> &NotBoxed {
        &NotBoxed
    }
}

/// The fallback of [`IfBoxed`], for a result that is not a boxed future.
pub struct NotBoxed;

impl NotBoxed {
    /// Ends the call.
    #[inline(always)]
    pub fn continue_in<T>(&self, _guard: AsyncGuard, result: T) -> T {
        result
    }
}
