//! What the ring does to the process around it: memory, forks, affinity and the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use ftrace_ring::{Buffer, Error, Side, cpus, current_cpu};
use ftrace_test_support::child::{forked, passes_in_child};
use ftrace_test_support::cpus::{self, pin};
use ftrace_test_support::{needs, status_kib};

use crate::{ids_in, pinned_buffer, write_ids};

struct Counting;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn what_a_signal_handler_may_call_never_allocates() {
    let (buffer, _) = pinned_buffer(16);
    buffer.alloc_snapshot().unwrap();
    let (before, mut salvaged) = (ALLOCATIONS.get(), 0);
    write_ids(&buffer, 0..5000);
    buffer.count_dropped();
    buffer.snapshot();
    buffer.stop().unwrap().write(|| 1, &[1; 100]).unwrap();
    buffer.salvage(None, &mut |_, _| {
        salvaged += 1;
        false
    });
    assert_eq!((ALLOCATIONS.get(), salvaged), (before, 1));
}

#[needs(two_cpus)]
#[test]
fn affinity_widened_after_the_start() {
    passes_in_child(&[], || {
        let allowed = cpus::reachable();
        pin(allowed[0]);
        let buffer = Buffer::new();
        buffer.resize(None, 8192).unwrap();
        for &cpu in &allowed {
            pin(cpu);
            assert_eq!(current_cpu(), cpu);
            write_ids(&buffer, cpu as u32..cpu as u32 + 1);
        }
        let records = buffer.copy(Side::Live, None).unwrap();
        assert!(records.iter().map(|record| record.cpu).eq(allowed));
    });
}

#[test]
fn a_forked_child_records_and_never_waits() {
    let (buffer, _) = pinned_buffer(8);
    let over = AtomicBool::new(false);
    let statuses: Vec<i32> = thread::scope(|scope| {
        // They share this thread's CPU, so at each fork they are stopped somewhere inside.
        for _ in 0..3 {
            scope.spawn(|| {
                while !over.load(Relaxed) {
                    _ = buffer.writer().write(|| 0, &[0; 500]);
                }
            });
        }
        scope.spawn(|| {
            let other = Buffer::new();
            for pages in (2..4).cycle().take_while(|_| !over.load(Relaxed)) {
                other.resize(None, pages * 4096).unwrap();
                buffer.copy(Side::Live, None).unwrap();
            }
        });
        let child = || {
            // With two pages, one that stayed pinned would mean drops.
            let all_written = write_ids(&buffer, 0..2000) == 2000;
            buffer.resize(None, 16 << 10).unwrap();
            all_written && ids_in(&buffer, Side::Live).last() == Some(&1999)
        };
        let statuses = (0..20).map(|_| forked(|| assert!(child()))).collect();
        over.store(true, Relaxed);
        statuses
    });
    assert_eq!(statuses, [0; 20]);
}

#[test]
fn memory_is_flat_over_many_resizes_and_buffers() {
    passes_in_child(&[], || {
        let churn = |rounds: usize| {
            for round in 0..rounds {
                let (buffer, cpu) = pinned_buffer(8);
                buffer.alloc_snapshot().unwrap();
                for pages in [2 + round % 50, 60 - round % 50] {
                    buffer.resize(Some(cpu), pages * 4096).unwrap();
                    (0..pages).for_each(|_| _ = buffer.writer().write(|| 0, &[0; 600]));
                }
            }
            (status_kib("VmSize"), status_kib("RssAnon"))
        };
        let (warm, later) = (churn(50), churn(200));
        assert!(later.0 <= warm.0 + 256 && later.1 <= warm.1 + 256, "{warm:?} {later:?}");
    });
}

#[test]
fn memory_is_committed_by_recording_and_given_back() {
    passes_in_child(&[], || {
        let start = status_kib("RssAnon");
        let grown = || status_kib("RssAnon").saturating_sub(start + 2 * cpus());
        let (buffer, _) = pinned_buffer(8 << 10);
        buffer.alloc_snapshot().unwrap();
        assert!(grown() < 1 << 10);
        (0..4096).for_each(|_| _ = buffer.writer().write(|| 0, &[0; 600]));
        assert!((7 << 10..10 << 10).contains(&grown()));
        buffer.release();
        assert!(grown() < 1 << 10);
    });
}

/// An emulator ignores `RLIMIT_AS`, which would limit its own memory too.
#[needs(no_emulator)]
#[test]
fn running_out_of_address_space_changes_nothing() {
    passes_in_child(&[], || {
        let (buffer, cpu) = pinned_buffer(16);
        buffer.alloc_snapshot().unwrap();
        write_ids(&buffer, 0..3);
        // Room for one of the new rings, but not for the snapshot's.
        let bytes = (status_kib("VmSize") as libc::rlim_t + (96 << 10)) << 10;
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
        // SAFETY: the pointer is to a local.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
        assert_eq!(buffer.resize(None, 64 << 20), Err(Error::OutOfMemory));
        assert_eq!(buffer.size(cpu), 16 << 10);
        assert_eq!(ids_in(&buffer, Side::Live), [0, 1, 2]);
    });
}
