//! Capturing the values of a `log` or `tracing` event, which runs the program's `Debug` and
//! `Display` code, and recording them.

use std::sync::atomic::Ordering::Relaxed;

use crate::hook::call::probe::ABSENT;
use crate::hook::values;
use crate::record::encode;
use crate::state::event::Tracepoint;
use crate::state::{buffer, thread};
use crate::sys;
use crate::value::{Encoder, Values};

/// The most values that a bridged event has: its level and 32 fields.
pub const MAX_VALUES: usize = 33;

/// Lets `fill` add values to `encoder`. False if it was not called.
///
/// It is not called on a muted thread, since the endpoint's libraries would log about each trace
/// that it sends. Nor is it while the thread is already formatting a value, which could recurse
/// forever.
#[inline(always)]
pub fn capture(encoder: &mut Encoder, fill: impl FnOnce(&mut Encoder)) -> bool {
    let Some(thread) = thread::current() else {
        buffer::top().ring.count_dropped();
        return false;
    };
    if thread.limit.load(Relaxed) == 0 {
        values::skip(thread, |lose| lose(0));
        return false;
    }
    sys::keeping_errno(
        #[inline(always)]
        || values::collect(thread, encoder, fill),
    );
    true
}

/// Records one occurrence of `point`, whose values `encoder` has.
#[inline]
pub fn record(point: &'static Tracepoint, encoder: &Encoder) {
    let Some((id, is_top_only)) = point.state() else { return };
    match thread::existing().filter(|_| is_top_only) {
        Some(thread) => {
            let head = encode::event(thread.tag(), id);
            buffer::top().writer().write_with(head, encoder.encoded());
        }
        None => by_plan(id, point.fields.len(), encoder.encoded()),
    }
}

/// Filters, triggers and histograms need the values decoded.
#[inline(never)]
fn by_plan(id: u32, count: usize, encoded: &[u32]) {
    let mut values = [ABSENT; MAX_VALUES];
    values.iter_mut().zip(Values::new(encoded)).for_each(|(place, value)| *place = value);
    super::by_plan(id, &values[..count.min(MAX_VALUES)]);
}
