//! What is timed, whichever the tracer.

use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Waker};

use crate::bodies::{AsyncBody, Body};
use crate::tracers::Tracer;

/// How many calls share a root span or an outer scope.
pub const REQUEST: u64 = 1000;

pub trait Work {
    fn once<T: Tracer>(n: u64);

    /// How many records `T` should make of one.
    fn records<T: Tracer>() -> u64;

    fn repeat<T: Tracer>(count: u64) {
        for first in (0..count).step_by(REQUEST as usize) {
            T::request(|| (first..count.min(first + REQUEST)).for_each(Self::once::<T>));
        }
    }

    fn repeat_and_collect<T: Tracer>(count: u64) {
        Self::repeat::<T>(count);
        T::collect();
    }
}

pub struct Call<B>(B);

impl<B: Body> Work for Call<B> {
    #[inline(always)]
    fn once<T: Tracer>(n: u64) {
        black_box(T::call::<B>(n));
    }

    fn records<T: Tracer>() -> u64 {
        T::RECORDS_A_SPAN
    }
}

pub struct AsyncCall<B, const POLLS: u64>(B);

impl<B: AsyncBody, const POLLS: u64> Work for AsyncCall<B, POLLS> {
    #[inline(never)]
    fn once<T: Tracer>(_: u64) {
        let mut call = pin!(T::async_call::<B>(black_box(POLLS)));
        while call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
    }

    fn records<T: Tracer>() -> u64 {
        (1 + B::CALLS) * T::RECORDS_A_SPAN * if T::SPANS_EACH_POLL { POLLS } else { 1 }
    }
}

pub struct Message;

impl Work for Message {
    #[inline(never)]
    fn once<T: Tracer>(n: u64) {
        T::message(black_box(n), black_box(7));
    }

    fn records<T: Tracer>() -> u64 {
        T::RECORDS_A_SPAN.min(1)
    }
}
