//! `trace_pipe_raw` and `snapshot_raw`: one CPU's records as the kernel's pages, consumed.

use ftrace_format::render::View;
use ftrace_format::render::dat::{CONTENT_TYPE, PAGE_SIZE, PageWriter};
use ftrace_format::trace::Origin;
use ftrace_ring::{Buffer, Side, Stats};

use crate::error::Result;
use crate::fs::file::{Chunk, File, Source};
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
            "How full a ring is before `trace_pipe_raw` wakes; 0 for any record.",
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
    let watch = Watch { ring, cpu, lost: lost(ring.stats(Side::Live, cpu)), is_awake: false };
    let watch = (side == Side::Live).then_some(watch);
    let pipe =
        RawPipe { tap: PipeReader::open(at, side)?, pages: PageWriter::default(), side, watch };
    Ok(|| Ok(File::new(CONTENT_TYPE, pipe)))
}

struct RawPipe {
    tap: PipeReader,
    pages: PageWriter,
    side: Side,
    /// `None` for a reader that does not wait.
    watch: Option<Watch>,
}

impl Source for RawPipe {
    fn next_chunk(&mut self) -> Chunk {
        let settings = self.tap.settings(|instance| (instance.view(), instance.buffer_percent));
        let Some((view, percent)) = settings else { return Chunk::End };
        if self.watch.as_mut().is_some_and(|watch| !watch.wakes(percent)) {
            return Chunk::Pending;
        }
        let (records, mut bytes) = (self.tap.take(view.clock, BATCH), Vec::new());
        let settings = &view.settings(Origin::Stream);
        let view = View { catalog: &LiveCatalog, settings, cpus: ftrace_ring::cpus(), pid: 0 };
        records.iter().for_each(|record| self.pages.push(&view, record, &mut bytes));
        read::note_streamed_callers(std::mem::take(&mut self.pages.callers));
        self.pages.flush(&mut bytes);
        if let Some(watch) = &mut self.watch {
            // To go on after a short batch would be to spend a page on every few records.
            watch.is_awake = records.bytes() >= BATCH;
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
        self.watch = None;
        self.tap.stop_at_present();
    }
}

/// Holds a reader back until a ring is full enough.
struct Watch {
    ring: &'static Buffer,
    cpu: usize,
    /// The ring's losses when it was last looked at.
    lost: u64,
    is_awake: bool,
}

impl Watch {
    fn wakes(&mut self, percent: u64) -> bool {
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
