//! Graphs and parents stay right whatever happens inside a call.

use ftrace_sdk::traced;

use crate::support::{fresh, get, records, set, stat};
use crate::{OUTER, around, graph, leaf, outer, poll, request};

#[test]
fn a_graph_shows_the_calls_as_they_nested() {
    let _turn = fresh();
    outer();
    set("current_tracer", "function_graph");
    outer();
    assert_eq!(graph("trace"), OUTER);
    assert_eq!(stat("", "entries"), 8);
}

#[test]
fn the_function_tracer_names_a_parent_that_the_filter_leaves_out() {
    let _turn = fresh();
    set("set_ftrace_filter", "leaf");
    set("current_tracer", "function");
    outer();
    leaf();
    assert_eq!(records("trace"), ["leaf <-middle", "leaf <-outer", "leaf <-?"]);
    assert_eq!(get("enabled_functions"), "tracing::leaf (1)\n");
}

#[test]
fn the_function_tracer_sees_an_async_call_once_and_as_the_parent_in_every_poll() {
    let _turn = fresh();
    set("current_tracer", "function");
    let mut call = std::pin::pin!(request());
    while !poll(call.as_mut()) {}
    assert_eq!(
        records("trace"),
        ["request <-?", "leaf <-request", "middle <-request", "leaf <-middle"]
    );
}

#[test]
fn calls_after_a_panic_are_at_their_true_depth() {
    let _turn = fresh();
    set("current_tracer", "function_graph");
    struct CallsOnDrop;
    impl Drop for CallsOnDrop {
        fn drop(&mut self) {
            leaf();
        }
    }
    let unwinds = || {
        let _cleanup = CallsOnDrop;
        std::panic::resume_unwind(Box::new(()));
    };
    std::panic::catch_unwind(|| around(unwinds)).unwrap_err();
    leaf();
    assert_eq!(graph("trace"), ["around() {", "  leaf();", "} /* around (panicked) */", "leaf();"]);
}

#[test]
fn tracing_can_be_switched_inside_a_call() {
    let _turn = fresh();
    around(|| set("current_tracer", "function_graph"));
    assert_eq!(graph("trace"), [""; 0]);

    set("tracing_on", "0");
    around(|| {
        ftrace_sdk::tracing_on();
        leaf();
    });
    around(ftrace_sdk::tracing_off);
    assert_eq!(graph("trace"), ["  leaf();", "} /* around */", "around() {"]);

    ftrace_sdk::tracing_on();
    around(|| set("current_tracer", "function"));
    leaf();
    assert_eq!(records("trace"), ["leaf <-?"]);
}

#[test]
fn calls_too_deep_to_trace_are_counted() {
    #[traced]
    fn descend(levels: u32) {
        if levels > 1 {
            descend(levels - 1);
        }
    }
    let _turn = fresh();
    set("current_tracer", "function_graph");
    let deep = std::thread::Builder::new().stack_size(16 << 20).spawn(|| descend(5000));
    deep.unwrap().join().unwrap();
    assert_eq!((stat("", "entries"), stat("", "dropped events")), (2 * 4096, 2 * (5000 - 4096)));
}

#[test]
fn an_argument_that_panics_or_recurses_does_the_program_no_harm() {
    #[traced(args(first = bytes[0], again = count(bytes)))]
    fn count(bytes: &[u8]) -> usize {
        bytes.len()
    }
    let _turn = fresh();
    set("current_tracer", "function");
    assert_eq!((count(&[7]), count(&[])), (1, 0));
    assert_eq!(
        records("trace"),
        ["count(first=7, again=1) <-?", "count(first=<panic>, again=<panic>) <-?"]
    );
    assert_eq!(stat("", "dropped events"), 0);
}
