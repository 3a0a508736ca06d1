//! A lock that hooks share with the control path. Nobody waits on it for good: a hook may be
//! interrupting its holder, and in the child of a fork the holder may be gone.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

pub struct BoundedMutex<T>(Mutex<T>);

impl<T> BoundedMutex<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// For hooks: outlasts a holder that is running, and no other.
    pub fn lock_now(&self) -> Option<MutexGuard<'_, T>> {
        (0..1000).find_map(|_| self.0.try_lock().inspect_err(|_| std::hint::spin_loop()).ok())
    }

    /// For the control path: outlasts a holder that was preempted.
    pub fn lock_soon(&self) -> Option<MutexGuard<'_, T>> {
        let pause = Duration::from_millis(1);
        (0..2000).find_map(|_| self.0.try_lock().inspect_err(|_| std::thread::sleep(pause)).ok())
    }
}
