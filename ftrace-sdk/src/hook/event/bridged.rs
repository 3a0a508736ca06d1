//! Capturing the values of a `log` or `tracing` event, which runs the program's `Debug` and
//! `Display` code.

use std::sync::atomic::Ordering::Relaxed;

use crate::hook::values;
use crate::state::{buffer, thread};
use crate::sys;
use crate::value::{Encoder, Values};

/// Calls `then` with the `count` values that `fill` adds, each with at most `text_limit` bytes.
///
/// Neither is called on a muted thread, since the endpoint's libraries would log about each trace
/// that it sends. Nor are they while the thread is already formatting a value, which could recurse
/// forever.
#[inline]
pub fn with_values(
    count: usize,
    text_limit: usize,
    fill: impl FnOnce(&mut Encoder),
    then: impl FnOnce(Values<'_>),
) {
    let Some(thread) = thread::current() else { return buffer::top().ring.count_dropped() };
    if thread.limit.load(Relaxed) == 0 {
        return values::skip(thread, |lose| lose(0));
    }
    let mut encoder = Encoder::new(count, text_limit);
    sys::keeping_errno(|| values::collect(thread, &mut encoder, fill));
    then(Values::new(encoder.encoded()));
}
