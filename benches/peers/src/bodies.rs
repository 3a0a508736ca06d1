//! What a traced function does. A reading of the clock can hide behind some work and stall other.

use std::cell::Cell;
use std::hint::black_box;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Poll;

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
        let value = far_word().load(Relaxed);
        PLACE.set(PLACE.get().wrapping_add(value));
        black_box(value)
    }
}

/// Four stores that miss the cache.
pub struct Stores;

impl Body for Stores {
    #[inline(always)]
    fn run(n: u64) -> u64 {
        (0..4).for_each(|_| far_word().store(n, Relaxed));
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

/// 256 MiB. Each word is written, since untouched pages would all be the same page of zeros.
static MEMORY: LazyLock<Vec<AtomicU64>> =
    LazyLock::new(|| (0..WORDS as u64).map(AtomicU64::new).collect());
const WORDS: usize = 32 << 20;

thread_local! {
    /// Outlives a batch, or the next would find the same words in the cache.
    static PLACE: Cell<u64> = const { Cell::new(0) };
}

#[inline(always)]
fn far_word() -> &'static AtomicU64 {
    PLACE.set(PLACE.get().wrapping_add(1));
    &MEMORY[(scramble(scramble(PLACE.get())) >> 32) as usize % WORDS]
}

#[inline(always)]
fn scramble(n: u64) -> u64 {
    (n ^ (n >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
