//! The memory of open files.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ftrace_ring::Side;

use crate::error::{Errno, Error, Result};
use crate::state::buffer::Buffer;
use crate::sys::memory;

/// Any open file holds a chunk of this size, so smaller reads are not counted.
const SMALL_READ: u64 = 64 << 10;
const LOW_HALF: u64 = u32::MAX as u64;

/// Low 32 bits: the KiB reserved by open files. High 32: the number of forks that led to this
/// process, which tells its own files from those that it inherited.
static ALLOWED: AtomicU64 = AtomicU64::new(0);

/// In the child of a fork, where the threads that would have closed the open files are gone.
pub fn forget_readers() {
    ALLOWED.store((ALLOWED.load(Relaxed) | LOW_HALF).wrapping_add(1), Relaxed);
}

/// Memory set aside for an open file, until this is dropped.
#[derive(Default)]
pub struct Allowance {
    kib: u64,
    forks: u64,
    trims: bool,
}

impl Allowance {
    /// Reserves `bytes`. The only reader may take twice the share, and a small read always
    /// succeeds.
    pub fn new(bytes: u64) -> Result<Self> {
        if bytes <= SMALL_READ {
            return Ok(Self::default());
        }
        let (kib, share, room) = (bytes >> 10, memory::share() >> 10, memory::room() >> 10);
        let too_large = |limit: u64, why: &str| {
            let message = format!("this read could take {kib} KiB, and the limit is {limit} KiB");
            Err(Error::new(Errno::ENOMEM, format!("{message}, {why}"))
                .hint("read `trace` or `trace.json`, which take the least, or record less"))
        };
        let most = (2 * share).min(LOW_HALF);
        if kib > most {
            return too_large(most, "a quarter of the memory that this process may use");
        }
        if kib > room {
            return too_large(room, "half of what ulimit -v and ulimit -d still allow");
        }
        // The other files may not have allocated yet, so `room` may not show them.
        let limit = share.min(room).min(LOW_HALF);
        let add = |word: u64| {
            let others = word & LOW_HALF;
            (others == 0 || others + kib <= limit).then(|| word + kib)
        };
        match ALLOWED.fetch_update(Relaxed, Relaxed, add) {
            Ok(word) => Ok(Self { kib, forks: word >> 32, trims: false }),
            Err(_) => Err(Error::new(
                Errno::EBUSY,
                "other open files take all the memory allowed for reading",
            )
            .hint("try again when one has finished")),
        }
    }

    /// Returns to the system the part of the allowance that this thread has freed, such as call
    /// trees. It does so again when it is dropped.
    pub fn trim(&mut self) {
        self.trims = true;
        crate::sys::trim_own_arena(self.kib << 10);
    }

    /// For a reader that takes up to `weight` times the size of the records.
    pub fn for_copy(buffer: &Buffer, side: Side, cpu: Option<usize>, weight: u64) -> Result<Self> {
        let cpus = (0..ftrace_ring::cpus()).filter(|&each| cpu.is_none_or(|cpu| cpu == each));
        Self::new(weight * cpus.map(|cpu| buffer.ring.stats(side, cpu).bytes).sum::<u64>())
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        if self.trims {
            self.trim();
        }
        let take_back = |word: u64| (word >> 32 == self.forks).then(|| word - self.kib);
        let _ = ALLOWED.fetch_update(Relaxed, Relaxed, take_back);
    }
}
