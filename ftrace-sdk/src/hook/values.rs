//! Running the program's own code, an argument's expression or a `Debug`, to get a record's values.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;

use crate::thread::Thread;
use crate::value::Encoder;

/// Lets `fill` add its values. A panic in it stays here, and calls that it makes are not traced:
/// they might capture the same value again, without end.
#[inline(always)]
pub(super) fn collect(thread: &Thread, encoder: &mut Encoder, fill: impl FnOnce(&mut Encoder)) {
    let limit = thread.limit.load(Relaxed);
    thread.limit.store(0, Relaxed);
    if let Err(payload) = catch_unwind(AssertUnwindSafe(|| fill(encoder))) {
        encoder.fill_after_panic();
        // Dropping the payload runs the program's code once more.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(payload))).map_err(std::mem::forget);
    }
    thread.limit.store(limit, Relaxed);
}

/// Calls `then` with a call's `count` arguments, or with its result.
#[inline(always)]
pub(super) fn of_call<T>(
    count: usize,
    fill: &dyn Fn(&mut Encoder),
    then: impl FnOnce(&mut Encoder) -> T,
) -> T {
    let mut encoder = Encoder::new(count, crate::value::ARGUMENT_TEXT);
    if let Some(thread) = crate::thread::existing() {
        crate::sys::keeping_errno(|| collect(thread, &mut encoder, fill));
    }
    then(&mut encoder)
}
