//! Memory accesses that miss the cache and the TLB: random places in 256 MiB.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Each word is written, since untouched pages would all be the same page of zeros.
static MEMORY: LazyLock<Vec<AtomicU64>> =
    LazyLock::new(|| (0..WORDS as u64).map(AtomicU64::new).collect());
const WORDS: usize = 32 << 20;

thread_local! {
    /// Outlives a batch, or the next would find the same words in the cache.
    static PLACE: Cell<u64> = const { Cell::new(0) };
}

/// One load, from a place that depends on the last one's value.
#[inline(always)]
pub fn load() -> u64 {
    let value = far_word().load(Relaxed);
    PLACE.set(PLACE.get().wrapping_add(value));
    value
}

/// Four stores of `n`, which do not depend on one another.
#[inline(always)]
pub fn four_stores(n: u64) {
    (0..4).for_each(|_| far_word().store(n, Relaxed));
}

#[inline(always)]
fn far_word() -> &'static AtomicU64 {
    PLACE.set(PLACE.get().wrapping_add(1));
    &MEMORY[(scramble(scramble(PLACE.get())) >> 32) as usize % WORDS]
}

/// Mixes the bits of `n`, with one multiplication.
#[inline(always)]
pub fn scramble(n: u64) -> u64 {
    (n ^ (n >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
