//! Records as users read them. A new format is one module and one row of [`FORMATS`].

mod calls;
pub mod dat;
pub mod escape;
#[cfg(test)]
mod fixture;
mod folded;
pub mod hist;
mod json;
mod line;
mod payload;
mod slices;
pub mod text;
pub mod value;

use ftrace_ring::{Records, Side};

use crate::clock::Clock;
use crate::error::Result;
use crate::open_calls::Census;
use crate::options::{Flag, Options};
use crate::tracer::Tracer;
use crate::tracer::worst::Case;

/// About how many bytes one [`Document::fill`] appends.
pub const CHUNK: usize = 64 << 10;

const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

/// An instance's settings that bear on how its records are read.
#[derive(Clone, Copy, Debug)]
pub struct View {
    pub tracer: &'static Tracer,
    pub options: Options,
    pub clock: Clock,
}

impl View {
    #[inline]
    fn has(&self, flag: Flag) -> bool {
        self.options.has(flag)
    }
}

/// What a document is made from.
pub struct Source {
    pub view: View,
    pub records: Records,
    pub side: Side,
    /// The instance's open calls, from just before the records were copied.
    pub census: Census,
    /// What the records are of, if they are a latency tracer's worst case.
    pub worst: Option<Case>,
}

/// A file's content, made a piece at a time.
pub trait Document: Send {
    /// Appends about [`CHUNK`] bytes. False when that was the last of them.
    fn fill(&mut self, out: &mut Vec<u8>) -> bool;
}

/// A document that is all made already.
pub fn finished(text: String) -> Box<dyn Document> {
    Box::new(Finished { text: text.into_bytes(), sent: 0 })
}

struct Finished {
    text: Vec<u8>,
    sent: usize,
}

impl Document for Finished {
    fn fill(&mut self, out: &mut Vec<u8>) -> bool {
        let end = self.text.len().min(self.sent + CHUNK);
        out.extend_from_slice(&self.text[self.sent..end]);
        self.sent = end;
        end < self.text.len()
    }
}

/// One way to read a buffer: the files `trace{suffix}` and `snapshot{suffix}`.
pub struct Format {
    pub suffix: &'static str,
    pub content_type: &'static str,
    pub help: &'static str,
    /// The most memory that reading takes, as a multiple of the records' size.
    pub weight: u64,
    pub open: fn(Source) -> Result<Box<dyn Document>>,
}

pub static FORMATS: &[Format] = &[
    Format {
        suffix: "",
        content_type: PLAIN_TEXT,
        help: "The records as text, in the current tracer's layout.",
        weight: 1,
        open: text::open,
    },
    Format {
        suffix: ".json",
        content_type: "application/json",
        help: "The records as trace-event JSON, for Perfetto and speedscope.",
        weight: 1,
        open: json::open,
    },
    Format {
        suffix: ".dat",
        content_type: dat::CONTENT_TYPE,
        help: "The records as a file for `trace-cmd report` and KernelShark.",
        weight: 1,
        open: dat::open,
    },
    Format {
        suffix: ".folded",
        content_type: PLAIN_TEXT,
        help: "A graph's stacks with their self time in nanoseconds, for flame graphs.",
        weight: 5,
        open: folded::open,
    },
    Format {
        suffix: "_calls",
        content_type: PLAIN_TEXT,
        help: "A tree for each outermost call of a graph, across awaits and threads, slowest first.",
        weight: 8,
        open: calls::open,
    },
];
