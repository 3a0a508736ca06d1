//! `trace_pipe`: the records as text, consumed as they come.

use ftrace_ring::Side;

use crate::error::Result;
use crate::fs::file::{Chunk, File, Source, TEXT};
use crate::fs::row::{At, Row};
use crate::fs::tap::Tap;
use crate::instance::Instance;
use crate::render::text::{Cursor, Printer, Style};

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("trace_pipe", "Streams records as text, and consumes them. One reader at a time.")
            .opens(open),
        Row::per_cpu("trace_pipe", "One CPU's part of `trace_pipe`.").opens(open),
    ]
}

fn open(at: &At<'_>) -> Result<impl FnOnce() -> Result<File> + use<>> {
    let printer = Printer::new(at.instance().view(), Style::Pipe);
    let pipe = Pipe { tap: Tap::open(at, Side::Live)?, printer, has_reported_drops: false };
    Ok(|| Ok(File::new(TEXT, pipe)))
}

struct Pipe {
    tap: Tap,
    printer: Printer,
    /// Whether the last chunk only reported drops. The next does not, so that a reader which waits
    /// for the pipe to run dry gets there even if the program keeps dropping records.
    has_reported_drops: bool,
}

impl Source for Pipe {
    fn next_chunk(&mut self) -> Chunk {
        let Some(view) = self.tap.settings(Instance::view) else { return Chunk::End };
        let records = self.tap.take(view.clock);
        let (mut cursor, mut text) = (Cursor::new(&records), Vec::new());
        self.printer.set_view(view);
        while cursor.fill(&records, &mut self.printer, &mut text) {}
        // A full buffer that does not overwrite may never get a record to report its drops with.
        if records.is_empty() && !self.has_reported_drops {
            for (cpu, count) in self.tap.take_trailing_drops() {
                text.extend(format!("CPU:{cpu} [LOST {count} EVENTS]\n").bytes());
            }
        }
        self.has_reported_drops = records.is_empty() && !text.is_empty();
        if text.is_empty() { Chunk::Pending } else { Chunk::Data(text) }
    }

    fn is_pipe(&self) -> bool {
        true
    }

    fn stop_at_present(&mut self) {
        self.tap.stop_at_present();
    }
}
