//! The call of each open span, found by the span's id.
//!
//! The registry's extensions could hold these, but each use of them takes two locks and a hash
//! lookup, and each span an allocation. This table is a hash trie of slots. The bits of an id's hash
//! give a path down from a root, and a span takes the first free slot on its path. Slots are reused
//! and never moved, so finding one takes no lock, and the table grows only with the number of spans
//! that are open at once.
//!
//! In the child of a fork, any slot may be locked by a thread that does not exist there.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

use once_cell::race::OnceBox;
use tracing_core::span::Id;

use crate::state::buffer;

const ROOT_BITS: u32 = 10;
const CHILD_BITS: u32 = 2;
/// No span has this id.
const FREE: u64 = 0;
/// How long the child of a fork waits for a slot before it takes the holder to be gone.
const TIMEOUT: Duration = Duration::from_secs(1);

/// Set in one step, so that a fork cannot leave it locked.
type Link<T> = OnceBox<Slot<T>>;

pub struct SpanTable<T> {
    roots: Box<[Link<T>; 1 << ROOT_BITS]>,
}

/// Aligned so that threads in different spans share no cache line.
#[repr(align(64))]
#[derive(Default)]
pub struct Slot<T> {
    /// Changed only while `value` is locked.
    id: AtomicU64,
    value: Mutex<T>,
    /// Whether a wait for `value` has timed out, so that no other need be made.
    is_abandoned: AtomicBool,
    children: [Link<T>; 1 << CHILD_BITS],
}

/// The choices that make an id's path, from its highest bits down.
struct Path(u64);

impl Path {
    #[inline(always)]
    fn of(id: u64) -> Self {
        // The registry counts in an id's highest bits how often it has reused the rest. Without
        // those bits, a thread's next span gets the slot that is still in its cache.
        Self((id << 13).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    #[inline(always)]
    fn next(&mut self, bits: u32) -> usize {
        let choice = self.0 >> (u64::BITS - bits);
        self.0 = self.0.rotate_left(bits);
        choice as usize
    }
}

impl<T: Default> SpanTable<T> {
    pub fn new() -> Self {
        Self { roots: Box::new([const { Link::new() }; 1 << ROOT_BITS]) }
    }

    /// The slot of the span `id`, if it has one.
    #[inline(always)]
    pub fn find(&self, id: &Id) -> Option<&Slot<T>> {
        let (id, mut path) = (id.into_u64(), Path::of(id.into_u64()));
        let mut slot = self.roots[path.next(ROOT_BITS)].get()?;
        // `tracing` orders a span's creation before its uses, and those before its close.
        while slot.id.load(Relaxed) != id {
            slot = slot.children[path.next(CHILD_BITS)].get()?;
        }
        Some(slot)
    }

    /// Gives a slot to the span `id`, which has none. It holds what an earlier span has left in it.
    #[inline(always)]
    pub fn insert(&self, id: &Id) -> MutexGuard<'_, T> {
        let (id, mut path) = (id.into_u64(), Path::of(id.into_u64()));
        let mut link = &self.roots[path.next(ROOT_BITS)];
        loop {
            let slot = link.get_or_init(Box::default);
            let value = match slot.id.load(Relaxed) {
                FREE => slot.try_lock(),
                // `find` would stop here, so no slot further down will do.
                other if other == id => slot.lock(),
                _ => None,
            };
            if let Some(value) = value.filter(|_| slot.is_free_for(id)) {
                slot.id.store(id, Relaxed);
                return value;
            }
            link = &slot.children[path.next(CHILD_BITS)];
        }
    }
}

impl<T> Slot<T> {
    /// An id that is already here is that of an earlier span, whose close the layer did not get.
    #[inline(always)]
    fn is_free_for(&self, id: u64) -> bool {
        [FREE, id].contains(&self.id.load(Relaxed))
    }

    /// `None` if a fork has left it locked. That counts as a dropped record.
    #[inline(always)]
    pub fn lock(&self) -> Option<MutexGuard<'_, T>> {
        self.try_lock().or_else(|| self.wait(buffer::forked() != 0))
    }

    #[inline(always)]
    fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.value.try_lock() {
            Ok(value) => Some(value),
            Err(TryLockError::Poisoned(value)) => Some(value.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    #[cold]
    fn wait(&self, has_forked: bool) -> Option<MutexGuard<'_, T>> {
        if !has_forked {
            return Some(self.value.lock().unwrap_or_else(PoisonError::into_inner));
        }
        let began = Instant::now();
        while !self.is_abandoned.load(Relaxed) {
            // A sleep that grows with the wait lets a preempted holder run, whatever its priority.
            std::thread::sleep(began.elapsed() / 8);
            if let Some(value) = self.try_lock() {
                return Some(value);
            }
            self.is_abandoned.fetch_or(began.elapsed() >= TIMEOUT, Relaxed);
        }
        buffer::top().ring.count_dropped();
        None
    }

    /// Calls `last` with the value, and frees the slot for another span.
    #[inline(always)]
    pub fn remove(&self, last: impl FnOnce(&mut T)) {
        let Some(mut value) = self.lock() else { return };
        last(&mut value);
        self.is_abandoned.store(false, Relaxed);
        self.id.store(FREE, Relaxed);
    }
}

impl<T> std::fmt::Debug for SpanTable<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SpanTable").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An id as the registry makes them.
    fn id(reuse: u64, thread: u64, index: u64) -> Id {
        Id::from_u64((reuse << 51 | thread << 38 | index) + 1)
    }

    /// How many slots there are, and the longest path.
    fn size<T>(links: &[Link<T>]) -> (usize, usize) {
        let sizes = links.iter().filter_map(Link::get).map(|slot| size(&slot.children));
        sizes.fold((0, 0), |all, one| (all.0 + one.0 + 1, all.1.max(one.1 + 1)))
    }

    #[test]
    fn threads_find_their_own_spans_and_the_table_stays_shallow_and_is_reused() {
        const OPEN: u64 = 5000;
        let table = SpanTable::<u64>::new();
        let churn = |thread| {
            for reuse in 0..4 {
                let ids = || (0..OPEN).map(|index| id(reuse, thread, index));
                ids().for_each(|id| *table.insert(&id) = id.into_u64());
                for id in ids() {
                    table.find(&id).unwrap().remove(|value| assert_eq!(*value, id.into_u64()));
                    assert!(table.find(&id).is_none());
                }
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|n| drop(scope.spawn(move || churn(n)))));
        let (slots, depth) = size(&table.roots[..]);
        assert!(slots <= 6 * OPEN as usize && depth <= 10, "{slots} slots, {depth} deep");
    }

    #[test]
    fn ids_with_one_hash_get_slots_of_their_own() {
        let table = SpanTable::<u64>::new();
        (0..100).for_each(|reuse| *table.insert(&id(reuse, 0, 0)) = reuse);
        assert!(
            (0..100).all(|reuse| *table.find(&id(reuse, 0, 0)).unwrap().lock().unwrap() == reuse)
        );
    }

    #[test]
    fn a_slot_that_a_fork_has_left_locked_holds_up_no_span() {
        let (table, old, new) = (SpanTable::<u64>::new(), id(0, 0, 0), id(1, 0, 0));
        std::mem::forget(table.insert(&old));
        let slot = table.find(&old).unwrap();
        assert!(slot.wait(true).is_none());
        slot.id.store(FREE, Relaxed);
        *table.insert(&new) = 7;
        assert_eq!(*table.find(&new).unwrap().lock().unwrap(), 7);
    }
}
