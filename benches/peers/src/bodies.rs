//! What a traced function does. A reading of the clock can hide behind some work and stall other.

use std::hint::black_box;
use std::task::Poll;

use ftrace_benches::misses::{four_stores, load, scramble};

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

/// The body of an async function that takes so many `polls`.
pub fn suspend(mut polls: u64) -> impl Future<Output = ()> {
    std::future::poll_fn(move |_| {
        polls = black_box(polls) - 1;
        if polls == 0 { Poll::Ready(()) } else { Poll::Pending }
    })
}
