//! `trace_pipe_raw` and `snapshot_raw`: one CPU's records as the kernel's pages, consumed.

use ftrace_format::render::View;
use ftrace_format::render::dat::{CONTENT_TYPE, PAGE_SIZE, PageWriter};
use ftrace_format::trace::Origin;
use ftrace_ring::{Buffer, Side, Stats};

use crate::error::Result;
use crate::fs::file::{Chunk, Contents, File};
use crate::fs::pipe_reader::{BATCH, PipeReader};
use crate::fs::row::{FileContext, Row};
use crate::read::{self, LiveCatalog};

pub fn rows() -> Vec<Row> {
    vec![
        Row::per_cpu(
            "trace_pipe_raw",
            "Streams one CPU's records as binary pages, and consumes them.",
        )
        .opens(|at| open(at, Side::Live)),
        Row::per_cpu("snapshot_raw", "One CPU's part of the snapshot as binary pages, consumed.")
            .opens(|at| open(at, Side::Snapshot)),
        Row::new(
            "buffer_percent",
            "How full a ring is before `trace_pipe_raw` gives its records; 0 for any record.",
        )
        .line(|at| at.instance().buffer_percent)
        .acts(|at, input| {
            at.instance_mut().buffer_percent = input.percent()?;
            Ok(())
        }),
    ]
}

fn open(at: &FileContext<'_>, side: Side) -> Result<impl FnOnce() -> Result<File> + use<>> {
    let (ring, cpu) = (at.ring(), at.cpu().unwrap_or(0));
    let watermark =
        Watermark { ring, cpu, lost: lost(ring.stats(Side::Live, cpu)), is_awake: false };
    let watermark = (side == Side::Live).then_some(watermark);
    let pipe = RawPipe {
        reader: PipeReader::open(at, side)?,
        pages: PageWriter::default(),
        side,
        watermark,
        has_reported_drops: false,
    };
    Ok(|| Ok(File::new(CONTENT_TYPE, pipe)))
}

struct RawPipe {
    reader: PipeReader,
    pages: PageWriter,
    side: Side,
    /// `None` for a reader that does not wait.
    watermark: Option<Watermark>,
    /// Whether the last chunk only reported drops. The next does not, so that the pipe can run dry
    /// even if the program keeps dropping records.
    has_reported_drops: bool,
}

impl Contents for RawPipe {
    fn next_chunk(&mut self) -> Chunk {
        let settings = self.reader.settings(|instance| (instance.view(), instance.buffer_percent));
        let Some((view, percent)) = settings else { return Chunk::End };
        if self.watermark.as_mut().is_some_and(|watermark| !watermark.is_reached(percent)) {
            return Chunk::Pending;
        }
        let (records, mut bytes) = (self.reader.take(view.clock, BATCH), Vec::new());
        let settings = &view.settings(Origin::Stream);
        let view = View { catalog: &LiveCatalog, settings, cpus: ftrace_ring::cpus(), pid: 0 };
        records.iter().for_each(|record| self.pages.push(&view, record, &mut bytes));
        // A full buffer that does not overwrite may never get a record to report its drops with.
        let asks_for_drops = !records.is_empty() || !self.has_reported_drops;
        let drops = if asks_for_drops { self.reader.take_trailing_drops() } else { Vec::new() };
        self.has_reported_drops = records.is_empty() && !drops.is_empty();
        drops.iter().for_each(|&(_, count)| self.pages.push_trailing_drops(count, &mut bytes));
        read::note_streamed_callers(std::mem::take(&mut self.pages.callers));
        self.pages.flush(&mut bytes);
        if let Some(watermark) = &mut self.watermark {
            // After a short batch, wait again. Otherwise every few records would take a page.
            watermark.is_awake = records.bytes() >= BATCH;
        }
        match (bytes.is_empty(), self.side) {
            (false, _) => Chunk::Data(bytes),
            (true, Side::Live) => Chunk::Pending,
            (true, Side::Snapshot) => Chunk::End,
        }
    }

    fn is_pipe(&self) -> bool {
        true
    }

    fn stop_at_present(&mut self) {
        self.watermark = None;
        self.reader.stop_at_present();
    }
}

/// Makes a reader wait until a ring is `buffer_percent` full.
struct Watermark {
    ring: &'static Buffer,
    cpu: usize,
    /// The ring's losses when it was last looked at.
    lost: u64,
    is_awake: bool,
}

impl Watermark {
    fn is_reached(&mut self, percent: u64) -> bool {
        let (stats, size) = (self.ring.stats(Side::Live, self.cpu), self.ring.size(self.cpu));
        // Records never fill a ring: one page is still being written, and the others have headers.
        let full = size.saturating_sub(PAGE_SIZE) as u64 * 15 / 16;
        // Long records leave more of a page empty. Then only a loss shows that the ring is full.
        let has_lost_more = lost(stats) > std::mem::replace(&mut self.lost, lost(stats));
        self.is_awake || has_lost_more || stats.bytes >= full.min(size as u64 * percent / 100)
    }
}

fn lost(stats: Stats) -> u64 {
    stats.overrun + stats.dropped
}
