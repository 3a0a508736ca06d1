//! `trace_pipe`: the records as text, consumed as they come.

use std::sync::Arc;

use ftrace_ring::{Consumer, Side};

use crate::error::Result;
use crate::fs::file::{Chunk, File, Source, TEXT};
use crate::fs::row::{At, Row};
use crate::instance::control;
use crate::render::text::{Cursor, Printer, Style};

/// Bytes of records taken at a time. Few, as they are lost if the reader leaves before it has them.
const BATCH: usize = 24 << 10;

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("trace_pipe", "Streams records as text, and consumes them. One reader at a time.")
            .opens(open),
        Row::per_cpu("trace_pipe", "One CPU's part of `trace_pipe`.").opens(open),
    ]
}

fn open(at: &At<'_>) -> Result<impl FnOnce() -> Result<File> + use<>> {
    let instance = at.instance();
    let pipe = Pipe {
        consumer: at.ring().consumer(Side::Live, at.cpu())?,
        printer: Printer::new(instance.view(), Style::Pipe),
        instance: instance.id,
        last: Last::Never,
        _lease: at.control.lease(instance),
    };
    Ok(|| Ok(File::new(TEXT, pipe)))
}

struct Pipe {
    consumer: Consumer<'static>,
    printer: Printer,
    instance: u64,
    last: Last,
    _lease: Arc<()>,
}

/// The latest stamp to be read.
enum Last {
    Never,
    Present,
    At(u64),
}

impl Source for Pipe {
    fn next_chunk(&mut self) -> Chunk {
        let Some(view) = control().by_id(self.instance).map(crate::instance::Instance::view) else {
            return Chunk::End;
        };
        // A record made after this moment waits for the next batch. Without that, one on a ring
        // that is read late could overtake its thread's earlier record on a ring read just before.
        let now = view.clock.now();
        let until = match self.last {
            Last::Never => now,
            Last::Present => {
                self.last = Last::At(now);
                now
            }
            Last::At(last) => last.min(now),
        };
        let records = self.consumer.take(until, BATCH);
        let (mut cursor, mut text) = (Cursor::new(&records), Vec::new());
        self.printer.set_view(view);
        while cursor.fill(&records, &mut self.printer, &mut text) {}
        if text.is_empty() { Chunk::Pending } else { Chunk::Data(text) }
    }

    fn is_pipe(&self) -> bool {
        true
    }

    fn stop_at_present(&mut self) {
        self.last = Last::Present;
    }
}
