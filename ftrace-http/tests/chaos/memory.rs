//! How much memory the process holds.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static HEAP: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        let pointer = unsafe { System.alloc(layout) };
        HEAP.fetch_add(if pointer.is_null() { 0 } else { layout.size() }, Relaxed);
        pointer
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[derive(Debug)]
pub struct Memory {
    heap_kb: usize,
    /// The rings are mapped, so only this shows them.
    resident_kb: Option<usize>,
}

impl Memory {
    pub fn now() -> Self {
        Self { heap_kb: HEAP.load(Relaxed) >> 10, resident_kb: resident_kb() }
    }

    /// The slack is for caches that are bounded but still filling, such as the symbols'.
    pub fn is_near(&self, level: &Self) -> bool {
        self.heap_kb <= level.heap_kb + (16 << 10)
            && self.resident_kb <= level.resident_kb.map(|kb| kb + (24 << 10))
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn resident_kb() -> Option<usize> {
    // AddressSanitizer keeps freed memory on purpose.
    if std::env::var_os("ASAN_OPTIONS").is_some() {
        return None;
    }
    // Left to adapt this threshold, glibc keeps up to 64 MiB free at the top of each thread's arena.
    // SAFETY: it only sets a parameter of the allocator.
    unsafe { libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 10) };
    // SAFETY: it only hands the allocator's free pages back to the kernel.
    unsafe { libc::malloc_trim(0) };
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    line.trim_end_matches("kB").trim().parse().ok()
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn resident_kb() -> Option<usize> {
    None
}
