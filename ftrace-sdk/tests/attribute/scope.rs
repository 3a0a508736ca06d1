//! `trace_scope!`.

use ftrace_sdk::{trace_scope, traced};

use crate::trace::{graph, texts};

#[traced]
fn step() {}

fn phases() {
    trace_scope!("load");
    for _ in 0..2 {
        trace_scope!("db::row");
    }
    trace_scope!("store");
    step();
}

#[test]
fn a_scope_lasts_to_the_end_of_its_block() {
    assert_eq!(
        graph(phases),
        ["load() {", "db::row();", "db::row();", "store() {", "step();", "}", "}"]
    );
}

#[test]
fn a_scope_is_filtered_like_a_function() {
    let settings = [("set_ftrace_filter", "row"), ("current_tracer", "function")];
    assert_eq!(texts(&settings, phases), ["db::row <-load"; 2]);
}
