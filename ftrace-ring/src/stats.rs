//! Counts what a ring holds and has lost, without copying it all.

use std::sync::atomic::Ordering::Acquire;

use crate::decode::Decoder;
use crate::page::{OPENING_WORDS, PAGE_WORDS};
use crate::read::View;
use crate::{Buffer, Side, pool};

/// One CPU's counters since it was last cleared.
///
/// Every record offered while recording is in just one of `entries`, `overrun`, `dropped` and
/// `read`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Records waiting to be read.
    pub entries: u64,
    /// Records that were overwritten, or did not survive a resize, before they were read.
    pub overrun: u64,
    /// Records that were never written, for want of room or by [`Buffer::count_dropped`].
    pub dropped: u64,
    /// Records that a consumer took.
    pub read: u64,
    /// How much of the ring the waiting records fill.
    pub bytes: u64,
    /// The time of the oldest waiting record.
    pub oldest: Option<u64>,
}

impl Buffer {
    /// The counters of one CPU; all zero if it has no ring.
    pub fn stats(&self, side: Side, cpu: usize) -> Stats {
        let _readers = pool::lock();
        let mut stats = Stats::default();
        for (_, lane) in self.lanes(side.set(self.live.load(Acquire)), Some(cpu)) {
            let Some(view) = lane.view() else { continue };
            let (unread, progress) = (view.unread(), view.progress);
            stats.entries += unread.records;
            stats.overrun += progress.overrun + view.pending() - unread.records;
            stats.dropped += lane.dropped_since_clear();
            stats.read += progress.next - view.floor - progress.overrun;
            stats.bytes += unread.bytes as u64;
            stats.oldest = stats.oldest.into_iter().chain(unread.oldest).min();
        }
        stats
    }
}

#[derive(Default)]
pub(crate) struct Unread {
    records: u64,
    pub(crate) bytes: usize,
    oldest: Option<u64>,
}

impl View<'_> {
    /// Pages are overwritten oldest first, so all that follows the first unread record is there.
    pub(crate) fn unread(&self) -> Unread {
        let mut page = [0; PAGE_WORDS];
        let mut sequences = self.sequences();
        while let Some(sequence) = sequences.next() {
            let used = self.read_page(sequence, &mut page).unwrap_or(0);
            let mut decoder = Decoder::new(self.progress);
            if let Some(first) = decoder.next(&page[..used]) {
                let later = sequences.map(|later| self.used(later).saturating_sub(OPENING_WORDS));
                return Unread {
                    records: self.head.number - decoder.progress.next + 1,
                    bytes: (used - first.start + later.sum::<usize>()) * 4,
                    oldest: Some(first.time),
                };
            }
        }
        Unread::default()
    }
}
