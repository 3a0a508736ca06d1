//! Open files.

use std::collections::VecDeque;
use std::fmt;

use crate::error::{Errno, Error, Result};
use crate::render::CHUNK;

pub(super) const TEXT: &str = "text/plain; charset=utf-8";

/// A file that is open for reading. Dropping it frees a pipe for the next reader.
pub struct File {
    content_type: &'static str,
    source: Box<dyn Source>,
    ends_when_empty: bool,
}

/// What a [`File`] has next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Chunk {
    /// Some bytes; never none.
    Data(Vec<u8>),
    /// The pipe is empty for now. Nothing wakes a reader, so ask again in a while.
    Pending,
    /// There is no more.
    End,
}

/// Where an open file's bytes come from.
pub(super) trait Source: Send {
    fn next_chunk(&mut self) -> Chunk;

    fn is_pipe(&self) -> bool {
        false
    }

    /// Has a pipe pass over whatever is recorded from now on.
    fn stop_at_present(&mut self) {}
}

/// Text that was made whole. It leaves in pieces, so that its memory goes with the open file.
impl Source for VecDeque<u8> {
    fn next_chunk(&mut self) -> Chunk {
        match self.len().min(CHUNK) {
            0 => Chunk::End,
            len => Chunk::Data(self.drain(..len).collect()),
        }
    }
}

/// Takes a source's place, so that it is dropped while the thread is busy.
struct Closed;

impl Source for Closed {
    fn next_chunk(&mut self) -> Chunk {
        Chunk::End
    }
}

impl File {
    pub(super) fn new(content_type: &'static str, source: impl Source + 'static) -> Self {
        Self { content_type, source: Box::new(source), ends_when_empty: false }
    }

    pub(super) fn text(text: String) -> Self {
        Self::new(TEXT, VecDeque::from(text.into_bytes()))
    }

    /// The media type, as for HTTP's `Content-Type`.
    #[must_use]
    pub fn content_type(&self) -> &'static str {
        self.content_type
    }

    /// Whether reading consumes records and waits for more.
    #[must_use]
    pub fn is_pipe(&self) -> bool {
        self.source.is_pipe()
    }

    /// Makes a pipe end once the records that it has now are read.
    pub fn end_when_empty(&mut self) {
        let _busy = crate::thread::busy();
        self.ends_when_empty = true;
        self.source.stop_at_present();
    }

    /// The next piece of the file.
    pub fn next_chunk(&mut self) -> Chunk {
        let _busy = crate::thread::busy();
        match self.source.next_chunk() {
            Chunk::Pending if self.ends_when_empty => Chunk::End,
            chunk => chunk,
        }
    }

    pub(super) fn read_all(mut self) -> Result<Vec<u8>> {
        self.end_when_empty();
        let mut all = Vec::new();
        while let Chunk::Data(bytes) = self.next_chunk() {
            all.try_reserve(bytes.len()).map_err(|_| {
                Error::new(Errno::ENOMEM, "the file does not fit in memory; use `open`")
            })?;
            all.extend_from_slice(&bytes);
        }
        Ok(all)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        let _busy = crate::thread::busy();
        self.source = Box::new(Closed);
        crate::stack::symbols::release();
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("File").field("content_type", &self.content_type).finish_non_exhaustive()
    }
}
