//! A list that only grows, and that hooks and crash dumps read without a lock.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

/// A record has 20 bits for an id, and one value of those stands for "none".
pub const CAPACITY: usize = (1 << 20) - 1;
const CHUNK: usize = 1024;

pub struct Registry<T> {
    chunks: [OnceLock<Box<[OnceLock<T>]>>; CAPACITY.div_ceil(CHUNK)],
    len: AtomicUsize,
    growing: Mutex<()>,
}

impl<T> Registry<T> {
    pub const fn new() -> Self {
        Self {
            chunks: [const { OnceLock::new() }; CAPACITY.div_ceil(CHUNK)],
            len: AtomicUsize::new(0),
            growing: Mutex::new(()),
        }
    }

    pub fn len(&self) -> usize {
        self.len.load(Ordering::Acquire)
    }

    pub fn get(&self, index: usize) -> Option<&T> {
        self.chunks.get(index / CHUNK)?.get()?.get(index % CHUNK)?.get()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        (0..self.len()).filter_map(|index| self.get(index))
    }

    /// Adds what `make` builds from its index. `None` when the list is full.
    pub fn push(&self, make: impl FnOnce(u32) -> T) -> Option<&T> {
        let _growing = self.growing.lock().unwrap_or_else(PoisonError::into_inner);
        let index = Some(self.len()).filter(|&index| index < CAPACITY)?;
        let chunk = self.chunks[index / CHUNK]
            .get_or_init(|| (0..CHUNK).map(|_| OnceLock::new()).collect());
        let item = chunk[index % CHUNK].get_or_init(|| make(index as u32));
        self.len.store(index + 1, Ordering::Release);
        Some(item)
    }
}
