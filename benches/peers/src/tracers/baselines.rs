//! No tracer, and the least that one can cost.

use std::hint::black_box;

use ftrace_benches::subjects::counter;

use super::{Tracer, guard_each_poll};
use crate::bodies::{AsyncBody, Body};

pub struct Bare;

impl Tracer for Bare {
    const NAME: &str = "bare";
    const RECORDS_A_SPAN: u64 = 0;
    const SPANS_EACH_POLL: bool = false;

    fn switch(_: bool) {}

    fn count(_: &dyn Fn()) -> u64 {
        0
    }

    #[inline(never)]
    fn call<B: Body>(n: u64) -> u64 {
        B::run(n)
    }

    async fn async_call<B: AsyncBody>(polls: u64) {
        B::run::<Self>(polls).await;
    }

    fn message(_: u64, _: u64) {}
}

/// Reads the counter twice for a call or a poll, and once for a message. Keeps nothing.
pub struct Floor;

struct Timed(u64);

impl Drop for Timed {
    #[inline(always)]
    fn drop(&mut self) {
        black_box(counter().wrapping_sub(self.0));
    }
}

impl Tracer for Floor {
    const NAME: &str = "floor";
    const RECORDS_A_SPAN: u64 = 0;
    const SPANS_EACH_POLL: bool = true;

    fn switch(_: bool) {}

    fn count(_: &dyn Fn()) -> u64 {
        0
    }

    #[inline(never)]
    fn call<B: Body>(n: u64) -> u64 {
        let _timed = Timed(counter());
        B::run(n)
    }

    fn async_call<B: AsyncBody>(polls: u64) -> impl Future<Output = ()> {
        guard_each_poll::<Self, B, _>(polls, || Timed(counter()))
    }

    fn message(_: u64, _: u64) {
        black_box(counter());
    }
}
