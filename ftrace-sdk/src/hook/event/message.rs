//! Recording a `trace_printk!`. Messages go to the top instance.

use crate::hook::{plan, values};
use crate::record::encode::{self, Tag};
use crate::state::event::message::Message;
use crate::state::{buffer, thread};
use crate::value::Encoder;

/// Records `message` with the values that `fill` adds. `fill` runs only if messages are being
/// recorded.
#[inline(always)]
pub fn record_message(message: &'static Message, fill: impl Fn(&mut Encoder)) {
    let _suppressed = thread::suppress_mcount_in_debug();
    if let Some(with_stack) = plan::messages() {
        record(message, with_stack, fill);
    }
}

#[inline(never)]
fn record(message: &'static Message, with_stack: bool, fill: impl Fn(&mut Encoder)) {
    let _suppressed = thread::suppress_mcount();
    let buffer = buffer::top();
    if !buffer.ring.is_on() {
        return;
    }
    let Some(thread) = thread::current() else { return buffer.ring.count_dropped() };
    let mut encoder = Encoder::new(message.values, usize::MAX);
    values::collect(thread, &mut encoder, fill);
    write(message, encoder.encoded(), with_stack, thread.tag());
}

/// Not inlined into [`record`], which is compiled once for each message.
#[inline(never)]
fn write(message: &'static Message, values: &[u32], with_stack: bool, tag: Tag) {
    buffer::top().writer().write_with(encode::message(tag, message.id()), values);
    if with_stack {
        buffer::top().writer().write_stack(tag);
    }
}
