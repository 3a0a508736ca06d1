//! The functions that are timed. None is inlined, and most have an empty body.

use std::hint::black_box;
use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use ftrace_sdk::bridges::Layer;
use ftrace_sdk::{Event, trace_event, trace_printk, traced};
use tracing::Dispatch;
use tracing_subscriber::layer::{Identity, SubscriberExt};

use crate::misses::four_stores;

/// The processor's counter, as the tracer reads it.
#[allow(unsafe_code)]
#[inline(always)]
pub fn counter() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    {
        static START: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);
        START.elapsed().as_nanos() as u64
    }
}

/// A call and nothing else.
#[inline(never)]
pub fn bare(n: u64) -> u64 {
    black_box(n)
}

/// The least that any tracer which times a call can cost: two readings of the counter.
#[inline(never)]
pub fn floor(n: u64) -> u64 {
    let start = counter();
    let n = black_box(n);
    black_box(counter().wrapping_sub(start));
    n
}

/// A traced call.
#[traced]
#[inline(never)]
pub fn call(n: u64) -> u64 {
    black_box(n)
}

/// A traced call that captures an integer and its result.
#[traced(args(n), ret)]
#[inline(never)]
pub fn with_value(n: u64) -> u64 {
    black_box(n)
}

/// A traced call that captures two integers and its result.
#[traced(args(n, twice = n.wrapping_mul(2)), ret)]
#[inline(never)]
pub fn with_values(n: u64) -> u64 {
    black_box(n)
}

/// Four stores that miss the cache.
#[inline(never)]
pub fn bare_stores(n: u64) -> u64 {
    four_stores(n);
    black_box(n)
}

/// The same, traced.
#[traced]
#[inline(never)]
pub fn stores(n: u64) -> u64 {
    four_stores(n);
    black_box(n)
}

#[derive(Event)]
#[event(system = "bench")]
struct Pair {
    a: u64,
    b: u64,
}

/// An event with two integers.
#[inline(never)]
pub fn event(n: u64) -> u64 {
    trace_event!(Pair { a: n, b: 7 });
    black_box(n)
}

/// A message with two integers.
#[inline(never)]
pub fn message(n: u64) -> u64 {
    trace_printk!("{n} of {}", 7);
    black_box(n)
}

#[traced]
async fn suspends(mut times: u64) {
    std::future::poll_fn(|_| {
        times = black_box(times).wrapping_sub(1);
        if times == u64::MAX { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// One traced async call that takes `count` polls.
#[inline(never)]
pub fn polls(count: u64) -> u64 {
    let mut call = pin!(suspends(count.saturating_sub(1)));
    while call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
    count
}

#[traced(root, args(id))]
async fn handle(id: u64) {
    let mut has_waited = false;
    std::future::poll_fn(|_| match std::mem::replace(&mut has_waited, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    })
    .await;
}

/// A request: an async call of a root, with one argument and two polls.
#[inline(never)]
pub fn request(id: u64) -> u64 {
    let mut call = pin!(handle(id));
    while call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
    id
}

#[traced]
async fn middle(times: u64) {
    suspends(times).await;
}

#[traced]
async fn outer(times: u64) {
    middle(times).await;
}

/// Three traced async calls, one inside the other, that each take `count` polls.
#[inline(never)]
pub fn nested_polls(count: u64) -> u64 {
    let mut call = pin!(outer(count.saturating_sub(1)));
    while call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
    count
}

/// Makes, enters, leaves and closes `count` spans of the crate `tracing`, each with one integer.
#[inline(never)]
fn spans(subscriber: &Dispatch, count: u64) {
    tracing::dispatcher::with_default(subscriber, || {
        (0..count).for_each(|id| tracing::info_span!("request", id).in_scope(|| {}));
    });
}

/// So many spans under a layer that does nothing.
pub fn bare_spans(count: u64) {
    static SUBSCRIBER: LazyLock<Dispatch> =
        LazyLock::new(|| tracing_subscriber::registry().with(Identity::new()).into());
    spans(&SUBSCRIBER, count);
}

/// So many spans under the bridge.
pub fn bridged_spans(count: u64) {
    static SUBSCRIBER: LazyLock<Dispatch> =
        LazyLock::new(|| tracing_subscriber::registry().with(Layer::new()).into());
    spans(&SUBSCRIBER, count);
}
