//! Values that another library hands over through the program's own `Debug` and `Display`.

use std::sync::atomic::Ordering::Relaxed;

use crate::hook::values;
use crate::state::{buffer, thread};
use crate::sys;
use crate::value::{Encoder, Values};

/// Calls `then` with the `count` values that `fill` adds, each with at most `text_limit` bytes.
///
/// A muted thread does neither: the endpoint's own libraries would log about each trace that it
/// sends. Nor does one that is formatting a value already, which might never end.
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
