//! What a traced function does. A reading of the clock can hide behind some work and stall other.

use std::hint::black_box;
use std::task::Poll;

use ftrace_benches::misses::{four_stores, load, scramble};

use crate::tracers::Tracer;

pub trait Body {
    fn run(n: u64) -> u64;
}

pub struct Empty;

impl Body for Empty {
    #[inline(always)]
    fn run(n: u64) -> u64 {
        black_box(n)
    }
}

/// A chain of multiplications, each of which needs the last.
pub struct Arithmetic;

impl Body for Arithmetic {
    #[inline(always)]
    fn run(n: u64) -> u64 {
        black_box((0..16).fold(black_box(n), |n, _| scramble(n)))
    }
}

/// One load that misses the cache, from a place that depends on the last one's value.
pub struct Load;

impl Body for Load {
    #[inline(always)]
    fn run(_: u64) -> u64 {
        black_box(load())
    }
}

/// Four stores that miss the cache.
pub struct Stores;

impl Body for Stores {
    #[inline(always)]
    fn run(n: u64) -> u64 {
        four_stores(n);
        black_box(n)
    }
}

/// The body of an async function.
pub trait AsyncBody {
    /// How many traced calls it makes, one inside the other.
    const CALLS: u64;

    /// It takes so many `polls`.
    fn run<T: Tracer>(polls: u64) -> impl Future<Output = ()>;
}

pub struct Suspend;

impl AsyncBody for Suspend {
    const CALLS: u64 = 0;

    fn run<T: Tracer>(mut polls: u64) -> impl Future<Output = ()> {
        std::future::poll_fn(move |_| {
            polls = black_box(polls) - 1;
            if polls == 0 { Poll::Ready(()) } else { Poll::Pending }
        })
    }
}

/// Awaits a traced call, whose body is `B`.
pub struct Await<B>(B);

impl<B: AsyncBody> AsyncBody for Await<B> {
    const CALLS: u64 = 1 + B::CALLS;

    fn run<T: Tracer>(polls: u64) -> impl Future<Output = ()> {
        T::async_call::<B>(polls)
    }
}
