//! A program with no site and no message.

use ftrace_sdk::fs;

fn main() {
    assert_eq!(fs::read_to_string("available_filter_functions").unwrap(), "");
    fs::write("current_tracer", "function_graph").unwrap();
    fs::write("trace_marker", "still records").unwrap();
    assert!(fs::read_to_string("trace").unwrap().contains("still records"));
}
