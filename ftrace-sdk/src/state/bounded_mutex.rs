//! A mutex with bounded waits, which hooks share with the control path. Waiting forever could
//! deadlock: a hook may have interrupted the holder, and in a forked child the holder may be gone.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

pub struct BoundedMutex<T>(Mutex<T>);

impl<T> BoundedMutex<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// For hooks: spins 1,000 times, then gives up.
    pub fn lock_spinning(&self) -> Option<MutexGuard<'_, T>> {
        (0..1000).find_map(|_| self.0.try_lock().inspect_err(|_| std::hint::spin_loop()).ok())
    }

    /// For the control path: tries every millisecond for about two seconds, then gives up.
    pub fn lock_sleeping(&self) -> Option<MutexGuard<'_, T>> {
        let pause = Duration::from_millis(1);
        (0..2000).find_map(|_| self.0.try_lock().inspect_err(|_| std::thread::sleep(pause)).ok())
    }
}
