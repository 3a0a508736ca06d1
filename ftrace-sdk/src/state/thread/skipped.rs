//! Records that were skipped while the thread was capturing values.
//!
//! Traced code that runs during a capture is either called by the capture itself, which is no
//! loss, or by a signal handler, which is. A handler runs with its signal blocked, so the counts
//! are kept by signal mask until the capture ends and its own mask can be read.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::MAX_INSTANCES;

/// All zeros is empty.
pub struct Skipped {
    groups: [Group; 4],
}

struct Group {
    /// The complement of the signal mask, so that zero is a free group: SIGKILL is never blocked.
    key: AtomicU64,
    /// By instance.
    records: [AtomicU32; MAX_INSTANCES],
}

impl Skipped {
    /// Notes one record of the instance in `slot`. False if too many masks are in use already.
    pub fn add(&self, signal_mask: u64, slot: usize) -> bool {
        let key = !signal_mask;
        let claim = |group: &&Group| {
            group.key.compare_exchange(0, key, Relaxed, Relaxed).unwrap_or_else(|held| held ^ key)
                == 0
        };
        let records = self.groups.iter().find(claim).and_then(|group| group.records.get(slot));
        records.map(|records| records.fetch_add(1, Relaxed)).is_some()
    }

    /// Forgets all records, and calls `lost` with the slot of each that was skipped under another
    /// signal mask than `own_mask`.
    pub fn drain(&self, own_mask: u64, mut lost: impl FnMut(usize)) {
        for group in self.groups.iter().filter(|group| group.key.load(Relaxed) != 0) {
            let is_own = group.key.load(Relaxed) == !own_mask;
            group.key.store(0, Relaxed);
            for (slot, records) in group.records.iter().enumerate() {
                if !is_own {
                    (0..records.load(Relaxed)).for_each(|_| lost(slot));
                }
                records.store(0, Relaxed);
            }
        }
    }
}
