use std::collections::BTreeMap;
use std::panic::{catch_unwind, resume_unwind};

use ftrace_sdk::fs;
use serde_json::{Value, json};

use crate::support;
use crate::workload::*;

/// The events of a file that has been checked: valid, one event a line, and with nested slices.
pub fn events(path: &str) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap();
    let mut file: Value = serde_json::from_str(&text).unwrap();
    let Value::Array(events) = file["traceEvents"].take() else { panic!("{text}") };
    assert_eq!(text.lines().count(), events.len() + 2);

    let mut threads = BTreeMap::<_, Vec<_>>::new();
    for slice in events.iter().filter(|event| event["ph"] == "X") {
        threads.entry(slice["tid"].as_u64().unwrap()).or_default().push(span(slice));
    }
    for mut spans in threads.into_values() {
        spans.sort_by_key(|&(start, end)| (start, u64::MAX - end));
        let mut open = Vec::new();
        for (start, end) in spans {
            open.retain(|&outer| outer > start);
            assert!(open.last().is_none_or(|&outer| end <= outer), "slices cross at {start}");
            open.push(end);
        }
    }
    events
}

fn ns(micros: &Value) -> u64 {
    (micros.as_f64().unwrap() * 1000.0).round() as u64
}

pub fn span(slice: &Value) -> (u64, u64) {
    (ns(&slice["ts"]), ns(&slice["ts"]) + ns(&slice["dur"]))
}

pub fn find<'a>(events: &'a [Value], phase: &str, name: &str) -> Vec<&'a Value> {
    let is_named = |event: &Value| short(event["name"].as_str().unwrap()) == name;
    events.iter().filter(|event| event["ph"] == phase && is_named(event)).collect()
}

#[test]
fn an_empty_trace_and_a_missing_snapshot_are_valid() {
    let _tracer = support::fresh();
    for path in ["trace.json", "snapshot.json"] {
        assert_eq!(fs::open(path).unwrap().content_type(), "application/json");
        assert_eq!(events(path).len(), 1);
    }
}

#[test]
fn a_request_has_its_thread_values_event_and_message() {
    let _tracer = support::fresh();
    start("function_graph");
    let thread = std::thread::Builder::new().name("a \"b\"\n".into());
    thread.spawn(|| request(u64::MAX, AWKWARD)).unwrap().join().unwrap();
    set("trace_marker", AWKWARD);
    let events = events("trace.json");

    let [request] = find(&events, "X", "request")[..] else { panic!("{events:?}") };
    let args = json!({"id": u64::MAX.to_string(), "path": AWKWARD, "@return": AWKWARD.len()});
    assert_eq!(request["args"], args);
    let threads = find(&events, "M", "thread_name");
    let thread = threads.iter().find(|thread| thread["tid"] == request["tid"]).unwrap();
    assert_eq!(thread["args"]["name"], "a \"b\"\n");

    let event = find(&events, "i", "db:query_done")[0];
    let fields = json!({
        "table": "users", "rows": u64::MAX.to_string(), "drift": -3, "offset": -70000,
        "cached": true, "ratio": 0.25, "key": "00ab",
    });
    assert_eq!(event["args"], fields);
    let (start, end) = span(find(&events, "X", "query")[0]);
    assert!((start..=end + 1).contains(&ns(&event["ts"])));
    assert_eq!(find(&events, "i", &format!("served {}", u64::MAX))[0]["cat"], "printk");
    assert_eq!(find(&events, "i", AWKWARD)[0]["cat"], "marker");
}

#[test]
fn slices_last_as_long_as_trace_says() {
    let _tracer = support::fresh();
    start("function_graph");
    forest(1, 5);
    let events = events("trace.json");
    let slices = events.iter().filter(|event| event["ph"] == "X");
    let mut ours: Vec<_> =
        slices.map(|slice| (slice["name"].as_str().unwrap(), ns(&slice["dur"]))).collect();
    ours.sort();
    let shown = durations_in_trace();
    assert!(ours.len() == shown.len() && ours.len() > 100);
    for (ours, shown) in ours.iter().zip(&shown) {
        assert!(ours.0 == shown.0 && is_shown_as(ours.1, shown.1), "{ours:?}, {shown:?}");
    }
}

