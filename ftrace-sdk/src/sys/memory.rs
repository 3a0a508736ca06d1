//! How much memory the tracer may take.
//!
//! Two kinds of limit can kill a process. The machine and the container limit the memory that it
//! has touched. `ulimit -v` and `ulimit -d` limit what it has mapped, touched or not. The tracer's
//! *share* is an eighth of the lowest limit.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Assumed where the system does not say.
const UNKNOWN_MEMORY: u64 = 4 << 30;
const SHARES: u64 = 8;
/// The stack that the standard library gives a thread.
const THREAD_STACK: u64 = 2 << 20;
/// The address space that glibc's allocator reserves for each thread that allocates.
const THREAD_ARENA: u64 = if cfg!(target_env = "gnu") { 64 << 20 } else { 0 };

/// An eighth of the machine's or the container's memory.
pub fn resident_share() -> u64 {
    // Not a `LazyLock`, which a fork could leave half initialised.
    static BYTES: AtomicU64 = AtomicU64::new(0);
    if BYTES.load(Relaxed) == 0 {
        BYTES.store(super::memory_bytes().unwrap_or(UNKNOWN_MEMORY), Relaxed);
    }
    BYTES.load(Relaxed) / SHARES
}

/// An eighth of what the process may map, if that is limited. A program can change it at any time.
pub fn mapped_share() -> Option<u64> {
    super::mapping_limits().into_iter().flatten().min().map(|limit| limit / SHARES)
}

/// The share, in bytes.
pub fn share() -> u64 {
    resident_share().min(mapped_share().unwrap_or(u64::MAX))
}

/// The most that the tracer may map now: half of what the resource limits still allow. The program
/// may be using nearly all of a limit, and its own allocations must go on succeeding.
pub fn room() -> u64 {
    room_under(super::mapping_limits())
}

/// As [`room`], for files that are mapped read-only, which `ulimit -d` does not count.
#[cfg(any(feature = "symbols", not(target_os = "linux")))]
pub fn room_for_files() -> u64 {
    room_under([super::mapping_limits()[0], None])
}

fn room_under(limits: [Option<u64>; 2]) -> u64 {
    let used = limits.iter().any(Option::is_some).then(super::mapped_bytes).flatten();
    let left = |(limit, used): (Option<u64>, u64)| Some(limit?.saturating_sub(used) / 2);
    limits.into_iter().zip(used.unwrap_or_default()).filter_map(left).min().unwrap_or(u64::MAX)
}

/// How many of `wanted` threads fit in the share of the resource limits. At least one.
pub fn affordable_threads(wanted: usize) -> usize {
    let costs = [THREAD_STACK + THREAD_ARENA, THREAD_STACK];
    let fitting = |(limit, cost): (Option<u64>, u64)| usize::try_from(limit? / SHARES / cost).ok();
    super::mapping_limits()
        .into_iter()
        .zip(costs)
        .filter_map(fitting)
        .fold(wanted, usize::min)
        .max(1)
}
