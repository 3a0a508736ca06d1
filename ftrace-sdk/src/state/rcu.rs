//! A value that the control path replaces while hooks read it.
//!
//! A hook *pins* its thread for as long as it looks at the value, and a replaced value is freed
//! once every thread that was pinned at the time has let go. Pinning is two plain stores to the
//! thread's own word: no lock, no allocation, so it works in allocators and signal handlers.
//! The word counts nested pins in its low bits, and finished outermost pins above them.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering, compiler_fence, fence};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::state::thread::{self, Thread};
use crate::sys;

const FINISHED: u64 = 1 << 16;
/// How long the writer waits for readers. A thread may stay pinned longer, as under a debugger; a
/// later replacement then frees the value.
const TIMEOUT: Duration = Duration::from_millis(250);

/// Whether the writer can have the kernel fence all threads, so that readers need no fence.
static KERNEL_FENCES: AtomicBool = AtomicBool::new(false);

/// Runs once, before anything is published.
pub fn init() {
    KERNEL_FENCES.store(sys::can_fence_all_threads(), Ordering::Relaxed);
}

pub struct Rcu<T: Send + Sync> {
    current: AtomicPtr<T>,
    retired: Mutex<Vec<Retired<T>>>,
}

/// A replaced value, with each thread that may still be reading it and that thread's pin word at
/// the replacement.
struct Retired<T> {
    value: AtomicPtr<T>,
    readers: Vec<(&'static Thread, u64)>,
}

impl<T: Send + Sync> Rcu<T> {
    pub const fn new() -> Self {
        Self { current: AtomicPtr::new(ptr::null_mut()), retired: Mutex::new(Vec::new()) }
    }

    /// `None` before the first [`Self::replace`], or if this thread can have no state.
    #[inline(always)]
    pub fn read(&'static self) -> Option<Pinned<T>> {
        let pin = Pin::new(thread::current()?);
        let value = NonNull::new(self.current.load(Ordering::Acquire))?;
        Some(Pinned { value, pin })
    }

    /// Publishes `value`, and waits a while for hooks to be done with the old one.
    pub fn replace(&self, value: T) {
        let old = self.current.swap(Box::into_raw(Box::new(value)), Ordering::AcqRel);
        // Either a reader's pin is seen below, or that reader sees the new value.
        fence(Ordering::SeqCst);
        if KERNEL_FENCES.load(Ordering::Relaxed) && !sys::fence_all_threads() {
            // A sandbox has taken the system call away. Nobody can say who reads `old`: it leaks.
            KERNEL_FENCES.store(false, Ordering::SeqCst);
            return;
        }
        let words = thread::all().map(|thread| (thread, thread.pin.load(Ordering::Acquire)));
        let readers = words.filter(|(_, word)| word % FINISHED != 0).collect();
        let mut newest = Retired { value: AtomicPtr::new(old), readers };
        let began = Instant::now();
        while !newest.is_unread() && began.elapsed() < TIMEOUT {
            std::thread::sleep(Duration::from_micros(50));
        }

        let mut retired = self.retired.lock().unwrap_or_else(PoisonError::into_inner);
        retired.extend((!old.is_null()).then_some(newest));
        for unread in retired.extract_if(.., Retired::is_unread) {
            // SAFETY: it came from `Box::into_raw`, is no longer published, and has no readers.
            drop(unsafe { Box::from_raw(unread.value.into_inner()) });
        }
    }
}

impl<T> Retired<T> {
    fn is_unread(&mut self) -> bool {
        self.readers.retain(|&(thread, then)| {
            let now = thread.pin.load(Ordering::Acquire);
            thread.tid() != 0 && now % FINISHED != 0 && now / FINISHED == then / FINISHED
        });
        self.readers.is_empty()
    }
}

/// Not `Send`, since only a thread itself may write its pin word.
struct Pin(&'static Thread, PhantomData<*const ()>);

impl Pin {
    #[inline(always)]
    fn new(thread: &'static Thread) -> Self {
        thread.pin.store(thread.pin.load(Ordering::Relaxed).wrapping_add(1), Ordering::Release);
        // Keeps the value's address from being loaded before the pin is stored.
        if KERNEL_FENCES.load(Ordering::Relaxed) {
            compiler_fence(Ordering::SeqCst);
        } else {
            fence(Ordering::SeqCst);
        }
        Self(thread, PhantomData)
    }
}

impl Drop for Pin {
    #[inline(always)]
    fn drop(&mut self) {
        let word = self.0.pin.load(Ordering::Relaxed).wrapping_sub(1);
        let finished = if word.is_multiple_of(FINISHED) { FINISHED } else { 0 };
        self.0.pin.store(word.wrapping_add(finished), Ordering::Release);
    }
}

/// The published value, kept alive.
pub struct Pinned<T> {
    value: NonNull<T>,
    pin: Pin,
}

impl<T> Pinned<T> {
    /// The state of the thread that holds this.
    #[inline(always)]
    pub fn thread(&self) -> &'static Thread {
        self.pin.0
    }
}

impl<T> Deref for Pinned<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the address was loaded under the pin, and is not freed while that lasts.
        unsafe { self.value.as_ref() }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_value_outlives_its_readers_and_no_longer() {
        static VALUE: Rcu<Arc<u32>> = Rcu::new();
        let first = Arc::new(1);
        VALUE.replace(first.clone());
        let reader = VALUE.read().unwrap();
        VALUE.replace(Arc::new(2));
        assert_eq!((**reader, **VALUE.read().unwrap()), (1, 2));
        assert_eq!(Arc::strong_count(&first), 2);
        drop(reader);
        // Threads of other tests may have been caught with a pin too.
        while Arc::strong_count(&first) > 1 {
            VALUE.replace(Arc::new(3));
        }
    }
}
