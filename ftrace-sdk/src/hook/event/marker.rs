//! Recording what is written to `trace_marker` and `trace_marker_raw`.

use ftrace_ring::{MAX_RECORD, Refused};

use super::Watcher;
use crate::hook::plan;
use crate::record::encode::{self, Head, Tag};
use crate::state::buffer::{Buffer, CauseSource, RecordWriter};
use crate::state::thread;
use crate::trigger::action::Action;
use crate::value::Value;
use crate::value::words::Words;

/// The bytes that one marker holds.
pub const MAX_BYTES: usize = MAX_RECORD - size_of::<Head>();

/// Records a text marker. It is the event `ftrace:print`, and runs that event's triggers.
pub fn text(buffer: &'static Buffer, text: &[u8]) -> Result<(), Refused> {
    let Some(plan) = plan::current() else { return write(buffer.writer(), encode::marker, text) };
    let is_own = |watcher: &&Watcher| std::ptr::eq(watcher.buffer, buffer);
    let Some(watcher) = plan.markers.iter().find(is_own) else { return Err(Refused::Off) };
    // While tracing is off the write is refused and runs no trigger, unless one turns tracing on.
    let starts = watcher.triggers.iter().any(|trigger| trigger.action.is(&Action::TraceOn));
    let mut result = Err(Refused::Off);
    if starts || buffer.ring.is_on() {
        let tid = plan.thread().tid();
        let value = str::from_utf8(text).map_or(Value::Bytes(text), Value::Str);
        watcher.around(CauseSource::Marker, &[value], buffer.writer(), tid, |writer| {
            result = write(writer, encode::marker, text);
            watcher.follow_with_stack(writer, Tag::new(tid));
        });
    }
    result
}

pub fn raw(buffer: &'static Buffer, bytes: &[u8]) -> Result<(), Refused> {
    write(buffer.writer(), encode::raw_marker, bytes)
}

fn write(writer: RecordWriter, head: fn(Tag, usize) -> Head, bytes: &[u8]) -> Result<(), Refused> {
    let Some(thread) = thread::current() else {
        writer.buffer().ring.count_dropped();
        return Err(Refused::Dropped);
    };
    let mut words = Words::<{ MAX_RECORD / 4 }>::new();
    words.extend(&head(thread.tag(), bytes.len().min(MAX_BYTES)));
    words.push_bytes(bytes);
    writer.try_write(words.as_slice()).map(drop)
}
