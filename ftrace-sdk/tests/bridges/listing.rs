//! Listing a callsite takes the lock of the settings, wherever the callsite is.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::fresh;
use crate::support::{get, passes_in_child, records, set, stat};

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
    static ON_ALLOC: Cell<Option<fn()>> = const { Cell::new(None) };
}

struct Emitting;

#[global_allocator]
static ALLOCATOR: Emitting = Emitting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Emitting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        if let Some(emit) = ON_ALLOC.take() {
            emit();
            ON_ALLOC.set(Some(emit));
        }
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn a_callsite_that_is_first_reached_under_the_lock_is_listed_at_its_next_use() {
    passes_in_child(&[], || {
        let _turn = fresh();
        ON_ALLOC.set(Some(|| tracing::info!(name: "allocated", "more")));
        ftrace_sdk::fs::mkdir("instances/a").unwrap();
        drop(std::hint::black_box(Box::new(1)));
        set("set_event", "allocated");
        tracing::info!(name: "listed_by_the_allocator", "too");
        ON_ALLOC.set(None);
        assert!(records("trace").contains(&"allocated: level=INFO message=more".to_owned()));
        assert!(get("available_events").contains("listed_by_the_allocator"));
    });
}

#[test]
fn threads_that_reach_a_new_callsite_together_lose_nothing() {
    const THREADS: u64 = 4;
    passes_in_child(&[], || {
        let _turn = fresh();
        set("current_tracer", "function");
        set("set_event", "raced");
        let (together, began) = (std::sync::Barrier::new(THREADS as usize), Instant::now());
        let race = || {
            together.wait();
            // Listing allocates, so this lets the others run while one thread holds the lock.
            ON_ALLOC.set(Some(std::thread::yield_now));
            tracing::info_span!("raced").in_scope(|| tracing::info!(name: "raced", "too"));
            ON_ALLOC.set(None);
        };
        std::thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(race))));
        let may_have_timed_out = began.elapsed() >= Duration::from_millis(500);
        let (recorded, dropped) = (records("trace").len() as u64, stat("", "dropped events"));
        assert_eq!(recorded + dropped, 2 * THREADS);
        assert!(dropped == 0 || may_have_timed_out, "{dropped} dropped");
    });
}

#[test]
fn an_event_that_comes_before_it_can_be_listed_is_counted_where_it_is_on() {
    static EMITTED: AtomicU64 = AtomicU64::new(0);
    passes_in_child(&[], || {
        let _turn = fresh();
        ftrace_sdk::fs::mkdir("instances/a").unwrap();
        set("instances/a/set_event", "early");
        // A write allocates while it holds the lock.
        ON_ALLOC.set(Some(|| {
            EMITTED.fetch_add(1, Relaxed);
            tracing::info!(name: "early", "more");
        }));
        ftrace_sdk::fs::write("max_graph_depth", "1").unwrap();
        ON_ALLOC.set(None);
        let dropped = stat("instances/a/", "dropped events");
        let recorded = records("instances/a/trace").len() as u64;
        assert!(dropped > 0);
        assert_eq!((dropped + recorded, stat("", "dropped events")), (EMITTED.load(Relaxed), 0));
    });
}

#[test]
fn listing_compiles_no_whole_plan() {
    fn allocated_by(act: impl FnOnce()) -> usize {
        let before = ALLOCATED.get();
        act();
        ALLOCATED.get() - before
    }
    passes_in_child(&[], || {
        let _turn = fresh();
        ftrace_sdk::__private::add_functions((0..2000).map(|n| format!("many::f{n}")), &[]);
        // The first of each kind sets up its list.
        tracing::info_span!("first").in_scope(|| tracing::info!("first"));
        let off = allocated_by(|| tracing::info_span!("second").in_scope(|| tracing::info!("2")));
        set("current_tracer", "function_graph");
        set("set_event", "*");
        set("set_ftrace_filter", "third:traceon");
        let on = allocated_by(|| tracing::info_span!("third").in_scope(|| tracing::info!("3")));
        let plan = allocated_by(|| set("max_graph_depth", "9"));
        assert!(
            off.max(on) < plan / 10,
            "{off} and {on} bytes to list two callsites, {plan} for a plan"
        );
        assert!(get("trace").contains("third") && get("trace").contains("message=3"));
    });
}

#[test]
fn more_spans_than_a_plan_has_room_for_are_all_traced() {
    macro_rules! times_4 {
        ($($code:tt)*) => { $($code)* $($code)* $($code)* $($code)* };
    }
    passes_in_child(&[], || {
        let _turn = fresh();
        ftrace_sdk::fs::mkdir("instances/a").unwrap();
        set("instances/a/current_tracer", "function");
        times_4! { times_4! { times_4! { times_4! { drop(tracing::info_span!("one_of_many")); } } } }
        times_4! { drop(tracing::info_span!("one_of_many")); }
        assert_eq!(records("instances/a/trace").len(), 260);
    });
}
