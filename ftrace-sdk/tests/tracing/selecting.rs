//! The files that narrow down what is recorded.

use ftrace_sdk::fs;

use crate::support::{fresh, get, records, set};
use crate::{OUTER, around, graph, leaf, outer, poll, request};

fn graph_with(path: &str, value: &str) -> Vec<String> {
    let _turn = fresh();
    set(path, value);
    set("current_tracer", "function_graph");
    outer();
    graph("trace")
}

#[test]
fn a_filter_closes_up_the_depth_of_what_it_leaves_out() {
    let expected = ["outer() {", "  leaf();", "  leaf();", "}"];
    assert_eq!(graph_with("set_ftrace_notrace", "middle"), expected);
    assert_eq!(graph_with("set_ftrace_filter", "tracing::outer, l?a[f]"), expected);
}

#[test]
fn graph_filters_take_or_leave_whole_subtrees() {
    assert_eq!(graph_with("set_graph_function", "middle"), ["middle() {", "  leaf();", "}"]);
    assert_eq!(graph_with("set_graph_notrace", "middle"), ["outer() {", "  leaf();", "}"]);
    assert_eq!(graph_with("max_graph_depth", "2"), ["outer() {", "  middle();", "  leaf();", "}"]);
}

#[test]
fn ftrace_enabled_turns_every_hook_off() {
    assert_eq!(graph_with("ftrace_enabled", "0"), [""; 0]);
    assert_eq!(graph_with("ftrace_enabled", "1"), OUTER);
}

#[test]
fn a_graph_function_is_followed_through_all_its_polls() {
    let _turn = fresh();
    set("set_graph_function", "request");
    set("current_tracer", "function_graph");
    let mut call = std::pin::pin!(request());
    while !poll(call.as_mut()) {
        outer();
    }
    let trace = graph("trace");
    let calls: Vec<_> = trace.iter().filter_map(|line| Some(line.split_once("()")?.0)).collect();
    assert_eq!(calls, ["request", "  leaf", "request", "  middle", "    leaf"]);
}

#[test]
fn a_threshold_leaves_the_ends_of_long_calls() {
    let _turn = fresh();
    set("current_tracer", "function_graph");
    set("tracing_thresh", "3600s");
    outer();
    set("tracing_thresh", "1ms");
    around(|| std::thread::sleep(std::time::Duration::from_millis(2)));
    assert_eq!(records("trace"), ["} /* around */"]);
}

#[test]
fn the_pid_lists_choose_threads() {
    let _turn = fresh();
    set("current_tracer", "function");
    leaf();
    let trace = get("trace");
    let tid = regex::Regex::new(r"-(\d+) +\[").unwrap().captures(&trace).unwrap()[1].to_owned();
    let calls = || {
        set("trace", "");
        leaf();
        std::thread::spawn(|| around(|| {})).join().unwrap();
        records("trace")
    };
    set("set_ftrace_pid", &tid);
    assert_eq!(calls(), ["leaf <-?"]);
    set("set_ftrace_pid", "");
    set("set_ftrace_notrace_pid", &tid);
    assert_eq!(calls(), ["around <-?"]);
}

#[test]
fn func_stack_trace_follows_each_call_with_its_callers() {
    let _turn = fresh();
    set("set_ftrace_filter", "middle");
    set("trace_options", "func_stack_trace");
    set("current_tracer", "function");
    outer();
    assert_eq!(
        records("trace")[..4],
        ["middle <-outer", "<stack trace>", " => middle", " => outer"]
    );
}

#[test]
fn a_refusal_names_the_cause_and_the_mend() {
    let _turn = fresh();
    let refusal = |path, input| fs::write(path, input).unwrap_err().to_string();
    assert_eq!(
        refusal("set_ftrace_filter", "leaf midlde"),
        r#"no function matches "midlde"; closest: tracing::middle"#
    );
    assert!(get("error_log").ends_with("  Command: leaf midlde\n                ^\n"));
    assert!(refusal("set_ftrace_filter", "outermiddle").contains("--data-binary"));
    assert!(
        refusal("set_ftrace_filter", "#### all functions enabled ####leaf:traceoff")
            .contains("--data-binary")
    );
    assert!(refusal("curent_tracer", "nop").ends_with("closest: current_tracer"));
}

#[test]
fn what_each_setting_lists_can_be_written_back() {
    let _turn = fresh();
    set("set_ftrace_filter", "leaf middle outer:stacktrace:2 if duration > 1ms");
    set("tracing_thresh", "1500ns");
    let not_settings = ["trace", "snapshot", "error_log", "stack_trace", "trace_pipe.ftrace"];
    for file in fs::list("").unwrap() {
        if file.is_readable() && file.is_writable() && !not_settings.contains(&file.name()) {
            let listed = get(file.name());
            fs::write(file.name(), &listed)
                .unwrap_or_else(|error| panic!("{}: {error}", file.name()));
            assert_eq!(get(file.name()), listed, "{}", file.name());
        }
    }
}
