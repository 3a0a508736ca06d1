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
    let pipe = Pipe { tap: Tap::open(at, Side::Live)?, printer };
    Ok(|| Ok(File::new(TEXT, pipe)))
}

struct Pipe {
    tap: Tap,
    printer: Printer,
}

impl Source for Pipe {
    fn next_chunk(&mut self) -> Chunk {
        let Some(view) = self.tap.settings(Instance::view) else { return Chunk::End };
        let records = self.tap.take(view.clock);
        let (mut cursor, mut text) = (Cursor::new(&records), Vec::new());
        self.printer.set_view(view);
        while cursor.fill(&records, &mut self.printer, &mut text) {}
        if text.is_empty() { Chunk::Pending } else { Chunk::Data(text) }
    }

    fn is_pipe(&self) -> bool {
        true
    }

    fn stop_at_present(&mut self) {
        self.tap.stop_at_present();
    }
}
