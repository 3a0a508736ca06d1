//! Listing a callsite takes the lock of the settings, wherever the callsite is.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use crate::fresh;
use crate::support::{get, passes_in_child, records, set};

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
fn listing_makes_no_new_plan_while_nothing_is_on() {
    fn allocated_by(act: impl FnOnce()) -> usize {
        let before = ALLOCATED.get();
        act();
        ALLOCATED.get() - before
    }
    passes_in_child(&[], || {
        let _turn = fresh();
        // The first of each kind sets up its list.
        tracing::info_span!("first").in_scope(|| tracing::info!("first"));
        let off = allocated_by(|| tracing::info_span!("second").in_scope(|| tracing::info!("2")));
        let plan = allocated_by(|| set("max_graph_depth", "1"));
        assert!(off < plan / 2, "{off} bytes to list two callsites, and {plan} for a plan");
    });
}
