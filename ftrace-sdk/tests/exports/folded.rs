use std::collections::BTreeMap;

use ftrace_sdk::fs;

use crate::workload::*;
use crate::{json, support};

fn stacks() -> BTreeMap<String, u64> {
    let text = fs::read_to_string("trace.folded").unwrap().replace("exports::workload::", "");
    let pairs = text.lines().map(|line| line.rsplit_once(' ').unwrap());
    let stacks: BTreeMap<_, _> =
        pairs.map(|(stack, nanos)| (stack.into(), nanos.parse().unwrap())).collect();
    assert_eq!(stacks.len(), text.lines().count(), "a stack has one line");
    stacks
}

fn total_duration(function: &str) -> u64 {
    let events = json::events("trace.json");
    json::find(&events, "X", function)
        .into_iter()
        .map(json::span)
        .map(|(start, end)| end - start)
        .sum()
}

#[test]
fn each_stack_has_its_own_time() {
    let _tracer = support::fresh();
    start("function_graph");
    (0..100).for_each(|id| _ = request(id, "/"));
    let stacks = stacks();
    let expected = ["request", "request;leaf", "request;query", "request;query;leaf"];
    assert_eq!(stacks.keys().collect::<Vec<_>>(), expected);
    assert_eq!(stacks["request;query"] + stacks["request;query;leaf"], total_duration("query"));
}

#[test]
fn the_stacks_of_all_threads_add_up_to_their_outermost_calls() {
    let _tracer = support::fresh();
    start("function_graph");
    forest(3, 10);
    assert_eq!(stacks().values().sum::<u64>(), total_duration("around"));
}

#[test]
fn a_caller_whose_entry_is_gone_is_named_but_not_charged_for_the_gap() {
    let _tracer = support::fresh();
    start("function_graph");
    let gap = std::time::Duration::from_millis(5);
    around(&|| {
        std::thread::sleep(gap);
        set("trace", "");
        (0..100).for_each(|_| leaf());
    });
    let stacks = stacks();
    assert_eq!(stacks["around;leaf"], total_duration("leaf"));
    let counted = stacks.values().sum::<u64>();
    assert!(counted + gap.as_nanos() as u64 * 9 / 10 < total_duration("around"));
}

#[test]
fn a_threshold_keeps_whole_durations() {
    let _tracer = support::fresh();
    set("tracing_thresh", "1000");
    start("function_graph");
    around(&|| std::thread::sleep(std::time::Duration::from_millis(2)));
    assert_eq!(stacks(), [("around".to_owned(), total_duration("around"))].into());
}
