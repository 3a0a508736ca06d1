//! A reader holds up neither a write nor a fork, however slow it is.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ftrace_sdk::fs;

use crate::support::{get, set, wait_until};
use crate::{allocator, alone, forked, setups};

static STALLS: AtomicUsize = AtomicUsize::new(0);

/// Stalls the calling reader until another thread has written and forked.
fn stall() {
    STALLS.fetch_add(1, SeqCst);
    let other = std::thread::spawn(|| {
        set("tracing_on", "1");
        // This one takes the ring's lock too.
        set("tracing_cpumask", get("tracing_cpumask").trim());
        assert_eq!(forked(|| set("tracing_on", "0")), 0);
    });
    wait_until("the writes and the fork are done", || other.is_finished());
    other.join().unwrap();
}

#[track_caller]
fn read_with_stalls(path: &str) {
    let before = STALLS.load(SeqCst);
    allocator::before_large_allocations(Some(stall));
    let mut file = fs::open(path).unwrap();
    assert!(matches!(file.next_chunk(), fs::Chunk::Data(_)));
    allocator::before_large_allocations(None);
    assert!(STALLS.load(SeqCst) > before, "{path} made no large allocation");
}

#[test]
fn while_records_are_copied_and_rendered() {
    alone(&[], || {
        set("current_tracer", "function_graph");
        (0..5000).for_each(|_| setups::visit());
        ["trace", "trace.json", "trace.dat", "trace_calls"].into_iter().for_each(read_with_stalls);
        set("snapshot", "1");
        read_with_stalls("snapshot");
    });
}

#[test]
fn while_debug_information_loads() {
    alone(&[], || {
        set("current_tracer", "function");
        set("options/func_stack_trace", "1");
        setups::visit();
        // A fork does wait for the symbol table, which is read once.
        drop(fs::open("trace").unwrap().next_chunk());
        set("reset", "1");
        set("current_tracer", "function");
        set("options/func_stack_trace", "1");
        setups::visit();
        read_with_stalls("trace");
    });
}

#[test]
fn while_functions_are_listed() {
    alone(&[], || {
        let names = (0..10_000).map(|number| format!("many::function{number}"));
        ftrace_sdk::__private::add_functions(names, &[]);
        read_with_stalls("available_filter_functions");
    });
}
