//! Keeps the interest that `tracing` caches in each callsite in step with the settings.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use super::{callsites, stack};
use crate::control::control;
use crate::fs;
use crate::hook::plan;

static IS_ACTIVE: AtomicBool = AtomicBool::new(false);
/// The plan that was looked at last.
static GENERATION: AtomicU64 = AtomicU64::new(0);
/// What [`survey`] gave when `tracing` was last told. Zero while nothing is on.
static TOLD: AtomicU64 = AtomicU64::new(0);

/// Whether a callsite is on, or one that has not run yet may be.
#[inline]
pub fn is_active() -> bool {
    IS_ACTIVE.load(SeqCst)
}

/// Makes the next write ask again. A callsite that is on from its first use is in no hash so far,
/// so switching it off would look like no change.
pub fn invalidate() {
    TOLD.store(2, SeqCst);
}

/// Updates [`is_active`], and gives an odd hash of the callsites that are on, or zero if it is false.
fn survey() -> u64 {
    let (control, mut hasher) = (control(), DefaultHasher::new());
    let mut is_active = control.may_want_new_callsites() || fs::startup_is_waiting();
    for entry in callsites::all().filter(|entry| entry.is_on()) {
        std::ptr::from_ref(entry).hash(&mut hasher);
        is_active = true;
    }
    IS_ACTIVE.store(is_active, SeqCst);
    if is_active { hasher.finish() | 1 } else { 0 }
}

/// Runs after each write. Most change no callsite, and leave `tracing` alone.
pub fn refresh() {
    let generation = plan::generation();
    if GENERATION.swap(generation, SeqCst) == generation {
        return;
    }
    let mut state = survey();
    let mut is_stale = TOLD.swap(state, SeqCst) != state;
    while is_stale {
        stack::rebuild_interest();
        // Another write may have come meanwhile, whose newer answers this thread has overwritten.
        let newer = survey();
        TOLD.store(newer, SeqCst);
        is_stale = std::mem::replace(&mut state, newer) != newer;
    }
}
