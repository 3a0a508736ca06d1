//! Recording what is written to `trace_marker` and `trace_marker_raw`.

use ftrace_ring::{MAX_RECORD, Refused};

use crate::buffer::Buffer;
use crate::record::encode::{self, Head, Tag};
use crate::thread;
use crate::value::words::Words;

/// The bytes that one marker holds.
pub const MAX_BYTES: usize = MAX_RECORD - size_of::<Head>();

pub fn text(buffer: &'static Buffer, text: &[u8]) -> Result<(), Refused> {
    write(buffer, encode::marker, text)
}

pub fn raw(buffer: &'static Buffer, bytes: &[u8]) -> Result<(), Refused> {
    write(buffer, encode::raw_marker, bytes)
}

fn write(
    buffer: &'static Buffer,
    head: fn(Tag, usize) -> Head,
    bytes: &[u8],
) -> Result<(), Refused> {
    let Some(thread) = thread::current() else {
        buffer.ring.count_dropped();
        return Err(Refused::Dropped);
    };
    let mut words = Words::<{ MAX_RECORD / 4 }>::new();
    words.extend(&head(Tag::new(thread.tid()), bytes.len().min(MAX_BYTES)));
    words.push_bytes(bytes);
    buffer.pen().try_write(words.as_slice()).map(drop)
}
