//! How much of the past the records cover.

use ftrace_ring::Record;

use super::forest::Allocated;

/// What one CPU's ring held.
#[derive(Clone, Copy, Default)]
struct Ring {
    first: u64,
    records: u64,
    bytes: u64,
    lost: u64,
}

/// Times are nanoseconds.
#[derive(Default)]
pub struct Coverage {
    rings: Vec<Ring>,
    pub first: u64,
    pub last: u64,
    /// No record is missing from here on. Busy CPUs overwrite theirs sooner than idle ones.
    pub whole_from: u64,
    /// Whether any call's entry was recorded, as none is under `tracing_thresh`.
    pub has_entries: bool,
}

impl Coverage {
    pub(super) fn count(&mut self, record: Record<'_>, time: u64) -> Allocated<()> {
        if self.rings.is_empty() {
            self.first = time;
        }
        if record.cpu >= self.rings.len() {
            self.rings.try_reserve(record.cpu + 1 - self.rings.len())?;
            self.rings.resize(record.cpu + 1, Ring::default());
        }
        let ring = &mut self.rings[record.cpu];
        if ring.records == 0 {
            ring.first = time;
        }
        ring.records += 1;
        ring.bytes += 4 * (1 + record.words.len() as u64);
        ring.lost = ring.lost.saturating_add(record.lost);
        self.last = time;
        if record.lost > 0 {
            self.whole_from = time;
        }
        Ok(())
    }

    pub fn records(&self) -> u64 {
        self.rings.iter().map(|ring| ring.records).sum()
    }

    pub fn lost(&self) -> u64 {
        self.rings.iter().fold(0, |lost, ring| lost.saturating_add(ring.lost))
    }

    /// KiB a CPU that would have kept all from `time` on, at the pace of the records that are left.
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
