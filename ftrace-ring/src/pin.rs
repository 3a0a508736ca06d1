//! The portable writer. It copies a record while holding the page's *pin*, a try-lock, and commits
//! by compare-and-swap. A writer that cannot get the pin moves on to a new page.

use crate::append::{Attempt, Outcome};
use crate::page::Cursor;
use crate::ring::PageState;
use crate::sync::{Relaxed, Release, SeqCst, fence};

/// How often to retry a pin. That is long enough for a holder that is running; one that is
/// preempted is not waited for.
const SPINS: usize = if cfg!(loom) { 0 } else { 32 };

impl PageState {
    #[inline(always)]
    pub(crate) fn try_pin(&self) -> bool {
        !self.pin.swap(true, SeqCst)
    }

    #[inline(always)]
    pub(crate) fn unpin(&self) {
        self.pin.store(false, Release);
    }

    #[cold]
    fn spin_to_pin(&self) -> bool {
        (0..SPINS).any(|_| {
            std::hint::spin_loop();
            !self.pin.load(Relaxed) && self.try_pin()
        })
    }
}

/// Copies `prefix` and `payload` to `at`, and moves the cursor past them.
#[inline(always)]
pub(crate) fn commit(attempt: &Attempt, at: Cursor, prefix: &[u32], payload: &[u32]) -> Outcome {
    let ring = attempt.ring;
    let len = prefix.len() + payload.len();
    let slot = &ring.slots[at.page()];
    let (first, second) = ring.words[at.word()..at.word() + len].split_at(prefix.len());
    if !slot.try_pin() && !slot.spin_to_pin() {
        return Outcome::Blocked;
    }
    let mut outcome = Outcome::Stale;
    if attempt.is_current() {
        // Keeps the page's claim before these stores: a reader that sees one of the words also sees
        // that its copy is invalid.
        fence(Release);
        for (to, word) in first.iter().zip(prefix) {
            to.store(*word, Relaxed);
        }
        for (to, word) in second.iter().zip(payload) {
            to.store(*word, Relaxed);
        }
        // This fails if another writer has moved on to a new page, or the ring was closed.
        let (from, to) = (attempt.cursor.0, at.after(len).0);
        if ring.cursor.compare_exchange(from, to, Release, Relaxed).is_ok() {
            outcome = Outcome::Written;
        }
    }
    slot.unpin();
    outcome
}
