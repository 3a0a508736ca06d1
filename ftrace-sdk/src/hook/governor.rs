//! Wakes the governor, which sleeps while nothing is recorded, and tells dumps what it has done.
//!
//! The leaf path does not check for this, but hands a call to a slower path at each new page.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::plan;
use crate::state::buffer;

static SLEEPS: AtomicBool = AtomicBool::new(false);
static EVER_MUTED: AtomicUsize = AtomicUsize::new(0);

/// How many functions have been muted at some time since the last reset.
pub fn ever_muted() -> usize {
    EVER_MUTED.load(Relaxed)
}

pub fn set_ever_muted(functions: usize) {
    EVER_MUTED.store(functions, Relaxed);
}

/// Says whether the next hook that checks must wake the governor.
pub fn set_asleep(is_asleep: bool) {
    if SLEEPS.load(Relaxed) != is_asleep {
        SLEEPS.store(is_asleep, Relaxed);
    }
}

#[inline(always)]
pub(super) fn wake() {
    #[cold]
    #[inline(never)]
    fn wake_now() {
        if buffer::top().ring.is_on()
            && SLEEPS.swap(false, Relaxed)
            && let Some(plan) = plan::current()
        {
            plan.governor.iter().for_each(|governor| governor.wake());
        }
    }
    if SLEEPS.load(Relaxed) {
        wake_now();
    }
}
