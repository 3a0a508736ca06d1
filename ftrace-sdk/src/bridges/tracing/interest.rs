//! Keeps the interest that `tracing` caches in each callsite in step with the settings.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use super::{callsites, stack};
use crate::control::{Control, Locked};
use crate::fs;
use crate::hook::plan;

static IS_ACTIVE: AtomicBool = AtomicBool::new(false);
/// The result of [`hash_enabled`] when the interest was last rebuilt. Zero while nothing is on.
static LAST_HASH: AtomicU64 = AtomicU64::new(0);

/// Whether a callsite is on, or one that has not run yet may be.
#[inline]
pub fn is_active() -> bool {
    IS_ACTIVE.load(SeqCst)
}

/// Forces a rebuild at the next write. A callsite that is on from its first use is in no hash yet,
/// so switching it off would look like no change. The value is even, so it equals no hash.
pub fn invalidate() {
    LAST_HASH.store(2, SeqCst);
}

/// Updates [`is_active`]. Returns an odd hash of the callsites that are on, or zero if the bridge
/// is not active.
fn hash_enabled(control: &Control) -> u64 {
    let mut hasher = DefaultHasher::new();
    let mut is_active = control.may_want_new_callsites() || fs::startup_is_waiting();
    for entry in callsites::all().filter(|entry| entry.is_on()) {
        std::ptr::from_ref(entry).hash(&mut hasher);
        is_active = true;
    }
    IS_ACTIVE.store(is_active, SeqCst);
    if is_active { hasher.finish() | 1 } else { 0 }
}

/// Runs after the plan has changed. Most changes switch no callsite, and leave `tracing` alone.
pub fn refresh(control: Locked) {
    let (hash, generation) = (hash_enabled(&control), plan::generation());
    let is_stale = LAST_HASH.swap(hash, SeqCst) != hash;
    drop(control);
    if is_stale {
        stack::rebuild_interest();
        // The rebuild may have seen a change that is undone by the time of the next refresh.
        if plan::generation() != generation {
            invalidate();
        }
    }
}
