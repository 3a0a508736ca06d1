//! Events where little is allowed: no allocation, and in signal handlers.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed};

use ftrace_sdk::traced;

use crate::support::{fresh, passes_in_child, set};
use crate::{add, query, table};

static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

thread_local! {
    static CALLS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes every request on to the system's allocator.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        CALLS.set(CALLS.get() + 1);
        LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[traced(name = "lookup", args(key), ret)]
fn lookup(key: i64) -> i64 {
    query("index", key);
    key
}

#[test]
fn filters_triggers_and_histograms_never_call_the_allocator() {
    let _turn = fresh();
    set("dynamic_events", "f:found lookup%return");
    set("set_event", "query found");
    set("events/db/query/filter", "table ~ 'i*' && comm != 'x' && cpu >= 0");
    set(
        "events/db/query/trigger",
        "snapshot:1\nstacktrace:1\nenable_event:db:commit\nhist:keys=stacktrace,table",
    );
    set("events/fprobes/found/trigger", "hist:keys=key:vals=duration");
    let before = CALLS.get();
    (0..3000).for_each(|key| _ = lookup(key));
    assert_eq!(CALLS.get(), before);
    assert_eq!(table("events/fprobes/found/hist").last().unwrap(), "Dropped: 952");
}

#[test]
fn making_and_removing_events_keeps_memory_flat() {
    passes_in_child(&[], || {
        let cycle = |_| {
            add("dynamic_events", "f:cycled lookup%return");
            set("events/fprobes/cycled/trigger", "hist:keys=key:size=16");
            add("set_event", "cycled");
            lookup(1);
            add("set_event", "!cycled");
            add("events/fprobes/cycled/trigger", "!hist");
            add("dynamic_events", "-:cycled");
        };
        (0..3).for_each(cycle);
        let before = LIVE_BYTES.load(Relaxed);
        (0..200).for_each(cycle);
        assert_eq!(LIVE_BYTES.load(Relaxed), before);
    });
}

#[test]
fn settings_change_under_a_thread_that_records_and_no_hit_is_missed() {
    let _turn = fresh();
    set("events/db/query/trigger", "hist:keys=table");
    let done = AtomicBool::new(false);
    let calls = std::thread::scope(|scope| {
        let recorder =
            scope.spawn(|| (0..).take_while(|_| !done.load(Relaxed)).map(lookup).count());
        for round in 0..10 {
            set("dynamic_events", &format!("f:churn lookup%return r{round}=key"));
            set("set_event", "query churn");
            set("events/db/query/filter", &format!("rows & {round}"));
            add("events/db/query/trigger", "hist:keys=rows\n!hist:keys=rows");
            set("set_event", "");
        }
        done.store(true, Relaxed);
        recorder.join().unwrap()
    });
    assert!(table("events/db/query/hist").contains(&format!("Hits: {calls}")));
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
#[test]
fn a_signal_handler_counts_in_the_histogram_that_it_interrupts() {
    use std::sync::atomic::AtomicI64;

    static KEY: AtomicI64 = AtomicI64::new(0);
    static SIGNALS: AtomicI64 = AtomicI64::new(0);
    extern "C" fn handler(_: i32) {
        query("t", KEY.load(Relaxed));
        SIGNALS.fetch_add(1, Relaxed);
    }
    passes_in_child(&[], || {
        const KEYS: i64 = 30_000;
        set("events/db/query/trigger", "hist:keys=rows:size=32768");
        query("t", 0);
        // SAFETY: the handler only records an event and uses atomics.
        unsafe { libc::signal(libc::SIGUSR1, handler as *const () as usize) };
        // SAFETY: it has no conditions.
        let (target, done) = (unsafe { libc::pthread_self() } as usize, AtomicBool::new(false));
        let mut calls = 1;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    // SAFETY: the target thread outlives this scope.
                    unsafe { libc::pthread_kill(target as libc::pthread_t, libc::SIGUSR1) };
                    std::thread::sleep(std::time::Duration::from_micros(10));
                }
            });
            while calls < KEYS || SIGNALS.load(Relaxed) < 100 {
                KEY.store(calls % KEYS, Relaxed);
                query("t", calls % KEYS);
                calls += 1;
            }
            done.store(true, Relaxed);
        });
        let (table, hits) = (table("events/db/query/hist"), calls + SIGNALS.load(Relaxed));
        assert_eq!(
            table[KEYS as usize..],
            [&format!("Hits: {hits}"), "Entries: 30000", "Dropped: 0"]
        );
    });
}
