//! Reads and writes, for the tracer `blk`.

use std::borrow::Cow;
use std::io::{self, IoSlice, IoSliceMut, Read, Seek, SeekFrom, Write};

use crate::hook::event::record_event;
use crate::state::event::builtin::{BLOCK_COMPLETE, BLOCK_ISSUE};
use crate::state::{clock, thread};
use crate::value::Value;

/// Wraps a file, a socket or any other [`Read`] or [`Write`], so that each request to it is the
/// events `block:block_rq_issue` and `block:block_rq_complete`. The tracer `blk` turns them on.
///
/// Offsets count from zero, and follow reads, writes and seeks. If the value is not at its start
/// when it is wrapped, call [`Seek::stream_position`] once. Put a buffer outside the wrapper, not
/// inside it.
///
/// ```
/// use std::io::Write;
/// use ftrace_sdk::{Blk, fs};
///
/// fs::write("current_tracer", "blk").unwrap();
/// let mut log = Blk::new("wal", Vec::new());
/// log.write_all(b"commit").unwrap();
/// # #[cfg(not(feature = "off"))]
/// assert!(fs::read_to_string("trace").unwrap().contains("dev=wal rwbs=W offset=0 bytes=6"));
/// ```
#[derive(Debug)]
pub struct Blk<T> {
    inner: T,
    name: Cow<'static, str>,
    offset: u64,
}

impl<T> Blk<T> {
    /// Events show `name` as their `dev`.
    pub fn new(name: impl Into<Cow<'static, str>>, inner: T) -> Self {
        let _suppressed = thread::suppress_mcount_in_debug();
        Self { inner, name: name.into(), offset: 0 }
    }

    /// The wrapped value.
    pub fn get_ref(&self) -> &T {
        &self.inner
    }

    /// The wrapped value. What is done to it directly is not seen, and moves no offset.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.inner
    }

    /// Gives the wrapped value back.
    pub fn into_inner(self) -> T {
        self.inner
    }

    /// `kind` is the kernel's letter for it: read, write or flush.
    #[inline]
    fn request(
        &mut self,
        kind: &str,
        bytes: usize,
        run: impl FnOnce(&mut T) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let (request, issued) = {
            let _suppressed = thread::suppress_mcount_in_debug();
            let is_on = !cfg!(feature = "off") && (BLOCK_ISSUE.is_on() || BLOCK_COMPLETE.is_on());
            let request = Request { name: &self.name, kind, offset: self.offset };
            let issued = is_on.then(|| request.issue(bytes));
            (request, issued)
        };
        let result = run(&mut self.inner);
        let _suppressed = thread::suppress_mcount_in_debug();
        if let Some(issued) = issued {
            request.complete(issued, &result);
        }
        self.offset = self.offset.wrapping_add(*result.as_ref().unwrap_or(&0) as u64);
        result
    }
}

struct Request<'a> {
    name: &'a str,
    kind: &'a str,
    offset: u64,
}

impl Request<'_> {
    fn values(&self, bytes: usize) -> [Value<'_>; 4] {
        [
            Value::Str(self.name),
            Value::Str(self.kind),
            Value::Unsigned(self.offset),
            Value::Unsigned(bytes as u64),
        ]
    }

    #[inline(never)]
    fn issue(&self, bytes: usize) -> u64 {
        let _suppressed = thread::suppress_mcount();
        record_event(&BLOCK_ISSUE, &self.values(bytes));
        clock::ticks()
    }

    #[inline(never)]
    fn complete(&self, issued: u64, result: &io::Result<usize>) {
        let _suppressed = thread::suppress_mcount();
        let time = Value::Unsigned(clock::nanos_in(clock::ticks().saturating_sub(issued)));
        // The system's error number, negated as the kernel has it, or -1 for another kind of error.
        let error = result
            .as_ref()
            .map_or_else(|error| -i64::from(error.raw_os_error().unwrap_or(1)), |_| 0);
        let [name, kind, offset, bytes] = self.values(*result.as_ref().unwrap_or(&0));
        record_event(&BLOCK_COMPLETE, &[name, kind, offset, bytes, time, Value::Signed(error)]);
    }
}

impl<T: Read> Read for Blk<T> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        self.request("R", buf.len(), |inner| inner.read(buf))
    }

    fn read_vectored(&mut self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        let bytes = bufs.iter().map(|buf| buf.len()).fold(0, usize::saturating_add);
        self.request("R", bytes, |inner| inner.read_vectored(bufs))
    }
}

impl<T: Write> Write for Blk<T> {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        self.request("W", buf.len(), |inner| inner.write(buf))
    }

    fn write_vectored(&mut self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        let bytes = bufs.iter().map(|buf| buf.len()).fold(0, usize::saturating_add);
        self.request("W", bytes, |inner| inner.write_vectored(bufs))
    }

    fn flush(&mut self) -> io::Result<()> {
        let flush = |inner: &mut T| {
            let result = inner.flush();
            let _suppressed = thread::suppress_mcount_in_debug();
            result.map(|()| 0)
        };
        let result = self.request("F", 0, flush);
        let _suppressed = thread::suppress_mcount_in_debug();
        result.map(drop)
    }
}

impl<T: Seek> Seek for Blk<T> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.inner.seek(position).inspect(|&offset| self.offset = offset)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.inner.stream_position().inspect(|&offset| self.offset = offset)
    }
}
