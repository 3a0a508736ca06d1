//! What every pipe does: takes records out of an instance's buffer, a batch at a time.

use std::sync::Arc;

use ftrace_ring::{Consumer, Records, Side};

use super::row::FileContext;
use crate::control::{Instance, control};
use crate::error::Result;
use crate::state::clock::Clock;

/// Bytes of records taken at a time. Few, as they are lost if the reader leaves before it has them.
pub const BATCH: usize = 24 << 10;

pub struct PipeReader {
    consumer: Consumer<'static>,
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

impl PipeReader {
    pub fn open(at: &FileContext<'_>, side: Side) -> Result<Self> {
        Ok(Self {
            consumer: at.ring().consumer(side, at.cpu())?,
            instance: at.instance().id,
            last: Last::Never,
            _lease: at.control.lease(at.instance()),
        })
    }

    /// Looks at the instance as it is now. `None` once it is gone.
    pub fn settings<T>(&self, read: impl FnOnce(&Instance) -> T) -> Option<T> {
        control().by_id(self.instance).map(read)
    }

    pub fn take(&mut self, clock: Clock, max_bytes: usize) -> Records {
        // A record made after this moment waits for the next batch. Without that, one on a ring
        // that is read late could overtake its thread's earlier record on a ring read just before.
        let now = clock.now();
        let until = match self.last {
            Last::Never => now,
            Last::Present => {
                self.last = Last::At(now);
                now
            }
            Last::At(last) => last.min(now),
        };
        self.consumer.take(until, max_bytes)
    }

    /// For each ring that has been read to its end, its CPU and how many records it dropped since.
    pub fn take_trailing_drops(&mut self) -> Vec<(usize, u64)> {
        self.consumer.take_trailing_drops()
    }

    pub fn stop_at_present(&mut self) {
        self.last = Last::Present;
    }
}
