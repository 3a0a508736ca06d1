//! One file for each tracer, which says how it is set up and what its collection is.

mod backbeat;
mod baselines;
mod fastrace;
mod ftrace;
mod puffin;
mod tracing;

use std::pin::pin;

pub use self::backbeat::Backbeat;
pub use self::baselines::{Bare, Floor};
pub use self::fastrace::Fastrace;
pub use self::ftrace::Ftrace;
pub use self::puffin::Puffin;
pub use self::tracing::Tracing;
use crate::bodies::{AsyncBody, Body};

pub trait Tracer {
    const NAME: &str;
    /// 2 for a start and an end, 1 for a whole span.
    const RECORDS_A_SPAN: u64;
    /// Whether each poll of an async call is a span, or only the call.
    const SPANS_EACH_POLL: bool;

    fn switch(on: bool);

    /// Runs `calls` in whatever context the tracer wants around them.
    fn request(calls: impl FnOnce()) {
        calls();
    }

    /// Brings the records to where a reader or an exporter would take them. A flight recorder's
    /// are there already.
    fn collect() {}

    /// How many records `work` made, not counting those of `request` itself.
    fn count(work: &dyn Fn()) -> u64;

    /// A traced function, never inlined.
    fn call<B: Body>(n: u64) -> u64;

    fn async_call<B: AsyncBody>(polls: u64) -> impl Future<Output = ()>;

    fn message(a: u64, b: u64);
}

/// An async call for a tracer that knows none: a guard lives through each poll.
async fn guard_each_poll<T: Tracer, B: AsyncBody, G>(polls: u64, guard: impl Fn() -> G) {
    let mut body = pin!(B::run::<T>(polls));
    std::future::poll_fn(|context| {
        let _guard = guard();
        body.as_mut().poll(context)
    })
    .await;
}
