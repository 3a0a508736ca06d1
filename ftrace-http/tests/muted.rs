//! The endpoint never traces itself, even where it runs the program's traced code.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use ftrace_sdk::{fs, traced};

#[path = "support/mod.rs"]
mod support;

#[traced(name = "allocating")]
fn allocating() {}

struct Traced;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Traced {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        allocating();
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Traced = Traced;

#[test]
fn its_threads_record_markers_and_no_functions() {
    let tracing = support::client::Tracing(ftrace_http::serve("127.0.0.1:0").unwrap().local_addr());
    fs::write("current_tracer", "function").unwrap();
    assert!(tracing.read("README").is_success());
    assert!(tracing.request("POST", "trace_marker", b"hello").is_success());
    ftrace_sdk::tracing_off();

    let trace = fs::read_to_string("trace").unwrap();
    assert!(trace.contains(": allocating"), "{trace}");
    let own: Vec<_> = trace.lines().filter(|line| line.contains("ftrace-http-")).collect();
    assert!(matches!(own[..], [marker] if marker.ends_with(": hello")), "{own:#?}");
}
