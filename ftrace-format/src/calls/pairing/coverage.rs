//! Which stretch of time the records cover, and how completely.

use ftrace_ring::Record;

use crate::error::Allocated;
use crate::trace::Header;

/// What one CPU's ring held.
#[derive(Clone, Copy, Default)]
struct Ring {
    first: u64,
    records: u64,
    bytes: u64,
    lost: u64,
}

#[derive(Default)]
pub struct Coverage {
    /// By CPU.
    rings: Vec<Ring>,
    /// The times of the first and the last record.
    pub first: u64,
    pub last: u64,
    /// No record is missing from this time on. Busy CPUs overwrite theirs sooner than idle ones.
    pub complete_from: u64,
    /// How many records came just after a loss.
    pub gaps: u64,
    /// Records that were dropped after the last one of their CPU.
    pub dropped_at_end: u64,
    /// Whether any call's entry was recorded, as none is under `tracing_thresh`.
    pub has_entries: bool,
}

impl Coverage {
    #[inline]
    pub(super) fn count(&mut self, record: Record<'_>, time: u64) -> Allocated<()> {
        if record.cpu >= self.rings.len() {
            if self.rings.is_empty() {
                self.first = time;
            }
            self.rings.try_reserve(record.cpu + 1 - self.rings.len())?;
            self.rings.resize(record.cpu + 1, Ring::default());
        }
        let ring = &mut self.rings[record.cpu];
        if ring.records == 0 {
            ring.first = time;
        }
        ring.records += 1;
        ring.bytes += 4 * (1 + record.words.len() as u64);
        self.last = self.last.max(time);
        if record.lost > 0 {
            ring.lost = ring.lost.saturating_add(record.lost);
            self.complete_from = self.last;
            self.gaps += 1;
        }
        Ok(())
    }

    /// If records are missing after the last one, any call may have ended among them.
    pub(super) fn count_trailing_losses(&mut self, header: &Header) {
        let drops = header.trailing_drops.iter();
        self.dropped_at_end = drops.fold(0, |sum, &(_, count)| count.saturating_add(sum));
        if self.dropped_at_end > 0 || header.cut_at.is_some() {
            self.complete_from = u64::MAX;
        }
    }

    pub fn records(&self) -> u64 {
        self.rings.iter().map(|ring| ring.records).sum()
    }

    /// Records that are missing before or between those of a CPU.
    pub fn lost(&self) -> u64 {
        self.rings.iter().fold(0, |lost, ring| lost.saturating_add(ring.lost))
    }

    /// The `buffer_size_kb` that would have kept everything from `time` on, judged by the pace of
    /// the records that are left.
    pub fn size_to_reach(&self, time: u64) -> u64 {
        let bytes = |ring: &Ring| {
            let scaled = |wanted: u64, held: u64| {
                u128::from(ring.bytes) * u128::from(wanted) / u128::from(held.max(1))
            };
            let by_pace =
                scaled(self.last.saturating_sub(time), self.last.saturating_sub(ring.first));
            let all_ever = scaled(ring.records.saturating_add(ring.lost), ring.records);
            by_pace.clamp(ring.bytes.into(), all_ever.max(ring.bytes.into()))
        };
        let most = self.rings.iter().filter(|ring| ring.lost > 0).map(bytes).max().unwrap_or(0);
        // A quarter more allows for an uneven pace, and two pages for those that are part full.
        let kib = (most + most / 4) / 1024 + 8;
        u64::try_from(kib.next_power_of_two()).unwrap_or(u64::MAX)
    }
}
