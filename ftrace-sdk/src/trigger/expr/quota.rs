//! A limit on the memory that all compiled expressions take together.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A count of bytes in use.
#[derive(Debug)]
pub struct Quota(AtomicU64);

/// Bytes that count against a [`Quota`] until this is dropped.
#[derive(Debug)]
pub struct Share {
    quota: &'static Quota,
    bytes: u64,
}

impl Quota {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Reserves `bytes`, if `admits` accepts the new total.
    pub fn take(&'static self, bytes: u64, admits: impl Fn(u64) -> bool) -> Option<Share> {
        let grow = |taken: u64| taken.checked_add(bytes).filter(|&total| admits(total));
        self.0.fetch_update(Relaxed, Relaxed, grow).ok().map(|_| Share { quota: self, bytes })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.quota.0.fetch_sub(self.bytes, Relaxed);
    }
}

#[test]
fn a_dropped_share_makes_room() {
    static QUOTA: Quota = Quota::new();
    let take = |bytes| QUOTA.take(bytes, |total| total <= 10);
    let (first, _second) = (take(6).unwrap(), take(4).unwrap());
    assert!(take(1).is_none() && take(u64::MAX).is_none());
    drop(first);
    assert!(take(7).is_none() && take(6).is_some());
}
