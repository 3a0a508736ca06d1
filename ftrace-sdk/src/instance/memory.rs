//! The limit on the memory that requests can make the tracer take.
//!
//! Buffers may have an eighth of what the process may use, and open files as much.

use std::sync::LazyLock;

use ftrace_ring::Side;

use crate::buffer::{BUFFERS, Buffer};
use crate::error::{Errno, Error, Result};
use crate::limit::{Quota, Share};
use crate::sys;

/// The kernel's default, for each CPU.
const DEFAULT_BYTES: u64 = 1408 << 10;
/// Assumed where the system does not say.
const UNKNOWN_MEMORY: u64 = 4 << 30;
/// No more than any open file has in hand, so not worth counting.
const SMALL_READ: u64 = 64 << 10;

static LIMIT: LazyLock<u64> = LazyLock::new(|| sys::memory_bytes().unwrap_or(UNKNOWN_MEMORY) / 8);
static READING: Quota = Quota::new();

/// The most that all buffers may take, in bytes.
pub fn limit() -> u64 {
    *LIMIT
}

/// Rings commit memory only for CPUs that record, and a CPU that is offline does not.
fn recording_cpus() -> usize {
    sys::online_cpus().unwrap_or(usize::MAX).clamp(1, ftrace_ring::cpus())
}

/// Less than the kernel's default where many CPUs share little memory, so that a snapshot fits too.
pub fn default_bytes() -> u64 {
    DEFAULT_BYTES.min(*LIMIT / 4 / recording_cpus() as u64)
}

/// The most that one side of a buffer with these sizes can commit.
fn footprint(size: impl Fn(usize) -> u64) -> u64 {
    let mut sizes: Vec<u64> = (0..ftrace_ring::cpus()).map(size).collect();
    sizes.sort_unstable();
    sizes.into_iter().rev().take(recording_cpus()).fold(0, u64::saturating_add)
}

fn side_of(buffer: &Buffer) -> u64 {
    footprint(|cpu| buffer.ring.size(cpu) as u64)
}

fn both_sides(buffer: &Buffer, side: u64) -> u64 {
    side.saturating_mul(1 + u64::from(buffer.ring.has_snapshot()))
}

/// Refuses to let `buffer` grow to `bytes` in all if the limit would be passed.
fn admit(buffer: &Buffer, bytes: u64) -> Result<()> {
    let present = |buffer| both_sides(buffer, side_of(buffer));
    let others: u64 =
        BUFFERS.iter().filter(|&other| !std::ptr::eq(other, buffer)).map(present).sum();
    let total = others.saturating_add(bytes);
    if total <= *LIMIT || bytes <= present(buffer) {
        return Ok(());
    }
    Err(Error::new(
        Errno::ENOMEM,
        format!(
            "all buffers and snapshots would take {} KiB over all CPUs, and the limit is {} KiB, an eighth of the memory \
         that this process may use; choose a smaller buffer_size_kb",
            total >> 10,
            *LIMIT >> 10
        ),
    ))
}

pub fn resize(buffer: &Buffer, cpu: Option<usize>, bytes: u64) -> Result<()> {
    let side = footprint(|each| {
        if cpu.is_none_or(|cpu| cpu == each) { bytes } else { buffer.ring.size(each) as u64 }
    });
    admit(buffer, both_sides(buffer, side))?;
    Ok(buffer.ring.resize(cpu, usize::try_from(bytes).unwrap_or(usize::MAX))?)
}

pub fn alloc_snapshot(buffer: &Buffer) -> Result<()> {
    admit(buffer, side_of(buffer).saturating_mul(2))?;
    Ok(buffer.ring.alloc_snapshot()?)
}

/// Memory set aside for an open file, until this is dropped.
pub struct Allowance {
    _share: Option<Share>,
}

impl Allowance {
    /// A lone reader may take twice the limit, and a small one is never refused.
    pub fn new(bytes: u64) -> Result<Self> {
        if bytes <= SMALL_READ {
            return Ok(Self { _share: None });
        }
        if bytes > 2 * *LIMIT {
            let (bytes, limit) = (bytes >> 10, (2 * *LIMIT) >> 10);
            let message = format!("this read could take {bytes} KiB, and the limit is {limit} KiB");
            return Err(Error::new(Errno::ENOMEM, message)
                .hint("read `trace` or `trace.json`, which take the least, or record less"));
        }
        let share =
            READING.take(bytes, |total| total == bytes || total <= *LIMIT).ok_or_else(|| {
                Error::new(Errno::EBUSY, "other open files take all the memory allowed for reading")
                    .hint("try again when one has finished")
            })?;
        Ok(Self { _share: Some(share) })
    }

    /// For a reader that takes up to `weight` times the size of the records.
    pub fn for_copy(buffer: &Buffer, side: Side, cpu: Option<usize>, weight: u64) -> Result<Self> {
        let cpus = (0..ftrace_ring::cpus()).filter(|&each| cpu.is_none_or(|cpu| cpu == each));
        Self::new(weight * cpus.map(|cpu| buffer.ring.stats(side, cpu).bytes).sum::<u64>())
    }
}
