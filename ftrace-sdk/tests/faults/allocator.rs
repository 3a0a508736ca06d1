//! A global allocator that counts, and that can record while it holds its lock.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::SeqCst};

use crate::{alone, setups};

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;
static RECORDS: AtomicBool = AtomicBool::new(false);
static LOCK: Mutex<()> = Mutex::new(());
static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

thread_local! {
    static CALLS: Cell<u64> = const { Cell::new(0) };
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    static BEFORE_LARGE: Cell<Option<fn()>> = const { Cell::new(None) };
}

/// Has this thread call `hook` before each allocation of 64 KiB or more.
pub fn before_large_allocations(hook: Option<fn()>) {
    BEFORE_LARGE.set(hook);
}

/// How often this thread has called the allocator.
pub fn calls() -> u64 {
    CALLS.get()
}

pub fn live_bytes() -> isize {
    LIVE_BYTES.load(SeqCst)
}

fn note(bytes: isize) {
    CALLS.set(CALLS.get() + 1);
    LIVE_BYTES.fetch_add(bytes, SeqCst);
    if IS_INSIDE.get() {
        // It would wait for its own lock.
        std::process::abort();
    }
    if bytes >= 64 << 10
        && let Some(hook) = BEFORE_LARGE.take()
    {
        hook();
        BEFORE_LARGE.set(Some(hook));
    }
    // For large blocks only, or reading a trace would take minutes.
    if bytes.abs() >= 1000 && RECORDS.load(SeqCst) {
        let _lock = LOCK.lock();
        IS_INSIDE.set(true);
        setups::visit();
        IS_INSIDE.set(false);
    }
}

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        note(layout.size() as isize);
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        note(-(layout.size() as isize));
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn an_allocator_records_under_its_lock_from_before_the_start() {
    alone(&[("FTRACE", "ftrace=function_graph")], || {
        RECORDS.store(true, SeqCst);
        let allocate = || (0..50).for_each(|_| drop(black_box(vec![1u8; 1000])));
        setups::under_each(|| {
            let others = [(); 2].map(|()| std::thread::spawn(allocate));
            allocate();
            others.into_iter().for_each(|other| other.join().unwrap());
        });
    });
}
