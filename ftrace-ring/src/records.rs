//! Records that have been copied out of a buffer.

use crate::Merge;
use crate::decode::{Decoder, Entry};

/// One record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// What the writer's clock read, or the time of the ring's previous record if that is later.
    pub time: u64,
    /// The CPU whose ring held the record.
    pub cpu: usize,
    /// How many records of that ring were overwritten or dropped just before this one.
    pub lost: u64,
    /// The payload.
    pub words: &'a [u32],
}

impl<'a> Record<'a> {
    #[inline]
    pub(crate) fn at(entry: Entry, cpu: usize, words: &'a [u32]) -> Option<Self> {
        Some(Self {
            time: entry.time,
            cpu,
            lost: entry.lost,
            words: words.get(entry.payload..entry.end)?,
        })
    }
}

/// Copied pages of one ring, joined end to end, and the decoder's state at their start.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub(crate) cpu: usize,
    pub(crate) words: Vec<u32>,
    pub(crate) start: Decoder,
}

impl Drop for Run {
    fn drop(&mut self) {
        crate::os::free(std::mem::take(&mut self.words));
    }
}

/// What [`Buffer::copy`](crate::Buffer::copy) or [`Consumer::take`](crate::Consumer::take) read.
#[derive(Clone, Debug, Default)]
pub struct Records {
    pub(crate) runs: Vec<Run>,
    /// A CPU and the overrun of one of its rings.
    pub(crate) overruns: Vec<(usize, u64)>,
    /// A CPU, and how many records one of its rings dropped after its last record.
    pub(crate) trailing_drops: Vec<(usize, u64)>,
    len: usize,
    bytes: usize,
}

impl Records {
    /// How many records there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The size of the records, with their headers.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The number of these records, plus the [overrun](Self::overrun) of every CPU that was read.
    /// Dropped records were never written, and are not included.
    pub fn written(&self) -> u64 {
        self.len as u64 + self.overruns.iter().map(|(_, overrun)| overrun).sum::<u64>()
    }

    /// How many records of `cpu` were overwritten unread: for a copy, since the buffer was
    /// cleared; for a take, since the take before.
    pub fn overrun(&self, cpu: usize) -> u64 {
        let rings = self.overruns.iter().filter(|(of, _)| *of == cpu);
        rings.map(|(_, overrun)| overrun).sum()
    }

    /// The records that were dropped after the last record of their ring, as pairs of a CPU and a
    /// count. No [`Record::lost`] includes them. A full buffer that does not overwrite has these.
    ///
    /// Only a copy reports them; a consumer has
    /// [`take_trailing_drops`](crate::Consumer::take_trailing_drops).
    pub fn trailing_drops(&self) -> &[(usize, u64)] {
        &self.trailing_drops
    }

    /// The records of all CPUs, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        let mut merge = Merge::new(self);
        std::iter::from_fn(move || merge.next(self))
    }

    #[inline]
    pub(crate) fn count(&mut self, entry: Entry) {
        self.len += 1;
        self.bytes += entry.bytes();
    }

    pub(crate) fn add(&mut self, run: Run, overrun: u64) {
        if overrun > 0 {
            self.overruns.push((run.cpu, overrun));
        }
        if !run.words.is_empty() {
            self.runs.push(run);
        }
    }
}
