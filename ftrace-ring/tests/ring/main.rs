//! The ring as its users meet it. The whole suite runs twice, once for each writer.

#![cfg(all(target_os = "linux", not(loom)))]
#![allow(unsafe_code)]

mod clocks;
mod control;
mod model;
mod process;
mod reading;
mod shortcuts;
mod system;
mod torture;

use ftrace_ring::{Buffer, Mode, Records, Side, Stats, cpus, mode};

/// A buffer with rings of `kib` KiB, and the CPU that this thread is now pinned to.
fn pinned_buffer(kib: usize) -> (Buffer, usize) {
    let cpu = *ftrace_test_support::cpus::allowed().last().unwrap();
    ftrace_test_support::cpus::pin(cpu);
    let buffer = Buffer::new();
    buffer.resize(None, kib << 10).unwrap();
    (buffer, cpu)
}

/// Writes a record of 16 bytes for each id, with the id as its time. Returns how many were taken.
fn write_ids(buffer: &Buffer, ids: std::ops::Range<u32>) -> usize {
    ids.filter(|&id| buffer.writer().write_fixed(|| id.into(), |_| [id; 3]).is_ok()).count()
}

fn ids(records: &Records) -> Vec<u32> {
    records.iter().map(|record| record.words[0]).collect()
}

fn ids_in(buffer: &Buffer, side: Side) -> Vec<u32> {
    ids(&buffer.copy(side, None).unwrap())
}

/// Adds the counters of every CPU to `sum`.
fn add_stats(mut sum: Stats, buffer: &Buffer, side: Side) -> Stats {
    for stats in (0..cpus()).map(|cpu| buffer.stats(side, cpu)) {
        sum.entries += stats.entries;
        sum.overrun += stats.overrun;
        sum.dropped += stats.dropped;
        sum.read += stats.read;
    }
    sum
}

#[test]
#[cfg_attr(
    not(all(any(target_arch = "x86_64", target_arch = "aarch64"), target_env = "gnu")),
    ignore = "the other tests use the portable writer already"
)]
fn the_portable_writer_passes_too() {
    const NO_RSEQ: &str = "glibc.pthread.rseq=0";
    if std::env::var("GLIBC_TUNABLES").is_ok_and(|tunables| tunables == NO_RSEQ) {
        assert_eq!(mode(), Mode::Atomic);
    } else {
        let mut all = ftrace_test_support::child::this_program();
        let output = all.env("GLIBC_TUNABLES", NO_RSEQ).output().unwrap();
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && !printed.contains("ok. 0 passed"), "{printed}");
    }
}