#[test]
fn a_wrapped_trace_nests_and_marks_every_loss_under_each_clock() {
    let _tracer = support::fresh();
    set("buffer_size_kb", "16");
    start("function_graph");
    for (seed, clock) in (0..6).zip(["local", "mono", "counter"].iter().cycle()) {
        set("trace_clock", clock);
        set("trace", "");
        forest(seed, 60);
        let events = events("trace.json");
        let losses = events.iter().filter(|event| event["cat"] == "lost");
        let lost: u64 = losses.map(|loss| loss["args"]["records"].as_u64().unwrap()).sum();
        assert!(lost > 0 && lost == lost_records());
        assert!(
            find(&events, "X", "around").iter().any(|call| call["args"]["@missing"] == "entry")
        );
    }
}

#[test]
fn a_running_call_lasts_to_the_end_and_a_panic_is_marked() {
    let _tracer = support::fresh();
    start("function_graph");
    assert!(catch_unwind(|| around(&|| resume_unwind(Box::new(())))).is_err());
    around(&|| {
        leaf();
        set("snapshot", "1");
    });
    let events = events("snapshot.json");
    let [panicked, running] = find(&events, "X", "around")[..] else { panic!("{events:?}") };
    assert_eq!(panicked["args"], json!({"@end": "panicked"}));
    assert_eq!(running["args"], json!({"@missing": "exit", "@open": true}));
    assert!(span(running).1 >= span(find(&events, "X", "leaf")[0]).1);
}

#[test]
fn each_async_call_has_a_track_over_its_polls() {
    let _tracer = support::fresh();
    start("function_graph");
    poll(fetch(), 2);
    poll(fetch(), 1);
    let mut waiting = Box::pin(fetch());
    poll(waiting.as_mut(), 1);
    let events = events("trace.json");

    let (begins, ends) = (find(&events, "b", "fetch"), find(&events, "e", "fetch"));
    assert_eq!((begins.len(), ends.len()), (3, 3));
    assert_eq!(ends[0]["args"]["@polls"], 2);
    assert_eq!(ends[1]["args"]["@end"], "cancelled");
    assert_eq!(ends[2]["args"]["@missing"], "exit");
    let mut polls = find(&events, "X", "fetch");
    polls.retain(|poll| poll["args"]["@call"] == begins[0]["id"]);
    assert_eq!(polls.len(), 2);
    assert_eq!(polls[0]["args"]["@end"], "pending");
    assert_eq!((ns(&begins[0]["ts"]), ns(&ends[0]["ts"])), (span(polls[0]).0, span(polls[1]).1));
}

#[test]
fn a_threshold_leaves_slices_that_hold_each_other() {
    let _tracer = support::fresh();
    set("tracing_thresh", "1000");
    set("set_ftrace_filter", "around");
    start("function_graph");
    around(&|| around(&|| std::thread::sleep(std::time::Duration::from_millis(2))));
    let events = events("trace.json");
    let [inner, outer] = find(&events, "X", "around")[..] else { panic!("{events:?}") };
    let (inner, outer) = (span(inner), span(outer));
    assert!(outer.0 <= inner.0 && inner.0 + 1_900_000 < inner.1 && inner.1 <= outer.1);
}

#[test]
fn the_function_tracer_gives_instants_with_parents_and_stacks() {
    let _tracer = support::fresh();
    set("set_ftrace_filter", "leaf");
    start("function");
    set("options/func_stack_trace", "1");
    around(&leaf);
    let events = events("trace.json");
    assert_eq!(find(&events, "i", "leaf")[0]["args"]["@parent"], "exports::workload::around");
    let callers = find(&events, "i", "<stack trace>")[0]["args"]["@callers"].as_array().unwrap();
    assert!(callers.contains(&json!("exports::workload::around")), "{callers:?}");
}

#[test]
fn exports_come_in_chunks_and_consume_nothing() {
    let _tracer = support::fresh();
    start("function_graph");
    forest(2, 60);
    for path in ["trace.json", "trace.dat"] {
        let (mut file, mut chunks) = (fs::open(path).unwrap(), Vec::new());
        while let fs::Chunk::Data(chunk) = file.next_chunk() {
            chunks.push(chunk);
        }
        assert!(chunks.len() > 2 && chunks.iter().all(|chunk| chunk.len() < 256 << 10));
        assert_eq!(chunks.concat().len(), fs::read(path).unwrap().len());
    }
}
